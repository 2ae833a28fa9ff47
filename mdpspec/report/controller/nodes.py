"""A controller's nodes in the spec's names."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from mdpspec.results.hidden_result import HiddenResult
from mdpspec.tensors.graph import Offsets
from mdpspec.tensors.names import show_state


class Edge(NamedTuple):
    observed: dict[str, Any]
    state: dict[str, Any]  # the visible variables afterwards
    node: int
    has_chance: bool  # Whether the edge can occur under this policy.


class Move(NamedTuple):
    action: str | None
    chance: float
    edges: list[Edge]

    def branches(self) -> dict[int, list[str]]:
        """Describe the observations that lead to each next node, leaving out whatever all edges have in common."""
        edges = [edge for edge in self.edges if edge.has_chance]
        news = [edge.observed | edge.state for edge in edges]
        shared = {
            name
            for name, value in (news[0] if news else {}).items()
            if all((name, value) in each.items() for each in news)
        }
        found: dict[int, list[str]] = {}
        for edge, each in zip(edges, news, strict=True):
            text = show_state({name: value for name, value in each.items() if name not in shared})
            found.setdefault(edge.node, []).append(text or "no news")
        if len(found) == 1:
            return {node: [] for node in found}
        return {
            node: [f"({text})" if texts[1:] and ", " in text else text for text in texts]
            for node, texts in found.items()
        }


class Node(NamedTuple):
    number: int
    is_start: bool
    step: int | None
    state: dict[str, Any]
    moves: list[Move]


def nodes_of(result: HiddenResult, numbers: Offsets) -> Iterator[Node]:
    """Yield the numbered nodes.

    Nodes without an action and edges without a next node, which a given policy may have, are left out.
    """
    views, controller, steps, starts = (
        result.views,
        result.controller,
        result.views.pomdp.steps,
        set(result.controller.start.tolist()),
    )
    observations, groups = views.pomdp.edge_observation.tolist(), steps.edge_group.tolist()

    def move_of(move: int) -> Move:
        offer, places = controller.offer[move], slice(*controller.first_child[move : move + 2])
        children = zip(controller.child[places].tolist(), result.chain.visits.is_used[places].tolist(), strict=True)
        edges = [
            Edge(views.observations[observations[edge]], views.states[groups[edge]], child, is_used)
            for edge, (child, is_used) in enumerate(children, steps.first_edge[offer])
            if child >= 0
        ]
        return Move(views.label(offer), float(controller.weight[move]), edges)

    for number in numbers.tolist():
        view = controller.view[number]
        if moves := list(map(move_of, range(*controller.first_move[number : number + 2]))):
            yield Node(
                number,
                number in starts,
                None if views.steps is None else int(views.steps[view]),
                views.states[view],
                moves,
            )
