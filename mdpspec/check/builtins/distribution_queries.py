"""The built-in functions that query a distribution: `mean`, `pmf`, `cdf` and `quantile`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

from mdpspec.check.builtins.distributions import expect_distribution, is_named, outcomes
from mdpspec.check.builtins.functions import extreme
from mdpspec.check.diagnose import runtime_errors, static_errors
from mdpspec.check.partial_eval.decimals import equal, relate, whole_if_near
from mdpspec.check.partial_eval.dynamic_select import branch, select
from mdpspec.check.partial_eval.scalars import (
    add,
    all_of,
    as_real,
    at_most,
    calculate,
    compare,
    expect,
    expression_of,
    multiply,
    operate,
    provided,
    with_origin,
)
from mdpspec.check.partial_eval.values import (
    Distribution,
    Entries,
    Faulting,
    Mixture,
    Origin,
    Pool,
    Residual,
    RoundingError,
    Value,
    as_number,
    comparable,
    first_faulting,
    fits,
    sort_of,
)
from mdpspec.check.unroll_budget import Budget
from mdpspec.diagnostics import Span
from mdpspec.ir import distributions
from mdpspec.ir.expressions import ReadLaw
from mdpspec.ir.interpreter.expressions import placed_at
from mdpspec.ir.interval_analysis import ROUNDING
from mdpspec.ir.operators import Fault

_FROM_TABLE = Origin((), RoundingError(ROUNDING))  # Computing the table of a named distribution takes many roundings.


def read(reading: Any, distribution: Value, at: Value, span: Span | None, budget: Budget) -> Value:
    distribution = expect_distribution(distribution, f"the first argument of `{reading}`")
    if faulting := first_faulting(distribution, at):
        return faulting
    if isinstance(distribution, Mixture):
        return select(
            Pool([read(reading, each, at, span, budget) for each in distribution.options]), distribution.place
        )
    if reading != "pmf" or is_named(distribution):
        expect(at, "real", f"the second argument of `{reading}`")
    if is_named(distribution):
        at = as_real(at) if reading == "quantile" else whole_if_near(as_real(at))
        result = _read_named(reading, distribution, at, span, budget)
        return operate("round", "int", [result], span) if reading == "quantile" else with_origin(result, _FROM_TABLE)
    found = outcomes(distribution, span, budget)
    if isinstance(found, Faulting):
        return found
    return _read_listed(reading, *found, at, span, budget)


def _read_named(reading: Any, distribution: Distribution, at: Value, span: Span | None, budget: Budget) -> Value:
    law: Any = distribution.name
    constants = tuple(each for each in distribution.arguments if isinstance(each, float))
    if len(constants) == len(distribution.arguments) and isinstance(at, float):
        try:
            with placed_at(span):
                return distributions.read(reading, law, constants, at, budget.limits.outcomes)
        except Fault as fault:
            return Faulting(fault.diagnostic)
    arguments = tuple(expression_of(each, real=True) for each in distribution.arguments)
    low, high = 0.0, 1.0
    if reading == "mean":
        low, high = -math.inf, math.inf
    elif reading == "quantile":
        low, high = map(float, distributions.support(law, [(each.low, each.high) for each in arguments]))
    return Residual("real", ReadLaw(True, low, high, reading, law, arguments, expression_of(at, real=True), span))


def _read_listed(
    reading: str, keys: Pool, probabilities: Sequence[Value], at: Value, span: Span | None, budget: Budget
) -> Value:
    if reading == "pmf":
        if not comparable(sort_of(at), keys.sort):
            raise static_errors.incomparable(sort_of(at), keys.sort)
        return _total(keys, probabilities, lambda key, p: branch([equal(key, at)], [p, 0.0]))
    if not fits(keys.sort, "real"):
        raise static_errors.wrong_sort(f"an outcome that `{reading}` reads", "real", keys.sort, None)
    if reading == "mean":
        return _total(keys, probabilities, lambda key, p: multiply([key, p], span))
    if reading == "cdf":
        return calculate("min", [_at_or_below(keys, probabilities, at), 1.0])
    return _quantile(keys, probabilities, at, span, budget)


def _at_or_below(keys: Pool, probabilities: Sequence[Value], limit: Value) -> Value:
    return _total(keys, probabilities, lambda key, p: branch([relate("le", key, limit)], [p, 0.0]))


def _total(keys: Pool, probabilities: Sequence[Value], amount: Callable[[Value, Value], Value]) -> Value:
    """Sum `amount(outcome, probability)` over the outcomes. An impossible outcome is not evaluated."""
    pairs = zip(keys.items, probabilities, strict=True)
    return add([0.0, *(branch([compare("lt", 0.0, p)], [amount(key, p), 0.0]) for key, p in pairs)])


def _quantile(keys: Pool, probabilities: Sequence[Value], at: Value, span: Span | None, budget: Budget) -> Value:
    at = provided(all_of([at_most(0, at), at_most(at, 1)]), at, [at], partial(runtime_errors.bad_quantile, span))
    level = multiply([at, 1 - len(keys) * ROUNDING])
    if keys.constant:
        pairs = sorted(zip(keys.items, probabilities, strict=True), key=lambda pair: as_number(pair[0]))
        keys, probabilities = Pool([key for key, _ in pairs]), [p for _, p in pairs]
        totals = list(accumulate(probabilities, lambda total, p: operate("add", "real", [total, p])))
    else:
        budget.charge(len(keys) ** 2, span)
        totals = [_at_or_below(keys, probabilities, key) for key in keys.items]
    masks = [
        all_of([compare("lt", 0.0, p), compare("le", level, total)])
        for p, total in zip(probabilities, totals, strict=True)
    ]
    return extreme("min", Entries(keys, masks=Pool(masks)), span)
