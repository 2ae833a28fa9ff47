"""The built-in functions on numbers and collections."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mdpspec.check.diagnose import runtime_errors, static_errors, table_errors
from mdpspec.check.partial_eval import decimals
from mdpspec.check.partial_eval.arrays import indices_of
from mdpspec.check.partial_eval.dynamic_select import branch, collection, is_map, masked, select, written_out
from mdpspec.check.partial_eval.indexing import as_keys, length
from mdpspec.check.partial_eval.scalars import (
    add,
    after,
    all_of,
    any_of,
    as_real,
    bounds_of,
    calculate,
    expect,
    multiply,
    negate,
    operate,
    provided,
    running_totals,
    widen,
    with_origin,
)
from mdpspec.check.partial_eval.values import (
    EXACT,
    SCALARS,
    Array,
    Computed,
    Distinct,
    Entries,
    Extract,
    Faulting,
    Origin,
    Pool,
    Row,
    Value,
    first_faulting,
    fits,
    leaves,
    masks_of,
    sort_of,
    sorts_in,
)
from mdpspec.check.unroll_budget import Budget
from mdpspec.diagnostics import Span

_COUNTING = ("tally", "sum", "product", "uniform", "mean")


def call_on_numbers(name: Any, arguments: Sequence[Value], span: Span | None) -> Value:
    wanted = "int" if name == "choose" else "real"
    for argument in arguments:
        expect(argument, wanted, f"an argument of `{name}`")
    first = arguments[0]
    match name:
        case "choose":
            return operate(name, "int", arguments, span)
        case "floor" | "ceil" | "round":
            return decimals.to_integer(name, first, span) if sort_of(first) == "real" else widen(first, "int")
        case "double":
            return with_origin(as_real(first), Origin((), EXACT))
        case "sqrt":
            return operate(name, "real", [decimals.zero_if_just_below(as_real(first))], span)
        case "exp" | "log" | "sin" | "cos" | "tan" | "normal_cdf":
            return operate(name, "real", [as_real(first)], span)
        case "clamp":
            return calculate("min", [calculate("max", arguments[:2]), arguments[2]])
    return calculate(name, arguments, span)


def call_on_collection(name: str, argument: Value, span: Span | None, budget: Budget) -> Value:
    if isinstance(argument, Row) and name not in ("len", "argmin", "argmax"):
        raise table_errors.row_for_cells(name, span)
    source = as_keys(collection(argument, f"the only argument of `{name}`"))
    if isinstance(source, Faulting):
        return source
    if name == "len":
        return length(source)
    expect_repeats(name, source, span)
    entries = written_out(source, budget, span)
    if name == "tally":
        return _tally(entries, span)
    if name in ("argmin", "argmax"):
        return first_best(name, _labelled(source, entries), span)
    return _aggregate(name, entries, span)


def expect_repeats(function: str, source: Value, span: Span | None) -> None:
    """Refuse to count or add up the distinct values of a column, when its rows must have been meant."""
    if isinstance(source, Distinct) and function == "tally":
        raise table_errors.repeats_are_lost(function, source.sheet.name, source.column, span)
    expect_rows(function, source, span)


def expect_rows(function: str, source: Value, span: Span | None) -> None:
    """Refuse `table.column` as the argument of a function whose result depends on how often each value occurs.

    This applies only to a table without keys, such as a log.
    """
    if isinstance(source, Distinct) and not source.sheet.key_names and function in _COUNTING:
        raise table_errors.repeats_are_lost(function, source.sheet.name, source.column, span)


def _tally(entries: Entries, span: Span | None) -> Value:
    """Map each value to how often it occurs, in the order of first appearance."""
    values = entries.keys
    if Faulting in values.types and (faulting := first_faulting(*values.items)):
        return faulting
    if not all(sort in (None, *SCALARS) for sort in sorts_in(values.sort)):
        raise static_errors.wrong_sort("each entry that `tally` counts", "constant", values.sort, None)
    if not values.constant:
        faulting = first_faulting(*leaves(tuple(values.items)))
        if faulting is None:
            raise static_errors.not_constant("each entry that `tally` counts", None)
        return faulting
    keys = _with_one_double_each(values.items)
    if entries.masks is None:
        counted = Counter(keys)
        return Entries(Pool(list(counted)), Pool(list(counted.values())), span=span)
    occurrences = defaultdict(list)
    for mask, key in zip(entries.masks.items, keys, strict=True):
        occurrences[key].append(mask)
    counts, masks = (list(map(combine, occurrences.values())) for combine in (add, any_of))
    return Entries(Pool(list(occurrences)), Pool(counts), masks_of(masks), span)


def _with_one_double_each(values: Sequence[Any]) -> Sequence[Any]:
    """Replace reals that differ only by rounding, such as `0.3 - 0.1` and `0.2`, by the one that prints shortest."""
    kinds = set(map(type, values))
    if kinds == {tuple}:
        return list(zip(*map(_with_one_double_each, zip(*values, strict=True)), strict=True))
    if Computed not in kinds:
        return values
    groups: list[list[Any]] = []
    for value in sorted(set(values)):
        if groups and decimals.equal(groups[-1][-1], value) is True:
            groups[-1].append(value)
        else:
            groups.append([value])
    shortest = (min(group, key=lambda value: len(repr(float(value)))) for group in groups)
    chosen = {value: best for group, best in zip(groups, shortest, strict=True) for value in group}
    return [chosen[value] for value in values]


def _aggregate(name: str, entries: Entries, span: Span | None) -> Value:
    sort = _expect_items(name, entries.keys, "bool" if name in ("any", "all") else "real")
    if (
        name == "sum"
        and isinstance(entries, Extract)
        and not entries.masks
        and entries.keys.types <= {bool, int, float}
    ):
        return _sum_of_plain_numbers(entries.keys, span)
    pairs = masked(entries)
    match name:
        case "any":
            return any_of(all_of(pair) for pair in pairs)
        case "all":
            return all_of(any_of([negate(mask), item]) for mask, item in pairs)
        case "sum":
            return widen(add([_where(mask, item, 0) for mask, item in pairs], span), sort)
        case "product":
            return widen(multiply([_where(mask, item, 1) for mask, item in pairs], span), sort)
    return extreme(name, entries, span)


def _sum_of_plain_numbers(numbers: Pool, span: Span | None) -> Value:
    """Add up a long column at once.

    Positive and negative reals are summed separately, so that the error analysis can see when they cancel.
    """
    if numbers.sort != "real":
        return operate("add", "int", [0, sum(numbers.all_of(int))], span)
    column = np.array(numbers.items)
    return add([float(column[column > 0].sum()), float(column[~(column > 0)].sum())], span)


def _expect_items(name: str, items: Pool, wanted: str) -> Any:
    if not fits(items.sort, wanted):
        raise static_errors.wrong_sort(f"each entry that `{name}` takes", wanted, items.sort, None)
    return items.sort


def _where(mask: Value, item: Value, otherwise: Value) -> Value:
    return item if mask is True else branch([mask], [item, otherwise])


def extreme(name: Any, entries: Entries, span: Span | None, called: str = "") -> Value:
    """Compute the `min` or `max` of the entries that are present."""
    pairs = [(mask, item) for mask, item in masked(entries) if mask is not False]
    word = partial(runtime_errors.nothing_to_choose, span, called or name)
    if not pairs:
        return Faulting(word())
    # An absent entry is replaced by the worst value that any entry could have.
    ends = [bounds_of(item) for _, item in pairs]
    worst = max(high for _, high in ends) if name == "min" else min(low for low, _ in ends)
    items = [_where(mask, item, worst) for mask, item in pairs]
    best = calculate(name, items) if items[1:] else widen(items[0], "int")
    masks = [mask for mask, _ in pairs]
    return best if any(mask is True for mask in masks) else provided(any_of(masks), best, [], word)


def _labelled(source: Value, entries: Entries) -> Entries:
    """Convert a collection to a map from each entry's index to the entry. A map is returned as it is."""
    if is_map(entries):
        return entries
    if isinstance(source, Array):
        return Entries(Pool([each if each[1:] else each[0] for each in indices_of(source.axes)]), entries.keys)
    labels = running_totals(mask for mask, _ in masked(entries))[:-1]
    return Entries(Pool(labels), entries.keys, entries.masks)


def first_best(name: str, entries: Entries, span: Span | None) -> Value:
    """Compute `argmin` or `argmax`: the first key of a map whose value is best."""
    values = entries.values or Pool([])
    _expect_items(name, values, "real")
    best = extreme(name.removeprefix("arg"), Entries(values, masks=entries.masks), span, name)
    if faulting := first_faulting(best):
        return faulting
    hits = [
        all_of([mask, decimals.relate("eq", value, best)])
        for (mask, _), value in zip(masked(entries), values.items, strict=True)
    ]
    return select(entries.keys, after(best, branch(hits[:-1], range(len(hits)))))
