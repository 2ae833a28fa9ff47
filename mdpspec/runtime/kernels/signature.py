"""What a kernel takes, read from its annotations, and its arguments as 64-bit words.

| Annotation | Its words |
|---|---|
| `int`, `float`, `bool` | The argument, converted to that type. |
| `NDArray[np.int32]` (one axis), `Matrix[np.float64]` (two) | The address of the fields in NumPy's C struct. |
| `Callable[[int, int], int]` | The address of a ctypes function over 64-bit integers. |
| A `NamedTuple` or `tuple[...]` of these | Those of each field. |

Arrays are taken to be contiguous. A union of arrays stands for one copy of the kernel for each.
"""

from __future__ import annotations

import ctypes
import operator
import struct
from collections.abc import Callable, Iterator
from itertools import product
from types import UnionType
from typing import Any, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

Scalar = TypeVar("Scalar", bound=np.generic)
Matrix = np.ndarray[tuple[int, int], np.dtype[Scalar]]

_WORD = struct.Struct("q")
_REAL = struct.Struct("d")


class ArrayKind(NamedTuple):
    dtype: np.dtype
    axes: int
    is_contiguous: bool = True


class FunctionKind(NamedTuple):
    parameters: int


Kinds = tuple[ArrayKind | FunctionKind, ...]  # the kinds of a call's arrays and functions, in order


class Pointer(NamedTuple):
    """An array or a function.

    Unlike a number, it cannot be converted, so the machine code depends on what is passed.
    """

    declared: Kinds


class Record(NamedTuple):
    python_class: type
    fields: tuple[Layout, ...]


Layout = type | Pointer | Record


class Variant(NamedTuple):
    """What one piece of machine code is made from. Each pointer of the layout has one kind."""

    function: Callable[..., Any]
    layout: Record


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        hints = get_type_hints(function)
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        self._layout = Record(tuple, tuple(_layout_of(hints[name]) for name in names))

    def declared_kinds(self) -> list[Kinds]:
        """List each combination of argument kinds that the annotations allow."""
        return list(product(*(pointer.declared for pointer in _pointers(self._layout))))

    def variant(self, kinds: Kinds) -> Variant:
        return Variant(self._function, _narrowed(self._layout, iter(kinds)))

    def marshal(self, arguments: tuple[Any, ...]) -> tuple[Kinds, list[int]]:
        kinds: list[Any] = []
        words: list[int] = []
        _marshal(self._layout, arguments, kinds, words)
        return tuple(kinds), words


def _layout_of(annotation: Any) -> Layout:
    if annotation in (int, float, bool):
        return annotation
    if get_origin(annotation) is tuple:
        return Record(tuple, tuple(map(_layout_of, get_args(annotation))))
    if hasattr(annotation, "_fields"):
        return Record(annotation, tuple(map(_layout_of, get_type_hints(annotation).values())))
    return Pointer(tuple(_kinds_of(annotation)))


def _kinds_of(annotation: Any) -> Iterator[ArrayKind | FunctionKind]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        for member in arguments:
            yield from _kinds_of(member)
    elif origin is Callable and isinstance(arguments[0], list):
        yield FunctionKind(len(arguments[0]))
    elif origin is np.ndarray:
        shape, dtype = arguments
        yield ArrayKind(np.dtype(get_args(dtype)[0]), 2 if shape == tuple[int, int] else 1)
    elif hasattr(origin, "__value__"):  # `NDArray`, where NumPy declares it with a `type` statement
        yield from _kinds_of(origin.__value__[arguments])


def _pointers(record: Record) -> Iterator[Pointer]:
    for field in record.fields:
        if isinstance(field, Record):
            yield from _pointers(field)
        elif isinstance(field, Pointer):
            yield field


def _marshal(record: Record, values: tuple[Any, ...], kinds: list[Any], words: list[int]) -> None:
    for field, value in zip(record.fields, values, strict=True):
        if field is int:
            words.append(operator.index(value))
        elif field is float:
            words += _WORD.unpack(_REAL.pack(value))
        elif field is bool:
            words.append(1 if value else 0)
        elif isinstance(field, Record):
            _marshal(field, value, kinds, words)
        elif isinstance(value, np.ndarray):
            kinds.append((value.dtype, value.ndim, value.flags.c_contiguous))  # equals an `ArrayKind`, and is quicker
            words.append(id(value) + object.__basicsize__)
        else:
            kinds.append((len(value.argtypes),))
            words.append(ctypes.cast(value, ctypes.c_void_p).value or 0)


def _narrowed(record: Record, kinds: Iterator[tuple[Any, ...]]) -> Record:
    fields: list[Layout] = []
    for field in record.fields:
        if isinstance(field, Record):
            fields.append(_narrowed(field, kinds))
        elif isinstance(field, Pointer):
            kind = next(kinds)
            fields.append(Pointer((FunctionKind(*kind) if len(kind) == 1 else ArrayKind(*kind),)))
        else:
            fields.append(field)
    return Record(record.python_class, tuple(fields))
