"""Numbers keys in the order in which they are first seen, by open addressing."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.runtime import arrays
from mdpspec.runtime.kernels import Matrix, inline, kernel, prefetch, unsigned
from mdpspec.tensors.graph import Indices, Offsets
from mdpspec.tensors.packing import Keys

MOST = 2**31 - 2**20  # the limit on the count of anything that is numbered in 32 bits

# How a key's number is found: by hashing the key, by using the key as the slot's index, or as the key itself.
HASHED, DIRECT, IDENTITY = range(3)

Counter = Offsets  # one entry, which a kernel can change


class Table(NamedTuple):
    keys: Matrix[np.int64]  # (room, words)
    size: Counter
    # Each slot holds 0 if it is empty, and otherwise a key's number plus 1. A hashed table keeps part of the hash in
    # the slot's upper bits, which avoids most reads of keys.
    slots: Indices
    origin: Indices  # (room,) in a search that is traced: the state's choice that first led to the key
    lookup: int
    grows: bool

    @property
    def found(self) -> Keys:
        return self.keys[: self.size[0]].view(np.uint64)


def counter(value: int = 0) -> Counter:
    return np.full(1, value, np.int64)


def empty_table(words: int) -> Table:
    none = np.zeros(0, np.int32)
    return Table(np.zeros((0, words), np.int64), counter(), none, none, HASHED, grows=True)


def fixed_table(keys: Keys, box: int, direct_slots: int) -> Table:
    """Build a table that never grows, from sorted keys that include every key that will be looked up."""
    table = empty_table(0)._replace(keys=keys.view(np.int64), size=counter(len(keys)), lookup=IDENTITY, grows=False)
    return table if len(keys) == box else _indexed(table, box, direct_slots)


def with_room(table: Table, needed: int, box: int | None, direct_slots: int, traced: bool) -> Table:
    """Return the table, enlarged if `needed` more keys would not fit. `box` bounds the keys if they have one word."""
    size, (room, words) = int(table.size[0]), table.keys.shape
    if size + needed <= room or not table.grows:
        return table
    # Every page of a hash table gets written, so it grows in small steps and is filled to 3/4.
    slots = 1 << ((size + needed) * (8 if size < 2**16 else 4) // 3).bit_length()
    room = min(slots * 3 // 4, MOST)
    keys = arrays.growing_zeros(room * words, np.int64).reshape(room, words)
    keys[:size] = table.keys[:size]
    origin = np.zeros(room * traced, np.int32)
    origin[: len(table.origin)] = table.origin
    table = table._replace(keys=keys, origin=origin)
    return table if table.lookup == DIRECT else _indexed(table, box, direct_slots)


def _indexed(table: Table, box: int | None, direct_slots: int) -> Table:
    room = len(table.keys)
    if box is not None and box <= min(MOST, room * direct_slots):
        table = table._replace(slots=np.zeros(box, np.int32), lookup=DIRECT)
    else:
        slots = np.zeros(min(1 << (room * 5 // 4).bit_length(), 2**31), np.int32)
        table = table._replace(slots=slots, lookup=HASHED)
    _fill_slots(table, table.keys.reshape(-1))
    return table


@kernel
def _fill_slots(table: Table, words: Offsets) -> None:
    """Enter every key of the table into its slots. `words` has the keys as one flat array."""
    size, width = table.size[0], table.keys.shape[1]
    for number in range(size):
        prefetch_slot(table, words, min(number + 16, size - 1) * width)
        _, slot, tag = _probe(table, words, number * width)
        table.slots[slot] = tag + number + 1


def insert_all(table: Table, keys: Keys) -> Indices:
    """Insert the keys, and return their numbers. The caller must have made room for them."""
    numbers = np.empty(len(keys), np.int32)
    _insert_all(table, keys.view(np.int64).reshape(-1), numbers)
    return numbers


@kernel
def _insert_all(table: Table, words: Offsets, numbers: Indices) -> None:
    for index in range(len(numbers)):
        numbers[index] = insert(table, words, index * table.keys.shape[1], 0)


@inline
def mix(mixed: int, word: int) -> int:
    product = (mixed ^ word) * 6364136223846793005
    return product ^ (product >> 32)


@inline
def _hash(table: Table, words: Offsets, at: int) -> int:
    mixed = 0
    for index in range(table.keys.shape[1]):
        mixed = mix(mixed, words[unsigned(at + index)])
    return mix(mixed, 0) & 0x7FFFFFFF


@inline
def _holds(table: Table, number: int, words: Offsets, at: int) -> bool:
    index, width = 0, table.keys.shape[1]
    while index < width and table.keys[unsigned(number), index] == words[unsigned(at + index)]:
        index += 1
    return index == width


@inline
def _probe(table: Table, words: Offsets, at: int) -> tuple[int, int, int]:
    """Look up the key at `words[at:]`. Return its number or -1, its slot, and the hash bits that the slot keeps."""
    slots = table.slots
    if table.lookup == DIRECT:
        slot = unsigned(words[unsigned(at)])
        return slots[slot] - 1, slot, 0
    mask = len(slots) - 1
    mixed = _hash(table, words, at)
    slot = unsigned(mixed & mask)
    tag = mixed & ~mask
    while slots[slot]:
        number = (slots[slot] & mask) - 1
        if slots[slot] & ~mask == tag and _holds(table, number, words, at):
            return number, slot, tag
        slot = unsigned((slot + 1) & mask)
    return -1, slot, tag


@inline
def prefetch_slot(table: Table, words: Offsets, at: int) -> None:
    prefetch(table.slots, words[at] if table.lookup == DIRECT else _hash(table, words, at) & (len(table.slots) - 1))


@inline
def insert(table: Table, words: Offsets, at: int, origin: int) -> int:
    """Return the number of the key at `words[at:]`, adding it if it is new. The caller must have made room."""
    if table.lookup == IDENTITY:
        return words[unsigned(at)]
    number, slot, tag = _probe(table, words, at)
    if number < 0:
        number = table.size[0]
        table.size[0] += 1
        for index in range(table.keys.shape[1]):
            table.keys[number, index] = words[at + index]
        if len(table.origin):
            table.origin[number] = origin
        table.slots[slot] = tag + number + 1
    return number
