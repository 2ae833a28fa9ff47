"""Stores dense vectors over groups of states, with a table for comparing many of them with a belief at once.

The table only proposes a vector, so it is kept in single precision. Each block of the table has a row for each state
and a lane for each vector, which lets the processor work on many lanes together.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpspec.runtime.arrays import growing_zeros
from mdpspec.runtime.kernels import inline, unsigned
from mdpspec.tensors.graph import Floats, Indices, Offsets

Singles = NDArray[np.float32]
LANES = 64
ITEMS, DATA, BLOCKS, TABLE, CLOCK = range(5)  # places in `used`
HUGE = 1e30  # stands in for 1 / 0


class Shelf(NamedTuple):
    used: Offsets
    data: Floats
    at: Offsets  # (items,); where the item begins in `data`
    group: Indices  # (items,)
    lane: Offsets  # (items,); counted over all blocks, or -1 if it is not in the table
    table: Singles
    newest: Offsets  # (groups,); the group's latest block, or -1
    before: Offsets  # (blocks,); the earlier block of the same group, or -1
    block_at: Offsets  # (blocks,); where the block begins in `table`
    filled: Offsets  # (blocks,); the number of lanes in use
    changed: Offsets  # (blocks,); the clock when the last lane was filled
    item: Indices  # (lanes,)
    gain: Singles  # (lanes,); for a belief, how far its upper bound lies below the bound from the corners

    @staticmethod
    def with_room(groups: int, items: int, cells: int, members: int) -> Shelf:
        """Allocate an empty shelf, which takes memory only as it is filled.

        Each group gets an extra block, since it may leave most of its last block empty.
        """
        blocks = groups + items // LANES + 1
        return Shelf(
            np.zeros(CLOCK + 1, np.int64),
            growing_zeros(cells, np.float64),
            growing_zeros(items, np.int64),
            growing_zeros(items, np.int32),
            growing_zeros(items, np.int64),
            growing_zeros(cells + LANES * members, np.float32),
            np.full(groups, -1),
            growing_zeros(blocks, np.int64),
            growing_zeros(blocks, np.int64),
            growing_zeros(blocks, np.int64),
            growing_zeros(blocks, np.int64),
            growing_zeros(blocks * LANES, np.int32),
            growing_zeros(blocks * LANES, np.float32),
        )

    @property
    def size(self) -> int:
        return int(self.used[ITEMS])

    @property
    def bytes(self) -> int:
        return int(self.used @ [20, 8, 32 + 8 * LANES, 4, 0])

    def clear_table(self) -> None:
        self.newest[:], self.lane[: self.size], self.used[BLOCKS], self.used[TABLE] = -1, -1, 0, 0


@inline
def has_room(shelf: Shelf, size: int) -> bool:
    return shelf.used[ITEMS] < len(shelf.at) and shelf.used[DATA] + size <= len(shelf.data)


@inline
def new_item(shelf: Shelf, group: int, size: int) -> int:
    item = shelf.used[ITEMS]
    shelf.at[item], shelf.group[item], shelf.lane[item] = shelf.used[DATA], group, -1
    shelf.used[ITEMS] += 1
    shelf.used[DATA] += size
    return item


@inline
def cells_of(shelf: Shelf, item: int, size: int) -> slice:
    return slice(shelf.at[item], shelf.at[item] + size)


@inline
def put_in_table(shelf: Shelf, item: int, size: int) -> None:
    block = shelf.newest[shelf.group[item]]
    if block < 0 or shelf.filled[block] == LANES:
        earlier, block = block, shelf.used[BLOCKS]
        shelf.before[block], shelf.block_at[block], shelf.filled[block] = earlier, shelf.used[TABLE], 0
        shelf.newest[shelf.group[item]] = block
        shelf.used[BLOCKS] += 1
        shelf.used[TABLE] += size * LANES
    lane = shelf.filled[block]
    for state in range(size):
        cell = shelf.data[shelf.at[item] + state]
        # Tiny numbers would slow the processor down, so they are replaced by a small one that still shows the state to
        # be possible.
        shelf.table[shelf.block_at[block] + state * LANES + lane] = 1e-15 if 0 < abs(cell) < 1e-15 else cell
    shelf.used[CLOCK] += 1
    shelf.filled[block], shelf.changed[block] = lane + 1, shelf.used[CLOCK]
    shelf.item[block * LANES + lane], shelf.lane[item] = item, block * LANES + lane


@inline
def greatest_mean(shelf: Shelf, group: int, belief: Floats, mass: float, since: int, sums: Singles) -> int:
    """Return the vector with the greatest mean under `belief`, or -1 if there is none.

    Only the blocks that have changed after the clock showed `since` are searched.
    """
    best, most, block = -1, -np.inf, shelf.newest[group]
    while block >= 0 and shelf.changed[block] > since:
        lanes = (shelf.filled[block] + 31) // 32 * 32
        sums[:] = 0.0
        for state in range(len(belief)):
            if belief[state] > 1e-12 * mass:
                weight, row = np.float32(belief[state] / mass), shelf.table[shelf.block_at[block] + state * LANES :]
                for lane in range(lanes):
                    sums[unsigned(lane)] += weight * row[unsigned(lane)]
        for lane in range(shelf.filled[block]):
            if sums[lane] > most:
                best, most = shelf.item[block * LANES + lane], sums[lane]
        block = shelf.before[block]
    return best


@inline
def greatest_gain(shelf: Shelf, group: int, belief: Floats, mass: float, since: int, ratios: Singles) -> int:
    """Return the stored belief that lowers the upper bound of `belief` most, or -1 if there is none.

    A stored belief lowers the bound by its gain times the greatest multiple of it that fits under `belief`. Only the
    blocks that have changed after the clock showed `since` are searched.
    """
    best, most, block = -1, 0.0, shelf.newest[group]
    while block >= 0 and shelf.changed[block] > since:
        lanes = (shelf.filled[block] + 31) // 32 * 32
        ratios[:] = 0.0
        for state in range(len(belief)):
            inverse = np.float32(mass / belief[state] if belief[state] * HUGE > mass else HUGE)
            row = shelf.table[shelf.block_at[block] + state * LANES :]
            for lane in range(lanes):
                ratio, known = inverse * row[unsigned(lane)], ratios[unsigned(lane)]
                ratios[unsigned(lane)] = ratio if ratio > known else known
        for lane in range(shelf.filled[block]):
            if shelf.gain[block * LANES + lane] > most * ratios[lane]:
                best, most = shelf.item[block * LANES + lane], shelf.gain[block * LANES + lane] / ratios[lane]
        block = shelf.before[block]
    return best
