"""A game as its solver sees it."""

from __future__ import annotations

from typing import Literal

import numpy as np

from mdpspec.solve.graph.attractors import GraphAnalysis
from mdpspec.support.caching import cached_property
from mdpspec.tensors.game import Game
from mdpspec.tensors.graph import Flags, Floats, Indices, Tensors
from mdpspec.tensors.policy import certain
from mdpspec.tensors.segments import per_choice

Side = Literal[1, -1]
US: Side = 1
THEM: Side = -1


def other(side: Side) -> Side:
    return THEM if side == US else US


class Arena:
    """A game's tensors and players. Nature's distributions in `tensors` may be any that fit the intervals."""

    def __init__(self, tensors: Tensors, game: Game) -> None:
        self.tensors, self.game, self.criterion = tensors.without_ignored_rewards(), game, tensors.criterion
        self.nature = game.nature
        self.nature_side = US if game.nature_helps else THEM
        is_free = ~(game.is_fixed | tensors.is_terminal)
        # The side that picks each state's choice, or 0 where the state is terminal or its policy is fixed.
        self.mover = (np.where(game.opponent, THEM, US) * is_free).astype(np.int8)

    @property
    def has_loops(self) -> bool:
        """Whether a play can go on for ever at no discount, so that a side may have to make progress."""
        return self.criterion.kind != "average" and self.criterion.discount == 1 and not self.game.has_clock

    @property
    def loop_value(self) -> float:
        """The value of going round a loop that pays nothing, for ever."""
        return {"until": self.criterion.missed, "safety": 1.0}.get(self.criterion.kind, 0.0)

    def direction(self, side: Side) -> float:
        """Return 1 if the side maximises the value, and -1 if it minimises it."""
        return side * self.criterion.sign

    def has_states(self, side: Side) -> bool:
        """Tell whether the side can choose between actions anywhere."""
        return bool((np.diff(self.tensors.graph.first[: self.tensors.states + 1])[self.mover == side] > 1).any())

    def has_nature(self, side: Side) -> bool:
        return self.nature is not None and side == self.nature_side and bool(self.nature.draws.free.any())

    def choices_of(self, states: Flags) -> Flags:
        return per_choice(self.tensors.graph, states)

    def weights(self, strategy: Indices) -> Floats:
        """Return the chance of each choice. The fixed policies hold, and the other states follow the `strategy`."""
        return self.game.with_fixed_weights(self.tensors, certain(strategy, self.tensors.choices))

    @cached_property
    def analysis(self) -> GraphAnalysis:
        """The graph's analysis. Only games with loops need it, and in those nature cannot remove a transition."""
        return GraphAnalysis(self.tensors.graph)

    @cached_property
    def fixed_weights(self) -> Floats:
        """The probability of each choice under the fixed policies. The array is empty if no policy is fixed."""
        return self.weights(np.zeros(0, np.int32)) if self.game.fixed_policies else np.zeros(0)
