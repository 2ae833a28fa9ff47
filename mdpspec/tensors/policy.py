"""A policy, as the chance with which it takes each choice of a stored model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from mdpspec.support.caching import cached_property
from mdpspec.tensors.graph import Floats, Indices, Offsets


class Policy(Protocol):
    @property
    def reads_step(self) -> bool:
        """Whether it may differ from step to step. That needs a horizon."""

    def at(self, step: int = 0) -> Floats:
        """Return the chance of each choice. Those of a state's choices sum to 1."""


@dataclass(frozen=True, eq=False)
class Stationary:
    weights: Floats
    reads_step = False

    def at(self, step: int = 0) -> Floats:
        return self.weights


@dataclass(frozen=True, eq=False)
class ByStep:
    weights_at: Callable[[int], Floats]
    horizon: int
    reads_step = True

    def at(self, step: int = 0) -> Floats:
        return self.weights_at(step)

    def __reduce__(self) -> tuple[Any, ...]:
        """The function may be a closure, or native code, so its results are pickled instead."""
        steps = map(self.weights_at, range(max(self.horizon, 1)))
        table = _Table([(len(weights), np.flatnonzero(weights), weights[weights != 0]) for weights in steps])
        return ByStep, (table, self.horizon)


@dataclass(frozen=True)
class _Table:
    steps: list[tuple[int, Offsets, Floats]]  # the number of choices, those that are taken, and their chances

    def __call__(self, step: int) -> Floats:
        choices, taken, chances = self.steps[step]
        return np.bincount(taken, chances, choices).astype(float)


@dataclass(frozen=True, eq=False)
class ByTime:
    """A policy that reads the clock. From `times[i]` on, the choice `choices[i]` has the chance `weights[i]`."""

    first: Floats  # the chance of each choice until its first change
    times: Floats  # rising
    choices: Offsets
    weights: Floats
    reads_step = False

    def at(self, step: int = 0) -> Floats:
        return self.first

    def at_time(self, time: float) -> Floats:
        weights, count = self.first.copy(), self.times.searchsorted(time, "right")
        weights[self.choices[:count]] = self.weights[:count]  # Of repeated places, NumPy assigns the last.
        return weights

    def of(self, choices: Offsets, times: Floats) -> Floats:
        """Return the chance of each of some choices, at a time of its own."""
        if not len(self.times):
            return self.first[choices]
        order, keys = self._by_choice
        wanted = choices * (len(order) + 1) + self.times.searchsorted(times, "right")
        latest = order[np.maximum(keys.searchsorted(wanted) - 1, 0)]
        has_changed = (self.choices[latest] == choices) & (self.times[latest] <= times)
        return np.where(has_changed, self.weights[latest], self.first[choices])

    @cached_property
    def _by_choice(self) -> tuple[Offsets, Offsets]:
        order = np.argsort(self.choices, kind="stable")
        return order, self.choices[order] * (len(order) + 1) + order


class Ticket(NamedTuple):
    """One policy of a lottery, which draws a ticket before the first step and then keeps to it."""

    chance: float
    policy: Policy


def certain(choice_of_state: Indices | Offsets, choices: int) -> Floats:
    """Return the weights of a policy that takes these choices, or none where the entry is -1."""
    weights = np.zeros(choices)
    weights[choice_of_state[choice_of_state >= 0]] = 1.0
    return weights


def expected_shocks(weights: Floats, scale: float) -> Floats:
    """Return the mean logit shock of each choice, given that it is taken. Their mean is the scaled entropy."""
    return -scale * np.log(weights, out=np.zeros(len(weights)), where=weights > 0)
