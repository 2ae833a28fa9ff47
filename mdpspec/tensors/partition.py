"""Cuts a pass over the graph into pieces for threads. The cuts depend on the model alone."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

import numpy as np

from mdpspec.runtime.threads import parallel_map
from mdpspec.tensors.graph import Flags, Graph

Result = TypeVar("Result")

CHUNK_WORK = 200_000  # the fewest entries that are worth waking a thread for
MOST_CHUNKS = 16
LONGEST_CALL = 200_000_000  # roughly the most entries that one kernel call handles


def entries_per_choice(graph: Graph, low: int, high: int) -> float:
    """Estimate the mean length of a row, from a sample of the choices of the nodes `low:high`."""
    rows = graph.row[graph.first[low] : graph.first[high]]
    rows = rows[:: len(rows) // 1009 + 1]
    return float((graph.row_start[rows + 1] - graph.row_start[rows]).sum() / max(1, len(rows)))


def work_of(graph: Graph, low: int, high: int) -> float:
    return float(graph.first[high] - graph.first[low]) * (entries_per_choice(graph, low, high) + 2)


def has_at_most(transitions: float, graph: Graph, allowed: Flags | None = None) -> bool:
    """Tell whether the `allowed` choices have at most this many transitions. A shared row counts for each user."""
    if (len(graph.row) if allowed is None else np.count_nonzero(allowed)) > transitions:
        return False
    rows = graph.row if allowed is None else graph.row[allowed]
    return bool(graph.row_start[1:].take(rows).sum() - graph.row_start.take(rows).sum() <= transitions)


def chunks(low: int, high: int, work: float) -> list[tuple[int, int]]:
    """Cuts the nodes `low:high` into pieces for threads."""
    pairs = max(min(work // (2 * CHUNK_WORK), MOST_CHUNKS // 2), work // LONGEST_CALL)
    count = max(1, 2 * int(pairs))
    return list(pairwise(low + (high - low) * i // count for i in range(count + 1)))


def over(pieces: list[tuple[int, int]], function: Callable[..., Result], *arguments: object) -> list[Result]:
    return parallel_map(lambda piece: function(*arguments, *piece), pieces)


def over_nodes(graph: Graph, function: Callable[..., Result], *arguments: object) -> list[Result]:
    nodes = len(graph.first) - 1
    return over(chunks(0, nodes, work_of(graph, 0, nodes)), function, *arguments)
