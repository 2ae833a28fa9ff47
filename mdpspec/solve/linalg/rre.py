"""Speeds up any affine iteration by reduced-rank extrapolation, a Krylov method that gives the iterates of GMRES.

Unlike BLAS, the kernels add in the same order whatever the number of threads.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mdpspec.runtime.kernels import Matrix, dot, kernel, unsigned
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.partition import chunks, over

DEPTH = 8
MOST_BYTES = 2**29
TILE = 384  # the entries of each move that are processed together, so that all the moves fit in the cache
UNWEIGHTED = np.empty(0)


def norm(vector: Floats) -> float:
    return float(np.sqrt(np.einsum("i,i", vector, vector)))


@kernel
def _record(x: Floats, weight: Floats, move: Floats, spare: Floats, low: int, high: int) -> float:
    """Replace the last point in `move` by the weighted step from it to `x`, and copy `x` to `spare`.

    Return the step's squared length.
    """
    for k in range(unsigned(low), high):
        move[k] = (x[k] - move[k]) * (weight[k] if len(weight) else 1.0)
        spare[k] = x[k]
    return dot(move[low:high], move[low:high])


@kernel
def _multiply(moves: Matrix[np.float64], products: Matrix[np.float64], low: int, high: int) -> None:
    """Accumulate the dot products of the moves, after subtracting the last move from the others.

    The differences are far less alike than the moves, which keeps the fit well conditioned.
    """
    for begin in range(unsigned(low), high, TILE):
        end = min(high, begin + TILE)
        last = moves[DEPTH - 1][begin:end]
        for i in range(DEPTH):
            move = moves[i][begin:end]
            for k in range(len(move) if i < DEPTH - 1 else 0):
                move[k] -= last[k]
            for j in range(i + 1):
                products[i, j] += dot(move, moves[j][begin:end])


@kernel
def _jump(moves: Matrix[np.float64], mix: Floats, back: Floats, weight: Floats, low: int, high: int) -> float:
    """Subtract `back` times each move from the point that follows them. Return the squared length of their `mix`."""
    squares = 0.0
    for begin in range(unsigned(low), high, TILE):
        end = min(high, begin + TILE)
        undone = moves[0][begin:end]
        left = moves[DEPTH - 1][begin:end]
        point = moves[DEPTH][begin:end]
        for k in range(len(left)):
            first = undone[k]
            undone[k] = back[0] * first + back[DEPTH - 1] * left[k]
            left[k] += mix[0] * first
        for i in range(1, DEPTH - 1):
            move = moves[i][begin:end]
            taken, mixed = back[i], mix[i]
            for k in range(len(left)):
                entry = move[k]
                undone[k] += taken * entry
                left[k] += mixed * entry
        for k in range(len(left)):
            point[k] -= undone[k] / weight[unsigned(begin + k)] if len(weight) else undone[k]
        squares += dot(left, left)
    return squares


class Extrapolator:
    def __init__(self, size: int) -> None:
        self._moves = np.zeros((DEPTH + 1) * size).reshape(DEPTH + 1, size)
        self._pieces = chunks(0, size, 2 * size)

    @staticmethod
    def within(budget: MemoryBudget, size: int) -> Extrapolator | None:
        """Return an extrapolator, or None if its vectors would take too much memory."""
        needed = 8 * (DEPTH + 1) * size
        return Extrapolator(size) if needed <= MOST_BYTES and budget.allows(needed) else None

    def run(
        self, step: Callable[[Floats], Floats], x: Floats, goal: float, weight: Floats = UNWEIGHTED
    ) -> tuple[Floats, float]:
        """Take a few steps from `x`, and then jump to the combination of them that moves least, if that clearly helps.

        Return the new point and the weighted length of its step, as soon as that is below `goal`. `x` may be changed.
        """
        moves = self._moves
        moves[0] = x
        for i in range(DEPTH):
            x = step(x)
            length = np.sqrt(sum(over(self._pieces, _record, x, weight, moves[i], moves[i + 1])))
            if not goal < length < np.inf:
                return x, length
        products = np.sum(over(self._pieces, self._products), axis=0)
        if not np.isfinite(products).all():
            return x, length
        products += np.tril(products, -1).T
        mix = np.linalg.lstsq(products[:-1, :-1], -products[-1, :-1], rcond=1e-14)[0]
        back = np.cumsum(np.append(0.0, mix))
        back[-1] = back.sum()
        if back @ products[-1] > DEPTH * products[-1, -1]:  # the fit has mistaken a steady drift for divergence
            return x, length
        shorter = np.sqrt(sum(over(self._pieces, _jump, moves, mix, back, weight)))
        if not shorter < 0.8 * length:
            return x, length
        x[:] = moves[DEPTH]
        return x, shorter

    def _products(self, low: int, high: int) -> Floats:
        _multiply(self._moves, products := np.zeros((DEPTH, DEPTH)), low, high)
        return products
