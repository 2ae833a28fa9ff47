"""Modified policy iteration on a generated model, the first stage under both a discount and an average."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from mdpspec.diagnostics import Diagnostic, ToleranceError
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.algorithms.modified_policy_iteration import Converged, ModifiedPolicyIteration
from mdpspec.solve.certificate.rounding import largest
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.generated.backup import GeneratedBackup
from mdpspec.solve.generated.checkpoint import Checkpoint, Saved
from mdpspec.solve.generated.operator import Fixed, GeneratedOperator
from mdpspec.support.caching import cached_property
from mdpspec.tensors.answer import Options
from mdpspec.tensors.generated import Generated
from mdpspec.tensors.graph import Floats, Indices

EXACT_STATES = 2_000  # with up to this many states, iterating to full precision costs almost nothing
BYTES_PER_STATE = 2 * 8 + 4  # two vectors, and a policy
PATIENCE, LAST_RESORT = 10, 60  # this many rounds must cut the error to a third, or the iteration gives up


@dataclass(frozen=True, eq=False)
class Iteration:
    """The settings of one run. Unless `is_last_resort` is set, it gives up early in favour of the stored engine."""

    generated: Generated
    options: Options
    is_last_resort: bool
    fixed: Fixed | None = None
    held: int = 0  # the bytes of earlier results that stay in memory during the run

    @property
    def operator(self) -> GeneratedOperator:
        return GeneratedOperator(self.generated, self.fixed)

    def run(self, checkpoint: Checkpoint | None = None, earlier: Fixpoint | None = None) -> Fixpoint:
        """Iterate to the tolerance or, from an `earlier` fixpoint, for as long as progress is quick."""
        generated, size = self.generated, self.generated.box.size
        budget = MemoryBudget(self.options.limits, self.held)
        budget.require_more(
            BYTES_PER_STATE * size, f"{'settling close decisions' if earlier else 'solving'} for {size:,} states"
        )
        saved = checkpoint.load(size) if checkpoint else None
        if earlier:
            saved = Saved(earlier.values.copy(), 0, earlier.floor)
        start = saved.values if saved else generated.bellman.final_values(self.fixed and self.fixed.term)

        def progress() -> Saved:
            return Saved(backup.values, 0, floor)

        def save_if_due() -> None:
            if checkpoint:
                checkpoint.offer(progress())

        backup = GeneratedBackup(generated, start, budget, self.fixed, after_round=save_if_due)
        # A first backup adds one reward to a terminal value, so this floor is at most the largest reward or terminal
        # value. The answers later give smaller values their own accuracy.
        first = backup.change
        floor = saved.figure if saved else max(first.high / 2, -first.low / 2, largest(start))
        patience = LAST_RESORT if self.is_last_resort else PATIENCE
        is_exact = size <= EXACT_STATES or earlier is not None
        tolerance = Tolerance(self.options.tol, floor)
        with checkpoint.saving_at_the_end(progress) if checkpoint else nullcontext():
            converged = ModifiedPolicyIteration(backup, generated.criterion, tolerance, patience, is_exact).run()
        if not converged:
            raise not_closed("its bounds do not close, as when a model mixes slowly or has several closed classes")
        return Fixpoint(self, backup.values, backup.backed_up, converged, floor, is_exact)

    def for_term(self, fixed: Fixed, held: int) -> Iteration:
        return replace(self, fixed=fixed, held=held + fixed.policy.nbytes)


@dataclass(frozen=True, eq=False)
class Fixpoint:
    iteration: Iteration
    values: Floats  # maximised, and off by a constant
    backed_up: Floats
    converged: Converged
    floor: float
    is_exact: bool

    @property
    def tolerance(self) -> Tolerance:
        """The tolerance that the final answer must meet, even where its values cancel."""
        return Tolerance(self.iteration.options.tol, min(1.0, self.floor))

    def budget(self) -> MemoryBudget:
        """Return the memory budget that is left for further work while these vectors are kept."""
        return MemoryBudget(self.iteration.options.limits, self.nbytes)

    @property
    def nbytes(self) -> int:
        return self.iteration.held + self.values.nbytes + self.backed_up.nbytes

    def greedy(self) -> tuple[Indices, bool]:
        """Return the policy of each state's first best action, and whether some other action ties with one."""
        policy, rival = self.iteration.operator.first_reaching(self.values, self.backed_up - self.converged.allowance)
        return policy, bool((rival >= self.backed_up - self.converged.tie).any())

    def greedy_rewards(self) -> Floats:
        """Return the expected reward of one step under the greedy policy, in each state."""
        policy, _ = self.greedy()
        return self.iteration.operator.following(policy)(np.zeros(len(policy)))

    @cached_property
    def refined(self) -> Fixpoint:
        """A fixpoint that is accurate enough to settle close decisions, or this one if there is none better.

        Its policy also earns the values of this one, within their error.
        """
        try:
            closer = self if self.is_exact else replace(self.iteration, held=self.nbytes).run(earlier=self)
        except ToleranceError:
            return self
        return closer if closer.converged.error <= self.converged.error / 8 else self


def not_closed(reason: str) -> ToleranceError:
    message = f"the generated engine cannot prove the values: {reason}"
    return ToleranceError(Diagnostic("engine", None, message, "use `--engine stored`, or ask for less with `--tol`"))
