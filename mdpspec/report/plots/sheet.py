"""Points to draw, apart from where they came from: the states of a solution, or the rows of a sweep."""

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
    labels: Callable[[int], str] | None = None  # by place, where the coordinates mean nothing
    note: str = ""  # what the name means
    is_scattered: bool = False  # whether each line of a map has values of its own on it, as a derived real may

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
    others: tuple[Offsets, Offsets]  # points, and the places of further actions there
    others_are: str = "equally good"
    is_matrix: bool = False  # whether the second scale runs down the page
    arguments: tuple[Scale, ...] = ()  # of the actions, where those are too many to tell apart as wholes
    caption: str = ""  # of one panel among several

    def of(self, points: Offsets, caption: str) -> Sheet:
        """Some of the points, in rising order, on the same scales."""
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
        """One for each panel of actions."""
        if not self.arguments:
            return [self] if self.actions else []
        untied = (np.zeros(0, np.int64), np.zeros(0, np.int64))
        return [replace(self, actions=scale, others=untied, arguments=()) for scale in self.arguments]

    @property
    def is_plane(self) -> bool:
        """A few long rows read better as curves."""
        if len(self.scales) < 2:
            return False
        across, second = self.scales
        is_few = len(second.ticks) <= (MOST_SERIES if second.labels else 2)
        return not (is_few and across.labels is None and len(across.ticks) >= SHORTEST_CURVE)
