"""Finds the header among the first rows of a table, and joins it with a row of group names such as `Females`."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from mdpspec.support.cell_numbers import readings_of
from mdpspec.support.table_cells import Row, Written, filled_places, is_filled, text_of

HEADER_WITHIN = 100  # the header is sought within this many rows that are not empty


class Header(NamedTuple):
    line: int
    titles: Sequence[Written]  # up to the last column that has one
    groups: Sequence[str]  # for each column, the name of its group, or an empty text
    rows: Sequence[Row]  # the rows of the file that the header is made from; the data follow the last of them


class Score(NamedTuple):
    """How much a row looks like the header. The row with the greatest score is chosen."""

    matches: float = 0  # how many of the expected names it has
    titles: int = 0
    filled: int = 0
    width: int = 0


def spaced(name: str) -> str:
    """Normalise the letter case and the spaces of a name, so that `List Price` gives `list_price`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def unpunctuated(name: str) -> str:
    """Normalise the letter case and the punctuation of a name, so that `Cost (EUR)` gives `cost_eur`."""
    text = unicodedata.normalize("NFKC", name).casefold()
    kept = "".join(character if f"_{character}".isidentifier() else " " for character in text[:200])
    return re.sub(r"[ _]+", "_", kept.strip())


def best_row(rows: Sequence[Row], expected: Sequence[str]) -> tuple[Score, int]:
    """Return the score and the place of the row with the most of the `expected` names. No row may be empty."""
    scored = ((score, place) for place, score in enumerate(_scores([cells for _, cells in rows], expected)))
    return max(scored, key=lambda pair: pair[0], default=(Score(), 0))


def header_at(rows: Sequence[Row], place: int, expected: Sequence[str]) -> Header:
    """Build the header around `rows[place]`. It may take in the rows above and below that one."""
    wanted = set(map(unpunctuated, expected))
    titles = rows[place][1]
    keys = [at for at, title in enumerate(titles) if unpunctuated(text_of(title)) in wanted]
    first = last = place
    if keys and rows[place + 1 :] and _holds_subtitles(rows[place + 1][1], titles, keys):
        last += 1
        titles = _completed(rows[last][1], titles)
    elif place and filled_places(titles) == keys and _holds_the_other_titles(rows[place - 1][1], keys):
        first -= 1
        titles = _completed(titles, rows[first][1])
    titles = titles[: filled_places(titles)[-1] + 1]
    above = first if last > place else first - 1
    texts = list(map(text_of, titles))
    groups = _groups(list(map(text_of, rows[above][1])), texts) if above >= 0 else None
    return Header(rows[last][0], titles, groups or [""] * len(titles), rows[above if groups else first : last + 1])


def repeated_places(titles: Sequence[str]) -> list[int]:
    """Return the places of the titles that repeat. Letter case counts, since a life table has both `lx` and `Lx`."""
    counts = Counter(titles)
    return [place for place, title in enumerate(titles) if title and counts[title] > 1]


def _scores(rows: Sequence[Sequence[Written]], expected: Sequence[str]) -> Iterator[Score]:
    wanted = [unpunctuated(name) for name in expected]
    places = list(map(filled_places, rows))
    widest = 0
    for row, filled, next_row, below in zip_longest(rows, places, rows[1:], places[1:]):
        words = _words(row)
        present = set(map(unpunctuated, words))
        matches: float = len(present.intersection(wanted))
        titles = len(words)
        has_corner = below and filled[0] == below[0] + 1 and present.isdisjoint(wanted[:1]) and len(filled) >= widest
        if has_corner and not _names_groups(row, next_row):
            # A blank corner stands for the first name, and the headers beside it may be numbers.
            matches += 0.5
            titles = len(filled)
        widest = max(widest, len(filled))
        yield Score(matches, titles, len(filled), len(row) if matches else 0)


def _names_groups(row: Sequence[Written], below: Sequence[Written]) -> bool:
    """Tell whether a row names groups of columns.

    Such names have gaps between them or are repeated, and the words below them are repeated too.
    """
    texts = list(map(text_of, row))
    filled = filled_places(texts)
    return bool(repeated_places(_words(below))) and len(set(texts) - {""}) <= filled[-1] - filled[0]


def _words(cells: Iterable[Written]) -> list[str]:
    return [text_of(cell) for cell in cells if isinstance(cell, str) and cell.strip() and not readings_of(cell.strip())]


def _holds_subtitles(below: Sequence[Written], titles: Sequence[Written], keys: Sequence[int]) -> bool:
    """Tell whether the next row divides the titles further. Such a row has no keys, so it cannot be a row of data."""
    if any(text_of(below[at]) not in ("", text_of(titles[at])) for at in keys if at < len(below)):
        return False
    return bool(repeated_places(_words(below))) or not set(filled_places(below)) <= set(filled_places(titles))


def _holds_the_other_titles(above: Sequence[Written], keys: Sequence[int]) -> bool:
    """Tell whether the row above holds the titles of the columns that are not keys.

    When pandas writes several levels of columns, it puts the names of the keys in a row of their own below those
    titles.
    """
    return sum(place > keys[-1] for place in filled_places(above)) > 1


def _completed(titles: Sequence[Written], others: Sequence[Written]) -> list[Written]:
    return [title if is_filled(title) else other for title, other in zip_longest(titles, others, fillvalue="")]


def _groups(above: Sequence[str], titles: Sequence[str]) -> list[str] | None:
    """Give each column the name above it, provided that the names tell all repeated titles apart."""
    if not (repeated := repeated_places(titles)):
        return None
    names = [name if name != title else "" for title, name in zip(titles, [*above, *[""] * len(titles)], strict=False)]
    for groups in (_carried_right(names), _centred(names, titles, repeated)):
        qualified = [f"{groups[place]} {titles[place]}" for place in repeated]
        if all(groups[place] for place in repeated) and not repeated_places(qualified):
            return groups
    return None


def _carried_right(names: Sequence[str]) -> list[str]:
    """Spread each name to the right as far as the next name, which is correct for merged cells."""
    groups = [""]
    for name in names:
        groups.append(name or groups[-1])
    return groups[1:]


def _centred(names: Sequence[str], titles: Sequence[str], repeated: Sequence[int]) -> list[str]:
    """Spread each name over its block of columns. A new block begins where the first repeated title comes again."""
    starts = [place for place in repeated if titles[place] == titles[repeated[0]]]
    blocks = [{*names[start:end]} - {""} for start, end in zip(starts, [*starts[1:], None], strict=True)]
    chosen = ["", *(block.pop() if len(block) == 1 else "" for block in blocks)]
    return [chosen[bisect(starts, place)] for place in range(len(titles))]
