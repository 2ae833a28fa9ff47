"""Who else has a choice in a model: an opponent in some states, and nature in some draws."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import kernel
from mdpspec.tensors.csr import SparseRows, offsets_of
from mdpspec.tensors.graph import Flags, Floats, Indices, Offsets, Tensors
from mdpspec.tensors.mixing import mixed
from mdpspec.tensors.policy import Policy
from mdpspec.tensors.segments import per_choice
from mdpspec.tensors.successors import spans

PLAYERS = ("us", "opponent")


class Draws(NamedTuple):
    """The trees of the draws that lead from each choice to its paths. Node `n` has the edges `first[n]:first[n + 1]`.

    An item is a path, or else `paths` plus a node. Nature gives each edge its `low` end, and then shares out the node's
    `free` probability, at most `width` to an edge.
    """

    paths: int
    root: Indices  # (choices,); an item
    of_state: Indices  # (states + 1,); each state's first node. A node comes after its children.
    first: Offsets  # (nodes + 1,)
    child: Indices  # (edges,); an item
    low: Floats  # (edges,)
    width: Floats  # (edges,)
    free: Floats  # (nodes,)
    dust: Floats  # (nodes,); so little of `free` is only rounding

    @property
    def nodes(self) -> int:
        return len(self.free)

    def per_edge(self, of_nodes: np.ndarray) -> np.ndarray:
        return np.repeat(of_nodes, np.diff(self.first))

    def middle(self) -> Floats:
        """Return chances of the edges that fit the intervals, and are positive wherever any that fit are."""
        widths = np.add.reduceat(self.width, self.first[:-1]) if self.nodes else self.free
        return self.low + self.width * self.per_edge(self.free / np.where(widths > 0, widths, 1.0))


@dataclass(frozen=True, eq=False)
class Nature:
    """A path is a choice with one outcome of each of its draws, up to the last one with intervals."""

    paths: Tensors  # the same states, with the paths as their choices
    paid: Mapping[str, Floats]  # by each path, to each named term
    first: Indices  # (states + 1,); each state's first choice
    first_path: Indices  # (choices + 1,)
    outcomes: np.ndarray  # (draws, paths)
    draws: Draws

    def path_chances(self, chances: Floats) -> Floats:
        """Return the chance of each path, once its choice is taken, from the `chances` of the edges."""
        of_items = np.ones(self.draws.paths + self.draws.nodes)
        _multiply_down(self.draws, chances, of_items)
        return of_items[: self.draws.paths]

    def mixture(self, chances: Floats) -> tuple[Indices, SparseRows]:
        """Say how each choice mixes the paths, in the form that `mixed` takes."""
        recipe = self.draws.root.copy()
        drawn = np.flatnonzero(recipe >= self.draws.paths)
        recipe[drawn] = ~np.arange(len(drawn))
        counts = self.first_path[drawn + 1] - self.first_path[drawn]
        paths = spans(self.first_path[drawn], counts).astype(np.int32)
        return recipe, SparseRows(offsets_of(counts), paths, self.path_chances(chances)[paths])

    def fixed(self, chances: Floats) -> Tensors:
        """Return the ordinary model in which the edges have these chances."""
        return mixed(self.paths, self.first, *self.mixture(chances))


@dataclass(frozen=True, eq=False)
class Game:
    """Values are from our side. The opponent wants the opposite of the criterion, as nature does unless it helps."""

    opponent: Flags  # (states,); where the opponent picks the action
    nature: Nature | None = None
    nature_helps: bool = False
    has_clock: bool = False  # whether each state holds its step, so that none recurs
    ours: Policy | None = None  # A side's policy, if it is fixed. Only that side's states count.
    theirs: Policy | None = None
    their_name: str | None = None
    chances: Floats | None = None  # of nature's edges, in the tensors that go with this

    @property
    def swapped(self) -> Game:
        """The game as the opponent sees who moves."""
        return replace(self, opponent=~self.opponent, ours=self.theirs, theirs=self.ours)

    @property
    def fixed_policies(self) -> list[tuple[Flags, Policy]]:
        """Each fixed policy, after the states in which it counts."""
        sides = (~self.opponent, self.ours), (self.opponent, self.theirs)
        return [(states, policy) for states, policy in sides if policy is not None]

    @property
    def is_fixed(self) -> Flags:
        return np.where(self.opponent, self.theirs is not None, self.ours is not None)

    def with_fixed_weights(self, tensors: Tensors, weights: Floats, step: int = 0) -> Floats:
        """Return the chances of the choices, with those of each fixed policy in its states."""
        for states, policy in self.fixed_policies:
            weights = np.where(per_choice(tensors.graph, states), policy.at(step), weights)
        return weights


@kernel
def _multiply_down(draws: Draws, chances: Floats, of_items: Floats) -> None:
    """A product must not vanish from the graph."""
    for node in range(len(draws.free) - 1, -1, -1):
        above = of_items[draws.paths + node]
        for edge in range(draws.first[node], draws.first[node + 1]):
            is_possible = above > 0 and chances[edge] > 0
            of_items[draws.child[edge]] = max(above * chances[edge], 2.3e-308) if is_possible else 0.0
