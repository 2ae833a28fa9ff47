"""Taking values apart for the names and cells on the left of `=`, `~` and `in`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mdpspec.check.diagnose import static_errors
from mdpspec.check.lower.state_variables import Declared, Layout
from mdpspec.check.partial_eval.arrays import cells_of, spread
from mdpspec.check.partial_eval.dynamic_select import masked, unroll
from mdpspec.check.partial_eval.indexing import narrow
from mdpspec.check.partial_eval.scalars import add, all_of, bounds_of, compare, widen
from mdpspec.check.partial_eval.values import (
    Array,
    Collection,
    Distribution,
    Entries,
    Faulting,
    Interval,
    Mixture,
    Multinomial,
    Pool,
    Residual,
    Row,
    Scope,
    Value,
    first_faulting,
    fits,
    is_constant,
    leaves,
    sort_of,
)
from mdpspec.syntax.ast.expressions import Expression
from mdpspec.syntax.printer import expression_text
from mdpspec.tensors.names import show


class Change(NamedTuple):
    """The assignment of a value to the state variable with the number `first + place`."""

    first: int
    place: Value
    value: Value

    @property
    def places(self) -> range:
        low, high = bounds_of(self.place)
        return range(int(low), int(high) + 1)


def unpack(target: Expression, value: Value) -> Iterator[tuple[Expression, Value]]:
    """Yield each name or cell of a target, with its part of the value."""
    if target.kind != "tuple":
        yield target, value
        return
    parts = spread(value, len(target.items))
    if parts is None:
        raise static_errors.cannot_unpack(len(target.items), sort_of(value), target.span)
    for item, part in zip(target.items, parts, strict=True):
        yield from unpack(item, part)


def bind(target: Expression, value: Value, scope: Scope) -> None:
    if target.kind == "name":
        scope[target.name] = value
    else:
        scope.update((part.name, each) for part, each in unpack(target, value) if part.kind == "name")


def changes_of(
    target: Expression, value: Value, layout: Layout, evaluate: Callable[[Expression], Value]
) -> list[Change] | Faulting:
    """Break an assignment to a variable, a cell, a row or a whole array into changes to scalar variables."""
    span = target.span
    keys: list[Value] = []
    while target.kind == "index":
        keys[:0] = map(evaluate, target.indices)
        target = target.target
    if target.kind != "name" or target.name not in layout.states:
        raise static_errors.reported()
    state, first = layout.states[target.name], layout.first[target.name]
    if not keys and not state.axes:
        return [Change(first, 0, _held_by(state, value))]
    if faulting := first_faulting(*leaves(tuple(keys))):
        return faulting
    part = narrow(Array(state.name, state.axes, Pool(())), keys, span)
    if faulting := first_faulting(part.offset):
        return faulting
    cells = cells_of(value, part.axes, state.name, span)
    return [Change(first, add([part.offset, place]), _held_by(state, cell)) for place, cell in enumerate(cells)]


def _held_by(state: Declared, value: Value) -> Value:
    if not fits(sort_of(value), state.kind):
        raise static_errors.wrong_assignment(state.name, state.kind, sort_of(value))
    return widen(value, state.kind)


def target_text(target: Expression, evaluate: Callable[[Expression], Value]) -> str:
    """Print a target as it is written, but show the value of each index that is constant here, as it is in a `for`."""
    if target.kind == "tuple":
        return f"({', '.join(target_text(item, evaluate) for item in target.items)})"
    if target.kind != "index":
        return expression_text(target)
    keys = (show(key) if is_constant(key := evaluate(index)) else expression_text(index) for index in target.indices)
    return f"{target_text(target.target, evaluate)}[{','.join(keys)}]"


def residual_parts(value: Value) -> Iterator[Residual]:
    """Yield scalars that, when evaluated, together read everything that the value reads."""
    for part in leaves(value):
        if isinstance(part, Residual):
            yield part
        elif isinstance(part, Distribution):
            yield from residual_parts(part.arguments)
        elif isinstance(part, Multinomial):
            yield from residual_parts((part.trials, *part.probabilities))
        elif isinstance(part, Mixture):
            yield from residual_parts((part.place, *part.options))
        elif isinstance(part, Row):
            yield from residual_parts(part.place)
        elif isinstance(part, Interval):
            yield from residual_parts((part.low, part.high, part.by))
        elif isinstance(part, Collection):
            yield from _residual_entries(unroll(part))


def _residual_entries(entries: Entries) -> Iterator[Residual]:
    for place, (mask, key) in enumerate(masked(entries)):
        yield from residual_parts(mask)
        for part in residual_parts((key, entries.values.items[place]) if entries.values else key):
            yield from residual_parts(part if mask is True else all_of([mask, compare("eq", part, part)]))
