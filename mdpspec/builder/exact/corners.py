"""Terms for the grid points around an exact state, and their weights in a linear interpolation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mdpspec.builder.symbolic import real_domains
from mdpspec.builder.symbolic.state_encoding import StateKeys
from mdpspec.builder.symbolic.step import DrawLoop
from mdpspec.builder.symbolic.term import Term
from mdpspec.builder.symbolic.transition_function import TransitionFunction


class Corners(NamedTuple):
    sides: tuple[DrawLoop, ...]  # for each grid, a draw of the point below or the one above
    point: Term  # the corner's place among all combinations of the variables' values, without the step


def corners_of(dynamics: TransitionFunction, codes: Sequence[Term]) -> Corners:
    """Build the terms for the corners around an exact state, from the `codes` of its key, including any step."""
    terms, program = dynamics.terms, dynamics.program
    grid_keys = StateKeys(terms, [replace(variable, exact=False) for variable in program.variables])
    sides, on_grid = [], list(codes[program.time_expanded :])
    for place, variable in enumerate(program.variables):
        if variable.exact:
            value = dynamics.keys.decoded(program.time_expanded + place, on_grid[place])
            _, below, weight = real_domains.split(terms, variable, value)
            is_above = terms.leaf(("side", place), (0, 1))
            chance = terms.select(is_above, weight, terms.operator("sub", (terms.one, weight), True))
            sides.append(DrawLoop(is_above, terms.constant(2), chance, 2, 2))
            on_grid[place] = terms.clamp(terms.sum([(1, below), (1, is_above)]), 0, len(variable.points) - 1)
    (point,) = grid_keys.key(on_grid)
    return Corners(tuple(sides), terms.clamp(point, 0, grid_keys.packing.box - 1))
