"""A grid world: each cell with its value, and an arrow for every best move."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch, Rectangle
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from mdpspec.report.grid import Grid
from mdpspec.report.grid.terrain import Terrain, terrain_of
from mdpspec.report.plots.canvas import (
    ALARM,
    INK,
    MUTED,
    PALE,
    Entry,
    colours,
    draw_path,
    figures,
    legend,
    literal,
    norm_of,
    picture,
)
from mdpspec.report.plots.hosts import Hosts, hosted
from mdpspec.report.plots.maps import colour_bar, infinities
from mdpspec.report.plots.view import Panel
from mdpspec.report.solution.grid_text import ARROWS
from mdpspec.results.stored_result import StoredResult
from mdpspec.support.caching import cached_property
from mdpspec.tensors.graph import Flags, Floats, Offsets
from mdpspec.tensors.successors import spans

LONGEST_SIDE = 40
MOST_NUMBERED = 16  # cells of a side
WALL, GOAL, TRAP, LEAP = "#3e4650", "#15803d", "#b91c1c", "#7b61b8"
_FRAMES: dict[str, dict[str, Any]] = {
    "terminal": {"fill": False, "edgecolor": INK, "linewidth": 1.4},
    "goal": {"facecolor": "#bbf7d0", "edgecolor": GOAL, "linewidth": 2.6},
    "trap": {"facecolor": "#fecaca", "edgecolor": TRAP, "linewidth": 1.2, "linestyle": "--"},
    "cliff": {"facecolor": "white", "edgecolor": TRAP, "linewidth": 0.8, "hatch": "///"},
}
_LEAP: dict[str, Any] = {"color": LEAP, "linestyle": ":", "linewidth": 1.6}
_ARROW: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "x", "color": INK}
_ARROW |= {"headwidth": 4.5, "headlength": 4, "headaxislength": 3.6, "minlength": 0}


def draw_boards(
    boards: Sequence[Board], panels: Sequence[Panel], path: Sequence[int], narrow: bool, hosts: Hosts
) -> Figure:
    result, first = boards[0].result, boards[0]
    rows, columns = (len(boards), 1) if narrow or first.width > first.height else (1, len(boards))
    margin = 0.6 if first.is_numbered else 1.3  # with room for a colour bar
    figure = picture(max(5.0, columns * (first.width + margin)), rows * (first.height + 0.7) + 1.2)
    best = result.answer.best
    is_aimless = result.is_random and best.all()  # arrows would then point everywhere
    norm, entries = norm_of(np.concatenate([panel.sheet.values for panel in panels])), []
    every_axes = hosted(figure.subplots(rows, columns, squeeze=False).flat, hosts)
    for axes, board, panel in zip(every_axes, boards, panels, strict=True):
        values, errors = np.zeros((2, len(result.answer.values)))
        values[panel.indices], errors[panel.indices] = panel.sheet.values, panel.sheet.errors
        board.draw(axes, values, errors, best & (not is_aimless), norm)
        axes.set_title(literal(panel.sheet.titled(panel.sheet.noun), 60), fontsize=10)
        if not board.is_numbered:
            colour_bar(axes, PALE, norm)
        entries += [*board.entries(values, best), *draw_path(axes, board.along(path))]
    legend(figure, entries)
    return figure


def board_of(result: StoredResult, grid: Grid, inches: float) -> Board:
    return Board(result, grid, float(np.clip(inches / max(grid.cells.shape), 0.12, 0.85)))


@dataclass(frozen=True, eq=False)
class Board:
    result: StoredResult
    grid: Grid
    cell: float  # inches

    @property
    def width(self) -> float:
        return self.cell * len(self.grid.columns)

    @property
    def height(self) -> float:
        return self.cell * len(self.grid.rows)

    @property
    def is_numbered(self) -> bool:
        return max(self.grid.cells.shape) <= MOST_NUMBERED and self.cell > 0.4

    @cached_property
    def indices(self) -> Offsets:
        return self.grid.cells[self.grid.cells >= 0]

    @cached_property
    def _centres(self) -> np.ndarray:
        """(states, 2); to the right, and down the page."""
        return np.argwhere(self.grid.cells >= 0)[:, ::-1].astype(float)

    @cached_property
    def terrain(self) -> Terrain:
        return terrain_of(self.grid)

    @cached_property
    def _framed(self) -> dict[str, list[Any]]:
        """The centres of the cells that get each frame."""
        terrain, terminal = self.terrain, self.result.model.states.terminal
        framed: dict[str, list[Any]] = {kind: [] for kind in _FRAMES} | {"cliff": sorted(terrain.cliffs)}
        for state, centre in zip(self.indices.tolist(), self._centres, strict=True):
            kind = "goal" if state in terrain.goals else "trap" if state in terrain.traps else "terminal"
            framed[kind] += [centre] if terminal[state] else []
        return framed

    def along(self, path: Sequence[int]) -> np.ndarray:
        """The centres of these states, a little aside so that a line through them spares the values."""
        centres = dict(zip(self.indices.tolist(), self._centres - 0.3 * self.is_numbered, strict=True))
        return np.array([centres.get(state, (np.nan, np.nan)) for state in path])

    def draw(
        self, axes: Axes, values: Floats, errors: Floats, best: Flags, norm: Normalize, palette: Colormap = PALE
    ) -> None:
        """Draw the cells with their values and the `best` actions. The arrays cover the whole model."""
        painted = np.ones((*self.grid.cells.shape, 4))
        painted[self.grid.cells >= 0] = colours(values[self.indices], palette, norm)
        for x, y in self.terrain.walls:
            painted[y, x] = to_rgba(WALL)
        rows, columns = (np.arange(side + 1) - 0.5 for side in self.grid.cells.shape)
        axes.pcolormesh(columns, rows, painted, edgecolors="white", linewidth=min(1.5, 2 * self.cell))
        self._frame(axes)
        for kind, centres in self._framed.items():
            for x, y in centres:
                axes.add_patch(Rectangle((x - 0.41, y - 0.41), 0.82, 0.82, **_FRAMES[kind]))
        for cell, end in self.terrain.teleports.items():
            tail, head = np.add([cell, end], 0.3 * self.is_numbered)
            bent: dict[str, Any] = {"connectionstyle": "arc3,rad=-0.15", "arrowstyle": "-|>", "mutation_scale": 14}
            axes.add_patch(FancyArrowPatch(tail, head, shrinkA=0, shrinkB=0, **bent, **_LEAP))
            axes.plot(*tail, "D", color=LEAP, ms=5)
        if self._start is not None:
            x, y = self._centres[self._start]
            axes.plot(x - 0.3, y - 0.3, "o", color=ALARM, ms=max(3, 8 * self.cell))
        if self.is_numbered:
            texts = figures(values[self.indices], errors[self.indices])
            size = min(12.0, 56 * self.cell / max(4, *map(len, texts)))
            for (x, y), text in zip(self._centres, texts, strict=True):
                axes.text(x, y, text, ha="center", va="center_baseline", fontsize=size, color=INK, in_layout=False)
        self._actions(axes, best)

    def entries(self, values: Floats, best: Flags) -> list[Entry]:
        terrain, table, moves = self.terrain, self.result.model.compiled.actions, self.grid.moves()
        explained = {*terrain.walls, *terrain.cliffs, *terrain.teleports}
        is_unreached = any((x, y) not in explained for y, x in np.argwhere(self.grid.cells < 0).tolist())
        marks: list[tuple[Any, Artist, str]] = [
            (self._start is not None, Line2D([], [], marker="o", ls="", color=ALARM), "start"),
            *((centres, Patch(**_FRAMES[kind]), kind) for kind, centres in self._framed.items()),
            (terrain.walls, Patch(color=WALL), "obstacle"),
            (terrain.teleports, Line2D([], [], marker="D", ms=5, **_LEAP), "teleport"),
            (is_unreached, Patch(fc="white", ec=MUTED, lw=0.4), "not reached"),
        ]
        taken = set(self._best_actions(best)[0].tolist())
        signs = {action: ARROWS[heading] for action, heading in moves.items()}
        signs |= {action: sign for action, sign in self._signs.items() if action in taken}
        return [
            *((_sign(sign), table.label(action)) for action, sign in signs.items()),
            *((handle, label) for used, handle, label in marks if used),
            *infinities(values[self.indices]),
        ]

    @cached_property
    def _signs(self) -> dict[int, str]:
        """A letter for each action that is no move: its initial, if no other has that."""
        table = self.result.model.compiled.actions
        signs: dict[int, str] = {}
        for action in sorted(set(range(len(table))) - self.grid.moves().keys()):
            letters = re.sub("[^A-Z]", "", table.label(action).upper()) + ascii_uppercase
            signs[action] = next(letter for letter in letters if letter not in signs.values())
        return signs

    @cached_property
    def _start(self) -> int | None:
        """Its place among the cells, if there is just one."""
        start = self.result.model.compiled.start
        found = np.flatnonzero(np.isin(self.indices, start[0] if start else []))
        return int(found[0]) if len(found) == 1 else None

    def _frame(self, axes: Axes) -> None:
        grid, names = self.grid, self.result.model.states.names
        for axis, values, place in [(axes.xaxis, grid.columns, grid.across), (axes.yaxis, grid.rows, grid.down)]:
            shown = range(0, len(values), 1 if len(values) <= MOST_NUMBERED else 5)
            axis.set_ticks(shown, [str(values[tick]) for tick in shown])
            axis.set_label_text(literal(names[place]), color=MUTED)
        axes.set(xlim=(-0.5, len(grid.columns) - 0.5), ylim=(len(grid.rows) - 0.5, -0.5), aspect="equal")
        axes.tick_params(length=0, colors=MUTED, labelsize=9)
        axes.spines[:].set_color(MUTED)

    def _best_actions(self, best: Flags) -> tuple[np.ndarray, np.ndarray]:
        """With the centre of the cell of each."""
        compiled = self.result.model.compiled
        first = compiled.tensors.graph.first
        counts = first[self.indices + 1] - first[self.indices]
        choices, centres = spans(first[self.indices], counts), np.repeat(self._centres, counts, axis=0)
        return compiled.actions.of_choice[choices[best[choices]]], centres[best[choices]]

    def _actions(self, axes: Axes, best: Flags) -> None:
        actions, centres = self._best_actions(best)
        for action, heading in self.grid.moves().items():
            self._arrows(axes, centres[actions == action], *heading)
        letters: dict[tuple[float, ...], str] = {}
        for action, centre in zip(actions.tolist(), map(tuple, centres), strict=True):
            letters[centre] = letters.get(centre, "") + self._signs.get(action, "")
        style: dict[str, Any] = {"ha": "center", "va": "center", "color": INK, "weight": "bold", "in_layout": False}
        aside = 0.22 * self.is_numbered
        for (x, y), text in letters.items():
            if text:
                axes.text(x + aside, y + aside, text, fontsize=max(5.0, 11 * self.cell), **style)

    def _arrows(self, axes: Axes, centres: np.ndarray, right: int, up: int) -> None:
        """Draw the arrows, leaving room for the value if that is written."""
        near, far = (0.26, 0.47) if self.is_numbered else (0.0, 0.45)
        way = np.array([right, -up]) / (1.0 if self.is_numbered else np.hypot(right, up))
        axes.quiver(*(centres + near * way).T, *(far - near) * way, width=0.035 if self.is_numbered else 0.06, **_ARROW)


def _sign(character: str) -> Line2D:
    """Make a legend entry that shows a character."""
    outline = TextPath((0, 0), character)
    centred = outline.transformed(Affine2D().translate(*-outline.get_extents().get_points().mean(axis=0)))
    return Line2D([], [], marker=centred, ls="", ms=10, mew=0.3, color=INK)
