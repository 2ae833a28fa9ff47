"""The wording of mistakes with events, durations and `per time`."""

from __future__ import annotations

from mdpspec.check.diagnose.phrases import Place
from mdpspec.diagnostics import Diagnostic, SpecError

_CUT_INTO_STEPS = "cut time into steps of one length, with a probability for each event in a step"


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


def horizon_with_duration(span: Place) -> Diagnostic:
    message = "a `horizon` in real time is not supported where a step has a `duration`, or there are no events"
    return Diagnostic("real-horizon", span, message, _CUT_INTO_STEPS)


def horizon_with_chance(span: Place) -> Diagnostic:
    message = "a `horizon` in real time is not supported where an action or rule draws"
    return Diagnostic("real-horizon", span, message, f"move that into an event, or {_CUT_INTO_STEPS}")


def bad_rate(span: Place, event: str, rate: float) -> Diagnostic:
    message = f"the rate of `{event}` is {rate:.12g}, but must be finite and 0 or more"
    return Diagnostic("bad-rate", span, message, "rule this case out with `when`, or limit the rate with `max`")


def bad_duration(span: Place, duration: float) -> Diagnostic:
    return Diagnostic("bad-duration", span, f"this duration is {duration:.12g}, but must be finite and 0 or more")


def event_during_duration(span: Place, event: str) -> Diagnostic:
    message = f"the event `{event}` could occur in a step that has a `duration`"
    hint = "name the actions that wait for it with `during`; or let an event end this step in place of `duration`"
    return Diagnostic("event-during-duration", span, message, hint)
