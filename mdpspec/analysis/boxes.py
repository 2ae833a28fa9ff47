"""Covers the labelled points of a lattice with a few boxes that neither overlap nor mix labels.

A box may include places where there is no point, so a hole never has to split a box.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.tensors.graph import Flags, Offsets

MOST_COALESCED = 1_000  # The most boxes that are coalesced or widened, since each box is compared with all the others.
PARTNERS = 8  # how many later boxes each box tries to merge with


class Boxes(NamedTuple):
    low: Offsets  # (boxes, axes)
    high: Offsets
    label: Offsets  # (boxes, parts of a label)

    def take(self, rows: Offsets | Flags) -> Boxes:
        return Boxes(self.low[rows], self.high[rows], self.label[rows])

    def in_order(self) -> Boxes:
        return self.take(np.lexsort(self.low.T[::-1]))


def on_one_line(points: Offsets, axis: int) -> Flags:
    """Flag each point that differs from the next point only along `axis`."""
    return np.delete(points[1:] == points[:-1], axis, 1).all(axis=1)


def runs(points: Offsets, labels: Offsets, axis: int) -> Boxes:
    """Return the runs of neighbouring points with equal labels.

    The points must be sorted by line, and then along the axis.
    """
    continues = on_one_line(points, axis) & (labels[1:] == labels[:-1]).all(axis=1)
    opens, closes = np.append(True, ~continues), np.append(~continues, True)
    return Boxes(points[opens], points[closes], labels[opens])


def stretched(found: Boxes, axis: int, size: int) -> Boxes:
    """Lengthen the runs of each line so that together they fill the line."""
    low, high, follows = found.low.copy(), found.high.copy(), on_one_line(found.low, axis)
    high[:, axis] = np.append(np.where(follows, low[1:, axis], size), size) - 1
    low[np.append(True, ~follows), axis] = 0
    return Boxes(low, high, found.label)


def joined(boxes: Boxes, axes: list[int]) -> tuple[Boxes, Offsets]:
    """Join, along each axis in turn, the boxes that touch and are otherwise equal.

    Return the joined boxes, and for each original box the index of the box that now contains it.
    """
    went = np.arange(len(boxes.low))
    for axis in axes:
        rest = np.column_stack([np.delete(boxes.low, axis, 1), np.delete(boxes.high, axis, 1), boxes.label])
        order = np.lexsort([boxes.low[:, axis], *rest.T[::-1]])
        (low, high, label), rest = boxes.take(order), rest[order]
        continues = (low[1:, axis] == high[:-1, axis] + 1) & (rest[1:] == rest[:-1]).all(axis=1)
        opens, closes = np.append(True, ~continues), np.append(~continues, True)
        places = np.empty_like(order)
        places[order] = np.cumsum(opens) - 1
        boxes, went = Boxes(low[opens], high[closes], label[opens]), places[went]
    return boxes, went


def hulls(boxes: Boxes, groups: Offsets) -> Boxes:
    """Return the bounding box of each group of boxes."""
    order = np.argsort(groups, kind="stable")
    low, high, label = boxes.take(order)
    begins = np.flatnonzero(np.diff(groups[order], prepend=-1))
    return Boxes(np.minimum.reduceat(low, begins), np.maximum.reduceat(high, begins), label[begins])


def coalesced(boxes: Boxes) -> Boxes:
    """Join boxes with equal labels across holes, wherever their bounding box cuts into no other box."""
    if len(boxes.low) > MOST_COALESCED:
        return boxes
    low, high, label = boxes.in_order()
    alive = np.ones(len(low), bool)
    for box in range(len(low)):
        alike = (label == label[box]).all(axis=1)
        while alive[box]:
            partners = box + 1 + np.flatnonzero((alike & alive)[box + 1 :])[:PARTNERS]
            lows = np.minimum(low[box], low[partners])[:, None]
            highs = np.maximum(high[box], high[partners])[:, None]
            meets = alive & ((low <= highs) & (high >= lows)).all(axis=2)
            swallows = alike & ((low >= lows) & (high <= highs)).all(axis=2)
            fitting = np.flatnonzero((swallows | ~meets).all(axis=1))
            if not len(fitting):
                break
            low[box], high[box] = lows[fitting[-1], 0], highs[fitting[-1], 0]
            alive &= ~swallows[fitting[-1]]
            alive[box] = True
    return Boxes(low, high, label).take(alive)


def widened(boxes: Boxes, sizes: Offsets) -> Boxes:
    """Widen each box to span the whole of an axis, wherever it then still overlaps no other box."""
    if len(boxes.low) > MOST_COALESCED:
        return boxes
    low, high = boxes.low.copy(), boxes.high.copy()
    for axis in reversed(range(len(sizes))):
        for box in np.flatnonzero(high[:, axis] - low[:, axis] + 1 < sizes[axis]):
            overlaps = (low <= high[box]) & (high >= low[box])
            overlaps[:, axis] = True
            if overlaps.all(axis=1).sum() == 1:
                low[box, axis], high[box, axis] = 0, sizes[axis] - 1
    return Boxes(low, high, boxes.label)
