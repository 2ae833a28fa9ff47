"""Splits steps into a decision and a wait. `ir.splitting` says why, and what the builder may then count on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from mdpspec.check.diagnose import time_errors
from mdpspec.check.lower.time.wait import Wait, forbid, hidden, totals
from mdpspec.check.lower.time.waiting_states import ARRIVING, ENDING, RACING, WaitingStates, read
from mdpspec.check.partial_eval.dynamic_select import branch
from mdpspec.check.partial_eval.scalars import (
    add,
    all_of,
    any_of,
    compare,
    expression_of,
    multiply,
    negate,
    operate,
    subtract,
)
from mdpspec.check.partial_eval.values import Residual, Value
from mdpspec.ir.expressions import Current, Expr, Local
from mdpspec.ir.operators import constant, make
from mdpspec.ir.program import Action, Program
from mdpspec.ir.splitting import EXPIRY
from mdpspec.ir.statements import After, Draw, End, If, Let, Pay, Statement
from mdpspec.ir.traversal import expressions_in, inputs_of, statements_in

Bodies = tuple[list[Statement], list[Statement]]  # for the jump chain, and for `Time.paths`


class WholeStep(NamedTuple):
    """One action as it has been lowered, before time passes."""

    action: Action
    body: Sequence[Statement]
    endings: Sequence[Value]  # for each `end` in the body, whether it ran
    wait: Wait
    unsplit: Callable[[list[Statement], Wait], Bodies]  # completes a body with a wait that is not split off


class Splitter:
    def __init__(self, program: Program, states: WaitingStates, has_horizon: bool, discount_rate: float) -> None:
        self._program, self._states, self._discount_rate = program, states, discount_rate
        self._has_horizon = has_horizon
        objective = program.objective
        conditions = filter(None, [objective.goal, objective.avoid, *(each.condition for each in program.terminals)])
        self._stops = any_of(Residual("bool", each) for each in conditions)
        self._is_timed = has_horizon or negate(states.is_last_phase)  # whether the clock still runs
        self._is_over = has_horizon and states.is_last_phase
        self._is_fixed = bool(states.unit) or not states.phases
        is_waiting = compare("lt", 0, read(states.doing))
        self._has_arrived = all_of([is_waiting, compare("eq", read(states.fate), RACING), self._stops])
        self._goes_on = all_of([is_waiting, negate(self._has_arrived), negate(self._is_over)])

    def programs(self, steps: Sequence[WholeStep]) -> tuple[Program, Program]:
        """Return the program of the jump chain, and that for simulating."""
        decisions: list[Bodies] = []
        waits: list[tuple[Value, Bodies]] = []
        for number, step in enumerate(steps, 1):
            remembered = self._read_while_waiting(step)
            decisions.append(self._decision(number, step, remembered))
            waits += self._waits(number, step, remembered) if step.wait.takes_time is not False else ()
        others = [(guard, (body, body)) for guard, body in self._turning_points()]
        chain, paths = (
            self._assembled(
                [
                    replace(self._only_when_due(step.action), body=tuple(each[form]))
                    for step, each in zip(steps, decisions, strict=True)
                ]
                + [
                    Action("", (), expression_of(guard), tuple(each[form]), None, True)
                    for guard, each in [*waits, *others]
                ]
            )
            for form in range(2)
        )
        return chain, paths

    def _decision(self, number: int, step: WholeStep, remembered: Sequence[Local]) -> Bodies:
        states, wait = self._states, step.wait
        has_ended, lasts = any_of(step.endings), compare("lt", 0.0, wait.duration)
        has_events = all_of([lasts, negate(has_ended), negate(self._stops), wait.can_occur])
        splits = any_of([all_of([self._is_timed, wait.takes_time]), has_events])
        fate = branch([has_ended, self._stops], [ENDING, ARRIVING, RACING])
        kept: dict[Current, Value] = {states.doing: number, states.fate: fate, **states.remembering(remembered)}
        if self._is_fixed:
            kept[states.length] = branch([self._is_timed], [0.0, wait.duration])
        checks = []
        if unit := states.unit:
            units = operate("round", "int", [multiply([wait.duration, float(1 / unit)])])
            now = states.of_phase(math.floor(each.begin / unit) for each in states.phases)
            kept[states.until] = branch([self._is_timed], [add([now, units]), 0])
            word = partial(time_errors.off_the_beat, step.action.span or self._program.objective.span)
            checks = forbid(all_of([self._is_timed, wait.is_racing]), word)
        body = _without_end(step.body, step.endings) if states.phases else list(step.body)
        ending = _when(has_ended, [End(None)]) if states.phases else []
        setting_out = [*checks, If(((expression_of(splits), tuple(states.setting(kept))),), tuple(ending))]
        body.append(After(constant(1), tuple(setting_out), settles=True))
        if self._has_horizon:
            return body, body
        is_fixed, is_racing = (all_of([each, negate(splits)]) for each in (wait.is_fixed, wait.is_racing))
        rest = replace(wait, is_fixed=is_fixed, duration=branch([splits], [0.0, wait.duration]), is_racing=is_racing)
        return step.unsplit(body, rest)

    def _waits(self, number: int, step: WholeStep, remembered: Sequence[Local]) -> Iterator[tuple[Value, Bodies]]:
        """Yield the guard and the body of each action that lets the events of a step race."""
        states = self._states
        has_events = compare("eq", read(states.fate), RACING)
        events = [each._replace(rate=branch([has_events], [each.rate, 0.0])) for each in step.wait.events]
        wait = replace(step.wait, is_fixed=False, duration=0.0, is_racing=True, events=events)
        first: list[Statement] = [*states.recalling(remembered)]
        staying: list[Statement] = []
        if not self._is_fixed:  # A decision is due after any event, even after one that an obstacle undoes.
            first += [*states.clearing(remembered), After(constant(1), (), settles=True)]
            staying += states.setting({states.doing: number, **states.remembering(remembered)})
        is_moment = states.of_phase(int(each.begin == each.end) for each in states.phases) if states.phases else 0
        guard = all_of([compare("eq", read(states.doing), number), self._goes_on, compare("eq", is_moment, 0)])
        sampled = [*first, *wait.sampled()]
        expires = self._is_fixed or self._is_timed
        # Where no event can occur, a loop of length 1 carries the rates at which rewards accrue.
        yield all_of([guard, expires]), ([*first, *wait.undiscounted(True, staying)], sampled)
        if expires is not True:
            accrues = any_of(compare("ne", rate, 0.0) for rate in totals(wait.rates, wait.counts_rewards).values())
            when_stuck = [If(((expression_of(accrues), tuple(staying)),), (End(None),))]
            rest = (
                wait.discounted(self._discount_rate) if self._discount_rate else wait.undiscounted(accrues, when_stuck)
            )
            yield all_of([guard, negate(expires)]), ([*first, *rest], sampled)

    def _turning_points(self) -> Iterator[tuple[Value, list[Statement]]]:
        """Yield the guard and the body of each action that ends a wait, in no time."""
        states = self._states
        yield self._has_arrived, [*states.clearing()]
        if self._has_horizon:
            yield all_of([self._is_over, negate(self._has_arrived)]), [*self._program.finals, End(None)]
        length = read(states.length)
        is_due: Value = self._is_fixed
        if unit := states.unit:
            until = read(states.until)
            begin = states.of_phase(float(each.begin) for each in states.phases)
            whole = states.of_phase(float((each.end or each.begin) - each.begin) for each in states.phases)
            rest = subtract(multiply([until, float(unit)]), begin)
            length = branch([self._is_timed, compare("lt", 0, until)], [whole, rest, length])
            ends = states.of_phase(math.floor((each.end or each.begin) / unit) for each in states.phases)
            is_due = any_of([negate(self._is_timed), compare("le", until, ends)])
        finishing = [*states.clearing(), *_when(compare("eq", read(states.fate), ENDING), [End(None)])]
        body = [*hidden(EXPIRY, length), *states.next_phase(), *_when(is_due, finishing)]
        yield all_of([self._goes_on, self._is_fixed or self._is_timed]), body

    def _read_while_waiting(self, step: WholeStep) -> list[Local]:
        """List the arguments and the notes of an action that its events and its rates read."""
        wait = step.wait
        values = [each.rate for each in wait.events] + [
            part for each in wait.rates for part in (each.amount, each.when)
        ]
        of_bodies = (each for _, _, each in expressions_in(tuple(event.body for event in wait.events)))
        wanted = inputs_of([*map(expression_of, values), *of_bodies])
        cells = [cell for argument in step.action.arguments for cell in argument.cells]
        return [each for each in dict.fromkeys([*cells, *_defined_in(step.body)]) if each in wanted]

    def _only_when_due(self, action: Action) -> Action:
        is_due = self._is_due()
        arguments = [
            replace(each, count=make("if", False, [is_due, each.count, constant(0)])) for each in action.arguments
        ]
        return replace(action, guard=_both(is_due, action.guard), arguments=tuple(arguments))

    def _is_due(self) -> Expr:
        return expression_of(all_of([self._states.is_deciding, negate(self._is_over)]))

    def _assembled(self, actions: Iterable[Action]) -> Program:
        program, states, objective = self._program, self._states, self._program.objective
        is_deciding, added = expression_of(states.is_deciding), len(states.variables) - len(program.variables)
        goal, avoid = (each and _both(is_deciding, each) for each in (objective.goal, objective.avoid))
        return replace(
            program,
            variables=tuple(states.variables),
            variable_spans=(*program.variable_spans, *[objective.span] * added),
            start=None if program.start is None else (*program.start, *states.starting()),
            actions=tuple(actions),
            terminals=tuple(replace(each, condition=_both(is_deciding, each.condition)) for each in program.terminals),
            payments=tuple(_paid_only(self._is_due(), each) for each in program.payments),
            finals=(),
            objective=replace(objective, goal=goal, avoid=avoid),
        )


def _both(first: Expr, second: Expr) -> Expr:
    return make("and", False, [first, second])


def _paid_only(condition: Expr, payment: Pay) -> Pay:
    return replace(payment, when=condition if payment.when is None else _both(condition, payment.when))


def _when(condition: Value, body: Sequence[Statement]) -> list[Statement]:
    return [] if condition is False else [If(((expression_of(condition), tuple(body)),))]


def _defined_in(body: Sequence[Statement]) -> Iterator[Local]:
    for statement in statements_in(body):
        if isinstance(statement, Let | Draw):
            yield statement.local if isinstance(statement, Let) else statement.outcome


def _without_end(body: Sequence[Statement], endings: Sequence[Value]) -> list[Statement]:
    """Leave `end` out, since the step must still last its duration.

    The later phases of the step are skipped as before.
    """

    def pruned(statements: Iterable[Statement]) -> Iterator[Statement]:
        for each in statements:
            if isinstance(each, If):
                branches = tuple((condition, tuple(pruned(inner))) for condition, inner in each.branches)
                yield If(branches, tuple(pruned(each.otherwise)))
            elif not isinstance(each, End):
                yield replace(each, body=tuple(pruned(each.body))) if isinstance(each, After) else each

    kept: list[Statement] = []
    count = 0
    for statement in body:
        goes_on = expression_of(negate(any_of(endings[:count])))
        guarded = replace(statement, when=_both(goes_on, statement.when)) if isinstance(statement, After) else statement
        kept += pruned([guarded])
        count += sum(isinstance(each, End) for each in statements_in([statement]))
    return kept
