"""Terms that put a real on the points of a domain, as `Variable.snap` and `Variable.split` define it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpspec.builder.symbolic.term import Term
from mdpspec.builder.symbolic.terms import Terms
from mdpspec.ir.expressions import Number
from mdpspec.support.dag import fold
from mdpspec.tensors.names import STRAY_WEIGHT, Variable


class Split(NamedTuple):
    inside: Term
    below: Term  # the index of the grid point below the value
    weight: Term  # the weight of the next grid point; 0 for a value that is not inside


def snap(terms: Terms, variable: Variable, value: Term) -> Term:
    """Return a term for the index, among the sorted points, of the point that matches a value, or -1."""

    def place(known: float) -> int:
        return -1 if (point := variable.snap(known)) is None else variable.places[point]

    if tabulated := _tabulated(terms, value, place):
        return tabulated
    nearest = terms.search(np.array([-math.inf, *variable.midpoints]), value)
    miss = terms.operator("sub", (value, terms.load(np.array(variable.points), nearest)), True)
    is_near = terms.at_most(terms.operator("abs", (miss,), True), terms.load(variable.slacks, nearest))
    return terms.select(is_near, nearest, terms.constant(-1))


def keep(terms: Terms, grid: Variable, value: Term) -> tuple[Term, Term]:
    """Return terms for whether a value lies within a grid, and for the value, snapped to any point that it matches."""
    rank = snap(terms, grid, value)
    point = terms.load(np.array(grid.points), terms.clamp(rank, 0, len(grid.points) - 1))
    kept = terms.select(terms.less(rank, terms.int_zero), terms.clamp(value, grid.points[0], grid.points[-1]), point)
    return terms.within(value, *grid.reach), kept


def split(terms: Terms, grid: Variable, value: Term) -> Split:
    def place(known: float) -> int:
        sides = grid.split(known)
        return -1 if sides is None else grid.places[sides[0]] + int(sides[2])

    def share(known: float) -> float:
        sides = grid.split(known)
        return 0.0 if sides is None else sides[2] % 1

    below, weight = _tabulated(terms, value, place), _tabulated(terms, value, share)
    if below and weight:
        return Split(terms.at_most(terms.int_zero, below), below, weight)
    points = np.array(grid.points)
    inside = terms.within(value, *grid.reach)
    below = terms.search(points[:-1], value)
    beyond = terms.operator("sub", (value, terms.load(points, below)), True)
    weight = terms.operator("div", (beyond, terms.load(np.diff(points), below)), True)
    counts = terms.all([inside, terms.less(terms.constant(STRAY_WEIGHT), weight)])
    weight = terms.select(terms.at_most(terms.constant(1 - STRAY_WEIGHT), weight), terms.one, weight)
    return Split(inside, below, terms.select(counts, weight, terms.zero))


def _tabulated(terms: Terms, value: Term, function: Callable[[float], Number]) -> Term | None:
    """Apply `function` in advance to each constant that `value` selects among. Return None for any other value."""

    def combine(term: Term, parts: list[Term | None]) -> Term | None:
        match term.op:
            case "constant":
                return terms.constant(function(term.value))
            case "load":
                distinct, places = np.unique(term.data.array, return_inverse=True)
                return terms.load(np.array([function(each) for each in distinct.tolist()])[places], term.parts[0])
            case "select" if parts[0] and parts[1]:
                return terms.select(term.parts[0], parts[0], parts[1])
        return None

    return fold(value, lambda term: term.parts[1:] if term.op == "select" else (), combine, {})
