"""Summarises a sweep with drawn parameters: the quantiles of each figure, and how often each action is best."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpspec.parameter_sweep.point import Outcome
from mdpspec.tensors.graph import Floats

LEVELS = (0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975)

# A combination of the varied parameters, and the outcome of each draw, or `None` if that is not finished.
Cell = tuple[Mapping[str, Any], Sequence[Outcome | None]]


@dataclass(frozen=True)
class Spread:
    """The mean and quantiles of one figure, over the draws in which that figure has a value."""

    count: int
    """The number of those draws."""
    mean: float
    """The mean of the figure."""
    quantiles: Mapping[float, float]
    """The quantiles, keyed by the levels 0.025, 0.05, 0.25, 0.5, 0.75, 0.95 and 0.975."""

    @staticmethod
    def of(figures: Iterable[float | None]) -> Spread | None:
        """Summarise the figures that are not `None`. Return `None` if there are no such figures."""
        known = np.array([figure for figure in figures if figure is not None], float)
        if not len(known):
            return None
        method: Any = "linear" if np.isfinite(known).all() else "nearest"  # infinite figures cannot be interpolated
        with np.errstate(invalid="ignore"):
            quantiles = np.quantile(known, LEVELS, method=method).tolist()
            return Spread(len(known), float(known.mean()), dict(zip(LEVELS, quantiles, strict=True)))


@dataclass(frozen=True)
class Summary:
    """The outcome of all draws for one combination of the varied parameters."""

    parameters: Mapping[str, Any]
    """The values of the varied parameters."""
    samples: int
    """The number of draws that were solved."""
    value: Spread | None
    """The spread of the value, or `None` if no draw has a value."""
    measures: Mapping[str, Spread | None]
    """The spread of each named term."""
    reports: Mapping[str, Spread | None]
    """The spread of each `report`."""
    actions: Mapping[str, float]
    """The share of the draws in which each action is among the best, with the commonest action first."""
    best_share: float
    """The share of the draws in which no other value of the first varied parameter does better."""

    @property
    def figures(self) -> list[tuple[str, Spread]]:
        """The name and spread of the value, of each named term and of each report, where they have a spread."""
        named = [("value", self.value), *self.measures.items(), *self.reports.items()]
        return [(name, spread) for name, spread in named if spread]


def summaries(cells: Sequence[Cell], sign: int, rivals: int) -> list[Summary]:
    """Summarise each combination. `sign` is 1 where more is better.

    The first varied parameter has `rivals` values and changes slowest. Its values are compared with each other, for
    each setting of the other parameters.
    """
    settings = len(cells) // rivals
    shares = np.column_stack([_best_shares(cells[setting::settings], sign) for setting in range(settings)])
    return [_summary(*cell, share) for cell, share in zip(cells, shares.ravel().tolist(), strict=True)]


def _best_shares(cells: Sequence[Cell], sign: int) -> Floats:
    """Return the share of the draws in which each cell is best.

    Only the draws that gave a value in all the cells count. A point that breaks `subject to` cannot be best.
    """
    values, errors = (
        np.array([[outcome and getattr(outcome, name) for outcome in outcomes] for _, outcomes in cells], float)
        for name in ("value", "error_bound")
    )
    is_feasible = np.array([[bool(outcome and outcome.is_feasible) for outcome in outcomes] for _, outcomes in cells])
    is_complete = ~np.isnan(values).any(axis=0)
    values, errors = np.where(is_feasible, sign * values, -np.inf), np.nan_to_num(errors)
    wins = is_feasible & is_complete & (values + errors >= (values - errors).max(axis=0))
    return wins.sum(axis=1) / max(1, is_complete.sum())


def _summary(parameters: Mapping[str, Any], outcomes: Sequence[Outcome | None], best_share: float) -> Summary:
    solved = [outcome for outcome in outcomes if outcome and not outcome.failure]
    best = Counter(action for outcome in solved for action in outcome.best)
    return Summary(
        parameters,
        len(solved),
        Spread.of(outcome.value for outcome in solved),
        _spreads([outcome.measures for outcome in solved]),
        _spreads([outcome.reports for outcome in solved]),
        {action: times / len(solved) for action, times in best.most_common()},
        best_share,
    )


def _spreads(figures: Sequence[Mapping[str, float | None]]) -> dict[str, Spread | None]:
    names = dict.fromkeys(name for each in figures for name in each)
    return {name: Spread.of(each.get(name) for each in figures) for name in names}
