"""The first sweeps or policies of a traced run, as text."""

from __future__ import annotations

import numpy as np

from mdpspec.report.grid import Grid
from mdpspec.report.moments import History, Moment
from mdpspec.report.numbers import number, numbers, table
from mdpspec.report.solution.grid_text import ARROWS, TERMINAL, lines_of_cells
from mdpspec.results.state_names import At
from mdpspec.results.stored_result import StoredResult
from mdpspec.tensors.graph import Offsets

GRIDS, COLUMNS = 4, 6  # How many moments are printed, as grids or as the columns of a table.
MOST_ROWS = 20
DIGITS = 5


def trace_lines(result: StoredResult, grid: Grid | None, at: At, everything: bool, columns: int) -> list[list[str]]:
    """Return blocks of lines that show how the run began."""
    history = History(result)
    shown = range(min(history.last + 1, GRIDS if grid else COLUMNS))
    if grid:
        blocks = [block for place in shown for block in _grids(history, place, grid, columns)]
    else:
        blocks = [_table(history, shown, result.select(at), everything)]
    ending = f"the run ends with {history.noun} {history.last:,}, whose result follows"
    return [*blocks, [ending + "; `--json` lists the whole run" * (history.last not in shown)]]


def _grids(history: History, place: int, grid: Grid, columns: int) -> list[list[str]]:
    moment, indices = history.moment(place), grid.cells[grid.cells >= 0]
    title = moment.title
    if place and not history.has_policies:
        title += f": largest change {_largest_change(history, place)}"
    blocks = lines_of_cells(title, numbers(moment.values[indices], digits=DIGITS), grid, columns)
    if history.has_policies and history.result.model.has_actions:
        actions = history.result.model.actions
        arrows = {actions.label(action): ARROWS[heading] for action, heading in grid.moves().items()}
        cells = [
            "".join(map(arrows.__getitem__, labels)) if arrows.keys() >= set(labels) else ",".join(labels)
            for labels in _labels(history.result, moment, indices)
        ]
        blocks += lines_of_cells(f"{title}: action", [cell or TERMINAL for cell in cells], grid, columns)
    return blocks


def _table(history: History, shown: range, selected: Offsets, everything: bool) -> list[str]:
    model = history.result.model
    states, indices = model.states, selected if everything else selected[:MOST_ROWS]
    columns = [
        [name, *map(states.text, states.values(place, indices).tolist())] for place, name in enumerate(states.names)
    ]
    right = []
    for moment in map(history.moment, shown):
        right.append(len(columns))
        columns.append([moment.title, *numbers(moment.values[indices], digits=DIGITS)])
        if history.has_policies and model.has_actions:
            labels = _labels(history.result, moment, indices)
            columns.append(["action", *(each[0] if len(each) == 1 else "(random)" * bool(each) for each in labels)])
    rows = list(map(list, zip(*columns, strict=True)))
    if states.names and not history.has_policies:
        changes = [_largest_change(history, place) for place in shown[1:]]
        rows.append(["largest change", *[""] * len(states.names), *changes])
    lines = table(rows, right)
    if left_out := len(selected) - len(indices):
        lines.insert(len(indices) + 1, f"... and {left_out:,} more rows")
    return lines


def _labels(result: StoredResult, moment: Moment, indices: Offsets) -> list[list[str]]:
    """Name the actions that a moment shows in each of some states."""
    first, label = result.model.compiled.tensors.graph.first, result.model.label
    return [
        [label(choice) or "" for choice in first[state] + np.flatnonzero(moment.best[first[state] : first[state + 1]])]
        for state in indices
    ]


def _largest_change(history: History, place: int) -> str:
    before, after = history.values(place - 1), history.values(place)
    is_finite = np.isfinite(before) & np.isfinite(after)
    return number(float(np.abs(after[is_finite] - before[is_finite]).max(initial=0.0)), digits=DIGITS)
