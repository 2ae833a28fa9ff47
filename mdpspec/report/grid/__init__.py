"""Lays the states of two integer variables out on a plane, and finds which actions are moves on it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdpspec.diagnostics import SpecError
from mdpspec.ir.interpreter.interpreter import Interpreter
from mdpspec.report.grid.moves import Heading, headings
from mdpspec.results.stored_model import StoredModel
from mdpspec.tensors.graph import Offsets

MOST_ACTIONS = 16  # A model with more actions than this is not searched for moves.
_COMPASS = {"up": (0, 1), "down": (0, -1), "left": (-1, 0), "right": (1, 0)}
_COMPASS |= {"north": (0, 1), "south": (0, -1), "west": (-1, 0), "east": (1, 0)}
_DIRECTION = re.compile(f"(?<![a-z])({'|'.join(_COMPASS)})(?![a-z])")
_TEXT_MAP = re.compile(r'\[\s*"[^"\n]{2,}"\s*,\s*"')
_CELL_OF_MAP = re.compile(r"\w\[([^][]+)\]\[([^][]+)\]")


class Axes(NamedTuple):
    across: int  # places among the model's variables
    down: int
    is_matrix: bool  # whether `down` grows down the page


@dataclass(frozen=True, eq=False)
class Grid:
    model: StoredModel
    across: int  # places among the model's variables
    down: int
    columns: Offsets  # the values of `across`, from the left
    rows: Offsets  # the values of `down`, from the top
    cells: np.ndarray  # (rows, columns); the state in each, or -1
    is_place: bool  # Whether the variables are spatial coordinates, which fixes the layout.
    _moves: dict[int, Heading]

    def is_obstacle(self) -> np.ndarray:
        """Flag the cells that are obstacles. Any other empty cell cannot be reached."""
        model, empty = self.model, self.cells < 0
        if not (model.program and model.program.obstacles):
            return np.zeros_like(empty)
        if not model.compiled.start:
            return empty
        interpreter, example = Interpreter(model.program, model.limits), np.array([self.cells.max()])
        state = [model.states.column(place, example).item() for place in range(len(model.states.variables))]
        for row, column in np.argwhere(empty):
            state[self.down], state[self.across] = int(self.rows[row]), int(self.columns[column])
            try:
                empty[row, column] = interpreter.is_obstacle(tuple(state))
            except SpecError:  # a fault counts only where it can be reached
                empty[row, column] = False
        return empty

    def moves(self) -> dict[int, Heading]:
        """Return, for each action that is a move, its step to the right and up the page."""
        return self._moves


def grid_of(model: StoredModel, indices: Offsets, longest: int, axes: Axes | None = None) -> Grid | None:
    """Lay these states out as a grid.

    Return None unless just two integer variables vary, over at most `longest` values.
    """
    states = model.states
    if not 2 < len(indices) <= longest**2:
        return None
    varying = [place for place in range(len(states.variables)) if np.ptp(states.column(place, indices))]
    if len(varying) != 2 or any(states.variables[place].kind != "int" for place in varying):
        return None
    if max(states.variables[place].size for place in varying) > longest:
        return None
    first, second = varying
    axes = axes or _as_text_map(model, first, second)
    named = _as_named(model, first, second)
    found = headings(model, indices, (first, second)) if _may_move(model, bool(axes or named)) else {}
    layout = axes or named or _as_worded(model, found, first, second) or Axes(first, second, False)
    across, down, is_matrix = layout
    columns, rows = (np.sort(states.variables[place].domain) for place in (across, down))
    cells = np.full((len(rows), len(columns)), -1)
    cells[rows.searchsorted(states.column(down, indices)), columns.searchsorted(states.column(across, indices))] = (
        indices
    )
    order = slice(None, None, 1 if is_matrix else -1)
    moves = {action: _on_the_page(heading, layout, first) for action, heading in found.items()}
    return Grid(model, across, down, columns, rows[order], cells[order], bool(axes or named or moves), moves)


def _on_the_page(heading: Heading, axes: Axes, first: int) -> Heading:
    right, rising = heading if axes.across == first else heading[::-1]
    return right, -rising if axes.is_matrix else rising


def _may_move(model: StoredModel, is_place: bool) -> bool:
    actions = model.compiled.actions
    if not 2 <= len(actions) <= MOST_ACTIONS:
        return False
    return is_place or sum(bool(_meant(model, action)) for action in range(len(actions))) > 1


def _meant(model: StoredModel, action: int) -> Heading | None:
    words = _DIRECTION.findall(model.compiled.actions.label(action).lower())
    return _COMPASS[words[0]] if len(words) == 1 else None


def _as_text_map(model: StoredModel, first: int, second: int) -> Axes | None:
    """Take the axes from a lookup such as `MAP[y][x]`, whose first index runs down unless it is subtracted."""
    text = model.source.text if model.source and model.program else ""
    places = {model.states.names[place]: place for place in (first, second)}
    for line, letter in _CELL_OF_MAP.findall(text) if _TEXT_MAP.search(text) else ():
        down, across = (places.keys() & re.findall(r"\w+", index) for index in (line, letter))
        if len(down) == len(across) == 1 and down != across:
            name = down.pop()
            return Axes(places[across.pop()], places[name], not re.search(rf"-\s*{re.escape(name)}\b", line))
    return None


def _as_worded(model: StoredModel, found: dict[int, Heading], first: int, second: int) -> Axes | None:
    """Find the layout in which the action `up` goes up and `right` goes right, if there is exactly one."""
    meant = {action: way for action in found if (way := _meant(model, action))}
    layouts = [Axes(*pair, is_matrix) for pair in [(first, second), (second, first)] for is_matrix in (False, True)]
    fitting = [each for each in layouts if all(_on_the_page(found[a], each, first) == way for a, way in meant.items())]
    return fitting[0] if len(fitting) == 1 else None


def _as_named(model: StoredModel, first: int, second: int) -> Axes | None:
    places = {model.states.names[place].lower(): place for place in (first, second)}
    for across, down in [("x", "y"), ("col", "row"), ("column", "row")]:
        if places.keys() == {across, down}:
            return Axes(places[across], places[down], down == "row")
    return None
