"""What a cell of a table holds. A text file has only texts, and a workbook also has numbers and formulas."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

FOOTNOTE = re.compile(r"\s*(?:source|note|footnote)s?\s*:", re.IGNORECASE)  # how the notes under a table begin


class UnsavedFormula(NamedTuple):
    """A formula whose value is not in the workbook, as when a program wrote it and no spreadsheet has opened it."""

    text: str


Written = str | int | float | UnsavedFormula
Row = tuple[int, Sequence[Written]]  # the line on which a row starts, and its cells


def text_of(cell: Written) -> str:
    """Return the cell as a symbol or a header would spell it. An unsaved formula has no text."""
    if isinstance(cell, str):
        return cell.replace("\xa0", " ").strip()
    return "" if isinstance(cell, UnsavedFormula) else repr(cell)


def is_filled(cell: Written) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def filled_places(cells: Iterable[Written]) -> list[int]:
    return [place for place, cell in enumerate(cells) if is_filled(cell)]
