"""Finds the best threshold in Rockafellar and Uryasev's form of CVaR.

The figure of a threshold `t` is `t - shortfall(t) / share`, and CVaR is the greatest figure. Only a gain that can occur
need be tried. That is a whole number of units, plus what some final payment leaves modulo the unit. The count of a
model can begin at minus that whole number, so one solve serves all the thresholds that have the same remainder.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.ir.counts import Count
from mdpspec.ir.totals import gain_sign
from mdpspec.results.risk.counted import Counted
from mdpspec.results.risk.survey import Survey
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve import PreparedModel
from mdpspec.solve.certificate.rounding import EPSILON, largest
from mdpspec.solve.shortfall import least_shortfall_then_best_mean
from mdpspec.support import progress
from mdpspec.tensors.answer import Options, Rewards
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.successors import spans


class Threshold(NamedTuple):
    gain: float
    unbeatable: float  # No policy has a greater figure, at any threshold.


def best_threshold(survey: Survey, count: Count, reached: Count, share: float, options: Options) -> Threshold:
    """Of equally good thresholds, take the one with the best mean.

    `reached` covers the totals of the steps from the start, and `count` those from any state.
    """
    search = _Search(survey, count, reached, share, options)
    least, most = search.figures()
    tied = most >= least.max()
    if np.count_nonzero(tied) > 1:
        tied &= search.has_best_mean(tied)
    # Under `until` the count stops. A lower threshold than any here has a figure that is no greater than itself.
    beyond = search.gains.min() if survey.program.objective.horizon is None and count.size > 1 else -np.inf
    return Threshold(float(search.gains[tied].min()), max(float(most.max()), beyond))


class _Search:
    """Its arrays have a row for each whole number of units, and a column for each remainder."""

    def __init__(self, survey: Survey, count: Count, reached: Count, share: float, options: Options) -> None:
        sign = gain_sign(survey.program.objective)
        finals, (low, high) = sign * survey.payoffs.finals, count.ends(sign)
        self._rounding = 8 * EPSILON * (largest(finals) + max(-low, high) * survey.unit)
        wholes = np.floor((finals + self._rounding) / survey.unit).astype(np.int64) * (count.size > 1)
        self._remainders = _distinct(finals - count.amounts(wholes), self._rounding)
        self._wholes = _covered(np.unique(wholes), *reached.ends(sign), survey)
        MemoryBudget(survey.limits).require_more(
            40 * len(self._wholes) * len(self._remainders), "listing the thresholds"
        )
        self.gains = count.amounts(self._wholes)[:, None] + self._remainders
        # Beyond these ends an episode is sure to fall short, or sure not to.
        ends = Count(count.unit, int(wholes.min()) + low - 2, int(wholes.max()) + high + 2).ends(-sign)
        self._counted = Counted.built(survey, Count(count.unit, *ends), -int(sign) * self._wholes)
        assert self._counted.compiled.start
        self._starts, chances = self._counted.compiled.start
        self._rows = self._wholes.searchsorted(
            -int(sign) * self._counted.compiled.states.column(self._counted.place, self._starts)
        )
        self._chances = chances / np.bincount(self._rows, chances)[self._rows]
        self._share, self._options = share, options

    def figures(self) -> tuple[Floats, Floats]:
        """Bound the best figure of each threshold from both sides. Remainders that cannot be best are not solved.

        A shortfall does not fall as its threshold rises, nor does it rise faster, so each solve bounds the others.
        """
        least, shortfalls = np.full(self.gains.shape, -np.inf), np.zeros(self.gains.shape)
        is_open, slack = np.ones(len(self._remainders), np.bool_), 2 * self._rounding / self._share
        model = PreparedModel(self._counted.shortfall(0.0), is_reused=len(is_open) > 1)
        while True:
            most = self.gains - shortfalls / self._share + slack
            hopes = np.where(is_open, most.max(axis=0), -np.inf)
            if not is_open.any() or hopes.max() < least.max():
                return least, most
            column = int(hopes.argmax())
            progress.report(f"trying thresholds: {np.count_nonzero(hopes >= least.max()):,} sets are left")
            paid = self._counted.shortfall(remainder := self._remainders[column])
            answer = model.solve(self._options, Rewards(paid.reward, paid.terminal_value, paid.final_value))
            values = self._by_threshold(answer.values)
            errors = self._by_threshold(answer.errors) + (len(self._starts) // len(values) + 4) * EPSILON * values
            least[:, column] = self.gains[:, column] - (values + errors) / self._share - slack
            shortfalls = np.maximum(
                shortfalls, (values - errors)[:, None] - np.maximum(remainder - self._remainders, 0)
            )
            is_open[column] = False

    def has_best_mean(self, among: np.ndarray) -> np.ndarray:
        """Flag those of some thresholds whose optimal policies include one with the best mean."""
        counted, (least, most) = self._counted, np.full((2, *self.gains.shape), -np.inf)
        for column in np.flatnonzero(among.any(axis=0)):
            shortfall = counted.shortfall(self._remainders[column])
            mean = least_shortfall_then_best_mean(shortfall, counted.compiled.tensors, self._options).mean
            values, errors = counted.sign * self._by_threshold(mean.values), self._by_threshold(mean.errors)
            least[:, column], most[:, column] = values - errors - self._rounding, values + errors + self._rounding
        return most >= least[among].max()

    def _by_threshold(self, of_states: Floats) -> Floats:
        return np.bincount(self._rows, self._chances * of_states[self._starts]).astype(np.float64)


def _distinct(amounts: Floats, rounding: float) -> Floats:
    """Sort the amounts, and keep one of those that differ only by rounding."""
    return amounts[np.unique(np.round(amounts / (rounding or 1.0)), return_index=True)[1]]


def _covered(points: Offsets, low: int, high: int, survey: Survey) -> Offsets:
    """List each whole number that is one of the rising `points` plus something from `low` to `high`."""
    counts = np.minimum(np.append(np.diff(points), high - low + 1), high - low + 1)
    survey.expect_few(int(counts.sum()))
    return spans(points + low, counts)
