"""The named terms of a stored model, from the totals that its search has kept."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from mdpspec.builder.symbolic.reward_structures import RewardStructure
from mdpspec.ir import time
from mdpspec.ir.interval_analysis import ROUNDING
from mdpspec.ir.program import Program
from mdpspec.runtime.arrays import slices
from mdpspec.support.caching import cached_property
from mdpspec.tensors.compiled import Measure
from mdpspec.tensors.graph import Floats, Timing

Rewards = dict[str | None, Floats]  # for each of the states' choices; None is the objective


class Measures(Mapping[str, Measure]):
    """Some terms are `deferred`: `find_deferred` works them all out when the first is asked for."""

    def __init__(
        self, names: Collection[str], known: Mapping[str, Measure], find_deferred: Callable[[], Mapping[str, Measure]]
    ) -> None:
        self._names = names
        self._known = known
        self._find_deferred = find_deferred

    @cached_property
    def _deferred(self) -> Mapping[str, Measure]:
        return self._find_deferred()

    def __getitem__(self, name: str) -> Measure:
        return self._deferred[name] if name in self._names and name not in self._known else self._known[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __reduce__(self) -> tuple[type, tuple[dict[str, Measure]]]:
        return dict, (dict(self),)


def deferred_terms(program: Program) -> set[str]:
    """The counts of events. Nothing is solved from them, and together they can outweigh the graph."""
    return set(map(time.event_term, program.time.events)) if program.time and not program.splitting else set()


def rewards_of(totals: Mapping[RewardStructure, Floats], names: Collection[str | None], choices: int) -> Rewards:
    """Makes 0 of each expected reward that is within rounding of its terms."""
    rewards: Rewards = {}
    for name in names:
        is_paid = RewardStructure(name) in totals
        amounts = rewards[name] = totals[RewardStructure(name)] if is_paid else np.zeros(choices)
        if (sizes := totals.get(RewardStructure(name, sizes=True))) is not None:
            for part in slices(choices):
                amounts[part][np.abs(amounts[part]) <= ROUNDING * sizes[part]] = 0.0
    return rewards


def timing_of(program: Program, rewards: Rewards, name: str | None) -> Timing | None:
    """For the objective or a named term, from the hidden terms that tell of time."""
    if program.time is None:
        return None
    sign = -1.0 if name is None and program.objective.noun == "cost" else 1.0
    at_once, final = (rewards.get(term(name)) for term in (time.at_once_term, time.final_term))
    return Timing(
        rewards[time.DURATION],
        program.time.discount,
        program.time.horizon,
        None if at_once is None else sign * at_once,
        None if final is None else sign * final,
        rewards.get(time.LOST),
        rewards.get(time.FOR_EVER),
        program.time.complement,
    )


def endless_of(program: Program, rewards: Rewards, name: str | None) -> Floats | None:
    """Collect `Tensors.endless` for the objective or a named term, or return None if nothing accrues in such a wait."""
    parts = [rewards.get(term) for term in time.endless_terms(name)]
    if not any(part is not None and part.any() for part in parts):
        return None
    if name is None and program.objective.noun == "cost":
        parts.reverse()
    return np.array([np.zeros_like(rewards[None]) if part is None else part for part in parts])
