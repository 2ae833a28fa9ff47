"""Helpers for whole arrays: listing their indices, and splitting a collection into a value for each cell."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

from mdpspec.check.diagnose import static_errors
from mdpspec.check.partial_eval.dynamic_select import count, has_masks, is_map, key_at, unroll
from mdpspec.check.partial_eval.indexing import index
from mdpspec.check.partial_eval.scalars import bounds_of
from mdpspec.check.partial_eval.values import Array, Axis, Collection, Faulting, Value, known, sort_of
from mdpspec.diagnostics import Span
from mdpspec.tensors import names


def size_of(axes: Sequence[Axis]) -> int:
    return prod(int(bounds_of(count(axis))[1]) for axis in axes)


def indices_of(axes: Sequence[Axis]) -> Iterator[tuple[Value, ...]]:
    """Yield the indices of each cell of an array, in order."""
    return product(*(unroll(axis).keys.items for axis in axes)) if size_of(axes) else iter(())


def cell_names(name: str, axes: Sequence[Axis]) -> list[str]:
    """Name each cell of an array, as in `board[0,2]`. With no axes, there is one cell, which has the plain name."""
    return [f"{name}[{','.join(map(names.show, each))}]" for each in indices_of(axes)] if axes else [name]


def array_shape(axes: Sequence[Axis], cells: Iterator[names.Shape]) -> names.Shape:
    """Nest the shapes of the cells to give the shape of the whole array."""
    if not axes:
        return next(cells)
    return names.Array([array_shape(axes[1:], cells) for _ in range(size_of(axes[:1]))])


def fixed_length(value: Value) -> int | None:
    """Return the length of a tuple, list or array if it is the same in every state, and otherwise None."""
    if isinstance(value, tuple):
        return len(value)
    if not isinstance(value, Collection) or is_map(value) or has_masks(value):
        return None
    fewest, most = bounds_of(count(value))
    return int(most) if fewest == most else None


def spread(value: Value, size: int) -> Sequence[Value] | None:
    """Return the items of a value that has exactly `size` of them, and otherwise None."""
    if isinstance(value, Faulting):
        return [value] * size
    if fixed_length(value) != size:
        return None
    return [key_at(value, place) for place in range(size)] if isinstance(value, Collection) else known(value, tuple)


def cells_of(value: Value, axes: Sequence[Axis], name: str, span: Span | None) -> Sequence[Value]:
    """Split a value into one value for each cell of an array.

    A map, or an array with the same indices, is matched to the cells by key. Anything else is matched in order.
    """
    if not axes:
        return [value]
    rows: Sequence[Value] | None
    if is_map(value) or (isinstance(value, Array) and _has_same_indices(value.axes[0], axes[0])):
        rows = [index(value, key, f"the value given for `{name}`", span) for key in indices_of(axes[:1])]
    else:
        rows = spread(value, size_of(axes[:1]))
    if rows is not None and (not axes[1:] or all(sort_of(row) in ("collection", None) for row in rows)):
        return [cell for row in rows for cell in cells_of(row, axes[1:], name, span)]
    cells = spread(value, size_of(axes))
    if cells is None:
        raise static_errors.wrong_cells(name, size_of(axes), sort_of(value), fixed_length(value), span)
    return cells


def _has_same_indices(one: Axis, other: Axis) -> bool:
    return set(indices_of([one])) == set(indices_of([other]))
