"""Plots a sweep over a grid of parameter values, as curves over one parameter or as maps over two."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdpspec.parameter_sweep.rows import Row, SweepRows
from mdpspec.report.plots import curves
from mdpspec.report.plots.canvas import ALARM, INK, PALETTE, Entry, legend
from mdpspec.report.plots.hosts import Hosts
from mdpspec.report.plots.maps import draw_maps
from mdpspec.report.plots.sheet import Scale, Sheet
from mdpspec.tensors.graph import Offsets
from mdpspec.tensors.names import show, show_state

MOST_CURVES = 6


def draw_grid(sweep: SweepRows, hosts: Hosts) -> Figure:
    sheet = _sheet(sweep)
    if len(sheet.scales) == 2 and len(sheet.scales[1].ticks) > MOST_CURVES:
        figure = draw_maps(sheet, hosts=hosts)
    else:
        figure, above, below = curves.stacked(sheet, hosts=hosts)
        entries = [*curves.value_curves(above, sheet), *_marks(above, sweep, sheet)]
        legend(figure, [*entries, *(curves.action_dots(below, sheet) if below else [])])
    return figure


def _sheet(sweep: SweepRows) -> Sheet:
    """Lay out the rows for plotting.

    The parameter with the most values goes on the horizontal axis, with numeric ones preferred, and all the others
    share the second scale.
    """
    rows = sweep.rows
    indices = np.unravel_index(sweep.places, tuple(map(len, sweep.levels.values())))
    sides = {name: (values, places) for (name, values), places in zip(sweep.levels.items(), indices, strict=True)}
    across, *others = sorted(sides, key=lambda name: (not _is_numeric(sides[name][0]), -len(sides[name][0])))
    others = [name for name in others if len(sides[name][0]) > 1]
    scales = [_scale(across, *sides[across])]
    if len(others) == 1:
        scales.append(_scale(others[0], *sides[others[0]]))
    elif others:
        scales.append(
            _named(f"({', '.join(others)})", [show(tuple(row.parameters[n] for n in others)) for row in rows])
        )
    values, errors = (np.array([getattr(row, name) for row in rows], float) for name in ("value", "error_bound"))
    noun = "value" if sweep.model.noun == "reward" else sweep.model.noun
    return Sheet(tuple(scales), noun, values, np.nan_to_num(errors), *_decisions(rows, bool(sweep.policy)))


def _is_numeric(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) and np.isfinite(float(value)) for value in values)


def _scale(name: str, values: Sequence[Any], places: Offsets) -> Scale:
    if not _is_numeric(values):
        return Scale(name, np.arange(len(values), dtype=float), places, lambda place: show(values[place]))
    ticks, order = np.unique(np.array(values, float), return_inverse=True)
    return Scale(name, ticks, order[places])


def _named(name: str, labels: Sequence[str | None]) -> Scale:
    known = {label: place for place, label in enumerate(dict.fromkeys(filter(None, labels)))}
    places = np.array([known[label] if label else -1 for label in labels])
    return Scale(name, np.arange(len(known), dtype=float), places, list(known).__getitem__)


def _decisions(rows: Sequence[Row], is_given: bool) -> tuple[Scale | None, tuple[Offsets, Offsets]]:
    ties = [(point, label) for point, row in enumerate(rows) for label in row.best if label != row.action]
    labels, points = [*(row.action for row in rows), *(label for _, label in ties)], np.array([p for p, _ in ties], int)
    used = list(dict.fromkeys(filter(None, labels)))
    if not used or is_given:
        return None, (points[:0], points[:0])
    scale = _named("action", labels)
    calls = [call for label in used if (call := re.fullmatch(r"(\w+)\((-?\d+(?:\.\d+)?)\)", label))]
    if len(calls) == len(used) and len({call[1] for call in calls}) == 1:  # The actions differ only in one number.
        by_number = _scale(f"{calls[0][1]}(…)", [float(call[2]) for call in calls], scale.places)
        scale = replace(by_number, places=np.where(scale.places < 0, -1, by_number.places))
    return replace(scale, places=scale.places[: len(rows)]), (points, scale.places[len(rows) :])


def _marks(axes: Axes, sweep: SweepRows, sheet: Sheet) -> list[Entry]:
    """Mark where the decision flips, which points failed, and the best point of a given policy."""
    across, rows, entries = sheet.scales[0], sweep.rows, {}
    x, row_of = across.coordinates, {place: row for row, place in enumerate(sweep.places)}
    for flip in sweep.flips:
        if flip.parameter == across.name:
            ends = [row_of[flip.before], row_of[flip.after]]
            ink = ALARM if len(sheet.scales) == 1 else PALETTE[sheet.scales[1].places[ends[0]]]
            entries["the decision flips"] = axes.axvline(x[ends].mean(), color=ink, linestyle=":", linewidth=1.2)
    if failed := [place for place, row in enumerate(rows) if row.failure]:
        style: dict[str, Any] = {"color": ALARM, "clip_on": False, "transform": axes.get_xaxis_transform()}
        entries["failed"] = axes.plot(x[failed], np.zeros(len(failed)), "x", **style)[0]
    if sweep.policy and (best := sweep.best):
        place = rows.index(best)
        entries[f"best: {show_state(best.parameters)}"] = axes.plot(x[place], sheet.values[place], "*", ms=12, c=INK)[0]
    return [(handle, label) for label, handle in entries.items()]
