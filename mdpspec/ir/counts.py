"""Totals of rewards, as whole numbers of one decimal unit."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from mdpspec.tensors.graph import Floats


@dataclass(frozen=True)
class Count:
    """The amounts that a total can take: `k * unit` for each whole number `k` from `low` to `high`."""

    unit: Fraction
    low: int
    high: int

    @property
    def size(self) -> int:
        return self.high - self.low + 1

    def amounts(self, counts: np.ndarray) -> Floats:
        """Return the amounts that some counts stand for, each as the double that is nearest to its decimal."""
        return counts * float(self.unit.numerator) / self.unit.denominator

    def ends(self, sign: float) -> tuple[int, int]:
        """Return the least and the greatest count, once both are multiplied by `sign`."""
        return (self.low, self.high) if sign > 0 else (-self.high, -self.low)


@dataclass(frozen=True, eq=False)
class Payoffs:
    """The amounts that a model can pay, as rewards or as costs, whichever the objective names."""

    of_step: Count  # It covers the reward of any one step, and also 0.
    finals: Floats  # the distinct amounts that can be paid as an episode stops, in increasing order
