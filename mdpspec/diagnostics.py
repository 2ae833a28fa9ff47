"""Errors and warnings as data, the exceptions that carry them, and the code that renders them as text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from mdpspec.support.caching import cached_property

SHOWN = 110  # the most characters of a source line that an excerpt shows
_LONGEST_SENTENCE = 2_000


class Span(NamedTuple):
    """A stretch of text. Lines and columns count characters from 1; the end column is one past the last."""

    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(frozen=True)
class Source:
    """The text of a file, with the name by which messages refer to it."""

    name: str
    text: str

    @cached_property
    def lines(self) -> list[str]:
        """The lines that a `Span` counts. Unlike in `str.splitlines`, a form feed or U+2028 does not end a line."""
        return re.split(r"\r\n?|\n", self.text.removeprefix("\ufeff"))


@dataclass(frozen=True)
class Diagnostic:
    """One error or warning. `render` formats it for a person, and `to_json` for a program."""

    code: str
    """A short name for the kind of problem, such as "unknown-parameter"."""
    span: Span | None
    """The place in the source that the problem concerns, or `None` if there is no such place."""
    message: str
    """What is wrong."""
    hint: str | None = None
    """A suggestion for how to fix it, if there is one."""
    notes: tuple[str, ...] = ()
    """Further lines of context."""
    witness: dict[str, Any] = field(default_factory=dict)
    """The state, action, draws and path that show the problem, in the spec's names."""
    level: Literal["error", "warning"] = "error"
    """Either "error" or "warning"."""
    source: Source | None = None
    """The file that `span` refers to. A pass leaves this empty if the file is the spec itself."""
    # Solvers know no names, so they write "{state}" in the message and give the state's index here.
    state: int | None = None
    choice: int | None = None  # likewise, the index of the choice that "{action}" stands for

    def within(self, source: Source | None) -> Diagnostic:
        """Return this diagnostic with `source` as its file, unless it already has a file."""
        return self if self.source else replace(self, source=source)

    def render(self) -> str:
        """Format the diagnostic as the command line prints it.

        The first line is `FILE:LINE:COLUMN: error: MESSAGE`. It is followed by the source line with the place marked,
        the notes and the hint.
        """
        place = [self.source.name] if self.source else []
        place += map(str, self.span[:2]) if self.span else []
        heading = ": ".join(filter(None, [":".join(place), self.level, self.message]))
        excerpt = _excerpt(self.source, self.span) if self.source and self.span else []
        remarks = [*self.notes, *([f"hint: {self.hint}"] if self.hint else [])]
        return "\n".join([_sentence(heading), *excerpt, *(f"  {_sentence(remark)}" for remark in remarks)])

    def to_json(self) -> dict[str, Any]:
        """Return the diagnostic as a dict that can be written as JSON."""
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
    """Return the candidate that `name` is most likely a misspelling of, or None if none is close.

    Ties go to the first candidate.
    """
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
    """Return a hint that suggests the nearest candidate, or None if none is close."""
    guess = nearest(name, candidates)
    return f"did you mean `{guess}`?" if guess else None


def printable(text: str) -> str:
    """Escape every character that is invisible or that could control a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text)


def width(text: str) -> int:
    """Return the number of terminal columns that the text takes up."""
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def _sentence(text: str) -> str:
    half = _LONGEST_SENTENCE // 2
    return printable(text if len(text) <= _LONGEST_SENTENCE else f"{text[:half]} ... {text[-half:]}")


def _excerpt(source: Source, span: Span) -> list[str]:
    """Return the span's first line, cut down to the part around the span, and a line of marks to go under it."""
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
    """The base class of all of mdpspec's errors.

    `diagnostics` holds a `Diagnostic` for each problem that was found, and `str(error)` renders them all. `exit_status`
    is the status with which the command line exits on this kind of error.
    """

    exit_status = 1

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(diagnostic.render() for diagnostic in self.diagnostics)

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython shows in place of a traceback, which would say nothing about the spec."""
        return f"{type(self).__name__}: {self}".splitlines()


class SpecError(MdpError):
    """Raised when the spec, or data that it reads, has a mistake."""


class UsageError(MdpError):
    """Raised when a call or a command is wrong, for example because it names an unknown parameter."""

    exit_status = 2


class LimitError(MdpError):
    """Raised when a limit on size, work or memory is exceeded. See `Limits`."""

    exit_status = 3


class ToleranceError(MdpError):
    """Raised when the solver cannot prove that its answer is within the requested tolerance."""

    exit_status = 3


@contextmanager
def amending(amend: Callable[[Diagnostic], Diagnostic]) -> Iterator[None]:
    """Apply `amend` to each diagnostic of any `MdpError` that leaves the block."""
    try:
        yield
    except MdpError as error:
        error.args = error.diagnostics = tuple(map(amend, error.diagnostics))
        raise


def noting(note: str) -> AbstractContextManager[None]:
    """Add a note to any error that leaves the block."""
    return amending(lambda diagnostic: replace(diagnostic, notes=(*diagnostic.notes, note)))


def in_source(source: Source | None) -> AbstractContextManager[None]:
    """Set `source` as the file of any error that leaves the block without one."""
    return amending(lambda diagnostic: diagnostic.within(source))
