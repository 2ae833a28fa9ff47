"""Computes a policy's flow, which is how often it is in each state.

A policy's figures are linear in its flow, so policies are mixed by mixing their flows. None of this is proved: a policy
that is made from flows is evaluated by the solver before it is reported.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from mdpspec.constraints.axes import Axis
from mdpspec.solve.markov_chain.occupancy import VisitCounter, Visits, distributions
from mdpspec.tensors.answer import Options
from mdpspec.tensors.graph import Floats, Offsets, Tensors
from mdpspec.tensors.policy import Policy
from mdpspec.tensors.segments import per_choice

ACCURACY = 1e-5  # the size of the last iteration's change in a flow, as a share of the tolerance
FINEST = 1e-13
REMEMBERED = 4  # how many recent flows are cached
NO_CELLS = np.zeros(0, np.int64)


class Flow(NamedTuple):
    figures: Floats  # the figure on each axis; NaN for a total to which a loop adds for ever
    passing: Floats  # the expected, discounted visits to some cells, where those are finite
    recurring: Floats  # the visits per step in the long run


class FlowMeter:
    def __init__(self, tensors: Tensors, start: tuple[Offsets, Floats], axes: Sequence[Axis], options: Options) -> None:
        self.tensors = tensors
        self.start = start
        self.axes = axes
        # A total counts the steps of a loop, even if they take no time.
        counted = tensors if tensors.criterion.kind == "average" else replace(tensors, timing=None)
        self._counter = VisitCounter(counted, start, options.limits, accuracy=max(FINEST, ACCURACY * options.tol))
        # Keyed by the digest of a policy's weights, with the most recently used last.
        self._counted: dict[bytes, Visits] = {}

    def on(self, axes: Sequence[Axis]) -> FlowMeter:
        """Return a meter for other axes, which shares the flows that this one has found."""
        meter = copy(self)
        meter.axes = axes
        return meter

    def flow(self, policy: Policy, cells: Offsets = NO_CELLS) -> Flow:
        offsets = np.array([axis.offset for axis in self.axes])
        if policy.reads_step:
            figures, passing = self._within_horizon(policy, cells)
            return Flow(offsets + figures, passing, np.zeros(len(cells)))
        weights = policy.at()
        passing, recurring = self._visits(weights)
        if self.tensors.criterion.kind == "average":
            figures = self._paid(weights, recurring)
        else:
            looping = weights * per_choice(self.tensors.graph, recurring) > 0
            is_endless = [axis.rewards.reward[looping].any() for axis in self.axes]
            figures = np.where(is_endless, np.nan, self._paid(weights, passing))
        return Flow(offsets + figures, passing[cells], recurring[cells])

    def loop_figures(self, policy: Policy) -> Floats:
        """Return the long-run mean of each axis per step of the policy."""
        return self._paid(policy.at(), self._visits(policy.at()).recurring)

    def _visits(self, weights: Floats) -> Visits:
        """Return a policy's visits.

        The last few are cached, since they are needed again to mix the policies and to size their totals.
        """
        taken = np.flatnonzero(weights > 0)
        key = sha256(taken.tobytes() + weights[taken].tobytes()).digest()
        self._counted[key] = visits = self._counted.pop(key, None) or self._counter.count(weights)
        if len(self._counted) > REMEMBERED:
            del self._counted[next(iter(self._counted))]
        return visits

    def _within_horizon(self, policy: Policy, cells: Offsets) -> tuple[Floats, Floats]:
        criterion = self.tensors.criterion
        steps, states = np.divmod(cells, self.tensors.states)
        figures, visits = np.zeros(len(self.axes)), np.zeros(len(cells))
        for step, chances in enumerate(distributions(self.tensors, policy, self.start)):
            counted = criterion.discount**step * chances
            if step == criterion.horizon:
                break
            figures += self._paid(policy.at(step), counted)
            now = slice(*steps.searchsorted([step, step + 1]))
            visits[now] = counted[states[now]]
        return figures + np.array([axis.rewards.final_value for axis in self.axes]) @ counted, visits

    def _paid(self, weights: Floats, visits: Floats) -> Floats:
        taken = weights * per_choice(self.tensors.graph, visits)
        return np.array([taken @ axis.rewards.reward + visits @ axis.rewards.terminal_value for axis in self.axes])
