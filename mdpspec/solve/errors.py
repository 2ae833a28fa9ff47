"""The errors that the solvers raise when there is no answer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from mdpspec.diagnostics import Diagnostic, SpecError, ToleranceError, UsageError, amending

_BETTER_POSED = "add a `discount` or a `horizon`, or ask for the `average`"


def both_infinities(state: int) -> SpecError:
    message = "the total from {state} is undefined: a loop that gains for ever and one that loses are risked at once"
    return SpecError(Diagnostic("both-infinities", None, message, _BETTER_POSED, state=state))


def no_limit(state: int) -> SpecError:
    message = "the total from {state} has no limit: a loop makes it swing for ever, and no way out is sure to beat that"
    return SpecError(Diagnostic("no-limit", None, message, _BETTER_POSED, state=state))


def timeless_loop(state: int, choice: int) -> SpecError:
    message = "from {state}, {action} can be taken again and again for ever while no time passes"
    hint = "give one step of that loop a `duration` above 0, or forbid it with `when`"
    return SpecError(Diagnostic("timeless-loop", None, message, hint, state=state, choice=choice))


def unknown_gain(state: int) -> ToleranceError:
    message = "cannot prove whether the loop through {state} gains, loses or breaks even"
    return ToleranceError(Diagnostic("tolerance", None, message, _BETTER_POSED, state=state))


def tolerance_missed(state: int, value: float, error: float, tol: float) -> ToleranceError:
    found = f"the best bound is {value:.9g} +- {error:.2g}" if error < float("inf") else "no bound was found"
    message = f"cannot prove the value of {{state}} to the tolerance {tol:g}: {found}"
    return ToleranceError(Diagnostic("tolerance", None, message, "ask for less with `--tol`", state=state))


def never_settles(sweeps: int) -> ToleranceError:
    message = f"the values have not settled after {sweeps:,} sweeps"
    return ToleranceError(
        Diagnostic("tolerance", None, message, "stop them with `--sweeps`, or leave out `--method` and `--trace`")
    )


def wrong_fixed_point(state: int) -> ToleranceError:
    message = "the sweeps have stopped changing, but the value of {state} is not within the tolerance"
    hint = "use `--method auto`, or see what the sweeps give with `--stop-delta`"
    return ToleranceError(Diagnostic("tolerance", None, message, hint, state=state))


def overflow(state: int) -> ToleranceError:
    return ToleranceError(Diagnostic("tolerance", None, "the value of {state} is too large to compute", state=state))


@contextmanager
def without_extra_states(extra: int) -> Iterator[None]:
    """Renumber the state that an error names, for a model that has `extra` added states before its own."""
    with amending(
        lambda found: found if found.state is None else replace(found, state=max(found.state - extra, 0), choice=None)
    ):
        yield


def removable_transition(state: int, choice: int) -> SpecError:
    message = "in {state}, the intervals of {action} let nature give a possible outcome no chance at all"
    hint = "add a `discount` or a `horizon`, or give that outcome a lower end or a count above 0"
    return SpecError(Diagnostic("removable-outcome", None, message, hint, state=state, choice=choice))


def needs_memory(state: int, choice: int) -> SpecError:
    message = "the game cannot be solved: in {state}, {action} lies on a loop that pays the wrong way for its objective"
    note = "where loops can both gain and lose, the best strategy may need to remember the past"
    return SpecError(Diagnostic("mixed-loops", None, message, _BETTER_POSED, (note,), state=state, choice=choice))


def bad_options(message: str) -> UsageError:
    return UsageError(Diagnostic("bad-options", None, message))
