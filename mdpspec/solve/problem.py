"""The stochastic shortest path problem, which every objective without a horizon comes down to."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mdpspec.solve.graph.attractors import GraphAnalysis
from mdpspec.tensors.graph import Flags, Floats, Graph, Tensors


class Equations(NamedTuple):
    """A `ShortestPathProblem` as a kernel takes it."""

    graph: Graph
    allowed: Flags
    reward: Floats
    reward_error: Floats
    duration: Floats
    states: int
    discount: float
    stopping: float


@dataclass(frozen=True, eq=False)
class ShortestPathProblem:
    """Maximise the sum of rewards, plus the `boundary_value` of the first node reached that has no allowed choice.

    Without a discount, every node must be able to reach such a node for certain, and every end component must have a
    negative gain.
    """

    analysis: GraphAnalysis
    allowed: Flags  # (choices,)
    reward: Floats  # (choices,), draw nodes included
    boundary_value: np.ndarray  # (nodes,); finite numbers of any type
    layers: tuple[int, ...]  # as in `Tensors`
    discount: float = 1.0
    stopping: float = 0.0  # 1 - discount, which may be too small to show in `discount`
    reward_error: Floats = field(default_factory=lambda: np.empty(0))  # each reward's error; empty if all are exact
    # (choices,), or empty if every step takes 1 unit of time. Durations are used to find gains, and make `stopping` a
    # rate per unit of time: the reward and the next value are then divided by `1 + stopping * duration`. `check` does
    # not accept a problem that has both durations and stopping.
    duration: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, tensors: Tensors, analysis: GraphAnalysis) -> ShortestPathProblem:
        """Return the problem for a whole model, with costs turned into rewards."""
        sign = tensors.criterion.sign
        reward = tensors.reward
        if sign < 0 or analysis.choices > tensors.choices:
            reward = np.zeros(analysis.choices)
            np.multiply(sign, tensors.reward, out=reward[: tensors.choices])
        boundary_value = np.zeros(tensors.nodes)
        if tensors.terminal_value.any():
            np.multiply(sign, tensors.terminal_value, out=boundary_value[: tensors.states])
        discount, stopping = float(tensors.criterion.discount), tensors.criterion.stopping
        problem = cls(analysis, analysis.all_choices, reward, boundary_value, tensors.layers, discount, stopping)
        if tensors.timing is None or tensors.criterion.kind != "average":
            return problem
        return replace(problem, duration=np.pad(tensors.timing.duration, (0, analysis.choices - tensors.choices)))

    @property
    def graph(self) -> Graph:
        return self.analysis.graph

    @property
    def states(self) -> int:
        """The number of states. Nodes after them are not discounted, and take no time."""
        return self.layers[0] - 1

    @property
    def is_step(self) -> Flags:
        """Flags for the choices of states, as opposed to those of draw nodes."""
        return np.arange(self.analysis.choices) < self.graph.first[self.states]

    @property
    def time(self) -> Floats:
        """The time that each choice takes."""
        return self.duration if len(self.duration) else self.is_step.astype(np.float64)

    @property
    def has_one_sign(self) -> bool:
        """Whether all rewards and boundary values have the same sign."""
        paid = self.reward, self.boundary_value
        return all(each.min(initial=0) >= 0 for each in paid) or all(each.max(initial=0) <= 0 for each in paid)

    @property
    def equations(self) -> Equations:
        of_choices = self.allowed, self.reward, self.reward_error, self.duration
        return Equations(self.graph, *of_choices, self.states, self.discount, self.stopping)

    def restricted_to(self, choices: Flags) -> ShortestPathProblem:
        return replace(self, allowed=self.allowed & choices)

    def with_rewards(self, reward: Floats, reward_error: Floats | None = None) -> ShortestPathProblem:
        return replace(self, reward=reward, reward_error=np.empty(0) if reward_error is None else reward_error)


class Bounds(NamedTuple):
    """The solution of a `ShortestPathProblem`."""

    values: Floats  # (nodes,)
    errors: Floats  # (nodes,)
    best: Flags  # the choices that may be optimal
    certified: Flags  # any policy of these choices earns the values, within the errors
