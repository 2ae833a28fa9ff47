"""Backups that round outwards, so that each state gets bounds of its own from any implementation of the backup.

A backup is monotone. If it lowers no entry of a vector, the true values lie above that vector, and if it raises
none, they lie below.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mdpspec.runtime.arrays import slices
from mdpspec.tensors.graph import Floats

BELOW, ABOVE = -1.0, 1.0


def outward_backup(backup: Callable[[Floats], Floats], values: Floats, rounding: float, side: float) -> Floats:
    """Return a bound, on that `side`, of the exact backup of `values`.

    A Q-value's error is at most `rounding` times the sizes of its reward and of the next values. The reward is no
    larger than the Q-value and the next values together, so it is enough to move those two outwards.
    """
    return moved(backup(moved(values.copy(), 4 * side * rounding)), 2 * side * rounding)


def moved(values: Floats, share: float) -> Floats:
    """Add `share` times its absolute value to each value, in place."""
    for part in slices(len(values)):
        values[part] += share * np.abs(values[part])
    return values


def guessed_bound(values: Floats, error: float, side: float) -> Floats:
    """Return a likely bound, given one `error` for all states. A value within that error of 0 is guessed to be 0."""
    bound = values + 2 * side * error
    for part in slices(len(values)):
        bound[part][np.abs(values[part]) <= error] = 0.0
    return bound


def is_bound(guess: Floats, backed_up: Floats, side: float) -> bool:
    """Tell whether a guess is proved by its outward backup, under a discount."""
    return bool((backed_up <= guess if side == ABOVE else backed_up >= guess).all())
