"""Whether an episode can end short of an `until` goal, judged without visiting the states."""

from __future__ import annotations

import math
from contextlib import suppress
from itertools import product

from mdpspec.interop.gymnasium.action_space import MOST_TRIED
from mdpspec.ir.expressions import Apply, Const, Current, Expr, Local
from mdpspec.ir.interpreter.interpreter import value_of
from mdpspec.ir.operators import Fault
from mdpspec.ir.program import Program
from mdpspec.ir.statements import End
from mdpspec.ir.traversal import inputs_of, operands_of, statements_in
from mdpspec.support.dag import post_order


def has_until(program: Program) -> bool:
    return program.objective.goal is not None and program.objective.noun != "probability"


def way_to_miss(program: Program) -> str | None:
    """Describe the first `terminal` or `end` that may stop an episode outside the goal, or return None."""
    goal = program.objective.goal
    assert goal is not None
    for region in program.terminals:
        if not _implies(program, region.condition, goal):
            return "the `terminal`" + (f" on line {region.span.line}" if region.span else "")
    for action in program.actions:
        for statement in statements_in(action.body):
            if isinstance(statement, End):
                return "the `end`" + (f" on line {statement.span.line}" if statement.span else "")
    return None


def _implies(program: Program, condition: Expr, goal: Expr) -> bool:
    """Check that `condition` implies `goal`, by trying every setting of the variables that they read.

    If there are too many settings, only identical expressions pass.
    """
    inputs = inputs_of([condition, goal])
    places = sorted({leaf.variable for leaf in inputs if isinstance(leaf, Current)})
    settings = math.prod(program.variables[place].size for place in places)
    if settings > MOST_TRIED or any(isinstance(leaf, Local) for leaf in inputs):
        return _are_alike(condition, goal)
    state = [variable.domain[0] for variable in program.variables]
    for setting in product(*(program.variables[place].domain for place in places)):
        for place, value in zip(places, setting, strict=True):
            state[place] = value
        with suppress(Fault):  # Either no such state is ever reached, or the step from it will report the fault.
            if value_of(condition, tuple(state), {}) and not value_of(goal, tuple(state), {}):
                return False
    return True


def _are_alike(first: Expr, second: Expr) -> bool:
    """Tell whether two expressions have the same structure."""
    numbers: dict[Expr, int] = {}
    forms: dict[object, int] = {}
    for node in post_order([first, second], operands_of):
        match node:
            case Apply():
                form: object = node.operator, *(numbers[operand] for operand in node.operands)
            case Const():
                form = "constant", node.value
            case Current():
                form = "variable", node.variable
            case _:
                form = node
        numbers[node] = forms.setdefault(form, len(forms))
    return numbers[first] == numbers[second]
