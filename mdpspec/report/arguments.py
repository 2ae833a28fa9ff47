"""The action of each row, taken apart into columns that another program can read."""

from __future__ import annotations

from typing import Any

import numpy as np

from mdpspec.analysis.grouping import ranks
from mdpspec.policy.listed import LOTTERY_COLUMNS
from mdpspec.report.columns import Column
from mdpspec.results.result import Rows
from mdpspec.support.spreadsheet_quoting import unused
from mdpspec.tensors.graph import Offsets
from mdpspec.tensors.names import Kind, decode, kinds_in

ACTION_NAME = "action_name"


def argument_columns(rows: Rows) -> dict[str, Column]:
    """Return the action's name, and a column for each name of an argument. Where the action is drawn, all are empty."""
    table, choices = rows.states.actions, rows.choices
    if not any(family.name for family in table.families):
        return {}
    is_drawn = choices.counts(choices.weights > 0) > 1
    actions, places = ranks(np.where(is_drawn, -1, choices.taken))
    families = table.first.searchsorted(actions, "right") - 1
    names = [table.families[family].name if family >= 0 else None for family in families.tolist()]
    kinds: dict[str, set[Kind]] = {}
    cells: dict[str, list[Any]] = {}  # Each list has an entry for each distinct action.
    for number, family in enumerate(table.families):
        own = np.flatnonzero(families == number)
        for name, kind, column in zip(family.cell_names, kinds_in(family.shapes), family.cells, strict=True):
            kinds.setdefault(name, set()).add(kind)
            values, scalars = cells.setdefault(name, [None] * len(actions)), column[actions[own] - table.first[number]]
            for place, scalar in zip(own.tolist(), scalars.tolist(), strict=True):
                values[place] = decode(kind, iter([scalar]), table.symbols)
    columns = {ACTION_NAME: Column(places, names)}
    for name, values in cells.items():
        # A policy file gives these headings a meaning of their own.
        columns[unused(name, [*columns, "step", *LOTTERY_COLUMNS])] = _column(values, kinds[name], places)
    return columns


def _column(values: list[Any], kinds: set[Kind], places: Offsets) -> Column:
    if not kinds <= {"int", "real"}:
        return Column(places, values)
    numbers = np.array([value or 0 for value in values], float if "real" in kinds else np.int64)
    return Column(numbers[places], empty=np.array([value is None for value in values], bool)[places])
