"""Decides from the advantages over a piece whether its policy is good enough, and changes it where it is not."""

from __future__ import annotations

from typing import NamedTuple

from mdpspec.runtime.kernels import inline, kernel, unsigned
from mdpspec.solve.deadlines.series import Advantages, Ticks
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.rows import choices_of

GOOD, CHANGED = 2.0, -1.0


class Allowance(NamedTuple):
    relative: float  # to a state's value; a choice that is better by more than this throughout should be taken
    floor: float  # A smaller value may lose as much as one of this size.
    rounding: float  # A smaller advantage means nothing.
    lenience: float  # A brief piece has few decisions, so each may lose this many times as much.


@inline
def _take(ticks: Ticks, state: int, taken: int, policy: Floats) -> None:
    for choice in choices_of(ticks.graph, state):
        policy[choice] = 1.0 if choice == taken else 0.0


@kernel
def judge(ticks: Ticks, found: Advantages, allowance: Allowance, may_change: bool, policy: Floats) -> float:
    """Return `GOOD`; or `CHANGED`, after taking choices that suit the whole piece; or the share of it to try instead."""
    graph, verdict, has_changed = ticks.graph, GOOD, False
    for state in ticks.order[ticks.last :]:
        if graph.first[state + 1] - graph.first[state] < 2:
            continue
        slight = allowance.relative * found.size[unsigned(state)] + allowance.rounding
        allowed = allowance.lenience * max(slight, allowance.relative * allowance.floor)
        best, taken = 0.0, -1
        for choice in choices_of(graph, state):
            at_end, at_begin, most = found.at_end[choice], found.at_begin[choice], found.most[choice]
            suits = at_end >= 0 or (most > allowed and at_end >= -allowed / 2)
            if may_change and suits and at_begin > best + slight:
                best, taken = at_begin, choice
            if most > allowed:  # The advantage is taken to be linear in time, to guess where it passes 0.
                verdict = min(verdict, (allowed / 2 - at_end) / (most - at_end) if at_end < 0 else 0.5)
        if taken >= 0:
            _take(ticks, state, taken, policy)
            has_changed = True
    return CHANGED if has_changed else verdict


@kernel
def take_the_best(ticks: Ticks, found: Advantages, allowance: Allowance, policy: Floats) -> None:
    """Take the choices that are best as the piece begins, for the piece before it."""
    graph = ticks.graph
    for state in ticks.order[ticks.last :]:
        if graph.first[state + 1] - graph.first[state] < 2:
            continue
        slight = allowance.relative * found.size[unsigned(state)] / 100 + allowance.rounding
        best, taken = 0.0, -1
        for choice in choices_of(graph, state):
            if found.at_begin[choice] > best + slight:
                best, taken = found.at_begin[choice], choice
        if taken >= 0:
            _take(ticks, state, taken, policy)
