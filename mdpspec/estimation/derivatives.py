"""The derivatives of a log-likelihood, by finite differences that step around the points where it has no value."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations

import numpy as np

from mdpspec.support.caching import cached_property
from mdpspec.tensors.graph import Floats

RowLogs = Callable[[Floats], Floats | None]  # the log of each row's chance, or None at a point that is not allowed

NO_EFFECT = 1e-10  # A parameter that changes no row's log by more than this is taken to change none.
SHRINKINGS = 8


class Derivatives:
    """Each parameter is moved both ways where that is allowed, and otherwise twice to one side."""

    def __init__(
        self, logs_at: RowLogs, counts: Floats, point: Floats, logs: Floats, steps: Floats, noise: float
    ) -> None:
        self._least_effect = max(NO_EFFECT, 10 * noise)
        self._logs_at, self._counts, self._point, self._logs = logs_at, counts, point, logs
        self._moves = np.zeros((2, len(point)))  # the two offsets of each parameter
        self._rises = np.zeros((2, len(point)))  # of the log-likelihood, at those offsets
        self._curvatures = np.zeros(len(point))
        self.scores = np.zeros((len(logs), len(point)))  # the gradient of each row's log
        for place, step in enumerate(steps):
            self._differentiate(place, step)
        self.gradient = counts @ self.scores
        self.outer_product = self.scores.T @ (counts[:, None] * self.scores)

    @property
    def has_effect(self) -> np.ndarray:
        return self.precisions > 0

    @property
    def precisions(self) -> Floats:
        """Estimate one over each parameter's variance, given the others."""
        return np.maximum(np.diag(self.outer_product), np.abs(self._curvatures))

    @cached_property
    def information(self) -> Floats:
        """The negated Hessian of the log-likelihood."""
        hessian = np.diag(self._curvatures)
        for pair in map(list, combinations(np.flatnonzero(self.has_effect).tolist(), 2)):
            # Two corners on opposite sides cancel each other's error of the first order.
            corners = [found for side in (0, 1) if (found := self._mixed(pair, side, side)) is not None]
            corners = corners or [found for side in (0, 1) if (found := self._mixed(pair, side, 1 - side)) is not None]
            hessian[pair, pair[::-1]] = np.mean(corners) if corners else -self.outer_product[pair[0], pair[1]]
        return -hessian

    def _differentiate(self, place: int, step: float) -> None:
        for _ in range(SHRINKINGS):
            changes = {move: self._change([place], [move]) for move in (step, -step)}
            changes |= {
                2 * move: self._change([place], [2 * move])
                for move in (step, -step)
                if changes[move] is not None and changes[-move] is None
            }
            if len(valid := [(move, change) for move, change in changes.items() if change is not None]) == 2:
                (near, at_near), (far, at_far) = valid
                if max(np.abs(at_near).max(), np.abs(at_far).max()) > self._least_effect:
                    # Each row's log is fitted by a parabola through the three points.
                    bends = (at_far / far - at_near / near) / (far - near)
                    self.scores[:, place], self._curvatures[place] = (
                        at_near / near - bends * near,
                        2 * self._counts @ bends,
                    )
                    self._moves[:, place], self._rises[:, place] = (
                        (near, far),
                        (self._counts @ at_near, self._counts @ at_far),
                    )
                return
            step /= 8

    def _mixed(self, pair: list[int], *sides: int) -> float | None:
        moves, change = self._moves[sides, pair], self._change(pair, self._moves[sides, pair].tolist())
        return None if change is None else (self._counts @ change - self._rises[sides, pair].sum()) / moves.prod()

    def _change(self, places: list[int], moves: list[float]) -> Floats | None:
        point = self._point.copy()
        point[places] += moves
        logs = self._logs_at(point)
        return None if logs is None else logs - self._logs
