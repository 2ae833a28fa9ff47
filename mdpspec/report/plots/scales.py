"""The axes of a picture: where each value of a variable, or each action, stands."""

from __future__ import annotations

import re

import numpy as np

from mdpspec.analysis.grouping import ranks
from mdpspec.report.plots.sheet import Scale
from mdpspec.results.stored_model import StoredModel
from mdpspec.tensors.graph import Offsets
from mdpspec.tensors.names import Shape, Variable, decode, show
from mdpspec.tensors.tables import ActionTable

WIDEST_FILLED = 500  # Up to this many values, a value that no state has still gets its row.
MOST_NAMED = 10  # With more actions than this, each argument gets a panel.
MOST_ARGUMENTS = 6


def distinct(column: np.ndarray) -> tuple[np.ndarray, Offsets]:
    """Return the distinct values in rising order, and each entry's index among them."""
    return np.unique(column, return_inverse=True) if column.dtype.kind == "f" else ranks(column)


def variable_scale(model: StoredModel, variable: Variable, column: np.ndarray) -> Scale:
    values, places = distinct(column)
    domain, symbols, note = variable.domain, model.compiled.states.symbols, _comment_on(model, variable.name)
    if variable.kind == "real":
        return Scale(variable.name, values, places, note=note)
    if variable.kind == "int" and np.abs(values).max() < 2**40:
        if isinstance(domain, range) and np.ptp(values) <= WIDEST_FILLED * abs(domain.step):
            places = (column - values[0]) // abs(domain.step)
            values = np.arange(values[0], values[-1] + 1, abs(domain.step))
        return Scale(variable.name, values.astype(float), places, note=note)
    # Symbols keep the order in which they were declared.
    if variable.kind == "symbol" and not isinstance(domain, range):
        values = np.array(domain)[np.isin(domain, values)]
        places = np.argsort(values)[places]
    labels = [show(decode(variable.kind, iter([value]), symbols)) for value in values.tolist()]
    return Scale(variable.name, np.arange(len(values), dtype=float), places, labels.__getitem__, note)


def _comment_on(model: StoredModel, name: str) -> str:
    declaration = rf'^\s*state {re.escape(name)} [^#;"\n]*#(.*)'
    found = re.search(declaration, model.source.text, re.MULTILINE) if model.source else None
    return found[1].strip() if found else ""


def action_scale(table: ActionTable, choices: np.ndarray) -> Scale:
    """Make a scale of the actions of some choices. A choice of -1 gets the place -1.

    Actions that differ only in one numeric argument are placed by that number.
    """
    used, found = ranks(table.of_choice[choices[choices >= 0]].astype(np.int64))
    numbers = _argument_scales(table, choices, used, found)
    if len(numbers) == 1 and not numbers[0].labels:
        return numbers[0]
    places = np.full(len(choices), -1)
    places[choices >= 0] = found
    return Scale("action", np.arange(len(used), dtype=float), places, lambda place: table.label(int(used[place])))


def argument_scales(table: ActionTable, choices: np.ndarray) -> tuple[Scale, ...]:
    """Make a scale for each argument or cell of one, if the actions are many and share their name."""
    used, found = ranks(table.of_choice[choices[choices >= 0]].astype(np.int64))
    scales = _argument_scales(table, choices, used, found) if len(used) > MOST_NAMED else []
    return tuple(scales) if 1 < len(scales) <= MOST_ARGUMENTS else ()


def _argument_scales(table: ActionTable, choices: np.ndarray, used: Offsets, found: Offsets) -> list[Scale]:
    (number, _), (last, _) = table.locate(int(used[0])), table.locate(int(used[-1]))
    if number != last:
        return []
    family, scales = table.families[number], []
    scalars = [each for pair in zip(family.arguments, family.shapes, strict=True) for each in _scalars(*pair)]
    for (name, kind), cells in zip(scalars, family.cells, strict=True):
        values, order = np.unique(cells[used - table.first[number]], return_inverse=True)
        places = np.full(len(choices), -1)
        places[choices >= 0] = order[found]
        title = f"{family.name}({name})"
        if kind in ("int", "real"):
            scales.append(Scale(title, values.astype(float), places))
        else:
            labels = [show(decode(kind, iter([value]), table.symbols)) for value in values.tolist()]
            scales.append(Scale(title, np.arange(len(values), dtype=float), places, labels.__getitem__))
    return scales


def _scalars(name: str, shape: Shape) -> list[tuple[str, Shape]]:
    if isinstance(shape, str):
        return [(name, shape)]
    return [each for place, part in enumerate(shape, 1) for each in _scalars(f"{name} #{place}", part)]
