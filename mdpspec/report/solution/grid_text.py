"""A grid of values and a grid of actions, as text."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpspec.diagnostics import width
from mdpspec.report.grid import Grid
from mdpspec.report.numbers import numbers, table
from mdpspec.report.rows import result_columns
from mdpspec.results.stored_result import StoredResult

LONGEST_SIDE = 32
OBSTACLE, TERMINAL, UNREACHED = "#", "*", "."
ARROWS = {(-1, 0): "←", (0, 1): "↑", (0, -1): "↓", (1, 0): "→", (-1, 1): "↖", (1, 1): "↗", (-1, -1): "↙", (1, -1): "↘"}


class Panel(NamedTuple):
    title: str
    rows: list[list[str]]  # the first row and the first column hold the coordinates


def grid_lines(result: StoredResult, grid: Grid, columns: int) -> list[list[str]]:
    """Blocks of lines, none wider than `columns` if that can be helped."""
    panels, legend = panels_of(result, grid)
    return [*(block for panel in panels for block in _drawn(panel, columns)), [legend] if legend else []]


def panels_of(result: StoredResult, grid: Grid) -> tuple[list[Panel], str]:
    """The grids of values and of actions, and their legend."""
    answer, indices = result.answer, grid.cells[grid.cells >= 0]
    digits = 4 if len(grid.columns) > 8 else 5
    texts: dict[str, list[str]] = {}
    if not result.has_one_gain:
        texts["value"] = numbers(result.values(indices), result.shown_errors[indices], digits)
    if answer.bias is not None:
        errors = 0.0 if answer.bias_errors is None else answer.bias_errors[indices]
        texts["bias"] = numbers(answer.bias[indices], errors, digits)
    legend: list[str] = []
    if result.model.has_actions and result.step != result.model.horizon:
        title, actions, legend = _actions(result, grid, indices)
        texts[title] = actions
        legend += [f"{TERMINAL} terminal"] * (TERMINAL in actions)
    blank = _blank(grid)
    marks = set(blank[grid.cells < 0])
    legend += [f"{mark} {what}" for mark, what in [(OBSTACLE, "obstacle"), (UNREACHED, "not reached")] if mark in marks]
    return [Panel(title, _rows(cells, grid, blank)) for title, cells in texts.items()], "   ".join(legend)


def lines_of_cells(title: str, texts: list[str], grid: Grid, columns: int) -> list[list[str]]:
    """Lay out one text for each state of the grid, as blocks of lines."""
    return _drawn(Panel(title, _rows(texts, grid, _blank(grid))), columns)


def _blank(grid: Grid) -> np.ndarray:
    return np.where(grid.is_obstacle(), OBSTACLE, UNREACHED).astype(object)


def _rows(texts: list[str], grid: Grid, blank: np.ndarray) -> list[list[str]]:
    names, filled = grid.model.states.names, blank.copy()
    filled[grid.cells >= 0] = texts
    heading = [f"{names[grid.down]}\\{names[grid.across]}", *map(str, grid.columns)]
    return [heading, *([str(label), *row] for label, row in zip(grid.rows, filled, strict=True))]


def _actions(result: StoredResult, grid: Grid, indices: np.ndarray) -> tuple[str, list[str], list[str]]:
    """The title, the cells and the legend. Moves show every tie; other actions only that there is one."""
    table_of_actions = result.model.compiled.actions
    arrows = {table_of_actions.label(action): ARROWS[heading] for action, heading in grid.moves().items()}
    results = result_columns(result.rows(indices))
    rows = list(zip(results["action"].array(), results["best"].array(), strict=True))
    title, short = ("action", str) if arrows else _shortener(result)

    def cell(action: str | None, best: list[str]) -> str:
        if action is None:
            return TERMINAL
        if action in arrows and set(best) <= set(arrows):
            return "".join(arrows[label] for label in dict.fromkeys([action, *best]))
        return arrows.get(action, short(action)) + "+" * (len(best) > 1)

    cells = [cell(*row) for row in rows]
    legend = [f"{arrow} {label}" for label, arrow in arrows.items()]
    others = "others are drawn too" if result.is_given else "others tie"
    return title, cells, legend + [f"+ {others}"] * any(text.endswith("+") for text in cells)


def _shortener(result: StoredResult) -> tuple[str, Callable[[str], str]]:
    """Return a title and a function that shortens labels. A name that all actions share moves to the title."""
    families = [family for family in result.model.compiled.actions.families if family.count]
    if len(families) != 1 or not families[0].arguments:
        return "action", str
    name = families[0].name
    return f"action: {name}({', '.join(families[0].arguments)})", lambda label: label[len(name) + 1 : -1].replace(
        " ", ""
    )


def _drawn(panel: Panel, columns: int) -> list[list[str]]:
    """A grid that is too wide is cut into bands."""
    side, body = [row[0] for row in panel.rows], np.array([row[1:] for row in panel.rows], object)
    widest, room = max(map(width, body.ravel())), columns - max(map(width, side))
    gap = 2 if (widest + 2) * body.shape[1] <= min(room, 80) else 1
    bands = np.array_split(body, -(-body.shape[1] // max(1, room // (widest + gap))), axis=1)
    blocks = []
    for band in bands:
        rows = [
            [label, *(" " * (widest - width(text)) + text for text in row)]
            for label, row in zip(side, band, strict=True)
        ]
        blocks.append(table(rows, right=[0], gap=" " * gap))
    return [[panel.title, *blocks[0]], *blocks[1:]]
