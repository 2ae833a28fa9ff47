"""The result of solving under the conditions of `subject to`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mdpspec.ir.program import Condition
from mdpspec.tensors.policy import Policy, Ticket

Totals = Mapping[str, tuple[float, float] | None]  # each named term's figure and its error, where it has one


@dataclass(frozen=True)
class ConstraintStatus:
    """Whether a policy meets one condition of `subject to`, and by how much."""

    text: str
    """The condition as text."""
    slack: float | None
    """How much the condition could be tightened and still hold.

    It is negative if the condition is broken, and `None` if one of its terms has no value.
    """
    price: float | None
    """How much the objective improves for each unit by which the condition is loosened.

    It is `None` unless the policy is the constrained optimum.
    """
    met: bool
    """Whether the condition holds, within the tolerance."""


@dataclass(frozen=True, eq=False)
class Deterministic:
    """The best deterministic policy that was found among those that meet the conditions."""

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
    """Return a given policy's status for each condition.

    The tolerance is relative to the totals on the condition's two sides.
    """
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
