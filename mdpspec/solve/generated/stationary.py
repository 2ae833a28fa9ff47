"""A generated model under a discount or an average."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpspec.diagnostics import Diagnostic, ToleranceError
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.algorithms.modified_policy_iteration import METHOD, MIXING_STEPS, ModifiedPolicyIteration
from mdpspec.solve.certificate.macqueen import Change
from mdpspec.solve.certificate.tolerance import NEGLIGIBLE, Tolerance
from mdpspec.solve.generated.answer import Bounded, BoxAnswer, Choices, GivenPolicy, Where
from mdpspec.solve.generated.backup import Fixed, GeneratedBackup
from mdpspec.solve.generated.checkpoint import Checkpoint
from mdpspec.support.caching import cached_property
from mdpspec.tensors.answer import Options
from mdpspec.tensors.generated import Generated
from mdpspec.tensors.graph import Floats, Indices, Offsets

EXACT_STATES = 2_000  # up to so many, values are found far past the tolerance, so that only real ties are listed
BYTES_PER_STATE = 2 * 8 + 4  # two vectors, and a policy


class _Fixpoint(NamedTuple):
    values: Floats  # maximised, and off by a constant
    backed_up: Floats
    shift: float  # to add to the backup; under an average, the gain
    error: float
    allowance: float  # what the policy may lose in a step, which the error includes
    rounds: int


class StationaryAnswer(BoxAnswer):
    method = METHOD

    def __init__(
        self,
        generated: Generated,
        options: Options,
        given: GivenPolicy | None,
        checkpoint: Checkpoint | None,
        patience: int,
    ) -> None:
        super().__init__(generated, given)
        self._options = options
        self._patience = patience
        self._is_average = generated.criterion.kind == "average"
        if self._is_average and generated.can_terminate:
            raise _not_closed("this model can stop, so its states may differ in their averages")
        if not (fixpoint := self._iterate(Fixed(given(0)) if given else None, checkpoint)):
            raise _not_closed("its bounds do not close, as when a model mixes slowly or has several closed classes")
        self._fixpoint = fixpoint
        self.iterations = fixpoint.rounds

    def values(self, where: Where, step: int = 0) -> Bounded:
        values, errors = self._read(self._fixpoint, where)
        return Bounded(self._in_noun(values), errors)

    def error_bound(self, step: int = 0) -> float:
        return self._fixpoint.error

    def bias(self, where: Where) -> Bounded | None:
        if not self._is_average:
            return None
        bias = self._in_noun(self._fixpoint.values[where] - self._fixpoint.values[self._first_state])
        return Bounded(bias, np.full(len(bias), MIXING_STEPS * self._fixpoint.error))

    def choices(self, indices: Offsets, step: int = 0) -> Choices:
        values, _, shift, error, allowance, _ = self._fixpoint
        if self._is_average:
            shift, error = -shift - values[self._first_state], MIXING_STEPS * error
        return self._choices(indices, 0, values, shift, np.full(len(indices), error), allowance)

    def policy(self, step: int = 0) -> Indices:
        return self._given(0) if self._given else self._greedy

    def measures(self, terms: Sequence[str], where: Where) -> list[Bounded | None]:
        fixpoints = (self._iterate(Fixed(self.policy(), term), None) for term in terms)
        return [fixpoint and self._read(fixpoint, where) for fixpoint in fixpoints]

    @cached_property
    def _greedy(self) -> Indices:
        fixpoint, policy = self._fixpoint, np.empty(self._generated.box.size, np.int32)
        self._generated.bellman.backup(fixpoint.values, fixpoint.backed_up, policy, fixpoint.allowance)  # as it was
        return policy

    @cached_property
    def _first_state(self) -> int:
        """In the order of the keys. Its bias is 0."""
        box, mask = self._generated.box, self._generated.mask
        return 0 if mask is None else int(box.indices_of(np.argmax(box.by_key(mask), keepdims=True))[0])

    def _read(self, fixpoint: _Fixpoint, where: Where) -> Bounded:
        backed_up = fixpoint.backed_up[where]
        values = np.full(len(backed_up), fixpoint.shift) if self._is_average else backed_up + fixpoint.shift
        return Bounded(values, np.full(len(values), fixpoint.error))

    def _iterate(self, fixed: Fixed | None, checkpoint: Checkpoint | None) -> _Fixpoint | None:
        generated, size = self._generated, self._generated.box.size
        budget = MemoryBudget(self._options.limits)
        budget.require_more(BYTES_PER_STATE * size, f"solving for {size:,} states")
        saved = checkpoint.load(size) if checkpoint else None
        start = saved.values if saved else generated.bellman.final_values(fixed and fixed.term)

        def save_if_due() -> None:
            if checkpoint and checkpoint.is_due:
                checkpoint.save(backup.values, 0, floor)

        backup = GeneratedBackup(generated, start, budget, fixed, after_round=save_if_due)
        floor = saved.figure if saved else _floor(backup.change)
        tolerance = Tolerance(self._options.tol, max(floor, NEGLIGIBLE / self._options.tol))
        iteration = ModifiedPolicyIteration(
            backup, generated.criterion, tolerance, self._patience, size <= EXACT_STATES
        )
        if not (converged := iteration.run()):
            return None
        if checkpoint:
            checkpoint.save(backup.values, 0, floor)
        change = converged.change
        allowance = 0.0 if fixed else min((change.high - change.low) / 2 + 2 * change.rounding, converged.allowance)
        shift, error = iteration.bound(change, allowance)
        return _Fixpoint(backup.values, backup.backed_up, shift, error, allowance, converged.rounds)


def _floor(first: Change) -> float:
    """At most the tolerance's usual floor, since a first backup adds a reward to a terminal value and no more."""
    return min(1.0, max(first.high, -first.low) / 2)


def _not_closed(reason: str) -> ToleranceError:
    message = f"the generated engine cannot prove the values: {reason}"
    return ToleranceError(Diagnostic("engine", None, message, "use `--engine stored`, or ask for less with `--tol`"))
