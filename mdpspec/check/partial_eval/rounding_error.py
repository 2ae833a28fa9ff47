"""A running error analysis: how far a real may be from the value that decimal arithmetic would give it.

The bound is computed from the value's `Origin`, and only on demand. It has a relative part, which is a constant, and an
absolute part, which may depend on the state. Products, and sums whose terms have one sign, have only the relative part,
so most comparisons cost nothing extra when the model runs. Second-order terms are left out.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from mdpspec.check.partial_eval.scalars import bounds_of, expression_of, with_origin
from mdpspec.check.partial_eval.values import (
    EXACT,
    SOLVED,
    Choice,
    Computed,
    Operation,
    Origin,
    Residual,
    RoundingError,
    Stored,
    Traced,
    Value,
)
from mdpspec.ir.expressions import Operator
from mdpspec.ir.operators import apply, make

UNIT = 2.0**-53  # the relative error of one rounding
_AS_WRITTEN = RoundingError(UNIT)
_LARGEST_EXPONENT = 750.0  # The natural logarithm of a positive, finite double never exceeds this in absolute value.
_TINY = sys.float_info.min


def error_bound(value: Value) -> Value:
    """Return a bound on the absolute rounding error of a number, or 0 if the number depends on a solution."""
    error = error_of(value)
    return 0.0 if error is SOLVED else plus(times(error.relative, size(value)), error.absolute)


def error_of(value: Value) -> RoundingError:
    # This uses a loop and not recursion, since a chain of lets may be deeper than Python's stack.
    pending = [value] if _unanalysed(value) else []
    while pending:
        origin = _unanalysed(pending[-1])
        if origin is None:
            pending.pop()
        elif waiting := [each for each in origin.operands if _unanalysed(each)]:
            pending += waiting
        else:
            origin.error = _propagate(pending.pop(), origin)
    return _analysed(value)


def without_history(value: Value) -> Value:
    """Compute a constant's error and drop its history, so that the numbers from which it was computed can be freed."""
    return with_origin(value, Origin((), error_of(value))) if type(value) is Computed else value


def _unanalysed(value: Value) -> Origin | None:
    origin = value.origin if isinstance(value, Traced) else None
    return origin if origin and origin.error is None else None


def _analysed(value: Value) -> RoundingError:
    if isinstance(value, Traced) and value.origin:
        assert value.origin.error is not None
        return value.origin.error
    if isinstance(value, float):
        return EXACT if value.is_integer() and abs(value) <= 2**53 else _AS_WRITTEN
    return _AS_WRITTEN if type(value) is Residual and value.kind == "real" else EXACT


def _propagate(result: Value, origin: Origin) -> RoundingError:
    errors = [_analysed(each) for each in origin.operands]
    if SOLVED in errors:
        return SOLVED
    if isinstance(origin, Operation):
        return _of_operation(origin.operator, result, origin.operands, errors)
    relative, parts = max(each.relative for each in errors), [each.absolute for each in errors]
    if all(part == 0 for part in parts):
        return RoundingError(relative)
    if isinstance(origin, Choice):
        return RoundingError(relative, origin.choose(parts))
    assert isinstance(origin, Stored)
    return RoundingError(relative, min(origin.most_error, max(bounds_of(part)[1] for part in parts)))


def _of_operation(
    operator: Operator, result: Value, operands: Sequence[Value], errors: Sequence[RoundingError]
) -> RoundingError:
    match operator:
        case "neg" | "abs":
            return errors[0]
        case "add" | "net" | "sub":
            return _of_sum(operands, errors, subtracts=operator == "sub")
        case "mul":
            return _of_product(operands, errors)
        case "div":
            absolute = plus(errors[0].absolute, errors[1].absolute and times(size(result), errors[1].absolute))
            return RoundingError(errors[0].relative + errors[1].relative + UNIT, _over(absolute, operands[1]))
        case "min" | "max":
            return _of_extreme(result, operands, errors)
        case "floordiv":
            return EXACT
        case "mod":
            return RoundingError(UNIT, remainder_error(*operands))
        case "pow":
            return _of_power(result, operands, errors)
    return _of_function(operator, result, operands[0], errors[0])


def _of_sum(terms: Sequence[Value], errors: Sequence[RoundingError], subtracts: bool) -> RoundingError:
    bounds = [bounds_of(term) for term in terms]
    if subtracts:
        bounds[1] = -bounds[1][1], -bounds[1][0]
    inherited, roundings = [each.absolute for each in errors], len(terms) - 1
    if all(low >= 0 for low, _ in bounds) or all(high <= 0 for _, high in bounds):
        return RoundingError(max(each.relative for each in errors) + roundings * UNIT, plus(*inherited))
    # The terms may cancel, so the errors are small only relative to the terms, and not to the sum.
    shares = [each.relative + (roundings - 1) * UNIT for each in errors]
    left = [share and times(share, size(term)) for share, term in zip(shares, terms, strict=True)]
    return RoundingError(UNIT, plus(*inherited, *left))


def _of_product(factors: Sequence[Value], errors: Sequence[RoundingError]) -> RoundingError:
    relative = sum(each.relative for each in errors) + (len(factors) - 1) * UNIT
    if all(each.absolute == 0 for each in errors):
        return RoundingError(relative)
    product, absolute = size(factors[0]), errors[0].absolute
    for factor, error in zip(map(size, factors[1:]), errors[1:], strict=True):
        absolute = plus(times(absolute, plus(factor, error.absolute)), times(product, error.absolute))
        product = times(product, factor)
    return RoundingError(relative, absolute)


def _of_extreme(result: Value, rivals: Sequence[Value], errors: Sequence[RoundingError]) -> RoundingError:
    """Bound the error of `min` or `max`.

    An operand's absolute error counts only as far as it exceeds the operand's distance from the result. So a huge cap
    does not make a small value imprecise.
    """
    reaches = [
        _compute("sub", error.absolute, size(_compute("sub", rival, result)))
        for rival, error in zip(rivals, errors, strict=True)
        if error.absolute != 0
    ]
    return RoundingError(max(each.relative for each in errors), _compute("max", 0.0, *reaches) if reaches else 0.0)


def remainder_error(dividend: Value, divisor: Value) -> Value:
    """Return a bound on the error in `dividend % divisor`, ignoring any jump by a whole divisor."""
    of_divisor = error_bound(divisor)
    return plus(error_bound(dividend), of_divisor and times(_over(size(dividend), divisor), of_divisor))


def _of_power(result: Value, operands: Sequence[Value], errors: Sequence[RoundingError]) -> RoundingError:
    (base, power), of_base = operands, errors[0]
    from_base = times(size(power), plus(of_base.relative, _over(of_base.absolute, base)))
    of_power = error_bound(power)
    from_power = of_power and times(size(_compute("log", _compute("max", size(base), _TINY))), of_power)
    share = plus(from_base, from_power)
    if _largest(share) <= _LARGEST_EXPONENT * UNIT:
        return RoundingError(2 * UNIT + _largest(share))
    return RoundingError(2 * UNIT, times(size(result), share))


def _of_function(function: Operator, result: Value, argument: Value, error: RoundingError) -> RoundingError:
    """Bound the error of a library function: the argument's error times the slope, plus two roundings of its own."""
    relative = 2 * UNIT
    absolute: Value
    match function:
        case "sqrt":
            relative += error.relative / 2
            root = error.absolute and _compute("sqrt", _compute("max", size(argument), error.absolute))
            absolute = _over(error.absolute, root)
        case "exp":
            relative += error.relative * min(_largest(argument), _LARGEST_EXPONENT)
            absolute = times(result, error.absolute)
        case "log":
            absolute = plus(error.relative, _over(error.absolute, argument))
        case "tan":
            absolute = times(plus(1.0, times(size(result), size(result))), error_bound(argument))
        case "normal_cdf":
            absolute = times(result, times(plus(1.0, size(argument)), error_bound(argument)))
        case _:
            absolute = error_bound(argument)
    return RoundingError(relative, absolute)


# The arithmetic of the bounds themselves. It never faults, leaves out zeros, and records no origins.


def plus(*terms: Value) -> Value:
    kept = [term for term in terms if term != 0]
    return _compute("add", *kept) if kept[1:] else kept[0] if kept else 0.0


def times(one: Value, other: Value) -> Value:
    if one == 0 or other == 0:
        return 0.0
    return one * other if isinstance(one, float) and isinstance(other, float) else _compute("mul", one, other)


def size(value: Value) -> Value:
    if isinstance(value, float):
        return abs(value)
    return value if bounds_of(value)[0] >= 0 else _compute("abs", value)


def _over(dividend: Value, divisor: Value) -> Value:
    """Divide by the absolute value of the divisor, which is raised to `_TINY` if it is smaller."""
    return dividend and _compute("div", dividend, _compute("max", size(divisor), _TINY))


def _largest(value: Value) -> float:
    return max(map(abs, bounds_of(value)))


def _compute(operator: Operator, *operands: Any) -> Value:
    if Residual in map(type, operands):
        return Residual("real", make(operator, True, [expression_of(each, real=True) for each in operands]))
    return apply(operator, True, operands)
