"""Segment reductions: moves data between nodes and the choices that they own."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from mdpspec.runtime import arrays
from mdpspec.runtime.kernels import kernel
from mdpspec.tensors.graph import Flags, Floats, Graph, Indices


@kernel
def _first_flagged(first: Indices, flags: Flags, taken: Indices) -> None:
    for node in range(len(taken)):
        taken[node] = -1
        for choice in range(first[node], first[node + 1]):
            if flags[choice]:
                taken[node] = choice
                break


@kernel
def _flag_at_least(first: Indices, q: Floats, least: Floats, flags: Flags) -> None:
    for node in range(len(least)):
        for choice in range(first[node], first[node + 1]):
            flags[choice] = q[choice] >= least[node]


@kernel
def _greatest(first: Indices, of_choices: Floats, result: Floats) -> None:
    for node in range(len(result)):
        top = -np.inf
        unknown = False
        for choice in range(first[node], first[node + 1]):
            top = of_choices[choice] if of_choices[choice] > top else top
            unknown |= of_choices[choice] != of_choices[choice]
        result[node] = np.nan if unknown else top


@kernel
def _count_flagged(first: Indices, flags: Flags, counts: Indices) -> None:
    for node in range(len(counts)):
        count = 0
        for choice in range(first[node], first[node + 1]):
            count += 1 if flags[choice] else 0
        counts[node] = count


def first_flagged(graph: Graph, flags: Flags, nodes: int | None = None) -> Indices:
    """Return the first flagged choice of each of the first `nodes` nodes, or -1 where none is flagged."""
    taken = np.zeros(len(graph.first) - 1 if nodes is None else nodes, np.int32)
    _first_flagged(graph.first, flags, taken)
    return taken


def at_least(graph: Graph, q: Floats, least: Floats) -> Flags:
    """Flags the choices whose `q` is no less than their node's `least`."""
    flags = np.empty(len(q), np.bool_)
    _flag_at_least(graph.first, q, least, flags)
    return flags


def count_flagged(graph: Graph, flags: Flags) -> Indices:
    """Count the flagged choices of each node."""
    counts = np.zeros(len(graph.first) - 1, np.int32)
    _count_flagged(graph.first, flags, counts)
    return counts


def per_choice(graph: Graph, of_nodes: NDArray) -> NDArray:
    return np.repeat(of_nodes, np.diff(graph.first[: len(of_nodes) + 1]))


def greatest(graph: Graph, of_choices: Floats, nodes: int | None = None) -> Floats:
    """Return the maximum over the choices of each of the first `nodes` nodes, or `-inf` for a node without choices."""
    result = np.empty(len(graph.first) - 1 if nodes is None else nodes)
    _greatest(graph.first, of_choices.astype(np.float64, copy=False), result)
    return result


def flags_of(taken: NDArray, count: int) -> Flags:
    """Flags the indices in `taken`, apart from -1."""
    flags = np.zeros(count + 1, np.bool_)
    for part in arrays.slices(len(taken)):
        flags[taken[part]] = True
    return flags[:count]
