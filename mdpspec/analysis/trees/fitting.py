"""Fits a tree to a table of the cost of each leaf in each state."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

import numpy as np

from mdpspec.analysis.trees.cuts import Cut, Group
from mdpspec.analysis.trees.routing import Router, above
from mdpspec.analysis.trees.tree import Leaf, Split, Tree
from mdpspec.runtime.kernels import Matrix
from mdpspec.tensors.graph import Floats, Indices

# Cuts that peel off a few rows each would go on too long, so below the depth `DEEP` each cut halves the range.
DEEP, DEEPEST = 32, 200
MOST_PASSES = 4  # the most passes of retuning
NOTICED = 1e-9  # the share by which a change must lower a cost
IDLE_GAIN = 0.02  # the share of a leaf's cost that is credited to a split which gains nothing by itself


class CostTable:
    """The cost of each candidate leaf in each row, with the methods that fit a tree to those costs.

    `costs` has a row for each column of `ranks`, and a column for each leaf. No cost is negative. Every leaf of a tree
    that is passed to a method must be among the `leaves`.
    """

    def __init__(
        self, ranks: Matrix[np.int32], leaves: Sequence[Leaf], costs: Matrix[np.float64], weights: Floats
    ) -> None:
        self._ranks, self._leaves, self._costs, self._weights = ranks, leaves, costs, weights
        self._columns = {leaf: column for column, leaf in enumerate(leaves)}
        self._everything = Group.of_all(ranks)
        self._sides = np.zeros((len(costs), 2))  # what each row would cost below a split, and above it

    @property
    def best_leaf(self) -> Leaf:
        return self._cheapest(self._everything)[1]

    def cost(self, tree: Tree) -> float:
        return float(_Pricer(tree, self._ranks, self._costs, self._columns).costs(self._everything.rows).sum())

    def grown(self, tree: Tree, most_leaves: int, enough: float) -> Tree:
        """Keep splitting the leaf that gains most, until the tree has `most_leaves` or costs at most `enough`."""
        nodes: dict[int, Leaf | Cut] = {}  # The root has the place 1, and place `p` leads to `2p` and `2p + 1`.
        waiting: list[tuple[float, int, float, Cut, Group]] = []

        def add_leaf(place: int, group: Group) -> float:
            cost, nodes[place] = self._cheapest(group)
            if cost > enough / most_leaves and place.bit_length() < DEEPEST:
                gain, cut = self._best_split(group, cost, nodes[place])
                if cut:
                    cut = cut if place.bit_length() < DEEP else group.middle_cut(cut.feature)
                    heapq.heappush(waiting, (-gain, place, cost, cut, group))
            return cost

        def add(node: Tree, place: int, group: Group) -> float:
            if isinstance(node, Leaf):
                return add_leaf(place, group)
            nodes[place] = cut = Cut(node.feature, node.cut)
            below, above = group.parted(cut)
            return add(node.below, 2 * place, below) + add(node.above, 2 * place + 1, above)

        def assembled(place: int) -> Tree:
            node = nodes[place]
            return node if isinstance(node, Leaf) else Split(*node, assembled(2 * place), assembled(2 * place + 1))

        total = add(tree, 1, self._everything)
        for _ in range(most_leaves - tree.size):
            if total <= enough or not waiting:
                break
            _, place, cost, cut, group = heapq.heappop(waiting)
            nodes[place], (below, above) = cut, group.parted(cut)
            total += add_leaf(2 * place, below) + add_leaf(2 * place + 1, above) - cost
        return assembled(1)

    def retuned(self, tree: Tree) -> tuple[float, Tree]:
        """Give each node the best test for its subtrees, and each leaf the best action, for as long as that helps.

        This is tree alternating optimisation (Carreira-Perpinan and Tavallali, 2018). Return the new cost and tree.
        """
        cost = self.cost(tree)
        for _ in range(MOST_PASSES):
            before, pricer = cost, _Pricer(tree, self._ranks, self._costs, self._columns)
            cost, tree = self._retuned(pricer, 0, self._everything)
            if cost > 0.99 * before:
                break
        return cost, tree

    def pruned(self, tree: Tree, most_leaves: int, enough: float) -> Tree:
        """Return the smallest pruning that costs at most `enough`, or else the cheapest one.

        Only prunings with at most `most_leaves` leaves count.
        """
        pruning = self._prunings(tree, self._everything, most_leaves)
        costs = pruning.costs
        return pruning.tree(1 + int(np.argmax(costs <= max(enough, costs.min() * (1 + NOTICED)))))

    def _cheapest(self, group: Group) -> tuple[float, Leaf]:
        sums = self._costs[group.rows].sum(axis=0)
        return float(sums.min()), self._leaves[int(sums.argmin())]

    def _best_split(self, group: Group, cost: float, leaf: Leaf | Cut) -> tuple[float, Cut | None]:
        """Return the gain of the best split of a group, and its cut.

        If no split gains anything at once, pick one that gathers the costly rows, so that a later split can gain.
        """
        total, cut = group.cheapest_cut(self._costs)
        if cut is None or total < cost * (1 - NOTICED):
            return cost - total, cut
        assert isinstance(leaf, Leaf)
        return IDLE_GAIN * cost, group.purest_cut(self._costs[:, self._columns[leaf]], self._weights)

    def _retuned(self, pricer: _Pricer, number: int, group: Group) -> tuple[float, Tree]:
        node = pricer.router.nodes[number]
        if isinstance(node, Leaf):
            return self._cheapest(group)
        children = [number + 1, above(node, number)]
        if node.size == 2:  # The test and both leaves can be chosen together.
            total, cut = group.cheapest_cut(self._costs)
            if cut is None or (whole := self._cheapest(group))[0] <= total * (1 + NOTICED):
                return whole if cut else self._cheapest(group)
            parts = group.parted(cut)
        else:
            for side, child in enumerate(children):
                self._sides[group.rows, side] = pricer.costs(group.rows, child)
            _, cut = group.cheapest_cut(self._sides)
            parts = group.parted(cut) if cut else (group, group)
            children = [children[self._sides[part.rows].sum(axis=0).argmin()] for part in parts]
            if cut is None or children[0] == children[1]:
                return self._retuned(pricer, children[0], group)
        (first, below), (second, upper) = (self._retuned(pricer, *pair) for pair in zip(children, parts, strict=True))
        return first + second, Split(*cut, below, upper)

    def _prunings(self, tree: Tree, group: Group, most_leaves: int) -> _Prunings:
        if isinstance(tree, Leaf):
            return _Prunings(self._costs[group.rows].sum(axis=0), self._leaves, most_leaves)
        cut = Cut(tree.feature, tree.cut)
        below, above = (
            self._prunings(child, part, most_leaves)
            for child, part in zip((tree.below, tree.above), group.parted(cut), strict=True)
        )
        return _Prunings(below.sums + above.sums, self._leaves, most_leaves, (cut, below, above))


class _Pricer:
    """Says what each row costs under a tree, or under one of its subtrees."""

    def __init__(
        self, tree: Tree, ranks: Matrix[np.int32], costs: Matrix[np.float64], columns: dict[Leaf, int]
    ) -> None:
        self.router, self._costs = Router(tree, ranks), costs
        self._columns = np.array([columns[node] if isinstance(node, Leaf) else 0 for node in self.router.nodes])

    def costs(self, rows: Indices, origin: int = 0) -> Floats:
        return self._costs[rows, self._columns[self.router.reached(rows, origin)]]


class _Prunings:
    """The cheapest way to prune a subtree to each number of leaves. `costs[n - 1]` is the cost with `n` leaves."""

    def __init__(
        self, sums: Floats, leaves: Sequence[Leaf], most: int, split: tuple[Cut, _Prunings, _Prunings] | None = None
    ) -> None:
        self.sums, self._leaf, self._split = sums, leaves[int(sums.argmin())], split
        few, many = sorted((side.costs for side in split[1:]), key=len) if split else ((), ())
        costs = np.full(max(1, len(few) + len(many)), np.inf)
        costs[0] = sums.min()
        for size, cost in enumerate(few, 1):
            joined = costs[size : size + len(many)]
            np.minimum(joined, cost + many, out=joined)
        self.costs: Floats = costs[:most]

    def tree(self, size: int) -> Tree:
        if size == 1 or self._split is None:
            return self._leaf
        cut, below, above = self._split
        sizes = np.arange(max(1, size - len(above.costs)), min(len(below.costs), size - 1) + 1)
        best = int(sizes[(below.costs[sizes - 1] + above.costs[size - sizes - 1]).argmin()])
        return Split(*cut, below.tree(best), above.tree(size - best))
