"""Maximal end components (MECs), and almost-sure reachability. Both drop choices repeatedly, to a fixed point."""

from __future__ import annotations

from itertools import count
from typing import NamedTuple

import numpy as np

from mdpspec.solve.graph.attractors import GraphAnalysis
from mdpspec.solve.graph.mec_local_search import cut_off_closed_sets
from mdpspec.solve.graph.scc import Sccs, find_sccs
from mdpspec.solve.tuning import TUNED, Tuning
from mdpspec.tensors.graph import Flags, Indices, Offsets, Tensors


class EndComponents(NamedTuple):
    """Disjoint sets of nodes, each of which some policy tours for ever."""

    label: Indices  # (nodes,); -1 outside them
    inside: Flags  # the choices that stay in their own component
    size: int  # how many there are
    sccs: Sccs | None = None  # the same sets, if they were found as the SCCs of `inside`

    def per_node(self, of_components: np.ndarray, outside: float) -> np.ndarray:
        return np.append(of_components, np.array(outside, of_components.dtype))[self.label]

    def greatest(self, of_nodes: np.ndarray) -> np.ndarray:
        result = np.full(self.size + 1, -np.inf)
        np.maximum.at(result, self.label, of_nodes.astype(np.float64, copy=False))
        return result[:-1]

    def leaders(self) -> Offsets:
        """Return the first node of each component, which is always a state."""
        result = np.full(self.size + 1, len(self.label))
        np.minimum.at(result, self.label, np.arange(len(self.label)))
        return result[:-1]


def find_mecs(analysis: GraphAnalysis, allowed: Flags, tuning: Tuning) -> EndComponents:
    for passes in count(1):
        if allowed.any():
            allowed = allowed & ~analysis.cannot_avoid(~analysis.nodes_with(allowed), allowed).hit
        if not allowed.any():
            break
        sccs = find_sccs(analysis.graph, allowed)
        label = sccs.labels(analysis.nodes)
        inside = analysis.staying(label, allowed)
        if np.array_equal(inside, allowed):
            return EndComponents(label, inside, len(sccs.starts) - 1, sccs)
        if passes > tuning.mec_plain_passes:
            cut_off_closed_sets(analysis, inside, allowed & ~inside)
        allowed = inside
    return EndComponents(np.broadcast_to(np.int32(-1), analysis.nodes), allowed, 0)


def choices_in_mecs(tensors: Tensors) -> Flags:
    """Flags the states' choices that some policy can take again and again for ever."""
    analysis = GraphAnalysis(tensors.graph)
    return find_mecs(analysis, analysis.all_choices, TUNED).inside[: tensors.choices]


def almost_surely_reach(analysis: GraphAnalysis, targets: Flags, allowed: Flags, tuning: Tuning) -> tuple[Flags, Flags]:
    """Prob1E: flag the nodes from which some policy surely reaches `targets`, and the choices that stay in them."""
    passes = 0
    while True:
        lost = ~analysis.can_reach(targets, allowed).nodes
        doomed = analysis.cannot_avoid(lost, allowed & ~analysis.choices_of(targets))
        safe = analysis.staying(doomed.nodes, allowed) & ~analysis.choices_of(doomed.nodes) if lost.any() else allowed
        if not (doomed.hit & ~analysis.choices_of(lost)).any():
            return ~doomed.nodes, safe
        passes += 1
        if passes > tuning.mec_plain_passes:
            cut_off_closed_sets(analysis, safe, allowed & ~safe, targets)
        allowed = safe
