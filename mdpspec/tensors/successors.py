"""Finds the next states of one choice, without flattening the rest of the model."""

from __future__ import annotations

import numpy as np

from mdpspec.tensors.csr import SparseRows, added_up, choice_rows
from mdpspec.tensors.graph import Floats, Graph, Offsets, Tensors


def successors(tensors: Tensors, choice: int) -> tuple[Offsets, Floats]:
    """Return a choice's next states, sorted, and their probabilities. `tensors.states` stands for the episode's end."""
    nodes, mass = _spread(tensors.graph, np.array([choice]), np.ones(1))
    for lowest in reversed(tensors.layers[:-1]):
        drawn = nodes >= lowest
        targets, shares = _spread(tensors.graph, tensors.graph.first[nodes[drawn]], mass[drawn])
        nodes, mass = _merged(np.concatenate([nodes[~drawn], targets]), np.concatenate([mass[~drawn], shares]))
    return _merged(nodes, mass)


def merged_successors(tensors: Tensors, choices: np.ndarray) -> SparseRows:
    """Return a row over the states and the sink for each of some choices, with the draw nodes multiplied out."""
    graph, rows = tensors.graph, choice_rows(tensors.graph, choices)
    while (is_drawn := rows.column > tensors.states).any():
        owners = np.repeat(np.arange(len(choices)), np.diff(rows.starts))
        later = choice_rows(graph, graph.first[rows.column[is_drawn]])
        counts = np.diff(later.starts)
        rows = added_up(
            np.append(owners[~is_drawn], np.repeat(owners[is_drawn], counts)),
            np.append(rows.column[~is_drawn], later.column),
            np.append(rows.weight[~is_drawn], later.weight * np.repeat(rows.weight[is_drawn], counts)),
            len(choices),
        )
    return rows


def spans(firsts: np.ndarray, counts: np.ndarray) -> Offsets:
    """Concatenate the ranges that begin at `firsts` and have the lengths `counts`."""
    return np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def _spread(graph: Graph, choices: np.ndarray, mass: Floats) -> tuple[Offsets, Floats]:
    rows = graph.row[choices]
    counts = graph.row_start[rows + 1] - graph.row_start[rows]
    entries = spans(graph.row_start[rows], counts)
    targets = np.repeat(graph.base[choices].astype(np.int64), counts) + graph.column[entries]
    return targets, np.repeat(mass, counts) * graph.probability[entries]


def _merged(nodes: Offsets, mass: Floats) -> tuple[Offsets, Floats]:
    distinct, places = np.unique(nodes, return_inverse=True)
    return distinct, np.bincount(places, mass).astype(float)
