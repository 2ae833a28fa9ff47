"""Helpers that keep peak memory lower than NumPy's own arrays would."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

_LARGE, _HUGE_PAGE = 2**20, 2**21  # bytes
_FIRST = 2**18  # how many bytes at the front of a growing array lie in small pages
_SLICE = 2**15  # entries


def growing_zeros(count: int, kind: DTypeLike) -> np.ndarray:
    """Allocate zeros for an array that is filled from the front, and perhaps only partly.

    The memory goes back to the system as soon as the array is dropped. A page takes memory only once it is written, so
    the array begins with small pages and continues with huge ones, which fill faster. With 4 million states this saves
    7% of the peak. For other arrays it made no difference, up to 20 million states.
    """
    size = int(count) * np.dtype(kind).itemsize
    if size < _LARGE:
        return np.zeros(count, kind)
    skipped = _HUGE_PAGE - _FIRST
    try:
        memory = mmap.mmap(-1, -(-(skipped + size) // _HUGE_PAGE) * _HUGE_PAGE, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError from error
    end = (skipped + size + _HUGE_PAGE // 8) // _HUGE_PAGE * _HUGE_PAGE
    if end > _HUGE_PAGE:
        with suppress(AttributeError, OSError):  # not every system has huge pages
            memory.madvise(mmap.MADV_HUGEPAGE, _HUGE_PAGE, end - _HUGE_PAGE)
    return np.frombuffer(memory, kind, count, skipped)


def give_back() -> None:
    """Ask the C library to give the memory of freed small arrays back to the system, if it supports that."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def slices(count: int) -> Iterator[slice]:
    """Split `range(count)` into slices over which NumPy's temporaries are small enough to stay in the cache."""
    return (slice(begin, min(begin + _SLICE, count)) for begin in range(0, count, _SLICE))
