"""Bounds on the best gain within each end component."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.solve.certificate.rounding import EPSILON, UNDERFLOW
from mdpspec.solve.graph.mec import EndComponents
from mdpspec.solve.problem import Bounds, ShortestPathProblem
from mdpspec.tensors.graph import Flags, Floats
from mdpspec.tensors.segments import greatest

TIED_WITHIN = 8  # a choice is greedy if it is within this many roundings of the best advantage


class Gains(NamedTuple):
    low: Floats  # (components,); any policy of greedy choices earns this much
    high: Floats  # (components,); no policy earns more
    rounding: Floats  # (components,); the part of that gap which is rounding
    greedy: Flags  # (choices,)

    @property
    def middle(self) -> Floats:
        return (self.high + self.low) / 2

    @property
    def error(self) -> Floats:
        return (self.high - self.low) / 2 + EPSILON * np.abs(self.middle)


def odoni_gains(shaped: ShortestPathProblem, mecs: EndComponents, estimate: Floats) -> Gains:
    """Bound each component's gain, from the problem shaped by any potential.

    Shaping does not change the mean reward along an endless path. So the gain lies between the least and the greatest
    advantage per unit of time. `estimate` picks the greedy choices.
    """
    advantage, rounding, time = shaped.reward, shaped.reward_error, shaped.time
    owner = shaped.analysis.owner
    steps = mecs.inside & shaped.is_step
    draws = mecs.inside & ~steps
    depth = len(shaped.layers) - 1  # a step passes at most this many draw nodes

    def most(of_choices: Floats, among: Flags) -> Floats:
        return mecs.greatest(greatest(shaped.graph, np.where(among, of_choices, -np.inf)))

    def per_choice(of_mecs: Floats) -> Floats:
        return mecs.per_node(of_mecs, 0.0)[owner]

    def greatest_rate(amount: Floats, among: Flags) -> Floats:
        """Return each component's greatest amount per unit of time, which is infinite if an instant step pays."""
        if depth:
            amount = amount + per_choice(depth * np.maximum(0.0, most(amount, draws)))
        rate = most(np.where(time > 0, amount / time, np.where(amount <= 0, -np.inf, np.inf)), among)
        return rate * (1 + 2 * EPSILON * np.sign(rate))

    excess = np.where(mecs.inside, advantage - per_choice(estimate) * time, -np.inf)
    shortfall = greatest(shaped.graph, excess)[owner] - excess
    rounding_rate = most(rounding, mecs.inside & (shortfall <= 2 * rounding)) / most(time, steps)
    greedy = mecs.inside & (shortfall <= TIED_WITHIN * per_choice(rounding_rate) * time)
    high = greatest_rate(advantage + rounding, steps)
    low = -greatest_rate(rounding - advantage, greedy & steps)
    low[mecs.greatest(~shaped.analysis.nodes_with(greedy)) > 0] = -np.inf
    return Gains(low, high, (depth + 1) * rounding_rate, greedy)


def gains_from_discounted(discounted: ShortestPathProblem, bounds: Bounds, mecs: EndComponents) -> Gains:
    """Bound each component's gain by its least and greatest discounted value, times `1 - discount`."""
    is_state = np.arange(len(mecs.label)) < discounted.states
    low = -discounted.stopping * mecs.greatest(np.where(is_state, bounds.errors - bounds.values, -np.inf))
    high = discounted.stopping * mecs.greatest(np.where(is_state, bounds.errors + bounds.values, -np.inf))
    rounding = 2 * EPSILON * np.maximum(np.abs(low), np.abs(high)) + UNDERFLOW
    return Gains(low - rounding, high + rounding, rounding, bounds.certified)
