"""The arguments of actions and events."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from mdpspec.check.diagnose import runtime_errors, static_errors
from mdpspec.check.lower.domains import axes_of
from mdpspec.check.partial_eval.arrays import array_shape, size_of
from mdpspec.check.partial_eval.decimals import equal
from mdpspec.check.partial_eval.dynamic_select import (
    collection,
    count,
    key_at,
    mask_at,
    masked,
    select,
    unroll,
    written_out,
)
from mdpspec.check.partial_eval.evaluator import Evaluator
from mdpspec.check.partial_eval.scalars import (
    all_of,
    any_of,
    bounds_of,
    calculate,
    expression_of,
    expressions_of,
    negate,
)
from mdpspec.check.partial_eval.values import (
    SCALARS,
    Array,
    Axis,
    Collection,
    Entries,
    Faulting,
    Interval,
    Pool,
    Residual,
    Scope,
    Slice,
    Sort,
    Stored,
    Symbols,
    Value,
    masks_of,
    sort_of,
    sorts_in,
)
from mdpspec.ir.expressions import Expr, Local
from mdpspec.ir.program import Argument
from mdpspec.syntax.ast import spec as declarations
from mdpspec.syntax.ast.expressions import Expression

_MOST_COMPARED = 32  # a longer list whose entries depend on the state keeps its repeats
_MOST_ERROR = 1e-9  # that a real argument is taken to have, where the bounds of its domain show no less


def lower_argument(
    node: declarations.Argument, evaluator: Evaluator, scope: Scope, guards: Sequence[Expression]
) -> tuple[Argument, Value]:
    """The loop over an action's argument, and what its name stands for. Values that fail `guards` may be left out."""
    name, limits = node.name.text, evaluator.context.budget.limits
    axes = axes_of(node.indices, evaluator, scope, name)
    source = _domain(node, evaluator, scope, () if axes else guards)
    choices = source if isinstance(source, Faulting) else count(source)
    length = size_of(axes)
    evaluator.context.budget.charge(length, node.span)
    if type(choices) is int and choices ** min(length, 64) > limits.outcomes:
        raise runtime_errors.many_actions(limits, name, choices, length, node.domain.span)
    size = calculate("pow", [choices, length], node.domain.span) if axes else choices
    counter = Local(False, 0, max(bounds_of(size)[1] - 1, 0), name)
    places = _digits(Residual("int", counter), choices, length)
    values = tuple(source if isinstance(source, Faulting) else key_at(source, place) for place in places)
    keep = isinstance(source, Faulting) or all_of(mask_at(source, place) for place in places)
    shapes = tuple(_shape(sort_of(value), name) for value in values)
    scalars = tuple(expressions_of(values, shapes))
    cells = tuple(_cell(scalar, source, name) for scalar in scalars)
    shape = array_shape(axes, iter(shapes))
    unread = iter(cells)
    read = [_rebuild(value, unread, evaluator.context.symbols) for value in values]
    argument = Argument(name, shape, counter, expression_of(size), expression_of(keep), cells, scalars)
    return argument, _whole(name, axes, read)


def each_argument(node: declarations.Argument, evaluator: Evaluator, scope: Scope) -> Iterator[tuple[Value, Value]]:
    """Each value that an event's argument may have, after the condition on which it has it."""
    name, budget = node.name.text, evaluator.context.budget
    axes = axes_of(node.indices, evaluator, scope, name)
    source = _domain(node, evaluator, scope, ())
    if isinstance(source, Faulting):
        yield source, source
        return
    members = list(masked(written_out(source, budget, node.domain.span)))
    budget.foresee(len(members) ** min(size_of(axes), 64), node.domain.span)
    for picked in product(members, repeat=size_of(axes)):
        yield all_of(mask for mask, _ in picked), _whole(name, axes, [member for _, member in picked])


def _domain(
    node: declarations.Argument, evaluator: Evaluator, scope: Scope, guards: Sequence[Expression]
) -> Collection | Faulting:
    name = node.name.text
    return _without_repeats(evaluator.source(node.domain, scope, f"the domain of `{name}`", [name], guards))


def _whole(name: str, axes: tuple[Axis, ...], cells: Sequence[Value]) -> Value:
    return Array(name, axes, Pool(cells)) if axes else cells[0]


def _digits(number: Value, base: Value, length: int) -> list[Value]:
    """The most significant first, so that the last cell of an array changes fastest."""
    digits = []
    for _ in range(length - 1):
        digits.append(calculate("mod", [number, base]))
        number = calculate("floordiv", [number, base])
    return [number, *reversed(digits)] if length else []


def _cell(scalar: Expr, source: Collection | Faulting, name: str) -> Local:
    if not (isinstance(source, Interval) and source.by == 1):
        return Local(scalar.real, scalar.low, scalar.high, name)
    # The scalar's own bounds add the greatest start to the greatest count.
    low, high = bounds_of(source.low)[0], bounds_of(source.high)[1]
    return Local(False, low, max(low, high), name)


def _rebuild(value: Value, cells: Iterator[Local], symbols: Symbols) -> Value:
    """A value of the same sort, which reads the cells."""
    if isinstance(value, tuple):
        return tuple([_rebuild(part, cells, symbols) for part in value])
    kind: Any = sort_of(value)
    cell = next(cells)
    origin = Stored([value], None, _MOST_ERROR) if kind == "real" else None
    return value if kind is None else Residual(kind, cell, symbols if kind == "symbol" else None, origin=origin)


def _shape(sort: Sort, name: str) -> Any:
    if isinstance(sort, tuple):
        return tuple(_shape(part, name) for part in sort)
    if sort is not None and sort not in SCALARS:
        raise static_errors.wrong_sort(f"each value of `{name}`", "scalars", sort, None)
    return sort or "int"


def _without_repeats(source: Collection | Faulting) -> Collection | Faulting:
    """The same argument twice would be two actions with one name."""
    if isinstance(source, Interval | Faulting):
        return source
    if isinstance(source, Slice) and source.family.flat.keys.constant:
        members = [_without_repeats(member) for member in source.family.members]
        if members == source.family.members:
            return source
        return collection(select(Pool(members), source.member), "a domain")
    if not isinstance(source, Entries) and bounds_of(count(source))[1] > _MOST_COMPARED:
        return source
    entries = unroll(source)
    keys = entries.keys
    if keys.constant and keys.first_repeat is None:
        return entries
    if keys.constant and not entries.masks:
        return Entries(Pool(list(keys.places)))
    if not keys.constant and (len(keys) > _MOST_COMPARED or not all(sort in SCALARS for sort in sorts_in(keys.sort))):
        return entries
    return Entries(keys, masks=masks_of(list(_firsts(entries))))


def _firsts(entries: Entries) -> Iterator[Value]:
    """For each entry, whether it is there and no equal one is before it."""
    taken: dict[Value, Value] = {}  # where each key has been there so far
    for mask, key in masked(entries):
        if entries.keys.constant:
            seen = taken.get(key, False)
        else:
            seen = any_of(all_of([there, equal(key, earlier)]) for earlier, there in taken.items())
        yield all_of([mask, negate(seen)])
        taken[key] = any_of([taken.get(key, False), mask])
