"""The choices of some states by name, so that those of two models can be matched."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdpspec.results.result import Result
from mdpspec.support.caching import cached_property
from mdpspec.tensors.answer import Choices
from mdpspec.tensors.graph import Flags, Offsets
from mdpspec.tensors.tables import StateTable


@dataclass(frozen=True, eq=False)
class NamedChoices:
    """Some states of a model and their choices, by name, since another point's model may number them otherwise."""

    states: StateTable
    offered: np.ndarray  # how many choices each state has
    actions: np.ndarray  # the action of each choice, as an index into `labels`
    labels: tuple[str, ...]

    @staticmethod
    def of(result: Result, states: Offsets, choices: Choices) -> NamedChoices:
        table, actions = result.model.named(states).table, result.model.actions
        labels = tuple(map(actions.label, range(len(actions))))
        variables = tuple(map(replace, table.variables))  # copies, without their cached properties
        return NamedChoices(
            StateTable(variables, table.symbols, table.keys), np.diff(choices.first), choices.action, labels
        )

    def followed_by(self, others: Sequence[Choices]) -> NamedChoices:
        """Append unnamed states. They are matched by position, so the two models must be laid out alike."""
        offered = np.concatenate([self.offered, *(np.diff(each.first) for each in others)])
        return replace(self, offered=offered, actions=np.concatenate([self.actions, *(each.action for each in others)]))

    @cached_property
    def owners(self) -> Offsets:
        return np.repeat(np.arange(len(self.offered)), self.offered)

    def states_with(self, flags: Flags) -> Flags:
        return np.bincount(self.owners[flags], minlength=len(self.offered)) > 0

    def labels_of(self, flags: Flags, state: int) -> tuple[str, ...]:
        own = slice(*self.owners.searchsorted([state, state + 1]))
        return tuple(self.labels[action] for action in self.actions[own][flags[own]])

    def places_in(self, other: NamedChoices) -> tuple[Offsets, Offsets]:
        """Find the index of each state and each choice in another model, or -1 where that model lacks it."""
        ours, theirs = self.states, other.states
        if self._is_laid_out_as(other):
            return np.arange(len(self.offered)), np.arange(len(self.actions))
        if [(v.name, v.kind) for v in ours.variables] != [(v.name, v.kind) for v in theirs.variables]:
            return np.full(len(ours), -1), np.full(len(self.actions), -1)
        symbols = _places_of(ours.symbols, theirs.symbols)
        columns = [ours.column(place) for place in range(len(ours.variables))]
        kinds = [variable.kind for variable in ours.variables]
        states = theirs.find([symbols[c] if kind == "symbol" else c for kind, c in zip(kinds, columns, strict=True)])
        actions = _places_of(self.labels, other.labels)[self.actions]
        known = other.owners * len(other.labels) + other.actions
        wanted = np.where(actions < 0, -1, states[self.owners] * len(other.labels) + actions)
        order = np.append(np.argsort(known), -1)
        found = order[known.searchsorted(wanted, sorter=order[:-1])]
        return states, np.where(np.append(known, -1)[found] == wanted, found, -1)

    def _is_laid_out_as(self, other: NamedChoices) -> bool:
        ours, theirs = self.states, other.states
        names_agree = (self.labels, ours.symbols, ours.variables) == (other.labels, theirs.symbols, theirs.variables)
        pairs = (ours.keys, theirs.keys), (self.offered, other.offered), (self.actions, other.actions)
        return names_agree and all(np.array_equal(*pair) for pair in pairs)


def picked(flags: Flags, places: Offsets) -> Flags:
    """Return `flags[places]`, with False wherever a place is -1."""
    return np.append(flags, False)[places]


def _places_of(texts: Sequence[str], others: Sequence[str]) -> Offsets:
    places = {text: place for place, text in enumerate(others)}
    return np.array([places.get(text, -1) for text in texts], np.int64)
