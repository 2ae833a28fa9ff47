"""Reads `.xlsx` and `.xlsm` workbooks with openpyxl.

Calamine, which reads the binary formats, cannot tell a formula with no saved value from a blank, and reserves memory
for the whole rectangle around a sheet's cells. `openpyxl.load_workbook` gives either formulas or values, and either
streams a sheet or reports its merged cells. So this uses the reader and the parser that lie beneath that function.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring, iterparse

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import Stylesheet
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, ROW_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import ARC_STYLE, SHEET_MAIN_NS

from mdpspec.support.table_cells import UnsavedFormula
from mdpspec.support.worksheet import Cells, Merge, gathered, merged_down

_MERGE_TAG = f"{{{SHEET_MAIN_NS}}}mergeCell"


class XlsxWorkbook:
    """Implements `workbooks.Workbook`."""

    def __init__(self, path: Path) -> None:
        self._reader = reader = ExcelReader(path, read_only=True, data_only=True, keep_links=False)
        reader.read_manifest()
        reader.read_strings()
        reader.read_workbook()
        found = [(sheet, link) for sheet, link in reader.parser.find_sheets() if link.Type.endswith("/worksheet")]
        self.sheets = {sheet.name: sheet.state in ("visible", None) for sheet, _ in found}
        self._parts = {sheet.name: link.target for sheet, link in found}

    def cells(self, sheet: str) -> Cells:
        styles = self._number_formats()
        parser = _Parser(
            None,
            self._reader.shared_strings,
            data_only=True,
            epoch=self._reader.wb.epoch,
            date_formats=styles.date_formats,
            timedelta_formats=styles.timedelta_formats,
        )
        merges: list[Merge] = []
        with warnings.catch_warnings(action="ignore"):  # a date out of range becomes `#VALUE!`, which says enough
            cells = gathered(self._values(sheet, parser, merges))
        # XlsxWriter saves 0 for every formula, and asks the spreadsheet program to calculate them on opening.
        are_unsaved = not parser.has_results and self._asks_to_be_calculated()
        for (row, column), formula in parser.zeros.items() if are_unsaved else ():
            cells[row][column] = formula
        return merged_down(cells, merges)

    def close(self) -> None:
        self._reader.archive.close()

    def _values(self, sheet: str, parser: _Parser, merges: list[Merge]) -> Iterator[tuple[int, int, Any]]:
        with self._reader.archive.open(self._parts[sheet]) as markup:
            for _, element in iterparse(markup):
                if element.tag == ROW_TAG:
                    yield from parser.parse_row(element)[1]
                    element.clear()
                elif element.tag == _MERGE_TAG:
                    left, top, _, bottom = range_boundaries(element.attrib["ref"])
                    merges.append(Merge(left, top, bottom))

    def _number_formats(self) -> Stylesheet:
        """Read the number formats, which tell dates from numbers.

        The other styles are left out, since openpyxl rejects those that many programs write.
        """
        if ARC_STYLE not in self._reader.valid_files:
            return Stylesheet()
        styles = fromstring(self._reader.archive.read(ARC_STYLE))
        styles[:] = [part for part in styles if part.tag.endswith(("}numFmts", "}cellXfs"))]
        return Stylesheet.from_tree(styles)

    def _asks_to_be_calculated(self) -> bool:
        """Tell whether the workbook asks to be recalculated on opening.

        The flag is read from the XML, since openpyxl reports it as set when it is absent.
        """
        settings = fromstring(self._reader.archive.read(self._reader.parser.workbook_part_name)).find("{*}calcPr")
        return settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")


class _Parser(WorkSheetParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.zeros: dict[tuple[int, int], UnsavedFormula] = {}  # the formulas whose saved value is 0
        self.has_results = False  # whether any formula has another value

    def parse_cell(self, element: Element) -> tuple[int, int, Any]:
        cell = super().parse_cell(element)
        row, column, value = cell["row"], cell["column"], cell["value"]
        if (written := element.find(FORMULA_TAG)) is not None:
            formula = UnsavedFormula(f"={written.text}" if written.text else "")  # a filled-down copy has no text
            saved = element.findtext(VALUE_TAG)
            if value is None and not (saved == "" and element.get("t") == "str"):  # the result may be an empty text
                value = formula
            elif saved == "0":
                self.zeros[row, column] = formula
            else:
                self.has_results = True
        return row, column, unescape(value) if isinstance(value, str) else value
