"""The discontinuous operations, such as `<=` and `floor`, made to give the results of decimal arithmetic.

Two reals count as equal if their rounding errors could explain the difference. Each operation is lowered to the IR's
plain operations on doubles, so constants, the interpreter, the generated code and the interval bounds all agree on it.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Literal

from mdpspec.check.partial_eval.rounding_error import error_bound, error_of, plus, remainder_error, size, times
from mdpspec.check.partial_eval.scalars import (
    all_of,
    any_of,
    as_real,
    bounds_of,
    calculate,
    combine,
    compare,
    expression_of,
    negate,
    operate,
    with_origin,
)
from mdpspec.check.partial_eval.values import (
    EXACT,
    SOLVED,
    Faulting,
    Origin,
    Residual,
    Value,
    first_faulting,
    sort_of,
)
from mdpspec.diagnostics import Span
from mdpspec.ir import interval_analysis
from mdpspec.ir.expressions import Operator

_MARGIN = 2.0  # covers the terms that the error bounds leave out, and the rounding of the tests themselves
_MOST_NUDGE = 0.25  # however large its error, a number is not moved by more than this share of a step


def relate(operator: Operator, one: Value, other: Value) -> Value:
    """Compare two scalars of comparable sorts by `lt`, `le`, `eq` or `ne`, allowing for their rounding errors."""
    if (sort_of(one) != "real" and sort_of(other) != "real") or first_faulting(one, other):
        return compare(operator, one, other)
    one, other = as_real(one), as_real(other)
    errors = error_of(one), error_of(other)
    if SOLVED in errors:
        return compare(operator, one, other)
    if operator == "ne":
        return negate(relate("eq", one, other))
    # The allowance matters only where the two are nearly equal, so the size of either serves for both.
    relative = times(errors[0].relative + errors[1].relative, size(one if isinstance(one, float) else other))
    allowance = times(_MARGIN, plus(relative, errors[0].absolute, errors[1].absolute))
    if isinstance(allowance, float):
        if not 0 < allowance < math.inf:
            return compare(operator, one, other)
        # A constant allowance can be folded into a constant operand, and the test then costs no more than a plain one.
        shift = allowance if operator == "le" else -allowance
        if operator != "eq" and isinstance(other, float):
            return compare(operator, one, other + shift)
        if operator != "eq" and isinstance(one, float):
            return compare(operator, one - shift, other)
    # This test is strict, so that an infinity is never near anything. It is wrapped in an `if` to keep it out of the
    # explanation of a false property, which lists the comparisons directly under `and` and `or`.
    is_near = _either(compare("lt", size(operate("sub", "real", [one, other])), allowance), True, False)
    plainly = compare(operator, one, other)
    return all_of([plainly, negate(is_near)]) if operator == "lt" else any_of([plainly, is_near])


def equal(one: Value, other: Value) -> Value:
    """Test whether two scalars or tuples of comparable sorts are equal, allowing for rounding errors."""
    if isinstance(one, tuple) and isinstance(other, tuple):
        return all_of(map(equal, one, other))
    return first_faulting(one, other) or relate("eq", one, other)


def to_integer(function: Literal["floor", "ceil", "round"], value: Value, span: Span | None) -> Value:
    """Apply `floor`, `ceil` or `round` to a real.

    If rounding error left the real just short of a point where the function jumps, it is first nudged past that point.
    """
    nudge = _nudge(error_bound(value), 1.0)
    # Halves are exact in doubles, so a literal is a half only if its double is a half. `round` needs no nudge for it.
    if nudge == 0 or (function == "round" and type(value) is float):
        return operate(function, "int", [value], span)
    up, down = (operate(operator, "real", [value, nudge]) for operator in ("add", "sub"))
    if function != "round":
        return operate(function, "int", [up if function == "floor" else down], span)
    low, high = bounds_of(value)
    result = operate(function, "int", [up if low >= 0 else _either(compare("lt", value, 0.0), down, up)], span)
    # The nudge does not change the bounds of `round`, but interval analysis cannot see that.
    if isinstance(result, Residual):
        low, high = interval_analysis.bounds(function, False, [(low, high)])
        result.expression = replace(result.expression, low=low, high=high)
    return result


def whole_if_near(value: Value) -> Value:
    """Snap a real to the nearest whole number if only rounding error separates them.

    The result is still a real. Any other scalar is returned as it is.
    """
    if sort_of(value) != "real" or error_of(value) == EXACT:
        return value
    whole = operate("floordiv", "real", [operate("add", "real", [value, 0.5]), 1.0])
    return _either(relate("eq", value, whole), whole, value)


def zero_if_just_below(value: Value) -> Value:
    """Replace a real that is negative only by rounding error with 0.

    A root can then be taken of every real that passes the test `>= 0`.
    """
    if bounds_of(value)[0] >= 0 or error_of(value).absolute == 0:
        return value
    return _either(all_of([compare("lt", value, 0.0), relate("le", 0.0, value)]), 0.0, value)


def power(base: Value, exponent: Value, span: Span | None) -> Value:
    if sort_of(exponent) == "real" and not (isinstance(exponent, float) and exponent.is_integer()):
        base = zero_if_just_below(base)
    return calculate("pow", [base, exponent], span)


def quotient(dividend: Value, divisor: Value, span: Span | None) -> Value:
    """Compute `dividend // divisor` as decimal arithmetic would."""
    plain = calculate("floordiv", [dividend, divisor], span)
    if sort_of(plain) != "real":
        return plain
    is_short, _ = _near_a_multiple(as_real(dividend), as_real(divisor), span)
    return with_origin(operate("add", "real", [plain, as_real(is_short)]), Origin((), EXACT))


def remainder(dividend: Value, divisor: Value, span: Span | None) -> Value:
    """Compute `dividend % divisor` as decimal arithmetic would."""
    plain = calculate("mod", [dividend, divisor], span)
    if sort_of(plain) != "real":
        return plain
    return _either(any_of(_near_a_multiple(as_real(dividend), as_real(divisor), span)), 0.0, plain)


def _near_a_multiple(dividend: Value, divisor: Value, span: Span | None) -> tuple[Value, Value]:
    """Test whether the dividend is within rounding error of a multiple of the divisor.

    Return two conditions: that it is just short of a multiple, and that it is just past one.
    """
    nudge = _nudge(remainder_error(dividend, divisor), size(divisor))
    if nudge == 0:
        return False, False
    rest = operate("mod", "real", [dividend, divisor], span)
    return compare("lt", size(operate("sub", "real", [divisor, rest])), nudge), compare("lt", size(rest), nudge)


def _nudge(error: Value, step: Value) -> Value:
    # The limit is the first operand of `min`, so that it is the result if the error is NaN.
    return error and operate("min", "real", [times(_MOST_NUDGE, step), times(_MARGIN, error)])


def _either(condition: Value, then: Value, otherwise: Value) -> Value:
    if isinstance(condition, Residual):
        return combine("if", [then, otherwise], lambda both: [expression_of(condition), *both])
    return condition if isinstance(condition, Faulting) else then if condition else otherwise
