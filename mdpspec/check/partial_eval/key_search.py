"""Finds a key among constant keys without testing each one. A real matches the nearest key, up to rounding."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from typing import Any, cast

from mdpspec.check.partial_eval.constant_arrays import column_of
from mdpspec.check.partial_eval.decimals import whole_if_near
from mdpspec.check.partial_eval.dynamic_select import select
from mdpspec.check.partial_eval.scalars import all_of, at_most, compare, expression_of, subtract
from mdpspec.check.partial_eval.values import (
    SCALARS,
    Entries,
    Pool,
    Residual,
    Symbol,
    Value,
    is_constant,
    leaves,
    sort_of,
    sorts_in,
)
from mdpspec.ir.expressions import Expr, Find, Snap
from mdpspec.tensors.names import Variable


def is_searchable(entries: Entries, key: Value) -> bool:
    keys = entries.keys
    if not keys.constant or (entries.masks and keys.first_repeat is not None):
        return False
    sorts = zip(sorts_in(keys.sort), sorts_in(sort_of(key)), strict=False)
    return is_constant(key) or all(held == "real" or sought != "real" for held, sought in sorts)


def has_reals(keys: Pool) -> bool:
    return "real" in sorts_in(keys.sort)


def search(entries: Entries, key: Value, checking: bool = False) -> tuple[Value, Value]:
    """Look up a key among constant keys.

    Return whether it is present, and its index if so. With `checking`, the test of presence may leave out comparisons
    that the key's bounds already guarantee.
    """
    keys = entries.keys
    if "real" in sorts_in(sort_of(key)):
        key = _rounded_where_whole(key, iter(keys.derive(_grids)))
    found: Value
    place: Value
    if is_constant(key):
        known = _constant_place(keys, key)
        found, place = known is not None, known or 0
    elif keys.sort == "real":
        rank = Residual("int", _scalars(keys, key)[0])
        found, place = compare("le", 0, rank), select(keys.derive(_places_by_rank), rank)
    elif keys.sort in SCALARS and (column := keys.derive(column_of)) and column.stride == 1:
        code = Residual("int", expression_of(key))
        order = at_most if checking else partial(compare, "le")
        found, place = all_of([order(column.low, code), order(code, column.high)]), subtract(code, column.low)
    else:
        place = Residual("int", Find(False, -1, len(keys) - 1, keys.derive(_coded_places), _scalars(keys, key)))
        found = compare("le", 0, place)
    return all_of([found, select(entries.masks, place)]) if entries.masks else found, place


def _rounded_where_whole(key: Value, grids: Iterator[Variable | None]) -> Value:
    """Snap a real in a key to a whole number if the keys that it is sought among are integers, or a lone 0.

    Such keys give no gap from which to derive a tolerance, so the real's own rounding error decides.
    """
    if type(key) is tuple:
        return tuple([_rounded_where_whole(part, grids) for part in key])
    grid = next(grids, None)
    return whole_if_near(key) if grid is None or grid.points == [0.0] else key


def _constant_place(keys: Pool, key: Value) -> int | None:
    if key in keys.places or not has_reals(keys):
        return keys.places.get(key)
    return keys.derive(_coded_places).get(_code(keys.derive(_grids), key))


def _grids(keys: Pool) -> list[Variable | None]:
    """Return, for each scalar of a key, the grid of values that it takes if it is a real, and otherwise None."""
    sorts = sorts_in(keys.sort)
    if "real" not in sorts:
        return [None] * len(sorts)
    columns: Any = zip(*map(leaves, keys.places), strict=True)
    return [
        Variable("key", "real", tuple({float(each) for each in column if math.isfinite(each)} or {0.0}))
        if sort == "real"
        else None
        for sort, column in zip(sorts, columns, strict=True)
    ]


def _scalars(keys: Pool, key: Value) -> tuple[Expr, ...]:
    """Encode a key as integer expressions, with each real replaced by its rank in its grid."""
    return tuple(
        Snap(False, -1, grid.size - 1, grid, expression_of(part, real=True)) if grid else expression_of(part)
        for grid, part in zip(keys.derive(_grids), leaves(key), strict=True)
    )


def _code(grids: list[Variable | None], key: Any) -> tuple[int, ...]:
    """Encode a constant key as integers, in the same way as `_scalars`."""
    parts: Any = leaves(key)
    return tuple(
        _rank(grid, part) if grid else part.code if type(part) is Symbol else part
        for grid, part in zip(grids, parts, strict=True)
    )


def _rank(grid: Variable, value: float) -> int:
    point = grid.snap(value)
    return -1 if point is None else bisect_left(grid.points, point)


def _coded_places(keys: Pool) -> dict[tuple[int, ...], int]:
    if keys.parts and all(part.types == {int} for part in keys.parts):
        return cast(dict[tuple[int, ...], int], keys.places)
    grids = keys.derive(_grids)
    return {tuple(map(int, _code(grids, key))): place for key, place in keys.places.items()}


def _places_by_rank(keys: Pool) -> Pool:
    (grid,) = keys.derive(_grids)
    assert grid is not None
    return Pool([keys.places.get(point, 0) for point in grid.points])
