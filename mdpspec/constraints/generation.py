"""Column generation: the best mixture of the policies so far sets prices, and the prices find the next policy.

Axis 0 is the objective. Each other axis is the slack of a condition.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mdpspec.constraints import errors
from mdpspec.constraints.oracle import Column, Oracle, Reply
from mdpspec.constraints.policies import Schedule
from mdpspec.constraints.programme import Vertex, best_mixture
from mdpspec.tensors.graph import Floats

# The next four constants are shares of the tolerance.
SOLVING = 0.1  # the error of the last solve
SETTLED = 0.05  # a gain that is not worth another solve
# Prices are read with the limits loosened by this much, so that at a corner they are the prices of loosening.
LOOSENING = 0.01
# The margin by which the prices must make a loop lose, since the solver cannot prove that it breaks even.
RAY_MARGIN = 0.01

FIRST_ACCURACY = 1e-3
EARLY_ACCURACY = 0.01  # the error of an earlier solve, as a share of the last gain or of the shortfall
# The factor by which the gain is expected to fall with each solve. Only the solve that seems to be the last is proved.
SHRINKING = 4
MOST_SOLVES = 1_000


@dataclass(frozen=True, eq=False)
class Mixture:
    """A lottery among columns."""

    columns: list[Column]  # the likeliest first, and rays last
    shares: Floats

    @property
    def figures(self) -> Floats:
        return self.shares @ np.array([column.figures for column in self.columns])


@dataclass(frozen=True, eq=False)
class Optimum:
    mixture: Mixture
    prices: Floats  # (conditions,)
    bound: float  # no policy with at least `least_slacks` has a greater objective
    least_slacks: Floats


class Generation:
    def __init__(self, oracle: Oracle) -> None:
        self.oracle = oracle
        self.columns: list[Column] = []
        self.units = np.array([axis.unit for axis in oracle.axes[1:]])  # the unit of each slack
        self.passed_over_infinite = False  # whether policies with an infinite total may have more slack
        free = self._ask(np.eye(len(oracle.axes))[0], FIRST_ACCURACY * oracle.axes[0].unit, is_proved=False)
        if free.value == np.inf:
            self.columns.insert(0, oracle.any_finite())

    def widest(self, counted: Floats, enough: float) -> tuple[Floats, Floats]:
        """Phase I: maximise the smallest scaled slack, and stop once it reaches `enough`.

        Only the `counted` conditions are considered. Return the slacks of the best mixture, and prices that are
        positive for the conditions that keep the smallest slack from growing.
        """
        is_last = False
        while True:
            slacks, is_ray = self._scaled(np.zeros(len(self.units)))
            # The shortfall is one more ray, which raises every slack by as much as it costs.
            shortfall = np.ones((np.count_nonzero(counted), 1))
            gains = np.append(np.zeros(len(is_ray)), -1.0)
            rows = np.hstack([slacks[counted > 0], shortfall])
            found = best_mixture(gains, rows, enough * shortfall[:, 0], np.append(is_ray, True))
            if found is None:
                raise errors.tolerance_missed(np.nan, np.inf, self.oracle.tol)
            prices = np.zeros(len(self.units))
            prices[counted > 0] = found.prices
            reached = self._figures()[1:] @ found.point[:-1]
            if found.point[-1] <= 0 or not prices.any():
                return reached, prices
            weights = np.append(0.0, prices / self.units)
            accuracy = max(SOLVING * self.oracle.tol, 0.0 if is_last else EARLY_ACCURACY * min(found.point[-1], 1.0))
            reply = self._ask(weights, accuracy, is_proved=is_last)
            self.passed_over_infinite |= bool(reply.weights[0])
            is_last = self._gain(reply) <= SETTLED * self.oracle.tol
            if is_last and reply.is_proved:
                return reached, prices

    def optimum(self, least_slacks: Floats) -> Optimum:
        """Phase II: maximise the objective subject to `least_slacks`, which some mixture of the columns must meet."""
        tol, bound = self.oracle.tol, np.inf
        # With only one column, the unconstrained optimum already meets the conditions.
        gain = 0.0 if len(self.columns) == 1 else np.inf
        while True:
            found, unit = self._master(least_slacks - LOOSENING * tol * self.units)
            prices = found.prices * unit / self.units
            is_last = gain <= SHRINKING * SETTLED * tol * unit
            accuracy = max(SOLVING * tol * unit, 0.0 if is_last else EARLY_ACCURACY * min(gain, unit))
            reply = self._ask(np.append(1.0, prices), accuracy, is_proved=is_last)
            bound = min(bound, reply.bound - float(reply.weights[1:] @ least_slacks))
            gain = self._gain(reply)
            if gain <= SETTLED * tol * unit and reply.is_proved:
                break
        return Optimum(self._mixture(self._master(least_slacks)[0].point), prices, bound, least_slacks)

    def offer(self, policy: Schedule) -> None:
        """Add a policy that was found in another way as a column, if it is new and its figures are finite."""
        if not any(np.array_equal(policy.places, column.policy.places) for column in self.columns):
            column = self.oracle.measured(policy)
            if np.isfinite(column.figures).all():
                self.columns.append(column)

    def _ask(self, weights: Floats, accuracy: float, is_proved: bool) -> Reply:
        if self.oracle.solves >= MOST_SOLVES:
            raise errors.tolerance_missed(np.nan, np.inf, self.oracle.tol)
        reply = self.oracle.best(weights, accuracy, self.columns, is_proved)
        if reply.column:
            self.columns.append(reply.column)
        return reply

    def _gain(self, reply: Reply) -> float:
        """Return how much the column that was just added beats the others by, under the reply's weights."""
        if reply.column is None:
            return 0.0
        if reply.column.is_ray:
            return np.inf
        rivals = (reply.weights @ column.figures for column in self.columns[:-1] if not column.is_ray)
        return float(reply.weights @ reply.column.figures - max(rivals))

    def _master(self, least_slacks: Floats) -> tuple[Vertex, float]:
        """Solve the master problem.

        Return the best mixture, and the unit of its objective. The values are centred first, since near the end the
        columns differ only in their last digits.
        """
        slacks, is_ray = self._scaled(least_slacks)
        values = self._figures()[0]
        centre = values[~is_ray][-1]
        unit = max(abs(centre), self.oracle.axes[0].unit)
        found = best_mixture((values - centre * ~is_ray) / unit, slacks, np.zeros(len(slacks)), is_ray)
        if found is None:
            raise errors.unbounded() if is_ray.any() else errors.tolerance_missed(np.nan, np.inf, self.oracle.tol)
        new_unit = max(abs(found.point @ values), self.oracle.axes[0].unit)
        return found._replace(prices=found.prices * unit / new_unit), new_unit

    def _figures(self) -> Floats:
        """Return the figures as an array of shape (axes, columns). Those of rays are raised by a small margin."""
        margin = RAY_MARGIN * self.oracle.tol
        return np.array([each.figures + each.is_ray * margin * np.abs(each.figures) for each in self.columns]).T

    def _scaled(self, least_slacks: Floats) -> tuple[Floats, np.ndarray]:
        is_ray = np.array([column.is_ray for column in self.columns])
        return (self._figures()[1:] - np.outer(least_slacks, ~is_ray)) / self.units[:, None], is_ray

    def _mixture(self, shares: Floats) -> Mixture:
        used = sorted(np.flatnonzero(shares), key=lambda place: (self.columns[place].is_ray, -shares[place]))
        return Mixture([self.columns[place] for place in used], shares[used])
