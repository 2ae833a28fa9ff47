"""The `Backup` of a generated model. It holds two vectors, and more only where they are small or needed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import kernel, unsigned
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.algorithms.modified_policy_iteration import DAMPING
from mdpspec.solve.algorithms.stored_backup import LONGEST_STEP
from mdpspec.solve.certificate.macqueen import Change
from mdpspec.solve.certificate.rounding import UNDERFLOW, change_rounding, nested_rounding
from mdpspec.solve.generated.operator import Fixed
from mdpspec.solve.linalg.rre import DEPTH, Extrapolator
from mdpspec.support.caching import cached_property
from mdpspec.tensors.generated import Generated
from mdpspec.tensors.graph import Flags, Floats
from mdpspec.tensors.partition import chunks, over

SLOW = 0.8  # convergence is slow if a backup leaves more than this share of the change
SPREADING = 4  # backups that may only spread the rewards, however fast the model mixes
EVALUATED = 0.03  # a policy's evaluation aims to leave this share of the change
WHOLE_BOX = np.empty(0, np.bool_)


class _Ranges(NamedTuple):
    least_change: float
    greatest_change: float
    least_backed_up: float
    greatest_backed_up: float
    largest_value: float
    first_fault: int  # the first index whose backup is NaN, or -1


class GeneratedBackup:
    margin = np.inf

    def __init__(
        self,
        generated: Generated,
        start: Floats,
        budget: MemoryBudget,
        fixed: Fixed | None,
        after_round: Callable[[], None],
    ) -> None:
        """Take ownership of the vector `start`, and back it up at once."""
        size = generated.box.size
        self.can_terminate = generated.can_terminate
        self.values = start
        self.backed_up = np.zeros(size)
        self._generated = generated
        self._budget = budget
        self._fixed = fixed
        self._after_round = after_round
        self._mask = WHOLE_BOX if generated.mask is None else generated.mask
        self._reference = 0 if generated.mask is None else int(np.argmax(generated.mask))
        self._pieces = chunks(0, size, size)
        # If following a policy is no cheaper than a backup, no policy is kept. Each sweep is then a backup, and so
        # gives a bound.
        self._policy = None if fixed or generated.has_lanes else np.empty(size, np.int32)
        self._spans: list[float] = []  # the span of each measured change
        self._is_slow = False
        self.change = self._measured_backup()
        self._has_moved = False

    def improve(self, margin: float) -> Change:
        if self._has_moved:
            self.change = self._measured_backup()
        return self.change

    def evaluate(self, residual: float, effort: int) -> None:
        self._has_moved = True
        length = self._move()
        spans = self._spans
        self._is_slow |= len(spans) > SPREADING + 1 and spans[-1] > SLOW**SPREADING * spans[-1 - SPREADING]
        if self._policy is not None or (self._is_slow and self._extrapolator):
            self._approach(length * max(EVALUATED, 0.3 * residual / (spans[-1] + UNDERFLOW)), effort)
        self._after_round()

    def least_size(self, shift: float) -> float:
        return max(self._least + shift, -(self._greatest + shift), 0.0)

    def _approach(self, goal: float, effort: int) -> None:
        """Sweeps until a move is no longer than `goal`, or the effort is spent."""
        for cycle in range(effort):
            if self._extrapolator:
                sweeps = partial(self._sweep, min(2**cycle, LONGEST_STEP))
                is_near = self._extrapolator.run(sweeps, self.values, goal)[1] <= goal
            else:
                is_near = any(self._step() <= goal for _ in range(DEPTH))
            if is_near:
                return

    @cached_property
    def _extrapolator(self) -> Extrapolator | None:
        return Extrapolator.within(self._budget, len(self.values))

    def _back_up(self) -> None:
        if self._fixed:
            self._generated.bellman.follow(self.values, self.backed_up, *self._fixed)
        else:
            self._generated.bellman.backup(self.values, self.backed_up, self._policy)

    def _measured_backup(self) -> Change:
        self._back_up()
        pieces = [_Ranges(*each) for each in over(self._pieces, _measure, self.values, self.backed_up, self._mask)]
        if faults := [piece.first_fault for piece in pieces if piece.first_fault >= 0]:
            raise self._generated.fault(faults[0], 0)
        low = min(piece.least_change for piece in pieces)
        high = max(piece.greatest_change for piece in pieces)
        self._least = min(piece.least_backed_up for piece in pieces)
        self._greatest = max(piece.greatest_backed_up for piece in pieces)
        self._spans.append(max(high, -low) if self.can_terminate else high - low)
        before = np.array([piece.largest_value for piece in pieces])
        after = np.array([self._least, self._greatest])
        return Change(low, high, change_rounding(nested_rounding(self._generated.row_lengths), before, after))

    def _move(self) -> float:
        """Move the values most of the way to their backup, so that cycles die out. Return the length of the move."""
        common = 0.0 if self.can_terminate else self.backed_up[self._reference] - self.values[self._reference]
        return float(np.sqrt(sum(over(self._pieces, _relax, self.values, self.backed_up, self._mask, common))))

    def _step(self) -> float:
        if self._policy is None:
            self._back_up()
        else:
            self._generated.bellman.follow(self.values, self.backed_up, self._policy)
        return self._move()

    def _sweep(self, times: int, values: Floats) -> Floats:
        """Sweep `times` times for the extrapolator. The `values` that it passes are always `self.values`."""
        for _ in range(times):
            self._step()
        return values


@kernel
def _measure(
    values: Floats, backed_up: Floats, mask: Flags, low: int, high: int
) -> tuple[float, float, float, float, float, int]:
    """Return the fields of `_Ranges` for the indices `low:high`."""
    least_change = least = np.inf
    greatest_change = greatest = -np.inf
    largest = 0.0
    fault = -1
    for index in range(unsigned(low), high):
        if len(mask) == 0 or mask[index]:
            new = backed_up[index]
            change = new - values[index]
            least_change = min(least_change, change)
            greatest_change = max(greatest_change, change)
            least = min(least, new)
            greatest = max(greatest, new)
            largest = max(largest, abs(values[index]))
            if new != new and fault < 0:
                fault = index
    return least_change, greatest_change, least, greatest, largest, fault


@kernel
def _relax(values: Floats, backed_up: Floats, mask: Flags, common: float, low: int, high: int) -> float:
    squares = 0.0
    for index in range(unsigned(low), high):
        if len(mask) == 0 or mask[index]:
            move = DAMPING * (backed_up[index] - values[index] - common)
            values[index] += move
            squares += move * move
    return squares
