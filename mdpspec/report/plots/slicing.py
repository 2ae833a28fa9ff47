"""Cuts a model of many variables down to one state for each point of a picture."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mdpspec.report.plots.derived_axes import DerivedAxis
from mdpspec.report.plots.scales import distinct
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult
from mdpspec.tensors.graph import Flags, Offsets
from mdpspec.tensors.names import Variable

FEWEST_POINTS = 3  # If the slice through the start has fewer points than this, the fullest slice is drawn.
STEP = -1  # stands for `step` among the places of variables

Part = tuple[StoredResult, Offsets]  # the result of one step, and some of its states
Derived = Mapping[int, DerivedAxis]  # Derived axes are numbered after the state variables.


class Anchor(NamedTuple):
    """The state that the slice should go through: the one asked for, or else the start, if there is one."""

    state: int | None
    is_asked: bool


class Slice(NamedTuple):
    parts: list[Part]
    held: dict[str, object]
    split: int | None  # the place of a Boolean that gets a panel for each value


def coordinates(model: StoredModel, parts: Sequence[Part], place: int, derived: Derived) -> tuple[Variable, np.ndarray]:
    """Return what an axis shows, and where on it each state of the parts lies."""
    if place == STEP:
        steps = np.concatenate([np.full(len(part), stage.step) for stage, part in parts])
        return Variable("step", "int", range(len(parts))), steps
    indices = np.concatenate([part for _, part in parts])
    if place in derived:
        return derived[place].variable, derived[place].values[indices]
    return model.states.variables[place], model.states.column(place, indices)


def sliced(
    model: StoredModel, parts: list[Part], shown: list[int], derived: Derived, anchor: Anchor, may_split: bool
) -> Slice:
    """Fix each variable that would put two states on one point.

    The last may instead split the picture, if it is a Boolean.
    """
    states = model.states
    indices = np.concatenate([part for _, part in parts])
    points = _points(len(indices), [coordinates(model, parts, place, derived)[1] for place in shown])
    others = [place for place in range(len(states.names)) if place not in shown]
    booleans = _booleans(model, others) if may_split else []
    kept = np.arange(len(indices))

    def follows_from_the_point(place: int) -> bool:
        column = states.column(place, indices[kept])
        at_point = np.zeros(len(indices))
        at_point[points[kept]] = column
        return bool((at_point[points[kept]] == column).all())

    split = None
    for place in [*(place for place in others if place not in booleans), *booleans]:
        if follows_from_the_point(place):
            continue
        if place in booleans and all(map(follows_from_the_point, booleans[booleans.index(place) + 1 :])):
            split = place
        else:
            kept = kept[_holding(model, place, indices[kept], anchor)]
    ends = np.cumsum([len(part) for _, part in parts])
    pieces = np.split(indices[kept], kept.searchsorted(ends[:-1]))
    kept_parts = [(stage, piece) for (stage, _), piece in zip(parts, pieces, strict=True)]
    return Slice(kept_parts, _constant(model, others, indices[kept]), split)


def _points(count: int, axes: list[np.ndarray]) -> Offsets:
    """Number the points of the picture, and return the number of each state's point."""
    points = np.zeros(count, np.int64)
    for axis in axes:
        values, places = distinct(axis)
        points = distinct(points * len(values) + places)[1]
    return points


def _booleans(model: StoredModel, places: list[int]) -> list[int]:
    """Order the Boolean variables. Those that vary at the start come last, since they best deserve two panels."""
    booleans = [place for place in places if model.states.variables[place].kind == "bool"]
    if start := model.compiled.start:
        booleans.sort(key=lambda place: bool(np.ptp(model.states.column(place, start[0]))))
    return booleans


def _holding(model: StoredModel, place: int, indices: Offsets, anchor: Anchor) -> Flags:
    """Flag the states that have the anchor's value, or else the value with the most decisions."""
    values, places = distinct(model.states.column(place, indices))
    if anchor.state is not None:
        anchored = values[places] == model.states.column(place, np.array([anchor.state]))
        if anchored.sum() >= (1 if anchor.is_asked else FEWEST_POINTS):
            return anchored
    decisions = np.bincount(places, np.where(model.states.terminal[indices], 1e-9, 1.0))
    return places == decisions.argmax()


def _constant(model: StoredModel, places: list[int], indices: Offsets) -> dict[str, object]:
    """Return the variables that could vary among these states but do not, with their values."""
    states = model.states
    first = list(states.state(indices[0]).items())
    could_vary = (place for place in places if states.variables[place].size > 1)
    return dict(first[place] for place in could_vary if not np.ptp(states.column(place, indices)))
