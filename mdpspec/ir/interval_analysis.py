"""Interval arithmetic: computes bounds on an operator's result from bounds on its operands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import assert_never

from mdpspec.ir.expressions import Number, Operator

Bounds = tuple[Number, Number]

SMALLEST, LARGEST = -(2**63), 2**63 - 1
ANY_REAL: Bounds = (-math.inf, math.inf)
_OVERFLOW = 2**64
# A sum counts as rounding error if it is at most this share of the total absolute value of its terms.
ROUNDING = 2.0**-49


def bounds(operator: Operator, real: bool, operands: Sequence[Bounds]) -> Bounds:
    """Return bounds on the result that hold whenever the operator does not fault.

    `real` is true if the result is a real.
    """
    low, high = unchecked_bounds(operator, real, operands)
    return (low, high) if real else (min(max(low, SMALLEST), LARGEST), max(min(high, LARGEST), SMALLEST))


def unchecked_bounds(operator: Operator, real: bool, operands: Sequence[Bounds]) -> Bounds:
    """Return bounds on the result without clamping integers to 64 bits.

    An integer bound beyond that range shows that the operation may overflow.
    """
    (low, high), (other_low, other_high) = operands[0], operands[-1]
    match operator:
        case "add":
            return reduce(lambda a, b: _hull(a[0] + b[0], a[1] + b[1]), operands)
        case "net":
            low, high = unchecked_bounds("add", real, operands)
            return min(low, 0.0), max(high, 0.0)
        case "sub":
            return _hull(low - other_high, high - other_low)
        case "mul":
            return reduce(lambda a, b: _hull(*(x * y if x and y else 0 for x in a for y in b)), operands)
        case "neg":
            return -high, -low
        case "abs":
            return max(low, -high, 0), max(-low, high)
        case "min":
            return min(each[0] for each in operands), min(each[1] for each in operands)
        case "max":
            return max(each[0] for each in operands), max(each[1] for each in operands)
        case "floordiv" if not real:
            divisors = [d for d in (other_low, -1, 1, other_high) if d and other_low <= d <= other_high] or [1]
            return _hull(*(n // d for n in (low, high) for d in divisors))
        case "mod" if not real:
            top = max(other_high - 1, 0)
            return min(other_low + 1, 0), min(top, high) if low >= 0 else top
        case "div" if other_low > 0 or other_high < 0:
            return _hull(*(n / d for n in (low, high) for d in (other_low, other_high)))
        case "pow" if not real:
            size, power = max(-low, high, 1), max(other_high, 0)
            top = _OVERFLOW if size > 1 and power * math.log2(size) > 64 else size**power
            return (0 if low >= 0 else -top), top
        case "pow":
            return (0.0, math.inf) if low >= 0 else ANY_REAL
        case "sqrt":
            return math.sqrt(max(low, 0)), math.sqrt(max(high, 0))
        case "exp":
            return 0.0, math.inf
        case "expm1":
            return -1.0, 0.0 if high <= 0 else math.inf
        case "sin" | "cos":
            return -1.0, 1.0
        case "normal_cdf":
            return 0.0, 1.0
        case "floordiv" | "mod" | "div" | "log" | "tan":
            return ANY_REAL
        case "floor" | "ceil" | "round":
            low, high = (min(max(end, -_OVERFLOW), _OVERFLOW) for end in (low, high))
            return (math.ceil if operator == "ceil" else math.floor)(low), (
                math.floor if operator == "floor" else math.ceil
            )(high)
        case "real":
            return float(low), float(high)
        case "choose":
            return 0, math.comb(int(max(high, 0)), int(max(high, 0)) // 2) if high < 68 else _OVERFLOW
        case "lt" | "le" | "eq" | "ne" | "not" | "and" | "or":
            return 0, 1
        case "if":
            return _hull(*(end for each in (*operands[1::2], operands[-1]) for end in each))
        case "pick":
            return _hull(*(end for each in operands[1:] for end in each))
        case _:
            assert_never(operator)


def _hull(*ends: Number) -> Bounds:
    return ANY_REAL if any(end != end for end in ends) else (min(ends), max(ends))
