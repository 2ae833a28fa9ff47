"""Heat maps of values and actions over two variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, Colormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mdpspec.report.plots import canvas
from mdpspec.report.plots.canvas import (
    FAINT,
    INFINITE,
    INK,
    PALETTE,
    VALUES,
    Entry,
    colours,
    figures,
    ink_on,
    literal,
    mark,
    norm_of,
)
from mdpspec.report.plots.hosts import Hosts, hosted, is_shown
from mdpspec.report.plots.sheet import Scale, Sheet
from mdpspec.tensors.graph import Floats, Offsets

FINEST = 500  # cells of a side; beyond, one state stands for its neighbours
MOST_NUMBERED = 10  # cells of a side, up to which values are written in them
MOST_DOTTED = 32
MOST_STEPS = 25  # of a colour bar with a colour for each whole number


@dataclass(frozen=True, eq=False)
class Plane:
    sheet: Sheet
    points: np.ndarray  # (rows, columns); the point in each cell, or -1
    edges: tuple[Floats, Floats]

    @staticmethod
    def of(sheet: Sheet) -> Plane:
        strides = [-(-len(scale.ticks) // FINEST) for scale in sheet.scales]
        across, down = (_edges(scale.ticks, stride) for scale, stride in zip(sheet.scales, strides, strict=True))
        columns, rows = (scale.places // stride for scale, stride in zip(sheet.scales, strides, strict=True))
        points = np.full((len(down) - 1, len(across) - 1), -1)
        points[rows, columns] = np.arange(len(rows))
        for scale, edges, lines in zip(sheet.scales, (across, down), (points, points.T), strict=True):
            for line in lines if scale.is_scattered else ():
                _fill_gaps(line, edges)
        return Plane(sheet, points, (across, down))

    def paint(self, axes: Axes, title: str, painted: np.ndarray, texts: Sequence[str] = ()) -> None:
        """`painted` has a colour for each of `shown`."""
        cells = np.zeros((*self.points.shape, 4))
        cells[self.points >= 0] = painted
        if (self.points < 0).any():  # or a missing state would pass for a pale one
            axes.patch.set(hatch="///", edgecolor=FAINT)
        axes.pcolormesh(*self.edges, cells, rasterized=True)
        axes.set_title(literal(self.sheet.titled(title), 60), fontsize=10)
        across, down = self.sheet.scales
        mark(axes.xaxis, across)
        mark(axes.yaxis, down)
        axes.set(xlim=self.edges[0][[0, -1]], ylim=self.edges[1][[0, -1]])
        axes.yaxis.set_inverted(self.sheet.is_matrix or down.labels is not None)
        axes.set_box_aspect(1)
        size = min(10.0, 330 / self.points.shape[1] / max([2, *map(len, texts)]))
        for point, colour, text in zip(self.shown, painted, texts, strict=False):
            x, y = across.ticks[across.places[point]], down.ticks[down.places[point]]
            axes.text(x, y, text, ha="center", va="center", fontsize=size, color=ink_on(colour), in_layout=False)

    @property
    def shown(self) -> Offsets:
        return self.points[self.points >= 0]

    def values(
        self, axes: Axes, title: str, values: Floats, norm: Normalize, numbered: bool = True, palette: Colormap = VALUES
    ) -> None:
        is_roomy = numbered and max(self.points.shape) <= MOST_NUMBERED
        texts = figures(values[self.shown], self.sheet.errors[self.shown]) if is_roomy else ()
        self.paint(axes, title, colours(values[self.shown], palette, norm), texts)

    def actions(self, axes: Axes, title: str, key: Key, places: Offsets) -> None:
        self.paint(axes, title, key.colours(places[self.shown]))


@dataclass(frozen=True, eq=False)
class Key:
    """The colours of actions: a scale for numbers, and a few that are easy to tell apart for names."""

    scale: Scale
    palette: Colormap
    norm: Normalize

    @staticmethod
    def of(scale: Scale) -> Key:
        count, low, high = len(scale.ticks), scale.ticks[0], scale.ticks[-1]
        if scale.labels and count <= len(PALETTE):
            return Key(scale, ListedColormap(PALETTE[:count]), Normalize(-0.5, count - 0.5))
        low, high, name = (min(low, -high), max(high, -low), "RdBu_r") if low < 0 < high else (low, high, "plasma")
        if scale.is_whole and high - low < MOST_STEPS:
            steps = np.arange(low - 0.5, high + 1)
            palette = ListedColormap(colormaps[name](np.linspace(0.04, 0.96, len(steps) - 1)))
            return Key(scale, palette, BoundaryNorm(steps, len(steps) - 1))
        return Key(scale, colormaps[name], norm_of(np.array([low, high])))

    def colours(self, places: Offsets) -> np.ndarray:
        painted = self.palette(self.norm(self.scale.ticks[places]))
        painted[places < 0] = ListedColormap([FAINT])(0)
        return painted

    def explain(self, axes: Axes) -> None:
        bar = colour_bar(axes, self.palette, self.norm)
        mark(bar.yaxis, self.scale)
        bar.set_ylabel("")
        bar.minorticks_off()
        bar.yaxis.set_inverted(self.scale.labels is not None)


def draw_maps(*sheets: Sheet, paths: Sequence[Offsets] = (), narrow: bool = False, hosts: Hosts = ()) -> Figure:
    """The values and then the actions of each sheet. A path lists points, with -1 where it leaves its sheet."""
    each = 1 + len(sheets[0].decisions)
    columns = 1 if narrow else each if each <= 3 else 2 if each == 4 else 3
    columns = len(sheets) if each == 1 and not narrow else columns
    rows = -(-each * len(sheets) // columns)
    figure = canvas.picture(5.0 if narrow else max(5.8, 5.25 * columns), 4.1 * rows + 0.8)
    panels = iter(hosted((figure.add_subplot(rows, columns, place + 1) for place in range(each * len(sheets))), hosts))
    norm, entries = norm_of(np.concatenate([sheet.values for sheet in sheets])), []
    for sheet, path in zip(sheets, paths or [np.zeros(0, np.int64)] * len(sheets), strict=True):
        plane, axes = Plane.of(sheet), next(panels)
        plane.values(axes, sheet.noun, sheet.values, norm)
        colour_bar(axes, VALUES, norm)
        way = np.column_stack([np.where(path < 0, np.nan, scale.coordinates[path]) for scale in sheet.scales])
        entries += [*infinities(sheet.values), *canvas.draw_path(axes, way)]
        for decision in sheet.decisions:
            if is_shown(axes := next(panels), hosts):
                entries += _draw_actions(axes, replace(plane, sheet=decision))
    canvas.legend(figure, entries)
    return figure


def _draw_actions(axes: Axes, plane: Plane) -> list[Entry]:
    actions = plane.sheet.actions
    assert actions
    plane.actions(axes, actions.name, key := Key.of(actions), actions.places)
    key.explain(axes)
    return [*terminals(actions.places), *_ties(axes, plane)]


def colour_bar(axes: Axes, palette: Colormap, norm: Normalize) -> Axes:
    bar = axes.inset_axes((1.04, 0.0, 0.045, 1.0))
    axes.figure.colorbar(ScalarMappable(norm, palette), cax=bar)
    return bar


def infinities(values: Floats) -> list[Entry]:
    return [(Patch(color=colour), str(value)) for value, colour in INFINITE.items() if (values == value).any()]


def terminals(places: Offsets) -> list[Entry]:
    return [(Patch(color=FAINT), "no action")] if (places < 0).any() else []


def _ties(axes: Axes, plane: Plane) -> list[Entry]:
    """On a fine map, only every so many cells may get a dot."""
    sheet, (rows, columns) = plane.sheet, (-(-side // MOST_DOTTED) for side in plane.points.shape)
    tied = np.intersect1d(plane.points[rows // 2 :: rows, columns // 2 :: columns], sheet.others[0])
    if not len(tied):
        return []
    style: dict[str, Any] = {"marker": "o", "ls": "", "mfc": "white", "mec": INK, "mew": 0.4}
    size = float(np.clip(90 / max(plane.points.shape), 2, 5))
    axes.plot(*(scale.ticks[scale.places[tied]] for scale in sheet.scales), ms=size, **style)
    return [(Line2D([], [], ms=5, **style), f"another action is {sheet.others_are}")]


def _fill_gaps(line: Offsets, edges: Floats) -> None:
    """Give each empty cell between two points the nearer one."""
    if len(held := np.flatnonzero(line >= 0)):
        middles, between = (edges[:-1] + edges[1:]) / 2, slice(held[0], held[-1])
        borders = (middles[held[:-1]] + middles[held[1:]]) / 2
        line[between] = line[held[borders.searchsorted(middles[between])]]


def _edges(ticks: Floats, stride: int) -> Floats:
    halves = np.diff(ticks) / 2 if len(ticks) > 1 else np.array([0.5])
    return np.append((ticks - np.append(halves[0], halves)[: len(ticks)])[::stride], ticks[-1] + halves[-1])
