"""Builds distributions, checks their types, and checks and normalises their probabilities."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeGuard

from mdpspec.check.diagnose import game_errors, runtime_errors, static_errors
from mdpspec.check.diagnose.likely_causes import looks_flipped
from mdpspec.check.partial_eval.decimals import whole_if_near, zero_if_just_below
from mdpspec.check.partial_eval.dynamic_select import as_map, branch, collection, masked, written_out
from mdpspec.check.partial_eval.indexing import as_keys
from mdpspec.check.partial_eval.scalars import (
    add,
    all_of,
    as_real,
    at_most,
    bounds_of,
    calculate,
    compare,
    expect,
    expression_of,
    is_unsettled,
    operate,
    provided,
    settle,
    subtract,
    widen,
)
from mdpspec.check.partial_eval.values import (
    Array,
    Axis,
    Collection,
    Distribution,
    Entries,
    Faulting,
    Interval,
    Mixture,
    Multinomial,
    Pool,
    Residual,
    Slice,
    Value,
    first_faulting,
    fits,
    sort_of,
)
from mdpspec.check.unroll_budget import Budget
from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.ir.distributions import PARAMETERS
from mdpspec.ir.interval_analysis import LARGEST

SLACK = 1e-9  # how far from 1 the probabilities may sum
UNCERTAIN = ("between", "perturbed")  # the names of the distributions whose probabilities lie in intervals
_COUNTS = {"binomial": 1, "hypergeometric": 3}  # how many of the first arguments must be whole


def is_named(value: Value) -> TypeGuard[Distribution]:
    return isinstance(value, Distribution) and value.name in PARAMETERS


def parts_of(distribution: Value) -> tuple[str, Any]:
    """Return the name and first argument of a distribution that is not a named law, such as `weighted(...)`.

    For a plain map, return an empty name and the map itself.
    """
    if isinstance(distribution, Distribution):
        return distribution.name, distribution.arguments[0]
    return "", distribution


def make_distribution(name: str, arguments: Sequence[Value], span: Span | None, budget: Budget) -> Value:
    if name == "multinomial":
        return _multinomial(arguments[0], arguments[1], span, budget)
    if name == "uniform":
        arguments = [as_keys(collection(arguments[0], "the argument of `uniform`"))]
    elif name == "weighted":
        arguments = [as_map(arguments[0])]
        expect_map(arguments[0], "the argument of `weighted`")
    else:
        arguments = [as_real(expect(each, "real", f"an argument of `{name}`")) for each in arguments]
        counts = _COUNTS.get(name, 0)
        arguments = [*map(whole_if_near, arguments[:counts]), *map(without_noise, arguments[counts:])]
    return first_faulting(*arguments) or Distribution(name, tuple(arguments))


def _multinomial(trials: Value, chances: Value, span: Span | None, budget: Budget) -> Value:
    role = "the probabilities of `multinomial`"
    trials = widen(expect(trials, "int", "the number of trials"), "int")
    trials = provided(at_most(0, trials), trials, [trials], partial(runtime_errors.negative_trials, span), (0, LARGEST))
    source = as_keys(collection(chances, role))
    if isinstance(source, Faulting):
        return source
    entries = written_out(source, budget, span)
    weights, axis = entries.values or entries.keys, _axis_of(source, entries, budget)
    if axis is None:
        raise static_errors.not_constant(f"the {'keys' if entries.values else 'number'} of {role}", None)
    if not fits(weights.sort, "real"):
        raise static_errors.wrong_sort("a probability", "real", weights.sort, None)
    present = [branch([mask], [weight, 0]) for (mask, _), weight in zip(masked(entries), weights.items, strict=True)]
    scaled = scale(present or [0.0], partial(runtime_errors.bad_probabilities, span, False))
    return scaled if isinstance(scaled, Faulting) else first_faulting(trials) or Multinomial(trials, scaled, axis)


def without_noise(value: Value) -> Value:
    """Remove rounding noise around 0 from a value.

    A sum that is within rounding of 0 becomes 0. A variable that was set to such a sum is only raised to 0 if it is
    just below.
    """
    return settle(value) if is_unsettled(value) else zero_if_just_below(value)


def _axis_of(source: Collection, entries: Entries, budget: Budget) -> Axis | None:
    """Return the indices of a list or the keys of a map as an axis, or None if they depend on the state."""
    if isinstance(source, Array) and len(source.axes) == 1:
        return source.axes[0]
    if entries.values is None:
        return None if entries.masks else Interval(0, len(entries.keys) - 1, 1, None, budget)
    keys = source.family.shared_keys if isinstance(source, Slice) else entries.keys
    return Entries(keys) if keys is not None and keys.constant else None


def expect_map(value: Value, role: str, span: Span | None = None) -> None:
    if type(value) is Faulting:
        return
    entries = value.family.flat if isinstance(value, Slice) else value
    if not isinstance(entries, Entries) or (entries.values is None and entries.keys.items):
        raise static_errors.no_distribution(role, sort_of(value), span, _as_probabilities(value))
    if entries.values and not fits(entries.values.sort, "real"):
        raise static_errors.wrong_sort("a probability", "real", entries.values.sort, entries.span)


def _as_probabilities(value: Value) -> Sequence[Any]:
    """Return the items of a list of reals, which may have been meant as probabilities. Other values give nothing."""
    return value.keys.items if isinstance(value, Entries) and value.keys.sort == "real" else ()


def expect_distribution(value: Value, role: str, span: Span | None = None) -> Value:
    value = as_map(value)
    if isinstance(value, Mixture):
        for distribution in value.options:
            expect_distribution(distribution, role, span)
    elif not isinstance(value, Distribution | Multinomial):
        expect_map(value, role, span)
    return value


def scale(weights: Sequence[Value], word: Callable[..., Diagnostic], weighted: bool = False) -> list[Value] | Faulting:
    """Check some probabilities and normalise them to sum to 1.

    If they are illegal, the result faults with the diagnostic `word(total, smallest)`. With `weighted`, they may have
    any positive sum.
    """
    if set(map(type, weights)) != {float}:  # A large table holds only plain floats, and so skips this step.
        weights = [without_noise(as_real(weight)) for weight in weights]
    if faulting := first_faulting(*weights):
        return faulting
    constants = [weight for weight in weights if isinstance(weight, float)]
    total: Value
    if len(constants) == len(weights):
        total = math.fsum(constants) if max(map(abs, constants), default=0) < 1e300 else sum(constants, 0.0)
    else:
        total = operate("add", "real", weights) if weights[1:] else weights[0]
    if weighted:
        right_total = [compare("lt", 0.0, total), bounds_of(total)[1] < math.inf or compare("lt", total, math.inf)]
    else:
        right_total = [compare("le", 1 - SLACK, total), compare("le", total, 1 + SLACK)]
    possible = (math.ulp(0.0), sys.float_info.max) if weighted else (1 - SLACK, 1 + SLACK)
    is_sound = len(constants) == len(weights) and min(constants, default=0) >= 0
    doubtful = [] if is_sound else [weight for weight in weights if bounds_of(weight)[0] < 0]
    smallest = calculate("min", [*doubtful, 0.0]) if doubtful else 0.0
    total = provided(all_of([at_most(0.0, smallest), *right_total]), total, [total, smallest], word, possible)
    if type(total) is Faulting:
        return total
    if isinstance(total, float):
        return [weight / total for weight in constants]
    return [0.0 if place and weight == 0 else share_of(weight, total) for place, weight in enumerate(weights)]


def share_of(weight: Value, total: Value) -> Value:
    # The total is positive and at least the weight, so the share lies from 0 to 1. Interval analysis cannot see that.
    share = expression_of(operate("div", "real", [weight, total]))
    return Residual("real", replace(share, low=0.0, high=1.0))


def with_remainder(weights: Sequence[Value]) -> list[Value]:
    """Return the probabilities of a `chance` block, followed by the remainder that goes to `otherwise`."""
    weights = [without_noise(as_real(weight)) for weight in weights]
    rest = settle(add([1.0, *weights], minus=[False, *(True for _ in weights)]))
    return [*weights, calculate("max", [rest, 0.0])]


def outcomes(distribution: Value, span: Span | None, budget: Budget) -> tuple[Pool, list[Value]] | Faulting:
    """List the outcomes and probabilities of a distribution that is neither a named law nor a mixture."""
    if isinstance(distribution, Multinomial):
        raise static_errors.only_drawn(span)
    name, source = parts_of(distribution)
    if name in UNCERTAIN:
        raise game_errors.misplaced_interval(span, "in a policy, or by `mean`, `pmf`, `cdf` or `quantile`")
    if name == "bernoulli":
        rest = settle(subtract(1.0, source))
        legal = all_of([at_most(0.0, source), at_most(0.0, rest)])
        rest = provided(legal, rest, [source], partial(runtime_errors.bad_bernoulli, span), (0.0, 1.0))
        return first_faulting(rest) or (Pool([False, True]), [rest, branch([compare("eq", rest, 0.0)], [1.0, source])])
    entries = written_out(source, budget, span)
    masks = [mask for mask, _ in masked(entries)]
    if name == "uniform":
        scaled = scale(masks, lambda *_: runtime_errors.empty_uniform(span), weighted=True)
    else:
        weights = entries.values.items if entries.values else ()
        weights = [
            weight if mask is True else branch([mask], [weight, 0]) for mask, weight in zip(masks, weights, strict=True)
        ]
        word = partial(runtime_errors.bad_probabilities, span, bool(name), flipped=looks_flipped(entries))
        scaled = scale(weights, word, weighted=bool(name))
    return scaled if isinstance(scaled, Faulting) else (entries.keys, scaled)
