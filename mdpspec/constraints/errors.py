"""The errors that are raised when the conditions cannot be met, or the optimum cannot be proved."""

from __future__ import annotations

from collections.abc import Sequence

from mdpspec.diagnostics import Diagnostic, SpecError, ToleranceError
from mdpspec.ir.program import Condition

_USE_A_GUARD = "if something must never happen, forbid the actions that risk it with `when`"
_BETTER_POSED = "add a `discount` or a `horizon`, or ask for the `average`"


def cannot_be_met(conditions: Sequence[Condition], slacks: Sequence[float], together: bool, finite: bool) -> SpecError:
    """Build the error for conditions that no policy meets.

    `slacks` holds the best slack of each condition alone or, if `together`, the slacks of the policy whose worst
    violation is smallest.
    """
    texts = " and ".join(f"`{condition.text}`" for condition in conditions)
    levels = " and ".join(map(_level, conditions, slacks))
    policy = "a policy with a finite value" if finite else "a policy"
    message = f"{texts} cannot be met{' together' * together}: the nearest that {policy} comes is {levels}"
    hint = "loosen it" if len(conditions) == 1 else "loosen them; `mdpspec tradeoff` shows what goes with what"
    return SpecError(Diagnostic("cannot-be-met", conditions[0].span, message, hint))


def barely_met(condition: Condition, slack: float) -> SpecError:
    """Build the error for a condition that leaves no room.

    No price can be proved for it, since each further step towards meeting it costs ever more.
    """
    message = f"`{condition.text}` leaves no room beyond the tolerance, so its optimum cannot be proved"
    if slack < 0:
        message += f": the nearest that a policy comes is {_level(condition, slack)}"
    hint = f"loosen it a little; or, {_USE_A_GUARD}"
    return SpecError(Diagnostic("cannot-be-met", condition.span, message, hint))


def nothing_finite() -> SpecError:
    message = "the conditions cannot be met with a finite value: every policy has an infinite total, or misses its goal"
    return SpecError(Diagnostic("cannot-be-met", None, message, _BETTER_POSED))


def no_deterministic() -> SpecError:
    message = "the conditions cannot be met by any of the deterministic policies that were tried"
    return SpecError(Diagnostic("cannot-be-met", None, message, "loosen them, or let the policy draw its action"))


def unbounded() -> SpecError:
    message = "the objective has no finite optimum: a loop improves it for ever, and no condition stops that"
    return SpecError(Diagnostic("endless-total", None, message, _BETTER_POSED))


def endless_total() -> SpecError:
    message = "a loop makes one of the totals infinite, so they cannot be weighed against each other"
    return SpecError(Diagnostic("endless-total", None, message, _BETTER_POSED))


def not_attained(value: float) -> ToleranceError:
    message = f"no policy was found for the optimum, {value:.9g}, which needs ever rarer and longer stays in a loop"
    return ToleranceError(Diagnostic("tolerance", None, message, _BETTER_POSED))


def tolerance_missed(value: float, error: float, tol: float) -> ToleranceError:
    found = f"the best bound is {value:.9g} +- {error:.2g}" if error < float("inf") else "no policy was found for it"
    message = f"cannot prove the optimum under the conditions to the tolerance {tol:g}: {found}"
    hint = f"ask for less with `--tol`; or, {_USE_A_GUARD}"
    return ToleranceError(Diagnostic("tolerance", None, message, hint))


def _level(condition: Condition, slack: float) -> str:
    terms = [(name, factor) for name, factor in condition.coefficients.items() if factor]
    if len(terms) == 1:
        name, factor = terms[0]
        return f"{name} = {(condition.bound - slack) / factor + 0.0:.6g}"
    return f"a miss of {-slack:.6g} in `{condition.text}`"
