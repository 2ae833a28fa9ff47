"""Policies that are deterministic in most cells, and may be random in the rest.

A cell is a state at a step, numbered `step * states + state`. Without a horizon there is one step.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, product

import numpy as np

from mdpspec.support.caching import cached_property
from mdpspec.tensors.graph import Floats, Indices, Offsets, Tensors


@dataclass(frozen=True, eq=False)
class Schedule:
    """A deterministic policy. It stores each choice as its position within its state, which usually fits in a byte."""

    tensors: Tensors
    places: np.ndarray  # (steps, states); from 1, and 0 where no choice is taken

    @staticmethod
    def row(tensors: Tensors, choices: Indices) -> np.ndarray:
        places = np.where(choices < 0, 0, choices - tensors.graph.first[: tensors.states] + 1)
        return places.astype(np.min_scalar_type(places.max(initial=0)))

    def at(self, step: int = 0) -> Floats:
        places = self.places[step * self.reads_step]
        weights = np.zeros(self.tensors.choices)
        weights[(self.tensors.graph.first[: len(places)] + places - 1)[places > 0]] = 1.0
        return weights

    @property
    def reads_step(self) -> bool:
        return self.tensors.criterion.horizon is not None

    def choices_at(self, cells: Offsets) -> Offsets:
        first = self.tensors.graph.first[cells % self.tensors.states].astype(np.int64)
        return first + self.places.ravel()[cells] - 1


@dataclass(frozen=True, eq=False)
class Support:
    """The cells in which some deterministic policies differ, and their choices there.

    An entry is one choice in one such cell.
    """

    base: Schedule  # the first policy
    cells: Offsets  # rising
    owner: Offsets  # (entries,); each entry's index in `cells`, rising
    choice: Offsets  # (entries,)
    entry_of: Offsets  # (policies, cells)

    @staticmethod
    def of(policies: Sequence[Schedule]) -> Support:
        base = policies[0]
        differs = np.logical_or.reduce([policy.places != base.places for policy in policies])
        cells = np.flatnonzero(differs & np.logical_and.reduce([policy.places > 0 for policy in policies]))
        choices = np.array([policy.choices_at(cells) for policy in policies])
        first_alike = (choices[:, None] == choices[None]).argmax(axis=0)
        keys, entry_of = np.unique(np.arange(len(cells)) * len(policies) + first_alike, return_inverse=True)
        owner, origin = np.divmod(keys, len(policies))
        return Support(base, cells, owner, choices[origin, owner], entry_of.reshape(choices.shape))

    @cached_property
    def origin(self) -> Offsets:
        """For each entry, the first policy that takes it."""
        origin = np.zeros(len(self.owner), np.int64)
        for policy in reversed(range(len(self.entry_of))):
            origin[self.entry_of[policy]] = policy
        return origin

    def shares_of(self, policy: int) -> Floats:
        """Return each entry's probability under one of the policies."""
        return np.bincount(self.entry_of[policy], minlength=len(self.owner)).astype(float)

    def totals(self, of_entries: np.ndarray) -> Floats:
        return np.bincount(self.owner, of_entries, len(self.cells)).astype(float)

    def largest(self, of_entries: np.ndarray) -> Offsets:
        """Return, for each cell, the entry with the greatest number in `of_entries`. Ties go to the first entry."""
        order = np.lexsort((-of_entries, self.owner))
        return order[np.searchsorted(self.owner, np.arange(len(self.cells)))]

    def policy(self, shares: Floats) -> Drawing:
        return Drawing(self.base, self.cells[self.owner], self.choice, shares)


@dataclass(frozen=True, eq=False)
class Drawing:
    """A random policy that follows `base`, except that each entry's `choice` gets the probability in `shares`."""

    base: Schedule
    cell: Offsets  # the cell of each entry, rising
    choice: Offsets
    shares: Floats

    def at(self, step: int = 0) -> Floats:
        weights, states = self.base.at(step), self.base.tensors.states
        step *= self.reads_step
        entries = slice(*self.cell.searchsorted([step * states, (step + 1) * states]))
        weights[self.choice[entries]] = self.shares[entries]
        return weights

    @property
    def reads_step(self) -> bool:
        return self.base.reads_step

    def roundings(self) -> Iterator[Schedule]:
        """Yield each deterministic policy that picks one of the possible choices in every cell where this one draws."""
        tensors = self.base.tensors
        places = self.choice - tensors.graph.first[self.cell % tensors.states] + 1
        kind = np.promote_types(self.base.places.dtype, np.min_scalar_type(places.max(initial=0)))
        drawn = np.flatnonzero(self.shares % 1)
        for picked in product(*(list(entries) for _, entries in groupby(drawn, self.cell.__getitem__))):
            entries = np.append(np.flatnonzero(self.shares == 1), picked).astype(np.int64)
            table = self.base.places.astype(kind)
            table.flat[self.cell[entries]] = places[entries]
            yield Schedule(tensors, table)
