"""The other players of a model: an opponent who acts in some states, and nature, which picks some probabilities."""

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
    """The trees of draws that lead from each choice to its paths. Node `n` has the edges `first[n]:first[n + 1]`.

    An item is either a path's number or `paths` plus a node's number. Nature first gives each edge the probability
    `low`. It then shares out the node's `free` probability, and gives at most `width` of it to each edge.
    """

    paths: int
    root: Indices  # (choices,); an item
    of_state: Indices  # (states + 1,); each state's first node. A node comes after its children.
    first: Offsets  # (nodes + 1,)
    child: Indices  # (edges,); an item
    low: Floats  # (edges,)
    width: Floats  # (edges,)
    free: Floats  # (nodes,)
    dust: Floats  # (nodes,); a remainder of `free` up to this size is only rounding error

    @property
    def nodes(self) -> int:
        return len(self.free)

    def per_edge(self, of_nodes: np.ndarray) -> np.ndarray:
        return np.repeat(of_nodes, np.diff(self.first))

    def middle(self) -> Floats:
        """Return edge probabilities that lie in the intervals, and are positive on every edge that can be positive."""
        widths = np.add.reduceat(self.width, self.first[:-1]) if self.nodes else self.free
        return self.low + self.width * self.per_edge(self.free / np.where(widths > 0, widths, 1.0))


@dataclass(frozen=True, eq=False)
class Nature:
    """Nature's part of a model with intervals.

    A path is a choice together with one outcome of each of its draws, up to the last draw that has intervals.
    """

    paths: Tensors  # the same states, with the paths as their choices
    paid: Mapping[str, Floats]  # what each path pays to each named term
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
        """Return the `recipe` and the `mixtures` for `mixed`, which describe each choice as a mixture of its paths."""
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
    """The players of a model other than us. Values are from our point of view.

    The opponent optimises in the opposite direction to the criterion. So does nature, unless `nature_helps`.
    """

    opponent: Flags  # (states,); where the opponent picks the action
    nature: Nature | None = None
    nature_helps: bool = False
    has_clock: bool = False  # whether the step's number is part of the state, so that no state is visited twice
    ours: Policy | None = None  # our policy, if it is fixed; a side's policy applies only in that side's states
    theirs: Policy | None = None
    their_name: str | None = None
    chances: Floats | None = None  # the probabilities of nature's edges in the tensors that accompany this game

    @property
    def swapped(self) -> Game:
        """The game with the two sides' states and policies exchanged."""
        return replace(self, opponent=~self.opponent, ours=self.theirs, theirs=self.ours)

    @property
    def fixed_policies(self) -> list[tuple[Flags, Policy]]:
        """A pair for each fixed policy: the states in which it applies, and the policy."""
        sides = (~self.opponent, self.ours), (self.opponent, self.theirs)
        return [(states, policy) for states, policy in sides if policy is not None]

    @property
    def is_fixed(self) -> Flags:
        return np.where(self.opponent, self.theirs is not None, self.ours is not None)

    def with_fixed_weights(self, tensors: Tensors, weights: Floats, step: int = 0) -> Floats:
        """Return the choices' probabilities `weights`, overridden by each fixed policy in the states that it covers."""
        for states, policy in self.fixed_policies:
            weights = np.where(per_choice(tensors.graph, states), policy.at(step), weights)
        return weights


@kernel
def _multiply_down(draws: Draws, chances: Floats, of_items: Floats) -> None:
    """Multiply the probabilities down each tree. A positive product never underflows to 0, so no transition is lost."""
    for node in range(len(draws.free) - 1, -1, -1):
        above = of_items[draws.paths + node]
        for edge in range(draws.first[node], draws.first[node + 1]):
            is_possible = above > 0 and chances[edge] > 0
            of_items[draws.child[edge]] = max(above * chances[edge], 2.3e-308) if is_possible else 0.0
