"""Finds the states that a policy can visit. They are read off the graph, so even the tiniest probability counts."""

from __future__ import annotations

import numpy as np

from mdpspec.runtime.kernels import kernel
from mdpspec.tensors.graph import Flags, Graph, Indices, Offsets, Tensors
from mdpspec.tensors.rows import choices_of, entries_of, target_of


@kernel
def _follow(graph: Graph, taken: Flags, stack: Indices, height: int, seen: Flags, lowest: int) -> None:
    """Flag the successors of the nodes on the stack, and continue from those that are numbered `lowest` or more."""
    while height > 0:
        height -= 1
        for choice in choices_of(graph, stack[height]):
            if choice < len(taken) and not taken[choice]:
                continue
            entry, end = entries_of(graph, choice)
            while entry < end:
                target = target_of(graph, choice, entry)
                if target >= lowest and not seen[target]:
                    stack[height] = target
                    height += 1
                seen[target] = True
                entry += 1


def visited(tensors: Tensors, taken: Flags, first: Offsets) -> Flags:
    """Flag the states that can be reached from the `first` states through the `taken` choices."""
    return visited_nodes(tensors, taken, first)[: tensors.states]


def visited_nodes(tensors: Tensors, taken: Flags, first: Offsets) -> Flags:
    seen = np.zeros(tensors.nodes, np.bool_)
    seen[first] = True
    return _followed(tensors, taken, np.flatnonzero(seen), seen, lowest=0)


def visited_next(tensors: Tensors, taken: Flags, now: Flags) -> Flags:
    """Flag the states that the `taken` choices reach from the states in `now` in exactly one step."""
    seen = np.zeros(tensors.nodes, np.bool_)
    return _followed(tensors, taken, np.flatnonzero(now), seen, lowest=tensors.states)[: tensors.states]


def _followed(tensors: Tensors, taken: Flags, origins: Offsets, seen: Flags, lowest: int) -> Flags:
    stack = np.empty(tensors.nodes, np.int32)
    stack[: len(origins)] = origins
    _follow(tensors.graph, taken, stack, len(origins), seen, lowest)
    return seen


def shortest_way_to_stop(tensors: Tensors, allowed: Flags, first: Offsets) -> int:
    """Return a lower bound on the steps that it takes to stop, from the `first` states by `allowed` choices.

    The result is 0 if no path stops.
    """
    queue = np.empty(tensors.nodes, np.int32)
    first = np.unique(first)
    queue[: len(first)] = first
    seen = np.zeros(tensors.nodes, np.bool_)
    seen[first] = True
    return _distance_to_stop(tensors.graph, allowed, queue, len(first), seen) // len(tensors.layers)


@kernel
def _distance_to_stop(graph: Graph, allowed: Flags, queue: Indices, size: int, seen: Flags) -> int:
    done = distance = 0
    while done < size:
        level = queue[done:size]
        done = size
        for node in level:
            if graph.first[node] == graph.first[node + 1]:
                return distance
            for choice in choices_of(graph, node):
                entry, end = entries_of(graph, choice)
                while allowed[choice] and entry < end:
                    target = target_of(graph, choice, entry)
                    if not seen[target]:
                        seen[target] = True
                        queue[size] = target
                        size += 1
                    entry += 1
        distance += 1
    return 0
