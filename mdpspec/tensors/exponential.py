"""Where a continuous-time chain is after some time, and what it has earned by then, by repeated squaring.

The chain is uniformised, so that no entry is negative and nothing cancels. The matrix of one short interval is a
Poisson sum. Each squaring doubles the interval, and its rows are then scaled to sum to 1, so that rounding cannot pile
up.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mdpspec.tensors.graph import Floats

Matrix = Any  # a square NumPy array, or a `scipy.sparse.csr_array`


class Flow(NamedTuple):
    chances: Matrix  # of being in each state at the end
    earned: Floats  # (states, amounts)


def halvings_of(mean: float) -> int:
    """Count the squarings that lead from an interval with at most half a tick, on average, to the whole time."""
    return max(0, math.ceil(math.log2(2 * mean)))


def flow_over(
    tick: Matrix, paid: Floats, mean: float, tail: float, watch: Callable[[Matrix], None], identity: Matrix
) -> Flow:
    """Follow a chain for a Poisson number of ticks with this `mean`.

    Each row of `tick` sums to 1, and `paid` is what a state earns while it waits for one tick. The paths that are left
    out have a chance of at most `tail` together, which also bounds each entry that is dropped. `watch` is given each
    matrix before it is squared. The matrices are dense or sparse as the `identity` is.
    """
    halvings = halvings_of(mean)
    short, least = mean / 2**halvings, tail / 2**halvings
    weights = [math.exp(-short)]
    while weights[-1] > least:
        weights.append(weights[-1] * short / len(weights))
    later = np.cumsum(weights[::-1])[::-1]  # the chance of at least so many ticks
    chances, earned = weights[-1] * identity, np.zeros_like(paid)
    for ticks in reversed(range(len(weights) - 1)):
        chances, earned = tick @ chances + weights[ticks] * identity, tick @ earned + later[ticks + 1] * paid
    for _ in range(halvings):
        watch(chances := _tidied(chances, least))
        chances, earned = chances @ chances, earned + chances @ earned
    return Flow(_tidied(chances, least), earned)


def _tidied(matrix: Matrix, least: float) -> Matrix:
    """Drop the negligible entries, which would be slow or would fill the matrix, and scale each row to sum to 1."""
    entries = matrix if isinstance(matrix, np.ndarray) else matrix.data
    entries[entries < least / matrix.shape[0]] = 0.0
    if isinstance(matrix, np.ndarray):
        matrix /= matrix.sum(axis=1, keepdims=True)
        return matrix
    matrix.eliminate_zeros()
    matrix.data /= np.repeat(matrix.sum(axis=1), np.diff(matrix.indptr))
    return matrix
