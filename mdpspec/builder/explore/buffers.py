"""The growable arrays that the search writes to. Each has spare capacity, and a counter says how much is in use.

Until the search is over, a target is a state's number in order of discovery, `ENDED`, or `FIRST_NODE - j` for draw node
`j`. Row `-1 - j` means the shared row that node `j` stands for. Every choice that has only one target uses row 0, and
has that target as its base.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mdpspec.builder.explore.hash_table import MOST, Counter, Table, counter
from mdpspec.runtime import arrays
from mdpspec.runtime.kernels import Matrix
from mdpspec.tensors.csr import SparseRows
from mdpspec.tensors.graph import Floats, Indices, Offsets

ENDED, FIRST_NODE = -1, -2


class Choices(NamedTuple):
    row: Indices
    base: Indices
    label: Indices
    rewards: Matrix[np.float64]  # (reward structures, room)


class Counters(NamedTuple):
    states_expanded: Counter
    nodes_expanded: Counter
    choices: Counter  # counts the states' choices; a draw node's one choice has the node's number
    rows: Counter
    entries: Counter
    needed: Counter  # the capacity that the search needed when it last stopped for lack of space


class Store(NamedTuple):
    """The graph so far."""

    states: Table
    nodes: Table
    labels: Table
    first: Indices  # each state's first choice
    choices: Choices
    node_choices: Choices
    rows: SparseRows
    counters: Counters


class Sizes(NamedTuple):
    states: int
    states_expanded: int
    nodes: int
    choices: int
    rows: int
    entries: int

    @property
    def graph_bytes(self) -> int:
        """The estimated size of the graph, assuming one reward for each choice."""
        return 20 * (self.choices + 2 * self.nodes) + 8 * self.rows + 12 * self.entries


class Batch(NamedTuple):
    """Successors that wait to be inserted, as generated code wrote them."""

    words: Offsets
    reals: Floats  # `words`, viewed as doubles
    ends: Offsets  # the successors of node `begin + i` are `words[ends[i]:ends[i + 1]]`
    of_states: Counter  # 1 if the batch expands states, and 0 if it expands draw nodes
    begin: Counter
    end: Counter


class Frontier(NamedTuple):
    batch: Batch
    seen: Offsets  # a hash table of the current row's entries, for merging those with the same target
    depth: Counter
    depth_end: Counter  # the first state of the next depth


def empty_store(states: Table, nodes: Table, labels: Table, reward_structures: int) -> Store:
    none = np.zeros(0, np.int32)
    choices = Choices(none, none, none, np.zeros((reward_structures, 0)))
    rows = SparseRows(np.array([0, 1], np.int64), np.zeros(1, np.int32), np.ones(1))
    counters = Counters(counter(), counter(), counter(), rows=counter(1), entries=counter(1), needed=counter())
    return Store(states, nodes, labels, np.zeros(1, np.int32), choices, choices, rows, counters)


def empty_batch(room: int) -> Batch:
    words = np.zeros(room, np.int64)
    return Batch(words, words.view(np.float64), np.zeros(room // 4, np.int64), counter(), counter(), counter())


def sizes_of(store: Store) -> Sizes:
    counters = store.counters
    cells = store.states.size, counters.states_expanded, store.nodes.size, counters.choices, counters.rows
    return Sizes(*(cell.item() for cell in (*cells, counters.entries)))


def first_rows(rows: SparseRows, count: int) -> SparseRows:
    entries = rows.starts[count]
    return SparseRows(rows.starts[: count + 1], rows.column[:entries], rows.weight[:entries])


def with_room(store: Store, more_choices: int, more_rows: int, more_entries: int) -> Store:
    """Resize the arrays to match the key tables, and to fit the given numbers of extra choices, rows and entries."""
    sizes, (starts, column, weight) = sizes_of(store), store.rows

    def room(used: int, needed: int, length: int, most: int = MOST) -> int:
        """Choose a new capacity. Unwritten pages take no memory, so it is better to grow by a lot than often."""
        if used + needed <= length:
            return length
        expected = 0
        if not store.states.grows and sizes.states_expanded > 256:
            expected = min(used * sizes.states // sizes.states_expanded * 5 // 4, 256 * used)
        growth = 16 if used < 2**22 else 4 if used < 2**25 else 2
        return min(max(expected, growth * used + 2 * needed), most)

    choices = room(sizes.choices, more_choices, len(store.choices.row))
    entries = room(sizes.entries, more_entries, len(column), most=2**62)
    return store._replace(
        first=_longer(store.first, len(store.states.keys) + 1, sizes.states_expanded + 1),
        choices=Choices(*(_longer(each, choices, sizes.choices) for each in store.choices)),
        node_choices=Choices(*(_longer(each, len(store.nodes.keys), sizes.nodes) for each in store.node_choices)),
        rows=SparseRows(
            _longer(starts, room(sizes.rows, more_rows, len(starts) - 1) + 1, sizes.rows + 1),
            _longer(column, entries, sizes.entries),
            _longer(weight, entries, sizes.entries),
        ),
    )


def _longer(array: np.ndarray, room: int, used: int) -> np.ndarray:
    if array.shape[-1] == room:
        return array
    shape = *array.shape[:-1], room
    longer = arrays.growing_zeros(math.prod(shape), array.dtype).reshape(shape)
    kept = array[..., :used]
    longer[..., : kept.shape[-1]] = kept
    return longer
