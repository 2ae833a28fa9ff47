"""Cuts off small closed sets of nodes by local searches, without a pass over the whole graph for each.

A closed set can appear only where a choice was dropped, and cutting it off drops more choices. On a chain with an
action that stays put, whole passes alone would take time quadratic in its length.
"""

from __future__ import annotations

import numpy as np

from mdpspec.runtime import arrays
from mdpspec.runtime.kernels import inline, kernel
from mdpspec.solve.graph.attractors import GraphAnalysis, Predecessors
from mdpspec.tensors.graph import Flags, Graph, Indices
from mdpspec.tensors.rows import choices_of, entries_of, target_of

SMALLEST, LARGEST = 4, 4_096  # a search's limit in nodes starts at the first, and quadruples up to the second
CREDIT = 64  # nodes that may be searched in vain for each one that is cut off
UNSEEN, SEEN, CUT_OFF, OPEN = range(4)


def cut_off_closed_sets(analysis: GraphAnalysis, allowed: Flags, dropped: Flags, exits: Flags | None = None) -> None:
    """Disallow the choices that lead into small closed sets. A set that contains one of `exits` is not cut off."""
    mark = np.zeros(analysis.nodes, np.int32)
    if exits is not None:
        mark[exits] = OPEN
    owners = analysis.owner[dropped]
    roots = arrays.growing_zeros(len(allowed), np.int32)
    roots[: len(owners)] = owners
    _cut_off(analysis.graph, analysis.predecessors, allowed, mark, np.zeros(LARGEST, np.int32), roots, len(owners))


@inline
def _closure(graph: Graph, allowed: Flags, mark: Indices, found: Indices, root: int, most: int) -> int:
    """List and mark the nodes that `root` can reach, and return their number.

    Return 0 if there are more than `most`, or if one of them is open or already cut off.
    """
    found[0] = root
    mark[root] = SEEN
    done, size = 0, 1
    is_closed = True
    while done < size and is_closed:
        for choice in choices_of(graph, found[done]):
            k, end = entries_of(graph, choice)
            while k < end and allowed[choice] and is_closed:
                target = target_of(graph, choice, k)
                k += 1
                is_closed = mark[target] == SEEN or (mark[target] == UNSEEN and size < most)
                if is_closed and mark[target] == UNSEEN:
                    found[size] = target
                    mark[target] = SEEN
                    size += 1
        done += 1
    for node in found[:size]:
        mark[node] = CUT_OFF if is_closed else UNSEEN
    return size * is_closed


@kernel
def _cut_off(
    graph: Graph, before: Predecessors, allowed: Flags, mark: Indices, found: Indices, roots: Indices, count: int
) -> None:
    """Search from each root in turn. Nodes that lose a choice meanwhile are appended as further roots."""
    begin, end = 0, count
    most = SMALLEST
    credit = len(mark)
    while most <= LARGEST and credit > 0:
        for root in roots[begin:end]:
            if mark[root] != UNSEEN or credit <= 0:
                continue
            size = _closure(graph, allowed, mark, found, root, most)
            credit += CREDIT * size - most
            for node in found[:size]:
                for choice in before.choices[before.starts[node] : before.starts[node + 1]]:
                    if allowed[choice] and mark[before.owner[choice]] != CUT_OFF:
                        allowed[choice] = False
                        roots[count] = before.owner[choice]
                        count += 1
        if count > end:
            begin, end = end, count
            most = SMALLEST
        else:
            most *= 4
