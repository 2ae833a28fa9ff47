"""Reads a submitted table of values, with the precision to which each value was written."""

from __future__ import annotations

import math
import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from mdpspec.diagnostics import SpecError
from mdpspec.policy.from_csv import optional_column
from mdpspec.policy.table_columns import integers_of, scalars_of
from mdpspec.results.stored_model import StoredModel
from mdpspec.support.cell_numbers import Unreadable
from mdpspec.support.csv_reader import CsvFile
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.names import show_state

_INFINITY = re.compile(r"([-+−]?)(inf|infinity|∞)", re.IGNORECASE)
_MOST_DIGITS = 400  # A longer number has more digits than any double, and counts as exact.
_EXPONENT = re.compile(r"[eE][-+]?\d+")


@dataclass(frozen=True, eq=False)
class ValueTable:
    """The rows of a file that give a value to a state of the model."""

    states: Offsets
    steps: Offsets
    values: Floats
    units: Floats  # The size of each value's last digit, such as 0.01 for 0.81. It is 0 for an exact value.

    @property
    def decimals(self) -> int:
        rounded = self.units[self.units > 0]
        return max(0, round(-math.log10(rounded.min()))) if len(rounded) else 0


def read_values(model: StoredModel, file: CsvFile, column: int) -> ValueTable:
    """Read a column of values. Rows for states that the model lacks, such as obstacles, do not count."""
    steps = _steps(model, file)
    scalars = [scalars_of(model, file, _column_of(file, column, each.name), each) for each in model.states.variables]
    states = model.find(scalars, steps)
    texts, cells = file.columns[column], file.numbers(column)
    is_filled = [bool(text) for text in texts]
    rows = np.flatnonzero((states >= 0) & is_filled)
    if not len(rows):
        raise SpecError(
            file.header_mistake("policy-header", column, "the file has no value for any state of the model")
        )
    _expect_no_repeats(model, file, column, rows, states, steps)
    values, units = np.zeros((2, len(rows)))
    for place, row in enumerate(rows.tolist()):
        if not isinstance(cell := cells[row], Unreadable):
            values[place], units[place] = cell, _unit_of(texts[row], cell)
        elif infinity := _INFINITY.fullmatch(texts[row]):
            values[place] = math.inf if infinity[1] in ("", "+") else -math.inf
        else:
            raise SpecError(file.unreadable(row, column, cell))
    # A spreadsheet writes 1.00 as 1. Read as rounded to a whole number, that would pass for anything from 0.5 to 1.5.
    if ((units > 0) & (units < 1)).any():
        units[(units >= 1) & (np.abs(values) < 10 * units)] /= 10
    return ValueTable(states[rows], steps[rows], values, units)


def _unit_of(text: str, number: float) -> float:
    """Return the size of the last digit of a number as it is written, whatever its separators, exponent or `%`."""
    text = unicodedata.normalize("NFKC", text)
    if "/" in text or "⁄" in text:
        return 0.0
    digits = re.sub(r"\D", "", _EXPONENT.sub("", text))
    if len(digits) > _MOST_DIGITS:
        return 0.0
    if number:
        return 10.0 ** round(math.log10(abs(number)) - math.log10(int(digits)))
    return 0.0 if _EXPONENT.search(text) else 10.0 ** (1 - len(digits) - 2 * ("%" in text))


def _column_of(file: CsvFile, values: int, name: str) -> int:
    if (place := file.find(name)) is None:
        hint = "a table of values has a column for each state variable, and one for the value"
        raise SpecError(file.header_mistake("policy-header", values, f"the file has no column `{name}`", hint))
    return place


def _steps(model: StoredModel, file: CsvFile) -> Offsets:
    """Return the step of each row. Without a column for it, the values are those of step 0."""
    if (column := optional_column(file, "step", model.states.names)) is None:
        return np.zeros(len(file.lines), np.int64)
    steps = integers_of(file, column)
    if len(beyond := np.flatnonzero((steps < 0) | (steps > (model.horizon or 0)))):
        reason = "the objective has no horizon" if model.horizon is None else f"the horizon is {model.horizon}"
        message = f"there is no step {steps[beyond[0]]}: {reason}"
        raise SpecError(file.mistake("policy-bad-state", int(beyond[0]), column, message))
    return steps


def _expect_no_repeats(
    model: StoredModel, file: CsvFile, column: int, rows: Offsets, states: Offsets, steps: Offsets
) -> None:
    _, firsts = np.unique(steps[rows] * len(model.compiled.states) + states[rows], return_index=True)
    if len(repeats := np.delete(rows, firsts)):
        message = f"this is a second value for {show_state(model.states.state(states[repeats[0]]))}"
        raise SpecError(file.mistake("policy-repeats", int(repeats[0]), column, message))
