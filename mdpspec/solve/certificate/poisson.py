"""The weights that uniformisation gives to each number of ticks, and what is lost by cutting them off."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mdpspec.solve.certificate.rounding import EPSILON
from mdpspec.support.caching import cached_property
from mdpspec.tensors.graph import Floats

TAIL = 1e-300  # the most probability that is cut off on each side
_LOG_TAIL = -math.log(TAIL)


def left_edge(mean: float) -> int:
    """Return a count that a Poisson variable falls below with probability at most `TAIL`, by Chernoff's bound."""
    return max(math.floor(mean - math.sqrt(2 * _LOG_TAIL * mean)), 0)


def right_edge(mean: float) -> int:
    """Return a count that a Poisson variable reaches with probability at most `TAIL`, by Bernstein's bound."""
    return math.ceil(mean + _LOG_TAIL / 3 + math.sqrt(_LOG_TAIL**2 / 9 + 2 * _LOG_TAIL * mean))


@dataclass(frozen=True)
class PoissonWeights:
    """For a Poisson count N, weight `k` is P(N = k), or P(N > k) if it `accumulates`.

    Weights before `left` are taken as 0, or as 1 if it `accumulates`. Weights from `right` on are taken as 0.
    """

    mean: float
    accumulates: bool

    @property
    def left(self) -> int:
        return left_edge(self.mean)

    @property
    def right(self) -> int:
        return right_edge(self.mean)

    @property
    def total(self) -> float:
        """The sum of all the true weights."""
        return self.mean if self.accumulates else 1.0

    @property
    def truncation(self) -> float:
        """A bound on the total absolute error that truncation and underflow leave in the weights."""
        return 4 * TAIL * (self.right + 1) * (self.right - self.left + 1 if self.accumulates else 1)

    @property
    def rounding(self) -> float:
        """The relative error of a weight past `left`, or of a sum of them."""
        return 4 * (self.right - self.left + 2) * EPSILON

    def between(self, begin: int, end: int) -> Floats:
        """Return the weights `begin:end`, which must all lie on one side of `left`."""
        if end <= self.left:
            return np.full(end - begin, float(self.accumulates))
        return self._window[begin - self.left : end - self.left]

    def remaining(self, begin: int) -> float:
        """Return the sum of the weights from `begin` on. `begin` must not be before `left`."""
        return float(self._window[begin - self.left :].sum())

    def may_decay(self, begin: int, leak: float) -> bool:
        """Tell whether `decaying_sum` is valid. Its closed form includes counts below `begin`, which must be rare."""
        return 0 < begin <= left_edge(self.mean * (1 - leak))

    def decaying_sum(self, begin: int, leak: float) -> tuple[float, float]:
        """Return the sum over j of weight `begin + j` times `(1 - leak) ** j`, and its relative error.

        It follows from the generating function: E[(1 - leak) ** N] = exp(-mean * leak).
        """
        if leak == 0:
            return (self.mean - begin if self.accumulates else 1.0), EPSILON
        exponent = -self.mean * leak - begin * math.log1p(-leak)
        if self.accumulates:
            cancellation = self.mean / (self.mean * (1 - leak) - begin)
            return -math.expm1(exponent) / leak, 16 * EPSILON * cancellation
        return math.exp(exponent), math.expm1(min(16 * EPSILON * (self.mean * leak + 1), 700.0))

    @cached_property
    def _window(self) -> Floats:
        """The weights `left:right`, computed outwards from the mode as Fox and Glynn do, so that nothing overflows."""
        mode = math.floor(self.mean)
        below = np.cumprod(np.arange(mode, self.left, -1) / self.mean)[::-1]
        above = np.cumprod(self.mean / np.arange(mode + 1, self.right))
        chances = np.concatenate([below, [1.0], above])
        chances /= chances.sum()
        return np.append(np.cumsum(chances[:0:-1])[::-1], 0.0) if self.accumulates else chances
