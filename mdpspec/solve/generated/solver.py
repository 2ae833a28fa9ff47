"""The entry point to the solvers of generated models."""

from __future__ import annotations

import numpy as np

from mdpspec.limits import Limits
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.generated.answer import GeneratedAnswer
from mdpspec.solve.generated.average import AverageAnswer
from mdpspec.solve.generated.backup import GeneratedBackup
from mdpspec.solve.generated.checkpoint import Checkpoint
from mdpspec.solve.generated.discounted import DiscountedAnswer
from mdpspec.solve.generated.fixpoint import Iteration
from mdpspec.solve.generated.horizon import HorizonAnswer
from mdpspec.solve.generated.operator import Fixed
from mdpspec.support import progress
from mdpspec.tensors.answer import Options
from mdpspec.tensors.generated import Generated, GivenPolicy


@np.errstate(all="ignore")  # infinities and NaN are values here, and the proof rejects those that should not be
def solve_generated(
    generated: Generated,
    options: Options,
    given: GivenPolicy | None = None,
    checkpoint: Checkpoint | None = None,
    is_last_resort: bool = True,
) -> GeneratedAnswer:
    """Find the optimum, or the values of a policy. A diagnostic's `state` is an index of the box.

    This raises a `ToleranceError` where the bounds do not close, and does so early unless it `is_last_resort`.
    """
    with progress.timed("generated backups of %d states", generated.box.size):
        if generated.criterion.horizon is not None:
            return HorizonAnswer(generated, options, given, checkpoint)
        iteration = Iteration(generated, options, is_last_resort, Fixed(given.at(0)) if given else None)
        answer = AverageAnswer if generated.criterion.kind == "average" else DiscountedAnswer
        return answer(iteration, given, checkpoint)


@np.errstate(all="ignore")
def expect_no_faults(generated: Generated, limits: Limits) -> None:
    """Run the fewest backups that will raise any fault in the spec, since faults show only as the code runs."""
    if generated.criterion.horizon is not None:
        HorizonAnswer(generated, Options(tol=1e9, limits=limits), None, None)
    else:
        GeneratedBackup(generated, generated.bellman.final_values(), MemoryBudget(limits), None, lambda: None)
