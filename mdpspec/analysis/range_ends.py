"""Measures the time that is spent at the ends of each variable's range.

Much time at a cap suggests that the cap cuts the model short.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdpspec.analysis.guarded_caps import GuardedCaps
from mdpspec.ir.expressions import Apply, Const, Current, Expr, Number
from mdpspec.ir.program import Program
from mdpspec.ir.statements import Let, Set
from mdpspec.ir.traversal import operands_of, reachable, statements_in
from mdpspec.results.built_model import BuiltModel
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.names import Variable


@dataclass(frozen=True)
class Ends:
    """How often a variable is at its lowest value and at its highest."""

    variable: str
    """The name of the variable."""
    low: Number
    """The variable's lowest value."""
    high: Number
    """The variable's highest value."""
    at_low: float
    """The share of all steps that are taken at `low`."""
    at_high: float
    """The share of all steps that are taken at `high`."""
    cuts_low: bool
    """Whether a `max`, a `clamp` or a condition keeps the variable from going below `low`."""
    cuts_high: bool
    """Whether a `min`, a `clamp` or a condition keeps the variable from going above `high`."""


def has_range(variable: Variable) -> bool:
    return variable.size > 2 and (variable.kind == "int" or variable.gridded)


def is_floor(low: Number) -> bool:
    """Tell whether a lowest value is a natural floor, and not a cap. One that is not negative is seldom arbitrary."""
    return low >= 0


def has_cap(model: BuiltModel) -> bool:
    """Check whether the spec cuts some variable off at its highest value, or at a lowest one that is no floor."""
    return any(ends.cuts_high or (ends.cuts_low and not is_floor(ends.low)) for _, ends in _unvisited_ends(model))


def ends_of(model: BuiltModel, ids: Offsets, steps: Floats) -> tuple[Ends, ...]:
    """Return the `Ends` of each variable that has a range.

    `steps` is the time that is spent in each of the states `ids`, none of which is terminal.
    """
    states = model.named(ids)
    total = steps.sum()
    if not 0 < total < np.inf:  # a share of infinitely many visits has no meaning
        return ()
    found = []
    for place, ends in _unvisited_ends(model):
        column = states.column(place)
        at_low, at_high = (float(steps.sum(where=column == end) / total) for end in (ends.low, ends.high))
        found.append(replace(ends, at_low=at_low, at_high=at_high))
    return tuple(found)


def _unvisited_ends(model: BuiltModel) -> Iterator[tuple[int, Ends]]:
    """Yield the place of each variable that has a range, with what the spec alone says about its ends."""
    sources, guards = (_sources(model.program), GuardedCaps(model.program)) if model.program else ({}, None)
    for place, variable in enumerate(model.states.variables):
        if has_range(variable):
            (low, high), parts = _extremes(variable.domain), sources.get(place, set())
            cuts_low = any(_holds_up(part, low) for part in parts)
            cuts_high = any(_holds_down(part, high, place) for part in parts)
            if guards:
                cuts_low = cuts_low or (not is_floor(low) and guards.stops(place, low))
                cuts_high = cuts_high or guards.stops(place, high)
            yield place, Ends(variable.name, low, high, 0.0, 0.0, cuts_low, cuts_high)


def _extremes(domain: Sequence[Number]) -> tuple[Number, Number]:
    points = (domain[0], domain[-1]) if isinstance(domain, range) else domain
    return min(points), max(points)


def _sources(program: Program) -> dict[int, set[Expr]]:
    """Collect, for each variable, every expression that goes into its next value."""
    assigned: dict[int, list[Expr]] = defaultdict(list)
    kept: dict[Expr, list[Expr]] = defaultdict(list)
    for statement in (each for action in program.actions for each in statements_in(action.body)):
        if isinstance(statement, Set):
            assigned[statement.variable].append(statement.value)
        elif isinstance(statement, Let):
            kept[statement.local].append(statement.value)

    def parts(expression: Expr) -> Iterator[Expr]:
        yield from operands_of(expression)
        yield from kept.get(expression, ())

    return {variable: reachable(values, parts) for variable, values in assigned.items()}


def _holds_up(expression: Expr, low: Number) -> bool:
    """Recognise `max(x, low)`, where `x` can be lower than `low`."""
    if not (isinstance(expression, Apply) and expression.operator == "max"):
        return False
    return any(_is(part, low) for part in expression.operands) and any(part.low < low for part in expression.operands)


def _holds_down(expression: Expr, high: Number, variable: int) -> bool:
    """Recognise `min(x, high)`, where `x` can be higher than `high`, and `min(x, high - variable)`."""
    if not (isinstance(expression, Apply) and expression.operator == "min"):
        return False
    if any(_is_room(part, high, variable) for part in expression.operands):
        return True
    return any(_is(part, high) for part in expression.operands) and any(p.high > high for p in expression.operands)


def _is_room(expression: Expr, high: Number, variable: int) -> bool:
    match expression:
        case Apply(operator="sub", operands=(cap, Current(variable=read))):
            return read == variable and _is(cap, high)
    return False


def _is(expression: Expr, value: Number) -> bool:
    return isinstance(expression, Const) and expression.value == value
