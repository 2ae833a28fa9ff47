"""Reads the table of observed states, actions and next states."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mdpspec.diagnostics import Source, SpecError
from mdpspec.limits import Limits
from mdpspec.policy.table_columns import distinct_cells, integers_of, numbers_of, scalars_of
from mdpspec.results.stored_model import StoredModel
from mdpspec.support.csv_reader import read_csv
from mdpspec.support.files import unusable
from mdpspec.support.spreadsheet_quoting import unused
from mdpspec.support.table_file import TableFile
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.support.workbooks import read_table_file
from mdpspec.tensors.graph import Flags, Floats, Offsets

PRIMES = ("'", "\u2019", "\u2032")  # A spreadsheet may turn the first into one of the others.
_BLANKS = ("", "NA")  # R writes the second.


@dataclass(frozen=True, eq=False)
class Observations:
    """The distinct rows of the data. Each array has an entry for each of them."""

    file: TableFile
    rows: Offsets  # where each first occurs in the file
    counts: Floats
    states: Sequence[np.ndarray]  # the values of each variable
    steps: Offsets
    actions: Offsets  # places in `labels`
    labels: Sequence[str]  # as they are written; a label is empty where no action was recorded
    next_states: dict[int, np.ndarray]  # by the place of each variable that has a primed column
    has_next: Flags  # whether the row says how its step turned out
    has_ended: Flags  # whether it says that the step ran `end`
    columns: dict[str, int]  # those at which an error about the "state", the "action" or the "next state" points

    def mistake(self, observation: int, part: str, message: str, hint: str | None = None) -> SpecError:
        return SpecError(self.file.mistake("impossible-row", self.rows[observation], self.columns[part], message, hint))


def read_observations(model: StoredModel, data: Any) -> Observations:
    """`data` is the path of a CSV file or a workbook, or a data frame."""
    names, variables = model.states.names, model.states.variables
    action, step, count = (unused(name, names) for name in ("action", "step", "count"))
    file = _table(data, [*names, *[action] * model.has_actions], model.limits).without_footnotes()
    primed = _primed_columns(file, names)
    # The title `wear'` would also be taken for `wear`, if no column had just that name.
    plain = replace(
        file,
        heading=file.heading._replace(
            titles=["" if place in primed.values() else title for place, title in enumerate(file.heading.titles)]
        ),
    )
    places = [_column(plain, name, "the data has a column for each state variable") for name in names]
    file = file.without_totals(places[0] if places else 0)
    if not len(file.lines):
        raise SpecError(file.header_mistake("bad-data", 0, "the data has no rows"))
    states = [scalars_of(model, file, *pair) for pair in zip(places, variables, strict=True)]
    columns = {"state": places[0] if places else 0, "next state": next(iter(primed.values()), 0)}
    actions, labels, steps = np.zeros(len(file.lines), np.int64), [""], np.zeros(len(file.lines), np.int64)
    columns["action"] = _column(file, action, "it names the action of each row") if model.has_actions else 0
    if model.has_actions:
        actions, labels = distinct_cells(file, columns["action"])
    if model.horizon is not None and (model.attitude == "logit" or model.compiled.time_expanded):
        steps = integers_of(file, _column(file, step, "with this horizon, what happens depends on the step, from 0"))
    has_next, has_ended, next_states = _next_states(model, file, primed)
    counts = _counts(file, file.find(count))
    parts = [*states, steps, actions, has_next, has_ended, *next_states.values()]
    rows, counts = _merged(parts, counts)
    return Observations(
        file,
        rows,
        counts,
        [column[rows] for column in states],
        steps[rows],
        actions[rows],
        [label.strip().removeprefix("'") for label in labels],
        {place: column[rows] for place, column in next_states.items()},
        has_next[rows],
        has_ended[rows],
        columns,
    )


def _table(data: Any, expected: Sequence[str], limits: Limits) -> TableFile:
    if hasattr(data, "to_csv"):
        return read_csv(Source("the data frame", data.to_csv(index=any(data.index.names))), expected)
    if not isinstance(data, str | os.PathLike):
        raise wrong_call(
            "bad-option", f"the data must be the path of a table or a data frame, not a {type(data).__name__}"
        )
    try:
        contents = read_table_file(Path(data), None, limits)
    except OSError as error:
        raise unusable("read", data, error) from None
    return read_csv(contents, expected) if isinstance(contents, Source) else contents.table(expected)


def _column(file: TableFile, name: str, hint: str) -> int:
    if (place := file.find(name)) is None:
        raise SpecError(file.header_mistake("bad-data", 0, f"the data has no column `{name}`", hint))
    return place


def _primed_columns(file: TableFile, names: Sequence[str]) -> dict[int, int]:
    """Return the column of each variable that has a primed one. A title may be `stock'[1]` or `stock[1]'`."""
    found: dict[int, int] = {}
    for column, title in enumerate(file.header):
        if not any(title.endswith(prime) or f"{prime}[" in title for prime in PRIMES):
            continue
        bare = "".join(letter for letter in title if letter not in (*PRIMES, " "))
        matches = [name for name in names if name == bare] or [
            name for name in names if name.casefold() == bare.casefold()
        ]
        if len(matches) != 1:
            message = f"`{title}` is primed, but the spec has no state variable `{bare}`"
            raise SpecError(file.header_mistake("bad-data", column, message, suggest(bare, names)))
        if found.setdefault(names.index(matches[0]), column) != column:
            raise SpecError(file.header_mistake("bad-data", column, f"two columns are called `{title}`"))
    return found


def _next_states(
    model: StoredModel, file: TableFile, primed: dict[int, int]
) -> tuple[Flags, Flags, dict[int, np.ndarray]]:
    """Flag the rows that record an outcome, and those that record `end`. Also read the next states of the others."""
    symbols = model.compiled.states.symbols
    cells = np.array([file.columns[column] for column in primed.values()], object).reshape(len(primed), len(file.lines))
    is_blank = np.isin(cells, [word for word in _BLANKS if word not in symbols])
    has_ended = np.isin(cells, [word for word in ("end", "End", "END") if word not in symbols]).sum(axis=0) > 0
    has_state = (is_blank.sum(axis=0) < len(primed)) & ~has_ended
    if (lacks := is_blank & has_state).any():
        place, row = np.argwhere(lacks)[0]
        hint = "fill in all the primed cells of a row, or none"
        raise SpecError(file.mistake("bad-data", row, list(primed.values())[place], "the cell is empty", hint))
    rows = np.flatnonzero(has_state).tolist()
    filled = replace(
        file, written=[[cells[row] for row in rows] for cells in file.written], lines=[file.lines[row] for row in rows]
    )
    found = {}
    for place, column in primed.items():
        values = scalars_of(model, filled, column, model.states.variables[place])
        found[place] = np.zeros(len(has_state), values.dtype)
        found[place][has_state] = values
    return has_state | has_ended, has_ended, found


def _counts(file: TableFile, column: int | None) -> Floats:
    if column is None:
        return np.ones(len(file.lines))
    counts = np.array(numbers_of(file, column), np.float64)
    if (is_wrong := ~np.isfinite(counts) | (counts < 0)).any():
        raise SpecError(file.mistake("bad-data", int(is_wrong.argmax()), column, "a count cannot be negative"))
    if not counts.any():
        raise SpecError(file.header_mistake("bad-data", column, "every count is 0"))
    return counts


def _merged(parts: Sequence[np.ndarray], counts: Floats) -> tuple[Offsets, Floats]:
    """Return the first row of each kind that counts at all, in the order of the file, and the count of each kind."""
    counted, kinds = np.flatnonzero(counts), np.zeros(np.count_nonzero(counts), np.int64)
    for part in parts:
        distinct, places = np.unique(part[counted], return_inverse=True)
        _, firsts, kinds = np.unique(kinds * len(distinct) + places, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return counted[firsts[order]], np.bincount(kinds, counts[counted]).astype(np.float64)[order]
