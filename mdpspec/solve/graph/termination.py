"""Checks whether a model can stop at all."""

from __future__ import annotations

from mdpspec.runtime.kernels import kernel, unsigned
from mdpspec.tensors.graph import Graph, Tensors
from mdpspec.tensors.partition import over_nodes
from mdpspec.tensors.rows import entries_of


def can_terminate(tensors: Tensors) -> bool:
    """Tell whether the model has a terminal state, or a transition to the sink."""
    return bool(tensors.is_terminal.any()) or any(over_nodes(tensors.graph, _leads_to, tensors.graph, tensors.states))


@kernel
def _leads_to(graph: Graph, target: int, low: int, high: int) -> bool:
    found = False
    for choice in range(unsigned(graph.first[low]), graph.first[high]):
        wanted = target - graph.base[choice]
        k, end = entries_of(graph, choice)
        while k < end:
            found |= graph.column[unsigned(k)] == wanted
            k += 1
    return found
