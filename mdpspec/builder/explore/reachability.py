"""Checks whether the start reaches every state of a graph that was built without regard to the start."""

from __future__ import annotations

import numpy as np

from mdpspec.runtime.kernels import kernel
from mdpspec.tensors.graph import Flags, Graph, Indices, Offsets
from mdpspec.tensors.rows import choices_of, entries_of, target_of

_CALL_WORK = 10_000_000  # entries visited in one kernel call


@kernel
def _spread(
    graph: Graph, states: int, seen: Flags, queue: Indices, done: int, size: int, missing: int
) -> tuple[int, int, int]:
    work = 0
    while done < size and missing and work < _CALL_WORK:
        for choice in choices_of(graph, queue[done]):
            k, end = entries_of(graph, choice)
            work += end - k
            while k < end:
                target, k = target_of(graph, choice, k), k + 1
                if not seen[target]:
                    seen[target], queue[size] = True, target
                    size, missing = size + 1, missing - (target < states)
        done += 1
    return done, size, missing


def reaches_all(graph: Graph, states: int, start: Offsets) -> bool:
    nodes, done, size, missing = len(graph.first) - 1, 0, len(start), states - len(start)
    seen, queue = np.zeros(nodes, np.bool_), np.zeros(nodes, np.int32)
    seen[start], queue[:size] = True, start
    while done < size and missing:
        done, size, missing = _spread(graph, states, seen, queue, done, size, missing)
    return not missing
