"""Backward induction on a generated model. It keeps the values of a few steps, and recomputes the others."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from math import ceil, isqrt
from typing import NamedTuple

import numpy as np

from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.certificate.rounding import largest
from mdpspec.solve.generated.checkpoint import Checkpoint, Saved
from mdpspec.support import progress
from mdpspec.tensors.generated import Generated
from mdpspec.tensors.graph import Floats

KEPT_BYTES = 2**26  # the memory for steps that are kept permanently, and again for those between two of them
REPORT_WORK = 2**20  # values between two reports of progress

StepBack = Callable[[Floats, Floats, int], Floats]  # (later values, a spare vector, step) -> that step's values


class Stage(NamedTuple):
    values: Floats  # maximised
    step: int
    sizes: float  # the discounted sum of the largest value at this and each later step; 0 if rewards have one sign


class Stages:
    def __init__(self, generated: Generated, step_back: StepBack, budget: MemoryBudget, is_plain: bool = False) -> None:
        """Prepare to go back. `is_plain` says that a step is only a backup, so several can be made in one call."""
        assert generated.criterion.horizon is not None
        size = generated.box.size
        self._generated = generated
        self._step_back = step_back
        self._is_plain = is_plain
        self._horizon = generated.criterion.horizon
        self._most_kept = max(min(isqrt(self._horizon), KEPT_BYTES // (8 * size)), 1)
        budget.require_more(8 * size * (self._most_kept + 3), f"solving for {size:,} states")
        self._kept: dict[int, Stage] = {}
        self._nearby: dict[int, Stage] = {}

    def reach(self, earliest: int, checkpoint: Checkpoint | None = None) -> Stage:
        """Go back as far as this step, from the earliest one that is known or saved."""
        latest = self._kept[min(self._kept)] if self._kept else None
        if not latest and checkpoint and (saved := checkpoint.load(self._generated.box.size)):
            latest = Stage(*saved)
        self._kept |= self._go_back(latest or self.final(), earliest, checkpoint)
        return self.at(earliest)

    def at(self, step: int) -> Stage:
        if found := self._kept.get(step) or self._nearby.get(step):
            return found
        next_known = min((later for later in (*self._kept, *self._nearby) if later > step), default=None)
        latest = self.final() if next_known is None else self.at(next_known)
        self._nearby.clear()  # free these before their replacements take memory
        self._nearby = self._go_back(latest, step)
        return self._nearby[step]

    def final(self) -> Stage:
        return self._before(Stage(np.empty(0), self._horizon + 1, 0.0), self._generated.bellman.final_values())

    def steps_back(self, latest: int, earliest: int) -> Iterator[int]:
        for step in reversed(range(earliest, latest)):
            self._report(step)
            yield step

    def _before(self, later: Stage, values: Floats) -> Stage:
        if self._generated.has_one_sign:
            return Stage(values, later.step - 1, 0.0)
        return Stage(values, later.step - 1, largest(values) + self._generated.criterion.discount * later.sizes)

    def _go_back(self, stage: Stage, earliest: int, checkpoint: Checkpoint | None = None) -> dict[int, Stage]:
        """Go back to `earliest`. Return that stage, the next, which its choices read, and some evenly spaced others."""
        spacing = max(ceil((stage.step - earliest) / self._most_kept), 1)
        kept = {stage.step: stage} if stage.step <= earliest + 1 else {}
        # The last save is of the step after the earliest, so that a resumed run can also compute the choices.
        with (
            checkpoint.saving_at_the_end(lambda: Saved(*kept.get(earliest + 1, stage))) if checkpoint else nullcontext()
        ):
            wanted = {*range(earliest, stage.step, spacing), earliest + 1}
            for step in sorted((each for each in wanted if each < stage.step), reverse=True):
                for reached in self._towards(stage, step):
                    stage = reached
                    if checkpoint:
                        checkpoint.offer(Saved(*stage))
                kept[step] = stage
        return kept

    def _towards(self, first: Stage, step: int) -> Iterator[Stage]:
        """Yield some stages on the way to `step`, ending with that one. All but the last are soon overwritten."""
        stage, spare = first, None
        while stage.step > step:
            later = stage
            count = min(self._generated.bellman.backups_per_call(), later.step - step) if self._is_plain else 1
            if count > 1:
                stage = self._several_before(later, count)
            else:
                out = np.empty(len(later.values)) if spare is None else spare
                stage = self._before(later, self._step_back(later.values, out, later.step - 1))
            spare = None if later is first else later.values
            self._report(stage.step, count)
            yield stage

    def _several_before(self, later: Stage, count: int) -> Stage:
        """Go back `count` steps in one native call. The result is the same as from single steps, bit for bit."""
        rows, sizes = self._generated.bellman.backups(later.values, later.step - 1, count), 0.0
        if not self._generated.has_one_sign:
            sizes, discount = later.sizes, self._generated.criterion.discount  # as in `_before`, for all rows at once
            for size in np.fmax.reduce(np.abs(rows), axis=1, initial=0.0).tolist():
                sizes = size + discount * sizes
        return Stage(rows[-1].copy(), later.step - count, sizes)

    def _report(self, step: int, count: int = 1) -> None:
        """Report progress now and then. The last `count` steps have led to this one."""
        if step % max(REPORT_WORK // self._generated.box.size, 1) < count:
            progress.report(f"solving: step {self._horizon - step:,} of {self._horizon:,}")
