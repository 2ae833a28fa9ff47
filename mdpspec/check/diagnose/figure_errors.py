"""The wording of mistakes in `show`, `report` and `subject to`."""

from __future__ import annotations

from collections.abc import Sequence

from mdpspec.check.diagnose.phrases import Place, listing, on_line, with_article
from mdpspec.diagnostics import Diagnostic, SpecError, did_you_mean

_NAME_ONE = "name a reward or cost, as in `cost holding: stock`, or add a `measure`"


def _bad_condition(span: Place, message: str, hint: str | None) -> SpecError:
    return SpecError(Diagnostic("bad-condition", span, message, hint))


def _terms(known: Sequence[str]) -> str:
    return f"the named terms are {listing(known)}" if known else _NAME_ONE


def ambiguous_term(name: str, role: str, first: Place, span: Place) -> Diagnostic:
    message = f"`{name}` is a named term, and also {with_article(role)}{on_line(first)}"
    return Diagnostic("ambiguous-term", span, message, "rename one of them")


def unknown_term(name: str, known: Sequence[str], span: Place, events: Sequence[str] = ()) -> Diagnostic:
    message = f"there is no named term{' or event' * bool(events)} called `{name}`"
    listed = f"the named terms and events are {listing([*known, *events])}" if events else _terms(known)
    return Diagnostic("unknown-name", span, message, did_you_mean(name, [*known, *events]) or listed)


def event_in_condition(name: str, span: Place) -> Diagnostic:
    hint = "count it with `measure NAME: 1` in the event's body, and use that name"
    return Diagnostic("unknown-name", span, f"`{name}` is an event, whose count only a `report` can read", hint)


def term_out_of_place(name: str, in_show: bool, span: Place) -> Diagnostic:
    hint = "only `report` and `subject to` read its total; to use the amount itself, also name it with `let`"
    hint = f"for its amount in one step, write `expected({name})`" if in_show else hint
    return Diagnostic("unknown-name", span, f"`{name}` is a named term, which has no value here", hint)


def expected_arguments(known: Sequence[str], span: Place) -> Diagnostic:
    hint = "for another amount, add `measure NAME: ...` to the step, and write `expected(NAME)`"
    return Diagnostic(
        "bad-call", span, "`expected` takes the name of one term", hint, (_terms(known),) if known else ()
    )


def reads_state(role: str, span: Place) -> SpecError:
    message = f"{role} is worked out from named terms and constants, but this depends on the state"
    hint = "count it with `measure NAME: ...`, and use that name; for a figure in each state, write `show`"
    return SpecError(Diagnostic("not-constant", span, message, hint))


def not_a_bound(operators: Sequence[str], span: Place) -> SpecError:
    hint = "separate conditions with commas, as in `subject to lost <= 2, served >= 0.9 * demand`"
    if "==" in operators:
        hint = "for an equality, write two conditions, one with each"
    elif "<" in operators or ">" in operators:
        hint = "the best policy lies on the boundary, so the boundary must be allowed"
    return _bad_condition(span, "a condition compares two sums with `<=` or `>=`", hint)


def not_linear(span: Place) -> SpecError:
    message = "each side of a condition must be a sum of named terms times constants, and constants"
    return _bad_condition(span, message, "multiply out a ratio: for `served / demand >= 0.9`, `served >= 0.9 * demand`")


def no_term(known: Sequence[str], span: Place) -> SpecError:
    return _bad_condition(span, "this condition has no named term, so no policy can change it", _terms(known))


def not_finite(span: Place) -> SpecError:
    return _bad_condition(span, "a number in this condition is not finite", None)


def needs_start(span: Place) -> SpecError:
    hint = "a condition is on the totals from the first state: add `start { ... }`"
    return _bad_condition(span, "`subject to` needs a `start`", hint)
