"""The named distributions, as finite tables. They follow `scipy.stats`, which is too slow to import."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from mdpspec.diagnostics import Diagnostic, LimitError
from mdpspec.ir.expressions import LawName
from mdpspec.ir.interval_analysis import ROUNDING, Bounds
from mdpspec.ir.operators import Fault, round_half_away
from mdpspec.limits import Limits

Table = tuple[int, np.ndarray]  # the first outcome, and the probabilities of it and the outcomes that follow

TAIL = 1e-15  # A tail of an unbounded distribution with less mass than this is added to the last value that is kept.
FURTHEST = 2**53  # Outcomes must stay in the range where doubles represent every integer.
_DEPTH = 35.0  # exp(-_DEPTH) is less than TAIL
_NEGLIGIBLE = 1e-32  # Probabilities below this share of the mode's probability are too small to change a table.


class _TooWide(Exception):
    pass


@lru_cache(maxsize=1024)
def table(name: LawName, arguments: tuple[float, ...], most_outcomes: int) -> Table:
    """Tabulate a named distribution.

    The probabilities are all positive, and sum to 1. The array is shared between callers, so it is read-only.
    """
    try:
        first, probabilities = _LAWS[name].table(*_legal(name, arguments), most_outcomes)
    except _TooWide:
        raise _refusal(name, arguments, most_outcomes) from None
    if len(probabilities) > most_outcomes:
        raise _refusal(name, arguments, most_outcomes)
    if max(-first, first + len(probabilities)) > FURTHEST:
        raise _illegal(name, arguments, "its outcomes must stay within 2 ** 53")
    probabilities.flags.writeable = False
    return first, probabilities


def read(reading: str, name: LawName, arguments: tuple[float, ...], at: float, most_outcomes: int) -> float:
    """Compute the `mean`, `pmf`, `cdf` or `quantile` of a named distribution, as `reading` says."""
    if reading == "mean" and (mean := _LAWS[name].mean):
        return float(mean(*_legal(name, arguments)))
    first, probabilities = table(name, arguments, most_outcomes)
    last = first + len(probabilities) - 1
    if reading == "mean":
        return first + float(probabilities @ np.arange(len(probabilities)))
    if reading == "pmf":
        return float(probabilities[int(at) - first]) if first <= at <= last and at == int(at) else 0.0
    cumulative = _cumulative(name, arguments, most_outcomes)
    if reading == "cdf":
        return float(cumulative[math.floor(at) - first] if first <= at < last else at >= last)
    if not 0 <= at <= 1:
        raise Fault(Diagnostic("bad-distribution", None, f"`quantile` needs a probability from 0 to 1, not {at:g}"))
    return float(last if at == 1 else min(first + int(np.searchsorted(cumulative, at * (1 - ROUNDING))), last))


def support(name: LawName, arguments: Sequence[Bounds]) -> tuple[int, int]:
    """Return bounds on the outcome that hold for all legal arguments within the given bounds."""
    low, high = (min(max(end, -FURTHEST), FURTHEST) for end in _LAWS[name].support(*arguments))
    return math.floor(low), math.ceil(max(low, high))


@lru_cache(maxsize=64)
def _cumulative(name: LawName, arguments: tuple[float, ...], most_outcomes: int) -> np.ndarray:
    return np.minimum(np.cumsum(table(name, arguments, most_outcomes)[1]), 1.0)


def _written(name: LawName, arguments: Sequence[float]) -> str:
    return f"{name}({', '.join(f'{argument:.12g}' for argument in arguments)})"


def _illegal(name: LawName, arguments: Sequence[float], reason: str) -> Fault:
    form = f"{name}({', '.join(_LAWS[name].parameters)})"
    hint = f"it is written `{form}`; limit an argument with `max` or `min`, or rule this case out with `when`"
    return Fault(Diagnostic("bad-distribution", None, f"{_written(name, arguments)} is not legal: {reason}", hint))


def _refusal(name: LawName, arguments: Sequence[float], most: int) -> LimitError:
    grown = f"{_written(name, arguments)} has too many outcomes"
    return Limits(outcomes=most).refusal("outcomes", grown, hint="count in larger units")


def _legal(name: LawName, arguments: Sequence[float]) -> list[float]:
    """Check a distribution's arguments, and return them as floats.

    A probability that rounding took just past 0 or 1 is clamped.
    """
    law = _LAWS[name]
    values = [float(argument) for argument in arguments]
    if law.parameters[-1] == "p" and -ROUNDING <= values[-1] <= 1 + ROUNDING:
        values[-1] = min(max(values[-1], 0.0), 1.0)
    if not all(abs(value) <= FURTHEST for value in values):
        raise _illegal(name, arguments, "its arguments must be finite, and within 2 ** 53")
    if not law.is_legal(*values):
        raise _illegal(name, arguments, law.rule)
    return values


def _refuse_if_wide(sd: float, most: int) -> None:
    if 10 * sd > most + 1000:  # Every wide distribution here spans more than ten standard deviations.
        raise _TooWide


def _walk(ratio: Callable[[np.ndarray], np.ndarray], steps: float, smallest: float, most: int) -> np.ndarray:
    """Return the running products of `ratio(0)`, `ratio(1)`, and so on.

    There are at most `steps` of them, and they stop once they no longer exceed `smallest`.
    """
    parts, done, weight = [np.empty(0)], 0, 1.0
    while done < steps and weight > smallest:
        if done > 3 * most + 1000:
            raise _TooWide
        count = int(min(steps - done, done + 64, 2**20))
        weights = weight * np.cumprod(ratio(np.arange(done, done + count, dtype=float)))
        parts.append(weights[weights > smallest])
        done, weight = done + count, weights[-1]
    return np.concatenate(parts)


def _from_ratios(rise: Callable[[np.ndarray], np.ndarray], low: float, mode: float, high: float, most: int) -> Table:
    """Tabulate the distribution with `P(k + 1) = rise(k) * P(k)`.

    Working outwards from the mode keeps the tails accurate.
    """
    mode = math.floor(min(max(mode, low), high))
    smallest = _NEGLIGIBLE if high == math.inf else float(np.finfo(float).tiny)
    with np.errstate(under="ignore", over="ignore"):
        below = _walk(lambda steps: 1 / rise(mode - 1 - steps), mode - low, smallest, most)
        above = _walk(lambda steps: rise(mode + steps), high - mode, smallest, most)
        weights = np.concatenate([below[::-1], [1.0], above])
        whole = mode - len(below), weights / weights.sum()
    return _fold_tails(*whole) if high == math.inf else whole


def _fold_tails(first: int, probabilities: np.ndarray, spared: range | None = None) -> Table:
    """Cut off each tail that holds less than `TAIL`, and add its mass to the nearest outcome that is kept.

    The entries at the indices in `spared` are kept, however little mass they hold.
    """
    from_below, from_above = np.cumsum(probabilities), np.cumsum(probabilities[::-1])
    below, above = int(np.searchsorted(from_below, TAIL)), int(np.searchsorted(from_above, TAIL))
    if spared:
        below, above = min(below, spared.start), min(above, len(probabilities) - spared.stop)
    kept = probabilities[below : len(probabilities) - above].copy()
    kept[0] += from_below[below - 1] if below else 0
    kept[-1] += from_above[above - 1] if above else 0
    return first + below, kept


def _certain(outcome: float) -> Table:
    return round_half_away(outcome), np.ones(1)


def _binomial(n: float, p: float, most: int) -> Table:
    if p in (0, 1):
        return _certain(n * p)
    _refuse_if_wide(math.sqrt(n * p * (1 - p)), most)
    return _from_ratios(lambda k: (n - k) * p / ((k + 1) * (1 - p)), 0, (n + 1) * p, n, most)


def _hypergeometric(total: float, good: float, draws: float, most: int) -> Table:
    bad = total - good
    return _from_ratios(
        lambda k: (good - k) * (draws - k) / ((k + 1) * (bad - draws + k + 1)),
        low=max(draws - bad, 0),
        mode=(draws + 1) * (good + 1) / (total + 2),
        high=min(good, draws),
        most=most,
    )


def _poisson(mean: float, most: int) -> Table:
    _refuse_if_wide(math.sqrt(mean), most)
    return _from_ratios(lambda k: mean / (k + 1), 0, mean, math.inf, most)


def _negative_binomial(n: float, p: float, most: int) -> Table:
    _refuse_if_wide(math.sqrt(n * (1 - p)) / p, most)
    return _from_ratios(lambda k: (k + n) * (1 - p) / (k + 1), 0, (n - 1) * (1 - p) / p, math.inf, most)


def _geometric(p: float, most: int) -> Table:
    failures, probabilities = _negative_binomial(1, p, most)
    return failures + 1, probabilities


def _rounded(sides: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], low: float, high: float, most: int) -> Table:
    """Tabulate a continuous distribution that is rounded to the nearest integer.

    `sides` gives the distribution's mass below and above each of some points.
    """
    if not high - low <= 2 * most + 1000:
        raise _TooWide
    first = math.floor(low)
    skipped, probabilities = between_borders(*sides(np.arange(first, math.ceil(high)) + 0.5))
    return first + skipped, probabilities


def between_borders(below: np.ndarray, above: np.ndarray, spared: range | None = None) -> Table:
    """Tabulate the mass of each interval into which some increasing borders cut the real line.

    `below` and `above` hold the mass on either side of each border. Far tails are folded into their neighbours, but the
    intervals at the indices in `spared` are always kept.
    """
    below, above = np.concatenate([[0.0], below, [1.0]]), np.concatenate([[1.0], above, [0.0]])
    # Take differences on whichever side has less mass, so that no digits are lost in a tail.
    return _fold_tails(0, np.where(below[1:] <= 0.5, np.diff(below), -np.diff(above)), spared)


def normal_sides(points: np.ndarray, mean: float, sd: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a normal distribution's mass below and above each point."""
    with np.errstate(over="ignore"):
        scaled = (points - mean) / sd * math.sqrt(0.5)
    tails = 0.5 * np.fromiter(map(math.erfc, np.abs(scaled)), float, len(points))
    return np.where(scaled < 0, tails, 1 - tails), np.where(scaled < 0, 1 - tails, tails)


def _rounded_normal(mean: float, sd: float, most: int) -> Table:
    sides = partial(normal_sides, mean=mean, sd=sd)
    return _rounded(sides, mean - 8 * sd - 1, mean + 8 * sd + 1, most) if sd else _certain(mean)


def _rounded_gamma(mean: float, sd: float, most: int) -> Table:
    # The shape parameter would not fit in a double, so all the mass is put at the mean.
    if sd <= mean * 1e-100 or mean <= sd * 1e-100:
        return _certain(mean)
    from scipy.special import gammainc, gammaincc, gammainccinv

    shape, scale = (mean / sd) ** 2, sd * (sd / mean)

    def sides(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(over="ignore", divide="ignore"):
            return gammainc(shape, points / scale), gammaincc(shape, points / scale)

    return _rounded(sides, max(mean - 8 * sd - 1, 0), scale * gammainccinv(shape, TAIL / 2) + 1, most)


def _poisson_support(mean: Bounds) -> Bounds:
    top = max(mean[1], 0)
    return 0, top + _DEPTH / 3 + math.sqrt(_DEPTH**2 / 9 + 2 * _DEPTH * top)  # Bernstein's inequality


def _gamma_reach(mean: float, sd: float, scale: float) -> float:
    """Return a point beyond which a gamma distribution has less mass than exp(-_DEPTH)."""
    return mean + sd * math.sqrt(2 * _DEPTH) + _DEPTH * scale + 1


def _negative_binomial_support(n: Bounds, p: Bounds) -> Bounds:
    if p[0] <= 0 or p[0] >= 1:
        return 0, math.inf if p[0] <= 0 else 0
    # The number of failures before each success is an exponential variable, rounded down.
    scale, shape = -1 / math.log1p(-p[0]), max(n[1], 0) + 1
    return 0, _gamma_reach(shape * scale, math.sqrt(shape) * scale, scale)


def _rounded_gamma_support(mean: Bounds, sd: Bounds) -> Bounds:
    return 0, _gamma_reach(mean[1], max(sd[1], 0), sd[1] * sd[1] / mean[0]) if mean[0] > 0 else math.inf


def _rounded_normal_support(mean: Bounds, sd: Bounds) -> Bounds:
    reach = 8 * min(max(sd[1], 0), FURTHEST) + 1
    return mean[0] - reach, mean[1] + reach


def _are_counts(*values: float) -> bool:
    return all(value >= 0 and value.is_integer() for value in values)


class _Law(NamedTuple):
    parameters: tuple[str, ...]
    is_legal: Callable[..., bool]
    rule: str
    table: Callable[..., Table]
    support: Callable[..., Bounds]
    mean: Callable[..., float] | None = None  # a formula for the mean, if there is one; it avoids the table's rounding


_LAWS: dict[LawName, _Law] = {
    "binomial": _Law(
        ("n", "p"),
        lambda n, p: _are_counts(n) and 0 <= p <= 1,
        "n must be a whole number of 0 or more, and p from 0 to 1",
        _binomial,
        lambda n, p: (0, n[1]),
        lambda n, p: n * p,
    ),
    "hypergeometric": _Law(
        ("total", "good", "draws"),
        lambda total, good, draws: _are_counts(total, good, draws) and max(good, draws) <= total,
        "good and draws must be whole numbers from 0 to the total",
        _hypergeometric,
        lambda total, good, draws: (0, min(total[1], good[1], draws[1])),
        lambda total, good, draws: good * draws / max(total, 1),
    ),
    "poisson": _Law(
        ("mean",), lambda mean: mean >= 0, "the mean must be 0 or more", _poisson, _poisson_support, lambda mean: mean
    ),
    "geometric": _Law(
        ("p",),
        lambda p: 0 < p <= 1,
        "p must be more than 0, and at most 1",
        _geometric,
        lambda p: (1, 1 + _negative_binomial_support((0, 0), p)[1]),
        lambda p: 1 / p,
    ),
    "negative_binomial": _Law(
        ("n", "p"),
        lambda n, p: n >= 0 and 0 < p <= 1,
        "n must be 0 or more, and p more than 0 and at most 1",
        _negative_binomial,
        _negative_binomial_support,
        lambda n, p: n * (1 - p) / p,
    ),
    "rounded_normal": _Law(
        ("mean", "sd"), lambda mean, sd: sd >= 0, "sd must be 0 or more", _rounded_normal, _rounded_normal_support
    ),
    "rounded_gamma": _Law(
        ("mean", "sd"),
        lambda mean, sd: (mean > 0 and sd >= 0) or mean == sd == 0,
        "the mean must be more than 0, and sd 0 or more",
        _rounded_gamma,
        _rounded_gamma_support,
    ),
}
PARAMETERS: dict[str, tuple[str, ...]] = {name: law.parameters for name, law in _LAWS.items()}
