"""Lets a number find the row of a table whose key is a band, such as `60-64`.

The ends of a column's bands cut the number line into segments. Each row is listed once for each segment that its band
covers, and a number is replaced by its segment, so that an ordinary search does the rest. A gap between bands then
becomes a missing key, and an overlap becomes a repeated key. Rows that differ in their other keys may have different
bands.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from mdpspec.check.bands import Cut, bands_among, resembles_a_band
from mdpspec.check.diagnose import band_errors
from mdpspec.check.partial_eval.decimals import relate
from mdpspec.check.partial_eval.dynamic_select import select
from mdpspec.check.partial_eval.scalars import add, bounds_of, calculate, subtract
from mdpspec.check.partial_eval.values import Entries, Pool, Symbol, Table, Value, is_constant, known, sort_of

# For up to this many integers the segments are tabulated, which saves a comparison for each cut.
_MOST_TABULATED = 10_000


class Banded(NamedTuple):
    entries: Entries  # the rows, keyed by their segments
    key: Value


class _Segments(NamedTuple):
    cuts: list[Cut]  # in increasing order; segment `s` lies above the first `s` cuts
    covered: dict[str, range]  # the segments that each band covers, by its label


def by_bands(table: Table, key: Value) -> Banded | None:
    """Rewrite a table and a key in terms of segments, or return None if the key has no number for a column of bands."""
    columns, parts = table.keys.parts or [table.keys], list(key if type(key) is tuple else [key])
    if len(parts) != len(columns):
        return None
    banded, mark = [], table.sheet.usual_mark
    for place, (column, part) in enumerate(zip(columns, parts, strict=True)):
        if column.types != {Symbol} or sort_of(part) not in ("int", "real"):
            continue
        if column.derive(_segments, mark).covered:
            parts[place] = _segment_of(part, column.derive(_segments, mark).cuts)
            banded.append(place)
        elif any(map(resembles_a_band, column.all_of(Symbol))):
            raise band_errors.unreadable_bands(sort_of(part), table, table.sheet.key_names[place])
    if not banded:
        return None
    entries = table.keys.derive(_by_segments, table.values, mark, *banded)
    return Banded(entries, tuple(parts) if parts[1:] else parts[0])


def _segments(column: Pool, usual_mark: str | None) -> _Segments:
    bands = bands_among(dict.fromkeys(column.all_of(Symbol)), usual_mark)
    cuts = sorted({cut for band in bands.values() for cut in band})
    covered = {
        label: range(bisect_left(cuts, band.low) + 1, bisect_left(cuts, band.high) + 1) for label, band in bands.items()
    }
    return _Segments(cuts, covered)


def _by_segments(keys: Pool, rows: Pool, usual_mark: str | None, *banded: int) -> Entries:
    covered = {place: (keys.parts or [keys])[place].derive(_segments, usual_mark).covered for place in banded}
    new_keys: list[Value] = []
    new_rows = []
    for key, row in zip(keys.items, rows.items, strict=True):
        parts: list[Sequence[Value]] = [
            covered[place].get(known(part, Symbol), ()) if place in covered else [part]
            for place, part in enumerate(key if type(key) is tuple else [key])
        ]
        for each in product(*parts):
            new_keys.append(each if each[1:] else each[0])
            new_rows.append(row)
    return Entries(Pool(new_keys), Pool(new_rows))


def _segment_of(number: Value, cuts: Sequence[Cut]) -> Value:
    if is_constant(number):
        return bisect_left(cuts, True, key=lambda cut: not _is_past(number, cut))
    if sort_of(number) == "int":
        # All integers beyond the outermost cuts share a segment.
        ends = [cut.number for cut in cuts if math.isfinite(cut.number)] or [0.0]
        low, high = (int(min(max(end, ends[0] - 2), ends[-1] + 2)) for end in bounds_of(number))
        if high - low < _MOST_TABULATED and max(-low, high) < 2**53:
            segments = Pool([bisect_left(cuts, Cut(each, True)) for each in range(low, high + 1)])
            return select(segments, subtract(calculate("min", [calculate("max", [number, low]), high]), low))
    return add([_is_past(number, cut) for cut in cuts])


def _is_past(number: Value, cut: Cut) -> Value:
    return relate("lt" if cut.is_above else "le", cut.number, number)
