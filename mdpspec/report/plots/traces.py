"""How an iteration went: the values after some of its sweeps, or its sequence of policies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdpspec.report.grid import Grid
from mdpspec.report.plots import curves, maps
from mdpspec.report.plots.board import Board
from mdpspec.report.plots.canvas import INK, PALETTE, VALUES, legend, norm_of, picture
from mdpspec.report.plots.scales import action_scale
from mdpspec.report.plots.sheet import Sheet
from mdpspec.results.stored_result import StoredResult
from mdpspec.solve import action_values
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.graph import Flags, Floats, Indices, Offsets

MOST_PANELS = 8
TIE = 1e-9  # relative


@dataclass(frozen=True, eq=False)
class Moment:
    title: str
    values: Floats
    policy: Indices | None
    drawn: Flags | None = None  # the choices of a policy that is random, of which `policy` has the likeliest


def traced(
    result: StoredResult, indices: Offsets, sheet: Sheet, grid: Grid | None, sweeps: Sequence[int] | None
) -> Figure:
    moments = _moments(result, sweeps)
    if grid:
        return _boards(result, grid, moments)
    if len(sheet.scales) == 1:
        return _curves(indices, sheet, moments)
    if sheet.actions and moments[0].policy is not None:
        return _policy_maps(result, indices, sheet, moments)
    return _value_maps(indices, sheet, moments)


def _moments(result: StoredResult, sweeps: Sequence[int] | None) -> list[Moment]:
    """Pick what to draw. The default is every policy if they are few, or the first three sweeps and some later ones."""
    trace = result.answer.trace
    if sweeps and not (1 <= min(sweeps) <= max(sweeps) <= len(trace) and len(sweeps) <= MOST_PANELS):
        raise wrong_call("bad-call", f"a plot takes up to {MOST_PANELS} sweeps, and these run from 1 to {len(trace):,}")
    policies = [shot for shot in trace if shot.policy is not None]
    if result.method == "policy-iteration" and policies and not sweeps:
        numbers = [*range(len(policies) - 1)[: MOST_PANELS - 1], len(policies) - 1]
        first, *later = [Moment(f"policy {n}", policies[n].values, policies[n].policy) for n in numbers]
        weights = result.options.from_policy
        if weights is not None and (weights % 1).any():
            first = replace(first, title="policy 0 (random)", drawn=weights > 0)
        return [first, *later]
    counted = "iteration" if result.method == "modified-policy-iteration" else "sweep"
    numbers = sorted(set(sweeps or [*(number for number in (1, 2, 3, 10, 100) if number < len(trace)), len(trace)]))
    return [Moment(f"{counted} {number}", trace[number - 1].values, None) for number in numbers]


def _panels(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 or (count > 1 and width > 4.5) else min(count, 3)
    rows = -(-count // columns)
    figure = picture(max(5.0, columns * width + 0.3), rows * height + 0.8)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _curves(indices: Offsets, sheet: Sheet, moments: list[Moment]) -> Figure:
    figure, above, below = curves.stacked(sheet)
    inks, entries = [*PALETTE[: len(moments) - 1], INK], []
    for moment, ink in zip(moments, inks, strict=True):
        line = curves.curve(above, sheet.scales[0], moment.values[indices], np.arange(len(indices)), color=ink, lw=1.3)
        entries.append((line, moment.title))
    above.legend(*zip(*entries, strict=True), frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    legend(figure, curves.action_dots(below, sheet) if below else [])
    return figure


def _policy_maps(result: StoredResult, indices: Offsets, sheet: Sheet, moments: list[Moment]) -> Figure:
    choices = np.concatenate([moment.policy[indices] for moment in moments if moment.policy is not None])
    scale, plane = action_scale(result.model.compiled.actions, choices), maps.Plane.of(sheet)
    figure, panels = _panels(len(moments) + 1, 3.4, 3.0)
    key = maps.Key.of(scale)
    for axes, moment, places in zip(panels, moments, np.split(scale.places, len(moments)), strict=False):
        plane.actions(axes, f"{moment.title}: {'' if moment.drawn is None else 'likeliest '}{scale.name}", key, places)
        key.explain(axes)
    plane.values(panels[-1], f"{sheet.noun} of {moments[-1].title}", sheet.values, norm := norm_of(sheet.values), False)
    maps.colour_bar(panels[-1], VALUES, norm)
    legend(figure, [*maps.terminals(scale.places), *maps.infinities(sheet.values)])
    return figure


def _value_maps(indices: Offsets, sheet: Sheet, moments: list[Moment]) -> Figure:
    plane, (figure, panels) = maps.Plane.of(sheet), _panels(len(moments) + bool(sheet.actions), 3.4, 3.0)
    for axes, moment in zip(panels, moments, strict=False):
        plane.values(axes, moment.title, moment.values[indices], norm := norm_of(moment.values[indices]), False)
        maps.colour_bar(axes, VALUES, norm)
    if sheet.actions:
        plane.actions(panels[-1], sheet.actions.name, key := maps.Key.of(sheet.actions), sheet.actions.places)
        key.explain(panels[-1])
    return figure


def _boards(result: StoredResult, grid: Grid, moments: list[Moment]) -> Figure:
    drawing = Board(result, grid, float(np.clip(5.5 / len(grid.columns), 0.12, 0.65)))
    figure, panels = _panels(len(moments), drawing.width + 0.4, drawing.height + 0.7)
    norm = norm_of(np.concatenate([moment.values[drawing.indices] for moment in moments]))
    for axes, moment in zip(panels, moments, strict=True):
        drawing.draw(axes, moment.values, result.shown_errors, _arrows(result, moment), norm)
        axes.set_title(moment.title + (", with its greedy moves" if moment.policy is None else ""), fontsize=10)
        axes.label_outer()
    legend(figure, drawing.entries(result.answer.values, result.answer.best))
    return figure


def _arrows(result: StoredResult, moment: Moment) -> Flags:
    """The policy's choices or, after a sweep, those that are best by its values."""
    tensors = result.model.compiled.tensors
    if moment.policy is not None:
        return np.isin(np.arange(tensors.choices), moment.policy) if moment.drawn is None else moment.drawn
    worth, _ = action_values(tensors, replace(result.answer, values=moment.values, errors=np.zeros(tensors.states)))
    worth = worth if tensors.criterion.maximize else -worth
    counts = np.diff(tensors.graph.first[: tensors.states + 1])
    best = np.maximum.reduceat(worth, tensors.graph.first[: tensors.states][counts > 0])
    return np.isclose(worth, np.repeat(best, counts[counts > 0]), rtol=TIE, atol=0)
