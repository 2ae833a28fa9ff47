"""Computes where a policy spends its time. These figures have no proved error bound."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count, islice, pairwise
from typing import NamedTuple

import numpy as np

from mdpspec.limits import Limits
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.markov_chain.real_time import time_in_states
from mdpspec.solve.markov_chain.stationary import ACCURACY, BalanceSolver, closed_classes
from mdpspec.solve.reductions.flatten import matrix_of
from mdpspec.solve.reductions.induced_chain import InducedChain
from mdpspec.solve.tuning import TUNED, Tuning
from mdpspec.support import progress
from mdpspec.tensors.graph import Floats, Offsets, Tensors
from mdpspec.tensors.policy import Policy
from mdpspec.tensors.segments import per_choice
from mdpspec.tensors.visits import visited_nodes

Start = Floats | tuple[Offsets, Floats]  # a probability for each state, or states and their probabilities


class Visits(NamedTuple):
    passing: Floats  # (states,); the expected, perhaps discounted, visits to each transient state
    recurring: Floats  # (states,); the long-run visits to each recurrent state, per step or unit of time


def occupancy(
    tensors: Tensors, policy: Policy, start: Start, limits: Limits | None = None, tuning: Tuning = TUNED
) -> Floats:
    """Return the expected, perhaps discounted, visits to each state or, for "average", the long-run shares.

    A terminal state is visited once, and under "average" holds the share that ends there. Without a discount, a
    recurrent state has `inf`. In a model with time, each visit is weighted by its duration.
    """
    criterion = tensors.criterion
    if criterion.horizon is None:
        weights = policy.at()
        if tensors.has_horizon:
            return time_in_states(tensors, weights, _mass(tensors, start), limits or Limits())
        return _for_ever(tensors, weights, visit_counts(tensors, weights, start, limits, tuning))
    total = np.zeros(tensors.states)
    for step, mass in enumerate(islice(distributions(tensors, policy, start), criterion.horizon + 1)):
        progress.report(f"following the policy: step {step:,} of {criterion.horizon:,}")
        counted = criterion.discount**step * mass
        if not counted.any():
            break
        total += counted
    return total


def visit_counts(
    tensors: Tensors, weights: Floats, start: Start, limits: Limits | None = None, tuning: Tuning = TUNED
) -> Visits:
    """Count the expected visits to each state of a model without a horizon."""
    return VisitCounter(tensors, start, limits, tuning).count(weights)


class VisitCounter:
    """Counts the visits of one policy after another, each from a warm start."""

    def __init__(
        self,
        tensors: Tensors,
        start: Start,
        limits: Limits | None = None,
        tuning: Tuning = TUNED,
        accuracy: float = ACCURACY,
    ) -> None:
        budget = MemoryBudget(limits or Limits())
        self._tensors = tensors
        self._start = _mass(tensors, start)
        self._passing = BalanceSolver(budget, tuning, accuracy)
        self._recurring = BalanceSolver(budget, tuning, accuracy)

    def count(self, weights: Floats) -> Visits:
        from scipy import sparse

        chain = InducedChain(self._tensors, weights).tensors
        states, discount = chain.states, chain.criterion.discount
        is_reached = visited_nodes(chain, np.ones(chain.choices, np.bool_), np.flatnonzero(self._start))
        choices = np.where(is_reached, _only_choices(chain), -1)
        matrix = matrix_of(chain.graph, choices)
        label = closed_classes(matrix) if discount == 1 else np.full(chain.nodes, -1, np.int32)
        recurs = label >= 0
        mass = np.pad(self._start, (0, chain.nodes - states))
        if mass[~recurs].any():
            kept = np.where(np.arange(chain.nodes) < states, discount, 1.0) * (~recurs & (choices >= 0))
            stopping = np.where(kept == discount, chain.criterion.stopping, 1 - kept)
            mass = self._passing.visits(sparse.diags_array(kept) @ matrix, stopping, mass)
        recurring = np.zeros(states)
        if recurs.any():
            shares = self._recurring.stationary(matrix, label)[:states]
            own_class = label[:states] + 1
            class_time = np.bincount(own_class, shares * _durations(self._tensors, weights))[own_class]
            entered = np.bincount(label + 1, mass)[own_class]
            np.divide(entered * shares, class_time, out=recurring, where=recurs[:states] & (class_time > 0))
        return Visits(np.where(recurs, 0.0, mass)[:states], recurring)


def distributions(tensors: Tensors, policy: Policy, start: Start) -> Iterator[Floats]:
    """Yield the distribution over the states at step 0, 1, 2 and so on.

    A terminal state has probability only at the step that enters it.
    """
    mass = _mass(tensors, start)
    held = None
    for step in count():
        yield mass
        now = policy.at(step)
        if held is None or not (now is held or np.array_equal(now, held)):
            held = now
            chain = InducedChain(tensors, now).tensors
            choices = _only_choices(chain)
            from_states = matrix_of(chain.graph, choices[: chain.states]).T
            layers = [slice(*layer) for layer in reversed(list(pairwise(chain.layers)))]
            from_layers = [matrix_of(chain.graph, choices[layer]).T for layer in layers]
        moved = from_states @ mass
        for layer, matrix in zip(layers, from_layers, strict=True):
            moved += matrix @ moved[layer]
        mass = moved[: tensors.states]


def _mass(tensors: Tensors, start: Start) -> Floats:
    return np.bincount(*start, tensors.states).astype(np.float64) if isinstance(start, tuple) else start.copy()


def _only_choices(chain: Tensors) -> Offsets:
    first = chain.graph.first
    return np.where(first[:-1] < first[1:], first[:-1], -1)


def _for_ever(tensors: Tensors, weights: Floats, counts: Visits) -> Floats:
    durations = _durations(tensors, weights)
    if tensors.criterion.kind == "average":
        return np.where(tensors.is_terminal, counts.passing, counts.recurring * durations)
    if (timing := tensors.timing) and timing.lost is not None:  # the time is discounted as it passes
        durations = _mean_under(tensors, weights, timing.lost / timing.discount_rate)
    return np.where(counts.recurring > 0, np.inf, counts.passing * np.where(tensors.is_terminal, 1.0, durations))


def _durations(tensors: Tensors, weights: Floats) -> Floats:
    """Return the expected duration of a visit to each state."""
    return np.ones(tensors.states) if tensors.timing is None else _mean_under(tensors, weights, tensors.timing.duration)


def _mean_under(tensors: Tensors, weights: Floats, of_choices: Floats) -> Floats:
    owner = per_choice(tensors.graph, np.arange(tensors.states))
    return np.bincount(owner, weights * of_choices, tensors.states).astype(np.float64)
