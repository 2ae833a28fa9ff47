"""Cuts time into the phases within which the spec's readings of the clock do not change, and no step begins or ends."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from mdpspec.check.clocks import ClockReadings
from mdpspec.check.diagnose import time_errors
from mdpspec.diagnostics import Span
from mdpspec.ir.expressions import Apply, Const, Current, Expr, Local, Lookup, Require
from mdpspec.ir.interpreter.expressions import value_of
from mdpspec.ir.operators import Fault
from mdpspec.ir.traversal import inputs_of, operands_of
from mdpspec.limits import Limits
from mdpspec.support.dag import fold
from mdpspec.tensors.names import Variable

_MOST_TRIED = 10_000  # combinations of inputs, for a duration whose form does not show its unit
_LARGEST_DENOMINATOR = 10**6
_JUST_AFTER = 1e-9  # the share of a phase by which its label lies after a moment that is a phase by itself
_KEEPS_THE_UNIT = ("add", "sub", "net", "neg", "abs", "min", "max")


class Phase(NamedTuple):
    begin: Fraction
    end: Fraction | None  # None for ever
    label: float
    reading: float  # a time within it, which the spec's expressions read


def phases_of(readings: ClockReadings, horizon: float | None, unit: Fraction | None, limits: Limits) -> list[Phase]:
    """With a `unit`, a step may begin at each multiple of it.

    The last phase is the horizon itself, or lasts for ever.
    """
    if horizon is None and readings.periods:
        raise time_errors.endless_clock(next(iter(readings.periods.values())))
    written = {exactly(each): each for each in readings.moments if 0 <= each < math.inf}
    apart = {exactly(each) for each, is_apart in readings.moments.items() if is_apart and math.isfinite(each)}
    last = max([Fraction(0), *written]) if horizon is None else exactly(horizon)
    moments = {Fraction(0), last, *(each for each in written if each < last)}
    for period in filter(None, [unit, *map(exactly, readings.periods)]):
        if (count := math.floor(last / period)) > limits.collection:
            raise limits.refusal(
                "collection", f"time passes in {count:,} periods of {float(period):g}", hint="use a coarser unit"
            )
        moments.update(period * place for place in range(count + 1))
    phases, rising = [], sorted(moments)
    for begin, end in zip(rising, [*rising[1:], None], strict=True):
        label, length = float(begin), float(begin + 1 if end is None else end - begin)
        is_horizon = end is None and horizon is not None
        if is_horizon or begin in apart:
            phases.append(Phase(begin, begin, label, written.get(begin, label)))
            label += min(_JUST_AFTER * max(label, length), length / 4)
        if not is_horizon:
            phases.append(Phase(begin, end, label, float(begin) + length / 2))
    return phases


def exactly(number: float) -> Fraction:
    """Return the simple fraction that a double stands for, such as 1/10 or 1/60, or else its own value."""
    simple = Fraction(number).limit_denominator(_LARGEST_DENOMINATOR)
    return simple if abs(simple - Fraction(number)) <= 1e-14 * abs(number) else Fraction(f"{number:.15g}")


def common_unit(amounts: Iterable[Fraction]) -> Fraction:
    """Return the greatest fraction of which all the amounts are whole multiples. It is 0 if they all are."""

    def of_both(one: Fraction, other: Fraction) -> Fraction:
        numerator = math.gcd(one.numerator * other.denominator, other.numerator * one.denominator)
        return Fraction(numerator, one.denominator * other.denominator)

    return reduce(of_both, amounts, Fraction(0))


def unit_of(duration: Expr, defined: Mapping[Expr, Expr], variables: Sequence[Variable], span: Span | None) -> Fraction:
    """Find a unit of which every value of a duration is a multiple. `defined` has the value of each real local."""

    def parts_of(part: Expr) -> Sequence[Expr]:
        return [] if not part.real else [defined[part]] if part in defined else operands_of(part)

    def unit(part: Expr, units: Sequence[Fraction | None]) -> Fraction | None:
        if isinstance(part, Const):
            return abs(exactly(part.value))
        if not part.real:
            return Fraction(1)
        if isinstance(part, Current):
            return common_unit(map(exactly, variables[part.variable].points))
        if isinstance(part, Lookup):
            return common_unit(map(exactly, np.unique(part.column).tolist()))
        if isinstance(part, Local | Require):
            return units[-1] if units else None
        found = _by_form(part, units) if isinstance(part, Apply) else None
        return _by_trial(part, len(variables)) if found is None else found

    found = fold(duration, parts_of, unit, {})
    if found is None or found.denominator > _LARGEST_DENOMINATOR:
        raise time_errors.no_unit_of_time(span)
    return found


def _by_form(part: Apply, units: Sequence[Fraction | None]) -> Fraction | None:
    values = [*units[1:-1:2], units[-1]] if part.operator == "if" else units[1:] if part.operator == "pick" else units
    known = [each for each in values if each is not None]
    if len(known) < len(values):
        return None
    if part.operator in (*_KEEPS_THE_UNIT, "if", "pick", "real"):
        return common_unit(known)
    if part.operator == "mul":
        return math.prod(known, start=Fraction(1))
    is_scaling = part.operator == "div" and isinstance(part.operands[1], Const) and known[1]
    return known[0] / known[1] if is_scaling else None


def _by_trial(part: Expr, variables: int) -> Fraction | None:
    """Try every value of the integers that an expression such as `6 / speed` reads, if they are few."""
    inputs = list(inputs_of([part]))
    if any(each.real for each in inputs) or math.prod(int(each.high - each.low) + 1 for each in inputs) > _MOST_TRIED:
        return None
    found = set()
    for values in product(*(range(int(each.low), int(each.high) + 1) for each in inputs)):
        state, given = [0] * variables, {}
        for each, value in zip(inputs, values, strict=True):
            if isinstance(each, Local):
                given[each] = value
            else:
                state[each.variable] = value  # type: ignore[union-attr]
        with suppress(Fault):
            found.add(value_of(part, state, given))
    return common_unit(exactly(each) for each in found if math.isfinite(each))
