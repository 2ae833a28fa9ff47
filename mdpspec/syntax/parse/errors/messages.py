"""The wording of the errors that need no guess at what was meant."""

from __future__ import annotations

from mdpspec.diagnostics import Diagnostic, LimitError, Span, SpecError
from mdpspec.limits import Limits
from mdpspec.syntax.parse.lexer import CLOSER_OF, RawSpan, Token

DEEPEST = 100  # Pydantic allows at most 255 nested models, and one level of nesting may take two of them.


def unclosed(opener: Token, reached: Token) -> Diagnostic:
    where = f"before `{reached.text[:40]}` on line {reached.line}" if reached.text else "before the end of the text"
    hint = f"add `{CLOSER_OF[opener.sign]}` somewhere {where}"
    return Diagnostic("unclosed-bracket", Span(*opener.span), f"this `{opener.sign}` is never closed", hint)


def without_repeats(found: list[Diagnostic]) -> list[Diagnostic]:
    """Drop the errors that most likely have the same cause as an earlier error."""
    kept: dict[object, Diagnostic] = {}
    for diagnostic in sorted(found, key=lambda each: each.span or ()):
        key: object = diagnostic.span
        if diagnostic.code in ("reserved-word", "outside-body"):
            key = diagnostic.message
        if diagnostic.code != "unmatched-bracket" or all(each.code != "outside-body" for each in kept.values()):
            kept.setdefault(key, diagnostic)
    return list(kept.values())


def argument_after_change(place: RawSpan) -> SpecError:
    message = "this argument follows one that is written with `=`"
    hint = "a policy or action comes first, as in `best(replace, age = 0)`; to compare, write `==`"
    return SpecError(Diagnostic("argument-order", Span(*place), message, hint))


def index_among_loops(place: RawSpan) -> SpecError:
    message = "in an array of draws, every index is written `NAME in COLLECTION`"
    hint = "to draw a part of an array, put a draw of one cell inside a `for`"
    return SpecError(Diagnostic("syntax", Span(*place), message, hint))


def index_without_name(place: RawSpan) -> SpecError:
    message = "another index of this argument has a name, so this one needs one too"
    return SpecError(Diagnostic("syntax", Span(*place), message, "write `NAME in COLLECTION`, or `_ in COLLECTION`"))


def repeated_clause(word: str, place: RawSpan) -> SpecError:
    hint = "join the two conditions with `or`" if word in ("until", "reach", "avoid") else "remove one of them"
    return SpecError(Diagnostic("repeated-clause", Span(*place), f"this objective already has its `{word}`", hint))


def named_twice(place: RawSpan, first: RawSpan) -> SpecError:
    message = f"the model was already named on line {first[0]}"
    return SpecError(Diagnostic("named-twice", Span(*place), message, "a file holds one model, and one `mdp` line"))


def not_unicode() -> SpecError:
    return SpecError(Diagnostic("not-utf8", None, "this text holds bytes that are not UTF-8"))


def too_deep(place: RawSpan, limits: Limits) -> LimitError:
    grown = "brackets, blocks and operators are nested too deeply here"
    hint = "name the inner parts with `let`"
    if limits.nesting < DEEPEST:
        return limits.refusal("nesting", grown, Span(*place), hint)
    message = f"{grown}, and the limit cannot be raised past {DEEPEST}"
    return LimitError(Diagnostic("limit-nesting", Span(*place), message, hint))
