"""Bounds the rounding of repeated squaring, where each matrix is scaled so that its rows sum to 1.

Each computed matrix is within a relative error `r` of the exact square of the one before, entry by entry. Both have
rows that sum to 1, so those errors have a mean of 0 in every row. Over `n` uses of that matrix, the ratio of the two
chances of a path is then a martingale, and Hoeffding's inequality bounds its `p`-th moment by `exp(n * (p * r) ** 2 /
2)`. By Hoelder's inequality, the log of the mean `v` of any payoff from 0 to `most` then moves by at most `r * sqrt(2 *
n * log(most / v))`. So the error grows with the root of the number of ticks, and a tiny value keeps its relative
accuracy.
"""

from __future__ import annotations

import math

import numpy as np

from mdpspec.solve.certificate.rounding import EPSILON
from mdpspec.tensors.graph import Floats

SCALING = 40  # roundings, which cover the sum of a row and the division by it


class SquaringErrors:
    def __init__(self, halvings: int, of_tick: float, longest_row: int) -> None:
        """`of_tick` is the relative error of an entry of one tick's matrix."""
        self._halvings, self.squarings = halvings, 0
        # In the short interval, a path of `k` ticks has `k + 1` times the error of one, and `k` has a mean below 1/2.
        first = 4 * (of_tick + (longest_row + 4) * EPSILON) + SCALING * EPSILON
        self._spread = first * math.sqrt(2.0**halvings)
        self._of_sums = 200 * first  # the relative error of what accrues, which never passes through a squaring

    def note_squaring(self, longest_row: int) -> None:
        self.squarings += 1
        relative = (longest_row + SCALING) * EPSILON
        self._spread += relative * math.sqrt(2.0 ** (self._halvings - self.squarings))
        self._of_sums += 2 * relative

    def of(self, totals: Floats, most: Floats) -> Floats:
        """Return the error of each total. `most` bounds each column's payoff on any path."""
        logs = np.log(np.maximum(most, totals) / np.where(totals > 0, totals, np.inf) + 1)
        return totals * np.expm1(np.minimum(self._spread * np.sqrt(2 * (logs + 2)) + self._of_sums, 700.0))
