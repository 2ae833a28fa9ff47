"""Merges neighbouring states that act alike into rules such as "stock 0..6: order(40 - stock)"."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from mdpspec.analysis import boxes
from mdpspec.analysis.boxes import Boxes
from mdpspec.analysis.grouping import ranks
from mdpspec.results.built_model import as_array
from mdpspec.results.result import Result
from mdpspec.results.state_names import At, StateNames
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.tensors.graph import Flags, Offsets
from mdpspec.tensors.names import decode
from mdpspec.tensors.tables import ActionTable

SHORTEST_SLOPE = 3  # two states in a row fit a slope by accident
# The most cells of the state table, summed over the variables that are tried as the one that an argument follows.
MOST_TRIED = 500_000
MOST_SWITCHED = 6  # the most actions in a switching curve
STATE_BYTES, VARIABLE_BYTES = 160, 48  # the bytes that merging takes for each state, and for each of its variables
NOT_ASKED = -1  # replaces the action of a state that lies between the selected states but is not selected


@dataclass(frozen=True)
class Rule:
    """One rule of a policy, such as "stock 0..6: order(40 - stock)". `str(rule)` gives that text."""

    when: dict[str, tuple[Any, Any]]
    """The first and last value of each variable that the rule tests, in the order of the variable's domain."""
    action: str
    """The action to take. Its argument may depend on one variable, as in "order(40 - stock)"."""
    condition: str
    """`when` as text, such as "stock 0..6"."""

    def __str__(self) -> str:
        return f"{self.condition}: {self.action}"


@dataclass(frozen=True)
class SwitchingCurve:
    """A policy as a table of thresholds along one variable, with a row for each setting of the other variables."""

    variable: str
    """The variable along which the action switches."""
    actions: list[str]
    """The actions, one for each column."""
    rows: list[tuple[str, list[str | None]]]
    """The rows of the table.

    Each has a condition on the other variables and, for each action, the range of `variable` in which that action is
    taken. The range is `None` if the action is not taken in that row.
    """


@dataclass(frozen=True, eq=False)
class _Lattice:
    """The states as points of a lattice. A variable's coordinate numbers only those of its values that occur."""

    states: StateNames
    levels: list[np.ndarray]  # for each variable, the place in its domain of each coordinate
    is_whole: list[bool]  # whether the coordinates span all states with an action, and not only the selected ones

    @property
    def sizes(self) -> Offsets:
        return np.array([len(levels) for levels in self.levels], np.int64)

    def narrowed(self, low: Offsets, high: Offsets) -> list[int]:
        """Return the places of the variables that a box sets a condition on."""
        spans_all = (low == 0) & (high == self.sizes - 1) & np.array(self.is_whole, bool)
        return np.flatnonzero(~spans_all).tolist()

    def value(self, place: int, coordinate: int) -> Any:
        variable = self.states.variables[place]
        scalar = variable.domain[int(self.levels[place][coordinate])]
        return decode(variable.kind, iter([scalar]), self.states.table.symbols)

    def stretch(self, place: int, low: int, high: int) -> str:
        variable = self.states.variables[place]
        is_ordered = isinstance(variable.domain, range) if variable.kind == "int" else variable.kind == "real"
        is_ordered &= variable.kind == "int" or variable.points == list(variable.domain)
        coordinates = (low, high) if low < high and is_ordered else range(low, high + 1)
        texts = [self.states.text(self.value(place, coordinate)) for coordinate in coordinates]
        return (".." if is_ordered else " or ").join(texts)

    def condition(self, places: list[int], low: Offsets, high: Offsets) -> str:
        parts = [f"{self.states.names[place]} {self.stretch(place, low[place], high[place])}" for place in places]
        return ", ".join(parts) or "always"

    def action(self, axis: int, slope: int, action: int, offset: int) -> str:
        """Format a rule's action.

        If `slope` is not 0, `action` is an action family, and the argument is `offset` plus `slope` times the variable
        `axis`.
        """
        actions = self.states.actions
        if not slope:
            return actions.label(action)
        name = self.states.names[axis]
        rising = f"{name} {'-' if offset < 0 else '+'} {abs(offset)}" if offset else name
        falling = f"{offset} - {name}" if offset else f"-{name}"
        return f"{actions.families[action].name}({rising if slope > 0 else falling})"


@dataclass(frozen=True, eq=False)
class Rules:
    """A policy as a sequence of `Rule`s, which can be indexed, sliced, iterated over and printed.

    Each rule covers a box of states, and the boxes do not overlap. A box may include states that are terminal, or that
    are not in the model. A rule is formatted only when it is read, since an irregular policy may have a million.
    """

    lattice: _Lattice
    axis: int  # the variable that an argument may follow
    boxes: Boxes  # each label holds the slope, action and offset that `_Lattice.action` takes
    lines: dict[int, Boxes]  # the runs along each variable that was tried

    def __len__(self) -> int:
        return len(self.boxes.low)

    @overload
    def __getitem__(self, place: int) -> Rule: ...

    @overload
    def __getitem__(self, place: slice) -> list[Rule]: ...

    def __getitem__(self, place: int | slice) -> Rule | list[Rule]:
        try:
            rows = range(len(self))[place]
        except IndexError:
            raise IndexError(f"there is no rule {place} among {len(self)}, which are numbered from 0") from None
        found = list(self._worded(self.boxes.take(np.array(rows, np.int64, ndmin=1))))
        return found if isinstance(place, slice) else found[0]

    def __iter__(self) -> Iterator[Rule]:
        return self._worded(self.boxes)

    def _worded(self, found: Boxes) -> Iterator[Rule]:
        lattice = self.lattice
        for low, high, label in zip(*found, strict=True):
            places = lattice.narrowed(low, high)
            when = {lattice.states.names[p]: (lattice.value(p, low[p]), lattice.value(p, high[p])) for p in places}
            yield Rule(when, lattice.action(self.axis, *label.tolist()), lattice.condition(places, low, high))

    def __repr__(self) -> str:
        return "\n".join(map(str, self))

    def switching_curve(self, most_rows: int | None = None) -> SwitchingCurve | None:
        """Return the policy as a table of thresholds, if that takes fewer lines than the rules do.

        Return `None` otherwise, or if the table would have more than `most_rows` rows.
        """
        tables = [table for axis in self.lines if (table := _thresholds(self.lattice, axis, self.lines[axis]))]
        if not tables:
            return None
        axis, labels, rows = min(tables, key=lambda table: len(table[2].low))
        if not 1 < len(rows.low) < len(self) - 1 or len(rows.low) > (most_rows or math.inf):
            return None
        lattice, worded = self.lattice, []
        for low, high, ends in zip(*rows, strict=True):
            others = [place for place in lattice.narrowed(low, high) if place != axis]
            cells = [lattice.stretch(axis, *pair) if pair[0] >= 0 else None for pair in ends.reshape(-1, 2).tolist()]
            worded.append((lattice.condition(others, low, high), cells))
        actions = [lattice.action(axis, *label) for label in labels.tolist()]
        return SwitchingCurve(lattice.states.names[axis], actions, worded)


def rules(result: Result, at: At = None) -> Rules:
    """Describe the policy by rules.

    Each variable is tried as the first one to merge along, as long as that is cheap, and the attempt with the fewest
    rules is kept.
    """
    model = result.model
    asked = result.select(at) if at else None
    indices, taken, is_whole = _acting_nearby(result, asked)
    selected = np.ones(len(indices), bool) if asked is None else np.isin(indices, as_array(asked))
    if not (model.states.variables and selected.any()):
        nowhere = np.zeros((int(selected.sum()), 0), np.int64)
        return Rules(_Lattice(model.states, [], []), 0, Boxes(nowhere, nowhere, _same_action(taken[selected])), {})
    states, taken = model.named(indices), np.where(selected, taken, NOT_ASKED)
    levels, coordinates = zip(*map(ranks, _digits(states)), strict=True)
    lattice, points = _Lattice(model.states, list(levels), is_whole), np.column_stack(coordinates)
    tried = range(points.shape[1])[::-1][: max(2, MOST_TRIED // points.size)]
    lines = {axis: _runs(states, axis, points, taken) for axis in tried}
    covers = {axis: _cover(found, axis, lattice.sizes) for axis, found in lines.items()}
    axis = min(covers, key=lambda axis: len(covers[axis].low))
    cover = covers[axis]
    if len(points) < math.prod(lattice.sizes.tolist()):
        cover = boxes.widened(boxes.coalesced(cover), lattice.sizes)
    return Rules(lattice, axis, cover.take(cover.label[:, 1] != NOT_ASKED).in_order(), lines)


def _acting_nearby(result: Result, asked: Offsets | range | None) -> tuple[Offsets, Offsets, list[bool]]:
    """List the states that have an action and lie in the bounding box of the `asked` states, with their actions.

    Also tell, for each variable, whether the box's range in it includes every state that has an action.
    """
    model, variables = result.model, len(result.model.states.variables)
    box = []
    if asked is not None and len(acting := as_array(asked)[result.actions(asked) >= 0]):
        box = [(column.min(), column.max()) for column in _digits(model.named(acting))]
    budget, is_whole, parts, count = MemoryBudget(model.limits), [True] * variables, [], 0
    for ids in result.pages(result.known if asked is None or box else asked):
        actions = result.actions(ids)
        is_kept = acts = actions >= 0
        for place, ((low, high), column) in enumerate(zip(box, _digits(model.named(ids)) if box else [], strict=True)):
            within = (column >= low) & (column <= high)
            is_whole[place] &= bool(within[acts].all())
            is_kept = is_kept & within
        parts.append((as_array(ids)[is_kept], actions[is_kept].astype(np.int64)))
        count += len(parts[-1][0])
        budget.require_more(
            count * (STATE_BYTES + VARIABLE_BYTES * variables), f"finding rules for {count:,} states or more"
        )
    indices, taken = map(np.concatenate, zip(*parts, strict=True))
    return indices, taken, is_whole


def _digits(states: StateNames) -> list[np.ndarray]:
    """Return each variable's place in its domain."""
    table = states.table
    return [table.packing.unpack(table.keys, place + states.time_expanded) for place in range(len(states.variables))]


def _runs(states: StateNames, axis: int, points: Offsets, taken: Offsets) -> Boxes:
    others = [place for place in reversed(range(points.shape[1])) if place != axis]
    order = np.lexsort([points[:, axis], *points[:, others].T])
    points, labels = points[order], _same_action(taken[order])
    if states.variables[axis].kind == "int":
        values = states.column(axis, order)
        _find_slopes(labels, boxes.on_one_line(points, axis), values, states.actions)
    return boxes.runs(points, labels, axis)


def _cover(runs: Boxes, axis: int, sizes: Offsets) -> Boxes:
    others = [place for place in reversed(range(len(sizes))) if place != axis]
    _, groups = boxes.joined(boxes.stretched(runs, axis, sizes[axis]), others)
    return boxes.hulls(runs, groups)


def _thresholds(lattice: _Lattice, axis: int, runs: Boxes) -> tuple[int, Offsets, Boxes] | None:
    """Build a table of thresholds along `axis`, or return None if the runs do not fit one.

    Return the axis, the distinct labels, and the table's rows as boxes of lines. A row's label holds the two ends of
    the run of each distinct label, or -1 where there is no such run.
    """
    line = np.cumsum(np.append(True, ~boxes.on_one_line(runs.low, axis))) - 1
    if np.bincount(line).max() > MOST_SWITCHED or (runs.label[:, 1] == NOT_ASKED).any():
        return None
    labels, column = np.unique(runs.label, axis=0, return_inverse=True)
    if len(labels) > MOST_SWITCHED or np.bincount(line * len(labels) + column.ravel()).max() > 1:
        return None
    filled = boxes.stretched(runs, axis, lattice.sizes[axis])
    ends = np.full((line[-1] + 1, len(labels), 2), -1)
    ends[line, column.ravel()] = np.column_stack([filled.low[:, axis], filled.high[:, axis]])
    firsts = filled.low[np.flatnonzero(np.diff(line, prepend=-1))]
    others = [place for place in reversed(range(firsts.shape[1])) if place != axis]
    rows, _ = boxes.joined(Boxes(firsts, firsts, ends.reshape(len(ends), -1)), others)
    return axis, labels, rows.in_order()


def _same_action(taken: Offsets) -> Offsets:
    return np.column_stack([np.zeros_like(taken), taken, np.zeros_like(taken)])


def _find_slopes(labels: Offsets, beside: Flags, values: Offsets, actions: ActionTable) -> None:
    """Relabel, in place, the runs in which an action's one integer argument rises or falls with the variable."""
    if not any(kind.shapes == ("int",) for kind in actions.families):
        return
    taken = labels[:, 1].copy()
    family = np.searchsorted(actions.first, taken, "right") - 1
    counted = np.array([kind.shapes == ("int",) for kind in actions.families])
    cells = [kind.cells[0] if kind.shapes == ("int",) else np.zeros(kind.count, int) for kind in actions.families]
    argument = np.concatenate(cells).astype(np.int64)[taken]
    steady = beside & (taken[1:] == taken[:-1])
    free = counted[family] & (taken != NOT_ASKED) & ~np.append(steady, False) & ~np.append(False, steady)
    for slope in (-1, 1):
        offset = argument - slope * values
        joined = beside & free[1:] & free[:-1] & (family[1:] == family[:-1]) & (offset[1:] == offset[:-1])
        run = np.cumsum(np.append(True, ~joined))
        sloped = np.bincount(run)[run] >= SHORTEST_SLOPE
        labels[sloped] = np.column_stack([np.full(len(run), slope), family, offset])[sloped]
        free &= ~sloped
