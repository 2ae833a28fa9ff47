"""Finds the Pareto front from the start by a sandwich method.

The front lies between the convex hull of the policies found so far and the bounds from the weighted solves. Each solve
takes the weights of the hull's facet that may lie farthest from the front.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import HalfspaceIntersection

from mdpspec.constraints import errors
from mdpspec.constraints.axes import Axis
from mdpspec.constraints.oracle import Column, Oracle
from mdpspec.constraints.programme import best_mixture, maximum
from mdpspec.tensors.answer import Options
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.graph import Floats

SOLVING = 0.1  # the share of the gap that a solve may be off by
MERGING = 0.6  # the share of the tolerance by which a point must stand out from the others to be a corner
SLIGHT = 0.1  # the weight of an axis that only breaks ties, as a share of the tolerance


@dataclass(frozen=True, eq=False)
class Front:
    corners: list[Column]
    gap: float  # No policy beats every mixture of the corners by more than this share of the range on all axes.
    is_complete: bool  # whether the gap is as small as was asked for
    solves: int


def pareto_front(compiled: Compiled, axes: Sequence[Axis], options: Options, gap: float, at_most: int) -> Front:
    """Find the front to within `gap`, stopping after `at_most` solves.

    With a `gap` of 0, the corners are exact to the tolerance.
    """
    return _Sandwich(Oracle(compiled, axes, options), gap).refined(at_most)


class _Sandwich:
    def __init__(self, oracle: Oracle, gap: float) -> None:
        self._oracle = oracle
        self._gap = gap
        self._columns: list[Column] = []
        self._weights: list[Floats] = []  # the weights of each solve
        self._bounds: list[float] = []  # the upper bound on each solve's weighted sum
        # For each facet, the number of solves when its reach was last computed, and that reach.
        self._reaches: dict[str, tuple[int, float]] = {}
        self._tried: dict[str, Floats] = {}  # for each facet that was tried, the weights that were really used
        self._doubtful: list[Floats] = []  # Weights that contain a 0. Their point may be needlessly bad on that axis.
        for weights, axis in zip(np.eye(len(oracle.axes)), oracle.axes, strict=True):
            self._solve(weights, SOLVING * max(oracle.tol, gap / 10) * axis.unit)
        # The weights of the first solves: the identity matrix, unless small weights had to replace its zeros. Only
        # non-negative combinations of these rows have a bound.
        self._ends = np.array(self._weights)

    def refined(self, at_most: int) -> Front:
        while True:
            while self._doubtful and self._oracle.solves < at_most:
                self._break_ties(self._doubtful.pop())
            weights, excess = self._widest(self._columns, self._allowed(), is_open=True)
            if excess <= 1 or self._oracle.solves >= at_most:
                break
            self._solve(weights, SOLVING * float(weights @ self._allowed()))
        corners = self._corners()
        ranges = np.ptp([corner.figures for corner in corners], axis=0)
        _, gap = self._widest(corners, np.where(ranges > self._tolerances(), ranges, self._units()), is_open=False)
        return Front(corners, gap, excess <= 1, self._oracle.solves)

    def _solve(self, weights: Floats, accuracy: float) -> None:
        reply = self._oracle.best(weights, accuracy, self._columns)
        if reply.value == np.inf:
            raise errors.endless_total()
        self._weights.append(reply.weights)
        self._bounds.append(reply.bound)
        self._tried[_key(weights)] = reply.weights
        if reply.column:
            self._columns.append(reply.column)
            if self._gap and not reply.weights.all():  # an exact front finds the better point by itself
                self._doubtful.append(reply.weights)

    def _break_ties(self, weights: Floats) -> None:
        """Find the point that is as good under these weights, and better on the axes that they ignore."""
        units = self._units()
        slight = SLIGHT * self._oracle.tol * float(weights @ units)
        reply = self._oracle.best(np.maximum(weights, slight / units), slight * self._gap, [])
        if reply.column and not reply.column.is_ray:
            self._columns.append(reply.column)

    def _units(self) -> Floats:
        return self._oracle.units(np.abs(self._undominated()).max(axis=0))

    def _tolerances(self) -> Floats:
        return self._oracle.tol * self._units()

    def _allowed(self) -> Floats:
        """Return how far the front may lie beyond the hull on each axis, before points are merged."""
        tolerances = self._tolerances()
        return np.maximum(self._gap * np.ptp(self._undominated(), axis=0), tolerances) - MERGING * tolerances

    def _undominated(self) -> Floats:
        """Return the points that no other point dominates.

        An end that is best on one axis may be needlessly bad on another, and must not set that axis's range.
        """
        points = np.array([column.figures for column in self._columns])
        leads = (points[:, None] - points[None]) / self._oracle.units(points[None]) / self._oracle.tol
        is_beaten = ((leads >= -MERGING).all(axis=2) & (leads > 1).any(axis=2)).any(axis=0)
        return points[~is_beaten]

    def _widest(self, columns: Sequence[Column], scale: Floats, is_open: bool) -> tuple[Floats, float]:
        """Return the weights of the facet with the widest gap, and that gap in multiples of `scale`.

        With `is_open`, only the facets that have not been tried count. A facet's reach can only fall with more solves,
        so it is computed again only if the facet might still be the widest.
        """
        points = np.array([column.figures - column.errors for column in columns])
        facets = _facets(points, self._units()) @ self._ends
        keys = list(map(_key, facets))
        facets = np.array([self._tried.get(key, weights) for key, weights in zip(keys, facets, strict=True)])
        floors, sizes = (facets @ points.T).max(axis=1), facets @ scale
        reaches = np.array([self._reaches.get(key, (0, np.inf))[1] for key in keys])
        reaches[[is_open and key in self._tried for key in keys]] = -np.inf
        while True:
            place = int(np.argmax((reaches - floors) / sizes))
            if reaches[place] == -np.inf or self._reaches.get(keys[place], (0,))[0] == len(self._bounds):
                return facets[place], max(0.0, float((reaches[place] - floors[place]) / sizes[place]))
            reaches[place] = self._reach(facets[place], points[np.argmax(points @ facets[place])])
            self._reaches[keys[place]] = len(self._bounds), reaches[place]

    def _reach(self, weights: Floats, nearby: Floats) -> float:
        """Return the reach of these weights: the greatest weighted sum that the solves so far leave possible."""
        solved = np.array(self._weights)
        room = self._bounds - solved @ nearby
        rows = np.maximum(0.0, np.vstack([solved, weights]) @ np.linalg.inv(self._ends)) * (self._ends @ self._units())
        sizes = rows.sum(axis=1)
        rows /= sizes[:, None]
        found = maximum(rows[-1], -rows[:-1], -room / sizes[:-1], (None, None))
        return np.inf if found is None else float(weights @ nearby + sizes[-1] * found.value)

    def _corners(self) -> list[Column]:
        """Return the columns that are corners.

        Starting with the earliest, drop each that a mixture of the others matches.
        """
        corners, units = list(self._columns), self._units()
        for column in self._columns:
            others = [other for other in corners if other is not column]
            leads = np.array([(other.figures - column.figures) / units for other in others]).T
            least = np.full(len(units), -MERGING * self._oracle.tol)
            if others and best_mixture(np.zeros(len(others)), leads, least, np.zeros(len(others), bool)):
                corners = others
        return corners


def _facets(points: Floats, units: Floats) -> Floats:
    """Return the weights of each facet of the points' hull.

    Under such weights, several points, or a point and a direction of loss, tie for the best. These weights are the
    corners of the best weighted sum, seen as a function of weights that sum to 1.
    """
    scaled = (points - points.max(axis=0)) / units  # so the best sum is at most 0
    free = len(units) - 1
    above_points = np.column_stack([scaled[:, :free] - scaled[:, free:], -np.ones(len(points)), scaled[:, free]])
    within_simplex = np.vstack([-np.eye(free, free + 2), [*np.ones(free), 0, -1]])
    below_lid = [*np.zeros(free), 1, -2]
    inside = np.append(np.full(free, 1 / len(units)), 1.0)
    corners = HalfspaceIntersection(np.vstack([above_points, within_simplex, below_lid]), inside).intersections
    weights = corners[corners[:, -1] < 1, :free]
    weights = np.column_stack([weights, 1 - weights.sum(axis=1)])
    return np.where(weights > 1e-13, weights, 0.0) / units


def _key(weights: Floats) -> str:
    """Return a key that identifies a facet, whatever rounding did to the last digits of its weights."""
    return " ".join(f"{weight:.8e}" for weight in weights / weights.max())
