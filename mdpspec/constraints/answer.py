"""What solving under conditions gives back."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mdpspec.ir.program import Condition
from mdpspec.tensors.policy import Policy, Ticket

Totals = Mapping[str, tuple[float, float] | None]  # each named term's figure and its error, where it has one


@dataclass(frozen=True)
class ConstraintStatus:
    """How a policy stands to one condition."""

    text: str
    slack: float | None  # by how much it could be tightened; `None` where a term has no figure
    price: float | None  # the objective's improvement for each unit of loosening; only at the optimum
    met: bool  # to the tolerance


@dataclass(frozen=True, eq=False)
class Deterministic:
    """The best policy that was found which meets the conditions and never draws."""

    policy: Policy
    value: float
    loss: float  # against the optimum


@dataclass(frozen=True, eq=False)
class Constrained:
    tickets: tuple[Ticket, ...]  # only one, unless it takes a lottery to attain the value
    value: float  # from the start
    error: float
    bound: float  # no policy that meets the conditions has a better value
    conditions: tuple[ConstraintStatus, ...]
    deterministic: Deterministic | None
    solves: int


def judge(conditions: Sequence[Condition], totals: Totals, tol: float) -> tuple[ConstraintStatus, ...]:
    """Say how a given policy stands. The tolerance is relative to the totals on the two sides of each condition."""
    return tuple(_status(condition, totals, tol) for condition in conditions)


def _status(condition: Condition, totals: Totals, tol: float) -> ConstraintStatus:
    slack, size, error = condition.bound, abs(condition.bound), 0.0
    for name, factor in condition.coefficients.items():
        if factor:
            figure, figure_error = totals[name] or (math.nan, 0.0)
            slack, size, error = (
                slack - factor * figure,
                size + abs(factor * figure),
                error + abs(factor) * figure_error,
            )
    if math.isnan(slack):
        return ConstraintStatus(condition.text, None, None, False)
    return ConstraintStatus(condition.text, slack, None, slack > -math.inf and slack >= -(tol * size + error))
