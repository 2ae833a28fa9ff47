"""Discretises the normal distribution, and the AR(1) process `z' - mean = rho * (z - mean) + sigma * e`."""

from __future__ import annotations

import math
import sys
from functools import cache

import numpy as np

from mdpspec.ir import distributions

MOST_NODES = 200  # With many more nodes than this, the weights of Gauss-Hermite quadrature overflow.

Chain = tuple[list[float], np.ndarray]  # the points, and a row of probabilities for each


@cache
def gauss_hermite(count: int) -> tuple[list[float], list[float]]:
    """Return the Gauss-Hermite points and probabilities for a standard normal distribution."""
    from numpy.polynomial.hermite_e import hermegauss

    points, weights = hermegauss(count)
    return points.tolist(), (weights / weights.sum()).tolist()


def tauchen(count: int, rho: float, sigma: float, mean: float = 0.0, width: float = 3.0) -> Chain | None:
    """Discretise an AR(1) process by Tauchen's method, in which each point takes the mass that is nearest to it.

    The points span `width` stationary standard deviations on either side of the mean.

    If no tails were cut off, every point could reach every other. To preserve that, a row always keeps the neighbours
    of its own point, or of the opposite point if `rho` is negative. The result is None if even the probability of such
    a neighbour is too small for a double.
    """
    points = _centred(width * _stationary_sd(rho, sigma), count)
    borders = (points[:-1] + points[1:]) / 2
    rows = np.zeros((count, count))
    for place, (row, point) in enumerate(zip(rows, points, strict=True)):
        centre = place if rho >= 0 else count - 1 - place
        spared = range(max(centre - 1, 0), min(centre + 2, count))
        sides = distributions.normal_sides(borders, rho * point, sigma)
        first, probabilities = distributions.between_borders(*sides, spared)
        row[first : first + len(probabilities)] = probabilities
        if not row[spared].min() >= sys.float_info.min:
            return None
    return (mean + points).tolist(), rows


def rouwenhorst(count: int, rho: float, sigma: float, mean: float = 0.0) -> Chain:
    """Discretise an AR(1) process by Rouwenhorst's method.

    Point `i` stands for `i` heads among `count - 1` coins. At each step, every coin keeps its side with the same
    probability.
    """
    keep = (1 + rho) / 2
    kept = [np.ones(1)]  # for each number of coins, the distribution of how many keep their side
    for _ in range(count - 1):
        kept.append(np.convolve(kept[-1], [1 - keep, keep]))
    rows = np.array([np.convolve(kept[heads], kept[count - 1 - heads][::-1]) for heads in range(count)])
    return (mean + _centred(math.sqrt(count - 1) * _stationary_sd(rho, sigma), count)).tolist(), rows


def _stationary_sd(rho: float, sigma: float) -> float:
    return sigma / math.sqrt(1 - rho * rho)


def _centred(reach: float, count: int) -> np.ndarray:
    """Return evenly spaced points from `-reach` to `reach`. They are exactly symmetric, so a middle point is 0."""
    return reach * (np.arange(1 - count, count, 2) / (count - 1))
