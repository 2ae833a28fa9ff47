"""Values and actions along one variable, with a curve for each value of a second."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mdpspec.report.numbers import numbers
from mdpspec.report.plots.canvas import (
    INFINITE,
    INK,
    MUTED,
    PALETTE,
    Entry,
    legend,
    literal,
    mark,
    norm_of,
    picture,
    tidy,
)
from mdpspec.report.plots.hosts import Hosts
from mdpspec.report.plots.sheet import Scale, Sheet
from mdpspec.tensors.graph import Floats, Offsets

MOST_MARKED = 60  # points of a curve that each get a dot
MOST_BARS = 30
PIXELS = 1_500  # dots that are closer than this share of an axis are drawn once


def draw_curves(sheet: Sheet, narrow: bool = False, hosts: Hosts = ()) -> Figure:
    figure, above, *below = _column(sheet, sheet.decisions, 5.2 if narrow else 7.5, hosts)
    dots = [entry for axes, each in zip(below, sheet.decisions, strict=False) for entry in action_dots(axes, each)]
    legend(figure, [*value_curves(above, sheet), *dots])
    return figure


def stacked(sheet: Sheet, hosts: Hosts = ()) -> tuple[Figure, Axes, Axes | None]:
    """Axes for the values, and for the actions if there are any."""
    figure, above, *below = _column(sheet, [sheet] if sheet.actions else [], 7.5, hosts)
    return figure, above, below[0] if below else None


def _column(sheet: Sheet, decisions: list[Sheet], width: float, hosts: Hosts) -> tuple[Figure, Axes, *tuple[Axes, ...]]:
    scales = [each.actions for each in decisions if each.actions]
    tall = 2.4 if len(scales) == 1 else 1.4
    heights = [3.4, *(min(3.5, 0.8 + 0.2 * len(scale.ticks)) if scale.labels else tall for scale in scales)]
    figure = picture(width, 1 + sum(heights))
    own = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    column = list(hosts[: len(own)] or own)
    for axes in column:
        tidy(axes)
    column[0].set_ylabel(literal(sheet.noun))
    for axes in column if hosts else column[-1:]:  # The caller's axes need not share their x-axis.
        mark(axes.xaxis, sheet.scales[0])
    if not any(scale.labels for scale in scales):
        figure.align_ylabels()
    return figure, column[0], *column[1:]


def value_curves(axes: Axes, sheet: Sheet) -> list[Entry]:
    across, entries = sheet.scales[0], []
    if across.labels and len(sheet.scales) == 1 and len(across.ticks) <= MOST_BARS:
        _bars(axes, sheet)
    else:
        for label, colour, points in series(sheet):
            line = curve(axes, across, sheet.values, points, color=colour)
            entries += [(line, label)] * bool(label)
    finite = sheet.values[np.isfinite(sheet.values)]
    if len(finite) and not across.labels and (norm := norm_of(finite)).vmin != finite.min():
        axes.set_ylim(norm.vmin, norm.vmax)  # or rounding would be blown up to fill the picture
    return [*entries, *_infinities(axes, sheet)]


def curve(axes: Axes, across: Scale, values: Floats, points: Offsets, **style: Any) -> Line2D:
    shown = np.full(len(across.ticks), np.nan)
    shown[across.places[points]] = np.where(np.isfinite(values[points]), values[points], np.nan)
    x, shown = _outline(across.ticks, shown)
    known = np.pad(~np.isnan(shown), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]
    dots: dict[str, Any] = {"marker": "o", "markersize": 3.5, "markevery": None if len(shown) <= MOST_MARKED else alone}
    return axes.plot(x, shown, **{"linestyle": "none" if across.labels else "-", **dots, **style})[0]


def action_dots(axes: Axes, sheet: Sheet) -> list[Entry]:
    actions, across = sheet.actions, sheet.scales[0]
    assert actions
    size = 5.5 if len(across.ticks) <= MOST_MARKED else 3.5
    rows, gap = series(sheet), np.diff(actions.ticks).min(initial=1.0)
    for place, (_, colour, points) in enumerate(rows):
        lift = (place - (len(rows) - 1) / 2) * min(0.16, 0.6 / len(rows)) * gap
        tied, taken = np.isin(sheet.others[0], points), points[actions.places[points] >= 0]
        layers = [(sheet.others[0][tied], sheet.others[1][tied], "white"), (taken, actions.places[taken], colour)]
        for where, what, face in layers:
            x, y = _thinned(across.coordinates[where], actions.ticks[what])
            axes.plot(x, y + lift, "o", ms=size, mec=colour, mfc=face, mew=0.8, rasterized=len(x) > PIXELS)
    mark(axes.yaxis, actions)
    if actions.labels:
        axes.set(
            ylim=(len(actions.ticks) - 0.5, -0.5), ylabel="" if actions.name == "action" else literal(actions.name)
        )
    if not len(sheet.others[0]):
        return []
    ink = PALETTE[0] if len(rows) == 1 else MUTED
    faces = {"action taken": ink, sheet.others_are: "white"}
    return [(Line2D([], [], marker="o", ls="", ms=5.5, mec=ink, mfc=face), label) for label, face in faces.items()]


def series(sheet: Sheet) -> list[tuple[str, str, Offsets]]:
    """The label, colour and points of each curve."""
    if len(sheet.scales) == 1:
        return [("", PALETTE[0], np.arange(len(sheet.values)))]
    scale = sheet.scales[1]
    return [
        (f"{scale.name}={scale.label(place)}", PALETTE[place % len(PALETTE)], np.flatnonzero(scale.places == place))
        for place in range(len(scale.ticks))
    ]


def _bars(axes: Axes, sheet: Sheet) -> None:
    finite = np.isfinite(sheet.values)
    bars = axes.bar(sheet.scales[0].coordinates[finite], sheet.values[finite], 0.7, color=PALETTE[0])
    if len(bars) <= MOST_BARS // 2:
        axes.bar_label(bars, numbers(sheet.values[finite], sheet.errors[finite], 4), padding=2, fontsize=9, color=INK)
    axes.axhline(0, color=MUTED, linewidth=0.8)
    axes.grid(False, axis="x")
    axes.margins(y=0.1)


def _infinities(axes: Axes, sheet: Sheet) -> list[Entry]:
    entries: list[Entry] = []
    for (infinity, colour), height, marker in zip(INFINITE.items(), (1.0, 0.0), "^v", strict=True):
        if len(x := sheet.scales[0].coordinates[sheet.values == infinity]):
            points = _thinned(x, np.full(len(x), height))
            [line] = axes.plot(*points, marker, color=colour, clip_on=False, transform=axes.get_xaxis_transform())
            entries.append((line, str(infinity)))
    return entries


def _outline(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Of a long curve, the lowest and highest point of each short stretch, which look the same."""
    if len(x) <= 4 * PIXELS:
        return x, y
    begins = np.arange(0, len(x), len(x) // (2 * PIXELS))
    return np.repeat(x[begins], 2), np.column_stack([np.fmin.reduceat(y, begins), np.fmax.reduceat(y, begins)]).ravel()


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    if len(x) <= PIXELS:
        return x, y
    column, row = (((side - side.min()) * (PIXELS / (np.ptp(side) or 1))).astype(np.int64) for side in (x, y))
    last = np.full((PIXELS + 1) ** 2, -1)
    last[column * (PIXELS + 1) + row // 8] = np.arange(len(x))
    return x[last[last >= 0]], y[last[last >= 0]]
