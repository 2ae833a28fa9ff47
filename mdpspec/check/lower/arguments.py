"""The arguments of actions and events."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from mdpspec.check.diagnose import runtime_errors, static_errors
from mdpspec.check.lower import guard_bounds
from mdpspec.check.lower.domains import axes_of
from mdpspec.check.partial_eval.arrays import array_shape, cell_names, indices_of, size_of
from mdpspec.check.partial_eval.decimals import equal
from mdpspec.check.partial_eval.dynamic_select import (
    collection,
    count,
    key_at,
    mask_at,
    masked,
    pool_of,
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
    multiply,
    negate,
)
from mdpspec.check.partial_eval.values import (
    SCALARS,
    UNKNOWN,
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
from mdpspec.diagnostics import Span
from mdpspec.ir.expressions import Expr, Local
from mdpspec.ir.program import Argument
from mdpspec.limits import Limits
from mdpspec.syntax.ast import spec as declarations
from mdpspec.syntax.ast.expressions import Expression

_MOST_COMPARED = 32  # Duplicates are not removed from a longer list whose entries depend on the state.
_MOST_ERROR = 1e-9  # the largest rounding error that is assumed for a real argument


class LoweredArgument(NamedTuple):
    loop: Argument
    value: Value  # the value that the argument's name stands for
    domains: Sequence[Collection | Faulting]  # the domain of each cell


def lower_argument(
    node: declarations.Argument, evaluator: Evaluator, scope: Scope, guards: Sequence[Expression]
) -> LoweredArgument:
    """Make the loop over an action's argument. Values that fail `guards` may be left out."""
    name, limits = node.name.text, evaluator.context.budget.limits
    axes = axes_of(node.indices, evaluator, scope, name)
    evaluator.context.budget.charge(size_of(axes), node.span)
    sources = _domains(node, axes, evaluator, scope, guards)
    choices = [source if isinstance(source, Faulting) else count(source) for source in sources]
    _refuse_many(choices, limits, node)
    size, counter, places = _counted(name, choices, node.domain.span)
    picks = list(zip(sources, places, strict=True))
    values = tuple(
        pool_of([source if isinstance(source, Faulting) else key_at(source, at) for source, at in picks]).items
    )
    keep = all_of(mask_at(source, at) for source, at in picks if not isinstance(source, Faulting))
    shapes = tuple(_shape(sort_of(value), name) for value in values)
    scalars = tuple(expressions_of(values, shapes))
    cells = tuple(
        _cell(scalar, source, name)
        for value, shape, source in zip(values, shapes, sources, strict=True)
        for scalar in expressions_of(value, shape)
    )
    shape = array_shape(axes, iter(shapes))
    unread = iter(cells)
    read = [_rebuild(value, unread, evaluator.context.symbols) for value in values]
    names = tuple(part for pair in zip(cell_names(name, axes), shapes, strict=True) for part in _part_names(*pair))
    argument = Argument(name, shape, counter, expression_of(size), expression_of(keep), cells, scalars, names)
    return LoweredArgument(argument, _whole(name, axes, read), sources)


def _part_names(name: str, shape: Any) -> list[str]:
    if not isinstance(shape, tuple):
        return [name]
    return [each for place, part in enumerate(shape, 1) for each in _part_names(f"{name}[{place}]", part)]


def loops_within(guard: Expr, arguments: Sequence[LoweredArgument]) -> Iterator[Argument]:
    """Yield each argument's loop, with its integer ranges narrowed to the bounds that the guard sets."""
    comparisons = guard_bounds.comparisons_in(guard) if arguments else []
    unbound = {cell for argument in arguments for cell in argument.loop.cells}
    for loop, _, domains in arguments:
        ranges = [domain for domain in domains if isinstance(domain, Interval) and domain.by == 1]
        if len(ranges) == len(domains):
            pairs = zip(ranges, loop.cells, strict=True)
            allowed = [guard_bounds.narrowed(domain, cell, comparisons, unbound) for domain, cell in pairs]
            loop = loop if allowed == ranges else _over_ranges(loop, allowed)
        unbound.difference_update(loop.cells)
        yield loop


def _over_ranges(loop: Argument, ranges: Sequence[Interval]) -> Argument:
    size, counter, places = _counted(loop.name, list(map(count, ranges)), ranges[0].span)
    values = tuple(expression_of(key_at(each, place)) for each, place in zip(ranges, places, strict=True))
    return replace(loop, place=counter, count=expression_of(size), values=values)


def _counted(name: str, choices: Sequence[Value], span: Span | None) -> tuple[Value, Local, list[Value]]:
    """Number the combinations of values of the cells, where cell `i` has `choices[i]` values.

    Return the number of combinations, a counter that runs over them, and the counter's digit for each cell.
    """
    size = multiply(choices, span)
    counter = Local(False, 0, max(bounds_of(size)[1] - 1, 0), name)
    return size, counter, _digits(Residual("int", counter), choices)


def each_argument(node: declarations.Argument, evaluator: Evaluator, scope: Scope) -> Iterator[tuple[Value, Value]]:
    """Yield `(condition, value)` for each value of an event's argument. The value exists where the condition holds."""
    name, budget = node.name.text, evaluator.context.budget
    axes = axes_of(node.indices, evaluator, scope, name)
    budget.foresee(size_of(axes), node.span)
    members, combinations = [], 1
    for source in _domains(node, axes, evaluator, scope, ()):
        if isinstance(source, Faulting):
            yield source, source
            return
        members.append(list(masked(written_out(source, budget, node.domain.span))))
        combinations *= len(members[-1])
        budget.foresee(combinations, node.domain.span)
    for picked in product(*members):
        yield all_of(mask for mask, _ in picked), _whole(name, axes, pool_of([member for _, member in picked]).items)


def _domains(
    node: declarations.Argument,
    axes: Sequence[Axis],
    evaluator: Evaluator,
    scope: Scope,
    guards: Sequence[Expression],
) -> list[Collection | Faulting]:
    """Evaluate the domain of each cell of an argument. An argument that is not an array has one cell."""
    name, index_names = node.name.text, [word.text for word in node.index_names]

    def domain_at(indices: Sequence[Value]) -> Collection | Faulting:
        inner = scope | dict(zip(index_names, indices, strict=False))
        role = f"the domain of `{name}`"
        return _without_repeats(evaluator.source(node.domain, inner, role, [name], () if axes else guards))

    if index_names and size_of(axes):
        return [domain_at(indices) for indices in indices_of(axes)]
    return [domain_at([UNKNOWN] * len(index_names))] * size_of(axes)


def _refuse_many(choices: Sequence[Value], limits: Limits, node: declarations.Argument) -> None:
    sizes = [each for each in choices if type(each) is int]
    factors = [size for size in sizes if size > 1][:64]  # 64 such factors are enough to exceed any limit.
    if len(sizes) == len(choices) and all(sizes) and math.prod(factors) > limits.outcomes:
        raise runtime_errors.many_actions(limits, node.name.text, sizes, node.domain.span)


def _whole(name: str, axes: tuple[Axis, ...], cells: Sequence[Value]) -> Value:
    return Array(name, axes, Pool(cells)) if axes else cells[0]


def _digits(number: Value, bases: Sequence[Value]) -> list[Value]:
    """Split a number into mixed-radix digits.

    The most significant digit comes first, so that the last cell of an array changes fastest.
    """
    digits = []
    for base in reversed(bases[1:]):
        digits.append(calculate("mod", [number, base]))
        number = calculate("floordiv", [number, base])
    return [number, *reversed(digits)] if bases else []


def _cell(scalar: Expr, source: Collection | Faulting, name: str) -> Local:
    if scalar.real or not (isinstance(source, Interval) and source.by == 1):
        return Local(scalar.real, scalar.low, scalar.high, name)
    # The scalar's own bounds are too loose, since they add the greatest start to the greatest count.
    low, high = bounds_of(source.low)[0], bounds_of(source.high)[1]
    return Local(False, low, max(low, high), name)


def _rebuild(value: Value, cells: Iterator[Local], symbols: Symbols) -> Value:
    """Build a value of the same sort as `value`, whose scalars are read from `cells`."""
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
    """Remove duplicates from an argument's domain, since a repeated value would give two actions with the same name."""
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
    """Yield, for each entry, the condition that it is present and that no equal entry comes before it."""
    taken: dict[Value, Value] = {}  # for each key, the condition that it has already appeared
    for mask, key in masked(entries):
        if entries.keys.constant:
            seen = taken.get(key, False)
        else:
            seen = any_of(all_of([there, equal(key, earlier)]) for earlier, there in taken.items())
        yield all_of([mask, negate(seen)])
        taken[key] = any_of([taken.get(key, False), mask])
