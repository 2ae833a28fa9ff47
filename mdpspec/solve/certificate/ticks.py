"""One tick of a uniformised chain: a product with a sparse matrix, which a horizon repeats thousands of times.

The rows are short, so a loop over one row mostly waits for its own additions and for a mispredicted end. They are
therefore stored in slices of four rows with their entries interleaved (the sliced ELLPACK format), and summed together.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import inline, kernel, prefetch, unsigned
from mdpspec.solve.certificate.rounding import UNDERFLOW
from mdpspec.tensors.csr import SparseRows, offsets_of
from mdpspec.tensors.graph import Floats, Indices, Offsets

LANES = 4  # the rows in a slice; `tick` is unrolled by hand for this number


class Ticks(NamedTuple):
    """The transition matrix P for one tick of a Poisson clock. A row that sums to less than 1 leaks probability.

    Slice `s` holds the states from `LANES * s` on, and the last slice is filled by repeating the last state. Jump `j`
    of the slice's row `i` is entry `starts[s] + LANES * j + i`. Shorter rows are padded with chances of 0.
    """

    starts: Offsets  # (slices + 1,)
    column: Indices
    chance: Floats
    stay: Floats  # (states,)
    jumps: int  # the number of jumps, not counting the padding

    @property
    def slices(self) -> int:
        return len(self.starts) - 1

    @property
    def longest_row(self) -> int:
        return int(np.diff(self.starts).max(initial=0)) // LANES


def ticks_of(jumps: SparseRows, stay: Floats) -> Ticks:
    """Lay out a chain, given the chances of its jumps to other states and of staying."""
    widths = np.maximum.reduceat(np.diff(jumps.starts), np.arange(0, len(stay), LANES))
    starts = offsets_of(LANES * widths, np.int64)
    ticks = Ticks(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]), stay, len(jumps.column))
    _interleave(jumps, ticks)
    return ticks


@kernel
def _interleave(jumps: SparseRows, ticks: Ticks) -> None:
    starts, column, chance = jumps
    for part in range(len(ticks.starts) - 1):
        for lane in range(LANES):
            state = min(LANES * part + lane, len(ticks.stay) - 1)
            k = starts[state]
            for place in range(ticks.starts[part] + lane, ticks.starts[part + 1], LANES):
                is_padding = k >= starts[state + 1]
                ticks.column[place] = state if is_padding else column[k]
                ticks.chance[place] = 0.0 if is_padding else chance[k]
                k += 1


@kernel
def tick(ticks: Ticks, weights: Floats, term: Floats, out: Floats, total: Floats, low: int, high: int) -> None:
    """For each weight, add `weight * term` to `total`, and then multiply the term by P.

    The term alternates between `term` and `out`. `low:high` is a range of slices. Each row is summed in its own order,
    and padding adds exactly 0.
    """
    stay, last = ticks.stay, len(ticks.stay) - 1
    for weight in weights:
        k = unsigned(ticks.starts[low])
        for part in range(unsigned(low), high):
            first = unsigned(LANES * part)
            second, third, fourth = _up_to(first + 1, last), _up_to(first + 2, last), _up_to(first + 3, last)
            a, b = stay[first] * term[first], stay[second] * term[second]
            c, d = stay[third] * term[third], stay[fourth] * term[fourth]
            end = unsigned(ticks.starts[unsigned(part + 1)])
            while k < end:
                a += _entry(ticks, k, term)
                b += _entry(ticks, k + 1, term)
                c += _entry(ticks, k + 2, term)
                d += _entry(ticks, k + 3, term)
                k = unsigned(k + LANES)
                prefetch(ticks.chance, k + 256)
            out[first], out[second], out[third], out[fourth] = _flushed(a), _flushed(b), _flushed(c), _flushed(d)
        if weight:
            added, sums = term[LANES * low : LANES * high], total[LANES * low : LANES * high]
            for state in range(len(sums)):
                sums[state] += weight * added[state]
        term, out = out, term


@inline
def _up_to(state: int, last: int) -> int:
    return unsigned(min(state, last))


@inline
def _entry(ticks: Ticks, k: int, term: Floats) -> float:
    return ticks.chance[k] * term[unsigned(ticks.column[k])]


@inline
def _flushed(mean: float) -> float:
    """Flush a tiny number to 0, since arithmetic on subnormal numbers is many times slower."""
    return 0.0 if mean < UNDERFLOW / 2 else mean
