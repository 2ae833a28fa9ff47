"""The tables that give the state of each node and the action of each choice."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpspec.support.caching import cached_property
from mdpspec.tensors.graph import Flags, Indices, Offsets
from mdpspec.tensors.names import Shape, Variable, decode, show_action
from mdpspec.tensors.packing import WORD, Keys, Packing, sortable


@dataclass(frozen=True, eq=False)
class StateTable:
    variables: tuple[Variable, ...]
    symbols: tuple[str, ...]
    keys: Keys  # sorted

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def packing(self) -> Packing:
        return Packing.of([variable.size for variable in self.variables])

    def column(self, place: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the values of one variable, as float64 for a real and as int64 for an integer, Boolean or symbol."""
        variable = self.variables[place]
        digits, domain = self.packing.unpack(self.keys[rows], place), variable.domain
        if variable.exact:
            return digits.view(np.float64)
        if isinstance(domain, range):
            return (digits * np.uint64(domain.step % WORD) + np.uint64(domain.start % WORD)).view(np.int64)
        return _listed(variable)[digits]

    def find(self, columns: Sequence[np.ndarray]) -> Offsets:
        """Return the index of each state, given one column of values for each variable, or -1 for an unknown state."""
        keys, are_legal = keys_of(self.variables, columns)
        known, wanted = sortable(self.keys), sortable(keys)
        found = np.minimum(np.searchsorted(known, wanted), len(self) - 1)
        return np.where(are_legal & (known[found] == wanted), found, -1)

    def scalars(self, index: int) -> tuple[Any, ...]:
        """Return the scalars of one state, in the form that the interpreter takes."""
        return tuple(self.column(place, slice(index, index + 1)).item() for place in range(len(self.variables)))

    def state(self, index: int) -> dict[str, Any]:
        scalars = iter(self.scalars(index))
        return {each.name: decode(each.kind, scalars, self.symbols) for each in self.variables if not each.internal}

    @cached_property
    def is_internal(self) -> Flags:
        """Flags the states that no user sees, in which a step that has been split is still under way."""
        flags = np.zeros(len(self), np.bool_)
        for place in (place for place, variable in enumerate(self.variables) if variable.internal):
            flags |= self.column(place) != 0
        return flags


def keys_of(variables: Sequence[Variable], columns: Sequence[np.ndarray]) -> tuple[Keys, Flags]:
    """Return the keys of the states with these values, and whether each state's values lie in their domains."""
    rows = len(columns[0]) if columns else 1
    placed = [_places(variable, column) for variable, column in zip(variables, columns, strict=True)]
    keys = Packing.of([variable.size for variable in variables]).pack([digits for digits, _ in placed], rows)
    return keys, np.logical_and.reduce([np.ones(rows, np.bool_), *(legal for _, legal in placed)])


def _listed(variable: Variable) -> np.ndarray:
    return np.array(variable.domain, float if variable.kind == "real" else np.int64)


def _places(variable: Variable, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the position of each value in the variable's domain, and whether it is in the domain at all."""
    domain = variable.domain
    if variable.exact:
        return (values + 0.0).view(np.uint64), (variable.reach[0] <= values) & (values <= variable.reach[1])
    if isinstance(domain, range):
        unsigned, start = values.astype(np.uint64), np.uint64(domain.start % WORD)
        digits, rest = np.divmod(unsigned - start if domain.step > 0 else start - unsigned, np.uint64(abs(domain.step)))
        return digits, (rest == 0) & (digits <= np.uint64(variable.size - 1))
    listed = _listed(variable)
    order = np.argsort(listed)
    if variable.kind == "real":
        ranks = np.searchsorted(variable.midpoints, values, "right")
        return order[ranks], np.abs(listed[order[ranks]] - values) <= variable.slacks[ranks]
    digits = order[np.minimum(np.searchsorted(listed[order], values), len(listed) - 1)]
    return digits, listed[digits] == values


@dataclass(frozen=True, eq=False)
class Family:
    """The actions of one declaration that occur in the model."""

    name: str  # empty for the one step of a Markov chain
    arguments: tuple[str, ...]
    shapes: tuple[Shape, ...]
    count: int
    cells: tuple[np.ndarray, ...]  # (count,) for each scalar of the arguments
    cell_names: tuple[str, ...]  # such as `units` and `kept[1]`


@dataclass(frozen=True, eq=False)
class ActionTable:
    """The actions of a model. They are numbered by their declarations, and then by their arguments."""

    families: tuple[Family, ...]
    symbols: tuple[str, ...]
    of_choice: Indices  # (the states' choices,)

    @cached_property
    def first(self) -> Offsets:
        """Family `f` has the actions `first[f]:first[f + 1]`."""
        return np.cumsum([0, *(family.count for family in self.families)])

    def __len__(self) -> int:
        return int(self.first[-1])

    def locate(self, action: int) -> tuple[int, tuple[int | float, ...]]:
        """Return the action's family, and the scalars of its arguments."""
        family = int(np.searchsorted(self.first, action, "right")) - 1
        return family, tuple(cell[action - self.first[family]].item() for cell in self.families[family].cells)

    def find(self, number: int, arguments: Sequence[np.ndarray]) -> Offsets | int:
        """Return the actions of one family with these arguments, or -1 for those that are nowhere available."""
        family, first = self.families[number], int(self.first[number])
        if not family.count or not arguments:
            return first if family.count else -1
        converted = [given.astype(cell.dtype) for given, cell in zip(arguments, family.cells, strict=True)]
        known, wanted = (
            sortable(np.stack([(c + 0).view(np.uint64) for c in cells], 1)) for cells in (family.cells, converted)
        )
        order = np.argsort(known)
        found = order[np.minimum(np.searchsorted(known[order], wanted), family.count - 1)]
        return np.where(known[found] == wanted, first + found, -1)

    def label(self, action: int) -> str:
        place, scalars = self.locate(action)
        family = self.families[place]
        return show_action(family.name, decode(family.shapes, iter(scalars), self.symbols))
