"""The points of a picture, whether they are the states of a solution or the rows of a sweep."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mdpspec.tensors.graph import Floats, Offsets

MOST_SERIES = 4
SHORTEST_CURVE = 9


@dataclass(frozen=True, eq=False)
class Scale:
    name: str
    ticks: Floats  # rising coordinates
    places: Offsets  # each point's place among them
    labels: Callable[[int], str] | None = None  # The label of each place, if the coordinates are only positions.
    note: str = ""  # what the name means
    is_scattered: bool = False  # Whether each line of a map has its own values on this scale, as a derived real may.

    @property
    def coordinates(self) -> Floats:
        return self.ticks[self.places]

    @property
    def is_whole(self) -> bool:
        return not (self.ticks % 1).any()

    def of(self, points: Offsets) -> Scale:
        return replace(self, places=self.places[points])

    def label(self, place: int) -> str:
        return self.labels(place) if self.labels else f"{self.ticks[place]:.12g}"


@dataclass(frozen=True, eq=False)
class Sheet:
    scales: tuple[Scale, ...]  # one or two; the first goes across
    noun: str
    values: Floats
    errors: Floats
    actions: Scale | None  # a place is -1 where no action is taken
    others: tuple[Offsets, Offsets]  # The points that have tied actions, and the places of those actions.
    others_are: str = "equally good"
    is_matrix: bool = False  # whether the second scale runs down the page
    # A scale for each argument of the actions, if the actions are too many to tell apart.
    arguments: tuple[Scale, ...] = ()
    caption: str = ""  # It tells one panel from the others.

    def of(self, points: Offsets, caption: str) -> Sheet:
        """Select some of the points, in rising order, keeping the same scales."""
        tied = np.isin(self.others[0], points)
        return replace(
            self,
            scales=tuple(scale.of(points) for scale in self.scales),
            values=self.values[points],
            errors=self.errors[points],
            actions=self.actions and self.actions.of(points),
            others=(points.searchsorted(self.others[0][tied]), self.others[1][tied]),
            arguments=tuple(scale.of(points) for scale in self.arguments),
            caption=caption,
        )

    def titled(self, title: str) -> str:
        return f"{title}, {self.caption}" if self.caption else title

    @property
    def decisions(self) -> list[Sheet]:
        """One sheet for each panel of actions."""
        if not self.arguments:
            return [self] if self.actions else []
        untied = (np.zeros(0, np.int64), np.zeros(0, np.int64))
        return [replace(self, actions=scale, others=untied, arguments=()) for scale in self.arguments]

    @property
    def is_plane(self) -> bool:
        """Whether to draw a heat map. A few long rows are easier to read as curves."""
        if len(self.scales) < 2:
            return False
        across, second = self.scales
        is_few = len(second.ticks) <= (MOST_SERIES if second.labels else 2)
        return not (is_few and across.labels is None and len(across.ticks) >= SHORTEST_CURVE)
