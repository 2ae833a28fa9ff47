"""Gives a program whose steps are split a start in every state that a user can name."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.ir.expressions import Current, Expr, Local, Lookup, Next
from mdpspec.ir.operators import constant, make
from mdpspec.ir.program import Program, Region
from mdpspec.ir.splitting import UNUSED_START
from mdpspec.ir.statements import Draw, Even, Set, Statement
from mdpspec.ir.substitution import substitute
from mdpspec.ir.traversal import inputs_of


def starting_anywhere(program: Program) -> Program:
    """A draw that meets an obstacle is marked, which makes it a terminal state that no user sees."""
    assert program.splitting
    splitting, start = program.splitting, []
    for place, variable in enumerate(program.variables):
        is_real, is_clock = variable.kind == "real", splitting.phases and place == splitting.phases.variable
        # Fixed durations let decisions fall only on some phases, and the search finds those from time 0.
        domain = [0] if variable.internal or (is_clock and splitting.is_fixed) else variable.domain
        if place != splitting.doing:
            start += _drawing(place, np.array(domain, float if is_real else np.int64))
    is_blocked = make("or", False, [constant(0), *(_in_start(each.condition) for each in program.obstacles)])
    start.append(Set(splitting.doing, make("if", False, [is_blocked, constant(UNUSED_START), constant(0)]), None))
    doing = Current(False, UNUSED_START, len(program.actions), splitting.doing)
    is_unused = make("eq", False, [doing, constant(UNUSED_START)])
    is_used = make("not", False, [is_unused])
    obstacles = tuple(
        replace(each, condition=make("and", False, [is_used, each.condition])) for each in program.obstacles
    )
    terminals = (*program.terminals, *[Region(is_unused, None, None)] * bool(obstacles))
    return replace(program, start=tuple(start), obstacles=obstacles, terminals=terminals)


def _drawing(place: int, values: np.ndarray) -> list[Statement]:
    if len(values) == 1:
        return [Set(place, constant(values[0].item()), None)]
    drawn = Local(False, 0, len(values) - 1, "start")
    value = Lookup(values.dtype.kind == "f", values.min().item(), values.max().item(), values, drawn)
    return [Draw(drawn, Even(constant(len(values))), None, "", "int", (drawn,)), Set(place, value, None)]


def _in_start(condition: Expr) -> Expr:
    read = (each for each in inputs_of([condition]) if isinstance(each, Current))
    return substitute(condition, {each: Next(each.real, each.low, each.high, each.variable) for each in read})
