"""Helpers for wording the messages about a wrong call."""

from collections.abc import Iterable

from mdpspec.diagnostics import Diagnostic, UsageError, did_you_mean

MOST_LISTED = 8
ON_ITS_GRID = ", for the model on its grid"
_PLURALS = {"leaf": "leaves"}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else _PLURALS.get(noun, f'{noun}s')}"


def wrong_call(code: str, message: str, hint: str | None = None) -> UsageError:
    return UsageError(Diagnostic(code, None, message, hint))


def suggest(word: str, known: Iterable[str]) -> str | None:
    """Return a hint for an unknown word: the nearest known word, or else a list of some known words."""
    names = list(known)
    if hint := did_you_mean(word, names[:10_000]):
        return hint
    listed = ", ".join(f"`{name}`" for name in names[:MOST_LISTED])
    return f"choose from {listed}{', ...' if len(names) > MOST_LISTED else ''}" if names else None
