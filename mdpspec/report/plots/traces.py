"""How an iteration went: the values after some of its sweeps, or its sequence of policies."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdpspec.report.grid import Grid
from mdpspec.report.moments import History, Moment
from mdpspec.report.plots import curves, maps
from mdpspec.report.plots.board import Board
from mdpspec.report.plots.canvas import INK, PALETTE, VALUES, legend, norm_of, picture
from mdpspec.report.plots.hosts import Hosts, hosted
from mdpspec.report.plots.scales import action_scale
from mdpspec.report.plots.sheet import Sheet
from mdpspec.results.stored_result import StoredResult
from mdpspec.tensors.graph import Offsets

MOST_PANELS = 8


def traced(
    result: StoredResult, indices: Offsets, sheet: Sheet, grid: Grid | None, sweeps: Sequence[int] | None, hosts: Hosts
) -> Figure:
    history = History(result)
    moments = list(map(history.moment, history.chosen(sweeps, MOST_PANELS) if sweeps else _usual_numbers(history)))
    if grid:
        return _boards(result, grid, moments, hosts)
    if len(sheet.scales) == 1:
        return _curves(indices, sheet, moments, hosts)
    if sheet.actions and history.has_policies:
        return _policy_maps(result, indices, sheet, moments, hosts)
    return _value_maps(indices, sheet, moments, hosts)


def _usual_numbers(history: History) -> list[int]:
    """Pick every policy if they are few, or the first three sweeps and some later ones."""
    early = range(MOST_PANELS - 1) if history.has_policies else (1, 2, 3, 10, 100)
    return [*(number for number in early if number < history.last), history.last]


def _panels(count: int, width: float, height: float, hosts: Hosts) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 or (count > 1 and width > 4.5) else min(count, 3)
    rows = -(-count // columns)
    figure = picture(max(5.0, columns * width + 0.3), rows * height + 0.8)
    return figure, hosted((figure.add_subplot(rows, columns, place + 1) for place in range(count)), hosts)


def _curves(indices: Offsets, sheet: Sheet, moments: list[Moment], hosts: Hosts) -> Figure:
    figure, above, below = curves.stacked(sheet, hosts)
    inks, entries = [*PALETTE[: len(moments) - 1], INK], []
    for moment, ink in zip(moments, inks, strict=True):
        line = curves.curve(above, sheet.scales[0], moment.values[indices], np.arange(len(indices)), color=ink, lw=1.3)
        entries.append((line, moment.title))
    above.legend(*zip(*entries, strict=True), frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    legend(figure, curves.action_dots(below, sheet) if below else [])
    return figure


def _policy_maps(result: StoredResult, indices: Offsets, sheet: Sheet, moments: list[Moment], hosts: Hosts) -> Figure:
    choices = np.concatenate([moment.policy[indices] for moment in moments])
    scale, plane = action_scale(result.model.compiled.actions, choices), maps.Plane.of(sheet)
    figure, panels = _panels(len(moments) + 1, 3.4, 3.0, hosts)
    key = maps.Key.of(scale)
    for axes, moment, places in zip(panels, moments, np.split(scale.places, len(moments)), strict=False):
        plane.actions(axes, f"{moment.title}: {'likeliest ' * moment.is_random}{scale.name}", key, places)
        key.explain(axes)
    plane.values(panels[-1], f"{sheet.noun} of {moments[-1].title}", sheet.values, norm := norm_of(sheet.values), False)
    maps.colour_bar(panels[-1], VALUES, norm)
    legend(figure, [*maps.terminals(scale.places), *maps.infinities(sheet.values)])
    return figure


def _value_maps(indices: Offsets, sheet: Sheet, moments: list[Moment], hosts: Hosts) -> Figure:
    plane, (figure, panels) = maps.Plane.of(sheet), _panels(len(moments) + bool(sheet.actions), 3.4, 3.0, hosts)
    for axes, moment in zip(panels, moments, strict=False):
        plane.values(axes, moment.title, moment.values[indices], norm := norm_of(moment.values[indices]), False)
        maps.colour_bar(axes, VALUES, norm)
    if sheet.actions:
        plane.actions(panels[-1], sheet.actions.name, key := maps.Key.of(sheet.actions), sheet.actions.places)
        key.explain(panels[-1])
    return figure


def _boards(result: StoredResult, grid: Grid, moments: list[Moment], hosts: Hosts) -> Figure:
    drawing = Board(result, grid, float(np.clip(5.5 / len(grid.columns), 0.12, 0.65)))
    figure, panels = _panels(len(moments), drawing.width + 0.4, drawing.height + 0.7, hosts)
    norm = norm_of(np.concatenate([moment.values[drawing.indices] for moment in moments]))
    for axes, moment in zip(panels, moments, strict=True):
        drawing.draw(axes, moment.values, result.shown_errors, moment.best, norm)
        axes.set_title(moment.title + ", with its greedy moves" * moment.is_greedy, fontsize=10)
        if not hosts:
            axes.label_outer()
    legend(figure, drawing.entries(result.answer.values, result.answer.best))
    return figure
