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
DAMPING = 0.85  # the share of a backup that is taken without a discount, so that cycles die out
MIXING_STEPS = 100  # the estimated error of a bias, as a multiple of its residual


class Converged(NamedTuple):
    change: Change  # the change that the last backup made
    rounds: int
    shift: float  # to add to the backed-up values; under an average, the gain
    error: float  # also covers a policy that loses `allowance` in every step
    tie: float  # Q-values that are this close cannot be told apart by the bounds
    exact_tie: float  # Q-values that are this close could not be told apart by any number of rounds
    allowance: float  # the declared order decides among the actions that are this close to the best


class ModifiedPolicyIteration:
    def __init__(
        self, backup: Backup, criterion: Criterion, tolerance: Tolerance, patience: int, is_exact: bool
    ) -> None:
        """Prepare to iterate. A discount of 1 stands for an average.

        The iteration gives up if `patience` rounds do not cut the error to a third. With `is_exact`, it continues past
        the tolerance for as long as it converges quickly.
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
        self._aim = self._allowed = 0.0  # the error to aim for, and the error that the tolerance allows
        self._converged: Converged | None = None

    def run(self) -> Converged | None:
        if self._goes_on(self._backup.improve(np.inf)):
            iterate_policies(self, MOST_ROUNDS)
        return self._converged

    def refine(self) -> Converged | None:
        """Continue from the last round while convergence is quick, to settle close decisions and small values."""
        if not self._is_exact:
            self._is_exact, self._converged, self._aim = True, None, self._aim / 1e4
            iterate_policies(self, MOST_ROUNDS)
        return self._converged

    def _bound(self, change: Change, loss: float) -> Extrapolation:
        """Return the shift, and an error that covers a policy which loses `loss` in each step."""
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
        shift, error = self._bound(change, 0.0)
        rounding = self._bound(change._replace(low=0.0, high=0.0), 0.0).error
        least_size = (self._backup.least_size(shift) if self._discount < 1 else abs(shift)) - error
        tolerance = self._tolerance
        self._allowed = tolerance.relative * max(least_size, tolerance.least_scale)
        wanted = (
            tolerance.relative * max(least_size, tolerance.sharp.floor) / 4 if least_size > 0 else self._allowed / 4
        )
        self._aim = 1.5 * rounding if self._is_exact else max(wanted, 1.5 * rounding)
        self._errors.append(error)
        rounds = len(self._errors)
        is_slow = rounds > self._patience + 1 and not error < self._errors[-1 - self._patience] / 3
        tie = 2 * self._q_error_per_error * error
        is_near = error <= (self._aim if self._aim > 2 * rounding else 2 * self._aim)
        if error <= self._allowed / 4 and (is_near or is_slow) and tie <= self._backup.margin:
            exact_tie = 6 * self._q_error_per_error * rounding
            noise = max((change.high - change.low) / 2, exact_tie)
            affordable = max(wanted, error) * self._residual_per_error
            allowance = min(tie, noise, affordable)
            error = self._bound(change, allowance).error
            self._converged = Converged(change, rounds, shift, error, tie, exact_tie, allowance)
            return False
        is_lost_in_rounding = rounds > 2 and self._allowed / 8 < rounding and error < 3 * rounding
        return bool(np.isfinite(error)) and not (is_slow or is_lost_in_rounding)
