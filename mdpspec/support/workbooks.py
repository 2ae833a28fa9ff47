"""Opens a table's file, and picks the sheet of a workbook."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from mdpspec.diagnostics import MdpError, Source
from mdpspec.limits import Limits
from mdpspec.support.accents import composed
from mdpspec.support.files import read_text
from mdpspec.support.wording import suggest

if TYPE_CHECKING:
    from mdpspec.support.worksheet import Cells, Worksheet

_XLSX = (".xlsx", ".xlsm")
_SUFFIXES = (*_XLSX, ".xlsb", ".xls", ".ods")
_MARKUP = 10  # bytes of a workbook's XML for each byte that the same cells take in CSV
_SAVE_AGAIN = "save it again as an ordinary `.xlsx` workbook with no password, or as CSV"


class UnusableTable(OSError):
    def __init__(self, reason: str, hint: str | None) -> None:
        super().__init__(reason)
        self.hint = hint


class Workbook(Protocol):
    @property
    def sheets(self) -> Mapping[str, bool]:
        """Whether each sheet is visible, by its name. Charts are left out."""

    def cells(self, sheet: str) -> Cells: ...

    def close(self) -> None: ...


def read_table_file(path: Path, sheet: str | None, limits: Limits) -> Source | Worksheet:
    """Read a text file, or one sheet of a workbook. Raise `OSError` if the file cannot be read."""
    if path.suffix.lower() in _SUFFIXES:
        return _read_sheet(path, sheet, limits)
    if sheet is not None:
        raise UnusableTable("it is no workbook, so it has no sheets", "remove `sheet` and its text")
    return read_text(path, limits)


def _read_sheet(path: Path, sheet: str | None, limits: Limits) -> Worksheet:
    from contextlib import closing

    from mdpspec.support.worksheet import Worksheet

    _check_size(path, _unpacked_size(path), limits)
    try:
        with closing(_opened(path, limits)) as book:
            found = Worksheet(str(path), *_chosen(book, sheet))
    except (UnusableTable, MdpError, MemoryError, ImportError):
        raise
    except Exception as error:  # a damaged file makes the libraries raise errors of almost any kind
        raise UnusableTable(f"it is damaged, or is not what its name says ({error})", _SAVE_AGAIN) from None
    _check_size(path, len(found.cells) * len(found.used_columns), limits)
    return found


def _opened(path: Path, limits: Limits) -> Workbook:
    if path.suffix.lower() in _XLSX and not _is_strict(path):
        from mdpspec.support.xlsx_workbook import XlsxWorkbook

        return XlsxWorkbook(path)
    if path.suffix.lower() == ".ods":
        from mdpspec.support.ods_workbook import OdsWorkbook

        return OdsWorkbook(path, lambda size: _check_size(path, size, limits))
    from mdpspec.support.calamine_workbook import CalamineWorkbook

    return CalamineWorkbook(path)


def _is_strict(path: Path) -> bool:
    """Detect Excel's "Strict Open XML" format. It shares the suffix `.xlsx`, but openpyxl lacks its namespaces."""
    import zipfile

    with zipfile.ZipFile(path) as archive:
        return b"purl.oclc.org/ooxml" in archive.read("_rels/.rels")


def _chosen(book: Workbook, wanted: str | None) -> tuple[str, Cells]:
    """Return the name and cells of the `wanted` sheet or, by default, of the first visible sheet that has cells.

    A sheet without cells may hold only a chart or a picture.
    """
    if wanted is not None:
        by_spelling = {composed(name).casefold(): name for name in book.sheets}
        if (name := by_spelling.get(wanted.casefold())) is None:
            raise UnusableTable(f"it has no sheet `{wanted}` that holds cells", suggest(wanted, book.sheets))
        return name, book.cells(name)
    for name, is_visible in book.sheets.items():
        if is_visible and (cells := book.cells(name)):
            return name, cells
    hidden = [name for name, is_visible in book.sheets.items() if not is_visible]
    hint = f'name a hidden one, as in `sheet "{hidden[0]}"`' if hidden else None
    raise UnusableTable("it has no visible sheet that holds cells", hint)


def _unpacked_size(path: Path) -> int:
    import zipfile

    size = path.stat().st_size
    try:
        with zipfile.ZipFile(path) as archive:
            return max(size, sum(part.file_size for part in archive.infolist()) // _MARKUP)
    except zipfile.BadZipFile:
        return size  # `.xls` is no archive


def _check_size(path: Path, size: int, limits: Limits) -> None:
    """Refuse a workbook that exceeds the limit on file size. `size` estimates the bytes of its cells as CSV."""
    if size > limits.file_size:
        raise limits.refusal("file_size", f"`{path.name}` holds about {size:,} bytes")
