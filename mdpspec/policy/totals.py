"""Under `until`, `so_far` stops at a cap. A given policy may act on higher totals, and then the cap must be raised."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence

import numpy as np

from mdpspec.ir.expressions import Current
from mdpspec.ir.traversal import expressions_in, inputs_of
from mdpspec.policy.convert import GivenByUser
from mdpspec.policy.from_csv import of_file
from mdpspec.results.result import Result
from mdpspec.results.risk.outcomes import TAIL, chance_of_the_cap
from mdpspec.results.stored_model import StoredModel
from mdpspec.tensors.policy import Ticket


def higher_cap(model: StoredModel, policy: GivenByUser, tickets: Sequence[Ticket]) -> float | None:
    """Return the cap to try next, or None if the model counts far enough for this policy."""
    assert model.program and model.program.tally
    count = model.program.tally.count
    cap, furthest = (count.size - 1) * float(count.unit), _furthest_total(model, policy)
    if furthest <= cap * (1 + 1e-9) or chance_of_the_cap(model, tickets) < TAIL:
        return None
    return min(4 * cap, furthest)


def _furthest_total(model: StoredModel, policy: GivenByUser) -> float:
    """Return the greatest size of `so_far` that the policy may tell from the sizes below it."""
    assert model.program and model.program.tally
    place = model.program.tally.variable
    if isinstance(policy, str) and not policy.lower().endswith(".csv"):
        read = inputs_of(each for _, _, each in expressions_in(model.program.policies.get(policy)))
        return math.inf if any(isinstance(each, Current) and each.variable == place for each in read) else 0.0
    if isinstance(policy, str | os.PathLike):
        listed = (column for _, decisions in of_file(model, policy) for column in decisions.columns[place:])
        return max((float(np.abs(column).max(initial=0)) for column in listed), default=0.0)
    if isinstance(policy, Result):
        theirs = policy.model
        return (
            float(np.abs(theirs.states.column(len(theirs.states.names) - 1)).max())
            if theirs.attitude == "cvar"
            else 0.0
        )
    return 0.0 if isinstance(policy, np.ndarray | list | tuple) else math.inf
