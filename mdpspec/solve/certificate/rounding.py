"""How far floating-point rounding can reach."""

from __future__ import annotations

import numpy as np

from mdpspec.runtime.arrays import slices
from mdpspec.tensors.graph import Floats, Graph, Tensors

EPSILON = 2.0**-52  # twice the relative error of one operation
UNDERFLOW = 1e-300  # more than underflow can lose in one backup


def largest(numbers: Floats) -> float:
    """The greatest size among `numbers`, with NaN left out."""
    return float(max(np.fmax.reduce(numbers, initial=0.0), -np.fmin.reduce(numbers, initial=0.0)))


def row_rounding(graph: Graph) -> float:
    """The error of a mean over one row, relative to the size of its terms.

    A sum of `k` products loses `k` roundings, and as many again stand for a row that does not quite sum to 1.
    """
    begins, ends = graph.row_start[:-1], graph.row_start[1:]
    longest = max((int((ends[part] - begins[part]).max()) for part in slices(len(ends))), default=0)
    return (longest + 4) * EPSILON


def backup_rounding(tensors: Tensors) -> float:
    """The same through every layer of draw nodes."""
    return row_rounding(tensors.graph) * len(tensors.layers)


def nested_rounding(row_lengths: tuple[int, ...]) -> float:
    """The same for means of means, each over at most so many terms."""
    return sum(length + 4 for length in row_lengths or (1,)) * EPSILON


def change_rounding(relative: float, before: Floats, after: Floats) -> float:
    """How far off `after - before` may be, where `after` is a backup of `before` with that `relative` rounding."""
    return 2 * relative * max(largest(before), largest(after)) + UNDERFLOW
