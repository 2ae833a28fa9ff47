"""Symbolic factorisation: which unknowns each front of a dissection touches, and so what factoring will cost."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import kernel
from mdpspec.solve.linalg.dissection import Adjacency, Dissection
from mdpspec.tensors.csr import offsets_of
from mdpspec.tensors.graph import Floats, Indices, Offsets

WORKSPACES = 4  # the memory that all the branches together may fill, in whole stacks and matrices


class Fronts(NamedTuple):
    """The fronts of a factorisation. Unknowns are numbered by their *turn* in the order of elimination.

    Front `f` eliminates the pivots `starts[f]:starts[f + 1]`. That changes the equations of its border,
    `border[border_starts[f]:border_starts[f + 1]]`. This change waits on a stack until the front's parent adds it in,
    along with the changes of its other children.
    """

    order: Indices  # the unknown of each turn
    turn: Indices  # the turn of each unknown
    starts: Indices
    border_starts: Offsets
    border: Indices
    children: Indices  # the number of children of each front
    factor_starts: Offsets  # where each front's part of the factors begins
    widest: int  # the most pivots and border unknowns of any front
    deepest: int  # the most entries that the stack holds

    @property
    def work(self) -> float:
        """The work of factoring, in entries of a sweep."""
        return float(self.work_of_each.sum())

    @property
    def work_of_each(self) -> Floats:
        pivots = np.diff(self.starts).astype(np.float64)
        border = np.diff(self.border_starts)
        multiplications = pivots * (pivots**2 / 3 + border * (pivots + border))
        return multiplications / 6 + 2 * (pivots + border) ** 2 + 60 * pivots

    @property
    def bytes(self) -> int:
        """The memory that factoring takes.

        Branches that are factored side by side each have a stack and a matrix, but fill only a part of them.
        """
        return 8 * (int(self.factor_starts[-1]) + WORKSPACES * (self.deepest + (self.widest + 1) ** 2))

    def branches(self, low: int, high: int, least_work: float) -> list[tuple[int, int]]:
        """Split the start of a range of fronts into two independent branches, if both have at least `least_work`.

        A front's change is the update of its border's equations, which waits on the stack for the front's parent. The
        range must not use any change that was on the stack before it. Both branches then have that property too.
        """
        children = self.children[low:high]
        leaves_change = np.diff(self.border_starts[low : high + 1]) > 0
        beneath = np.cumsum(leaves_change - children) - leaves_change  # changes on the stack below each front's own
        at_bottom = np.flatnonzero(beneath == 0)
        joins = np.flatnonzero(children[at_bottom] > 1)
        if not len(joins):
            return []
        # Find the last front that joins the bottom change with others. Its first child is the previous front at the
        # bottom of the stack, and the cut comes after that child.
        cut, join = low + int(at_bottom[joins[-1] - 1]) + 1, low + int(at_bottom[joins[-1]])
        work = self.work_of_each
        return [(low, cut), (cut, join)] if min(work[low:cut].sum(), work[cut:join].sum()) >= least_work else []


def fronts_of(links: Adjacency, dissection: Dissection) -> Fronts:
    order, starts = dissection
    size, count = len(order), len(starts) - 1
    turn = np.empty(size, np.int32)
    turn[order] = np.arange(size, dtype=np.int32)
    room = len(links.neighbour) + 2 * size
    deepest = -1
    while deepest < 0:
        room *= 2
        lists = np.zeros(count + 1, np.int64), np.empty(room, np.int32), np.zeros(count, np.int32)
        fronts = Fronts(order, turn, starts, *lists, np.empty(0, np.int64), 0, 0)
        stack, earliest = np.empty((2, count), np.int32)
        deepest = _find_borders(links, fronts, np.full(size, -1, np.int32), stack, earliest)
    pivots = np.diff(starts).astype(np.int64)
    border = np.diff(fronts.border_starts)
    return fronts._replace(
        border=fronts.border[: fronts.border_starts[-1]].copy(),
        factor_starts=offsets_of(pivots * (pivots + 2 * border)),
        widest=int((pivots + border).max()),
        deepest=deepest,
    )


@kernel
def _find_borders(links: Adjacency, fronts: Fronts, seen_by: Indices, stack: Indices, earliest: Indices) -> int:
    """Find each front's border. Return the most entries on the stack, or -1 if `fronts.border` is too short."""
    border, border_starts = fronts.border, fronts.border_starts
    size = top = depth = deepest = 0
    for front in range(len(fronts.children)):
        if size + len(seen_by) > len(border):
            return -1
        begin = size
        end = fronts.starts[front + 1]
        while top and earliest[stack[top - 1]] < end:
            top -= 1
            inherited = border[border_starts[stack[top]] : border_starts[stack[top] + 1]]
            fronts.children[front] += 1
            depth -= len(inherited) * (len(inherited) + 1)
            for later in inherited:
                if later >= end and seen_by[later] != front:
                    seen_by[later] = front
                    border[size] = later
                    size += 1
        for pivot in fronts.order[fronts.starts[front] : end]:
            for other in links.neighbour[links.starts[pivot] : links.starts[pivot + 1]]:
                later = fronts.turn[other]
                if later >= end and seen_by[later] != front:
                    seen_by[later] = front
                    border[size] = later
                    size += 1
        border_starts[front + 1] = size
        if size > begin:
            earliest[front] = border[begin]
            for later in border[begin:size]:
                earliest[front] = min(earliest[front], later)
            stack[top] = front
            top += 1
            depth += (size - begin) * (size - begin + 1)
            deepest = max(deepest, depth)
    return deepest
