"""Tests that some bounded numbers have mean 0, with a false-alarm rate that holds for any distribution.

A gambler stakes a fixed share of their wealth on each number. If the means are 0 the game is fair, and by Ville's
inequality the chance that the wealth ever grows by a factor of `1 / FALSE_ALARM` is at most `FALSE_ALARM`.
"""

from __future__ import annotations

import math

import numpy as np

FALSE_ALARM = 1e-12  # This is for one test, so a run of fewer than a million tests stays below 1e-6.
_SHARES = np.array([0.9, 0.6, 0.3, 0.15, 0.07, 0.03])


class Bets:
    """The gambler's wealth. It is split evenly among several stakes, and between betting on high and on low numbers."""

    def __init__(self) -> None:
        self._log_wealth = np.zeros((2, len(_SHARES)))
        self.count, self.total = 0, 0.0

    def add(self, number: float, low: float, high: float, leeway: float) -> None:
        """Bet on one number. Its range `low..high`, and the `leeway` of its mean, must be fixed before it is drawn."""
        self.count, self.total = self.count + 1, self.total + number
        for side, (won, worst) in enumerate([(number, min(low, 0.0)), (-number, min(-high, 0.0))]):
            stake = max(leeway - worst, 1e3 * leeway, 1e-300)  # the leeway alone must not drain the wealth
            self._log_wealth[side] += np.log1p(_SHARES * min(max((won - leeway) / stake, -1.0), 1e3))

    @property
    def refuted(self) -> bool:
        return bool(self._log_wealth.max() >= math.log(self._log_wealth.size / FALSE_ALARM))
