"""The wording of mistakes with events, durations and `per time`."""

from __future__ import annotations

from mdpspec.check.diagnose.phrases import Place
from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.ir.splitting import NEEDS_SPLITTING


def needs_per_time(noun: str, span: Place) -> Diagnostic:
    message = f"in a spec with events, a {noun} at the top level must say `per time`"
    hint = "add `per time` after the amount; to pay it once, move it into an action or an event"
    return Diagnostic("needs-per-time", span, message, hint)


def not_in_event(words: str, span: Place) -> SpecError:
    message = f"`{words}` cannot stand in an event, which takes no time"
    return SpecError(Diagnostic("misplaced-statement", span, message, "move it into an action or a rule"))


def step_with_time(span: Place) -> Diagnostic:
    hint = "its steps differ in length; to count them, declare a state variable"
    return Diagnostic("misplaced-step", span, "`step` cannot be read in a spec with time", hint)


def discount_of_zero(span: Place) -> Diagnostic:
    hint = "with time it is what a reward is worth one unit of time later; for a rate, write `exp(-ALPHA)`"
    return Diagnostic("bad-objective", span, "in a spec with time, the discount must be more than 0", hint)


def smooth_clock(span: Place) -> SpecError:
    message = "`time` can only be read in ways that stay the same between known moments"
    hint = "compare it with a constant, as in `time < 5`, or write `floor(time)` or `floor(time / C)`"
    return SpecError(Diagnostic("smooth-clock", span, message, hint))


def endless_clock(span: Place) -> SpecError:
    message = "`floor` of `time` changes for ever, so it needs an objective with a `horizon`"
    return SpecError(Diagnostic("needs-horizon", span, message, "without one, compare `time` with constants"))


def not_with_the_clock(span: Place, feature: str) -> SpecError:
    message = f"{feature} cannot be used where `time` is read and a step waits for an event"
    return SpecError(
        Diagnostic("real-horizon", span, message, "give every step a `duration`, or leave one of the two out")
    )


def no_unit_of_time(span: Place) -> SpecError:
    message = "with a `horizon` or the clock, every `duration` must be a multiple of one unit of at least 1e-6"
    return SpecError(Diagnostic("real-horizon", span, message, "round it, as in `duration round(D * 10) / 10`"))


def off_the_beat(span: Place) -> Diagnostic:
    message = (
        "this step waits for an event, but others have a `duration`; a `horizon` or the clock allows only one kind"
    )
    return Diagnostic("real-horizon", span, message, "give this step a `duration` too")


def bad_rate(span: Place, event: str, rate: float) -> Diagnostic:
    message = f"the rate of `{event}` is {rate:.12g}, but must be finite and 0 or more"
    return Diagnostic("bad-rate", span, message, "rule this case out with `when`, or limit the rate with `max`")


def bad_duration(span: Place, duration: float) -> Diagnostic:
    return Diagnostic("bad-duration", span, f"this duration is {duration:.12g}, but must be finite and 0 or more")


def needs_splitting(span: Place) -> Diagnostic:
    """Build the fault by which a search shows that the steps must be split. No user sees it."""
    return Diagnostic(NEEDS_SPLITTING, span, "an event or the horizon may come during this duration")
