"""Maximises a log-likelihood within bounds.

Far from the top it steps by the outer product of the rows' scores (the BHHH method), and near it by Newton's method.
Both are blind to the parameters' units, and both simply step back from a point where the model is invalid. The
bounded methods of `scipy.optimize` need a finite value everywhere, and loading them takes longer than a small fit.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mdpspec.estimation.derivatives import Derivatives
from mdpspec.estimation.likelihood import Likelihood
from mdpspec.support import progress
from mdpspec.tensors.graph import Flags, Floats

MOST_ROUNDS = 200
ROUGH_ROUNDS = 15  # by the outer product, at most
NEAR, SETTLED, NOISY = 1.0, 1e-8, 1e-4  # squared distances from the top, in standard errors
STEP = 0.01  # of a finite difference, in standard errors
FLATTEST = 1e-7  # the least curvature that a step assumes, where each parameter alone has a curvature of 1


@dataclass(frozen=True, eq=False)
class Summit:
    point: Floats
    log_likelihood: float
    derivatives: Derivatives
    is_free: Flags  # whether a parameter has an effect, and is not held by one of its bounds
    has_converged: bool


class Search:
    def __init__(self, likelihood: Likelihood, counts: Floats, low: Floats, high: Floats) -> None:
        self.likelihood, self._counts, self._low, self._high = likelihood, counts, low, high

    def logs_at(self, point: Floats) -> Floats | None:
        is_allowed = ((self._low <= point) & (point <= self._high) & np.isfinite(point)).all()
        return self.likelihood(point) if is_allowed else None

    def run(self, point: Floats, logs: Floats) -> Summit:
        """Climb from a point whose rows have these logs."""
        sizes = np.where(point != 0, np.abs(point), np.minimum(1.0, self._high - self._low))
        steps, is_near = 1e-3 * sizes, False
        for rounds in range(MOST_ROUNDS):
            progress.report(f"fitting: round {rounds + 1}, log-likelihood {self._counts @ logs:.6g}")
            found = Derivatives(self.logs_at, self._counts, point, logs, steps, self.likelihood.noise)
            # With much data, or large values, a difference must be wider to stand out from the rounding.
            noise = self.likelihood.noise * float(self._counts.sum())
            sizes = np.where(found.has_effect, sizes, np.maximum(sizes, 1.0))  # A first value may be tiny by chance.
            is_held = ((point <= self._low) & (found.gradient <= 0)) | ((point >= self._high) & (found.gradient >= 0))
            is_free = found.has_effect & ~is_held
            direction = _direction(found, found.information if is_near else found.outer_product, is_free)
            distance = float(found.gradient @ direction)
            with np.errstate(divide="ignore"):
                wanted = np.minimum(
                    max(STEP, 100 * np.sqrt(noise)) / np.sqrt(found.precisions), 0.01 * np.maximum(sizes, np.abs(point))
                )
            is_well_scaled = bool((np.abs(np.log(steps / wanted)) < np.log(4)).all())
            higher = (
                None if distance < max(SETTLED, noise / 10) else self._along(point, logs, direction, found.gradient)
            )
            if higher is None and is_near and is_well_scaled:
                return Summit(point, float(self._counts @ logs), found, is_free, distance < max(NOISY, 10 * noise))
            is_near |= distance < NEAR or higher is None or rounds >= ROUGH_ROUNDS
            point, logs = higher or (point, logs)
            steps = wanted
        return Summit(point, float(self._counts @ logs), found, is_free, False)

    def _along(self, point: Floats, logs: Floats, direction: Floats, gradient: Floats) -> tuple[Floats, Floats] | None:
        """Find a higher point in a direction. The step is halved until it gains, or doubled while it gains more."""
        best, most, length = None, 0.0, 1.0
        for _ in range(40):
            trial = np.clip(point + length * direction, self._low, self._high)
            found = self.logs_at(trial)
            gain = -np.inf if found is None else float(self._counts @ (found - logs))
            if found is not None and gain > most:
                best, most = (trial, found), gain
                if length < 1 or gain < 0.7 * (gradient @ (trial - point)):
                    break
                length *= 2
            elif best:
                break
            else:
                length /= 2
        return best


def _direction(found: Derivatives, curvature: Floats, is_free: Flags) -> Floats:
    """Solve for Newton's step, with the curvature made positive so that the step climbs."""
    scales = 1 / np.sqrt(found.precisions[is_free])
    values, vectors = np.linalg.eigh(curvature[np.ix_(is_free, is_free)] * np.outer(scales, scales))
    along = vectors.T @ (scales * found.gradient[is_free]) / np.maximum(np.abs(values), FLATTEST)
    direction = np.zeros(len(is_free))
    direction[is_free] = scales * (vectors @ along)
    return direction
