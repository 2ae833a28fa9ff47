"""Places a tree's thresholds between the points of a grid, where the gridded model does not determine them.

If the action on one side of a threshold is not available at the grid point on the other side, it may be unavailable
anywhere between the two points. The threshold is then moved to the point at which that action is available, so that the
other action covers the whole gap.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.analysis.trees.features import Features
from mdpspec.analysis.trees.tree import Leaf, Tree
from mdpspec.analysis.trees.trials import Trials
from mdpspec.tensors.graph import Indices


def leaning_to_safety(tree: Tree, features: Features, trials: Trials, gridded: set[str]) -> Tree:
    """Return the tree with the `lean` of each split set. `gridded` names the variables that are declared with `on`."""

    def is_available(subtree: Tree, rows: Indices) -> bool:
        return bool((trials.choices_of_tree(subtree, rows) >= 0).all())

    def leaning(node: Tree, rows: Indices) -> Tree:
        if isinstance(node, Leaf):
            return node
        ranks, lean = features.ranks[node.feature, rows], 0
        if features.quantities[features.features[node.feature].quantity].name in gridded:
            lower, upper = rows[ranks == node.cut], rows[ranks == node.cut + 1]
            lean = is_available(node.below, upper) - is_available(node.above, lower)
        below, above = leaning(node.below, rows[ranks <= node.cut]), leaning(node.above, rows[ranks > node.cut])
        return replace(node, below=below, above=above, lean=lean)

    return leaning(tree, np.arange(len(features.states), dtype=np.int32))
