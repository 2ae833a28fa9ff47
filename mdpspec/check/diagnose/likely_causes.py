"""Tracks expressions that are legal in themselves, but are the usual cause of a type error on their line."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from mdpspec.check.partial_eval.values import Entries, fits
from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.syntax.ast import expressions as syntax
from mdpspec.syntax.printer import expression_text

_LONGEST_QUOTE = 60


class _Cause(NamedTuple):
    words: tuple[str, ...]  # The cause explains any message that contains one of these phrases.
    hint: str


class LikelyCauses:
    def __init__(self) -> None:
        self._causes: dict[Span, _Cause] = {}

    def note_list(self, node: syntax.Items) -> None:
        """Note a list that holds a range, such as `[0..4]`.

        Other languages write a range that way, but here it is a list whose one item is a range.
        """
        ranges = [item for item in node.items if item.kind == "range"]
        if not ranges or not node.span or node.span in self._causes:
            return
        if len(node.items) == 1:
            hint = f"a range takes no brackets: write `{_quoted(ranges[0], 'LOW..HIGH')}`"
        else:
            hint = "a range in a list is one item of it; to join them, write `(1..3) + [7]`"
        self._causes[node.span] = _Cause(("a collection",), hint)

    def note_map(self, node: syntax.Map, entries: Entries) -> None:
        if node.span and node.span not in self._causes and looks_flipped(entries):
            flipped = node.model_copy(update={"entries": tuple((value, key) for key, value in node.entries)})
            hint = f"each outcome comes before its probability: write `{_quoted(flipped, '{OUTCOME: PROBABILITY}')}`"
            self._causes[node.span] = _Cause(("a probability", "is set to a real number"), hint)

    def explain(self, mistakes: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
        """Yield the mistakes, replacing the hint of any that a likely cause explains."""
        for mistake in mistakes:
            hints = (cause.hint for span, cause in self._causes.items() if _explains(span, cause, mistake))
            yield replace(mistake, hint=next(hints, mistake.hint))


def looks_flipped(entries: Entries) -> bool:
    """Tell whether a map seems to be written as `{PROBABILITY: OUTCOME}`, in the order of a `chance` block."""
    if entries.values is None or entries.keys.sort != "real":
        return False
    keys = [key for key in entries.keys.items if isinstance(key, float)]
    if len(keys) < len(entries.keys):
        return not fits(entries.values.sort, "real")
    return all(0 <= key <= 1 for key in keys) and math.isclose(sum(keys), 1)


def _explains(span: Span, cause: _Cause, mistake: Diagnostic) -> bool:
    there = mistake.span
    if mistake.code not in ("wrong-type", "bad-domain") or mistake.source or there is None:
        return False
    is_near = there.line <= span.end_line and span.line <= there.end_line
    return is_near and any(word in mistake.message for word in cause.words)


def _quoted(node: syntax.Expression, form: str) -> str:
    text = expression_text(node)
    return text if len(text) <= _LONGEST_QUOTE else form
