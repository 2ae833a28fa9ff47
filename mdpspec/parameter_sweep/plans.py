"""Which points a sweep solves, and which of them are neighbours."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np

from mdpspec.parameter_sweep.draws import Draws
from mdpspec.parameter_sweep.grid import Level, Shown, limit_points, shown_value

Levels = Mapping[str, Sequence[Level]]


@dataclass(frozen=True, eq=False)
class Plan:
    kind: Literal["grid", "each", "draw"]
    levels: Mapping[str, list[Shown]]  # the values of each parameter that is varied
    points: Sequence[Mapping[str, Level]]  # the parameters that each point overrides
    # Each line has a parameter, and the points that differ only in that parameter, in the order of its values.
    lines: Sequence[tuple[str, Sequence[int]]]
    draws: Draws | None = None

    @property
    def names(self) -> list[str]:
        return [*self.levels, *(self.draws.names if self.draws else ())]


def every_combination(levels: Levels) -> Plan:
    """Plan a point for each combination of the values. The last parameter changes fastest."""
    limit_points(math.prod(map(len, levels.values())))
    return Plan("grid", _shown(levels), _combinations(levels), _lines(levels, 1))


def one_at_a_time(levels: Levels, defaults: Mapping[str, Shown]) -> Plan:
    """Plan to vary one parameter at a time. The first point has all the defaults, and each line leads away from it."""
    points: list[Mapping[str, Level]] = [{}]
    lines: list[tuple[str, Sequence[int]]] = []
    for name, side in levels.items():
        default = defaults[name]
        others = {level.shown: level for level in side if level.shown != default}
        places: dict[Any, int] = {value: len(points) + place for place, value in enumerate(others)}
        points += [{name: level} for level in others.values()]
        if all(type(value) in (int, float) for value in (default, *places)):
            below = sorted((value for value in places if value < default), reverse=True)
            ways = [below, sorted(places.keys() - below)]
        else:
            ways = [[value] for value in places]
        lines += [(name, [0, *(places[value] for value in way)]) for way in ways]
    limit_points(len(points))
    return Plan("each", _shown(levels), points, lines)


def drawn(levels: Levels, draws: Draws) -> Plan:
    """Plan a point for each combination of the varied parameters and each draw.

    Every combination gets the same draws, and the draw changes fastest.
    """
    limit_points(math.prod(map(len, levels.values())) * draws.samples)
    points = []
    for combination in _combinations(levels):
        columns = draws.columns({name: level.given for name, level in combination.items()})
        drawn_levels = ([Level(value, shown_value(value)) for value in column] for column in columns.values())
        points += [combination | dict(zip(columns, row, strict=True)) for row in zip(*drawn_levels, strict=True)]
    return Plan("draw", _shown(levels), points, _lines(levels, draws.samples), draws)


def _shown(levels: Levels) -> dict[str, list[Shown]]:
    return {name: [level.shown for level in side] for name, side in levels.items()}


def _combinations(levels: Levels) -> list[dict[str, Level]]:
    return [dict(zip(levels, values, strict=True)) for values in product(*levels.values())]


def _lines(levels: Levels, samples: int) -> list[tuple[str, Sequence[int]]]:
    shape = (*map(len, levels.values()), samples)
    places = np.arange(math.prod(shape)).reshape(shape)
    return [
        (name, line)
        for axis, name in enumerate(levels)
        for line in np.moveaxis(places, axis, -1).reshape(-1, shape[axis]).tolist()
    ]
