"""The distribution of a figure of the state under a policy, at one step or in the long run."""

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
ROUNDING = 1e-9  # of a sum of probabilities
ALIKE_DIGITS = 12  # reals that agree so far are one outcome, as 0.1 + 0.2 and 0.3 are


@dataclass(frozen=True, eq=False)
class Marginal:
    """The mean and the quantiles are those among the episodes in which the figure has a value."""

    step: int | None  # `None` for the long run, or for a real horizon
    kind: Kind
    values: list[Any]  # those with a positive probability: rising, or symbols in declared order
    probabilities: Floats
    missing: float  # the chance that the episode has run `end`, or that the figure is empty

    @cached_property
    def mean(self) -> float | None:
        if self.kind == "symbol" or not self.values:
            return None
        return float(self.probabilities @ np.array(self.values, float) / self.probabilities.sum())

    @cached_property
    def quantiles(self) -> dict[float, Any]:
        """For each level, the least value that is not exceeded with at least that probability."""
        if self.kind in ("symbol", "bool") or not self.values:
            return {}
        below = np.cumsum(self.probabilities) / self.probabilities.sum()
        return {level: self.values[below.searchsorted(level - ROUNDING)] for level in LEVELS}


def marginal_of(step: int | None, figures: Figures, chances: Floats, symbols: tuple[str, ...]) -> Marginal:
    """`chances` are over the compiled states."""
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
