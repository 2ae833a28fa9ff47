"""Chooses the order in which to sweep a large SCC, and finds the large SCCs that can be solved in parallel."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mdpspec.runtime.kernels import kernel, prefetch
from mdpspec.solve.certificate.check import advantages
from mdpspec.solve.graph.scc import Sccs
from mdpspec.solve.linalg.system import FixedPointSystem
from mdpspec.solve.problem import Equations, ShortestPathProblem
from mdpspec.solve.tuning import Tuning
from mdpspec.tensors.csr import choice_rows, offsets_of, rows_at
from mdpspec.tensors.graph import Flags, Graph, Indices
from mdpspec.tensors.rows import choices_of, entries_of, target_of
from mdpspec.tensors.segments import greatest

FEW_LATER = 0.01  # an order is kept if less than this share of the flow runs against it


def ranks(problem: ShortestPathProblem, live: Flags) -> Indices:
    """Rank the nodes by a backward search from the best exits or, if there are no exits, from the best rewards."""
    analysis, allowed = problem.analysis, problem.allowed
    seeds = allowed & ~analysis.staying(live, allowed)
    if not seeds.any():
        seeds = allowed & problem.is_step
    q = advantages(problem.restricted_to(seeds), np.where(live, 0.0, problem.boundary_value))
    best_q = greatest(problem.graph, q)
    order = analysis.can_reach(best_q == best_q.max(), allowed).order
    rank = np.full(analysis.nodes, analysis.nodes, np.int32)
    rank[order] = np.arange(len(order), dtype=np.int32)
    return rank


def back_edges(graph: Graph, nodes: Indices, position: Indices) -> float:
    """Estimate the share of the flow that leads to a later one of `nodes`, by sampling. `position` is scratch."""
    sample = np.arange(0, len(nodes), len(nodes) // 499 + 1)
    first = graph.first[nodes[sample]]
    starts, targets, chance = choice_rows(graph, first + sample % (graph.first[nodes[sample] + 1] - first))
    position[nodes] = np.arange(len(nodes), dtype=np.int32)
    is_later = position[targets] > np.repeat(sample, np.diff(starts))
    position[nodes] = 0
    return float(chance[is_later].sum() / len(sample))


def better_key(system: FixedPointSystem, keys: Sequence[NDArray], tuning: Tuning) -> NDArray | None:
    """Return a key to sort by, greatest first, under which far less of a policy's flow leads to later unknowns.

    The flow is sampled. An earlier one of `keys` is kept unless a later one is far better still. Return None if no key
    beats the current order.
    """
    sample = np.arange(0, len(system.stop), len(system.stop) // 1999 + 1)
    starts, targets, chance = rows_at(system.rows, sample)
    sources = np.repeat(sample, np.diff(starts))
    best, to_later = None, chance[targets > sources].sum()
    for key in keys:
        to_lower = chance[key[targets] <= key[sources]].sum()
        if to_lower < tuning.reordering_gain * to_later and to_later > FEW_LATER * len(sample):
            best, to_later = key, to_lower
    return best


def by_level(problem: ShortestPathProblem, sccs: Sccs, large: float) -> tuple[Sccs, Indices]:
    """Reorder the SCCs so that independent large ones are adjacent. Also return each SCC's level."""
    level = np.zeros(len(sccs.starts) - 1, np.int32)
    _count_levels(problem.equations, sccs, large, np.zeros(problem.analysis.nodes, np.int32), level)
    taken = np.argsort(level, kind="stable")
    sizes = np.diff(sccs.starts)[taken]
    starts = offsets_of(sizes, np.int32)
    sources = np.repeat(sccs.starts[taken] - starts[:-1], sizes) + np.arange(starts[-1], dtype=np.int32)
    return Sccs(sccs.order[sources], starts), level[taken]


@kernel
def _count_levels(equations: Equations, sccs: Sccs, large: float, above: Indices, level: Indices) -> None:
    """Compute each SCC's level: twice the number of large SCCs on its longest exit path, plus 1 if it is large."""
    graph = equations.graph
    order = sccs.order
    last = len(order) - 1
    for scc in range(len(level)):
        low, high = sccs.starts[scc], sccs.starts[scc + 1]
        below = 0
        for i in range(low, high):
            prefetch(graph.first, order[min(i + 16, last)])
            prefetch(graph.base, graph.first[order[min(i + 8, last)]])
            prefetch(graph.row, graph.first[order[min(i + 8, last)]])
            for choice in choices_of(graph, order[i]):
                k, end = entries_of(graph, choice)
                while k < end and equations.allowed[choice]:
                    below = max(below, above[target_of(graph, choice, k)])
                    k += 1
        level[scc] = below + (high - low > large)
        for i in range(low, high):
            above[order[i]] = below + 2 * (high - low > large)
