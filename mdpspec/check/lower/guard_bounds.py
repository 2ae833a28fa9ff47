"""Narrows the ranges of an action's argument to the bounds that its guard sets, as in `kept[face] <= dice[face]`.

The guard is still tested afterwards. So narrowing is correct as long as it keeps every value that passes the guard, and
every value at which the guard faults.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import takewhile

from mdpspec.check.partial_eval.scalars import add, calculate
from mdpspec.check.partial_eval.values import Interval, Residual, Value
from mdpspec.ir.expressions import Apply, Const, Current, Expr, Find, Local, Lookup
from mdpspec.ir.interval_analysis import LARGEST
from mdpspec.ir.traversal import inputs_of, reachable

_NEVER_FAULT = {"lt", "le", "eq", "ne", "not", "and", "or", "if", "min", "max"}
_FAULT_BY_OVERFLOW = {"add", "sub", "mul", "neg", "abs"}
_ROOMY = LARGEST // 4  # integers below this size can be added and subtracted without overflow


def comparisons_in(guard: Expr) -> list[Apply]:
    """List the integer comparisons `<` and `<=` that the guard requires, up to its first conjunct that could fault."""
    safe = takewhile(lambda part: all(map(_cannot_fault, reachable([part]))), _conjuncts(guard))
    return [
        part
        for part in safe
        if isinstance(part, Apply) and part.operator in ("lt", "le") and all(map(_is_roomy, part.operands))
    ]


def narrowed(domain: Interval, cell: Local, comparisons: list[Apply], unbound: Collection[Local]) -> Interval:
    """Return the part of a cell's range that the comparisons allow. A bound may not read the `unbound` cells."""
    for comparison in comparisons if _is_roomy(cell) else ():
        lesser, greater = comparison.operands
        gap = int(comparison.operator == "lt")
        if lesser is cell and inputs_of([greater]).isdisjoint(unbound):
            domain = replace(domain, high=calculate("min", [domain.high, add([_as_value(greater), -gap])]))
        elif greater is cell and inputs_of([lesser]).isdisjoint(unbound):
            domain = replace(domain, low=calculate("max", [domain.low, add([_as_value(lesser), gap])]))
    return domain


def _conjuncts(condition: Expr) -> Iterator[Expr]:
    waiting = [condition]
    while waiting:
        part = waiting.pop()
        if isinstance(part, Apply) and part.operator == "and":
            waiting += reversed(part.operands)
        else:
            yield part


def _cannot_fault(expression: Expr) -> bool:
    """Tell whether an operation can never fault in itself. Faults in its operands are not considered."""
    if not isinstance(expression, Apply):
        return isinstance(expression, Const | Current | Local | Lookup | Find)
    return expression.operator in _NEVER_FAULT or (expression.operator in _FAULT_BY_OVERFLOW and _is_roomy(expression))


def _is_roomy(expression: Expr) -> bool:
    return not expression.real and expression.low > -_ROOMY and expression.high < _ROOMY


def _as_value(integer: Expr) -> Value:
    return integer.value if isinstance(integer, Const) else Residual("int", integer)
