"""Merges the states of a flat model that behave alike, as when a counter has no bearing on the objective."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpspec.runtime.kernels import kernel
from mdpspec.support import progress
from mdpspec.tensors.csr import choice_rows, offsets_of
from mdpspec.tensors.graph import Floats, Graph, Offsets, Tensors
from mdpspec.tensors.partition import chunks, over, work_of

MOST_PASSES = 40
SAMPLE = 4_000
MIXER, SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(29)

Words = NDArray[np.uint64]


class Quotient(NamedTuple):
    tensors: Tensors  # its rows may list a target twice, which is harmless in a backup
    representative: Offsets  # for each block, one of the original states in it
    block: Offsets  # for each original state, its block


@kernel
def _refine(graph: Graph, reward: Words, chance: Words, marks: Words, out: Words, low: int, high: int) -> None:
    """Hashes each state's mark with its choices and the marks of their targets."""
    for state in range(low, high):
        mark = marks[state]
        for choice in range(graph.first[state], graph.first[state + 1]):
            mark = (mark ^ (mark >> SHIFT)) * MIXER + reward[choice]
            for k in range(graph.row_start[graph.row[choice]], graph.row_start[graph.row[choice] + 1]):
                mark = (mark ^ (mark >> SHIFT)) * MIXER + (chance[k] ^ marks[graph.base[choice] + graph.column[k]])
        out[state] = mark


@kernel
def _are_alike(graph: Graph, reward: Floats, model: Offsets) -> bool:
    """Check that each state matches `model[state]`, the representative of its block.

    They must have the same choices, with targets in the same blocks.
    """
    first, row, base, row_start, column, probability = graph
    for state in range(len(model)):
        if first[state + 1] - first[state] != first[model[state] + 1] - first[model[state]]:
            return False
        for choice in range(first[state], first[state + 1]):
            twin = choice - first[state] + first[model[state]]
            shift = row_start[row[twin]] - row_start[row[choice]]
            if reward[choice] != reward[twin] or shift != row_start[row[twin] + 1] - row_start[row[choice] + 1]:
                return False
            for k in range(row_start[row[choice]], row_start[row[choice] + 1]):
                mine, theirs = base[choice] + column[k], base[twin] + column[k + shift]
                if probability[k] != probability[k + shift] or model[mine] != model[theirs]:
                    return False
    return True


def bisimulation_quotient(tensors: Tensors, values: Floats) -> Quotient | None:
    """Return a far smaller model whose backups of `values` match the original's, or None if none is found.

    Hashes only propose the blocks, which are then checked exactly.
    """
    states = tensors.states
    bits = np.append(values, 0.0).view(np.uint64)
    with progress.timed("looking for a bisimulation of %d states", states):
        if (marks := _stable_marks(tensors, bits)) is None:
            return None
        block = np.unique(marks).searchsorted(marks)
        representative = np.empty(block.max() + 1, np.int64)
        representative[block] = np.arange(states)
        model = np.append(representative[block], states)
        if not (np.array_equal(bits, bits[model]) and _are_alike(tensors.graph, tensors.reward, model)):
            return None
    return Quotient(_merged(tensors, representative, np.append(block, len(representative))), representative, block)


def _stable_marks(tensors: Tensors, bits: Words) -> Words | None:
    """Refine the states' marks until a sample shows no new one. Return None if too many differ for merging to pay."""
    graph, states = tensors.graph, tensors.states
    marks = bits.copy()
    marks[states] = MIXER  # the sink must not merge with any state
    out = marks.copy()
    pieces = chunks(0, states, work_of(graph, 0, states))
    sample = np.random.default_rng(0).integers(states, size=SAMPLE)
    known = 0
    for _ in range(MOST_PASSES):
        over(pieces, _refine, graph, tensors.reward.view(np.uint64), graph.probability.view(np.uint64), marks, out)
        marks, out = out, marks
        before, known = known, len(np.unique(marks[sample]))
        if known > SAMPLE // 2:
            return None
        if known == before:
            break
    return marks[:states]


def _merged(tensors: Tensors, representative: Offsets, block: Offsets) -> Tensors:
    graph, blocks = tensors.graph, len(representative)
    counts = graph.first[representative + 1] - graph.first[representative]
    first = offsets_of(np.append(counts, 0), np.int32)
    choices = np.repeat(graph.first[representative] - first[:-2], counts) + np.arange(first[-1])
    starts, targets, probability = choice_rows(graph, choices)
    rows = np.arange(len(choices), dtype=np.int32)
    small = Graph(first, rows, np.zeros_like(rows), starts, block[targets].astype(np.int32), probability)
    return Tensors(small, blocks, (blocks + 1,), tensors.reward[choices], np.zeros(blocks), tensors.criterion)
