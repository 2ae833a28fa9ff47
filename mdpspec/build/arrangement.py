"""Puts what the search found into the order of the graph form, and folds the draw nodes' rewards into the states'."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdpspec.build.exploration import Exploration
from mdpspec.build.search import CHOICES, ENTRIES, FIRST_NODE, NODES, ROWS, STATES, STATES_DONE, Choices, Rows
from mdpspec.kernels import callee, kernel, prefetch
from mdpspec.tensors.graph import Flags, Floats, Graph, Indices, Offsets
from mdpspec.tensors.packing import Keys
from mdpspec.threads import in_threads

_CHUNK = 2**17  # entries that one thread handles at a time
_NOTHING = np.zeros(0, np.int32)
_NOT_IN_GRAPH = -1  # the layer of shared rows and the start


@dataclass(frozen=True)
class Arranged:
    graph: Graph
    layers: tuple[int, ...]
    keys: Keys
    channels: list[Floats]  # each (the states' choices,)
    label: Indices  # of the states' choices, as the search numbered them
    start: tuple[Offsets, Floats] | None
    expanded: Flags
    found_as: Offsets | None  # each state's number in the search, where that differs


@callee
def _fold_one(choice: int, choices: Choices, nodes: Choices, rows: Rows) -> None:
    row, channels = choices.row[choice], choices.channels
    if row < 0:
        shared = -1 - row
        choices.row[choice] = nodes.row[shared]
        choices.base[choice] += nodes.base[shared]
        for channel in range(channels.shape[0]):
            channels[channel, choice] += nodes.channels[channel, shared]
    elif choices.base[choice] + rows.column[rows.start[row]] <= FIRST_NODE:  # then all its targets are draw nodes
        for channel in range(channels.shape[0]):
            total = 0.0
            for entry in range(rows.start[row], rows.start[row + 1]):
                node = FIRST_NODE - choices.base[choice] - rows.column[entry]
                total += rows.probability[entry] * nodes.channels[channel, node]
            channels[channel, choice] += total


@kernel
def _fold(order: Offsets, count: int, choices: Choices, nodes: Choices, rows: Rows) -> None:
    """Adds to each choice what its draw nodes are expected to pay: to the nodes in `order`, then to the states'."""
    for node in order:
        _fold_one(node, nodes, nodes, rows)
    for choice in range(count):
        _fold_one(choice, choices, nodes, rows)


@callee
def _renumbered(target: int, states: Indices, others: Indices) -> int:
    if target < 0:
        return others[-1 - target]
    return states[target] if len(states) else target


@kernel
def _renumber_columns(column: Indices, states: Indices, others: Indices) -> None:
    """`states` is empty where they keep their numbers. `others` has the sink, and then the draw nodes."""
    for entry in range(len(column)):
        column[entry] = _renumbered(column[entry], states, others)


@kernel
def _renumber_bases(row: Indices, base: Indices, states: Indices, others: Indices) -> None:
    for choice in range(len(row)):
        if row[choice] == 0:
            base[choice] = _renumbered(base[choice], states, others)


@kernel
def _list_choices(order: Offsets, first: Offsets, ends: Offsets, choices: Indices) -> None:
    at = 0
    for index in range(len(order)):
        prefetch(first, order[min(index + 16, len(order) - 1)])
        for choice in range(first[order[index]], first[order[index] + 1]):
            choices[at] = choice
            at += 1
        ends[index] = at


def arrange(found: Exploration) -> Arranged:
    """Takes the big arrays over from the search, and lets go of each as soon as it can."""
    states, nodes, choices, row_count, entries = map(int, found.counters[[STATES, NODES, CHOICES, ROWS, ENTRIES]])
    node_order, layers = _layered(found, states, nodes)
    if nodes > (not found.is_sorted):
        _fold(node_order, choices, found.choices, found.node_choices, found.rows)
    (row, base, label, sums), of_nodes, rows = found.hand_over()
    rows = Rows(rows.start[: row_count + 1], rows.column[:entries], rows.probability[:entries])
    keys, first = found.tables.states.keys[:states].view(np.uint64), np.zeros(layers[-1] + 1, np.int64)
    first[states + 1 :] = np.arange(choices, choices + len(node_order) + 1)
    order, ranks, choice_order = None, np.zeros(0, np.int32), None
    if found.is_sorted:
        first[: states + 1] = found.first
    else:
        order, keys = _sorted(keys)
        ranks, choice_order = _inverse(order, states), np.empty(choices, np.int32)
        _list_choices(order, found.first, first[1:], choice_order)

    row = _in_order(row, choices, choice_order, of_nodes.row[node_order])
    base = _in_order(base, choices, choice_order, of_nodes.base[node_order])
    channels = [_in_order(each, choices, choice_order) for each in sums]
    del sums
    label = _in_order(label, choices, choice_order)
    others = np.concatenate([np.full(1, states, np.int32), _inverse(node_order, nodes) + np.int32(states + 1)])
    _in_chunks(len(row), lambda part: _renumber_bases(row[part], base[part], ranks, others))
    _in_chunks(entries - 1, lambda part: _renumber_columns(rows.column[1:][part], ranks, others))
    start = None if order is None else _start(of_nodes, rows, ranks)
    expanded = np.ones(states, bool) if order is None else order < found.counters[STATES_DONE]
    return Arranged(Graph(first, row, base, *rows), layers, keys, channels, label, start, expanded, order)


def _in_chunks(count: int, work: Callable[[slice], object]) -> None:
    in_threads(work, (slice(begin, min(begin + _CHUNK, count)) for begin in range(0, count, _CHUNK)))


def _in_order(array: np.ndarray, used: int, order: Indices | None, after: Indices = _NOTHING) -> np.ndarray:
    """The used part of an array in a new order, and then `after`."""
    total = used + len(after)
    result = array[:total] if order is None and total <= len(array) else np.empty(total, array.dtype)
    if order is not None:
        _in_chunks(used, lambda part: array.take(order[part], out=result[part], mode="clip"))
    elif total > len(array):
        result[:used] = array[:used]
    result[used:] = after
    return result


def _sorted(keys: Keys) -> tuple[Offsets, Keys]:
    index_bits = len(keys).bit_length()
    if keys.shape[1] > 1 or int(keys.max()).bit_length() + index_bits > 64:
        order = np.lexsort(keys.T[::-1]) if keys.shape[1] > 1 else np.argsort(keys[:, 0])
        return order, keys[order]
    # Sorting numbers that carry their own index is several times faster than `argsort`.
    tagged = keys[:, 0] << np.uint64(index_bits) | np.arange(len(keys), dtype=np.uint64)
    tagged.sort()
    return (tagged & np.uint64(2**index_bits - 1)).view(np.int64), (tagged >> np.uint64(index_bits))[:, None]


def _layered(found: Exploration, states: int, nodes: int) -> tuple[Offsets, tuple[int, ...]]:
    """The draw nodes of the graph, lowest layer first, and where the layers begin."""
    expansion = found.expansion
    of_kind = np.array([_NOT_IN_GRAPH if kind.layer is None else kind.layer for kind in expansion.kinds], np.int16)
    layer = of_kind[np.searchsorted(expansion.nodes.offsets, found.tables.nodes.keys[:nodes, 0], "right") - 1]
    others, *sizes = np.bincount(layer + 1, minlength=1)
    return np.argsort(layer, kind="stable")[others:], tuple(np.cumsum([states + 1, *sizes]).tolist())


def _inverse(order: Offsets, size: int) -> Indices:
    ranks = np.full(size, -1, np.int32)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    return ranks


def _start(nodes: Choices, rows: Rows, ranks: Indices) -> tuple[Offsets, Floats]:
    if nodes.row[0] == 0:
        return ranks[nodes.base[:1]].astype(np.int64), np.ones(1)
    entries = slice(*rows.start[nodes.row[0] :][:2])
    order = np.argsort(rows.column[entries])
    return rows.column[entries][order].astype(np.int64), rows.probability[entries][order]
