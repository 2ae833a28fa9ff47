"""Reorders what the search found into a `Graph`, and adds the draw nodes' rewards to the states' choices."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdpspec.builder.codegen.successors import SuccessorFunctions
from mdpspec.builder.explore.buffers import FIRST_NODE, Choices, first_rows
from mdpspec.builder.explore.driver import Exploration
from mdpspec.builder.explore.row_deduplication import deduplicated
from mdpspec.builder.tuning import Tuning
from mdpspec.runtime import arrays
from mdpspec.runtime.kernels import inline, kernel, prefetch, unsigned
from mdpspec.runtime.threads import parallel_map
from mdpspec.support import progress
from mdpspec.tensors.csr import SparseRows
from mdpspec.tensors.graph import Flags, Floats, Graph, Indices, Offsets
from mdpspec.tensors.packing import Keys

_CHUNK = 2**16  # entries that one thread handles at a time
_MANY = 2**18  # above this many states, it is worth a millisecond to return a few megabytes to the system
_NOTHING = np.zeros(0, np.int32)
_NOT_IN_GRAPH = -1  # the layer of shared rows and the start


@dataclass(frozen=True)
class Finalized:
    graph: Graph
    layers: tuple[int, ...]
    keys: Keys
    rewards: list[Floats]  # for each reward structure, (the states' choices,)
    labels: Keys
    label: Indices  # the label of each of the states' choices, as the search numbered the labels
    start: tuple[Offsets, Floats] | None
    expanded: Flags


@inline
def _fold_one(choice: int, choices: Choices, nodes: Choices, rows: SparseRows) -> None:
    row, rewards = choices.row[choice], choices.rewards
    if row < 0:
        shared = -1 - row
        choices.row[choice] = nodes.row[shared]
        choices.base[choice] += nodes.base[shared]
        for structure in range(len(rewards)):
            rewards[structure, choice] += nodes.rewards[structure, shared]
    elif choices.base[choice] + rows.column[rows.starts[row]] <= FIRST_NODE:  # then all its targets are draw nodes
        for structure in range(len(rewards)):
            total = 0.0
            for entry in range(rows.starts[row], rows.starts[row + 1]):
                node = FIRST_NODE - choices.base[choice] - rows.column[entry]
                total += rows.weight[entry] * nodes.rewards[structure, node]
            rewards[structure, choice] += total


@kernel
def _fold(order: Offsets, count: int, choices: Choices, nodes: Choices, rows: SparseRows) -> None:
    """Add to each choice the expected reward of its draw nodes: first to the nodes in `order`, then to the states."""
    for node in order:
        _fold_one(node, nodes, nodes, rows)
    for choice in range(count):
        _fold_one(choice, choices, nodes, rows)


@inline
def _renumbered(target: int, states: Indices, others: Indices) -> int:
    if target < 0:
        return others[-1 - target]
    return states[target] if len(states) else target


@kernel
def _renumber_columns(column: Indices, states: Indices, others: Indices) -> None:
    """Replace each target by its final number.

    `states` has the new number of each state, and is empty if those do not change. `others` has the new numbers of the
    sink and then the draw nodes.
    """
    for entry in range(len(column)):
        column[entry] = _renumbered(column[entry], states, others)


@kernel
def _renumber_bases(row: Indices, base: Indices, states: Indices, others: Indices) -> None:
    for choice in range(len(row)):
        if row[choice] == 0:
            base[choice] = _renumbered(base[choice], states, others)


@kernel
def _place_runs(order: Indices, first: Indices, sources: Indices, ends: Indices) -> None:
    """Record, for each state in `order`, where its choices now begin and where they will end after reordering."""
    end = 0
    for index in range(len(order)):
        prefetch(first, order[min(index + 16, len(order) - 1)])
        state = unsigned(order[index])
        sources[index] = first[state]
        end += first[state + 1] - first[state]
        ends[index] = end


@kernel
def _copy_runs(source: Indices | Floats, target: Indices | Floats, sources: Indices, first: Indices) -> None:
    for index in range(len(sources)):
        prefetch(source, sources[min(index + 16, len(sources) - 1)])
        shift = sources[index] - first[index]
        for place in range(unsigned(first[index]), first[index + 1]):
            target[place] = source[unsigned(place + shift)]


class _Reordering:
    """Moves the choices of the states into a new order of the states, if there is one."""

    def __init__(self, order: Indices | None, found_first: Indices, first: Indices) -> None:
        """Fill `first` with each state's first choice in the new order. It has one more entry than there are states."""
        self._first = first
        self._sources: Indices | None = None
        self._spare = _NOTHING  # an array to reuse, since fresh memory costs more than the copying does
        if order is None:
            first[:] = found_first[: len(first)]
        else:
            self._sources = np.zeros(len(order), np.int32)
            _place_runs(order, found_first, self._sources, first[1:])

    def moved(self, array: np.ndarray, after: Indices = _NOTHING) -> np.ndarray:
        """Return an array over the states' choices in the new order, with `after` appended. `array` is consumed."""
        first, sources = self._first, self._sources
        used = int(first[-1])
        room = self._spare if sources is not None else array
        if len(room) < used + len(after) or room.dtype != array.dtype:
            room = np.zeros(used + len(after), array.dtype)
        if sources is not None:
            _in_chunks(len(sources), lambda part: _copy_runs(array, room, sources[part], first[part.start :]))
            self._spare = array if array.dtype == np.int32 else _NOTHING
        elif room is not array:
            room[:used] = array[:used]
        room[used : used + len(after)] = after
        return room[: used + len(after)]


def finalize(found: Exploration, tuning: Tuning) -> Finalized:
    """Build the final graph. This takes the large arrays from the search, and frees each as early as it can."""
    sizes = found.sizes
    states, choices = sizes.states, sizes.choices
    state_table, node_table, label_table, found_first, of_states, of_nodes, rows, _ = found.take_store()
    keys = state_table.found
    node_order, layers = _layered(found.functions, node_table.found, states)
    del state_table, node_table
    if states > _MANY:
        arrays.give_back()
    rows = first_rows(rows, sizes.rows)
    if found.functions.shares_rows or of_nodes.rewards[:, : sizes.nodes].any():
        _fold(node_order, choices, of_states, of_nodes, rows)
    row, base, label, rewards = of_states
    node_row, node_base = of_nodes.row[node_order], of_nodes.base[node_order]

    order = _sorting(keys) if found.is_from_start else None
    ranks = _NOTHING if order is None else _inverse(order, states)
    others = np.concatenate([np.full(1, states, np.int32), _inverse(node_order, sizes.nodes) + np.int32(states + 1)])
    start = None if order is None else start_of(of_nodes, rows, ranks)
    _renumber(rows.column[1:], row[:choices], base[:choices], ranks, others)
    _renumber_bases(node_row, node_base, ranks, others)
    del ranks, of_states, of_nodes
    rows = deduplicated(rows, [(row[:choices], base[:choices]), (node_row, node_base)], tuning)
    if len(rows.column) < sizes.entries:
        progress.logger.info("deduplicating the rows leaves %d entries", len(rows.column))
    keys = keys if order is None else _taken(keys, order, states)

    first = np.zeros(layers[-1] + 1, np.int32)
    first[states + 1 :] = np.arange(choices, choices + len(node_order) + 1, dtype=np.int32)
    reordering = _Reordering(order, found_first, first[: states + 1])
    del found_first
    row = reordering.moved(row, node_row)
    base = reordering.moved(base, node_base)
    label = reordering.moved(label)
    totals = [reordering.moved(each) for each in rewards]
    expanded = np.ones(states, bool) if order is None else order < sizes.states_expanded
    return Finalized(Graph(first, row, base, *rows), layers, keys, totals, label_table.found, label, start, expanded)


def _renumber(column: Indices, row: Indices, base: Indices, ranks: Indices, others: Indices) -> None:
    _in_chunks(len(column), lambda part: _renumber_columns(column[part], ranks, others))
    _in_chunks(len(row), lambda part: _renumber_bases(row[part], base[part], ranks, others))


def _in_chunks(count: int, work: Callable[[slice], object]) -> None:
    parallel_map(work, (slice(begin, min(begin + _CHUNK, count)) for begin in range(0, count, _CHUNK)))


def _taken(array: np.ndarray, order: Indices, room: int) -> np.ndarray:
    result = np.zeros(room * math.prod(array.shape[1:]), array.dtype).reshape(room, *array.shape[1:])
    _in_chunks(len(order), lambda part: array.take(order[part], axis=0, out=result[part], mode="clip"))
    return result


def _sorting(keys: Keys) -> Indices:
    """Return the permutation that sorts the keys.

    This is a radix sort, least significant bits first, on as many bits at a time as fit in a word beside an index. It
    is far faster than `argsort`.
    """
    index_bits, order = len(keys).bit_length(), None
    for word in keys.T[::-1]:
        for shift in range(0, max(1, int(word.max()).bit_length()), 64 - index_bits):
            tagged = np.zeros(len(keys), np.uint64)
            for part in arrays.slices(len(keys)):
                bits = word[part if order is None else order[part]] >> shift
                tagged[part] = bits << index_bits | np.arange(part.start, part.stop, dtype=np.uint64)
            tagged.sort()
            places = np.bitwise_and(tagged, 2**index_bits - 1, out=np.zeros(len(keys), np.int32), casting="unsafe")
            del tagged
            order = places if order is None else _taken(order, places, len(keys))
    assert order is not None
    return order


def _layered(functions: SuccessorFunctions, keys: Keys, states: int) -> tuple[Offsets, tuple[int, ...]]:
    """Return the draw nodes of the graph, lowest layer first, and the node at which each layer begins."""
    of_kind = np.array([_NOT_IN_GRAPH if kind.layer is None else kind.layer for kind in functions.kinds], np.int16)
    layer = of_kind[np.searchsorted(functions.nodes.offsets, keys[:, 0].view(np.int64), "right") - 1]
    others, *sizes = np.bincount(layer + 1, minlength=1)
    return np.argsort(layer, kind="stable")[others:], tuple(np.cumsum([states + 1, *sizes]).tolist())


def _inverse(order: Indices | Offsets, size: int) -> Indices:
    ranks = np.full(size, -1, np.int32)
    _in_chunks(len(order), lambda part: ranks.put(order[part], np.arange(part.start, part.stop, dtype=np.int32)))
    return ranks


def start_of(nodes: Choices, rows: SparseRows, ranks: Indices | None = None) -> tuple[Offsets, Floats]:
    """Return the initial distribution, which is the row of the search's first node. `ranks` renumbers its states."""
    entries = slice(*rows.starts[nodes.row[0] :][:2])
    targets = nodes.base[0] + rows.column[entries]
    targets = (targets if ranks is None else ranks[targets]).astype(np.int64)
    order = np.argsort(targets)
    return targets[order], rows.weight[entries][order]
