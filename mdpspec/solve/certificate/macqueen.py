"""Bounds from the least and the greatest change that one synchronous backup makes to any state."""

from __future__ import annotations

from typing import NamedTuple


class Change(NamedTuple):
    low: float
    high: float
    rounding: float  # a bound on the rounding error of any Q-value in that backup


class Extrapolation(NamedTuple):
    shift: float
    error: float


def macqueen(change: Change, discount: float, stopping: float, can_terminate: bool, loss: float) -> Extrapolation:
    """Apply MacQueen's bounds: return the shift to add to the backed-up values, and the error that remains.

    Later backups change every value by between the least and the greatest change, discounted. A terminal value changes
    by 0. The error also covers a policy whose Q-values are at most `loss` below the best. `stopping` is `1 - discount`.
    """
    common = 0.0 if can_terminate else (change.high + change.low) / 2
    return Extrapolation(common * discount / stopping, _spread(change, common, loss) / stopping)


def odoni(change: Change, loss: float) -> Extrapolation:
    """Apply Odoni's bounds: the gain of a model that never stops lies between the least and the greatest change."""
    gain = (change.high + change.low) / 2
    return Extrapolation(gain, _spread(change, gain, loss))


def _spread(change: Change, centre: float, loss: float) -> float:
    return max(change.high - centre, centre - change.low) + loss + 2 * change.rounding
