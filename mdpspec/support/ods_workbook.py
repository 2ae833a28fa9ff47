"""Reads `.ods` workbooks from their XML.

Calamine reports neither the merged cells nor the formulas of this format, and it reserves memory for the whole
rectangle around a sheet's cells.
"""

from __future__ import annotations

import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, iterparse

from mdpspec.support.table_cells import UnsavedFormula
from mdpspec.support.worksheet import Cells, Merge, gathered, merged_down

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)
_SPACES = (f"{_TEXT}s", f"{_TEXT}tab", f"{_TEXT}line-break")
_MOST_SPACES = 1000  # the most spaces that one element may stand for


class _Run(NamedTuple):
    """A rectangle of equal cells, which the file lists only once."""

    rows: range
    columns: range
    value: Any
    height: int  # the number of rows that a merged cell spans


class OdsWorkbook:
    """Implements `workbooks.Workbook`. `check_size` is called with a sheet's size before its runs are expanded."""

    def __init__(self, path: Path, check_size: Callable[[int], None]) -> None:
        self.sheets: dict[str, bool] = {}
        self._runs: dict[str, list[_Run]] = {}
        self._check_size = check_size
        hidden_styles = set()
        row = 1
        runs: list[_Run] = []
        with zipfile.ZipFile(path) as archive, archive.open("content.xml") as markup:
            for _, element in iterparse(markup):
                if element.tag == f"{_TABLE}table-row":
                    rows = range(row, row := row + int(element.get(f"{_TABLE}number-rows-repeated", 1)))
                    runs += _runs_in(element, rows)
                    element.clear()
                elif element.tag == f"{_TABLE}table":
                    name = element.get(f"{_TABLE}name", "")
                    self.sheets[name] = element.get(f"{_TABLE}style-name") not in hidden_styles
                    self._runs[name], row, runs = runs, 1, []
                elif element.tag == f"{_STYLE}style" and element.find(f"*[@{_TABLE}display='false']") is not None:
                    hidden_styles.add(element.get(f"{_STYLE}name"))

    def cells(self, sheet: str) -> Cells:
        runs = self._runs[sheet]
        self._check_size(sum(len(run.rows) * len(run.columns) * (len(str(run.value)) + 1) for run in runs))
        cells = gathered((row, column, run.value) for run in runs for row in run.rows for column in run.columns)
        tall = (run for run in runs if run.height > 1)
        return merged_down(cells, (Merge(run.columns[0], run.rows[0], run.rows[0] + run.height - 1) for run in tall))

    def close(self) -> None:
        """Do nothing, since the file was closed as soon as it had been read."""


def _runs_in(row: Element, rows: range) -> Iterator[_Run]:
    column = 1
    for cell in row:
        columns = range(column, column := column + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
        if (value := _value(cell)) != "":
            yield _Run(rows, columns, value, int(cell.get(f"{_TABLE}number-rows-spanned", 1)))


def _value(cell: Element) -> Any:
    kind, paragraphs = cell.get(f"{_OFFICE}value-type"), cell.findall(f"{_TEXT}p")
    match kind:
        case "float" | "percentage" | "currency":
            return float(cell.attrib[f"{_OFFICE}value"])
        case "boolean":
            return cell.attrib[f"{_OFFICE}boolean-value"].lower() == "true"
        case "date":
            return cell.attrib[f"{_OFFICE}date-value"].removesuffix("T00:00:00").replace("T", " ")
        case None if not paragraphs and (formula := cell.get(f"{_TABLE}formula")):
            return UnsavedFormula(formula.removeprefix("of:"))
    return cell.get(f"{_OFFICE}string-value") or " ".join(map(_text, paragraphs))


def _text(element: Element) -> str:
    if element.tag in _SPACES:
        return " " * min(int(element.get(f"{_TEXT}c", 1)), _MOST_SPACES)
    return (element.text or "") + "".join(_text(child) + (child.tail or "") for child in element)
