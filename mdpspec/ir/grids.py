"""Makes variants of a program that treat its grids differently, or that start in other states."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdpspec.ir.expressions import Local, Lookup
from mdpspec.ir.operators import constant, make
from mdpspec.ir.program import Program
from mdpspec.ir.statements import Draw, Even, Set
from mdpspec.ir.substitution import rewritten
from mdpspec.tensors.names import Variable


def with_exact_states(program: Program) -> Program:
    """Return the program in which no value is split between grid points. With a horizon, its states hold the step."""
    variables = tuple(replace(variable, exact=variable.gridded) for variable in program.variables)
    time = program.time
    if time and time.paths:
        time = replace(time, paths=with_exact_states(time.paths))
    return replace(program, variables=variables, time=time, time_expanded=program.objective.horizon is not None)


def with_halved_grids(program: Program) -> Program:
    """Keep every second point of each grid, and both ends."""

    def halved(grid: Variable) -> Variable:
        return replace(grid, domain=(*grid.points[:-1:2], grid.points[-1]))

    return replace(program, variables=tuple(halved(each) if each.gridded else each for each in program.variables))


def starting_in(program: Program, columns: Sequence[np.ndarray], step: int = 0) -> Program:
    """Return a program that starts in any of the given states, which are passed as one column for each variable.

    Step 0 of the new program is `step` of the original, so its horizon is shorter by that much.
    """
    if step:
        horizon = (program.objective.horizon or 0) - step
        own_step = Local(False, 0, horizon, "step")
        program = rewritten(program, {program.step: make("add", False, [own_step, constant(step)])})
        program = replace(program, step=own_step, objective=replace(program.objective, horizon=horizon))
    count = len(columns[0])
    row = Local(False, 0, count - 1, "row")
    settings = (
        Set(place, Lookup(column.dtype.kind == "f", column.min().item(), column.max().item(), column, row), None)
        for place, column in enumerate(columns)
    )
    return replace(program, start=(Draw(row, Even(constant(count)), None, "", "int", (row,)), *settings))
