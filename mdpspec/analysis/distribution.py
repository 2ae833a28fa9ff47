"""The distribution of an expression over the states under a policy, at one step or in the long run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdpspec.analysis.occupancy import visits_of
from mdpspec.analysis.shown import Figures
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult
from mdpspec.support.caching import cached_property
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.names import Kind, decode

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
ROUNDING = 1e-9  # the rounding error that is allowed in a sum of probabilities
ALIKE_DIGITS = 12  # Reals that agree to this many digits are one outcome, as 0.1 + 0.2 and 0.3 are.


@dataclass(frozen=True, eq=False)
class Marginal:
    """The distribution of one quantity under a policy.

    The mean and the quantiles count only the episodes in which the quantity has a value.
    """

    step: int | None
    """The step that the distribution is for.

    It is `None` for the long run, for a horizon in real time and for an episode's total.
    """
    kind: Kind
    """The type of the values: "int", "real", "bool" or "symbol"."""
    values: list[Any]
    """The values that have a positive probability. Numbers are in rising order, and symbols in declared order."""
    probabilities: Floats
    """The probability of each of the `values`."""
    missing: float
    """The probability that there is no value, because the episode has run `end` or the quantity is empty."""

    @cached_property
    def mean(self) -> float | None:
        """The expected value, or `None` if the values are symbols or there are none."""
        if self.kind == "symbol" or not self.values:
            return None
        return float(self.probabilities @ np.array(self.values, float) / self.probabilities.sum())

    @cached_property
    def quantiles(self) -> dict[float, Any]:
        """The quantiles at the levels 0.05, 0.25, 0.5, 0.75 and 0.95, keyed by level.

        Each is the smallest value whose cumulative probability reaches the level. Symbols and Booleans have no
        quantiles.
        """
        if self.kind in ("symbol", "bool") or not self.values:
            return {}
        below = np.cumsum(self.probabilities) / self.probabilities.sum()
        return {level: self.values[below.searchsorted(level - ROUNDING)] for level in LEVELS}


def marginal_of(step: int | None, figures: Figures, chances: Floats, symbols: tuple[str, ...]) -> Marginal:
    """Return the distribution of `figures`, given the probability of each compiled state in `chances`."""
    occupied = np.flatnonzero(~figures.empty & (chances > 0))
    outcomes = figures.values[occupied]
    scalars, places = np.unique(alike_merged(outcomes) if figures.kind == "real" else outcomes, return_inverse=True)
    probabilities = np.bincount(places, chances[occupied]).astype(float)
    values = [decode(figures.kind, iter([scalar]), symbols) for scalar in scalars.tolist()]
    missing = 1 - float(probabilities.sum())
    return Marginal(step, figures.kind, values, probabilities, missing if missing > ROUNDING else 0.0)


def alike_merged(reals: Floats) -> Floats:
    """Round the reals, so that those which differ only by rounding errors become equal."""
    distinct, places = np.unique(reals, return_inverse=True)
    return np.array([float(f"{value:.{ALIKE_DIGITS}g}") + 0.0 for value in distinct.tolist()])[places]


def long_run_shares(result: StoredResult, model: StoredModel) -> Floats:
    """Return each state's long-run share under the policy. A terminal state keeps the episodes that stop there."""
    tensors = model.compiled.tensors
    with model.locating():
        return visits_of(result, replace(tensors, criterion=replace(tensors.criterion, kind="average", discount=1.0)))
