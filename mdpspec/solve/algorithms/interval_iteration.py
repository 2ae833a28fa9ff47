"""Gives each state of a discounted model its own error, where one error for all would swamp the smallest values."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpspec.solve.algorithms.backup import Operator
from mdpspec.solve.certificate.enclosure import ABOVE, BELOW, guessed_bound, is_bound, moved, outward_backup
from mdpspec.solve.certificate.rounding import EPSILON, UNDERFLOW
from mdpspec.support import progress
from mdpspec.tensors.graph import Floats, Indices

SLACK = 16  # roundings of slack added after each backup, so that the next one provably stays within the bounds
PATIENCE = 1_500  # in units of `1 / (1 - discount)` backups; twice as long as any double takes to underflow


class Enclosure(NamedTuple):
    values: Floats
    errors: Floats
    policy: Indices  # a policy that earns the values, within their errors


def small_values_are_zero(operator: Operator, values: Floats, error: float) -> bool:
    """Prove that every value within `error` of 0 is exactly 0, as in a state that never pays again."""
    guesses = ((guessed_bound(values, error, side), side) for side in (BELOW, ABOVE))
    return all(
        is_bound(guess, outward_backup(operator.backup, guess, operator.rounding, side), side)
        for guess, side in guesses
    )


def enclose(operator: Operator, values: Floats, error: float, stopping: float) -> Enclosure | None:
    """Replace one shared `error` by an error for each state, or return None. `stopping` is `1 - discount`."""
    if not (bounds := _closed(operator.backup, operator.rounding, values, error, stopping)):
        return None
    lower, upper = bounds
    middle = (lower + upper) / 2
    policy = operator.first_reaching(middle, operator.backup(middle) - (upper - lower)).policy
    follow = operator.following(policy)
    # The policy may lose a little at near ties.
    if not is_bound(lower, outward_backup(follow, lower, operator.rounding, BELOW), BELOW):
        if not (earned := _closed(follow, operator.rounding, values, error, stopping)):
            return None
        lower = np.minimum(lower, earned[0])
    errors = np.maximum(upper - middle, middle - lower) + EPSILON * np.abs(middle) + UNDERFLOW / stopping
    return Enclosure(middle, errors, policy)


def _closed(
    backup: Callable[[Floats], Floats], rounding: float, values: Floats, error: float, stopping: float
) -> tuple[Floats, Floats] | None:
    """Back up a lower and an upper bound until both are proved and the gap between them has stopped shrinking."""
    lower, upper = (guessed_bound(values, error, side) for side in (BELOW, ABOVE))
    slack = SLACK * rounding
    for sweep in range(int(PATIENCE / stopping)):
        progress.report(f"bounding the smallest values: sweep {sweep:,}")
        low, high = outward_backup(backup, lower, rounding, BELOW), outward_backup(backup, upper, rounding, ABOVE)
        is_proved = is_bound(lower, low, BELOW) and is_bound(upper, high, ABOVE)
        # A value that cancels to 0 gets no slack from its own size, so it gets a share of the gap. That share would
        # compound along a path, so it is capped by the rounding error of this one backup.
        spare = np.minimum(stopping / 8 * (high - low), 4 * (outward_backup(backup, lower, rounding, ABOVE) - low))
        low, high = moved(low, -slack) - spare, moved(high, slack) + spare
        if is_proved and (high - low >= (1 - stopping / 2) * (upper - lower) - UNDERFLOW).all():
            return lower, upper
        lower, upper = low, high
    return None
