"""The expected totals or averages of a spec's named terms and events under a policy."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mdpspec.constraints.answer import ConstraintStatus, judge
from mdpspec.ir.time import event_term
from mdpspec.results.result import Result
from mdpspec.support.accents import ByName
from mdpspec.tensors.answer import Bounded
from mdpspec.tensors.graph import Floats, Offsets


@dataclass(frozen=True, eq=False)
class Estimate:
    """One named term, summed or averaged as the objective is."""

    figure: float | None  # The figure from the start or, if there is no start, the figure on which all states agree.
    error: float = 0.0
    by_state: Bounded | None = None  # The figure of each `known` state, if there is no start and the states differ.
    failure: str | None = None  # why there is no figure


@dataclass(frozen=True, eq=False)
class Estimates:
    measures: dict[str, Estimate]
    events: dict[str, Estimate]  # how often each occurs

    @property
    def by_name(self) -> dict[str, Estimate]:
        """The estimates by the names that a `report` uses. A named term hides an event of the same name."""
        return self.events | self.measures


def estimates(result: Result, with_events: bool = True, among: Offsets | None = None) -> Estimates:
    """Compute the figures from the start or, given the states `among`, their means at the result's step."""
    model = result.model
    reports = model.program.reports.values() if model.program else ()
    with_events = with_events or any(name not in model.measures for report in reports for name in report.terms)
    events = {name: event_term(name) for name in model.events if with_events}
    terms = [*model.measures, *events.values()]
    if not terms:
        return Estimates({}, {})
    if among is not None:
        figures = _means(result, terms, among, np.full(len(among), 1 / len(among)))
    elif model.start:
        figures = _means(result.at_step(0), terms, *model.start)
    else:
        figures = list(map(_shared, _totals(result, terms, result.known)))
    found = dict(zip(terms, figures, strict=True))
    return Estimates({name: found[name] for name in model.measures}, {name: found[events[name]] for name in events})


def statuses(result: Result, measures: Callable[[], Mapping[str, Estimate]]) -> tuple[ConstraintStatus, ...]:
    """Return the policy's status for each condition of `subject to`."""
    if result.constrained:
        return result.constrained.conditions
    if not result.model.conditions:
        return ()
    totals = {name: None if each.figure is None else (each.figure, each.error) for name, each in measures().items()}
    return judge(result.model.conditions, totals, result.options.tol)


def figures_of(found: Mapping[str, Estimate]) -> dict[str, float | None]:
    return ByName({name: estimate.figure for name, estimate in found.items()})


def errors_of(found: Mapping[str, Estimate]) -> dict[str, float]:
    return ByName({name: estimate.error for name, estimate in found.items()})


@np.errstate(invalid="ignore")  # a mean of inf and -inf is NaN
def _totals(result: Result, terms: Sequence[str], ids: Offsets | range) -> list[Bounded | str]:
    """Return the totals of the terms in some states. For a lottery, they are the means over its tickets."""
    if not result.tickets:
        return result.totals(terms, ids)
    chances = np.array([chance for chance, _ in result.tickets])
    return [
        next((each for each in found if isinstance(each, str)), None) or Bounded(*np.tensordot(chances, found, 1))
        for found in zip(*(ticket.totals(terms, ids) for _, ticket in result.tickets), strict=True)
    ]


def _means(result: Result, terms: Sequence[str], ids: Offsets, shares: Floats) -> list[Estimate]:
    def mean(total: Bounded | str) -> Estimate:
        if isinstance(total, str):
            return Estimate(None, failure=total)
        with np.errstate(invalid="ignore"):
            figure = float(shares @ total.values) + 0.0
        if math.isnan(figure):
            return Estimate(None, failure="both infinities are risked")
        return Estimate(figure, float(shares @ total.errors))

    return list(map(mean, _totals(result, terms, ids)))


def _shared(total: Bounded | str) -> Estimate:
    if isinstance(total, str):
        return Estimate(None, failure=total)
    values, errors = total
    if np.max(values - errors) <= np.min(values + errors):
        return Estimate(float(values[0]), float(errors.max()))
    return Estimate(None, float(errors.max()), total)
