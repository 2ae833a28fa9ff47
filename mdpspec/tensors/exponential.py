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

TAIL = 1e-285  # Smaller chances are dropped. They are below the error that meets any tolerance.
CROWDED = 1e-19  # the relative error from cutting off the series of the short interval
SCALE = 2.0**500  # Factors are scaled by this before a product, since numbers that underflow are slow.
FILLED = 0.1  # Once this share of the entries is not 0, a dense product is quicker.


class Flow(NamedTuple):
    chances: Matrix  # of being in each state at the end
    earned: Floats  # (states, amounts)


def halvings_of(mean: float) -> int:
    """Count the squarings. There must be at least twice as many short intervals as ticks on average.

    The chance of more ticks than intervals must also be below `TAIL`, which Chernoff's bound shows.
    """
    halvings = max(0, math.ceil(math.log2(2 * mean)))
    while (ticks := 2.0**halvings) * math.log(ticks / mean) - ticks + mean < -math.log(TAIL):
        halvings += 1
    return halvings


def flow_over(tick: Matrix, paid: Floats, mean: float, watch: Callable[[Matrix], None], identity: Matrix) -> Flow:
    """Follow a chain for a Poisson number of ticks with this `mean`.

    Each row of `tick` sums to 1, and `paid` is what a state earns while it waits for one tick. `watch` is given each
    matrix before it is squared. The matrices are dense if the `identity` is, or once they have filled up.

    Each short interval has only a few terms. Given the number of ticks, their times are uniform, so paths that crowd
    more of them into one interval are a share of at most `CROWDED` of every entry, however small that entry is.
    """
    halvings = halvings_of(mean)
    short, least = mean / 2**halvings, TAIL / 2**halvings / len(paid)
    weights = [math.exp(-short)]
    while 2**halvings / math.factorial(len(weights) - 1) > CROWDED:
        weights.append(weights[-1] * short / len(weights))
    later = np.cumsum(weights[::-1])[::-1]  # the chance of at least so many ticks
    chances, earned = weights[-1] * identity, np.zeros_like(paid)
    for ticks in reversed(range(len(weights) - 1)):
        chances, earned = tick @ chances + weights[ticks] * identity, tick @ earned + later[ticks + 1] * paid
    chances = _tidied(chances, least)
    for _ in range(halvings):
        if not isinstance(chances, np.ndarray) and chances.nnz > FILLED * len(paid) ** 2:
            watch(chances)
            chances = chances.toarray()
        watch(chances)
        earned, scaled = earned + chances @ earned, chances * SCALE
        chances = _tidied(scaled @ scaled, least * SCALE**2)
    return Flow(chances, earned)


def _tidied(matrix: Matrix, least: float) -> Matrix:
    """Drop the negligible entries, which would be slow or would fill the matrix, and scale each row to sum to 1."""
    entries = matrix if isinstance(matrix, np.ndarray) else matrix.data
    entries[entries < least] = 0.0
    if isinstance(matrix, np.ndarray):
        matrix /= matrix.sum(axis=1, keepdims=True)
        return matrix
    matrix.eliminate_zeros()
    matrix.data /= np.repeat(matrix.sum(axis=1), np.diff(matrix.indptr))
    return matrix
