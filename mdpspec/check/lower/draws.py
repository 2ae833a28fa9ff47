"""Lowers a draw to the cheapest law of the IR, or to several draws."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, cast

import numpy as np

from mdpspec.check.builtins import intervals
from mdpspec.check.builtins.distributions import UNCERTAIN, is_named, outcomes, parts_of, scale
from mdpspec.check.diagnose import runtime_errors
from mdpspec.check.partial_eval.arrays import indices_of
from mdpspec.check.partial_eval.dynamic_select import branch, count, has_masks, key_at, pool_of, select
from mdpspec.check.partial_eval.scalars import (
    at_most,
    bounds_of,
    calculate,
    compare,
    expression_of,
    expressions_of,
    operate,
    provided,
    subtract,
)
from mdpspec.check.partial_eval.values import (
    SCALARS,
    Array,
    Collection,
    Distribution,
    Entries,
    Family,
    Faulting,
    Mixture,
    Multinomial,
    Pool,
    Residual,
    Slice,
    Value,
    known,
    sort_of,
    sorts_in,
)
from mdpspec.check.unroll_budget import Budget
from mdpspec.diagnostics import Span
from mdpspec.ir import distributions, statements
from mdpspec.ir.expressions import LawName, Local
from mdpspec.limits import Limits
from mdpspec.tensors.names import show

_MOST_LISTED = 16  # longer constant distributions are stored as columns


class Site(NamedTuple):
    """Where a draw is written."""

    name: str
    statement: Span | None
    distribution: Span | None


class Drawing(NamedTuple):
    law: statements.Law
    outcome: Local
    value: Value
    intervals: statements.Between | statements.Perturbed | None = None

    def statement(self, name: str, span: Span | None) -> statements.Draw:
        value = self.value
        if not all(sort in SCALARS for sort in sorts_in(sort_of(value))):
            value = Residual("int", self.outcome)
        shape: Any = sort_of(value)
        return statements.Draw(
            self.outcome, self.law, span, name, shape, tuple(expressions_of(value, shape)), self.intervals
        )


def listed(probabilities: Sequence[Value], name: str) -> Drawing:
    """Build a draw of an index into a list of probabilities that are already normalised."""
    outcome = Local(False, 0, len(probabilities) - 1, name)
    law = statements.Listed(tuple(expression_of(each, real=True) for each in probabilities))
    return Drawing(law, outcome, Residual("int", outcome))


def within(fitted: intervals.Fitted, name: str) -> Drawing:
    """Build a draw of an index, whose distribution nature picks within the given intervals."""
    drawing = listed(fitted.probabilities, name)
    low, high = (expression_of(select(pool_of(ends), drawing.value), real=True) for ends in (fitted.lows, fitted.highs))
    return drawing._replace(intervals=statements.Between(low, high))


def draw(distribution: Value, site: Site, budget: Budget) -> tuple[list[statements.Statement], Value]:
    """Lower a draw, and return its statements and the value that is drawn.

    If the distribution faults, there are no statements, and the value is that fault.
    """
    if isinstance(distribution, Mixture):
        return _draw_mixture(distribution, site, budget)
    if isinstance(distribution, Multinomial):
        return _draw_counts(distribution, site)
    drawing = _draw_one(distribution, site.name, site.distribution, budget)
    if isinstance(drawing, Faulting):
        return [], drawing
    return [drawing.statement(site.name, site.statement)], drawing.value


def _draw_mixture(mixture: Mixture, site: Site, budget: Budget) -> tuple[list[statements.Statement], Value]:
    arms, values = [], []
    for place, option in enumerate(mixture.options):
        body, value = draw(option, site, budget)
        body += [statements.Evaluate(expression_of(value))] if isinstance(value, Faulting) else []
        arms.append((expression_of(compare("eq", mixture.place, place)), tuple(body)))
        values.append(value)
    return [statements.If(tuple(arms[:-1]), arms[-1][1])], select(pool_of(values), mixture.place)


def _draw_counts(counts: Multinomial, site: Site) -> tuple[list[statements.Statement], Value]:
    """Lower a multinomial to a chain of binomials. Each category draws from the trials that earlier ones left."""
    chances, left = counts.probabilities, counts.trials
    remaining = list(accumulate(reversed(chances), lambda total, chance: operate("add", "real", [chance, total])))
    body: list[statements.Statement] = [statements.Evaluate(expression_of(each)) for each in (left, chances[0])]
    cells = []
    for (index,), chance, rest in zip(indices_of([counts.axis]), chances[:-1], reversed(remaining), strict=False):
        share = branch([compare("lt", 0.0, rest)], [operate("div", "real", [chance, rest]), 0.0])
        drawing = _draw_named("binomial", [left, share], site.name)
        body.append(drawing.statement(f"{site.name}[{show(index)}]", site.statement))
        cells.append(drawing.value)
        # The difference is never negative, but its bounds do not show that.
        left = calculate("max", [subtract(left, drawing.value), 0])
    return body, Array(site.name, (counts.axis,), Pool([*cells, left]))


def _draw_named(law: LawName, arguments: Sequence[Value], name: str) -> Drawing:
    reals = tuple(expression_of(each, real=True) for each in arguments)
    outcome = Local(False, *distributions.support(law, [(each.low, each.high) for each in reals]), name)
    return Drawing(statements.Named(law, reals), outcome, Residual("int", outcome))


def _draw_one(distribution: Value, name: str, span: Span | None, budget: Budget) -> Drawing | Faulting:
    if isinstance(distribution, Faulting):
        return distribution
    if is_named(distribution):
        return _draw_named(cast(LawName, distribution.name), distribution.arguments, name)
    form, source = parts_of(distribution)
    if form in UNCERTAIN:
        return _draw_uncertain(known(distribution, Distribution), name, span, budget)
    if form == "uniform" and not has_masks(source):
        return _draw_evenly(source, name, span, budget.limits)
    if form in ("", "weighted") and (drawing := _draw_stored(source, bool(form), name, span)):
        return drawing
    found = outcomes(distribution, span, budget)
    if isinstance(found, Faulting):
        return found
    drawing = listed(found[1], name)
    return drawing._replace(value=select(found[0], drawing.value))


def _draw_uncertain(distribution: Distribution, name: str, span: Span | None, budget: Budget) -> Drawing | Faulting:
    if distribution.name == "perturbed":
        plain, share = distribution.arguments
        drawing = _draw_one(plain, name, span, budget)
        perturbed = statements.Perturbed(expression_of(share, real=True))
        return drawing if isinstance(drawing, Faulting) else drawing._replace(intervals=perturbed)
    keys, ends = intervals.listed_ends(distribution, span, budget)
    if isinstance(fitted := intervals.fitted(ends, span), Faulting):
        return fitted
    drawing = within(fitted, name)
    return drawing._replace(value=select(keys, drawing.value))


def _draw_evenly(source: Collection, name: str, span: Span | None, limits: Limits) -> Drawing | Faulting:
    size = count(source)
    if type(size) is int and size > limits.outcomes:
        raise runtime_errors.many_outcomes(limits, size, span)
    most = max(bounds_of(size)[1], 1)
    size = provided(at_most(1, size), size, [], partial(runtime_errors.empty_uniform, span), (1, most))
    if isinstance(size, Faulting):
        return size
    outcome = Local(False, 0, most - 1, name)
    return Drawing(statements.Even(expression_of(size)), outcome, key_at(source, Residual("int", outcome)))


def _draw_stored(source: Entries | Slice, weighted: bool, name: str, span: Span | None) -> Drawing | Faulting | None:
    """Build a draw that reads its probabilities from a stored column.

    Return None if the probabilities are not constant, or if they are few enough to list.
    """
    flat = source.family.flat if isinstance(source, Slice) else source
    if flat.masks or not flat.values or not flat.values.constant or (flat is source and len(flat.keys) <= _MOST_LISTED):
        return None
    family, member = (source.family, source.member) if isinstance(source, Slice) else (None, 0)
    column, starts = flat.values.derive(_stored_column, family, weighted, flat.span if family is None else span)
    start, size = select(starts, member), count(source)
    if isinstance(start, Faulting):
        return start
    outcome = Local(False, 0, bounds_of(size)[1] - 1, name)
    law = statements.Stored(column, expression_of(start), expression_of(size))
    place, keys = Residual("int", outcome), family.shared_keys if family else None
    return Drawing(law, outcome, select(keys, place) if keys else key_at(source, place))


def _stored_column(weights: Pool, family: Family | None, weighted: bool, span: Span | None) -> tuple[np.ndarray, Pool]:
    """Store the probabilities of all members of a family in one column, and return it with each member's offset.

    A member that is not a legal distribution gets a fault in place of its offset.
    """
    column = np.zeros(len(weights))
    starts: list[Value] = []
    word = partial(runtime_errors.bad_probabilities, span, weighted)
    for start, size in zip(family.starts.items, family.counts.items, strict=True) if family else [(0, len(weights))]:
        if isinstance(start, int):
            stretch = slice(start, start + known(size, int))
            scaled = scale(weights.items[stretch], word, weighted)
            if isinstance(scaled, Faulting):
                start = scaled
            else:
                column[stretch] = np.array(scaled)
        starts.append(start)
    return column, Pool(starts)
