"""Reads the CSV that `solve -o` writes, also after a person or a spreadsheet has changed it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdpspec.diagnostics import Diagnostic, Span, SpecError
from mdpspec.limits import Limits
from mdpspec.policy.listed import LOTTERY_COLUMNS, SUM_TOLERANCE, Decisions, Mixture
from mdpspec.results.state_names import TRUTHS
from mdpspec.results.stored_model import StoredModel
from mdpspec.support.accents import composed
from mdpspec.support.cell_numbers import Unreadable
from mdpspec.support.csv_reader import CsvFile, read_csv
from mdpspec.support.files import PathLike, read_input
from mdpspec.support.spreadsheet_quoting import as_text, unused
from mdpspec.support.wording import suggest
from mdpspec.tensors.graph import Offsets
from mdpspec.tensors.names import Variable

ROW_BYTES = 256  # for each state and each choice
_SHARE = re.compile(r":\s*(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?:,|\Z)")


def of_file(model: StoredModel, path: PathLike) -> list[tuple[float, Decisions]]:
    """Read the one policy of a file, or each policy of a lottery with its chance."""
    names = model.states.names
    step, action = unused("step", names), unused("action", names)
    file = read_csv(read_input(path, _room(model)), [*names, action])
    *places, chosen = (_column(file, name) for name in (*names, action))
    columns = [_scalars(model, file, *pair) for pair in zip(places, model.states.variables, strict=True)]
    if (counted := file.find(step)) is not None and model.horizon is None:
        raise SpecError(_at_header(file, "the policy has a column `step`, and the objective has no horizon"))
    codes, cells = _distinct(file, chosen)

    def place(error: Diagnostic, row: int | None) -> Diagnostic:
        return replace(error, span=None if row is None else file.mistake("", row, chosen, "").span, source=file.source)

    steps = None if counted is None else _integers(file, counted)
    actions = model.compiled.actions
    labels = {actions.label(action) for action in range(len(actions))}
    decisions = Decisions(columns, steps, codes, [_mixture(cell.strip(), labels) for cell in cells], place)
    return [(chance, decisions.only(rows)) for chance, rows in _lottery(model, file, chosen)] or [(1.0, decisions)]


def _lottery(model: StoredModel, file: CsvFile, action: int) -> list[tuple[float, Offsets]]:
    """Return the chance and the rows of each ticket, or nothing if the file holds a single policy."""
    ticket, chance = (file.find(unused(name, model.states.names)) for name in LOTTERY_COLUMNS)
    if ticket is None or chance is None or not len(file.written[action]):
        return []
    # A spec's own figures may have these names. Their columns are written after the action's, and a lottery's before.
    figures = {*model.measures, *(model.program.shown if model.program else ())}
    if figures.issuperset(LOTTERY_COLUMNS) and min(ticket, chance) > action:
        return []
    tickets, chances = _integers(file, ticket), np.array(_numbers(file, chance), float)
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


def _distinct(file: CsvFile, column: int) -> tuple[Offsets, list[str]]:
    cells = file.written[column]
    places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(places.__getitem__, cells), np.int64, len(cells)), list(places)


def _scalars(model: StoredModel, file: CsvFile, column: int, variable: Variable) -> np.ndarray:
    if variable.kind == "int":
        return _integers(file, column)
    if variable.kind == "real":
        return np.array(_numbers(file, column), float)
    codes, cells = _distinct(file, column)
    known: Mapping[str, int] = TRUTHS
    if variable.kind == "bool":
        scalars = [known.get(cell.strip().lower()) for cell in cells]
    else:
        known = {model.compiled.states.symbols[int(symbol)]: int(symbol) for symbol in variable.domain}
        scalars = _symbols(cells, known)
    if None in scalars:
        cell = cells[scalars.index(None)]
        row, message = file.written[column].index(cell), f"`{variable.name}` is never `{cell.strip()}`"
        raise SpecError(file.mistake("policy-bad-state", row, column, message, suggest(cell.strip(), known)))
    return np.array(scalars, np.int64)[codes]


def _symbols(cells: Sequence[str], known: Mapping[str, int]) -> list[int | None]:
    """A cell as `solve` wrote it, or else as a person would, or else with other spaces and line breaks."""
    exact = {**known, **{as_text(text): symbol for text, symbol in known.items()}}
    loose: dict[str, int | None] = {}
    for text, symbol in exact.items():
        spelling = composed(" ".join(text.split()))
        loose[spelling] = symbol if loose.get(spelling, symbol) == symbol else None
    return [exact.get(cell, loose.get(" ".join(cell.split()))) for cell in cells]


def _numbers(file: CsvFile, column: int) -> list[Any]:
    numbers = file.numbers(column)
    for number in dict.fromkeys(numbers):
        if isinstance(number, Unreadable):
            raise SpecError(file.unreadable(numbers.index(number), column, number))
    return numbers


def _integers(file: CsvFile, column: int) -> Offsets:
    numbers = _numbers(file, column)
    for number in dict.fromkeys(numbers):
        if number % 1 or not -(2**63) <= number < 2**63:
            message = f"{number} is not an integer of 64 bits"
            raise SpecError(file.mistake("policy-bad-state", numbers.index(number), column, message))
    return np.fromiter(numbers, np.int64, len(numbers))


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
