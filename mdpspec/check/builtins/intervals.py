"""Distributions that are known only to lie within intervals: `A..B` as a probability, `perturbed` and `estimated`.

Two kinds of `Distribution` represent them. The arguments of `between` are a map of the lower ends and a map of the
upper ends. The arguments of `perturbed` are a distribution and a share.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpspec.check.builtins.distributions import (
    SLACK,
    UNCERTAIN,
    expect_distribution,
    share_of,
    with_remainder,
    without_noise,
)
from mdpspec.check.diagnose import game_errors, static_errors
from mdpspec.check.partial_eval.dynamic_select import as_map, branch, masked, pool_of, select, written_out
from mdpspec.check.partial_eval.scalars import (
    all_of,
    as_real,
    at_most,
    expect,
    operate,
    provided,
    settle,
    subtract,
)
from mdpspec.check.partial_eval.values import (
    Distribution,
    Entries,
    Family,
    Faulting,
    Interval,
    Mixture,
    Multinomial,
    Pool,
    Residual,
    Slice,
    Value,
    first_faulting,
)
from mdpspec.check.unroll_budget import Budget
from mdpspec.diagnostics import Span


class Ends(NamedTuple):
    """The lower and upper ends of a probability, as written. They are equal for a plain probability."""

    low: Value
    high: Value


class Fitted(NamedTuple):
    lows: list[Value]
    highs: list[Value]
    # These are proportional to the upper ends. They fault if no distribution fits the intervals.
    probabilities: list[Value]


def between(keys: Pool, ends: Sequence[Ends], masks: Pool | None, span: Span | None) -> Distribution:
    sides = ([as_real(expect(end, "real", "a probability", span)) for end in side] for side in zip(*ends, strict=True))
    return Distribution("between", tuple(Entries(keys, pool_of(side), masks, span) for side in sides))


def bernoulli(ends: Ends, span: Span | None) -> Distribution:
    low, high = (as_real(expect(end, "real", "a probability", span)) for end in ends)
    opposite = Ends(settle(subtract(1.0, high)), settle(subtract(1.0, low)))
    return between(Pool([True, False]), [Ends(low, high), opposite], None, span)


def of_whole_ranges(value: Value) -> Value:
    """Convert a map of integer ranges, such as `{up: 0..1, down: 0..1}`, to intervals of probabilities.

    The values of such a map are ordinary ranges until a draw uses it.
    """
    if isinstance(value, Entries) and value.values and value.values.types == {Interval}:
        ranges = value.values.all_of(Interval)
        if all(each.by == 1 for each in ranges):
            return between(value.keys, [Ends(each.low, each.high) for each in ranges], value.masks, value.span)
    return value


def perturbed(distribution: Value, share: Value, span: Span | None) -> Value:
    distribution = expect_distribution(distribution, "the first argument of `perturbed`")
    if isinstance(distribution, Mixture):
        return Mixture([perturbed(each, share, span) for each in distribution.options], distribution.place)
    if isinstance(distribution, Multinomial) or (
        isinstance(distribution, Distribution) and distribution.name in UNCERTAIN
    ):
        raise game_errors.cannot_perturb(span)
    share = without_noise(as_real(expect(share, "real", "the second argument of `perturbed`")))
    is_legal = all_of([at_most(0.0, share), at_most(share, 1.0)])
    share = provided(is_legal, share, [share], partial(game_errors.bad_share, span), (0.0, 1.0))
    return first_faulting(distribution, share) or Distribution("perturbed", (distribution, share))


def estimated(counts: Value, confidence: Value, span: Span | None) -> Value:
    counts, confidence = as_map(counts), as_real(expect(confidence, "real", "the confidence"))
    flat = counts.family.flat if isinstance(counts, Slice) else counts
    if not isinstance(counts, Faulting) and not (
        isinstance(flat, Entries) and flat.values is not None and flat.values.types <= {int, float, Faulting, Residual}
    ):
        raise game_errors.no_counts(span)
    if faulting := first_faulting(counts, confidence):
        return faulting
    if not isinstance(confidence, float):
        raise static_errors.not_constant("the confidence of `estimated`", span)
    if not 0 < confidence < 1:
        raise game_errors.bad_confidence(span, confidence)
    if isinstance(counts, Slice) and isinstance(counts.member, Residual):
        return select(counts.family.starts.derive(_estimated_rows, counts.family, confidence, span), counts.member)
    return _estimated_row(counts, confidence, span)


def _estimated_rows(_: Pool, family: Family, confidence: float, span: Span | None) -> Pool:
    return Pool([row if isinstance(row, Faulting) else _estimated_row(row, confidence, span) for row in family.members])


def _estimated_row(row: Value, confidence: float, span: Span | None) -> Value:
    """Give each outcome its Clopper-Pearson interval, with a Bonferroni correction so that all hold together."""
    from scipy.special import betaincinv  # imported late, since SciPy is slow to import

    if isinstance(row, Entries) and not row.keys.items:
        return Faulting(game_errors.empty_counts(span))
    if not isinstance(row, Entries) or row.masks or not (row.values and row.values.constant):
        raise static_errors.not_constant("the counts of `estimated`", span)
    counts = np.array(row.values.items, float)
    if len(wrong := np.flatnonzero(~np.isfinite(counts) | (counts < 0) | (counts != np.floor(counts)))):
        return Faulting(game_errors.bad_count(span, row.values.items[wrong[0]]))
    others, tail = counts.sum() - counts, (1 - confidence) / len(counts) / 2
    lows = np.where(counts > 0, betaincinv(counts, others + 1, tail), 0.0)
    highs = np.where(others > 0, betaincinv(counts + 1, others, 1 - tail), 1.0)
    return between(row.keys, list(map(Ends, lows.tolist(), highs.tolist())), None, span)


def listed_ends(distribution: Distribution, span: Span | None, budget: Budget) -> tuple[Pool, list[Ends]]:
    """Return the outcomes of `between`, and the ends of their intervals. Both ends are 0 for an absent outcome."""
    sides = (side for side in distribution.arguments if isinstance(side, Entries | Slice))
    lows, highs = (written_out(side, budget, span) for side in sides)
    assert lows.values and highs.values
    listed = zip(masked(lows), lows.values.items, highs.values.items, strict=True)
    return lows.keys, [Ends(branch([mask], [low, 0.0]), branch([mask], [high, 0.0])) for (mask, _), low, high in listed]


def with_rest(ends: Sequence[Ends]) -> list[Ends]:
    """Append the interval of the probability that is left for `otherwise`."""
    lows, highs = (with_remainder(side) for side in zip(*ends, strict=True))
    return [*ends, Ends(highs[-1], lows[-1])]


def fitted(ends: Sequence[Ends], span: Span | None) -> Fitted | Faulting:
    lows, highs = [], []
    for low, high in ((without_noise(as_real(end)) for end in pair) for pair in ends):
        is_legal = all_of(
            [at_most(0.0, low), at_most(low, operate("mul", "real", [high, 1 + SLACK])), at_most(high, 1 + SLACK)]
        )
        highs.append(provided(is_legal, high, [low, high], partial(game_errors.bad_interval, span), (0.0, 1 + SLACK)))
        lows.append(low)
    if faulting := first_faulting(*highs, *lows):
        return faulting
    least, most = (_sum(side) for side in (lows, highs))
    fits = all_of([at_most(least, 1 + SLACK), at_most(1 - SLACK, most)])
    most = provided(fits, most, [least, most], partial(game_errors.nothing_fits, span), (1 - SLACK, math.inf))
    if isinstance(most, Faulting):
        return most
    return Fitted(
        lows,
        highs,
        [
            high / most if isinstance(high, float) and isinstance(most, float) else share_of(high, most)
            for high in highs
        ],
    )


def _sum(reals: Sequence[Value]) -> Value:
    return operate("add", "real", reals) if reals[1:] else reals[0]
