"""Sparse matrices as compressed rows, in plain arrays that a kernel can take."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpspec.runtime.kernels import kernel, prefetch, unsigned
from mdpspec.tensors.graph import Floats, Graph, Indices, Offsets
from mdpspec.tensors.partition import chunks, over


class SparseRows(NamedTuple):
    """Row `i` has `weight[k]` in `column[k]`, for each `k` in `starts[i]:starts[i + 1]`."""

    starts: Offsets
    column: Indices
    weight: Floats


def offsets_of(counts: NDArray, kind: type = np.int64) -> NDArray:
    offsets: NDArray = np.zeros(len(counts) + 1, kind)
    offsets[1:] = counts
    np.cumsum(offsets, dtype=kind, out=offsets)
    return offsets


def rows_at(rows: SparseRows, taken: NDArray) -> SparseRows:
    """Copy the rows numbered in `taken` into a new, contiguous matrix."""
    taken = np.ascontiguousarray(taken, np.int32)
    starts = np.zeros(len(taken) + 1, np.int64)
    _lay_out(rows.starts, taken, starts)
    copy = SparseRows(starts, np.zeros(starts[-1], np.int32), np.zeros(starts[-1]))
    over(chunks(0, len(taken), starts[-1]), _copy_rows, rows, taken, copy)
    return copy


def shared_rows(graph: Graph) -> SparseRows:
    """Return the graph's rows as they are stored. Their columns are relative to each choice's base."""
    return SparseRows(graph.row_start, graph.column, graph.probability)


def choice_rows(graph: Graph, choices: NDArray) -> SparseRows:
    """Return the transition row of each of `choices`, with nodes as its columns. The choice -1 gets an empty row."""
    is_taken = choices >= 0
    taken = choices[is_taken]
    starts, column, probability = rows_at(shared_rows(graph), graph.row[taken])
    lengths = np.zeros(len(choices), np.int64)
    lengths[is_taken] = np.diff(starts)
    column += np.repeat(graph.base[taken], lengths[is_taken])
    return SparseRows(offsets_of(lengths), column, probability)


def added_up(rows: NDArray, columns: NDArray, weights: Floats, count: int) -> SparseRows:
    """Make `count` sparse rows of some entries, adding up those that have the same row and column."""
    width = int(columns.max(initial=0)) + 1
    keys, places = np.unique(rows.astype(np.int64) * width + columns, return_inverse=True)
    sums = np.bincount(places, weights).astype(np.float64)
    return SparseRows(offsets_of(np.bincount(keys // width, minlength=count)), (keys % width).astype(np.int32), sums)


def with_rows(graph: Graph, lengths: NDArray, column: NDArray, probability: Floats) -> Graph:
    """Return the graph with the given rows appended to its own."""
    return graph._replace(
        row_start=np.concatenate([graph.row_start, graph.row_start[-1] + np.cumsum(lengths)]),
        column=np.concatenate([graph.column, column], dtype=np.int32),
        probability=np.concatenate([graph.probability, probability]),
    )


@kernel
def _lay_out(starts: Offsets, taken: Indices, offsets: Offsets) -> None:
    total = 0
    for i in range(len(taken)):
        prefetch(starts, taken[min(i + 16, len(taken) - 1)])
        total += starts[(unsigned(taken[i])) + 1] - starts[unsigned(taken[i])]
        offsets[i + 1] = total


@kernel
def _copy_rows(rows: SparseRows, taken: Indices, copy: SparseRows, low: int, high: int) -> None:
    for i in range(unsigned(low), high):
        at, end = copy.starts[i], copy.starts[i + 1]
        later = rows.starts[taken[min(i + 16, high - 1)]]
        for k in range(later, later + min(end - at, 64), 8):
            prefetch(rows.column, k)
            prefetch(rows.weight, k)
        k = rows.starts[unsigned(taken[i])]
        while at < end:
            copy.column[unsigned(at)] = rows.column[unsigned(k)]
            copy.weight[unsigned(at)] = rows.weight[unsigned(k)]
            k += 1
            at += 1
