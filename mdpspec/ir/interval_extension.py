"""Rewrites a claim in interval arithmetic, for when the values that it reads are known only within bounds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from mdpspec.ir.expressions import Apply, Expr, Operator, Require
from mdpspec.ir.operators import constant, make
from mdpspec.ir.substitution import parts_of, with_parts
from mdpspec.support.dag import post_order


class Ends(NamedTuple):
    """Expressions for a lower and an upper bound on an expression.

    For a condition, `low` says whether it is certainly true, and `high` whether it is possibly true.
    """

    low: Expr
    high: Expr

    @property
    def exact(self) -> bool:
        return self.low is self.high


def enclose(root: Expr, known: dict[Expr, Ends]) -> Ends:
    """Build bounds on an expression from the bounds that `known` gives for some of its parts.

    If evaluating the bounds faults, nothing is known about the expression.
    """
    for expression in post_order([root], parts_of, known):
        known[expression] = _ends(expression, [known[part] for part in parts_of(expression)])
    return known[root]


def _ends(expression: Expr, operands: Sequence[Ends]) -> Ends:
    lows, highs = [each.low for each in operands], [each.high for each in operands]
    if all(each.exact for each in operands):
        exact = with_parts(expression, lows)
        return Ends(exact, exact)
    if isinstance(expression, Require):
        value = operands[1]
        return Ends(*(with_parts(expression, [highs[0], end, *lows[2:]]) for end in value))
    if isinstance(expression, Apply) and (ends := _operator_ends(expression, operands)):
        return ends
    settled = _all([_test("eq", *each) for each in operands if not each.exact])
    return _where(settled, Ends(*[with_parts(expression, lows)] * 2), expression)


def _operator_ends(expression: Apply, operands: Sequence[Ends]) -> Ends | None:
    def apply(operator: Operator, *values: Expr) -> Expr:
        return make(operator, expression.real, values)

    def hull(values: Sequence[Expr]) -> Ends:
        return Ends(apply("min", *values), apply("max", *values))

    def corners(a: Sequence[Expr], b: Sequence[Expr]) -> Ends:
        return hull([apply(expression.operator, x, y) for x in dict.fromkeys(a) for y in dict.fromkeys(b)])

    a, b, zero = operands[0], operands[-1], constant(0.0 if expression.real else 0)
    lows, highs = [each.low for each in operands], [each.high for each in operands]
    match expression.operator:
        case (
            "add" | "net" | "min" | "max" | "and" | "or" | "floor" | "ceil" | "round" | "real" | "sqrt" | "exp" | "log"
        ):
            return Ends(apply(expression.operator, *lows), apply(expression.operator, *highs))
        case "neg" | "not":
            return Ends(apply(expression.operator, a.high), apply(expression.operator, a.low))
        case "sub":
            return Ends(apply("sub", a.low, b.high), apply("sub", a.high, b.low))
        case "abs":
            return Ends(apply("max", a.low, apply("neg", a.high), zero), apply("max", a.high, apply("neg", a.low)))
        case "mul":
            return reduce(corners, operands)
        case "div" | "floordiv":
            one_sign = make("or", False, [_test("lt", zero, b.low), _test("lt", b.high, zero)])
            return _where(one_sign, corners(a, b), expression)
        case "pow":
            return corners([*a, apply("min", apply("max", zero, a.low), a.high)], b)
        case "lt" | "le" | "eq" | "ne":
            return _COMPARISONS[expression.operator](a, b)
        case "if":
            return _branches(operands, apply)
        case "pick" if a.exact:
            return Ends(apply("pick", *lows), apply("pick", *highs))
    return None


def _branches(operands: Sequence[Ends], apply: Callable[..., Expr]) -> Ends:
    if all(condition.exact for condition in operands[:-1:2]):
        return Ends(*(apply("if", *ends) for ends in zip(*operands, strict=True)))
    rest = operands[-1]
    for (surely, perhaps), value in reversed(list(zip(operands[:-1:2], operands[1::2], strict=True))):
        low = apply("if", surely, value.low, perhaps, apply("min", value.low, rest.low), rest.low)
        rest = Ends(low, apply("if", surely, value.high, perhaps, apply("max", value.high, rest.high), rest.high))
    return rest


def _where(condition: Expr, ends: Ends, expression: Expr) -> Ends:
    """Build bounds that are `ends` if the condition holds, and otherwise the expression's own static bounds."""
    kind = float if expression.real else int
    widest = constant(kind(expression.low)), constant(kind(expression.high))
    return Ends(*(make("if", expression.real, [condition, *pair]) for pair in zip(ends, widest, strict=True)))


def _test(operator: Operator, *operands: Expr) -> Expr:
    return make(operator, False, operands)


def _all(conditions: Sequence[Expr]) -> Expr:
    return make("and", False, conditions)


def _negated(ends: Ends) -> Ends:
    return Ends(_test("not", ends.high), _test("not", ends.low))


def _less(a: Ends, b: Ends) -> Ends:
    """Build bounds on `a < b`.

    The comparison is not certainly true of reals that differ only by the rounding of the claim's own arithmetic.
    """
    if a.low.real:
        surely = _test("lt", constant(0.0), make("net", True, [b.low, make("neg", True, [a.high])]))
    else:
        surely = _test("lt", a.high, b.low)
    return Ends(surely, _test("not", _test("le", b.high, a.low)))


def _equal(a: Ends, b: Ends) -> Ends:
    return Ends(*map(_all, zip(_negated(_less(a, b)), _negated(_less(b, a)), strict=True)))


_COMPARISONS: dict[str, Callable[[Ends, Ends], Ends]] = {
    "lt": _less,
    "le": lambda a, b: _negated(_less(b, a)),
    "eq": _equal,
    "ne": lambda a, b: _negated(_equal(a, b)),
}
