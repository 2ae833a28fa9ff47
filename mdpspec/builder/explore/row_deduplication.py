"""Merges rows that differ only by a shift of their columns, as most rows do in a grid, a queue or a protocol.

The rows that are left often fit in the processor's cache, which speeds up every pass of the solver.
"""

from __future__ import annotations

import numpy as np

from mdpspec.builder.explore.buffers import first_rows
from mdpspec.builder.explore.hash_table import mix
from mdpspec.builder.tuning import Tuning
from mdpspec.runtime.kernels import inline, kernel, unsigned
from mdpspec.tensors.csr import SparseRows
from mdpspec.tensors.graph import Indices, Offsets

_RUNS, _RUN = 5, 15_000  # the number of runs of rows in a sample, and the entries in each run
_SLOTS = 2**16  # the number of rows that are remembered; on a collision, the later row replaces the earlier


@inline
def _is_same(rows: SparseRows, bits: Offsets, row: int, begin: int, end: int) -> bool:
    other = unsigned(rows.starts[row])
    if rows.starts[row + 1] - other != end - begin:
        return False
    while begin < end and rows.column[begin] == rows.column[other] and bits[begin] == bits[other]:
        begin, other = begin + 1, other + 1
    return begin == end


@kernel
def _merge(rows: SparseRows, bits: Offsets, slots: Indices, number: Indices, shift: Indices) -> int:
    """Merge equal rows in place, and return how many are left. `bits` is their probabilities, viewed as integers."""
    count, end = 1, rows.starts[1]
    for row in range(1, len(number)):
        begin, end = unsigned(end), rows.starts[row + 1]
        lowest, k = rows.column[begin], begin + 1
        while k < end:
            lowest, k = min(lowest, rows.column[k]), k + 1
        packed = size = unsigned(rows.starts[count])
        mixed = 0
        while begin < end:
            rows.column[size], bits[size] = rows.column[begin] - lowest, bits[begin]
            mixed = mix(mixed, bits[size] + rows.column[size])
            begin, size = begin + 1, size + 1
        slot = unsigned(mixed & (len(slots) - 1))
        if not (slots[slot] and _is_same(rows, bits, unsigned(slots[slot]), packed, size)):
            slots[slot], rows.starts[count + 1] = count, size
            count += 1
        number[row], shift[row] = slots[slot], lowest
    return count


@kernel
def _redirect(number: Indices, shift: Indices, row: Indices, base: Indices) -> None:
    for choice in range(len(row)):
        base[choice] += shift[unsigned(row[choice])]
        row[choice] = number[unsigned(row[choice])]


def deduplicated(rows: SparseRows, users: list[tuple[Indices, Indices]], tuning: Tuning) -> SparseRows:
    """Return the deduplicated rows. This consumes `rows`, and updates in place each `row` and `base` in `users`."""
    if len(rows.column) <= tuning.cached_entries:
        return rows
    sample = _sample(rows)
    if len(_merged(sample)[0].column) > tuning.distinct_share * len(sample.column):
        return rows
    rows, number, shift = _merged(rows)
    for row, base in users:
        _redirect(number, shift, row, base)
    return SparseRows(np.array(rows.starts), np.array(rows.column), np.array(rows.weight))


def _merged(rows: SparseRows) -> tuple[SparseRows, Indices, Indices]:
    number, shift = (np.zeros(len(rows.starts) - 1, np.int32) for _ in range(2))
    count = _merge(rows, rows.weight.view(np.int64), np.zeros(_SLOTS, np.int32), number, shift)
    return first_rows(rows, count), number, shift


def _sample(rows: SparseRows) -> SparseRows:
    """Copy a sample of the rows: row 0, and runs of rows from a few places."""
    step = len(rows.column) // _RUNS
    begins = np.arange(step // 4, step * _RUNS, step)
    lows, highs = (rows.starts.searchsorted(at, "right") for at in (begins, begins + min(_RUN, step // 2)))
    runs = [(0, 1), *zip(lows - 1, highs, strict=True)]
    lengths = np.concatenate([[0], *(np.diff(rows.starts[low : high + 1]) for low, high in runs)])
    entries = np.concatenate([np.arange(rows.starts[low], rows.starts[high]) for low, high in runs])
    return SparseRows(lengths.cumsum(), rows.column[entries], rows.weight[entries])
