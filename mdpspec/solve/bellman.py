"""The synchronous Bellman backup. It always maximises: `sign` turns costs into rewards."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import inline, kernel, prefetch, unsigned
from mdpspec.tensors.graph import Floats, Graph, Indices, Tensors
from mdpspec.tensors.partition import chunks, over, work_of
from mdpspec.tensors.rows import better_of, choices_of, expectation

NO_Q_VALUES = np.empty(0)


class RewardModel(NamedTuple):
    graph: Graph
    reward: Floats
    sign: float
    discount: float


class Improvement(NamedTuple):
    """The arrays that a backup writes to."""

    values: Floats  # (states,)
    policy: Indices  # (states,)
    q: Floats  # (the states' choices,), or empty


class Bellman:
    """The backups of one model. `values` covers every node, and `out` the states. A terminal state keeps its value."""

    def __init__(self, tensors: Tensors) -> None:
        criterion = tensors.criterion
        self.graph = tensors.graph
        self.states = tensors.states
        self.nodes = tensors.nodes
        self.model = RewardModel(self.graph, tensors.reward, criterion.sign, float(criterion.discount))
        self.policy = np.zeros(self.states, np.int32)
        spans = [(0, self.states), *pairwise(tensors.layers)]
        works = [work_of(self.graph, *span) for span in spans]
        self.work = sum(works)  # the work of one backup, in entries
        self.state_chunks, *self._layer_chunks = (chunks(*span, work) for span, work in zip(spans, works, strict=True))

    def spread(self, of_states: Floats) -> Floats:
        """Extend a vector over the states with zeros for the sink and the draw nodes."""
        values = np.zeros(self.nodes)
        values[: self.states] = of_states
        return values

    def update_draw_nodes(self, values: Floats) -> None:
        for pieces in self._layer_chunks:
            over(pieces, _update_draw_nodes, self.graph, values)

    def improve(self, values: Floats, out: Floats, q: Floats = NO_Q_VALUES) -> None:
        """Backs up every state, and notes its choice in `policy`."""
        self.update_draw_nodes(values)
        pieces = [(0, self.states)] if out is values else self.state_chunks
        over(pieces, _improve, self.model, values, Improvement(out, self.policy, q))

    def improve_with_elimination(self, values: Floats, out: Floats, q: Floats, rise: float, margin: float) -> None:
        """Back up like `improve`, given that no Q-value has gained more than `rise` since `q` was filled.

        A choice that is then sure to be more than `margin` below the best is skipped, and `q` gets its upper bound.
        """
        self.update_draw_nodes(values)
        found = Improvement(out, self.policy, q)
        over(self.state_chunks, _improve_with_elimination, self.model, values, found, rise, margin)

    def expectations(self, of_states: Floats, at_sink: float = 0.0) -> Floats:
        """Return, for each choice of a state, the mean of `of_states` over the next state."""
        values = self.spread(of_states)
        values[self.states] = at_sink
        self.update_draw_nodes(values)
        choices = len(self.model.reward)
        unpaid = RewardModel(self.graph, np.zeros(choices), 1.0, 1.0)
        found = Improvement(np.empty(self.states), np.empty(self.states, np.int32), np.empty(choices))
        over(self.state_chunks, _improve, unpaid, values, found)
        return found.q


@inline
def q_value(model: RewardModel, choice: int, values: Floats) -> float:
    return model.sign * model.reward[choice] + model.discount * expectation(model.graph, choice, values)


@inline
def best_choice(model: RewardModel, values: Floats, q_values: Floats, state: int) -> tuple[float, int]:
    """Return the greatest Q-value and its choice, which is -1 without choices. Any NaN makes the result NaN."""
    graph = model.graph
    prefetch(graph.row, graph.first[state] + 256)
    prefetch(graph.base, graph.first[state] + 256)
    prefetch(model.reward, graph.first[state] + 256)
    best, taken = -np.inf, -1
    is_unknown = False
    for choice in choices_of(graph, state):
        q = q_value(model, choice, values)
        if len(q_values):
            q_values[choice] = q
        best, taken = better_of(best, taken, q, choice)
        is_unknown |= q != q
    return (np.nan, graph.first[state]) if is_unknown else (best, taken)


@kernel
def _update_draw_nodes(graph: Graph, values: Floats, low: int, high: int) -> None:
    for node in range(unsigned(low), high):
        values[node] = expectation(graph, unsigned(graph.first[node]), values)


@kernel
def _improve(model: RewardModel, values: Floats, out: Improvement, low: int, high: int) -> None:
    for state in range(unsigned(low), high):
        best, taken = best_choice(model, values, out.q, state)
        out.values[state] = best if taken >= 0 else values[state]
        out.policy[state] = taken


@kernel
def _improve_with_elimination(
    model: RewardModel, values: Floats, out: Improvement, rise: float, margin: float, low: int, high: int
) -> None:
    """Back up with action elimination. The current choice goes first, since its Q-value rules out most others."""
    q = out.q
    for state in range(unsigned(low), high):
        held = out.policy[state]
        if held < 0:
            out.values[state] = values[state]
            continue
        best = held_q = q_value(model, unsigned(held), values)
        for choice in choices_of(model.graph, state):
            q[choice] += rise
            if choice != held and not q[choice] < best - margin:
                q[choice] = q_value(model, choice, values)
                if q[choice] > best or q[choice] != q[choice]:
                    best = q[choice]
                    out.policy[state] = choice
        out.values[state] = best
        q[held] = held_q
