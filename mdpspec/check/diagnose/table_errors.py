"""The wording of errors about a table's file, and of the notes that say why a column holds symbols."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mdpspec.check.diagnose import static_errors
from mdpspec.diagnostics import Diagnostic, Span, SpecError
from mdpspec.support.table_file import TableFile
from mdpspec.tensors.names import show


def unreadable_table(path: str, error: OSError, span: Span | None) -> SpecError:
    message = f"cannot read the table `{path}`: {error.strerror or error}"
    return SpecError(
        Diagnostic("table-file", span, message, getattr(error, "hint", "its path is relative to the spec"))
    )


def duplicate_key(file: TableFile, key: Any, row: int, first_row: int, column: int) -> SpecError:
    message = f"the key `{show(key)}` is also that of row {file.lines[first_row]}"
    hint = "remove one of the rows, or list more key columns in the `table` line"
    return SpecError(file.mistake("csv-duplicate-key", row, column, message, hint))


def no_such_header(span: Span | None, path: str, header: Sequence[str], key: Any) -> Diagnostic:
    return static_errors.no_such_column(path, show(key), header, span)


def row_for_cells(function: str, span: Span | None) -> SpecError:
    message = f"`{function}` would go through the headers of this row, and not its cells"
    return SpecError(Diagnostic("wrong-type", span, message, f"write `{function}(row[h] for h in row)`"))


def holds_a_word(file: TableFile, column: int, row: int) -> str:
    cell = f"row {file.lines[row]} holds `{file.columns[column][row]}`"
    return _read_as_symbols(file, column, f"{cell}, which is not a number")


def spelt_otherwise(file: TableFile, row: int, column: int, spelling: str) -> Diagnostic:
    text = file.columns[column][row]
    hint = f'spell the two alike, or if they are different things, write `"{text}"` in the spec too'
    return file.mistake("csv-spelling", row, column, f"`{text}` would not count as `{spelling}`", hint)


def holds_twins(file: TableFile, column: int, one: str, other: str) -> str:
    return _read_as_symbols(file, column, f"the keys `{one}` and `{other}` would be the same number")


def shares_symbols(file: TableFile, column: int) -> str:
    return _read_as_symbols(file, column, "it shares values with another key column that holds symbols")


def _read_as_symbols(file: TableFile, column: int, reason: str) -> str:
    return f"{file.title(column)} of {file.source.name} is read as symbols, since {reason}"


def repeats_are_lost(function: str, table: str, column: str, span: Span | None) -> SpecError:
    message = f"`{table}.{column}` has each different value only once, so `{function}` would ignore how often it occurs"
    counted = f"row.{column} for row in {table}"
    law = f"weighted(tally({counted}))"
    wanted = {"uniform": law, "mean": f"mean({law})"}.get(function, f"{function}({counted})")
    return SpecError(Diagnostic("distinct-values", span, message, f"write `{wanted}`"))
