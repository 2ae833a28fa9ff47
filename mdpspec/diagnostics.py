"""Errors and warnings as data, the one family of exceptions, and their renderer."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from mdpspec.support.caching import cached_property

SHOWN = 110  # characters of a source line
_LONGEST_SENTENCE = 2_000


class Span(NamedTuple):
    """A stretch of text. Lines and columns count characters from 1; the end column is one past the last."""

    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(frozen=True)
class Source:
    name: str
    text: str

    @cached_property
    def lines(self) -> list[str]:
        """What spans count in. A form feed or U+2028 ends no line here, as it does for `str.splitlines`."""
        return re.split(r"\r\n?|\n", self.text.removeprefix("\ufeff"))


@dataclass(frozen=True)
class Diagnostic:
    code: str
    span: Span | None
    message: str
    hint: str | None = None
    notes: tuple[str, ...] = ()
    witness: dict[str, Any] = field(default_factory=dict)  # state, action, draws and path, in the spec's names
    level: Literal["error", "warning"] = "error"
    source: Source | None = None  # passes leave this empty where it is the spec itself
    state: int | None = None  # solvers know no names: they write "{state}" in the message and give its index
    choice: int | None = None  # the same for "{action}"

    def within(self, source: Source | None) -> Diagnostic:
        """The same, in that file unless it names one already."""
        return self if self.source else replace(self, source=source)

    def render(self) -> str:
        """`FILE:LINE:COLUMN: error: MESSAGE`, the source line with the place marked, the notes and the hint."""
        place = [self.source.name] if self.source else []
        place += map(str, self.span[:2]) if self.span else []
        heading = ": ".join(filter(None, [":".join(place), self.level, self.message]))
        excerpt = _excerpt(self.source, self.span) if self.source and self.span else []
        remarks = [*self.notes, *([f"hint: {self.hint}"] if self.hint else [])]
        return "\n".join([_sentence(heading), *excerpt, *(f"  {_sentence(remark)}" for remark in remarks)])

    def to_json(self) -> dict[str, Any]:
        return {
            "level": self.level,
            "code": self.code,
            "message": self.message,
            "file": self.source.name if self.source else None,
            **(self.span._asdict() if self.span else dict.fromkeys(Span._fields)),
            "hint": self.hint,
            "notes": list(self.notes),
            "witness": self.witness,
        }


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` is likeliest to be a slip for, if any is close. Of equals, the first."""
    import difflib

    folded: dict[str, str] = {}
    for candidate in candidates:
        if candidate != name:
            folded.setdefault(candidate.casefold(), candidate)
    wanted = name.casefold()[:100]
    swaps = [wanted[:at] + wanted[at + 1] + wanted[at] + wanted[at + 2 :] for at in range(len(wanted) - 1)]
    close = [guess for guess in (wanted, *swaps) if guess in folded]
    close = close or difflib.get_close_matches(wanted, folded, n=1, cutoff=0.66)
    return folded[close[0]] if close else None


def did_you_mean(name: str, candidates: Iterable[str]) -> str | None:
    """A hint that offers the nearest name."""
    guess = nearest(name, candidates)
    return f"did you mean `{guess}`?" if guess else None


def printable(text: str) -> str:
    """The text with whatever could steer a terminal, or could not be seen, written as an escape."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text)


def width(text: str) -> int:
    """How many cells of a terminal the text takes."""
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def _sentence(text: str) -> str:
    half = _LONGEST_SENTENCE // 2
    return printable(text if len(text) <= _LONGEST_SENTENCE else f"{text[:half]} ... {text[-half:]}")


def _excerpt(source: Source, span: Span) -> list[str]:
    """The span's first line, cut down to the part around the span, and a line of marks under it."""
    if not 1 <= span.line <= len(source.lines):
        return []
    line = source.lines[span.line - 1].rstrip()
    start = min(span.column - 1, len(line))
    end = span.end_column - 1 if span.end_line == span.line else len(line)
    first = max(0, min(start - SHOWN // 3, len(line) - SHOWN))
    last = first + SHOWN
    before, marked, after = (
        printable(part.replace("\t", "    "))
        for part in (line[first:start], line[start : min(end, last)], line[max(start, end) : last])
    )
    before = "..." * (first > 0) + before
    after += "..." * (last < len(line))
    number = f"{span.line:>4}"
    marks = " " * width(before) + "^" * max(1, width(marked))
    return [f"{number} | {before}{marked}{after}".rstrip(), f"{' ' * len(number)} | {marks}"]


class MdpError(Exception):
    """The base of everything that mdpspec raises."""

    exit_status = 1

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(diagnostic.render() for diagnostic in self.diagnostics)

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback, which would tell nothing about a spec."""
        return f"{type(self).__name__}: {self}".splitlines()


class SpecError(MdpError):
    """The spec, or data that it reads, is wrong."""


class UsageError(MdpError):
    """The call is wrong."""

    exit_status = 2


class LimitError(MdpError):
    """A limit of size or memory was met."""

    exit_status = 3


class ToleranceError(MdpError):
    """The tolerance could not be proved."""

    exit_status = 3


@contextmanager
def amending(amend: Callable[[Diagnostic], Diagnostic]) -> Iterator[None]:
    """Changes the diagnostics of any error that leaves the block."""
    try:
        yield
    except MdpError as error:
        error.args = error.diagnostics = tuple(map(amend, error.diagnostics))
        raise


def noting(note: str) -> AbstractContextManager[None]:
    """Add a note to any error that leaves the block."""
    return amending(lambda diagnostic: replace(diagnostic, notes=(*diagnostic.notes, note)))


def in_source(source: Source | None) -> AbstractContextManager[None]:
    """Gives the errors of a pass their file."""
    return amending(lambda diagnostic: diagnostic.within(source))
