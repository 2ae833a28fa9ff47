"""Gives values to open parameters, whose numbers a program reads from locals instead of holding them as constants."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdpspec.ir.expressions import Current, Expr, Local, Lookup, Number
from mdpspec.ir.operators import constant
from mdpspec.ir.program import Parameter, Program
from mdpspec.ir.statements import Draw, Even, Set
from mdpspec.ir.substitution import rewritten
from mdpspec.tensors.names import Variable

POINT = "(point)"  # no spec can write this name


def numbers_in(value: Any) -> Sequence[Number]:
    """List the numbers of a parameter's value in the order of its cells."""
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else [value]


def at_point(program: Program, values: Mapping[str, Any]) -> Program:
    """Return the ordinary program in which the open parameters have these values."""
    fixed = {
        name: replace(program.parameters[name], value=_typed(program.parameters[name], value), cells=())
        for name, value in values.items()
    }
    return replace(rewritten(program, constants_at(program, values)), parameters={**program.parameters, **fixed})


def constants_at(program: Program, values: Mapping[str, Any]) -> dict[Expr, Expr]:
    """Map the cells of the open parameters to the constants that these values put there."""
    numbers: dict[Expr, Expr] = {}
    for name, value in values.items():
        parameter = program.parameters[name]
        numbers.update(zip(parameter.cells, map(constant, numbers_in(_typed(parameter, value))), strict=True))
    return numbers


def _typed(parameter: Parameter, value: Any) -> Any:
    """Convert an integer to a float if the parameter is a real, as one that has a distribution always is."""
    return float(value) if isinstance(value, int) and parameter.cells[0].real else value


def over_points(program: Program, values: Mapping[str, Sequence[Any]]) -> Program:
    """Return one program that holds the models of many parameter points side by side.

    The point's number becomes an extra, last variable, which never changes. Each open number becomes a lookup table
    indexed by that variable, and `start` draws the variable uniformly. Declarations that read the solution of a single
    model, such as a `report`, are left out.
    """
    count, variable = len(next(iter(values.values()))), len(program.variables)
    columns = {cell: column for name in values for cell, column in _columns(program.parameters[name], values[name])}

    def tables_over(point: Expr) -> dict[Expr, Expr]:
        return {
            cell: Lookup(cell.real, column.min().item(), column.max().item(), column, point)
            for cell, column in columns.items()
        }

    start = program.start
    if start is not None:
        point = Local(False, 0, count - 1, POINT)
        drawn = Draw(point, Even(constant(count)), None, POINT, "int", (point,))
        start = (drawn, Set(variable, point, None), *rewritten(start, tables_over(point)))
    time = program.time and replace(program.time, paths=None)
    steps = replace(program, start=None, time=time, properties={}, shown={}, reports={})
    return replace(
        rewritten(steps, tables_over(Current(False, 0, count - 1, variable))),
        parameters={name: replace(each, cells=()) for name, each in program.parameters.items()},
        variables=(*program.variables, Variable(POINT, "int", range(count))),
        variable_spans=(*program.variable_spans, None),
        start=start,
    )


def _columns(parameter: Parameter, values: Sequence[Any]) -> list[tuple[Local, np.ndarray]]:
    rows = list(map(numbers_in, values)) if isinstance(values[0], dict) else values
    table = np.array(rows, float if parameter.cells[0].real else np.int64).reshape(len(values), -1)
    return list(zip(parameter.cells, np.ascontiguousarray(table.T), strict=True))


def differs_among_points(program: Program, inputs: Iterable[Expr]) -> bool:
    """Tell whether one of these inputs is the cell of an open parameter, or the number of the point."""
    cells = {cell for parameter in program.parameters.values() for cell in parameter.cells}
    return any(
        each in cells or (isinstance(each, Current) and program.variables[each.variable].name == POINT)
        for each in inputs
    )
