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
    """The figures of a comparison, which `Comparison` extends with ways to export them.

    `costs` and `effects` each hold two arrays, `values` and `errors`, with a row for each strategy in `names` and a
    column for each draw. A value is NaN until it has been solved.
    """

    model: Model
    """The model in which the strategies are compared."""
    over: str | None
    """The parameter whose values are the strategies, or `None` if the strategies are policies."""
    names: Sequence[str]
    """The names of the strategies."""
    cost: str
    """The name of the term that is the cost."""
    effect: str
    """The name of the term that is the effect."""
    wtps: Sequence[float]
    """The amounts of willingness to pay for one unit of effect, in rising order."""
    draws: Draws | None
    """How the uncertain parameters are drawn, or `None` if nothing is drawn."""
    drawn: list[Columns] = field(default_factory=list)
    """The values of the drawn parameters, for each strategy that has been started."""
    warnings: dict[str, None] = field(default_factory=dict)
    """The text of each distinct warning, as the keys of a dict."""

    def __post_init__(self) -> None:
        shape = len(self.names), self.draws.samples if self.draws else 1
        self.costs = Bounded(np.full(shape, np.nan), np.zeros(shape))
        self.effects = Bounded(np.full(shape, np.nan), np.zeros(shape))

    @cached_property
    def strategies(self) -> list[Strategy]:
        """A `Strategy` for each strategy, in order of rising cost. Its cost and effect are means over the draws."""
        cost, effect = (Bounded(*np.mean(_with_rounding(each), axis=2)) for each in (self.costs, self.effects))
        return ranked(self.names, cost, effect)

    @cached_property
    def thresholds(self) -> list[Threshold]:
        """A `Threshold` for each willingness to pay in `wtps`, which says what strategy is best at that amount."""
        costs, effects = _with_rounding(self.costs), _with_rounding(self.effects)
        return [at_threshold(wtp, self.names, costs, effects) for wtp in self.wtps]

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The files that were read, and so must not be written over."""
        return self.draws.inputs if self.draws else self.model.inputs

    @property
    def solved(self) -> int:
        """The number of pairs of a draw and a strategy that have been solved."""
        return int(np.count_nonzero(~np.isnan(self.costs.values)))


def _with_rounding(figures: Bounded) -> Bounded:
    """Widen the bounds by the rounding of the few operations that are done on the figures here."""
    return Bounded(figures.values, figures.errors + ROUNDING * np.abs(figures.values))
