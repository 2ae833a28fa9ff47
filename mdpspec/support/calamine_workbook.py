"""Reads `.xls`, `.xlsb` and Strict Open XML workbooks with calamine."""

from __future__ import annotations

from pathlib import Path

import python_calamine as calamine

from mdpspec.support.worksheet import Cells, Merge, gathered, merged_down


class CalamineWorkbook:
    """Implements `workbooks.Workbook`."""

    def __init__(self, path: Path) -> None:
        self._book = calamine.CalamineWorkbook.from_path(path)
        found = (sheet for sheet in self._book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet)
        self.sheets = {sheet.name: sheet.visible == calamine.SheetVisibleEnum.Visible for sheet in found}

    def cells(self, sheet: str) -> Cells:
        found = self._book.get_sheet_by_name(sheet, load_merged_cells=True)
        if found.start is None:
            return {}
        rows = enumerate(found.iter_rows(preserve_errors=True, empty_as_none=True), 1)
        filled = ((row, values) for row, values in rows if values.count(None) < len(values))
        # The rows start at the top of the sheet, but each starts at the first column that is used.
        left = found.start[1] + 1
        cells = gathered((row, *each) for row, values in filled for each in enumerate(values, left))
        merges = (Merge(first[1] + 1, first[0] + 1, last[0] + 1) for first, last in found.merged_cell_ranges)
        return merged_down(cells, merges)

    def close(self) -> None:
        self._book.close()
