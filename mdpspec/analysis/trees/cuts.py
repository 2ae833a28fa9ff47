"""Finds the test that best splits a set of rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import Matrix, inline, kernel
from mdpspec.tensors.graph import Floats, Indices


class Cut(NamedTuple):
    feature: int
    rank: int  # the greatest rank that goes to the `below` side


class Group:
    """The rows that reach one node of a tree, sorted by each feature in turn."""

    def __init__(self, ranks: Matrix[np.int32], orders: Matrix[np.int32]) -> None:
        self._ranks, self._orders = ranks, orders
        self.rows: Indices = orders[0]

    @staticmethod
    def of_all(ranks: Matrix[np.int32]) -> Group:
        return Group(ranks, np.argsort(ranks, axis=1, kind="stable").astype(np.int32))

    def parted(self, cut: Cut) -> tuple[Group, Group]:
        ranks, orders = self._ranks, self._orders
        is_below = ranks[cut.feature][orders] <= cut.rank
        below, above = (Group(ranks, orders[side].reshape(len(orders), -1)) for side in (is_below, ~is_below))
        return below, above

    def cheapest_cut(self, costs: Matrix[np.float64]) -> tuple[float, Cut | None]:
        """Return the lowest total cost of any cut, and that cut.

        Each side of a cut pays for the column of `costs` that has the smallest sum over its rows.
        """
        sums, after = np.empty(costs.shape[1]), np.empty(len(self.rows))
        total, feature, rank = _cheapest_cut(costs, self._ranks, self._orders, sums, after)
        return total, Cut(feature, rank) if feature >= 0 else None

    def middle_cut(self, feature: int) -> Cut:
        low, high = self._ranks[feature, self._orders[feature, [0, -1]]].tolist()
        return Cut(feature, _between(low, high))

    def purest_cut(self, costs: Floats, weights: Floats) -> Cut | None:
        """Return the cut that best separates the rows with a cost from those without, by weighted Gini impurity.

        Both arrays have an entry for every row of the table.
        """
        ranks = np.take_along_axis(self._ranks, self._orders, axis=1)
        is_gap = ranks[:, 1:] != ranks[:, :-1]
        if not is_gap.any():
            return None
        masses, impurity = (
            (np.where(costs > 0, weights, 0.0)[self._orders], weights[self._orders]),
            np.zeros(is_gap.shape),
        )
        for side in (slice(None), slice(None, None, -1)):
            wrong, whole = (np.cumsum(mass[:, side], axis=1)[:, :-1][:, side] for mass in masses)
            impurity += wrong * (1 - wrong / whole)
        feature, place = np.unravel_index(np.where(is_gap, impurity, np.inf).argmin(), is_gap.shape)
        return Cut(int(feature), _between(int(ranks[feature, place]), int(ranks[feature, place + 1])))


@inline
def _between(low: int, high: int) -> int:
    """Return the rank midway between two ranks, so that states which are not among the rows go to the nearer side."""
    return (low + high - 1) // 2


@inline
def _add_row(sums: Floats, costs: Matrix[np.float64], row: int) -> None:
    for column in range(len(sums)):
        sums[column] += costs[row, column]


@inline
def _least(sums: Floats) -> float:
    least = sums[0]
    for column in range(1, len(sums)):
        least = sums[column] if sums[column] < least else least
    return least


@kernel
def _cheapest_cut(
    costs: Matrix[np.float64], ranks: Matrix[np.int32], orders: Matrix[np.int32], sums: Floats, after: Floats
) -> tuple[float, int, int]:
    """Return the total cost, feature and rank of the cheapest cut.

    Each side is summed from its own end, because subtracting from the total would lose small costs beside large ones.
    """
    best, best_feature, best_rank = np.inf, -1, 0
    for feature in range(orders.shape[0]):
        order, rank = orders[feature], ranks[feature]
        if len(order) < 2 or rank[order[0]] == rank[order[len(order) - 1]]:
            continue
        sums[:] = 0.0
        for place in range(len(order) - 1, 0, -1):
            _add_row(sums, costs, order[place])
            if rank[order[place - 1]] != rank[order[place]]:
                after[place] = _least(sums)
        sums[:] = 0.0
        for place in range(1, len(order)):
            _add_row(sums, costs, order[place - 1])
            low, high = rank[order[place - 1]], rank[order[place]]
            if low != high and after[place] < best:
                total = _least(sums) + after[place]
                if total < best:
                    best, best_feature, best_rank = total, feature, _between(low, high)
    return best, best_feature, best_rank
