"""The soft Bellman backup of `logit`, in which `scale * log(sum(exp(Q / scale)))` replaces the maximum."""

from __future__ import annotations

import math

import numpy as np

from mdpspec.runtime.kernels import inline, kernel, unsigned
from mdpspec.solve.bellman import Bellman, RewardModel, best_choice
from mdpspec.tensors.graph import Floats, Graph, Tensors
from mdpspec.tensors.partition import over
from mdpspec.tensors.rows import choices_of

VANISHING = 700.0  # A choice that is this many scales below the best has a chance of less than 1e-304.


class SoftBellman:
    """Backups of maximised values. `values` holds every node and `out` the states, as in `Bellman`."""

    def __init__(self, tensors: Tensors) -> None:
        assert tensors.criterion.logit
        self.scale = tensors.criterion.logit
        self.bellman = Bellman(tensors)
        self.weights = np.empty(tensors.choices)  # the chance of each choice in the last backup

    def improve(self, values: Floats, out: Floats) -> None:
        bellman = self.bellman
        bellman.update_draw_nodes(values)
        over(bellman.state_chunks, _improve_softly, bellman.model, self.scale, values, self.weights, out)


@inline
def soft_maximum(graph: Graph, state: int, top: float, scale: float, q: Floats) -> float:
    """Return a state's value, and replace its Q-values by their chances. `top` is the greatest of them.

    Every exponent is taken relative to `top`, so a tiny scale cannot overflow.
    """
    total = 0.0
    for choice in choices_of(graph, state):
        gap = (q[choice] - top) / scale
        q[choice] = 1.0 if gap == 0 else math.exp(gap) if gap > -VANISHING else 0.0
        total += q[choice]
    if total <= 1:  # No other choice counts, or the value is unknown.
        return top
    share = 1 / total
    for choice in choices_of(graph, state):
        q[choice] *= share
    return top + scale * math.log(total)


@kernel
def _improve_softly(
    model: RewardModel, scale: float, values: Floats, weights: Floats, out: Floats, low: int, high: int
) -> None:
    for state in range(unsigned(low), high):
        top, taken = best_choice(model, values, weights, state)
        out[state] = soft_maximum(model.graph, state, top, scale, weights) if taken >= 0 else values[state]
