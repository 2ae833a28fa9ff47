"""The cost and the effect of each strategy in each draw, and the tables that follow from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mdpspec.api.model import Model
from mdpspec.comparison.frontier import Strategy, ranked
from mdpspec.comparison.net_benefit import Threshold, at_threshold
from mdpspec.ir.interval_analysis import ROUNDING
from mdpspec.parameter_sweep.draws import Draws
from mdpspec.parameter_sweep.draws_table import Columns
from mdpspec.support.caching import cached_property
from mdpspec.tensors.answer import Bounded


@dataclass(eq=False, repr=False)
class Figures:
    """`costs` and `effects` have a row for each of the `names` and a column for each draw. NaN is not yet solved."""

    model: Model
    over: str | None  # the parameter whose values are the strategies, or None if they are policies
    names: Sequence[str]
    cost: str
    effect: str
    wtps: Sequence[float]
    draws: Draws | None
    drawn: list[Columns] = field(default_factory=list)  # the values of the parameters, for each strategy so far
    warnings: dict[str, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        shape = len(self.names), self.draws.samples if self.draws else 1
        self.costs = Bounded(np.full(shape, np.nan), np.zeros(shape))
        self.effects = Bounded(np.full(shape, np.nan), np.zeros(shape))

    @cached_property
    def strategies(self) -> list[Strategy]:
        """By rising cost, with the means over the draws."""
        cost, effect = (Bounded(*np.mean(_with_rounding(each), axis=2)) for each in (self.costs, self.effects))
        return ranked(self.names, cost, effect)

    @cached_property
    def thresholds(self) -> list[Threshold]:
        """One for each willingness to pay."""
        costs, effects = _with_rounding(self.costs), _with_rounding(self.effects)
        return [at_threshold(wtp, self.names, costs, effects) for wtp in self.wtps]

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The files that were read, and so must not be written over."""
        return self.draws.inputs if self.draws else self.model.inputs

    @property
    def solved(self) -> int:
        """How many pairs of a draw and a strategy have their figures."""
        return int(np.count_nonzero(~np.isnan(self.costs.values)))


def _with_rounding(figures: Bounded) -> Bounded:
    """Widen the bounds by the rounding of the few operations that are done on the figures here."""
    return Bounded(figures.values, figures.errors + ROUNDING * np.abs(figures.values))
