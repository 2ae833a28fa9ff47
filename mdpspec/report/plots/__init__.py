"""Draws a result in the way that suits the model's shape. It uses no state of pyplot's."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from mdpspec.report.grid import grid_of
from mdpspec.report.method_names import method_name
from mdpspec.report.moments import Moment
from mdpspec.report.numbers import share
from mdpspec.report.plots.board import LONGEST_SIDE, Board, board_of, draw_boards
from mdpspec.report.plots.canvas import titled
from mdpspec.report.plots.curves import draw_curves
from mdpspec.report.plots.derived_axes import DerivedAxis, Observe, derived_axis
from mdpspec.report.plots.hosts import Hosts, handed_over
from mdpspec.report.plots.maps import draw_maps
from mdpspec.report.plots.path import likeliest_path
from mdpspec.report.plots.scene import Scene
from mdpspec.report.plots.schedule import draw_schedule
from mdpspec.report.plots.traces import traced
from mdpspec.report.plots.view import Column, Panel, View, noun_of, view_of, without_signs
from mdpspec.results.state_names import At
from mdpspec.results.stored_result import StoredResult
from mdpspec.support.wording import count, wrong_call
from mdpspec.tensors.graph import Offsets


def plot(
    result: StoredResult,
    at: At = None,
    of: Column | None = None,
    axes: str | Sequence[str] | None = None,
    path: bool = False,
    narrow: bool = False,
    sweeps: Sequence[int] | None = None,
    observe: Observe | None = None,
    hosts: Hosts = (),
) -> Figure:
    """Draw the values and the policy over one or two variables. `at` fixes the others, or a slice is chosen.

    `of` is drawn in place of the values. `axes` names the variables across and up, as in "x,y", or "x,-y" for down.
    `path` adds the likeliest path from the start. A `narrow` picture has its panels below each other.
    `sweeps` picks the sweeps of a trace to draw. With `observe`, an axis may be a `let` or a `show`.
    `hosts` are the caller's own axes, which take the first panels.
    """
    names, result = _names(axes), result if of else result.at_time(None)
    if result.has_switches and not (of or names or path):
        figure, remarks = draw_schedule(result, at, hosts)
        titled(figure, result.model, [*remarks_on(result), *remarks], overridden=result.model.overridden)
        return handed_over(figure, hosts)
    is_traced = bool(result.answer.trace) and of is None
    if sweeps and not is_traced:
        raise wrong_call("bad-call", "there are no sweeps to draw", "add `--trace`, and draw the values")
    derived = _derived_axes(result, without_signs(names), observe)
    view = view_of(result, at, of, names, derived, may_split=not is_traced)
    boards = [] if derived else _boards(result, view, 5.0 if narrow else 9.5)
    if len(view.panels) > 1 and not (boards or view.panels[0].sheet.is_plane):
        view = view_of(result, at, of, names, derived, may_split=False)
    first = view.panels[0]
    if path and (is_traced or first.indices is None or not (boards or first.sheet.is_plane)):
        raise wrong_call("bad-call", "a path is drawn only on a grid or map of two state variables, without a trace")
    way = likeliest_path(result, {goal for board in boards for goal in board.terrain.goals}) if path else []
    if is_traced and first.indices is not None:
        figure = traced(result, first.indices, first.sheet, boards[0].grid if boards else None, sweeps, hosts)
    elif boards:
        figure = draw_boards(boards, view.panels, way, narrow, hosts)
    elif first.sheet.is_plane:
        paths = [_points(panel, way) for panel in view.panels]
        figure = draw_maps(*(panel.sheet for panel in view.panels), paths=paths, narrow=narrow, hosts=hosts)
    else:
        figure = draw_curves(first.sheet, narrow, hosts)
    titled(figure, result.model, [*remarks_on(result), *view.remarks], overridden=result.model.overridden)
    return handed_over(figure, hosts)


def scene_of(
    result: StoredResult, moments: Sequence[Moment], at: At, axes: str | Sequence[str] | None, observe: Observe | None
) -> tuple[Scene, list[str]]:
    """Choose the slice on which to draw some moments. Return it with the remarks that describe it."""
    names = _names(axes)
    derived = _derived_axes(result, without_signs(names), observe)
    view = view_of(result, at, (noun_of(result.model), moments[-1].values), names, derived, may_split=False)
    (panel,), boards = view.panels, [] if derived else _boards(result, view, 7.5)
    assert panel.indices is not None
    return Scene(result, panel.sheet, panel.indices, boards[0] if boards else None, moments), view.remarks


def _names(axes: str | Sequence[str] | None) -> list[str]:
    """List the names of the axes. A text is split at commas, except inside an index such as `board[0,1]`."""
    return [name.strip() for name in (re.split(r",(?![^[]*\])", axes) if isinstance(axes, str) else axes or ())]


def _derived_axes(result: StoredResult, names: Sequence[str], observe: Observe | None) -> dict[int, DerivedAxis]:
    variables, derived = result.model.states.names, {}
    for place, name in enumerate(names, len(variables)):
        if observe and name not in (*variables, "step") and (observed := observe(name)):
            derived[place] = derived_axis(result, name, *observed)
    return derived


def _boards(result: StoredResult, view: View, inches: float) -> list[Board]:
    """Make a board for each panel, if the actions are moves in all of them."""
    boards = []
    for panel in view.panels:
        grid = None if panel.indices is None else grid_of(result.model, panel.indices, LONGEST_SIDE, view.axes)
        if not (grid and grid.moves()):
            return []
        boards.append(board_of(result, grid, inches))
    return boards


def _points(panel: Panel, states: Sequence[int]) -> Offsets:
    if panel.indices is None or not states:
        return np.zeros(0, np.int64)
    points = np.minimum(panel.indices.searchsorted(states), len(panel.indices) - 1)
    return np.where(panel.indices[points] == states, points, -1)


def remarks_on(result: StoredResult) -> list[str]:
    """Say whose values a picture shows, for its title."""
    if result.tickets:
        return [f"the likeliest policy of a lottery, with a chance of {share(result.tickets[0][0])}"]
    remarks = [f"policy {result.policy_name}"] if result.policy_name else []
    if result.is_textbook or result.answer.trace:
        remarks.append(f"{method_name(result).replace('-', ' ')}, {count(result.iterations, 'iteration')}")
    return remarks or ["optimal policy"] * result.model.has_actions
