"""The breadth-first search, which calls generated code and inserts the successors that it lists."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpspec.builder.codegen.successor_buffer import HEADER, NO_ROOM, TO_SHARED_ROW, TO_STATES
from mdpspec.builder.explore.buffers import ENDED, FIRST_NODE, Batch, Choices, Frontier, Store
from mdpspec.builder.explore.hash_table import IDENTITY, insert, mix, prefetch_slot
from mdpspec.runtime.kernels import inline, kernel, unsigned
from mdpspec.tensors.csr import SparseRows
from mdpspec.tensors.graph import Offsets

# The search's own reasons for returning. It may also return a status of the generated code.
FULL, PAUSED, DONE = range(NO_ROOM - 1, NO_ROOM - 4, -1)

_CACHED_SLOTS = 2**17

Expand = Callable[[int, int, int, int], int]


class Expanders(NamedTuple):
    state: Expand
    node: Expand


class Budget(NamedTuple):
    depth: int  # states this many steps from the start are not expanded; -1 for no limit
    words: int  # the search pauses once it has inserted about this many words
    waiting: int  # it also pauses if this many nodes are waiting beyond the current batch


@kernel
def search(expanders: Expanders, store: Store, frontier: Frontier, budget: Budget) -> int:
    """Expands the states one depth at a time, each depth followed by all its draw nodes."""
    counters, batch = store.counters, frontier.batch
    words_left = budget.words
    while _insert_batch(store, frontier):
        if words_left <= 0:
            return PAUSED
        states_expanded, nodes_expanded = counters.states_expanded[0], counters.nodes_expanded[0]
        if states_expanded == frontier.depth_end[0] and nodes_expanded == store.nodes.size[0]:
            if states_expanded == store.states.size[0] or 0 <= budget.depth <= frontier.depth[0]:
                return DONE
            frontier.depth[0] += 1
            frontier.depth_end[0] = store.states.size[0]
        of_states = states_expanded < frontier.depth_end[0]
        begin = states_expanded if of_states else nodes_expanded
        end = frontier.depth_end[0] if of_states else store.nodes.size[0]
        status = _fill_batch(expanders, store, batch, of_states, begin, end)
        count = batch.end[0] - begin
        if not count:
            return status
        if end - batch.end[0] >= max(budget.waiting, count):
            return PAUSED
        words_left -= batch.ends[count] + count
    return FULL


@kernel
def expand_ahead(expanders: Expanders, store: Store, batch: Batch, of_states: bool, begin: int, end: int) -> None:
    """Fill a batch while another thread inserts the earlier batches."""
    _fill_batch(expanders, store, batch, of_states, begin, end)


@inline
def _fill_batch(expanders: Expanders, store: Store, batch: Batch, of_states: bool, begin: int, end: int) -> int:
    """Expand the nodes from `begin` on into the batch. Return the generated code's status for the last node tried."""
    expand = expanders.state if of_states else expanders.node
    keys = store.states.keys if of_states else store.nodes.keys
    first_key = np.int64(keys.ctypes.data)
    stream = np.int64(batch.words.ctypes.data)
    header = HEADER + len(store.choices.rewards) + (store.labels.keys.shape[1] if of_states else 0)
    node = begin
    at = status = 0
    while node < min(end, begin + len(batch.ends) - 1):
        status = expand(first_key + 8 * keys.shape[1] * node, stream, len(batch.words), at)  # type: ignore[arg-type]
        if status < 0:
            break
        if len(store.states.slots) + len(store.nodes.slots) > _CACHED_SLOTS:
            _prefetch_targets(store, batch.words, header, at, status)
        at = status
        node += 1
        batch.ends[node - begin] = at
    batch.of_states[0] = of_states
    batch.begin[0] = begin
    batch.end[0] = node
    return status


@inline
def _prefetch_targets(store: Store, words: Offsets, header: int, at: int, end: int) -> None:
    """Prefetch the targets' hash slots, so that they are in the cache by the time the targets are inserted."""
    while at < end:
        table = store.states if words[at] == TO_STATES else store.nodes
        count, width = words[at + 1], table.keys.shape[1] + 1
        at += header
        for entry in range(count if table.lookup != IDENTITY else 0):
            prefetch_slot(table, words, at + entry * width)
        at += count * width


@inline
def _insert_batch(store: Store, frontier: Frontier) -> bool:
    """Insert the rest of the batch into the store. Return False if some array must grow first."""
    batch, counters = frontier.batch, store.counters
    of_states, begin = batch.of_states[0], batch.begin[0]
    expanded = counters.states_expanded if of_states else counters.nodes_expanded
    choices = store.choices if of_states else store.node_choices
    header = HEADER + (store.labels.keys.shape[1] if of_states else 0)
    room = 0
    for node in range(expanded[0], batch.end[0]):
        at, end = batch.ends[node - begin], batch.ends[node - begin + 1]
        needed = (end - at) // 2 + 1  # an entry takes at least two words
        if needed > room:
            room = _room(store)
            if needed > room:
                counters.needed[0] = needed
                return False
        room -= needed
        while at < end:
            if of_states:
                choice = origin = unsigned(counters.choices[0])
                counters.choices[0] += 1
                choices.label[choice] = insert(store.labels, batch.words, at + HEADER, 0)
            else:
                choice = unsigned(node)
                origin = store.nodes.origin[node] if len(store.nodes.origin) else 0
            for structure in range(len(choices.rewards)):
                choices.rewards[structure, choice] = batch.reals[unsigned(at + header + structure)]
            at = _insert_row(store, frontier, at, header + len(choices.rewards), choices, choice, origin)
        expanded[0] += 1
        if of_states:
            store.first[node + 1] = counters.choices[0]
    return True


@inline
def _room(store: Store) -> int:
    """Return how many more states, nodes, labels, choices, rows and entries are all sure to fit in the store."""
    counters = store.counters
    room = min(len(store.nodes.keys) - store.nodes.size[0], len(store.labels.keys) - store.labels.size[0])
    room = min(room, len(store.choices.row) - counters.choices[0])
    room = min(room, len(store.rows.starts) - 1 - counters.rows[0], len(store.rows.column) - counters.entries[0])
    return min(room, len(store.states.keys) - store.states.size[0]) if store.states.grows else room


@inline
def _insert_row(
    store: Store, frontier: Frontier, at: int, header: int, choices: Choices, choice: int, origin: int
) -> int:
    """Insert the successors of the choice at `words[at:]`, and return the position of the next choice."""
    words, reals, counters = frontier.batch.words, frontier.batch.reals, store.counters
    leads_to, count, base = words[unsigned(at)], words[unsigned(at + 1)], words[unsigned(at + 2)]
    table = store.states if leads_to == TO_STATES else store.nodes
    width = table.keys.shape[1]
    mask = 15
    while mask < 4 * count and mask < len(frontier.seen) - 1:
        mask = 2 * mask + 1
    at += header
    begin = end = counters.entries[0]
    target = 0
    for _ in range(count):
        probability = reals[unsigned(at + width)]
        if probability < 0:
            target = ENDED
        else:
            number = insert(table, words, at, origin)
            target = number if leads_to == TO_STATES else FIRST_NODE - number
        if count > 1:
            end = _add_entry(store.rows, frontier.seen, mask, begin, end, target, abs(probability))
        at += width + 1
    if end > begin + 1:
        choices.row[choice], choices.base[choice] = counters.rows[0], 0
        counters.rows[0] += 1
        counters.entries[0] = store.rows.starts[counters.rows[0]] = end
    elif leads_to == TO_SHARED_ROW:
        choices.row[choice], choices.base[choice] = target - FIRST_NODE - 1, base
    else:
        choices.row[choice], choices.base[choice] = 0, target
        if count > 1:
            frontier.seen[mix(0, target) & mask] = 0  # the next row begins at the same entry
    return at


@inline
def _add_entry(
    rows: SparseRows, seen: Offsets, mask: int, begin: int, end: int, target: int, probability: float
) -> int:
    """Add an entry to the row at `begin:end`, merging equal targets, and return the row's new end.

    `seen` is a hash table of the row's entries.
    """
    slot = unsigned(mix(0, target) & mask)
    while begin <= seen[slot] < end:
        entry = unsigned(seen[slot])
        if rows.column[entry] == target:
            rows.weight[entry] += probability
            return end
        slot = unsigned((slot + 1) & mask)
    seen[slot] = end
    rows.column[unsigned(end)] = target
    rows.weight[unsigned(end)] = probability
    return end + 1
