"""Rows of digits, packed into 64-bit words that sort as the rows do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]  # (rows, words)

WORD = 2**64
# Up to this size, a key is the row's rank among all possible rows. Above it, each digit takes a whole number of bits,
# which is faster to unpack.
SMALL_BOX = 2**31


@dataclass(frozen=True)
class Digit:
    word: int
    stride: int
    radix: int


@dataclass(frozen=True)
class Packing:
    digits: tuple[Digit, ...]
    words: int
    box: int  # the number of possible rows

    @staticmethod
    def of(sizes: Sequence[int]) -> Packing:
        box = math.prod(sizes)
        radices = sizes if box <= SMALL_BOX else [1 << (size - 1).bit_length() for size in sizes]
        backwards, word, stride = [], 0, 1
        for radix in reversed(radices):
            if stride * radix > WORD:
                word, stride = word + 1, 1
            backwards.append((word, stride if radix > 1 else 1, radix))
            stride *= radix
        return Packing(tuple(Digit(word - w, s, r) for w, s, r in reversed(backwards)), word + 1, box)

    def unpack(self, keys: Keys, place: int) -> NDArray[np.uint64]:
        digit = self.digits[place]
        shifted = keys[:, digit.word] // np.uint64(digit.stride)
        return shifted % np.uint64(digit.radix) if digit.radix < WORD else shifted

    def pack(self, columns: Sequence[np.ndarray], rows: int) -> Keys:
        keys = np.zeros((rows, self.words), np.uint64)
        for digit, column in zip(self.digits, columns, strict=True):
            keys[:, digit.word] += column.astype(np.uint64) * np.uint64(digit.stride)
        return keys


def sortable(keys: Keys) -> np.ndarray:
    """Return a one-dimensional array with one item for each key, which sorts as the keys do."""
    if keys.shape[1] == 1:
        return keys[:, 0]
    return np.ascontiguousarray(keys.astype(">u8")).view(f"S{8 * keys.shape[1]}")[:, 0]
