"""The states of a stored model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdpspec.results.state_names import Pattern, StateNames, is_start, no_start
from mdpspec.solve.bellman import Bellman
from mdpspec.support.caching import cached_property
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.graph import Flags, Floats, Offsets
from mdpspec.tensors.packing import sortable


@dataclass(frozen=True, eq=False, kw_only=True)
class States(StateNames):
    compiled: Compiled

    @cached_property
    def count(self) -> int:
        return int(self._identity.max()) + 1 if self.compiled.time_expanded else len(self.of_step(0))

    def summed_over_steps(self, figures: Floats) -> Floats:
        """Sum the figures over the compiled states that differ only in their step."""
        return (
            np.bincount(self._identity, figures)[self._identity].astype(float)
            if self.compiled.time_expanded
            else figures
        )

    @cached_property
    def _identity(self) -> Offsets:
        """A number for each state of a time-expanded model. States that differ only in their step share a number."""
        table = self.compiled.states
        keys, step = table.keys.copy(), table.packing.digits[0]
        keys[:, step.word] -= table.packing.unpack(keys, 0) * np.uint64(step.stride)
        return np.unique(sortable(keys), return_inverse=True)[1].ravel()

    @cached_property
    def terminal(self) -> Flags:
        """For each state, whether it has no choices."""
        tensors = self.compiled.tensors
        return np.diff(tensors.graph.first[: tensors.states + 1]) == 0

    @cached_property
    def known_from(self) -> Offsets:
        """For each state, the first step at which its value is known under every policy.

        The state is never visited before that step.
        """
        tensors = self.compiled.tensors
        first = np.zeros(tensors.states, np.int64)
        if tensors.unexplored is not None and tensors.unexplored.any():
            bellman = Bellman(tensors)
            later, now = np.zeros((2, tensors.nodes))
            for _ in range(tensors.criterion.horizon or 0):  # An unknown value is NaN, which a backup spreads.
                bellman.improve(later, now)
                now[: tensors.states][tensors.unexplored] = np.nan
                first += np.isnan(now[: tensors.states])
                later, now = now, later
        return first

    def mean_at_start(self, values: Floats) -> float:
        assert self.compiled.start
        indices, probabilities = self.compiled.start
        with np.errstate(invalid="ignore"):
            return float(probabilities @ values[indices])

    def of_step(self, step: int) -> Offsets:
        if not self.compiled.time_expanded:
            return np.flatnonzero(~self.table.is_internal)
        return np.arange(*np.searchsorted(self.steps, [step, step + 1]))

    @cached_property
    def steps(self) -> Offsets:
        """The step of each state of a time-expanded model."""
        return self.compiled.states.column(0)

    def find(self, columns: Sequence[Offsets], step: int | Offsets = 0) -> Offsets:
        """Return the index of each state with these values, or -1 if there is none. Each variable has one column."""
        steps = np.broadcast_to(step, len(columns[0]) if columns else np.size(step))
        idle = [
            np.zeros(len(steps), float if each.kind == "real" else np.int64)
            for each in self.table.variables
            if each.internal
        ]
        return self.compiled.states.find([steps, *columns] if self.compiled.time_expanded else [*columns, *idle])

    def matching(self, pattern: Pattern, step: int = 0) -> Offsets:
        if is_start(pattern):
            return self._starts(step)
        pinned = self.pinned(pattern)
        if len(pinned) == len(self.variables):
            found = self.find([np.array([pinned[place]]) for place in sorted(pinned)], step)
            return found[found >= 0]
        indices = self.of_step(step)
        for place, value in pinned.items():
            indices = indices[self.column(place, indices) == value]
        return indices

    def _starts(self, step: int) -> Offsets:
        if not self.variables:
            return self.of_step(step)
        if self.compiled.start is None:
            raise no_start(self.names)
        found = self.find([self.column(place, self.compiled.start[0]) for place in range(len(self.variables))], step)
        return np.sort(found[found >= 0])
