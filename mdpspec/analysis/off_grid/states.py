"""Reads a pattern that may name states between the points of a grid."""

from __future__ import annotations

from itertools import islice
from typing import Any

import numpy as np

from mdpspec.ir.grids import with_exact_states
from mdpspec.ir.interpreter.interpreter import Interpreter
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.result import no_such_state
from mdpspec.results.state_names import Pattern, is_start, nearest_point


def off_grid_states(model: BuiltModel, pattern: Pattern, step: int = 0) -> list[np.ndarray] | None:
    """Return the exact states that a pattern names, as a column for each variable.

    Return None if the pattern names only states of the gridded model. A pattern that gives every variable may also name
    a grid point that the start does not reach.
    """
    if not (model.program and model.has_grid):
        return None
    names, interpreter = model.states, Interpreter(with_exact_states(model.program), model.limits)
    given = _only_start(interpreter, len(names.names)) if is_start(pattern) else names.pinned_exactly(pattern)
    grids = {place: names.variables[place] for place in given if names.variables[place].gridded}
    between = {place: given[place] for place, grid in grids.items() if given[place] not in grid.places}
    if len(given) == len(names.names):
        columns = [np.array([given[place]]) for place in range(len(given))]
        if not between and model.find(columns, step)[0] >= 0:
            return None
    elif between:
        nearest = given | {place: nearest_point(grids[place], value) for place, value in between.items()}
        states = model.named(model.of_step(step))
        columns = [states.column(place) for place in range(len(names.names))]
        matches = np.logical_and.reduce([columns[place] == value for place, value in nearest.items()])
        columns = [
            np.full(matches.sum(), between[place]) if place in between else column[matches]
            for place, column in enumerate(columns)
        ]
    else:
        return None
    with model.locating():
        states_named = zip(*(column.tolist() for column in columns), strict=True)
        is_free = np.array([not interpreter.is_obstacle(state) for state in states_named], bool)
    if not is_free.any():
        raise no_such_state(model, pattern, step)
    return [column[is_free] for column in columns]


def _only_start(interpreter: Interpreter, shown: int) -> dict[int, Any]:
    """Return the `shown` scalars of the start state by place, or an empty dict if `start` is random."""
    firsts = list(islice(interpreter.starts(), 2))
    return dict(enumerate(firsts[0][1][:shown])) if len(firsts) == 1 else {}
