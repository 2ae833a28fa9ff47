"""Speeds up any affine iteration by reduced-rank extrapolation, a Krylov method that gives the iterates of GMRES.

Unlike BLAS, the kernels add in the same order whatever the number of threads.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mdpspec.runtime.arrays import is_on_host, on_host
from mdpspec.runtime.kernels import Matrix, dot, kernel, unsigned
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.partition import chunks, over

DEPTH = 8
MOST_BYTES = 2**29
TILE = 384  # entries of every move that stay in the cache together
UNWEIGHTED = np.empty(0)


def norm(vector: Floats) -> float:
    return float(np.sqrt(np.einsum("i,i", vector, vector) if is_on_host(vector) else (vector * vector).sum()))


@kernel
def _record(x: Floats, weight: Floats, move: Floats, spare: Floats, low: int, high: int) -> float:
    """Turns `move` from the last point into the weighted step to `x`, and keeps `x` in `spare`."""
    for k in range(unsigned(low), high):
        move[k] = (x[k] - move[k]) * (weight[k] if len(weight) else 1.0)
        spare[k] = x[k]
    return dot(move[low:high], move[low:high])


@kernel
def _multiply(moves: Matrix[np.float64], products: Matrix[np.float64], low: int, high: int) -> None:
    """Takes the last move from the others first. Their differences are far less alike, which keeps the fit sound."""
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
    """Takes `back` of each move from the point that follows them. Gives the squared length of their `mix`."""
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
    def within(budget: MemoryBudget, like: Floats) -> Extrapolator | None:
        """Return one for vectors like this one, but only if its own vectors take little memory."""
        needed = (DEPTH + 1) * like.nbytes
        if needed > MOST_BYTES or not budget.allows(needed):
            return None
        return Extrapolator(len(like)) if is_on_host(like) else _GpuExtrapolator(like)

    def run(
        self, step: Callable[[Floats], Floats], x: Floats, goal: float, weight: Floats = UNWEIGHTED
    ) -> tuple[Floats, float]:
        """Takes a few steps from `x`, then jumps to the mix of them that moves least, if that clearly helps.

        Returns the point and the weighted length of its step, early once that is below `goal`. It may change `x`.
        """
        moves = self._moves
        moves[0] = x
        for i in range(DEPTH):
            x = step(x)
            length = np.sqrt(self._recorded(x, weight, i))
            if not goal < length < np.inf:
                return x, length
        products = self._products()
        if not np.isfinite(products).all():
            return x, length
        products += np.tril(products, -1).T
        mix = np.linalg.lstsq(products[:-1, :-1], -products[-1, :-1], rcond=1e-14)[0]
        back = np.cumsum(np.append(0.0, mix))
        back[-1] = back.sum()
        if back @ products[-1] > DEPTH * products[-1, -1]:  # the fit takes a steady drift for a divergence
            return x, length
        shorter = np.sqrt(self._jumped(mix, back, weight))
        if not shorter < 0.8 * length:
            return x, length
        x[:] = moves[DEPTH]
        return x, shorter

    def _recorded(self, x: Floats, weight: Floats, i: int) -> float:
        return sum(over(self._pieces, _record, x, weight, self._moves[i], self._moves[i + 1]))

    def _products(self) -> Floats:
        def of_piece(low: int, high: int) -> Floats:
            _multiply(self._moves, products := np.zeros((DEPTH, DEPTH)), low, high)
            return products

        return np.sum(over(self._pieces, of_piece), axis=0)

    def _jumped(self, mix: np.ndarray, back: Floats, weight: Floats) -> float:
        return sum(over(self._pieces, _jump, self._moves, mix, back, weight))


class _GpuExtrapolator(Extrapolator):
    """Makes the three passes over the vectors with array operations, since kernels run only on the processor."""

    def __init__(self, like: Floats) -> None:
        self._moves = np.zeros_like(like, shape=(DEPTH + 1, len(like)))

    def _recorded(self, x: Floats, weight: Floats, i: int) -> float:
        assert weight is UNWEIGHTED
        self._moves[i] = move = x - self._moves[i]
        self._moves[i + 1] = x
        return float((move * move).sum())

    def _products(self) -> Floats:
        moves, products = self._moves, np.zeros_like(self._moves, shape=(DEPTH, DEPTH))
        moves[: DEPTH - 1] -= moves[DEPTH - 1]
        for i in range(DEPTH):
            for j in range(i + 1):
                products[i, j] = (moves[i] * moves[j]).sum()
        return on_host(products)

    def _jumped(self, mix: np.ndarray, back: Floats, weight: Floats) -> float:
        moves = self._moves
        moves[DEPTH] -= sum(moves[i] * float(share) for i, share in enumerate(back))
        left = moves[DEPTH - 1] + sum(moves[i] * float(share) for i, share in enumerate(mix))
        return float((left * left).sum())
