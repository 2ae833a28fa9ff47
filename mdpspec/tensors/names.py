"""Translates between scalars and the values that users write and read."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from mdpspec.support.caching import cached_property

Kind = Literal["int", "real", "bool", "symbol"]
Shape = Kind | tuple["Shape", ...]

SLACK = 1e-9  # a real still matches a point if it misses by this share of the gap to the nearest other point
_ROUNDING = 2.0**-49  # the relative error that a few operations may leave
_MOST_CARRIED = 1e-6  # the rounding error of distant points is tolerated only up to this share of a gap
STRAY_WEIGHT = 1e-12  # a smaller weight in a split is rounding error, as in 0.1 + 0.2, and makes no transition


class Array(tuple[Any, ...]):
    """A tuple that is shown in square brackets. As a shape, it stands for such a value."""

    __slots__ = ()


@dataclass(frozen=True)
class Variable:
    """One scalar of the state. An array has one for each cell, with names such as `stock[1]` and `board[0,2]`."""

    name: str
    kind: Kind
    domain: range | tuple[int, ...] | tuple[float, ...]  # in the order of the states; Booleans and symbols as integers
    gridded: bool = False  # declared with `on`: the domain is sorted, and values between points are split
    exact: bool = False  # a value between points is kept as it is, and a key holds its 64 bits
    internal: bool = False  # No user sees it. It comes after the others, and is 0 in every state that a user sees.

    @property
    def size(self) -> int:
        if self.exact:
            return 2**64
        domain = self.domain  # `len` fails on a range of more than 63 bits
        return (domain[-1] - domain[0]) // domain.step + 1 if isinstance(domain, range) else len(domain)

    @cached_property
    def points(self) -> list[float]:
        """A real domain in rising order."""
        return sorted(map(float, self.domain))

    @cached_property
    def places(self) -> dict[float, int]:
        """The position of each point in `points`."""
        return {point: place for place, point in enumerate(self.points)}

    @cached_property
    def midpoints(self) -> list[float]:
        return [below / 2 + above / 2 for below, above in pairwise(self.points)]

    @cached_property
    def slacks(self) -> np.ndarray:
        """For each point, how far a value may lie from it and still count as that point."""
        sizes = np.abs(self.points)
        with np.errstate(over="ignore"):
            gaps = np.diff(self.points)
        nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps)) if len(gaps) else sizes
        # A distant neighbour says nothing about the point's own scale: even beside 1e9, 0.9 must not match 0.5.
        scales = np.minimum(nearest, np.maximum(sizes, 1.0))
        # Subtracting large points leaves their rounding error, which may exceed the slack of a small gap.
        carried = np.minimum(_ROUNDING * sizes.max(), _MOST_CARRIED * scales)
        return np.maximum(np.maximum(SLACK * scales, carried), _ROUNDING * sizes)

    @cached_property
    def reach(self) -> tuple[float, float]:
        """The least and the greatest value that count as inside the grid."""
        return self.points[0] - float(self.slacks[0]), self.points[-1] + float(self.slacks[-1])

    @cached_property
    def written(self) -> np.ndarray:
        """The sorted points as files show them. A point within rounding error of a short decimal shows as that."""
        points, decimals = np.array(self.points), np.array([float(f"{point:.12g}") for point in self.points])
        is_rounding = np.abs(decimals - points) <= _ROUNDING * np.abs(points)
        reads_back = np.array([self.snap(decimal) for decimal in decimals.tolist()]) == points
        return np.where(is_rounding & reads_back, decimals, points)

    def snap(self, value: float) -> float | None:
        """Return the point of a real domain that matches a value, or None if no point is close enough."""
        place = bisect_right(self.midpoints, value)
        return self.points[place] if abs(value - self.points[place]) <= self.slacks[place] else None

    def split(self, value: float) -> tuple[float, float, float] | None:
        """Return the grid points below and above a value, and the upper one's weight. Outside the grid, return None."""
        points = self.points
        if not self.reach[0] <= value <= self.reach[1]:
            return None
        place = bisect_right(points, value, 1, len(points) - 1)
        below, above = points[place - 1], points[place]
        weight = (value - below) / (above - below)
        return below, above, 0.0 if weight <= STRAY_WEIGHT else 1.0 if weight >= 1 - STRAY_WEIGHT else weight


def decode(shape: Shape, scalars: Iterator[int | float], symbols: Sequence[str]) -> Any:
    """Take the next scalars from the iterator, and return the Python value of this shape that they encode."""
    if isinstance(shape, tuple):
        return type(shape)(decode(part, scalars, symbols) for part in shape)
    scalar = next(scalars)
    return symbols[int(scalar)] if shape == "symbol" else {"int": int, "real": float, "bool": bool}[shape](scalar)


def kinds_in(shape: Shape) -> list[Kind]:
    """List the kind of each scalar of a shape."""
    return [kind for part in shape for kind in kinds_in(part)] if isinstance(shape, tuple) else [shape]


def show(value: Any) -> str:
    if isinstance(value, tuple):
        parts = ", ".join(map(show, value))
        return f"[{parts}]" if isinstance(value, Array) else f"({parts})"
    return str(value).lower() if isinstance(value, bool) else str(value)


def show_state(state: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={show(value)}" for name, value in state.items())


def show_action(name: str, arguments: Sequence[Any]) -> str:
    return name + show(tuple(arguments)) if arguments else name
