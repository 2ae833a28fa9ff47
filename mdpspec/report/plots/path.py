"""The likeliest path of an episode from the start."""

from __future__ import annotations

import heapq
import math
from collections.abc import Collection, Iterator

import numpy as np

from mdpspec.results.stored_result import StoredResult
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.successors import successors

MOST_SEARCHED = 20_000  # states, each counted once for each step of a horizon

Moment = tuple[int, int]  # a state, and the step where the policy depends on it


def likeliest_path(result: StoredResult, goals: Collection[int] = ()) -> list[int]:
    """Find the likeliest path to one of the `goals`, or else to any end. A path with no end stops when it repeats."""
    if not (start := result.model.compiled.start):
        raise wrong_call("no-start", "a path begins at the start, and the model has no `start`")
    first = (int(start[0][start[1].argmax()]), 0)
    to_a_goal = _to_an_end(result, first, goals) if goals else []
    return to_a_goal or _to_an_end(result, first, ()) or _greedy(result, first)


def _to_an_end(result: StoredResult, first: Moment, goals: Collection[int]) -> list[int]:
    """Run Dijkstra's search, in which the length of a step is minus the logarithm of its probability."""
    tensors = result.model.compiled.tensors
    before: dict[Moment, Moment] = {}
    queue = [(0.0, first, first)]
    while queue and len(before) < MOST_SEARCHED:
        length, moment, parent = heapq.heappop(queue)
        if moment in before:
            continue
        before[moment] = parent
        steps = list(_steps(result, moment))
        if moment[0] in goals if goals else not steps:
            path = [moment]
            while path[-1] != first:
                path.append(before[path[-1]])
            return [state for state, _ in reversed(path) if state < tensors.states]
        for chance, reached in steps:
            heapq.heappush(queue, (length - math.log(chance), reached, moment))
    return []


def _greedy(result: StoredResult, first: Moment) -> list[int]:
    path = {first: None}
    moment = first
    while len(path) < MOST_SEARCHED:
        if not (steps := [step for step in _steps(result, moment) if step[1] != moment]):
            break
        moment = max(steps)[1]
        if moment in path:
            return [state for state, _ in (*path, moment)]
        path[moment] = None
    return [state for state, _ in path]


def _steps(result: StoredResult, moment: Moment) -> Iterator[tuple[float, Moment]]:
    tensors, (state, step) = result.model.compiled.tensors, moment
    horizon, program = tensors.criterion.horizon, result.model.program
    if state == tensors.states or step == horizon:
        return
    # In continuous time a discount is a chance to end, which no episode takes.
    may_end = not (program and program.time and program.time.discount < 1)
    weights = result.followed.at(step)
    first = tensors.graph.first[state]
    for choice in first + np.flatnonzero(weights[first : tensors.graph.first[state + 1]]):
        for node, mass in zip(*successors(tensors, choice), strict=True):
            if mass > 0 and (may_end or node < tensors.states):
                yield float(weights[choice] * mass), (int(node), step + (horizon is not None))
