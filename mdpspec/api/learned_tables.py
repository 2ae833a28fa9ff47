"""Reads a learner's own table of values or Q-values, and matches it with the states of a solution."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mdpspec.policy.listed import action_finder
from mdpspec.report.moments import Moment, greedy_moment, moment_of_q_values
from mdpspec.results.stored_result import StoredResult
from mdpspec.support.wording import count, suggest, wrong_call
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.segments import per_choice

Table = ArrayLike | Mapping[Any, Any]

TITLE = "yours"


def learned_moment(result: StoredResult, values: Table | None, q: Table | None) -> Moment:
    """Return the learner's values with their greedy actions. A state that the table lacks has the value NaN."""
    if values is not None and q is not None:
        raise wrong_call("bad-call", "give `values` or `q`, and not both")
    model, tensors = result.model, result.model.compiled.tensors
    if q is not None and model.criterion.kind == "average":
        hint = "under `average`, Q-values are fixed only up to a constant; compare the actions with `mdpspec.mark`"
        raise wrong_call("bad-call", "`q` cannot be drawn beside a long-run average", hint)
    if q is not None:
        table = _by_state(result, q, "q", (len(model.actions),))
        owners = per_choice(tensors.graph, np.arange(tensors.states))
        return moment_of_q_values(result, TITLE, table[owners, model.actions.of_choice])
    own = _by_state(result, values, "values", ())
    if model.horizon is None and not (model.has_deadline or model.real_horizon) and model.criterion.kind != "average":
        return greedy_moment(result, TITLE, own)
    # The values of one step imply no actions, and neither do long-run averages.
    return Moment(TITLE, own, np.zeros(tensors.choices, np.bool_), np.full(tensors.states, -1, np.int32))


def _by_state(result: StoredResult, given: Any, name: str, row_shape: tuple[int, ...]) -> Floats:
    """Return an array with a row for each compiled state."""
    table = np.full((result.model.compiled.tensors.states, *row_shape), np.nan)
    if hasattr(given, "iloc") and given.ndim == 1 and list(given.index) != list(range(len(given))):
        given = given.to_dict()  # The index of such a pandas Series names the states.
    if not isinstance(given, Mapping):
        table[result.known] = _known_rows(result, _numbers(given, name), name, row_shape)
        return table
    for key, entry in given.items():
        row = _numbers(_by_action(result, entry) if row_shape and isinstance(entry, Mapping) else entry, name)
        if row.shape != row_shape:
            wanted = f"a number for each of {count(row_shape[0], 'action')}" if row_shape else "one number"
            raise wrong_call("bad-table", f"`{name}[{key!r}]` must hold {wanted}")
        table[result.model.matching(_pattern(result, key, name), result.step)] = row
    return table


def _numbers(given: Any, name: str) -> Floats:
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError, OverflowError):
        raise wrong_call("bad-table", f"`{name}` must be an array of numbers, or a dict from states to them") from None


def _pattern(result: StoredResult, key: Any, name: str) -> dict[str, Any]:
    names, scalars = result.model.states.names, key if isinstance(key, tuple) else (key,)
    if len(scalars) != len(names):
        hint = f"a key gives the value of each variable: {', '.join(names)}"
        raise wrong_call("bad-table", f"`{name}` has the key {key!r}, which is not a state", hint)
    return dict(zip(names, scalars, strict=True))


def _by_action(result: StoredResult, entry: Mapping[Any, Any]) -> list[Any]:
    actions = result.model.actions
    number_of, row = action_finder(actions), [np.nan] * len(actions)
    for label, q_value in entry.items():
        if (action := number_of(str(label))) < 0:
            hint = suggest(str(label), map(actions.label, range(len(actions))))
            raise wrong_call("bad-table", f"`q` names the action `{label}`, which the model does not have", hint)
        row[action] = q_value
    return row


def _known_rows(result: StoredResult, array: Floats, name: str, row_shape: tuple[int, ...]) -> Floats:
    """Accept the layout of the solution's own arrays, or that of a table over an environment's observations."""
    model, rows_shape = result.model, (len(result.known), *row_shape)
    if array.shape == rows_shape:
        return array
    steps = [] if model.horizon is None else [model.horizon + 1]
    sizes = [*steps, *(variable.size for variable in model.states.variables)]
    if array.shape not in [(*sizes, *row_shape), (math.prod(sizes), *row_shape)]:
        hint = f"use {rows_shape}, as in `solution.{name}`, or {(*sizes, *row_shape)}, with an axis for each variable"
        raise wrong_call("bad-table", f"`{name}` has the shape {array.shape}, which does not fit the model", hint)
    states, first = model.compiled.states, int(model.compiled.time_expanded)
    places = [states.packing.unpack(states.keys[result.known], place) for place in range(first, len(states.variables))]
    return array.reshape(*sizes, *row_shape)[(*[result.step] * len(steps), *places)]
