"""Evaluates a policy roughly, by Gauss-Seidel sweeps and extrapolation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from mdpspec.solve.linalg.gauss_seidel import RedBlackStripes
from mdpspec.solve.linalg.rre import DEPTH, Extrapolator
from mdpspec.solve.linalg.system import FixedPointSystem
from mdpspec.tensors.graph import Floats

SLIGHT_WEAR = 0.5  # more wear than this means that the policy stays put somewhere, which acts like an exit


class IterativeEvaluation:
    def __init__(self, choices: FixedPointSystem, size: int, stripes: RedBlackStripes, is_closed: bool) -> None:
        """Prepare to evaluate. `choices` has all policies' rows. Only the discount stops a chain that `is_closed`."""
        self._ceiling = np.inf if is_closed else _ceiling(choices)
        self._stripes = stripes
        self._is_closed = is_closed
        self._extrapolator = Extrapolator(size)
        self._sweeps = 1  # sweeps in each step of the extrapolation

    def try_harder(self, round_number: int) -> None:
        self._sweeps = min(2 * self._sweeps, 4 + round_number // 8)

    def run(self, system: FixedPointSystem, x: Floats, weight: Floats) -> float:
        """Improve `x` in place, and return the work done. Moves are small enough once they are below `1 / weight`."""
        step = partial(self._stripes.relax, system, self._sweeps)
        if (worn := self._wear(system)) is not None:
            self._run_closed(step, x, weight, worn)
        else:
            self._extrapolator.run(step, step(x), 0.5, weight)
        if self._ceiling < np.inf:  # a policy that is very slow to stop would never lose an overshoot
            np.minimum(x, self._ceiling, out=x)
        return (DEPTH + 1) * self._sweeps * (len(system.rows.column) + 2 * len(x))

    def _wear(self, system: FixedPointSystem) -> Floats | None:
        """Return how much one step reduces an error of 1 in every unknown, or None unless that is slight everywhere."""
        if not self._is_closed:
            return None
        size = len(system.stop)
        worn = self._stripes.relax(system._replace(constant=system.stop), self._sweeps, np.zeros(size))
        return worn if worn.max() < SLIGHT_WEAR else None

    def _run_closed(self, step: Callable[[Floats], Floats], x: Floats, weight: Floats, worn: Floats) -> None:
        """Evaluate a closed system.

        Only the discount reduces an error that is common to all unknowns, so that part is solved for directly.
        """
        spare = x.copy()
        total_wear = worn.sum()
        common = 0.0

        def levelled_step(x: Floats) -> Floats:
            nonlocal common
            spare[:] = x
            common = np.subtract(step(x), spare, out=spare).sum() / total_wear
            x -= np.multiply(worn, common, out=spare)
            return x

        levelled_step(self._extrapolator.run(levelled_step, x, 0.5, weight)[0])
        x += common


def _ceiling(choices: FixedPointSystem) -> float:
    """Return an upper bound on all values, which is finite only if all positive rewards come from stopping."""
    stops = np.flatnonzero(choices.stop)
    paid = choices.constant[stops]
    if np.count_nonzero(choices.constant > 0) > np.count_nonzero(paid > 0):
        return np.inf
    return np.max(paid / choices.stop[stops]) if len(stops) else np.inf
