"""Where a policy is at each step, and where it spends its time. These figures have no proved bound.

Episodes begin at the start. If the model has none, they begin in a uniformly drawn state that is not terminal.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from mdpspec.analysis.random_walk import sampled_visits
from mdpspec.analysis.range_ends import Ends, ends_of
from mdpspec.results.states import States
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult
from mdpspec.solve import distributions, occupancy
from mdpspec.support import progress, refusals
from mdpspec.tensors.graph import Floats, Offsets, Tensors
from mdpspec.tensors.segments import per_choice

SAMPLED = "sampled visits"


@dataclass(frozen=True, eq=False)
class Occupancy:
    """How much of its time a policy spends in each state. These figures have no proved bound."""

    kind: str
    """What `values` holds.

    It is "long-run share", "discounted visits", "expected visits", "discounted time", "expected time", "chance at the
    step" or "sampled visits".
    """
    values: Floats
    """A figure for each compiled state."""
    ends: tuple[Ends, ...]
    """For each variable with a range, the share of all steps that are spent at each end of that range."""


def occupancy_of(result: StoredResult, at_step: bool = False) -> Occupancy:
    """Return the visits summed over all steps or, with `at_step`, the distribution at the result's step."""
    expect_whole_steps(result, "the occupancy")
    progress.report("finding the occupancy")
    model, states = result.model, result.model.states
    with model.locating():
        visits = visits_of(result, model.compiled.tensors)
    ends = _ends(model, visits)
    if at_step and model.horizon is not None:
        chances = next(islice(chances_by_step(result), result.step, None))
        return Occupancy("chance at the step", states.summed_over_steps(chances), ends)
    visits = states.summed_over_steps(visits)
    is_discounted = (model.time or model.criterion).discount < 1
    counted = f"{'discounted' if is_discounted else 'expected'} {'time' if model.time else 'visits'}"
    return Occupancy("long-run share" if model.criterion.kind == "average" else counted, visits, ends)


def expect_whole_steps(result: StoredResult, figure: str) -> None:
    """Refuse a result whose time cannot be shared out among the states in which its steps begin."""
    if result.model.is_split:
        raise refusals.SPLIT.of(figure)
    if result.has_switches:
        raise refusals.SWITCHES.of(figure)


def visits_of(result: StoredResult, tensors: Tensors) -> Floats:
    """Return the occupancy of the result's policy or lottery in `tensors`, which must have the result's choices."""
    start, limits = origin(result.model.states), result.model.limits
    return np.sum(
        [chance * occupancy(tensors, each.followed, start, limits) for chance, each in result.mixture], axis=0
    )


def sampled_occupancy(result: StoredResult) -> Occupancy:
    """Estimate the occupancy cheaply by sampling.

    The policy must be a single stationary one, and the model must have no horizon in real time.
    """
    tensors = result.model.compiled.tensors
    visits = sampled_visits(tensors, result.step_weights, origin(result.model.states))
    if tensors.timing:
        owner = per_choice(tensors.graph, np.arange(tensors.states))
        visits *= np.bincount(owner, result.step_weights * tensors.timing.duration, tensors.states)
    return Occupancy(SAMPLED, visits, _ends(result.model, visits))


def chances_by_step(result: StoredResult) -> Iterator[Floats]:
    """Yield the probability of each compiled state at step 0, 1 and so on.

    Episodes that enter a terminal state stay there. So if a distribution sums to less than 1, the rest is the
    probability of having run `end`.
    """
    model, states, tensors = result.model, result.model.states, result.model.compiled.tensors
    if result.tickets:
        chances, policies = zip(*result.tickets, strict=True)
        yield from (np.dot(chances, each) for each in zip(*map(chances_by_step, policies), strict=True))
        return
    if model.compiled.time_expanded:
        undiscounted = replace(tensors, criterion=replace(tensors.criterion, discount=1.0))
        entered = visits_of(result, undiscounted)
        for step in range((model.horizon or 0) + 1):
            yield np.where((states.steps == step) | (states.terminal & (states.steps < step)), entered, 0.0)
        return
    stopped = np.zeros(tensors.states)
    for entered in distributions(tensors, result.followed, origin(states)):
        yield stopped + entered
        stopped[states.terminal] += entered[states.terminal]


def origin(states: States) -> tuple[Offsets, Floats]:
    """Return the states in which episodes begin, and their probabilities."""
    if states.compiled.start:
        return states.compiled.start
    first = states.of_step(0)
    indices = first if states.terminal[first].all() else first[~states.terminal[first]]
    return indices, np.full(len(indices), 1 / len(indices))


def _ends(model: StoredModel, visits: Floats) -> tuple[Ends, ...]:
    visited = np.flatnonzero((visits > 0) & ~model.states.terminal)
    return ends_of(model, visited, visits[visited])
