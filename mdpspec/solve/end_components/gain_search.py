"""Narrows the bounds on gains.

With a slight discount, a problem's values are close to its bias. Each solve corrects the error that the last one left.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mdpspec.solve.algorithms.gauss_seidel import StoppingRule
from mdpspec.solve.algorithms.topological import topological_solver
from mdpspec.solve.certificate.check import residual_problem
from mdpspec.solve.certificate.odoni import Gains, odoni_gains
from mdpspec.solve.graph.mec import EndComponents
from mdpspec.solve.problem import ShortestPathProblem
from mdpspec.solve.request import Request
from mdpspec.support import progress
from mdpspec.tensors.answer import Method
from mdpspec.tensors.graph import Flags, Floats
from mdpspec.tensors.segments import greatest

# The chance of stopping in each solve. A mild chance finds a fair policy cheaply, and often the sign of the gain. A
# slight chance is all that a model needs if it mixes quickly.
MILD, SLIGHT = 1e-3, 1e-8
STOPPING = (1e-10, 1e-10, 1e-10, 1e-11, 1e-12, 1e-12, *[1e-13] * 6)
ROUGH, FINE = 1e-2, 1e-5  # the share of the residual that a solve aims for
SETTLED = 1e-6  # once a gain's estimate changes by less than this share, one-sided bounds are worth computing

Enough = Callable[[Gains], Flags]


class GainSearch:
    """The state of the search: a bias, the problem shaped by it, the bounds that follow, and each gain's estimate."""

    def __init__(self, problem: ShortestPathProblem, mecs: EndComponents, request: Request, needs_ties: bool) -> None:
        self._mecs = mecs
        self._request = request
        self._solver = topological_solver(problem, request, mecs.sccs)
        self.is_exact = needs_ties or (self._solver.is_exact and request.is_proved)
        has_choices = np.count_nonzero(mecs.inside) > len(self._solver.sccs.order)
        mild = [MILD] if has_choices and request.guess is None else []
        slight = [] if self.is_exact or self._solver.factored.any() else [SLIGHT]
        self.stoppings = [*mild, *slight, *STOPPING]  # the chances of stopping to pass to `narrow`, in turn

        self._time = problem.time
        self._unit = self._time.max(where=mecs.inside, initial=0.0)  # the unit of time
        shortest = self._time.min(where=mecs.inside & (self._time > 0), initial=self._unit)
        self._node_time = np.maximum(shortest, greatest(problem.graph, self._time))

        self.bias = np.where(mecs.label >= 0, 0.0 if request.guess is None else request.guess, 0.0)
        self._shaped = residual_problem(problem, self.bias)
        self._estimate = np.zeros(mecs.size)
        self._offsets = dict.fromkeys((-1, 1), self._estimate)  # each side's offset from the estimate
        self.gains = odoni_gains(self._shaped, mecs, self._estimate)
        if np.isfinite(self.gains.error).all() and not len(problem.duration):
            self._estimate = self.gains.middle

    def narrow(self, stopping: float, enough: Enough) -> bool:
        """Narrow the bounds by one more solve, and tell whether that worked. It fails only if numbers overflow."""
        correction, estimate = self._solve(self._shaped.reward, stopping, self._rule(stopping))
        if not np.isfinite(correction).all():
            return False
        self.bias = self.bias + correction
        self._shaped = residual_problem(self._shaped, correction)
        self.gains = odoni_gains(self._shaped, self._mecs, estimate)
        has_settled = np.abs(estimate - self._estimate) <= SETTLED * self._request.tolerance.scale(estimate)
        self._estimate = np.clip(estimate, self.gains.low, self.gains.high)
        if len(self._shaped.duration) and stopping < MILD and has_settled.all() and not enough(self.gains).all():
            self.gains = self._one_sided_gains(stopping)
        return True

    def _one_sided_gains(self, stopping: float) -> Gains:
        """Bound the gains from below and from above, with a separate potential for each side.

        Rounding error in an advantage spoils the bounds if its step is very short, or takes no time. Each side's
        potential moves those errors on to the long steps.
        """
        shaped, mecs = self._shaped, self._mecs
        owner = shaped.analysis.owner
        residual = self._residual()
        slack = 4 * (shaped.reward_error + residual[owner])
        least = mecs.greatest(residual) + self.gains.rounding * self._unit
        slack += (self._time == 0) * mecs.per_node(least, 0.0)[owner]
        least_slack = -greatest(shaped.graph, -slack)
        rule = StoppingRule(share=1 / 8, scale=np.where(mecs.label >= 0, least_slack, 0.0))
        sides = []
        for side in (-1, 1):
            reward = shaped.reward + side * slack - self._time * mecs.per_node(self._offsets[side], 0.0)[owner]
            correction, estimate = self._solve(reward, stopping, rule)
            self._offsets[side] = self._offsets[side] + (estimate - self._estimate)
            sides.append(odoni_gains(residual_problem(shaped, correction), mecs, self._estimate + self._offsets[side]))
        return sides[0]._replace(high=sides[1].high)

    def _rule(self, stopping: float) -> StoppingRule:
        mecs, tolerance = self._mecs, self._request.tolerance
        residual = mecs.per_node(mecs.greatest(self._residual()), 0.0)
        if self.is_exact or stopping == MILD:
            return StoppingRule(share=ROUGH if stopping == MILD else FINE, scale=residual)
        # Aim at a tenth of the tolerance. If the residual is already below that and the bounds are still too wide, aim
        # at a tenth of the residual.
        will_do = mecs.per_node(tolerance.relative * tolerance.scale(self._estimate), 0.0)
        left_by_discount = SLIGHT / self._unit * np.ptp(self.bias) if stopping == SLIGHT else 0.0
        aim = np.maximum(will_do, left_by_discount) * self._node_time
        return StoppingRule(share=0.1, scale=np.minimum(aim, residual))

    def _residual(self) -> Floats:
        """Return each node's residual in the optimality equation."""
        excess = greatest(self._shaped.graph, self._centred(self._shaped.reward))
        return np.where(self._mecs.label >= 0, np.abs(excess), 0.0)

    def _centred(self, reward: Floats) -> Floats:
        return reward - self._time * self._mecs.per_node(self._estimate, 0.0)[self._shaped.analysis.owner]

    def _solve(self, reward: Floats, stopping: float, rule: StoppingRule) -> tuple[Floats, Floats]:
        """Solve under a slight discount. Return the correction to the bias, and the new estimate of each gain."""
        mecs, request = self._mecs, self._request
        rate = stopping / self._unit
        discount = 1.0 if len(self._shaped.duration) else 1 - rate
        discounted = replace(self._shaped, reward=self._centred(reward), discount=discount, stopping=rate)
        method: Method = "policy-iteration" if request.method == "policy-iteration" else "auto"  # never plain sweeps
        values = np.zeros(len(self.bias))
        with progress.timed("narrowing gains under a discount of 1 - %g", stopping):
            self._solver.run(discounted, values, rule, method, request.log)
        # Remove the level that each component's values share, which leaves more digits for their differences.
        level = mecs.greatest(values)
        return values - mecs.per_node(level, 0.0), self._estimate + rate * level
