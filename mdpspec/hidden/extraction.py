"""Reads a controller off the search's vectors, and makes it small. Its value is proved afterwards."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mdpspec.hidden.controller import Controller, visits_of
from mdpspec.hidden.pomdp import Pomdp
from mdpspec.hidden.search import Search
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.tensors.csr import offsets_of
from mdpspec.tensors.graph import Offsets
from mdpspec.tensors.successors import spans


def controller_of(search: Search, views: Pomdp, is_rewired: bool, budget: MemoryBudget) -> Controller:
    """Build a controller from the search's vectors.

    Following a vector's own children earns that vector's values, but the children go back through the whole history of
    the search. If `is_rewired`, each edge leads instead to the vector that is now best. That closes loops, which
    usually improves the value.
    """
    classes, work = search.pomdp, search.work
    steps, nodes, counts = classes.steps, work.nodes, np.diff(classes.steps.first_edge)

    def children_of(vectors: np.ndarray) -> np.ndarray:
        offers = nodes.offer[vectors]
        children = nodes.child[spans(nodes.first_child[vectors], counts[offers])]
        if not is_rewired:
            return children
        witness = nodes.witness[vectors]
        skipped = steps.first_edge[offers] - steps.first_edge[steps.first_offer[classes.offer_group[offers]]]
        claims = spans(work.claims.first_edge[witness] + skipped, counts[offers])
        latest = np.where(np.repeat(witness >= 0, counts[offers]), work.edges.vector[claims], -1)
        children = np.where(latest >= 0, latest, children)
        is_dropped = (work.vectors.lane[children] < 0) & (nodes.witness[children] >= 0)
        return np.where(is_dropped, work.points.vector[nodes.witness[children]], children)

    roots = work.points.vector[search.roots]
    vectors, numbers = _in_order_of_discovery(roots, children_of, work.vectors.size)
    offers = nodes.offer[vectors]
    group = classes.offer_group[offers]
    view_offers = views.steps.first_offer[classes.group_view[group]] + offers - steps.first_offer[group]
    edges = spans(steps.first_edge[offers], counts[offers])
    owners = np.repeat(np.arange(len(vectors)), counts[offers])
    view_edges = _edges_of(
        views, view_offers[owners], classes.group_view[steps.edge_group[edges]], classes.edge_observation[edges]
    )
    first_child = offsets_of(np.diff(views.steps.first_edge)[view_offers])
    child = np.full(first_child[-1], -1)
    child[first_child[owners] + view_edges - views.steps.first_edge[view_offers[owners]]] = numbers[
        children_of(vectors)
    ]
    return _tidied(views, Controller.deterministic(views, view_offers, child, numbers[roots]), budget)


def _edges_of(pomdp: Pomdp, offers: np.ndarray, groups: np.ndarray, observations: np.ndarray) -> Offsets:
    """Find the edges of some offers that lead to these groups with these observations."""
    steps, kinds = pomdp.steps, max(len(pomdp.paths.observations), 1)
    signals = steps.edge_group * np.int64(kinds) + pomdp.edge_observation
    distinct, wanted = np.unique(signals), groups * np.int64(kinds) + observations
    known = np.repeat(np.arange(len(steps.width)), np.diff(steps.first_edge)) * len(distinct) + distinct.searchsorted(
        signals
    )
    return known.searchsorted(offers * np.int64(len(distinct)) + distinct.searchsorted(wanted))


def _tidied(views: Pomdp, controller: Controller, budget: MemoryBudget) -> Controller:
    """Drop the unreachable nodes, and merge the equivalent ones.

    An edge with probability 0 may lead anywhere, so all such edges into one view are sent to one node, which lets more
    nodes merge.
    """
    steps, visits = views.steps, visits_of(views, controller, budget)
    count, spare_offers = len(controller.view), steps.first_offer[:-1]
    stand_in = count + np.arange(views.groups)  # A view that is never visited gets a node with its first action.
    stand_in[controller.view[visits.node[::-1]]] = visits.node[::-1]
    spare_edges = spans(steps.first_edge[spare_offers], np.diff(steps.first_edge)[spare_offers])
    own = np.where(visits.is_used, controller.child, stand_in[steps.edge_group[controller.edges(steps)]])
    child = np.append(own, stand_in[steps.edge_group[spare_edges]])
    whole = Controller.deterministic(views, np.append(controller.offer, spare_offers), child, controller.start)
    reachable = _renumbered(views, whole, np.arange(len(whole.view)))
    return _renumbered(views, reachable, _alike(reachable))


def _alike(controller: Controller) -> Offsets:
    """Return, for each node, the first node that takes the same actions after every sequence of observations."""
    rng, counts = np.random.default_rng(0), np.diff(controller.first_child)
    ranks = np.arange(len(controller.child)) - np.repeat(controller.first_child[:-1], counts)
    by_rank = rng.integers(1, 2**63, int(counts.max(initial=0)), np.uint64)[ranks]
    codes = rng.integers(0, 2**63, (2, len(counts)), np.uint64)
    _, firsts, kinds = np.unique(controller.offer, return_index=True, return_inverse=True)
    known = 0
    while known < (known := len(firsts)) < len(counts):
        sums = np.append(np.uint64(0), np.cumsum(codes[0, kinds[controller.child]] * by_rank))
        _, firsts, kinds = np.unique(
            np.diff(sums[controller.first_child]) + codes[1, kinds], return_index=True, return_inverse=True
        )
    return firsts[kinds]


def _renumbered(views: Pomdp, controller: Controller, replacement: Offsets) -> Controller:
    """Put each node's replacement in its place, and keep only the nodes that can then be reached."""

    def children_of(nodes: np.ndarray) -> np.ndarray:
        return replacement[controller.child[spans(controller.first_child[nodes], counts[nodes])]]

    counts, start = np.diff(controller.first_child), replacement[controller.start]
    nodes, numbers = _in_order_of_discovery(start, children_of, len(counts))
    return Controller.deterministic(views, controller.offer[nodes], numbers[children_of(nodes)], numbers[start])


def _in_order_of_discovery(
    roots: np.ndarray, children_of: Callable[[np.ndarray], np.ndarray], count: int
) -> tuple[Offsets, Offsets]:
    """Search breadth first. Return the nodes that were found, and each node's place among those or -1."""
    numbers, found, total, candidates = np.full(count, -1), [np.zeros(0, np.int64)], 0, roots
    while len(fresh := candidates[numbers[candidates] < 0]):
        found.append(level := fresh[np.sort(np.unique(fresh, return_index=True)[1])])
        numbers[level], total = total + np.arange(len(level)), total + len(level)
        candidates = children_of(level)
    return np.concatenate(found), numbers
