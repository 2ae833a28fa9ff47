"""Bounds on floating-point rounding error."""

from __future__ import annotations

import numpy as np

from mdpspec.runtime.arrays import slices
from mdpspec.tensors.graph import Floats, Graph, Tensors

EPSILON = 2.0**-52  # twice the relative error of one operation
UNDERFLOW = 1e-300  # more than underflow can lose in one backup


def largest(numbers: Floats) -> float:
    """Return the largest absolute value among `numbers`, ignoring NaN."""
    return float(max(np.fmax.reduce(numbers, initial=0.0), -np.fmin.reduce(numbers, initial=0.0)))


def row_rounding(graph: Graph) -> float:
    """Bound the rounding error of a mean over one row, relative to the size of its terms.

    A sum of `k` products has `k` roundings. Another `k` allow for a row that does not sum to exactly 1.
    """
    begins, ends = graph.row_start[:-1], graph.row_start[1:]
    longest = max((int((ends[part] - begins[part]).max()) for part in slices(len(ends))), default=0)
    return (longest + 4) * EPSILON


def backup_rounding(tensors: Tensors) -> float:
    """Bound the relative rounding error of a backup, through every layer of draw nodes."""
    return row_rounding(tensors.graph) * len(tensors.layers)


def nested_rounding(row_lengths: tuple[int, ...]) -> float:
    """Bound the relative rounding error of a nested mean, given the most terms at each level."""
    return sum(length + 4 for length in row_lengths or (1,)) * EPSILON


def change_rounding(relative: float, before: Floats, after: Floats) -> float:
    """Bound the error of `after - before`, where `after` is a backup of `before` with that `relative` rounding."""
    return 2 * relative * max(largest(before), largest(after)) + UNDERFLOW
