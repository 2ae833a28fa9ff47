"""Modified policy iteration over any `Backup`, under a discount or an average. It needs no SCCs or end components."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from mdpspec.solve.algorithms.backup import Backup
from mdpspec.solve.algorithms.policy_iteration import iterate_policies
from mdpspec.solve.certificate.macqueen import Change, Extrapolation, macqueen, odoni
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.support import progress
from mdpspec.tensors.graph import Criterion

METHOD = "modified-policy-iteration"
MOST_ROUNDS = 1_000_000
MIXING_STEPS = 100  # the guess at the error of a bias, in units of its residual


class Converged(NamedTuple):
    change: Change  # that the last backup made
    rounds: int
    tie: float  # Q-values that are this close cannot be told apart
    allowance: float  # what a policy may lose in each step, and still meet the tolerance


class ModifiedPolicyIteration:
    def __init__(
        self, backup: Backup, criterion: Criterion, tolerance: Tolerance, patience: int, is_exact: bool
    ) -> None:
        """A discount of 1 stands for an average. It gives up if `patience` rounds do not cut the error to a third.

        With `is_exact` it goes on past the tolerance for as long as that is quick.
        """
        self._backup = backup
        self._discount = discount = criterion.discount
        self._stopping = criterion.stopping
        self._tolerance = tolerance
        self._patience = patience
        self._is_exact = is_exact
        self._residual_per_error = self._stopping if discount < 1 else 1.0
        self._q_error_per_error = 1.0 if discount < 1 else MIXING_STEPS
        self._errors: list[float] = []
        self._aim = self._allowed = 0.0  # errors
        self._converged: Converged | None = None

    def run(self) -> Converged | None:
        if self._goes_on(self._backup.improve(np.inf)):
            iterate_policies(self, MOST_ROUNDS)
        return self._converged

    def bound(self, change: Change, loss: float) -> Extrapolation:
        """What to add to the backed-up values, or else the gain, with the error for a policy that loses so much."""
        if self._discount < 1:
            return macqueen(change, self._discount, self._stopping, self._backup.can_terminate, loss)
        return odoni(change, loss)

    def evaluate(self, round_number: int) -> None:
        progress.report(f"solving: round {round_number}")
        self._backup.evaluate(self._aim * self._residual_per_error, effort=2 + round_number // 4)

    def improve(self, round_number: int) -> Hashable | None:
        change = self._backup.improve(4 * self._q_error_per_error * self._allowed)
        return round_number if self._goes_on(change) else None

    def _goes_on(self, change: Change) -> bool:
        shift, error = self.bound(change, 0.0)
        rounding = self.bound(change._replace(low=0.0, high=0.0), 0.0).error
        least_size = self._backup.least_size(shift) if self._discount < 1 else abs(shift)
        self._allowed = self._tolerance.relative * max(least_size - error, self._tolerance.floor)
        self._aim = 1.5 * rounding if self._is_exact else self._allowed / 4
        self._errors.append(error)
        rounds = len(self._errors)
        is_slow = rounds > self._patience + 1 and not error < self._errors[-1 - self._patience] / 3
        tie = 2 * self._q_error_per_error * error
        if error <= self._allowed / 4 and (error <= 2 * self._aim or is_slow) and tie <= self._backup.margin:
            self._converged = Converged(change, rounds, tie, self._allowed * self._residual_per_error / 2)
            return False
        is_lost_in_rounding = rounds > 2 and self._allowed / 8 < rounding and error < 3 * rounding
        return bool(np.isfinite(error)) and not (is_slow or is_lost_in_rounding)
