"""Strongly connected components (SCCs), by Tarjan's algorithm."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.runtime import arrays
from mdpspec.runtime.kernels import kernel
from mdpspec.tensors.graph import Flags, Graph, Indices
from mdpspec.tensors.segments import count_flagged

FINISHED = 2**31 - 1
FRAME = 4  # entries of `path` for each node that is being searched


class Sccs(NamedTuple):
    """SCC `i` is `order[starts[i]:starts[i + 1]]`, and leads only to earlier ones and to nodes without choices."""

    order: Indices
    starts: Indices

    def labels(self, nodes: int) -> Indices:
        label = np.full(nodes, -1, np.int32)
        label[self.order] = np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))
        return label


def find_sccs(graph: Graph, allowed: Flags) -> Sccs:
    """Find the SCCs of the nodes that have an allowed choice."""
    low_link = count_flagged(graph, allowed)
    size = int(np.count_nonzero(low_link))
    np.multiply(low_link == 0, np.int32(FINISHED), out=low_link)
    found = Sccs(np.zeros(size, np.int32), np.zeros(size + 1, np.int32))
    waiting = arrays.growing_zeros(size, np.int32)
    path = arrays.growing_zeros(FRAME * size, np.int32)
    count = _tarjan(graph, allowed, low_link, found, waiting, path)
    return Sccs(found.order, found.starts[: count + 1])


@kernel
def _tarjan(graph: Graph, allowed: Flags, low_link: Indices, found: Sccs, waiting: Indices, path: Indices) -> int:
    """Run Tarjan's search without recursion, and count the SCCs. Each SCC's nodes are listed in post-order."""
    first, row, base, row_start, column, _ = graph
    seen = count = top = placed = 0
    for root in range(len(low_link)):
        if low_link[root]:
            continue
        node = root
        seen += 1
        low_link[node] = number = seen
        choice = first[node] - 1
        k = end = depth = 0
        while True:
            if k < end:
                target = base[choice] + column[k]
                if low_link[target]:
                    low_link[node] = min(low_link[node], low_link[target])
                    k += 1
                    continue
                path[depth], path[depth + 1], path[depth + 2], path[depth + 3] = node, number, choice, end - k
                depth += FRAME
                node = target
                seen += 1
                low_link[node] = number = seen
                choice = first[node] - 1
                k = end = 0
            elif choice + 1 < first[node + 1]:
                choice += 1
                if allowed[choice]:
                    k, end = row_start[row[choice]], row_start[row[choice] + 1]
            else:
                waiting[top] = node
                top += 1
                if low_link[node] == number:
                    last = top
                    while top and low_link[waiting[top - 1]] >= number:
                        top -= 1
                    for i in range(top, last):
                        found.order[placed] = waiting[i]
                        low_link[waiting[i]] = FINISHED
                        placed += 1
                    count += 1
                    found.starts[count] = placed
                if depth == 0:
                    break
                depth -= FRAME
                node, number, choice = path[depth], path[depth + 1], path[depth + 2]
                end = row_start[row[choice] + 1]
                k = end - path[depth + 3]
    return count
