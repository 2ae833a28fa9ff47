"""Indexing, membership and length of collections."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from mdpspec.check.diagnose import band_errors, runtime_errors, static_errors, table_errors
from mdpspec.check.partial_eval import integer_ranges
from mdpspec.check.partial_eval.band_search import Banded, by_bands
from mdpspec.check.partial_eval.decimals import equal
from mdpspec.check.partial_eval.dynamic_select import (
    branch,
    collection,
    count,
    has_masks,
    is_map,
    key_at,
    masked,
    select,
    unroll,
)
from mdpspec.check.partial_eval.key_search import has_reals, is_searchable, search
from mdpspec.check.partial_eval.scalars import (
    add,
    after,
    all_of,
    any_of,
    at_most,
    bounds_of,
    compare,
    expect,
    expression_of,
    multiply,
    provided,
    running_totals,
    subtract,
    widen,
)
from mdpspec.check.partial_eval.values import (
    Array,
    Collection,
    Entries,
    Faulting,
    Interval,
    Pool,
    Residual,
    Row,
    Slice,
    Table,
    Value,
    comparable,
    first_faulting,
    is_constant,
    known,
    leaves,
    sort_of,
)
from mdpspec.diagnostics import Diagnostic, Span, SpecError

_FEW = 4  # Up to this many comparisons cost less than one search.


def length(entries: Collection) -> Value:
    return add([mask for mask, _ in masked(unroll(entries))]) if has_masks(entries) else count(entries)


def as_keys(entries: Collection | Faulting) -> Collection | Faulting:
    """Return the collection, or a fault if it is a map that repeats a key. Only a distribution may repeat one."""
    if not isinstance(entries, Entries) or entries.values is None or entries.masks or not entries.keys.constant:
        return entries
    keys = entries.keys
    if (place := keys.first_repeat) is None:
        return entries
    if entries.written:
        raise SpecError(runtime_errors.repeated_key(entries.written[place], keys.items[place]))
    return Faulting(runtime_errors.repeated_key(entries.span, keys.items[place]))


def contains(entries: Collection | Faulting, key: Value) -> Value:
    entries = as_keys(entries)
    if isinstance(entries, Faulting):
        return entries
    if faulting := first_faulting(*leaves(key)):
        return faulting
    if isinstance(entries, Table) and entries.values:
        entries = entries.sheet.keyed_for(key)
        entries, key = by_bands(entries, key) or (entries, key)
    if isinstance(entries, Interval):
        return integer_ranges.contains(entries, key)
    if isinstance(entries, Slice) and isinstance(entries.member, Residual):
        found = contains(_index_of(entries, key), (entries.member, key))
        return after(entries.start, found) if entries.family.faulty else found
    entries = unroll(entries)
    _check_key(entries.keys, key)
    if is_searchable(entries, key) and (len(entries.keys) > _FEW or is_constant(key) or has_reals(entries.keys)):
        return search(entries, key)[0]
    return any_of(_matches(entries, key))


def index(target: Value, keys: Sequence[Value], name: str, span: Span | None) -> Value:
    """Evaluate `target[keys]`. `name` is what messages call the target."""
    if faulting := first_faulting(target, *leaves(tuple(keys))):
        return faulting
    if isinstance(target, Array):
        target = narrow(target, keys, span)
        return target if target.axes else select(target.cells, target.offset)
    if type(target) is tuple and len(keys) == 1 and isinstance(keys[0], int):
        return select(Pool(target), _position(keys[0], len(target), name, span))
    if isinstance(target, Row) and len(keys) == 1:
        starts, cells = target.sheet.picked_by(keys[0])
        assert starts.values is not None
        word = partial(table_errors.no_such_header, span, target.sheet.path, target.sheet.header)
        return select(cells, add([select(starts.values, _place_of(starts, keys[0], keys[0], word)), target.place]))
    entries = collection(target, "what is indexed")
    if is_map(entries):
        return _value_of(entries, keys[0] if len(keys) == 1 else tuple(keys), name, span)
    item = _item_of(entries, expect(keys[0], "int", f"an index of {name}"), name, span)
    return index(item, keys[1:], name, span) if keys[1:] else item


def narrow(array: Array, keys: Sequence[Value], span: Span | None) -> Array:
    """Return the part of an array that `keys` select as its leading indices."""
    if len(keys) == 1 and type(keys[0]) is tuple:
        keys = keys[0]
    if len(keys) > len(array.axes):
        raise static_errors.index_count(array.name, len(array.axes), len(keys), span)
    if not count(array):
        return Array(
            array.name,
            array.axes[len(keys) :],
            array.cells,
            Faulting(runtime_errors.empty_indexed(span, f"`{array.name}`")),
        )
    for key in keys:
        place, rest = _place_on(array.axes[0], key, array.name, span), Array(array.name, array.axes[1:], array.cells)
        rest.offset = add([array.offset, multiply([place, count(rest)])])
        array = rest
    return array


def _place_on(axis: Interval | Entries, key: Value, name: str, span: Span | None) -> Value:
    if isinstance(axis, Entries):
        return _place_of(axis, key, key, partial(runtime_errors.no_such_cell, span, name, axis.keys.items))
    word = partial(runtime_errors.no_such_cell, span, name, integer_ranges.members_of(axis) or ())
    return integer_ranges.place_of(axis, expect(key, "int", f"an index of `{name}`"), word)


def _position(place: Value, size: Value, name: str, span: Span | None) -> Value:
    inside = all_of([at_most(0, place), at_most(place, subtract(size, 1))])
    within = (0, max(expression_of(size).high - 1, 0))
    place = widen(place, "int")
    return provided(inside, place, [place, size], partial(runtime_errors.no_such_index, span, name), within)


def _item_of(entries: Collection | Faulting, place: Value, name: str, span: Span | None) -> Value:
    if isinstance(entries, Faulting):
        return entries
    size = count(entries)
    if bounds_of(size)[1] < 1:
        return first_faulting(size) or Faulting(runtime_errors.empty_indexed(span, name))
    if not has_masks(entries):
        return key_at(entries, _position(place, size, name, span))
    entries = unroll(entries)
    masks = [mask for mask, _ in masked(entries)]
    *before, size = running_totals(masks)
    place = _position(place, size, name, span)
    hits = [all_of([mask, compare("eq", earlier, place)]) for mask, earlier in zip(masks, before, strict=True)]
    return select(entries.keys, after(place, branch(hits[:-1], range(len(masks)))))


def _value_of(source: Collection | Faulting, key: Value, name: str, span: Span | None) -> Value:
    source = as_keys(source)
    if isinstance(source, Faulting):
        return source
    sought = key
    key_names: Sequence[str] = ()
    if isinstance(source, Slice):
        member = after(source.start, source.member) if source.family.faulty else source.member
        entries, sought = _index_of(source, key), (member, key)
    elif isinstance(source, Table):
        entries, key_names = source.sheet.keyed_for(key), source.sheet.key_names
        if len(key_names) != (given := len(key) if type(key) is tuple else 1):
            raise static_errors.index_count(source.sheet.name, len(key_names), given, span, of_table=True)
        if banded := by_bands(entries, key):
            return _row_by_bands(banded, entries, key, name, span)
    else:
        entries = known(source, Entries)
    assert entries.values is not None
    word = partial(runtime_errors.no_such_key, span, name, key_names)
    return select(entries.values, _place_of(entries, sought, key, word))


def _row_by_bands(banded: Banded, table: Table, key: Value, name: str, span: Span | None) -> Value:
    assert banded.entries.values is not None
    in_gap = partial(band_errors.in_no_band, span, name, table)
    in_overlap = partial(band_errors.in_several_bands, span, name, table)
    return select(banded.entries.values, _place_of(banded.entries, banded.key, key, in_gap, in_overlap))


def _place_of(
    entries: Entries,
    key: Value,
    shown: Value,
    word: Callable[..., Diagnostic],
    word_repeat: Callable[..., Diagnostic] | None = None,
) -> Value:
    """Find the index of the one entry that has this key.

    `word` builds the fault for a missing key, and `word_repeat` the fault for a key that occurs several times.
    """
    word_repeat = word_repeat or partial(runtime_errors.repeated_key, entries.span)
    _check_key(entries.keys, key)
    size = len(entries.keys)
    if not size:
        return Faulting(word(shown) if is_constant(shown) else runtime_errors.empty_indexed(entries.span, "the map"))
    if is_searchable(entries, key):
        found, place = search(entries, key, checking=True)
        place = provided(found, place, [shown], word, (0, size - 1))
        once = entries.keys.first_repeat is None or select(entries.keys.derive(_unrepeated), place)
        return provided(once, place, [shown], word_repeat)
    matches = _matches(entries, key)
    hits = add(matches)

    def word_either(shown: Value, hits: int) -> Diagnostic:
        return word_repeat(shown) if hits else word(shown)

    return provided(compare("eq", hits, 1), branch(matches[:-1], range(size)), [shown, hits], word_either)


def _unrepeated(keys: Pool) -> Pool:
    repeated = {key for place, key in enumerate(keys.items) if keys.places[key] != place}
    return Pool([key not in repeated for key in keys.items])


def _check_key(keys: Pool, key: Value) -> None:
    if not comparable(sort_of(key), keys.sort):
        raise static_errors.wrong_key(sort_of(key), keys.sort)


def _matches(entries: Entries, key: Value) -> list[Value]:
    return [all_of([mask, equal(key, each)]) for mask, each in masked(entries)]


def _index_of(entries: Slice, key: Value) -> Entries:
    _check_key(entries.family.flat.keys, key)
    return entries.family.index
