"""Saves a few rows of plain Python values, such as the points of a sweep or of a front."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mdpspec.report.columns import Column, csv_chunks
from mdpspec.support.files import PathLike, replacing
from mdpspec.support.wording import wrong_call


def save_records(
    path: PathLike, columns: Callable[[], Mapping[str, list[Any]]], whole: Callable[[], Any], inputs: Iterable[PathLike]
) -> None:
    """Save `columns` to a `.csv` file, or `whole` to a `.json` file."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".json"):
        raise wrong_call("bad-format", f"cannot write `{path}`: the name must end in .csv or .json")
    with replacing(path, inputs) as file:
        if suffix == ".json":
            file.write(json.dumps(whole()).encode() + b"\n")
        else:
            cells = columns()
            table = {name: _column(column) for name, column in cells.items()}
            file.writelines(csv_chunks([table], marked=not str(cells).isascii()))


def _column(cells: list[Any]) -> Column:
    if cells and all(cell is None or isinstance(cell, float) for cell in cells):
        return Column(np.array(cells, float))
    return Column(np.arange(len(cells)), cells)
