"""Defines what each operator computes, and `make`, the one way to build an expression from an operator."""

from __future__ import annotations

import math
import operator as python
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from numbers import Integral
from typing import Any

from mdpspec.diagnostics import Diagnostic, Span, SpecError
from mdpspec.ir.expressions import Apply, Const, Expr, Number, Operator
from mdpspec.ir.interval_analysis import ANY_REAL, LARGEST, ROUNDING, SMALLEST, bounds

_RULE_OUT = "rule this case out with `when`, or write `if ... then ... else ...`"


class Fault(SpecError):
    """An error that appears only when the model runs, such as a division by zero."""

    @property
    def diagnostic(self) -> Diagnostic:
        return self.diagnostics[0]


class _Undefined(Exception):
    """A fault that has no source span yet. Its arguments are the code, the message and the hint."""


def apply(operator: Operator, real: bool, operands: Sequence[Number], span: Span | None = None) -> Number:
    """Apply an operator that evaluates all its operands. `real` is true if the result is a real."""
    try:
        return (_EITHER.get(operator) or (_REAL if real else _INTEGER)[operator])(*operands)
    except _Undefined as undefined:
        code, message, hint = undefined.args
        raise Fault(Diagnostic(code, span, message, hint)) from None


def constant(value: Number) -> Const:
    if isinstance(value, int | Integral):
        return Const(False, int(value), int(value), int(value))
    value = float(value)
    low, high = ANY_REAL if math.isnan(value) else (value, value)
    return Const(True, low, high, value)


def make(operator: Operator, real: bool, operands: Sequence[Expr], span: Span | None = None) -> Expr:
    """Build an expression and compute its bounds.

    Constants are folded, unless that would fault, since the fault must occur only if the expression is evaluated.
    """
    if operator in _NEEDED:
        operands = _NEEDED[operator](operands)
        if len(operands) == 1:
            return operands[0]
    elif len(values := [each.value for each in operands if isinstance(each, Const)]) == len(operands):
        try:
            return constant(apply(operator, real, values, span))
        except Fault:
            pass
    low, high = bounds(operator, real, [(each.low, each.high) for each in operands])
    return Apply(real, float(low) if real else low, float(high) if real else high, operator, tuple(operands), span)


def _needed_until(decisive: int, operands: Sequence[Expr]) -> list[Expr]:
    needed: list[Expr] = []
    for operand in operands:
        if not isinstance(operand, Const):
            needed.append(operand)
        elif operand.value == decisive:
            return [*needed, operand]
    return needed or [constant(1 - decisive)]


def _needed_branches(operands: Sequence[Expr]) -> list[Expr]:
    needed: list[Expr] = []
    for condition, value in zip(operands[:-1:2], operands[1::2], strict=True):
        if not isinstance(condition, Const):
            needed += [condition, value]
        elif condition.value:
            return [*needed, value]
    return [*needed, operands[-1]]


def _needed_options(operands: Sequence[Expr]) -> Sequence[Expr]:
    place = operands[0]
    if isinstance(place, Const) and 0 <= place.value < len(operands) - 1:
        return [operands[1 + int(place.value)]]
    return operands


# For each operator that short-circuits, a function that drops the operands that constants rule out. If a single operand
# remains, it is the result.
_NEEDED: dict[Operator, Callable[[Sequence[Expr]], Sequence[Expr]]] = {
    "and": lambda operands: _needed_until(0, operands),
    "or": lambda operands: _needed_until(1, operands),
    "if": _needed_branches,
    "pick": _needed_options,
}


def _overflow(what: str) -> _Undefined:
    hint = "integers run to about 9.2e18; write one operand as a real, such as `2.0`, to compute with reals"
    return _Undefined("overflow", f"integer overflow: {what} is beyond 64 bits", hint)


def _fitting(function: Callable[..., int], written: str) -> Callable[..., int]:
    def checked(*operands: int) -> int:
        result = function(*operands)
        if not SMALLEST <= result <= LARGEST:
            raise _overflow(written.format(*operands))
        return result

    return checked


def _from_the_left(function: Callable[[Any, Any], Number]) -> Callable[..., Number]:
    return lambda *operands: reduce(function, operands)


def _comparing(function: Callable[..., bool]) -> Callable[..., int]:
    return lambda *operands: int(function(*operands))


def _dividing(function: Callable[[Any, Any], Any], sign: str) -> Callable[..., Any]:
    def checked(dividend: Number, divisor: Number) -> Number:
        if divisor == 0:
            raise _Undefined("division-by-zero", f"division by zero in {dividend:g} {sign} 0", _RULE_OUT)
        return function(dividend, divisor)

    return checked


def _integer_power(base: int, power: int) -> int:
    if power < 0:
        message = f"the integer {base} is raised to the negative power {power}"
        raise _Undefined("negative-power", message, f"write the base as a real, such as `{base}.0`")
    if abs(base) > 1 and power * math.log2(abs(base)) > sys.float_info.max_exp:
        message = f"integer overflow: {base} ** {power} is beyond 64 bits"
        raise _Undefined("overflow", message, "it is beyond the largest real too, 1.8e308: work with its logarithm")
    return LARGEST + 1 if abs(base) > 1 and power > 63 else base**power


def _real_power(base: float, power: float) -> float:
    if base < 0 and math.isfinite(power) and power != math.floor(power):
        message = f"the negative number {base:g} is raised to the fractional power {power:g}"
        raise _Undefined("math-domain", message, "keep the base at 0 or more, with `max` or `abs`")
    if base == 0 and power < 0:
        raise _Undefined("division-by-zero", f"division by zero: 0 is raised to the negative power {power:g}", None)
    try:
        return math.pow(base, power)
    except OverflowError:
        return -math.inf if base < 0 and power % 2 else math.inf


def _choose(n: int, k: int) -> int:
    if n < 0:
        raise _Undefined("math-domain", f"choose({n}, {k}) is not defined", "the first argument must be 0 or more")
    if not 0 <= k <= n:
        return 0
    return LARGEST + 1 if min(k, n - k) > 33 else math.comb(n, k)  # choose(68, 34) overflows already


def _sqrt(x: float) -> float:
    if x < 0:
        raise _Undefined("math-domain", f"sqrt({x:g}) is not defined", f"it needs 0 or more: {_RULE_OUT}")
    return math.sqrt(x)


def _log(x: float) -> float:
    if x <= 0:
        raise _Undefined("math-domain", f"log({x:g}) is not defined", f"it needs more than 0: {_RULE_OUT}")
    return math.log(x)


def _saturating(function: Callable[[float], float]) -> Callable[..., float]:
    def unbounded(x: float) -> float:
        try:
            return function(x)
        except OverflowError:
            return math.inf

    return unbounded


def _periodic(function: Callable[[float], float]) -> Callable[..., float]:
    return lambda x: function(x) if math.isfinite(x) else math.nan


def _net(*terms: float) -> float:
    total, size = reduce(python.add, terms), reduce(python.add, map(abs, terms))
    return 0.0 if math.isfinite(total) and abs(total) <= ROUNDING * size else total


def round_half_away(x: float) -> int:
    whole = math.trunc(x)
    return whole + (x - whole >= 0.5) - (x - whole <= -0.5)


def _rounding(function: Callable[[float], int], name: str) -> Callable[..., int]:
    def checked(x: float) -> int:
        if not SMALLEST <= x <= LARGEST:
            raise _Undefined("overflow", f"{name}({x:g}) is not an integer of 64 bits", "limit it with `clamp` first")
        return function(x)

    return checked


_EITHER: dict[Operator, Callable[..., Number]] = {
    "min": _from_the_left(lambda a, b: b if b < a else a),
    "max": _from_the_left(lambda a, b: b if b > a else a),
    "mod": _dividing(python.mod, "%"),
}
_INTEGER: dict[Operator, Callable[..., Number]] = {
    "add": _from_the_left(_fitting(python.add, "{} + {}")),
    "sub": _fitting(python.sub, "{} - {}"),
    "mul": _from_the_left(_fitting(python.mul, "{} * {}")),
    "neg": _fitting(python.neg, "-({})"),
    "abs": _fitting(abs, "abs({})"),
    "floordiv": _fitting(_dividing(python.floordiv, "//"), "{} // {}"),
    "pow": _fitting(_integer_power, "{} ** {}"),
    "choose": _fitting(_choose, "choose({}, {})"),
    "floor": _rounding(math.floor, "floor"),
    "ceil": _rounding(math.ceil, "ceil"),
    "round": _rounding(round_half_away, "round"),
    "lt": _comparing(python.lt),
    "le": _comparing(python.le),
    "eq": _comparing(python.eq),
    "ne": _comparing(python.ne),
    "not": _comparing(python.not_),
}
_REAL: dict[Operator, Callable[..., Number]] = {
    "add": _from_the_left(python.add),
    "sub": python.sub,
    "mul": _from_the_left(python.mul),
    "neg": python.neg,
    "abs": abs,
    "floordiv": _dividing(python.floordiv, "//"),
    "div": _dividing(python.truediv, "/"),
    "pow": _real_power,
    "sqrt": _sqrt,
    "exp": _saturating(math.exp),
    "expm1": _saturating(math.expm1),
    "sin": _periodic(math.sin),
    "cos": _periodic(math.cos),
    "tan": _periodic(math.tan),
    "normal_cdf": lambda x: 0.5 * math.erfc(-x * math.sqrt(0.5)),
    "log": _log,
    "net": _net,
    "real": float,
}
