"""Finds a long period, such as that of a model with a clock or a calendar, and the order of sweeping that suits it."""

from __future__ import annotations

import numpy as np

from mdpspec.runtime.kernels import kernel
from mdpspec.tensors.graph import Flags, Graph, Indices
from mdpspec.tensors.rows import choices_of, entries_of, target_of

UNSEEN = -1


def cyclic_order(
    graph: Graph, states: int, allowed: Flags, nodes: Indices, depth: Indices, least_period: float
) -> Indices | None:
    """Return a sweep order for `nodes` if their period is at least `least_period`, and otherwise None.

    The order lists the nodes that the first one leads to, farthest first, so one Gauss-Seidel sweep carries values once
    round the whole period. `depth` is scratch space, which is 0 for every node before and after the call.
    """
    order = np.empty(len(nodes), np.int32)
    order[0] = nodes[0]
    depth[nodes] = UNSEEN
    size, period = _search(graph, states, allowed, depth, order, least_period)
    depth[nodes] = 0
    return order[:size][::-1] if period >= least_period else None


@kernel
def _search(
    graph: Graph, states: int, allowed: Flags, depth: Indices, queue: Indices, least_period: float
) -> tuple[int, int]:
    """Search breadth first. Return the number of nodes met, and the period, which is 0 if no cycle was found.

    The period divides the difference between the lengths of any two paths to a node. Most graphs soon show a small
    period, which ends the search. Only a state's choice counts as a step, since a draw node is part of a step.
    """
    depth[queue[0]] = 1
    done, size, period = 0, 1, 0
    while done < size and not 0 < period < least_period:
        node = queue[done]
        done += 1
        onward = depth[node] + (node < states)
        for choice in choices_of(graph, node):
            k, end = entries_of(graph, choice)
            while k < end and allowed[choice]:
                target = target_of(graph, choice, k)
                k += 1
                if depth[target] == UNSEEN:
                    depth[target] = onward
                    queue[size] = target
                    size += 1
                elif depth[target]:
                    difference = abs(onward - depth[target])
                    while difference:  # Euclid's algorithm
                        period, difference = difference, period % difference
    return size, period
