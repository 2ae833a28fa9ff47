"""The language's operators, on values of any sort."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import TypeGuard

from mdpspec.check.diagnose import runtime_errors, static_errors
from mdpspec.check.partial_eval import decimals
from mdpspec.check.partial_eval.dynamic_select import collection, has_masks, is_map, select, unroll
from mdpspec.check.partial_eval.indexing import contains
from mdpspec.check.partial_eval.scalars import (
    add,
    all_of,
    any_of,
    as_real,
    compare,
    multiply,
    negate,
    operate,
    provided,
    widen,
)
from mdpspec.check.partial_eval.values import (
    NUMBERS,
    Act,
    Array,
    Distinct,
    Entries,
    Faulting,
    Interval,
    Pool,
    Row,
    Sheet,
    Table,
    Value,
    comparable,
    first_faulting,
    is_constant,
    sort_of,
)
from mdpspec.check.unroll_budget import Budget
from mdpspec.diagnostics import Span, SpecError
from mdpspec.syntax.ast.expressions import Word

_OPERATORS = {"//": decimals.quotient, "%": decimals.remainder, "**": decimals.power}


def arithmetic(operators: Sequence[str], operands: Sequence[Value], span: Span | None) -> Value:
    """Apply a run of operators of equal precedence to numbers, from left to right."""
    if operators[0] in "+-":
        return add(operands, span, [False, *(operator == "-" for operator in operators)])
    result = operands[0]
    for operator, run in groupby(zip(operators, operands[1:], strict=True), key=lambda pair: pair[0]):
        others = [operand for _, operand in run]
        if operator == "*":
            result = multiply([result, *others], span)
            continue
        for other in others:
            if operator == "/":
                result = operate("div", "real", [as_real(result), as_real(other)], span)
            else:
                result = _OPERATORS[operator](result, other, span)
    return result


def relation(operator: str, one: Value, other: Value) -> Value:
    if operator in ("in", "not in"):
        truth = contains(collection(other, f"what follows `{operator}`"), one)
    elif operator in ("==", "!="):
        sorts = sort_of(one), sort_of(other)
        if (sorts[0] in NUMBERS and sorts[1] in NUMBERS) or sorts == ("symbol", "symbol"):
            return decimals.relate("eq" if operator == "==" else "ne", one, other)
        truth = _same(one, other)
    else:
        smaller, larger = (one, other) if "<" in operator else (other, one)
        return _below(smaller, larger, "=" in operator, operator)
    return negate(truth) if operator in ("not in", "!=") else truth


def _below(one: Value, other: Value, or_equal: bool, operator: str) -> Value:
    if type(one) is tuple and type(other) is tuple and len(one) == len(other):
        truth: Value = or_equal
        for left, right in zip(reversed(one), reversed(other), strict=True):
            truth = any_of([_below(left, right, False, operator), all_of([decimals.equal(left, right), truth])])
        return truth
    if faulting := first_faulting(one, other):
        return faulting
    for sort in (sort_of(one), sort_of(other)):
        if sort not in NUMBERS:
            raise static_errors.wrong_sort(f"each side of `{operator}`", "real", sort, None)
    return decimals.relate("le" if or_equal else "lt", one, other)


def _same(one: Value, other: Value) -> Value:
    if faulting := first_faulting(one, other):
        return faulting
    if isinstance(one, Act) and isinstance(other, Act):
        pairs = [(a, b) for a in one.moves for b in other.moves if a.action == b.action]
        return any_of([all_of([a.when, b.when, *map(_same, a.arguments, b.arguments)]) for a, b in pairs])
    if _is_plain_list(one) and _is_plain_list(other):
        left, right = unroll(one).keys.items, unroll(other).keys.items
        return len(left) == len(right) and all_of([_same(*pair) for pair in zip(left, right, strict=True)])
    if not comparable(sort_of(one), sort_of(other)):
        raise static_errors.incomparable(sort_of(one), sort_of(other))
    return decimals.equal(one, other)


def _is_plain_list(value: Value) -> TypeGuard[Array | Entries]:
    return isinstance(value, Array | Entries) and not is_map(value) and not has_masks(value)


def interval(low: Value, high: Value, by: Value, span: Span | None, budget: Budget) -> Interval | Faulting:
    low, high, by = (widen(each, "int") for each in (low, high, by))
    if not is_constant(by) or by == 0:
        by = provided(compare("ne", by, 0), by, [], partial(runtime_errors.zero_stride, span))
    return first_faulting(low, high, by) or Interval(low, high, by, span, budget)


def column(target: Value, name: Word) -> Value:
    """Evaluate `row.name` or `table.name`."""
    if isinstance(target, Faulting):
        return target
    if not isinstance(target, Table | Row):
        raise static_errors.wrong_sort(f"what stands before `.{name.text}`", "row", sort_of(target), None)
    cells = target.sheet.column(name.text)
    if cells is None:
        raise SpecError(static_errors.no_such_column(target.sheet.path, name.text, target.sheet.header, name.span))
    return select(cells, target.place) if isinstance(target, Row) else cells.derive(_distinct, target.sheet, name.text)


def _distinct(cells: Pool, sheet: Sheet, name: str) -> Value:
    return first_faulting(*cells.items) or Distinct(Pool(list(cells.places)), sheet=sheet, column=name)
