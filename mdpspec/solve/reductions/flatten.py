"""Multiplies the draw nodes out."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from mdpspec.limits import Limits
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.tensors.csr import choice_rows, offsets_of
from mdpspec.tensors.graph import Graph, Indices, Offsets, Tensors

CsrArray = Any  # a `scipy.sparse.csr_array`; SciPy is slow to import

BLOCK_ENTRIES = 20_000_000
BYTES_PER_ENTRY = 2 * 12  # the blocks and their concatenation are held at once
SAMPLE = 200  # choices from which the size is guessed


def flatten(tensors: Tensors, limits: Limits) -> Tensors:
    """Return an equivalent model with no draw nodes, in which choice `i` has row `i` and base 0."""
    graph, choices = tensors.graph, tensors.choices
    sample = np.arange(0, choices, choices // SAMPLE + 1)
    length = multiplied_out(graph, tensors.layers, sample).nnz / max(1, len(sample))
    purpose = f"multiplying the model out into about {length * choices:.2g} transitions"
    MemoryBudget(limits).require_more(length * choices * BYTES_PER_ENTRY, purpose)
    size = int(BLOCK_ENTRIES / (length + 1)) + 1
    blocks = [
        multiplied_out(graph, tensors.layers, np.arange(low, min(choices, low + size))).sorted_indices()
        for low in range(0, max(1, choices), size)
    ]
    flat = Graph(
        graph.first[: tensors.states + 2].copy(),
        np.arange(choices, dtype=np.int32),
        np.zeros(choices, np.int32),
        offsets_of(np.concatenate([np.diff(block.indptr) for block in blocks])),
        np.concatenate([block.indices for block in blocks], dtype=np.int32),
        np.concatenate([block.data for block in blocks]),
    )
    return replace(tensors, graph=flat, layers=tensors.layers[:1])


def multiplied_out(graph: Graph, layers: tuple[int, ...], choices: Offsets) -> CsrArray:
    """Return a matrix over the states and the sink, with a row for each of `choices`. A -1 gets an empty row."""
    matrix = matrix_of(graph, choices)
    for low, high in reversed(list(pairwise(layers))):
        matrix = matrix[:, :low] + matrix[:, low:] @ matrix_of(graph, graph.first[low:high])[:, :low]
    return matrix


def matrix_of(graph: Graph, choices: Offsets | Indices) -> CsrArray:
    """Return a matrix with a row over the nodes for each of `choices`. The choice -1 gets an empty row."""
    from scipy import sparse

    starts, targets, probability = choice_rows(graph, choices)
    return sparse.csr_array((probability, targets, starts), shape=(len(choices), len(graph.first) - 1))
