"""Recomputes a real constant in high precision, for cases where rounding it to a double loses what matters."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal, DecimalException, localcontext

from mdpspec.check.partial_eval.values import Computed, Operation, Value, as_number
from mdpspec.ir.expressions import Operator
from mdpspec.support.dag import fold

_DIGITS = 120
_NOISE = Decimal("1e-100")  # A smaller difference is taken to be rounding error at this precision, and counts as 0.

_OPERATORS: dict[Operator, Callable[..., Decimal]] = {
    "add": lambda *terms: sum(terms, Decimal(0)),
    "sub": operator.sub,
    "mul": lambda *factors: math.prod(factors, start=Decimal(1)),
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
    "pow": operator.pow,
    "sqrt": Decimal.sqrt,
    "exp": Decimal.exp,
    "log": Decimal.ln,
}


def complement(value: Value) -> float:
    """Compute `1 - value`, rounding only at the end. A literal stands for its shortest decimal."""
    with localcontext(prec=_DIGITS):
        difference = 1 - _decimal(value)
    return float(difference) if abs(difference) > _NOISE else 0.0


def _decimal(value: Value) -> Decimal:
    # Equal doubles may have different origins, so the walk goes by identity.
    numbers = {id(value): value}

    def parts(key: int) -> Sequence[int]:
        operands = origin.operands if (origin := _operation(numbers[key])) else ()
        numbers.update((id(each), each) for each in operands)
        return [id(each) for each in operands]

    def combine(key: int, operands: list[Decimal]) -> Decimal:
        if origin := _operation(numbers[key]):
            with suppress(DecimalException):  # For example, `Decimal` refuses 0 ** 0, which doubles define.
                return _OPERATORS[origin.operator](*operands)
        return Decimal(repr(float(as_number(numbers[key]))))

    return fold(id(value), parts, combine, {})


def _operation(value: Value) -> Operation | None:
    origin = value.origin if type(value) is Computed else None
    return origin if isinstance(origin, Operation) and origin.operator in _OPERATORS else None
