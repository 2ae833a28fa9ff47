"""Arithmetic and logic on scalar values. Constants are folded, and one that faults becomes a `Faulting`."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, cast

from mdpspec.check.diagnose import runtime_errors, static_errors
from mdpspec.check.partial_eval.values import (
    EXACT,
    Choice,
    Computed,
    Faulting,
    Operation,
    Origin,
    Residual,
    Sort,
    Symbol,
    Traced,
    Value,
    as_number,
    common_sort,
    first_faulting,
    fits,
    is_constant,
    kind_of,
    known,
    leaves,
    sort_of,
    symbols_among,
)
from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.ir.expressions import Expr, Number, Operator, Require
from mdpspec.ir.interval_analysis import Bounds
from mdpspec.ir.operators import Fault, apply, constant, make
from mdpspec.tensors.names import Kind, decode

# These operators carry `settled` through, so a sum that is within rounding of 0 stays 0 after them.
_SCALING = ("mul", "div", "neg", "min", "max")
_WHOLE = Origin((), EXACT)


def expect(value: Value, wanted: Sort, role: str, span: Span | None = None) -> Value:
    """Return the value if it fits the sort `wanted`, and otherwise raise a type error.

    `role` names the value in the message, as in "a discount".
    """
    if not fits(sort := sort_of(value), wanted):
        raise static_errors.wrong_sort(role, wanted, sort, span)
    return value


def expression_of(value: Value, real: bool = False) -> Expr:
    if real:
        value = as_real(value)
    if isinstance(value, Residual):
        return value.expression
    if isinstance(value, Faulting):
        zero, fault = constant(0.0 if real else 0), value.fault or runtime_errors.unreachable()
        return Require(real, zero.low, zero.high, constant(0), zero, (), lambda: fault)
    return constant(as_number(value))


def expressions_of(value: Value, sort: Sort) -> Iterator[Expr]:
    """Flatten a value into one expression for each scalar of `sort`."""
    if isinstance(sort, tuple):
        for place, part in enumerate(sort):
            yield from expressions_of(value if isinstance(value, Faulting) else known(value, tuple)[place], part)
    else:
        yield expression_of(value, sort == "real")


def bounds_of(value: Value) -> Bounds:
    if isinstance(value, Residual):
        return value.expression.low, value.expression.high
    if isinstance(value, float):
        return value, value
    number = 0 if isinstance(value, Faulting) else as_number(value)
    return number, number


def as_real(value: Value) -> Value:
    if isinstance(value, Residual) and value.kind != "real":
        return Residual("real", make("real", True, [value.expression]), origin=_WHOLE)
    return float(value) if isinstance(value, int) else value


def widen(value: Value, sort: Sort) -> Value:
    """Convert a value to a sort that it fits, such as an integer to a real."""
    if sort == "real":
        return as_real(value)
    if sort == "int" and sort_of(value) == "bool":
        return Residual("int", value.expression) if isinstance(value, Residual) else int(as_number(value))
    return tuple(map(widen, value, sort)) if isinstance(value, tuple) and isinstance(sort, tuple) else value


def is_unsettled(value: Value) -> bool:
    return isinstance(value, Traced) and value.settled is not None


def settle(value: Value) -> Value:
    """Return a value in the form used for probabilities and amounts, where a sum within rounding of 0 is 0."""
    return value.settled if isinstance(value, Traced) and value.settled is not None else value


def with_settled(value: Value, settled: Value) -> Value:
    if isinstance(value, Residual):
        return Residual(value.kind, value.expression, settled=settled, origin=value.origin)
    if isinstance(value, Faulting) or value == settled:
        return value
    return _computed(as_number(value), value.origin if type(value) is Computed else None, as_number(settled))


def with_origin(value: Value, origin: Origin) -> Value:
    """Return a copy of a real with another origin."""
    if isinstance(value, Residual):
        return Residual(value.kind, value.expression, settled=value.settled, origin=origin)
    if isinstance(value, Faulting):
        return value
    return _computed(as_number(value), origin, value.settled if type(value) is Computed else None)


def _computed(number: Number, origin: Origin | None, settled: float | None = None) -> Computed:
    computed = Computed(number)
    computed.origin, computed.settled = origin, settled
    return computed


def operate(operator: Operator, kind: Kind, operands: Sequence[Value], span: Span | None = None) -> Value:
    """Apply an operator that evaluates all its operands, folding it if they are constant.

    The operands must already have the types that the operator takes. `kind` is the kind of the result.
    """
    real, is_known = kind == "real", True
    for operand in operands:
        if type(operand) is Faulting:
            return operand
        is_known = is_known and type(operand) is not Residual
    origin = Operation(operands, None, operator) if real else None
    result: Value
    if is_known:
        try:
            number = apply(operator, real, cast(Sequence[Number], operands), span)
        except Fault as fault:
            return Faulting(fault.diagnostic)
        result = _computed(number, origin) if real else bool(number) if kind == "bool" else int(number)
    else:
        result = Residual(kind, make(operator, real, [expression_of(each) for each in operands], span), origin=origin)
    if real and operator in _SCALING:
        scaled = operands[:1] if operator == "div" else operands
        if any(map(is_unsettled, scaled)):
            return with_settled(result, operate(operator, kind, [*map(settle, scaled), *operands[len(scaled) :]], span))
    return result


def calculate(operator: Operator, operands: Sequence[Value], span: Span | None = None) -> Value:
    """Apply an operator in integers if all its operands are integers, and otherwise in reals."""
    if _leading_integers(operands) == len(operands):
        return operate(operator, "int", operands, span)
    return operate(operator, "real", [as_real(each) for each in operands], span)


def _leading_integers(operands: Sequence[Value]) -> int:
    for place, operand in enumerate(operands):
        if isinstance(operand, float) or (type(operand) is Residual and operand.kind == "real"):
            return place
    return len(operands)


def multiply(factors: Sequence[Value], span: Span | None = None) -> Value:
    """Multiply from left to right, so the integers before the first real are multiplied as integers."""
    if 1 < (whole := _leading_integers(factors)) < len(factors):
        factors = [multiply(factors[:whole], span), *factors[whole:]]
    factors = [factor for factor in factors if not (isinstance(factor, int) and factor == 1)]
    if len(factors) < 2:
        return widen(factors[0], "int") if factors else 1
    return calculate("mul", factors, span)


def add(terms: Sequence[Value], span: Span | None = None, minus: Sequence[bool] = ()) -> Value:
    """Add from left to right. The terms that `minus` marks are subtracted."""
    minus = minus or [False] * len(terms)
    whole = _leading_integers(terms)
    if whole == len(terms):
        return _add_integers(terms, minus, span)
    if whole > 1:
        terms, minus = [_add_integers(terms[:whole], minus, span), *terms[whole:]], [False, *minus[whole:]]
    if len(terms) == 1:
        return terms[0]
    terms = [as_real(term) for term in terms]
    signed = [operate("neg", "real", [term]) if negated else term for term, negated in zip(terms, minus, strict=True)]
    total = operate("sub", "real", terms) if list(minus) == [False, True] else operate("add", "real", signed)
    return with_settled(total, operate("net", "real", [settle(term) for term in signed], span))


def running_totals(terms: Iterable[Value]) -> list[Value]:
    """Return the sum of the terms before each term, followed by the sum of all the terms."""
    totals: list[Value] = [0]
    for term in terms:
        totals.append(add([totals[-1], term]))
    return totals


def _add_integers(terms: Sequence[Value], minus: Sequence[bool], span: Span | None) -> Value:
    if len(terms) == 2 and minus[1] and not _is_zero(terms[1]):
        return operate("sub", "int", terms, span)
    signed = [
        operate("neg", "int", [term], span) if negated else term
        for term, negated in zip(terms, minus, strict=False)
        if not _is_zero(term)
    ]
    if len(signed) < 2:
        return widen(signed[0], "int") if signed else 0
    return operate("add", "int", signed, span)


def _is_zero(value: Value) -> bool:
    return isinstance(value, int) and value == 0


def subtract(one: Value, other: Value, span: Span | None = None) -> Value:
    return add([one, other], span, [False, True])


def negate(truth: Value) -> Value:
    return operate("not", "bool", [truth])


def all_of(truths: Iterable[Value]) -> Value:
    return _until("and", False, truths)


def any_of(truths: Iterable[Value]) -> Value:
    return _until("or", True, truths)


def _until(operator: Operator, decisive: bool, truths: Iterable[Value]) -> Value:
    needed = []
    for truth in truths:
        if truth is not (not decisive):
            needed.append(truth)
            if type(truth) is not Residual:
                break
    if len(needed) < 2:
        return needed[0] if needed else not decisive
    return Residual("bool", make(operator, False, [expression_of(each) for each in needed]))


def compare(operator: Operator, one: Value, other: Value) -> Value:
    """Compare two numbers by `lt`, `le`, `eq` or `ne`, or two symbols by `eq` or `ne`.

    Reals are compared exactly, as doubles. The comparisons that a spec writes allow for rounding, and are in
    `decimals`.
    """
    if isinstance(one, Symbol) and isinstance(other, Symbol):
        return (one == other) == (operator == "eq")
    pair = [each.code if isinstance(each, Symbol) else each for each in (one, other)]
    return operate(operator, "bool", pair if _leading_integers(pair) == 2 else [as_real(each) for each in pair])


def at_most(one: Value, other: Value) -> Value:
    """Build the check `one <= other`. It folds to True if the bounds show that it always passes."""
    return first_faulting(one, other) or bounds_of(one)[1] <= bounds_of(other)[0] or compare("le", one, other)


def provided(
    condition: Value,
    value: Value,
    shown: Sequence[Value],
    word: Callable[..., Diagnostic],
    within: Bounds | None = None,
) -> Value:
    """Guard a number with a check: the result is `value` if the condition holds, and otherwise faults.

    `word(*shown)` builds the fault's diagnostic. `within` gives bounds on the value that the condition guarantees.
    """
    if condition is True:
        return value
    if faulting := first_faulting(condition, value):
        return faulting
    if condition is False and all(map(is_constant, shown)):
        return Faulting(word(*shown))
    shape: Any = sort_of(tuple(shown))
    scalars = list(leaves(tuple(shown)))
    symbols = symbols_among([each for each in scalars if sort_of(each) == "symbol"])

    def complain(*numbers: Number) -> Diagnostic:
        return word(*decode(shape, iter(numbers), symbols.coded if symbols else ()))

    inner = expression_of(value)
    low, high = inner.low, inner.high
    if within:
        low, high = (min(max(end, within[0]), within[1]) for end in (low, high))
    expressions = tuple(expression_of(each) for each in scalars)
    checked = Require(inner.real, low, high, expression_of(condition), inner, expressions, complain)
    origin = Choice([value], None, itemgetter(0)) if inner.real else None
    return Residual(kind_of(sort_of(value)), checked, origin=origin)


def finite_from_zero(value: Value, word: Callable[..., Diagnostic]) -> Value:
    """Guard a real with a check that it is finite and not negative."""
    is_finite = bounds_of(value)[1] < math.inf or compare("lt", value, math.inf)
    return provided(all_of([at_most(0.0, value), is_finite]), value, [value], word, (0.0, sys.float_info.max))


def after(first: Value, value: Value) -> Value:
    """Return a number that evaluates `first`, only to raise its faults, and then gives `value`."""
    if is_constant(first):
        return value
    return first_faulting(first, value) or combine(
        "if", [value, value], lambda both: [expression_of(compare("lt", first, 0)), *both]
    )


def combine(operator: Operator, options: Sequence[Value], arrange: Callable[[list[Expr]], list[Expr]]) -> Residual:
    """Build an `if` or a `pick` among scalar options, at least one of which is not `Faulting`.

    `arrange` turns the expressions of the options into the operator's list of operands.
    """
    kind = kind_of(common_sort(options))
    real = kind == "real"
    result = Residual(kind, make(operator, real, arrange([expression_of(each, real) for each in options])))
    if kind == "symbol":
        result.symbols = symbols_among(options)
    elif real:
        result.origin = Choice(options, None, partial(combine, operator, arrange=arrange))
        if any(map(is_unsettled, options)):
            result.settled = combine(operator, [settle(each) for each in options], arrange)
    return result
