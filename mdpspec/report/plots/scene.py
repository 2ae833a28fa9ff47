"""One slice of a model, on which several sets of values and actions are drawn with the same scales."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from mdpspec.report.moments import Moment
from mdpspec.report.plots import curves, maps
from mdpspec.report.plots.board import Board
from mdpspec.report.plots.canvas import MUTED, PALE, VALUES, Entry, literal, mark, norm_of, tidy
from mdpspec.report.plots.scales import action_scale
from mdpspec.report.plots.sheet import Scale, Sheet
from mdpspec.results.stored_result import StoredResult
from mdpspec.support.caching import cached_property
from mdpspec.tensors.graph import Floats, Offsets

MARGIN = 0.1  # The share of the values' range that is left free above and below a curve.


@dataclass(frozen=True, eq=False)
class Scene:
    """Each moment takes one panel for its values and, unless arrows show them there, one for its actions."""

    result: StoredResult
    sheet: Sheet
    indices: Offsets  # The state at each point of the sheet.
    board: Board | None
    moments: Sequence[Moment]

    @property
    def is_curve(self) -> bool:
        return not (self.board or self.sheet.is_plane)

    @property
    def panels_per_moment(self) -> int:
        return 1 if self._actions is None else 2

    @property
    def panel_size(self) -> tuple[float, float]:
        """The width and height of a panel with its labels, in inches."""
        if self.board:
            return self.board.width + 1.3, self.board.height + 0.7
        return (4.4, 3.0) if self.is_curve else (4.4, 3.6)

    @cached_property
    def norm(self) -> Normalize:
        return norm_of(np.concatenate([moment.values[self.indices] for moment in self.moments]))

    def draw_values(self, axes: Axes, place: int, title: str) -> list[Entry]:
        """Draw the values of the moment at `place`."""
        moment = self.moments[place]
        sheet = self.with_values(moment.values)
        if self.board:
            self.board.draw(axes, moment.values, np.zeros(len(moment.values)), moment.best, self.norm)
            entries = self.board.entries(moment.values, moment.best)
        elif sheet.is_plane:
            maps.Plane.of(sheet).values(axes, "", sheet.values, self.norm)
            entries = maps.infinities(sheet.values)
        else:
            entries = self.draw_curves(axes, sheet)
            ends = [
                self.norm.inverse(0.0),
                self.norm.inverse(1.0),
                *([0] if sheet.scales[0].labels else []),
            ]  # Bars rise from 0.
            axes.set_ylim(min(ends) - MARGIN * np.ptp(ends), max(ends) + MARGIN * np.ptp(ends))
        if not self.is_curve:
            maps.colour_bar(axes, PALE if self.board else VALUES, self.norm)
        axes.set_title(literal(title, 60), fontsize=10)
        return entries

    def draw_actions(self, axes: Axes, place: int, title: str) -> list[Entry]:
        """Draw one action for each state of the moment at `place`."""
        assert self._actions
        points = len(self.indices)
        actions = self._actions.of(np.arange(place * points, (place + 1) * points))
        sheet = replace(self.sheet, actions=actions, others=(np.zeros(0, np.int64), np.zeros(0, np.int64)))
        if sheet.is_plane:
            maps.Plane.of(sheet).actions(axes, "", key := maps.Key.of(actions), actions.places)
            key.explain(axes)
            title += "" if actions.name == "action" else f": {actions.name}"
        else:
            self._prepare(axes)
            curves.action_dots(axes, sheet)
            axes.update_datalim([(sheet.scales[0].ticks[end], actions.ticks[end]) for end in (0, -1)])
            axes.autoscale_view()
        axes.set_title(literal(title, 60), fontsize=10)
        return maps.terminals(actions.places) if sheet.is_plane else []

    def draw_curves(self, axes: Axes, sheet: Sheet) -> list[Entry]:
        self._prepare(axes)
        axes.set_ylabel(literal(sheet.noun))
        return curves.value_curves(axes, sheet)

    def draw_behind(self, axes: Axes, moment: Moment) -> list[Entry]:
        """Add a moment's values to a panel of curves, as a faint line to compare with."""
        if not self.is_curve:
            return []
        across, values = self.sheet.scales[0], moment.values[self.indices]
        style = {"marker": "_", "markersize": 18, "zorder": 3} if across.labels else {"marker": "", "linestyle": "--"}
        lines = [
            curves.curve(axes, across, values, points, color=MUTED, linewidth=1, **{"zorder": 1.5, **style})
            for *_, points in curves.series(self.sheet)
        ]
        return [(lines[0], moment.title)]

    def with_values(self, values: Floats) -> Sheet:
        return replace(self.sheet, values=values[self.indices], errors=np.zeros(len(self.indices)))

    def _prepare(self, axes: Axes) -> None:
        tidy(axes)
        mark(axes.xaxis, across := self.sheet.scales[0])
        if across.labels:
            axes.set_xlim(-0.6, len(across.ticks) - 0.4)

    @cached_property
    def _actions(self) -> Scale | None:
        """The actions of all moments, one after another, on one scale."""
        choices = np.concatenate([moment.policy[self.indices] for moment in self.moments])
        if self.board or not self.result.model.has_actions or (choices < 0).all():
            return None
        return action_scale(self.result.model.actions, choices)
