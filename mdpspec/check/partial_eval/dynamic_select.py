"""Selects among values by a condition or an index that is known only at run time, and enumerates collections."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, repeat

from mdpspec.check.diagnose import runtime_errors, static_errors
from mdpspec.check.partial_eval import integer_ranges
from mdpspec.check.partial_eval.constant_arrays import column_of
from mdpspec.check.partial_eval.scalars import (
    add,
    all_of,
    at_most,
    bounds_of,
    calculate,
    combine,
    expression_of,
    multiply,
    provided,
    subtract,
    widen,
)
from mdpspec.check.partial_eval.values import (
    SCALARS,
    UNKNOWN,
    Act,
    Array,
    Choice,
    Collection,
    Distribution,
    Entries,
    Extract,
    Family,
    Faulting,
    Interval,
    Mixture,
    Move,
    Pool,
    Residual,
    Row,
    Sheet,
    Slice,
    Symbol,
    Value,
    common_sort,
    first_faulting,
    known,
    masks_of,
    sort_of,
)
from mdpspec.check.unroll_budget import Budget
from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.ir.expressions import Expr, Lookup


def pool_of(items: Sequence[Value]) -> Pool:
    """Make a pool of the items, widened to their common sort."""
    pool = Pool(items)
    if pool.is_uniform or len(set(map(sort_of, items))) < 2:
        return pool
    sort = common_sort(items)
    return Pool([widen(item, sort) for item in items])


def branch(conditions: Sequence[Value], options: Sequence[Value]) -> Value:
    """Select the option of the first condition that holds. One extra, last option is used if none holds."""
    sort = common_sort(options)
    tests: list[Residual] = []
    live = []
    for condition, option in zip([*conditions, True], options, strict=True):
        if type(condition) is Residual:
            tests.append(condition)
            live.append(option)
        elif condition is not False:
            live.append(widen(option if condition is True else condition, sort))
            break
    if not tests or common_sort(live) is None:
        return live[0]
    if isinstance(sort, tuple):
        return tuple(branch(tests, [_part(option, place) for option in live]) for place in range(len(sort)))
    if sort not in SCALARS:
        return select(Pool(live), branch(tests, range(len(live))))

    def interleave(values: list[Expr]) -> list[Expr]:
        return [
            *(each for test, value in zip(tests, values, strict=False) for each in (test.expression, value)),
            values[-1],
        ]

    return combine("if", live, interleave)


def _part(value: Value, place: int) -> Value:
    return value if type(value) is Faulting else known(value, tuple)[place]


def select(pool: Pool, place: Value) -> Value:
    """Select the item at the index `place`, which must be in range wherever the result is used."""
    if type(place) is Faulting:
        return place
    if isinstance(place, int):
        return pool.items[place] if 0 <= place < len(pool) else UNKNOWN
    if pool.sort is None:
        return pool.items[0] if pool.items else UNKNOWN
    place = _clamp(known(place, Residual), len(pool))
    if pool.sort in SCALARS:
        return _select_scalar(pool, place)
    if isinstance(pool.sort, tuple):
        return tuple(select(pool.derive(_parts, part), place) for part in range(len(pool.sort)))
    if pool.sort == "row":
        sheet, places = pool.derive(_rows)
        return Row(sheet, select(places, place))
    if pool.sort == "action":
        return _select_action(pool, place)
    if pool.sort == "distribution":
        return _select_distribution(pool, place)
    return _select_collection(pool, place)


def _clamp(place: Residual, size: int) -> Residual:
    # Under a mask, the bounds of an index may exceed the range, although the index itself never does.
    above = calculate("max", [place, 0]) if place.expression.low < 0 else place
    return known(calculate("min", [above, size - 1]) if bounds_of(above)[1] >= size else above, Residual)


def _parts(pool: Pool, place: int) -> Pool:
    return Pool([_part(item, place) for item in pool.items])


def _rows(pool: Pool) -> tuple[Sheet, Pool]:
    sheets = {item.sheet for item in pool.items if type(item) is Row}
    if len(sheets) > 1:
        raise static_errors.mixed_collections("rows of different tables")
    return sheets.pop(), pool.map(Row, lambda row: row.place)


def _select_scalar(pool: Pool, place: Residual) -> Value:
    column = pool.derive(column_of)
    if column is None:
        return combine("pick", pool.items, lambda options: [place.expression, *options])
    settled = select(column.settled, place) if column.settled else None
    if column.usable:
        checked = provided(select(column.usable, place), place, [place], lambda at: _fault_of(pool.items[at]))
        place = known(checked, Residual)
    if column.stride:
        expression = expression_of(add([multiply([place, column.stride]), column.numbers[0].item()]))
    else:
        expression = Lookup(pool.sort == "real", column.low, column.high, column.numbers, place.expression)
    origin = Choice(pool.items, None, lambda others: select(Pool(others), place)) if pool.sort == "real" else None
    return Residual(pool.kind, expression, column.symbols, settled, origin)


def _fault_of(item: Value) -> Diagnostic:
    return known(item, Faulting).fault or runtime_errors.unreachable()


def _select_action(pool: Pool, place: Residual) -> Act:
    families = pool.derive(_by_action)
    return Act(
        tuple(
            Move(select(whens, place), model.action, tuple(select(each, place) for each in arguments), model.span)
            for model, whens, arguments in families
        )
    )


def _by_action(pool: Pool) -> list[tuple[Move, Pool, list[Pool]]]:
    """Regroup a pool of action values by action.

    For each action that some item may be, return a sample move, the condition under which each item is that action, and
    a pool for each of its arguments.
    """
    moves: dict[tuple[str, int], dict[int, Move]] = {}
    for place, item in enumerate(pool.items):
        seen: dict[str, int] = {}
        for move in item.moves if type(item) is Act else ():
            seen[move.action] = seen.get(move.action, -1) + 1
            moves.setdefault((move.action, seen[move.action]), {})[place] = move
    families = []
    for at in moves.values():
        model = next(iter(at.values()))
        whens = [
            at[place].when if place in at else first_faulting(item) or False for place, item in enumerate(pool.items)
        ]
        padded = [at.get(place, model).arguments for place in range(len(pool))]
        families.append((model, Pool(whens), [Pool(column) for column in zip(*padded, strict=True)]))
    return families


def _select_distribution(pool: Pool, place: Residual) -> Value:
    names = {item.name if type(item) is Distribution else "" for item in pool.items if type(item) is not Faulting}
    if len(names) > 1 or names & {"", "perturbed"}:  # The arguments of `perturbed` may be of different forms.
        return Mixture(pool.items, place)
    return Distribution(names.pop(), known(select(pool.derive(_arguments), place), tuple))


def _arguments(pool: Pool) -> Pool:
    return pool.map(Distribution, lambda distribution: distribution.arguments)


def _select_collection(pool: Pool, place: Residual) -> Collection:
    if ends := pool.derive(_ends):
        intervals = [item for item in pool.items if type(item) is Interval]
        low, high, by = known(select(ends, place), tuple)
        unit = all(interval.by == 1 for interval in intervals)
        return Interval(low, high, 1 if unit else by, intervals[0].span, intervals[0].budget)
    if arrays := pool.derive(_arrays):
        joined, offsets = arrays
        return Array(joined.name, joined.axes, joined.cells, select(offsets, place))
    family = pool.derive(_family)
    return Slice(family, place, select(family.starts, place), select(family.counts, place))


def _ends(pool: Pool) -> Pool | None:
    if any(type(item) not in (Interval, Faulting) for item in pool.items):
        return None
    return pool.map(Interval, lambda interval: (interval.low, interval.high, interval.by))


def _arrays(pool: Pool) -> tuple[Array, Pool] | None:
    """Concatenate state arrays that have the same indices, and return the result with the offset of each array in it.

    Return None if the items are not arrays.
    """
    arrays = [item for item in pool.items if type(item) is Array]
    if not arrays:
        return None
    shapes = {tuple(tuple(unroll(axis).keys.items) for axis in array.axes) for array in arrays}
    if len(shapes) > 1 or any(type(item) not in (Array, Faulting) for item in pool.items):
        raise static_errors.mixed_collections("a state array and a collection with other indices")
    parts = list(dict.fromkeys(array.cells for array in arrays))
    starts = dict(zip(parts, accumulate(map(len, parts), initial=0), strict=False))
    cells = Pool([cell for part in parts for cell in part.items])
    offsets = pool.map(Array, lambda array: add([array.offset, starts[array.cells]]))
    return Array(arrays[0].name, arrays[0].axes, cells), offsets


def _family(pool: Pool) -> Family:
    members = [unroll(item) if isinstance(item, Collection) else known(item, Faulting) for item in pool.items]
    present = [member for member in members if isinstance(member, Entries) and member.keys.items]
    if len({member.values is None for member in present}) > 1:
        raise static_errors.mixed_collections("a list and a map")
    flat = Entries(
        Pool([key for member in present for key in member.keys.items]),
        None
        if not present or present[0].values is None
        else Pool([value for member in present if member.values for value in member.values.items]),
        masks_of([mask for member in present for mask, _ in masked(member)]),
        present[0].span if present else None,
    )
    sizes = [len(member.keys) if isinstance(member, Entries) else 0 for member in members]
    starts, counts = (
        Pool([first_faulting(member) or number for member, number in zip(members, numbers, strict=False)])
        for numbers in (accumulate(sizes, initial=0), sizes)
    )
    return Family(members, flat, starts, counts)


def collection(value: Value, role: str, span: Span | None = None) -> Collection | Faulting:
    """Convert a value to a collection. A symbol becomes the list of its characters."""
    if isinstance(value, Collection | Faulting):
        return value
    if type(value) is tuple:
        return Entries(pool_of(value))
    if type(value) is Row:
        return collection(as_map(value), role, span)
    if sort_of(value) != "symbol":
        raise static_errors.wrong_sort(role, "collection", sort_of(value), span)
    if type(value) is Symbol:
        return _spelling(value)
    text = known(value, Residual)
    assert text.symbols is not None
    coded, runs = text.symbols.coded, text.symbols.spelt_runs
    low, high = max(int(text.expression.low), 0), min(int(text.expression.high), len(coded) - 1)
    if (low, high) not in runs:
        runs[low, high] = Pool([_spelling(symbol) for symbol in coded[low : high + 1]])
    return collection(select(runs[low, high], subtract(Residual("int", text.expression), low)), role, span)


def as_map(value: Value) -> Value:
    """Convert a table's row to a map from its headers to its cells. Any other value is returned as it is."""
    return select(value.sheet.rows, value.place) if type(value) is Row else value


def _spelling(text: Symbol) -> Entries:
    spellings = text.symbols.spellings
    if text not in spellings:
        spellings[text] = Entries(Pool([text.symbols[character] for character in text]))
    return spellings[text]


def count(entries: Collection) -> Value:
    """Count the positions in a collection, including those whose mask may be false."""
    if isinstance(entries, Entries):
        return len(entries.keys)
    if isinstance(entries, Slice):
        return entries.count
    if isinstance(entries, Array):
        return math.prod(known(count(axis), int) for axis in entries.axes)
    return integer_ranges.size_of(entries)


def key_at(entries: Collection, place: Value) -> Value:
    """Return the item that a loop over the collection gives at the index `place`. For a map, that is the key."""
    if isinstance(entries, Entries):
        return select(entries.keys, place)
    if isinstance(entries, Slice):
        return select(entries.family.flat.keys, add([entries.start, place]))
    if isinstance(entries, Array):
        return select(entries.cells, add([entries.offset, place]))
    return integer_ranges.member_at(entries, place)


def mask_at(entries: Collection, place: Value) -> Value:
    if isinstance(entries, Slice):
        return mask_at(entries.family.flat, add([entries.start, place]))
    return select(entries.masks, place) if isinstance(entries, Entries) and entries.masks else True


def has_masks(entries: Collection) -> bool:
    entries = entries.family.flat if isinstance(entries, Slice) else entries
    return isinstance(entries, Entries) and entries.masks is not None


def is_map(entries: Value) -> bool:
    entries = entries.family.flat if isinstance(entries, Slice) else entries
    return isinstance(entries, Entries) and entries.values is not None


def masked(entries: Entries) -> Iterator[tuple[Value, Value]]:
    """Yield `(mask, key)` for each entry."""
    return zip(entries.masks.items if entries.masks else repeat(True), entries.keys.items, strict=False)


def written_out(entries: Collection, budget: Budget, span: Span | None) -> Entries:
    """Unroll a collection, and charge the budget for one operation on each of its entries."""
    unrolled = unroll(entries)
    if not isinstance(entries, Interval | Extract):
        budget.charge(len(unrolled.keys), span)
    return unrolled


def unroll(entries: Collection) -> Entries:
    """List every entry that the collection may have, with masks for the entries that may be absent."""
    if isinstance(entries, Entries):
        return entries
    if isinstance(entries, Interval):
        return integer_ranges.unroll(entries)
    size = count(entries)
    places = range(int(bounds_of(size)[1]))
    keys = Pool([key_at(entries, place) for place in places])
    if isinstance(entries, Array):
        return Entries(keys)
    flat = entries.family.flat
    values = flat.values and Pool([select(flat.values, add([entries.start, place])) for place in places])
    masks = [all_of([at_most(place + 1, size), mask_at(entries, place)]) for place in places]
    return Entries(keys, values, masks_of(masks), flat.span)
