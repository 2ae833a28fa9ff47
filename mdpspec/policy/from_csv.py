"""Reads the CSV that `solve -o` writes, also after a person or a spreadsheet has changed it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mdpspec.diagnostics import Diagnostic, Span, SpecError
from mdpspec.limits import Limits
from mdpspec.policy.listed import LOTTERY_COLUMNS, SUM_TOLERANCE, Decisions, Mixture
from mdpspec.policy.table_columns import distinct_cells, integers_of, numbers_of, scalars_of
from mdpspec.results.stored_model import StoredModel
from mdpspec.support.csv_reader import CsvFile, read_csv
from mdpspec.support.files import PathLike, read_input
from mdpspec.support.spreadsheet_quoting import unused
from mdpspec.tensors.graph import Offsets

ROW_BYTES = 256  # for each state and each choice
_SHARE = re.compile(r":\s*(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?:,|\Z)")
_SWITCH = re.compile(r"((.+?) from (\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?)\s*(?:\||\Z))")


def of_file(model: StoredModel, path: PathLike) -> list[tuple[float, Decisions]]:
    """Read the one policy of a file, or each policy of a lottery with its chance."""
    names = model.states.names
    action = unused("action", names)
    file = read_csv(read_input(path, _room(model)), [*names, action])
    if model.has_added_variable and file.find(names[-1]) is None:  # The policy acts alike at every total, or time.
        names = names[:-1]
    *places, chosen = (_column(file, name) for name in (*names, action))
    columns = [scalars_of(model, file, *pair) for pair in zip(places, model.states.variables, strict=False)]
    counted = optional_column(file, "step", model.states.names)
    if counted is not None and model.horizon is None:
        raise SpecError(_at_header(file, "the policy has a column `step`, and the objective has no horizon"))
    codes, cells = distinct_cells(file, chosen)

    def place(error: Diagnostic, row: int | None) -> Diagnostic:
        return replace(error, span=None if row is None else file.mistake("", row, chosen, "").span, source=file.source)

    steps = None if counted is None else integers_of(file, counted)
    actions = model.compiled.actions
    labels = {actions.label(action) for action in range(len(actions))}
    decisions = Decisions(
        columns, steps, codes, [_mixture(cell.strip(), labels) for cell in cells], place, _switches(model, file, labels)
    )
    return [(chance, decisions.only(rows)) for chance, rows in _lottery(model, file, chosen)] or [(1.0, decisions)]


def optional_column(file: CsvFile, heading: str, variables: Sequence[str]) -> int | None:
    """Find a column such as `step`, which a file may lack. A state variable of a like name keeps its own column."""
    column = file.find(unused(heading, variables))
    return None if column is None or column in map(file.find, variables) else column


def _switches(model: StoredModel, file: CsvFile, labels: set[str]) -> dict[int, list[tuple[float, Mixture]]]:
    """Read cells such as `fast from 1.3 | slow from 2`."""
    column = optional_column(file, "switches", model.states.names) if model.time else None
    found = {}
    for row, cell in enumerate(() if column is None else file.columns[column]):
        parts = _SWITCH.findall(cell)
        if column is not None and "".join(whole for whole, _, _ in parts) != cell:
            hint = "write each as `ACTION from TIME`, with `|` between them"
            raise SpecError(file.mistake("policy-bad-state", row, column, f"cannot read the switches `{cell}`", hint))
        if parts:
            found[row] = [
                (float(time.replace(",", ".")), _mixture(action.strip(), labels)) for _, action, time in parts
            ]
    return found


def _lottery(model: StoredModel, file: CsvFile, action: int) -> list[tuple[float, Offsets]]:
    """Return the chance and the rows of each ticket, or nothing if the file holds a single policy."""
    ticket, chance = (optional_column(file, name, model.states.names) for name in LOTTERY_COLUMNS)
    if ticket is None or chance is None or not len(file.written[action]):
        return []
    # A spec's own figures may have these names. Their columns are written after the action's, and a lottery's before.
    figures = {*model.measures, *(model.program.shown if model.program else ())}
    if figures.issuperset(LOTTERY_COLUMNS) and min(ticket, chance) > action:
        return []
    tickets, chances = integers_of(file, ticket), np.array(numbers_of(file, chance), float)
    groups = [np.flatnonzero(tickets == each) for each in np.unique(tickets)]
    for rows in groups:
        if (wrong := rows[(chances[rows] != chances[rows[0]]) | ~(chances[rows] >= 0)]).size:
            message = "all rows of a ticket must have the same chance, which must not be negative"
            raise SpecError(file.mistake("policy-bad-total", int(wrong[0]), chance, message))
    if not abs((total := sum(chances[rows[0]] for rows in groups)) - 1) <= SUM_TOLERANCE:
        raise SpecError(
            file.mistake("policy-bad-total", 0, chance, f"the tickets' chances sum to {total:.12g}, and not 1")
        )
    return [(float(chances[rows[0]] / total), rows) for rows in groups if chances[rows[0]]]


def _room(model: StoredModel) -> Limits:
    """A file that `solve` wrote must come back, however large the model."""
    tensors = model.compiled.tensors
    needed = (tensors.states + tensors.choices) * (tensors.criterion.horizon or 1) * ROW_BYTES
    return replace(model.limits, file_size=max(model.limits.file_size, needed))


def _column(file: CsvFile, name: str) -> int:
    if (place := file.find(name)) is None:
        hint = "a policy has a column for each state variable, and one for the action"
        raise SpecError(_at_header(file, f"the policy has no column `{name}`", hint))
    return place


def _at_header(file: CsvFile, message: str, hint: str | None = None) -> Diagnostic:
    return Diagnostic(
        "policy-header", Span(file.header_line, 1, file.header_line, 2), message, hint, source=file.source
    )


def _mixture(cell: str, labels: set[str]) -> Mixture:
    """An action, or `{left: 0.5, right: 0.5}`. Anything else is taken for an action, and found to be none."""
    if cell.startswith("{") and cell.endswith("}"):
        # A symbol in a label may hold what looks like the end of an entry, so the model's own labels come first.
        mixture = _entries(cell[1:-1], labels.__contains__) or _entries(cell[1:-1], bool)
        if mixture:
            return mixture
    return {cell.removeprefix("'"): 1.0} if cell else {}


def _entries(text: str, is_label: Callable[[str], bool]) -> Mixture | None:
    mixture: dict[str, float] = {}
    start = 0
    for share in _SHARE.finditer(text):
        if is_label(label := text[start : share.start()].strip()):
            mixture[label] = mixture.get(label, 0.0) + float(share[1])
            start = share.end()
    return None if text[start:].strip() else mixture
