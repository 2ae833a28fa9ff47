"""Adds the running total of the rewards to a program, as one more variable.

Totals are counted in whole units, so that sums such as 0.1 + 0.2 and 0.3 are one state.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from mdpspec.diagnostics import Diagnostic
from mdpspec.ir.counts import Count, Payoffs
from mdpspec.ir.expressions import Current, Expr, Local, Lookup, Number, Require
from mdpspec.ir.operators import constant, make
from mdpspec.ir.program import SO_FAR, Objective, Program, Region, Tally
from mdpspec.ir.statements import Draw, End, Even, Pay, Set, Statement
from mdpspec.ir.substitution import rewritten
from mdpspec.ir.traversal import statements_in
from mdpspec.support.spreadsheet_quoting import unused
from mdpspec.tensors.names import Variable

FINEST_UNIT = Fraction(1, 10**6)
LARGEST_REWARD = 1e12  # so that it can be counted in the finest unit
BEYOND = "(beyond the count)"  # This hidden term is paid what a total loses when it is held within its range.
_ROUNDING, _RELATIVE_ROUNDING = 1e-4, 1e-14  # by which a reward may miss a multiple of the finest unit, in that unit


def gain_sign(objective: Objective) -> float:
    """Return 1 if high totals are the good ones, and -1 if low totals are."""
    is_high_good = objective.noun == "reward" if objective.sense == "expect" else objective.sense == "maximize"
    return 1.0 if is_high_good else -1.0


def with_last_reward(program: Program, complain: Callable[[float], Diagnostic]) -> Program:
    """Add a variable for the reward of the last step, in the finest unit. Any other reward is a fault."""
    reward, most = _reward(), int(LARGEST_REWARD / FINEST_UNIT)
    scaled = make("mul", True, [reward, constant(float(1 / FINEST_UNIT))])
    held = _clamped(scaled, -float(most), float(most))
    units = make("round", False, [held])
    miss = make("abs", True, [make("sub", True, [scaled, make("real", True, [units])])])
    slack = make("mul", True, [make("abs", True, [held]), constant(_RELATIVE_ROUNDING)])
    is_whole = make("le", False, [miss, make("add", True, [slack, constant(_ROUNDING)])])
    value = Require(False, -most, most, is_whole, units, (reward,), complain)
    variable = Variable(_name_for(program), "int", range(-most, most + 1))
    tally = Tally(reward, _units(), len(program.variables), value, Count(FINEST_UNIT, -most, most))
    return _for_its_totals(replace(_with_variable(program, variable, [_set(program, constant(0))]), tally=tally))


def with_so_far(program: Program, count: Count, payoffs: Payoffs) -> Program:
    """Add the variable `so_far`, which the user sees."""
    is_real, paid = count.unit.denominator != 1, _units()
    domain: range | tuple[float, ...]
    if is_real:
        domain = tuple(count.amounts(np.arange(count.low, count.high + 1)).tolist())
    else:
        domain = range(int(count.low * count.unit), int(count.high * count.unit) + 1, int(count.unit))
    so_far: Expr = Current(is_real, domain[0], domain[-1], len(program.variables))
    unit = constant(float(count.unit) if is_real else int(count.unit))
    before = (
        make("round", False, [make("div", True, [so_far, unit])])
        if is_real
        else make("floordiv", False, [so_far, unit])
    )
    units, payment = _held(make("add", False, [before, paid]), count, program.objective)
    value = make("mul", is_real, [make("real", True, [units]) if is_real else units, unit])
    variable = Variable(_name_for(program), "real" if is_real else "int", domain)
    counting = _with_variable(program, variable, [_set(program, constant(0.0 if is_real else 0))])
    payments = (payment,) if program.objective.horizon is None else ()  # Within a horizon, every total is counted.
    tally = Tally(_reward(), paid, len(program.variables), value, count, payments, payoffs=payoffs)
    return rewritten(
        replace(counting, tally=tally), {program.so_far: so_far if is_real else make("real", True, [so_far])}
    )


def with_count(program: Program, count: Count, firsts: np.ndarray) -> Program:
    """Add a variable that counts the total in units, from an even draw among the `firsts`. No user sees it."""
    paid, before = _units(), Current(False, count.low, count.high, len(program.variables))
    units, payment = _held(make("add", False, [before, paid]), count, program.objective)
    place = Local(False, 0, len(firsts) - 1, "threshold")
    first = Lookup(False, int(firsts.min()), int(firsts.max()), firsts, place)
    start: list[Statement] = [Draw(place, Even(constant(len(firsts))), None, "", "int", (place,)), _set(program, first)]
    counting = _with_variable(program, Variable(_name_for(program), "int", range(count.low, count.high + 1)), start)
    return _for_its_totals(
        replace(counting, tally=Tally(_reward(), paid, len(program.variables), units, count, (payment,)))
    )


def runs_end(program: Program) -> bool:
    return any(isinstance(each, End) for action in program.actions for each in statements_in(action.body))


def without_tally(program: Program) -> Program:
    """Undo `with_so_far`, as far as the dynamics go. A program that has no tally is returned as it is."""
    if program.tally is None:
        return program
    assert program.start
    variables, spans = program.variables[:-1], program.variable_spans[:-1]
    return replace(program, variables=variables, variable_spans=spans, start=program.start[:-1], tally=None)


def step_payments(program: Program) -> Iterator[Pay]:
    """Yield each reward and cost that a step may pay."""
    bodies = statements_in(statement for action in program.actions for statement in action.body)
    obstacles = (region.pay for region in (*program.obstacles, program.outside) if region)
    return (each for each in (*bodies, *obstacles, *program.payments) if isinstance(each, Pay) and each.sign)


def _held(units: Expr, count: Count, objective: Objective) -> tuple[Expr, Pay]:
    """Keep a total within its count. What it loses at the worse end is paid to `BEYOND`, as a positive amount."""
    past_the_end = [constant(count.low), units] if gain_sign(objective) > 0 else [units, constant(count.high)]
    lost = make("real", True, [make("max", False, [make("sub", False, past_the_end), constant(0)])])
    payment = Pay(make("mul", True, [lost, constant(float(count.unit))]), 0, BEYOND, None)
    return _clamped(units, count.low, count.high), payment


def _with_variable(program: Program, variable: Variable, start: Sequence[Statement]) -> Program:
    return replace(
        program,
        variables=(*program.variables, variable),
        variable_spans=(*program.variable_spans, program.objective.span),
        start=(*(program.start or ()), *start),
    )


def _for_its_totals(program: Program) -> Program:
    """Keep only what decides the totals. `end` then leads to a terminal state, which still holds the tally."""
    objective = replace(program.objective, conditions=(), cvar=None, logit=None)
    program = replace(program, objective=objective, opponent=None, measures=(), policies={}, properties={}, shown={})
    if not runs_end(program):
        return program
    assert program.tally
    ended = Current(False, 0, 1, len(program.variables))

    def unless_ended(condition: Expr) -> Expr:
        return make("and", False, [make("not", False, [ended]), condition])

    terminals = [replace(each, condition=unless_ended(each.condition)) for each in program.terminals]
    return replace(
        _with_variable(program, Variable("(ended)", "bool", range(2)), [_set(program, constant(0))]),
        tally=replace(program.tally, ended=ended.variable),
        terminals=(*terminals, Region(ended, None, None)),
        objective=replace(objective, goal=objective.goal and unless_ended(objective.goal)),
    )


def _name_for(program: Program) -> str:
    return unused(SO_FAR, [variable.name for variable in program.variables])


def _reward() -> Local:
    return Local(True, -np.inf, np.inf, "reward")


def _set(program: Program, value: Expr) -> Set:
    """Set the variable that is about to be added."""
    return Set(len(program.variables), value, None)


def _units() -> Local:
    return Local(False, -(2**61), 2**61, "units")


def _clamped(value: Expr, low: Number, high: Number) -> Expr:
    return make("min", value.real, [make("max", value.real, [value, constant(low)]), constant(high)])
