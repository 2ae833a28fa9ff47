"""The wording of errors about hidden states and observations."""

from __future__ import annotations

from mdpspec.diagnostics import Diagnostic, Span, SpecError

Place = Span | None


def no_start(span: Place) -> Diagnostic:
    message = "a spec with a hidden state needs a `start`, which says what is believed at first"
    return Diagnostic("hidden-needs-start", span, message, "draw it there, as in `start { x ~ uniform(0..3) }`")


def peeks(span: Place, reader: str, variable: str, is_policy: bool) -> Diagnostic:
    hint = (
        "a policy may read the visible variables, and observations through `seen(NAME, DEFAULT)`"
        if is_policy
        else "the set of available actions would reveal its value; test it in the action's body instead"
    )
    return Diagnostic("reads-hidden", span, f"{reader} reads the hidden variable `{variable}`", hint)


def not_with_hidden(span: Place, feature: str, hint: str | None = None) -> Diagnostic:
    return Diagnostic("not-with-hidden", span, f"{feature} cannot be used with a hidden state", hint)


def seen_out_of_place(span: Place) -> Diagnostic:
    return Diagnostic("misplaced-seen", span, "only a `policy` can read an observation through `seen`")


def nothing_hidden(span: Place) -> SpecError:
    message = "`seen` needs a hidden state, and the spec has none"
    return SpecError(Diagnostic("misplaced-seen", span, message, "write `hidden state` for what cannot be seen"))
