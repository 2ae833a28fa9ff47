"""A solution's rows, as columns in the spec's names."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from mdpspec.analysis.grouping import groups, mixtures, ranks
from mdpspec.report.columns import Column, Table
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.result import Rows
from mdpspec.results.state_names import StateNames
from mdpspec.support.spreadsheet_quoting import unused
from mdpspec.tensors.game import PLAYERS
from mdpspec.tensors.graph import Offsets
from mdpspec.tensors.names import Kind, Variable
from mdpspec.tensors.tables import ActionTable


def state_columns(states: StateNames) -> dict[str, Column]:
    return {
        variable.name: scalar_column(states, variable.kind, _as_written(variable, states.column(place)))
        for place, variable in enumerate(states.variables)
    }


def _as_written(variable: Variable, column: np.ndarray) -> np.ndarray:
    is_on_points = variable.kind == "real" and not variable.exact
    return variable.written[np.searchsorted(variable.points, column)] if is_on_points else column


def scalar_column(states: StateNames, kind: Kind, values: np.ndarray) -> Column:
    """Booleans and symbols are given by their integers."""
    if kind == "symbol":
        return _coded(values, states.table.symbols.__getitem__)
    return Column(values, (False, True) if kind == "bool" else None)


def action_column(actions: ActionTable, choices: np.ndarray) -> Column:
    """Name the actions of a stored model's choices. A cell is empty for the choice -1, and in a Markov chain."""
    taken = np.full(len(choices), -1)
    taken[choices >= 0] = actions.of_choice[choices[choices >= 0]]
    return label_column(actions, taken)


def label_column(actions: ActionTable, taken: np.ndarray) -> Column:
    """Name actions by their numbers."""
    return _coded(taken, lambda action: (actions.label(action) or None) if action >= 0 else None)


def result_columns(rows: Rows) -> dict[str, Column]:
    choices, actions = rows.choices, rows.states.actions
    places, found = groups(choices, choices.best, choices.action)
    label = cache(actions.label)
    listed = [[*filter(None, map(label, choices.action[best].tolist()))] for best in found]
    columns = {
        "value": Column(rows.values),
        "action": label_column(actions, choices.taken),
        "best": Column(places, listed),
    }
    if rows.opponent is not None:
        columns["player"] = Column(np.where(choices.chosen < 0, len(PLAYERS), rows.opponent), (*PLAYERS, None))
    if rows.undetermined is not None:
        columns["undetermined"] = Column(rows.undetermined.astype(np.int64), (False, True))
    return columns


def chances_column(rows: Rows) -> Column:
    """Give each state a map from its actions to their chances."""
    choices, label = rows.choices, cache(rows.states.actions.label)
    pairs = list(zip(map(label, choices.action.tolist()), choices.weights.tolist(), strict=True))
    return Column(np.arange(len(rows)), [dict(pairs[low:high]) for low, high in pairwise(choices.first.tolist())])


def mixture_column(rows: Rows) -> Column:
    """For a policy that draws its action, write each state's distribution as a spec would."""

    places, found = mixtures(rows.choices, rows.states.actions)
    return Column(places, list(map(written_mixture, found)))


def written_mixture(mixture: dict[str, float]) -> str | None:
    if len(mixture) < 2:
        return next(iter(mixture), None)
    return "{" + ", ".join(f"{label}: {share}" for label, share in mixture.items()) + "}"


def is_ascii(model: BuiltModel) -> bool:
    """Tell whether every name and symbol that may be written is ASCII."""
    states = model.states
    actions = [name for family in model.actions.families for name in (family.name, *family.cell_names)]
    return "".join([*states.names, *states.table.symbols, *actions, *model.measures]).isascii()


def joined(*tables: Table) -> dict[str, Column]:
    """Set tables side by side. A name that is taken, as by a variable called `value`, gets a `_` after it."""
    whole: dict[str, Column] = {}
    for table in tables:
        earlier = list(whole)
        whole |= {unused(name, earlier): column for name, column in table.items()}
    return whole


def _coded(values: Offsets, label: Callable[[int], Any]) -> Column:
    distinct, places = ranks(values)
    return Column(places, [label(value) for value in distinct.tolist()])
