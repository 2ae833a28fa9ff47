"""Splits text into columns that are aligned with spaces, as statistical offices and programs print them."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from mdpspec.diagnostics import Diagnostic, Source, Span, SpecError
from mdpspec.support.caching import cached_property
from mdpspec.support.cell_numbers import readings_of
from mdpspec.support.table_cells import FOOTNOTE
from mdpspec.support.table_headers import HEADER_WITHIN, unpunctuated
from mdpspec.support.wording import count

_WORDS = re.compile(r'"[^"]*"|\S+')
_PHRASES = re.compile(r'"[^"]*"|\S+(?: [^\s"]\S*)*')  # a single space does not end a phrase
_RULE = re.compile(r"(?=.*[-=_]{3})[-=_+\s]*")
_COMMENT_SIGN = re.compile(r"^#")
_SAMPLE = 3  # how many rows are read to judge whether a line is a header

Extent = tuple[int, int]  # where a cell starts and ends in its line
Layout = Callable[[str], Sequence[Extent]]  # finds the cells of a line


class _Line(NamedTuple):
    number: int
    text: str  # with tabs expanded


class _Rank(NamedTuple):
    """How much a line looks like the header. The line with the greatest rank is chosen."""

    is_certain: bool = False  # the line has a key column, and it `fits`
    matches: float = 0  # how many of the expected names it has
    fits: bool = False  # the lines below have a cell for each of its titles
    width: int = 0


@dataclass(frozen=True)
class AlignedTable:
    source: Source
    above: _Line | None  # the line above the header, which may hold the names of groups
    header: _Line
    expected: Sequence[str]

    @property
    def place(self) -> int:
        """The place of the header among the `rows`."""
        return int(self.above is not None)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        titles = self._layout(self.header.text)
        if self.above:
            yield self.above.number, _names_over(self.above.text, titles)
        yield self.header.number, _cut(self.header.text, titles)
        for line in self._body:
            yield line.number, _cut(line.text, self._layout(line.text))

    def span(self, line: int, column: int) -> Span:
        written = self.source.lines[line - 1]
        text = self.header.text if line == self.header.number else written
        start, end = self._layout(text)[column] if "\t" not in written else (0, len(written))
        return Span(line, start + 1, line, max(end, start + 1) + 1)

    @cached_property
    def _body(self) -> list[_Line]:
        again = {line.text for line in (self.above, self.header) if line}
        below = (line for line in _lines(self.source) if line.number > self.header.number)
        return [line for line in below if line.text not in again and not _is_note(line.text)]

    @cached_property
    def _layout(self) -> Layout:
        if layout := _layout_of(self.header.text, [line.text for line in self._body], self.expected):
            return layout
        raise self._ragged()

    def _ragged(self) -> SpecError:
        """Build an error for the first row that does not fit, under the way of splitting that fits the most rows."""

        def misfits(cells: re.Pattern[str]) -> list[tuple[int, int, int]]:
            width = len(cells.findall(self.header.text))
            counts = ((line.number, len(cells.findall(line.text)), width) for line in self._body)
            return [each for each in counts if each[1] != width]

        line, found, width = min(filter(None, map(misfits, (_WORDS, _PHRASES))), key=len)[0]
        message = f"row {line} has {count(found, 'cell')}, but the header has {width}, and they do not line up"
        hint = "keep each cell under its header, start a note with `#`, or separate the cells with commas"
        span = Span(line, 1, line, len(self.source.lines[line - 1]) + 1)
        return SpecError(Diagnostic("csv-row", span, message, hint, source=self.source))


def aligned_table(source: Source, expected: Sequence[str], matches: float, fits: bool) -> AlignedTable | None:
    """Read the file as aligned columns, or return None unless that is likelier than the best reading with a separator.

    `matches` is the number of expected names in that reading's header, and `fits` says whether its rows agree with the
    header.
    """
    lines = list(islice(_lines(source), HEADER_WITHIN))
    headers = [_Line(number, _COMMENT_SIGN.sub(" ", text)) for number, text in lines]  # NumPy writes `# age qx`
    ranks = [_rank(header.text, _sample(lines, place), expected) for place, header in enumerate(headers)]
    best = max(ranks, default=_Rank())
    if not best.is_certain and (best.fits, best.matches) <= (fits, matches):
        return None
    place = ranks.index(best)
    return AlignedTable(source, headers[place - 1] if place else None, headers[place], expected)


def _lines(source: Source) -> Iterator[_Line]:
    """Yield the lines that are neither blank nor a horizontal rule."""
    for number, text in enumerate(source.lines, 1):
        if text.strip() and not _RULE.fullmatch(text):
            yield _Line(number, text.expandtabs().rstrip())


def _is_note(text: str) -> bool:
    return bool(_COMMENT_SIGN.match(text) or FOOTNOTE.match(text))


def _sample(lines: Sequence[_Line], place: int) -> list[str]:
    below = (text for _, text in lines[place + 1 :] if text != lines[place].text and not _is_note(text))
    return list(islice(below, _SAMPLE))


def _rank(header: str, below: Sequence[str], expected: Sequence[str]) -> _Rank:
    matches = _mentions(header, expected)
    if not below or (matches and _mentions(below[0], expected) >= matches):
        return _Rank()  # this line is a title that mentions a column
    if not (layout := _layout_of(header, below, expected)):
        return _Rank(matches=matches)
    extents = layout(header)
    titles = _cut(header, extents)
    if len(titles) < 2:
        return _Rank()
    if found := _matches(header, extents, expected) + 0.5 * (not titles[0]):  # a blank corner stands for a key
        return _Rank(True, found, True, len(titles))
    # With no key column, only words above numbers suggest a header. The error can then list the file's columns.
    fits = not any(map(readings_of, titles)) and any(map(readings_of, below[0].split()))
    return _Rank(fits=fits, width=len(titles))


def _mentions(text: str, expected: Sequence[str]) -> int:
    return max(_matches(text, _split_by(cells)(text), expected) for cells in (_WORDS, _PHRASES))


def _layout_of(header: str, body: Sequence[str], expected: Sequence[str]) -> Layout | None:
    """Find a way of splitting the lines that gives every row a cell for each title.

    Splitting at wide gaps is tried first, since cells such as `New York` and `unit price` could give equal counts of
    words by chance. Splitting by position also comes before splitting into words, since only positions can show which
    cell of a row is blank.
    """
    phrases, words = (
        _split_by(cells) if len({len(cells.findall(text)) for text in (header, *body)}) == 1 else None
        for cells in (_PHRASES, _WORDS)
    )
    if phrases and any(_holds_two_numbers(cell) for text in body[:_SAMPLE] for cell in _PHRASES.findall(text)):
        phrases = None  # R leaves a single space between columns, so equal counts of phrases are an accident
    dividing = [each for each in (phrases, _by_position(header, body)) if each and len(each(header)) > 1]
    layouts = [*dividing, words] if words else dividing

    def merit(layout: Layout) -> tuple[int, bool, int]:
        return _matches(header, layout(header), expected), layout is phrases, len(layout(header))

    return max(layouts, key=merit, default=None)


def _holds_two_numbers(phrase: str) -> bool:
    """Tell whether a phrase is really several numbers. `60 0.5` is, but `60 500` may be one number."""
    return not readings_of(phrase) and all(map(readings_of, phrase.split()))


def _split_by(cells: re.Pattern[str]) -> Layout:
    return lambda text: [found.span() for found in cells.finditer(text)]


def _by_position(header: str, body: Sequence[str]) -> Layout | None:
    """Split wherever all the lines have a space, unless that space is inside a title or inside a column of names."""
    inked = _inked(body)
    columns: list[Extent] = []

    def belong_together(left: Extent, right: Extent) -> bool:
        """Tell whether two extents are parts of one column.

        They are if a single space separates them in the header or in the body, while the other of those two is blank in
        one of the extents.
        """
        return right[0] == left[1] + 1 and any(
            all(_cut(one, [(left[1] - 1, left[1]), (right[0], right[0] + 1)])) and not all(_cut(other, [left, right]))
            for one, other in ((header, inked), (inked, header))
        )

    for start, end in _split_by(_WORDS)(_inked([header, inked])):
        if columns and belong_together(columns[-1], (start, end)):
            start = columns.pop()[0]
        columns.append((start, end))
    titles = _cut(header, columns)
    # Only the first column may lack a title. Otherwise, or if two titles have run together, the cells do not line up.
    return (lambda _: columns) if all(titles[1:]) and not any("  " in title for title in titles) else None


def _inked(texts: Sequence[str]) -> str:
    """Return a line that has a mark wherever one of the lines has a character."""
    marks = bytearray(b" " * max(map(len, texts), default=0))
    for start, end in {found.span() for text in texts for found in _WORDS.finditer(text)}:
        marks[start:end] = b"x" * (end - start)
    return marks.decode()


def _cut(text: str, extents: Sequence[Extent]) -> list[str]:
    cells = (text[start:end].strip() for start, end in extents)
    return [cell[1:-1] if cell.startswith('"') and cell.endswith('"') else cell for cell in cells]


def _matches(header: str, extents: Sequence[Extent], expected: Sequence[str]) -> int:
    return len({*map(unpunctuated, _cut(header, extents))}.intersection(map(unpunctuated, expected)))


def _names_over(text: str, titles: Sequence[Extent]) -> list[str]:
    """Put each phrase of a line over the first title that ends after the phrase starts."""
    names, ends = [""] * len(titles), [end for _, end in titles]
    for phrase in _PHRASES.finditer(text):
        names[min(bisect(ends, phrase.start()), len(titles) - 1)] = phrase[0]
    return names
