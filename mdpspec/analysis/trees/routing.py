"""Finds the leaf that each state reaches."""

from __future__ import annotations

import numpy as np

from mdpspec.analysis.trees.tree import Leaf, Split, Tree, nodes_of
from mdpspec.runtime.kernels import Matrix, kernel
from mdpspec.tensors.graph import Indices

_LEAF = -1  # in place of a feature


class Router:
    """A tree as arrays. Its nodes are numbered as `nodes_of` yields them, so a split's `below` child follows it."""

    def __init__(self, tree: Tree, ranks: Matrix[np.int32]) -> None:
        self.nodes, self._ranks = list(nodes_of(tree)), ranks
        tests = [
            (node.feature, node.cut, above(node, number)) if isinstance(node, Split) else (_LEAF, 0, 0)
            for number, node in enumerate(self.nodes)
        ]
        self._tests = np.array(tests, np.int32)

    @property
    def leaves(self) -> dict[int, Leaf]:
        return {number: node for number, node in enumerate(self.nodes) if isinstance(node, Leaf)}

    def reached(self, rows: Indices, origin: int = 0) -> Indices:
        """Return the number of the leaf that each row reaches from the node `origin`."""
        found = np.empty(len(rows), np.int32)
        _route(self._tests, self._ranks, rows, origin, found)
        return found


def above(split: Split, number: int) -> int:
    """Return the number of a split's `above` child, given the `number` of the split itself."""
    return number + 2 * split.below.size


@kernel
def _route(tests: Matrix[np.int32], ranks: Matrix[np.int32], rows: Indices, origin: int, found: Indices) -> None:
    for place in range(len(rows)):
        node = origin
        while tests[node, 0] != _LEAF:
            node = node + 1 if ranks[tests[node, 0], rows[place]] <= tests[node, 1] else tests[node, 2]
        found[place] = node
