"""The Markov chain that a given policy induces."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.solve.certificate.rounding import EPSILON
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.csr import offsets_of, with_rows
from mdpspec.tensors.graph import Floats, Graph, Tensors
from mdpspec.tensors.segments import at_least, first_flagged, greatest, per_choice


class InducedChain:
    """A model in which each state has one choice. Where the policy randomises, its choices become draw nodes."""

    def __init__(self, tensors: Tensors, weights: Floats) -> None:
        self._taken = np.flatnonzero(weights > 0)
        self._owner = per_choice(tensors.graph, np.arange(tensors.states, dtype=np.int32))[self._taken]
        self._counts = np.bincount(self._owner, minlength=tensors.states)
        self._shares = weights[self._taken] / self._per_state(weights[self._taken])[self._owner]
        graph = self._graph(tensors)
        nodes = len(graph.first) - 1
        layers = (*tensors.layers, nodes) if nodes > tensors.nodes else tensors.layers
        self._chain = graph, layers
        self.tensors = self.paid_as(tensors)

    def paid_as(self, tensors: Tensors) -> Tensors:
        """Return this chain with the rewards of another model that has the same graph."""
        graph, layers = self._chain
        timing = tensors.timing and tensors.timing._replace(duration=self._mean_of(tensors.timing.duration))
        return replace(tensors, graph=graph, layers=layers, reward=self._mean_of(tensors.reward), timing=timing)

    def _mean_of(self, reward: Floats) -> Floats:
        """Return the policy's mean reward for each choice of the chain. Rewards that cancel up to rounding give 0."""
        terms = self._shares * reward[self._taken]
        mean = self._per_state(terms)
        mean[np.abs(mean) <= 2 * self._counts * EPSILON * self._per_state(np.abs(terms))] = 0.0
        return mean[self._counts > 0]

    def _per_state(self, of_taken: Floats) -> Floats:
        return np.bincount(self._owner, of_taken, len(self._counts)).astype(np.float64, copy=False)

    def _graph(self, tensors: Tensors) -> Graph:
        graph, states = tensors.graph, tensors.states
        has_choice = self._counts > 0
        mixes = self._counts > 1
        is_mixed = mixes[self._owner]
        drawn = self._taken[is_mixed]
        row, base = np.zeros((2, states), np.int32)
        row[self._owner] = graph.row[self._taken]
        base[self._owner] = graph.base[self._taken]
        if len(drawn):
            row[mixes] = len(graph.row_start) - 1 + np.arange(np.count_nonzero(mixes))
            base[mixes] = tensors.nodes
            graph = with_rows(graph, self._counts[mixes], np.arange(len(drawn)), self._shares[is_mixed])
        counts = np.concatenate([has_choice, np.diff(graph.first[states:]), np.ones(len(drawn), np.int32)])
        return graph._replace(
            first=offsets_of(counts, np.int32),
            row=np.concatenate([row[has_choice], graph.row[tensors.choices :], graph.row[drawn]]),
            base=np.concatenate([base[has_choice], graph.base[tensors.choices :], graph.base[drawn]]),
        )


def as_followed(tensors: Tensors, weights: Floats, answer: Answer) -> Answer:
    """Restate the answer for a policy's chain in terms of the model's own choices."""
    graph = tensors.graph
    taken = weights > 0
    likeliest = first_flagged(graph, taken & at_least(graph, weights, greatest(graph, weights, tensors.states)))
    policy = likeliest[: tensors.states]
    trace = tuple(each if each.policy is None else replace(each, policy=policy) for each in answer.trace)
    return replace(answer, policy=policy, best=taken, trace=trace, certified=None)
