"""Finds the bias, and a policy that earns it, for a model whose states share one gain. It needs only backups.

Relative values determine the gain, but under them taking a one-off reward ties with putting it off for ever. Veinott's
policy iteration breaks such ties by the next term in the expansion of the discounted value.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.algorithms.backup import Operator
from mdpspec.solve.algorithms.modified_policy_iteration import DAMPING, MIXING_STEPS, Converged
from mdpspec.solve.certificate.rounding import change_rounding, largest
from mdpspec.solve.linalg.rre import DEPTH, Extrapolator, norm
from mdpspec.support import progress
from mdpspec.tensors.graph import Flags, Floats, Indices

MOST_POLICIES = 50
MOST_CYCLES = 2_000  # the most cycles of extrapolation in one evaluation
PATIENCE = 8  # after this many cycles without a shorter step, only rounding error is left
SLOWEST = 10  # an evaluation that stalls within this factor of its goal does not widen the ties
NUDGES = (1e3, 1e6)  # the sizes of the perturbations that break a tie, as multiples of `tie`
VECTORS = 8
EXTREME = 1e100


class Bias(NamedTuple):
    values: Floats
    policy: Indices
    tie: float  # Q-values this close cannot be told apart; it is wider than requested if the chain mixes slowly


def optimal_bias(operator: Operator, relative: Floats, converged: Converged, budget: MemoryBudget) -> Bias:
    """Return the optimal bias and a policy that earns it, from the `relative` values that have `converged`."""
    budget.require_more(VECTORS * relative.nbytes, "finding the bias")
    with progress.timed("finding the bias"):
        return _BiasIteration(operator, converged, Extrapolator.within(budget, len(relative))).run(relative)


def shortfall(operator: Operator, policy: Indices, values: Floats, gain: float) -> float:
    """Bound how far a policy's gain may be below `gain`. By Odoni's bound, any `values` will do."""
    backed_up = operator.following(policy)(values)
    return (
        gain
        - float((backed_up - values)[operator.states].min())
        + change_rounding(operator.rounding, values, backed_up)
    )


class _BiasIteration:
    def __init__(self, operator: Operator, converged: Converged, extrapolator: Extrapolator | None) -> None:
        self._operator = operator
        self._gain = converged.shift
        self._tie = converged.tie
        self._allowance = converged.allowance
        self._extrapolator = extrapolator

    def run(self, relative: Floats) -> Bias:
        declared = policy = self._first_best(relative)
        bias = self._centred(policy, relative)
        for _ in range(MOST_POLICIES):
            if (better := self._improved(policy, bias)) is None:
                break
            policy = better
            bias = self._centred(policy, self._settled(self._less_gain(policy), bias, self._tie))
        if policy is declared:
            return Bias(bias, policy, self._tie)
        # Keep the first declared action wherever that loses none of the bias.
        declared = self._first_best(bias)
        loses = self._settled(self._carrying(declared), bias, self._tie) > self._tie
        return Bias(bias, np.where(loses, policy, declared), self._tie)

    def _first_best(self, values: Floats) -> Indices:
        return self._operator.first_reaching(values, self._operator.backup(values) - self._allowance).policy

    def _centred(self, policy: Indices, relative: Floats) -> Floats:
        """Turn a policy's relative values into its bias, whose long-run mean is 0 from every state."""
        states, means = self._operator.states, self._settled(self._carrying(policy), relative, self._tie)
        if np.ptp(means[states]) <= self._tie:  # subtracting one constant adds no noise to the comparison of actions
            means[states] = means[states].mean()
        return relative - means

    def _improved(self, policy: Indices, bias: Floats) -> Indices | None:
        """Return a policy with a better bias or, failing that, a better next term. Return None if there is neither."""
        operator, follow = self._operator, self._operator.following(policy)
        top = operator.backup(bias)
        first, rival = operator.first_reaching(bias, top - self._allowance)
        if (is_worse := follow(bias) < top - self._tie).any():
            return np.where(is_worse, first, policy)
        if not (rival >= top - self._tie).any() or largest(bias) <= self._tie:
            return None
        carry = self._carrying(policy)
        next_term = self._settled(lambda x: carry(x) - bias, -bias, max(self._tie, largest(bias) / NUDGES[-1] / 100))
        for nudge in NUDGES:
            nudged = bias + next_term * (nudge * self._tie / largest(next_term))
            candidate = self._first_best(nudged)
            other = operator.following(candidate)
            is_better: Flags = (other(nudged) > follow(nudged) + 2 * self._tie) & (other(bias) >= top - self._allowance)
            if is_better.any():
                return np.where(is_better, candidate, policy)
        return None

    def _carrying(self, policy: Indices) -> Callable[[Floats], Floats]:
        """Return the function that gives a vector's mean over the next state."""
        follow = self._operator.following(policy)
        rewards = follow(np.zeros(len(policy)))
        return lambda values: follow(values) - rewards

    def _less_gain(self, policy: Indices) -> Callable[[Floats], Floats]:
        follow, gains = self._operator.following(policy), np.zeros(len(policy))
        gains[self._operator.states] = self._gain
        return lambda values: follow(values) - gains

    def _settled(self, backup: Callable[[Floats], Floats], start: Floats, accuracy: float) -> Floats:
        """Iterate an affine backup from `start`. It is damped, so that a periodic chain settles too."""

        def step(x: Floats) -> Floats:
            return x + DAMPING * ((backup(x) if unit == 1 else backup(x * unit) / unit) - x)

        # Lengths are sums of squares, which overflow or underflow in an extreme unit. A power of 2 rescales exactly.
        size = max(largest(start), accuracy)
        unit = 1.0 if 1 / EXTREME < size < EXTREME else 2.0 ** math.frexp(size)[1]
        x, shortest, waited = start / unit, np.inf, 0
        goal = accuracy / unit / MIXING_STEPS * np.sqrt(len(x)) / 4
        for _ in range(MOST_CYCLES):
            if self._extrapolator:
                x, length = self._extrapolator.run(step, x, goal)
            else:
                for _ in range(DEPTH):
                    before, x = x, step(x)
                length = norm(x - before)
            shortest, waited = min(shortest, length), 0 if length < 0.99 * shortest else waited + 1
            if length <= goal or waited == PATIENCE:
                break
        self._tie *= max(1.0, length / goal / SLOWEST) if accuracy == self._tie else 1.0
        return x * unit
