"""Reads `--draws`: a table with a row for each sample and a column for each parameter."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mdpspec.api.model import Model
from mdpspec.diagnostics import Source, SpecError
from mdpspec.support.accents import composed
from mdpspec.support.cell_numbers import Unreadable
from mdpspec.support.csv_reader import read_csv
from mdpspec.support.files import PathLike
from mdpspec.support.table_file import TableFile
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.support.workbooks import read_table_file
from mdpspec.tensors.names import show

Columns = Mapping[str, Sequence[Any]]
DrawsTable = PathLike | Mapping[str, Any]  # a file, or columns such as those of a data frame


def headers_of(name: str, value: Any) -> list[str]:
    """Name the columns of a parameter. A map or a list has one for each entry, as in `ROW[well]`."""
    if isinstance(value, dict | list):
        return [f"{name}[{show(key)}]" for key in (value if isinstance(value, dict) else range(len(value)))]
    return [name]


def read_draws(model: Model, table: DrawsTable) -> tuple[Columns, Path | None]:
    """Return each parameter's draws, and the file that they come from.

    A parameter that the caller has set keeps its value, and its column is ignored.
    """
    assert model.model_source
    known = [header for name, value in model.parameters.items() for header in headers_of(name, value)]
    file = Path(table) if isinstance(table, str | os.PathLike) else None
    numbers = _from_file(file, known, model) if file else _from_python(table, known)
    if not all(numbers.values()) or len(set(map(len, numbers.values()))) != 1:
        raise wrong_call("bad-draws", "the draws must have at least one row, and as many in each column")
    columns = {name: draws for name, draws in _by_parameter(model, numbers) if name not in model.model_source.overrides}
    if not columns:
        raise wrong_call("bad-draws", "every parameter that has a column of draws is fixed by `--set`")
    return columns, file and file.absolute()


def _by_parameter(model: Model, numbers: Columns) -> Iterator[tuple[str, Sequence[Any]]]:
    for name, value in model.parameters.items():
        headers = headers_of(name, value)
        if not any(header in numbers for header in headers):
            continue
        if missing := [header for header in headers if header not in numbers]:
            raise wrong_call("bad-draws", f"the draws have some entries of `{name}`, but no column `{missing[0]}`")
        if not isinstance(value, dict | list):
            yield name, numbers[name]
            continue
        rows = np.array([numbers[header] for header in headers], float).T.tolist()
        yield name, [dict(zip(value, row, strict=True)) for row in rows] if isinstance(value, dict) else rows


def _from_file(path: Path, known: Sequence[str], model: Model) -> Columns:
    try:
        contents = replace(read_table_file(path, None, model.limits), name=str(path))
    except OSError as error:
        raise wrong_call("bad-draws", f"cannot read the draws `{path}`: {error.strerror or error}") from None
    file: TableFile = read_csv(contents, known, False) if isinstance(contents, Source) else contents.table(known, False)
    file = file.without_footnotes()
    # A header that is exactly one parameter's name must not be matched to another that differs only in case.
    places = {place: name for name in known if (place := file.find(name)) is not None}
    places |= {place: title for place, title in enumerate(file.header) if title in known}
    for place, title in enumerate(file.header):
        if title and place not in places:  # a column without a title holds the numbers of the rows, as R writes them
            raise SpecError(file.header_mistake("bad-draws", place, *_unknown_column(title, known)))
    return {name: _numbers(file, place) for place, name in places.items()}


def _numbers(file: TableFile, place: int) -> Sequence[Any]:
    cells = file.numbers(place)
    for row, cell in enumerate(cells):
        if isinstance(cell, Unreadable):
            raise SpecError(file.unreadable(row, place, cell))
    return cells if set(map(type, cells)) == {int} else np.array(cells, float).tolist()


def _from_python(table: Any, known: Sequence[str]) -> Columns:
    if not hasattr(table, "items"):
        raise wrong_call("bad-draws", "`draws` takes the path of a file, a data frame, or a dict of columns")
    numbers = {}
    for title, column in table.items():
        if (name := composed(str(title))) not in known:
            raise wrong_call("bad-draws", *_unknown_column(name, known))
        cells = np.asarray(column)
        if cells.ndim != 1 or cells.dtype.kind not in "iuf" or not np.isfinite(cells).all():
            raise wrong_call("bad-draws", f"the draws of `{name}` must be one column of finite numbers")
        numbers[name] = cells.tolist()
    return numbers


def _unknown_column(title: str, known: Sequence[str]) -> tuple[str, str | None]:
    return f"the draws have a column `{title}`, and there is no such parameter", suggest(title, known)
