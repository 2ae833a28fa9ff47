"""Multifrontal LU factors of a `FixedPointSystem`, by the method of Grassmann, Taksar and Heyman (GTH).

A pivot is computed as the sum of the chances of leaving, never as 1 minus the chance of staying. So nothing is
subtracted, and the factors are accurate to a few roundings however slowly the chain mixes. A library's LU loses a digit
each time the mixing time grows tenfold, which is enough to keep policy iteration from ever settling.
"""

from __future__ import annotations

from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import dot, inline, kernel, unsigned
from mdpspec.runtime.threads import parallel_map
from mdpspec.solve.linalg.fronts import Fronts
from mdpspec.solve.linalg.system import FixedPointSystem
from mdpspec.tensors.graph import Floats, Indices, Offsets

LEAST_PIVOT = 1e-100  # a policy that never stops is taken to stop with this chance, so that its values are finite
BRANCH_WORK = 5e6  # the least work that is worth a thread
MOST_BRANCHES = 8


class _Entries(NamedTuple):
    """The system's weights, grouped by the front that eliminates the earlier of each weight's row and column."""

    starts: Offsets
    row: Indices
    column: Indices
    weight: Floats


class _Workspace(NamedTuple):
    matrix: Floats  # one front's pivot rows and then its border rows; the last column is the chance of stopping
    slot: Indices  # for each turn, its row and column in `matrix`
    child_slots: Indices
    stack: Floats  # the borders' parts of the matrices that wait for their parents
    stacked: Indices  # the front that left each change on the stack


class Factors:
    """The LU factors of a system.

    Each front stores its pivots' rows, without the chance of stopping, and then the pivots' columns of its border.
    """

    def __init__(self, fronts: Fronts, system: FixedPointSystem) -> None:
        """Factor the system. Its pattern must lie within the one that the fronts were planned for."""
        count, weights = len(fronts.children), len(system.rows.column)
        front_of = np.repeat(np.arange(count, dtype=np.int32), np.diff(fronts.starts))
        row, column = np.empty((2, weights), np.int32)
        entries = _Entries(np.zeros(count + 2, np.int64), row, column, np.empty(weights))
        _sort_by_front(system, fronts.turn, front_of, entries)
        self._fronts = fronts
        self._factors = np.empty(fronts.factor_starts[-1])
        work = fronts.work
        least_work = max(BRANCH_WORK, work / MOST_BRANCHES) if work > 2 * BRANCH_WORK else inf
        self._factor_range(entries, system.stop[fronts.order], least_work, (0, count))

    def solve(self, constant: Floats, is_transposed: bool = False) -> Floats:
        """Solve `x = constant + rows @ x` for values or, if transposed, `x = constant + x @ rows` for visits."""
        x = constant[self._fronts.order]
        _substitute(self._fronts, self._factors, x, np.empty(self._fronts.widest), is_transposed)
        return x[self._fronts.turn]

    def _factor_range(
        self, entries: _Entries, stop: Floats, least_work: float, bounds: tuple[int, int]
    ) -> tuple[Floats, Indices]:
        """Factor a range of fronts, with its branches in threads. Return the changes left over, and their fronts.

        Every sum is taken in the same order however the range is cut, so the factors do not depend on the threads.
        """
        fronts, (low, high) = self._fronts, bounds
        branches = fronts.branches(low, high, least_work) if least_work < inf else []
        left = parallel_map(partial(self._factor_range, entries, stop, least_work), branches)
        space = _Workspace(
            np.empty(fronts.widest * (fronts.widest + 1)),
            np.empty(len(stop), np.int32),
            np.empty(fronts.widest + 1, np.int32),
            np.empty(fronts.deepest),
            np.empty(len(fronts.children), np.int32),
        )
        top = depth = 0
        while left:
            changes, owners = left.pop(0)
            space.stack[depth : depth + len(changes)] = changes
            space.stacked[top : top + len(owners)] = owners
            top, depth = top + len(owners), depth + len(changes)
        rest = branches[-1][1] if branches else low
        top, depth = _factor(fronts, entries, stop, space, self._factors, rest, high, top, depth)
        return space.stack[:depth].copy(), space.stacked[:top].copy()


@kernel
def _sort_by_front(system: FixedPointSystem, turn: Indices, front_of: Indices, entries: _Entries) -> None:
    starts, column, weight = system.rows
    for i in range(len(turn)):
        for k in range(starts[i], starts[i + 1]):
            entries.starts[front_of[min(turn[i], turn[column[k]])] + 2] += 1
    for front in range(2, len(entries.starts)):
        entries.starts[front] += entries.starts[front - 1]
    for i in range(len(turn)):
        for k in range(starts[i], starts[i + 1]):
            front = front_of[min(turn[i], turn[column[k]])]
            at = entries.starts[front + 1]
            entries.starts[front + 1] += 1
            entries.row[at] = turn[i]
            entries.column[at] = turn[column[k]]
            entries.weight[at] = weight[k]


@inline
def _copy(source: Floats, target: Floats) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@inline
def _add_multiple(share: float, source: Floats, target: Floats) -> None:
    for k in range(len(target) if share != 0 else 0):
        target[k] += share * source[k]


@inline
def _eliminate(row: Floats, matrix: Floats, pivots: int) -> None:
    """Eliminate the first `pivots` from a row, by passing its flow into each on to where that pivot leads.

    Four pivots are taken at a time, so that the row is read and written a quarter as often.
    """
    width = len(row)
    for k in range(0, pivots - 3, 4):
        own = row[k:]
        first = matrix[k * width + k :]
        second, third, fourth = first[width:], first[2 * width :], first[3 * width :]
        a = own[0]
        b = own[1] = own[1] + a * first[1]
        c = own[2] = own[2] + a * first[2] + b * second[2]
        d = own[3] = own[3] + a * first[3] + b * second[3] + c * third[3]
        if a + b + c + d > 0:
            for j in range(4, len(own)):
                own[j] += (a * first[j] + b * second[j]) + (c * third[j] + d * fourth[j])
    for k in range(pivots - pivots % 4, pivots):
        _add_multiple(row[k], matrix[k * width + k + 1 :], row[k + 1 :])


@inline
def _normalise(row: Floats, pivot: int) -> None:
    """Divide the row's flow to later unknowns by its sum, and store that sum on the diagonal."""
    onward = row[pivot + 1 :]
    total = lost = 0.0
    for weight in onward:  # Kahan's summation, since an error here would be a leak at every visit
        term = weight - lost
        lost = ((total + term) - total) - term
        total += term
    if total < LEAST_PIVOT:
        onward[len(onward) - 1] += LEAST_PIVOT - total
        total = LEAST_PIVOT
    row[pivot] = total
    for k in range(len(onward)):
        onward[k] /= total


@inline
def _take_up(space: _Workspace, width: int, border: Indices, update: Floats) -> None:
    """Add a child's update of its border to the current front's matrix."""
    slots = space.child_slots[: len(border) + 1]
    for i in range(len(border)):
        slots[i] = space.slot[border[i]]
    slots[len(border)] = width - 1
    for i in range(len(border)):
        source = update[i * len(slots) :]
        target = space.matrix[slots[i] * width :]
        for j in range(len(slots)):
            target[unsigned(slots[j])] += source[j]


@kernel
def _factor(
    fronts: Fronts,
    entries: _Entries,
    stop: Floats,
    space: _Workspace,
    factors: Floats,
    begin: int,
    end: int,
    top: int,
    depth: int,
) -> tuple[int, int]:
    """Factor the fronts `begin:end`. The stack holds `top` changes in `depth` entries; return both, updated."""
    slot = space.slot
    for front in range(begin, end):
        low = fronts.starts[front]
        pivots = fronts.starts[front + 1] - low
        border = fronts.border[fronts.border_starts[front] : fronts.border_starts[front + 1]]
        size = pivots + len(border)
        width = size + 1
        matrix = space.matrix[: size * width]

        for k in range(len(matrix)):
            matrix[k] = 0.0
        for i in range(pivots):
            slot[low + i] = i
            matrix[i * width + size] = stop[low + i]
        for i in range(len(border)):
            slot[border[i]] = pivots + i
        for k in range(entries.starts[front], entries.starts[front + 1]):
            matrix[slot[entries.row[k]] * width + slot[entries.column[k]]] += entries.weight[k]
        for _ in range(fronts.children[front]):
            top -= 1
            child = space.stacked[top]
            inherited = fronts.border[fronts.border_starts[child] : fronts.border_starts[child + 1]]
            depth -= len(inherited) * (len(inherited) + 1)
            _take_up(space, width, inherited, space.stack[depth:])

        kept = fronts.factor_starts[front]
        for i in range(size):
            row = matrix[i * width : (i + 1) * width]
            _eliminate(row, matrix, min(i, pivots))
            if i < pivots:
                _normalise(row, i)
                _copy(row[:size], factors[kept:])
                kept += size
            else:
                _copy(row[:pivots], factors[kept:])
                kept += pivots
                _copy(row[pivots:], space.stack[depth:])
                depth += width - pivots
        if len(border):
            space.stacked[top] = front
            top += 1
    return top, depth


@inline
def _gather(own: Floats, border: Indices, x: Floats, local: Floats) -> None:
    _copy(own, local)
    for i in range(len(border)):
        local[len(own) + i] = x[border[i]]


@inline
def _pass_on_constants(own: Floats, border: Indices, rows: Floats, x: Floats, local: Floats) -> None:
    for i in range(len(own)):
        row = rows[i * len(local) :]
        own[i] = (own[i] + dot(row[:i], own)) / row[i]
    for i in range(len(border)):
        x[border[i]] += dot(own, rows[len(own) * (len(local) + i) :])


@inline
def _collect_values(own: Floats, border: Indices, rows: Floats, x: Floats, local: Floats) -> None:
    _gather(own, border, x, local)
    for i in range(len(own) - 1, -1, -1):
        local[i] += dot(local[i + 1 :], rows[i * len(local) + i + 1 :])
        own[i] = local[i]


@inline
def _pass_on_mass(own: Floats, border: Indices, rows: Floats, x: Floats, local: Floats) -> None:
    _gather(own, border, x, local)
    for i in range(len(own)):
        own[i] = local[i]
        _add_multiple(local[i], rows[i * len(local) + i + 1 :], local[i + 1 :])
    for i in range(len(border)):
        x[border[i]] = local[len(own) + i]


@inline
def _collect_visits(own: Floats, border: Indices, rows: Floats, x: Floats, local: Floats) -> None:
    for i in range(len(border)):
        _add_multiple(x[border[i]], rows[len(own) * (len(local) + i) :], own)
    for i in range(len(own) - 1, -1, -1):
        row = rows[i * len(local) :]
        own[i] /= row[i]
        _add_multiple(own[i], row, own[:i])


@kernel
def _substitute(fronts: Fronts, factors: Floats, x: Floats, spare: Floats, is_transposed: bool) -> None:
    """Solve in place, by forward substitution through the fronts and then back substitution."""
    count = len(fronts.children)
    for step in range(2 * count):
        front = min(step, 2 * count - 1 - step)
        own = x[fronts.starts[front] : fronts.starts[front + 1]]
        border = fronts.border[fronts.border_starts[front] : fronts.border_starts[front + 1]]
        rows = factors[fronts.factor_starts[front] :]
        local = spare[: len(own) + len(border)]
        if step < count and is_transposed:
            _pass_on_mass(own, border, rows, x, local)
        elif step < count:
            _pass_on_constants(own, border, rows, x, local)
        elif is_transposed:
            _collect_visits(own, border, rows, x, local)
        else:
            _collect_values(own, border, rows, x, local)
