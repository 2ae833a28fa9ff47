"""Backward induction on a generated model. It keeps the values of a few steps, and works out the others again."""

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

KEPT_BYTES = 2**26  # of the steps that are kept for good, and as many for those between two of them
REPORT_WORK = 2**20  # values between two reports of progress

StepBack = Callable[[Floats, Floats, int], Floats]  # from the later values, a spare vector and the step to its values


class Stage(NamedTuple):
    values: Floats  # maximised
    step: int
    sizes: float  # the discounted sum of the largest value at this step and at each later one; 0 if none cancel


class Stages:
    def __init__(self, generated: Generated, step_back: StepBack, budget: MemoryBudget) -> None:
        assert generated.criterion.horizon is not None
        size = generated.box.size
        self._generated = generated
        self._step_back = step_back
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
        self._nearby.clear()  # before their successors take memory
        self._nearby = self._go_back(latest, step)
        return self._nearby[step]

    def final(self) -> Stage:
        return self._before(Stage(np.empty(0), self._horizon + 1, 0.0), self._generated.bellman.final_values())

    def steps_back(self, latest: int, earliest: int) -> Iterator[int]:
        period = max(REPORT_WORK // self._generated.box.size, 1)
        for step in reversed(range(earliest, latest)):
            if step % period == 0:
                progress.report(f"solving: step {self._horizon - step:,} of {self._horizon:,}")
            yield step

    def _before(self, later: Stage, values: Floats) -> Stage:
        if self._generated.has_one_sign:
            return Stage(values, later.step - 1, 0.0)
        return Stage(values, later.step - 1, largest(values) + self._generated.criterion.discount * later.sizes)

    def _go_back(self, stage: Stage, earliest: int, checkpoint: Checkpoint | None = None) -> dict[int, Stage]:
        """Keep the `earliest` step, the next, which its choices read, and some evenly spaced others."""
        spacing = max(ceil((stage.step - earliest) / self._most_kept), 1)
        kept = {stage.step: stage} if stage.step <= earliest + 1 else {}
        spare = None
        is_kept = True  # the first stage is the caller's
        # The last save is of the step after the earliest, so that a run which resumes has the choices at hand too.
        with (
            checkpoint.saving_at_the_end(lambda: Saved(*kept.get(earliest + 1, stage))) if checkpoint else nullcontext()
        ):
            for step in self.steps_back(stage.step, earliest):
                values = self._step_back(stage.values, np.empty(len(stage.values)) if spare is None else spare, step)
                spare = None if is_kept else stage.values
                stage = self._before(stage, values)
                is_kept = (step - earliest) % spacing == 0 or step == earliest + 1
                if is_kept:
                    kept[step] = stage
                if checkpoint:
                    checkpoint.offer(Saved(*stage))
        return kept
