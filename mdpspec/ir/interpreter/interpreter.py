"""The definition of the language: what a program does, one state at a time, in plain Python."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from mdpspec.diagnostics import Diagnostic
from mdpspec.ir.expressions import Expr, Local, Number
from mdpspec.ir.interpreter.choosers import Chooser, at_random, every_way
from mdpspec.ir.interpreter.domains import Domains
from mdpspec.ir.interpreter.expressions import Scope, value_of
from mdpspec.ir.interpreter.statements import Account, Drawn, Pick, Run, State, obstacle_at
from mdpspec.ir.operators import Fault
from mdpspec.ir.program import Argument, Program, Region, Tally
from mdpspec.limits import Limits
from mdpspec.tensors.names import decode, show_action, show_state

__all__ = ["Choice", "Interpreter", "Outcome", "State", "Stop", "value_of"]

Choice = tuple[int, tuple[Number, ...]]  # the action's index in `Program.actions`, and the scalars of its arguments


class Stop(NamedTuple):
    """Why no action is taken in a state, and what the state is worth."""

    kind: Literal["terminal", "goal", "avoid", "final"]
    value: float  # as a reward, so a cost is negative; for a probability, 1 for success and 0 for failure
    terms: dict[str, float]  # the amounts of the named terms, with the signs that the spec gives them


class Outcome(NamedTuple):
    probability: float
    state: State | None  # None after `end`
    reward: float  # A cost is negative. If the objective is the probability of avoiding, this is 1 after `end`.
    terms: dict[str, float]
    draws: Drawn
    picks: Sequence[Pick] = ()


class Interpreter:
    """Runs a program one state at a time. Any method may raise `Fault` if it meets an error in the spec."""

    def __init__(self, program: Program, limits: Limits | None = None) -> None:
        self.program = program
        self.limits = limits or Limits()
        self._domains = Domains(program)

    def starts(self) -> Iterator[tuple[float, State]]:
        """Yield the probability and the state for each combination of draws in `start`.

        A state may appear more than once. Nothing is yielded if the spec has no `start`.
        """
        return iter(()) if self.program.start is None else every_way(self._start)

    def sample_start(self, rng: np.random.Generator, evenly: bool = False) -> State:
        return self._start(at_random(rng, evenly))[1]

    def is_obstacle(self, state: State) -> bool:
        return obstacle_at(self.program, self._scope(state)) is not None

    def is_opponent(self, state: State, step: int = 0) -> bool:
        opponent = self.program.opponent
        return opponent is not None and bool(self._scope(state, step).value(opponent.condition))

    def stop(self, state: State, step: int = 0) -> Stop | None:
        objective, scope, account = self.program.objective, self._scope(state, step), Account(self.program)
        matching = [region for region in self.program.terminals if scope.value(region.condition)]
        paying = [region for region in matching if account.pay(region.pay, scope)]
        if paying[1:] and not all(region.pay and region.pay.name for region in paying):
            raise Fault(_terminals_add_up(paying))
        if objective.goal is not None and scope.value(objective.goal):
            return Stop("goal", 1.0 if objective.noun == "probability" else account.reward, account.terms)
        if objective.avoid is not None and scope.value(objective.avoid):
            return Stop("avoid", account.reward, account.terms)
        return Stop("terminal", 1.0 if objective.is_safety else account.reward, account.terms) if matching else None

    def final(self, state: State) -> Stop:
        """Return what `final` pays in a state where the horizon runs out. It counts only if `stop` returns None."""
        scope, account = self._scope(state, self.program.objective.horizon or 0), Account(self.program)
        for payment in self.program.finals:
            account.pay(payment, scope)
        return Stop("final", 1.0 if self.program.objective.is_safety else account.reward, account.terms)

    def actions(self, state: State, step: int = 0) -> list[Choice]:
        """List the actions that are available in a state, in order."""
        available = []
        self.is_opponent(state, step)  # called only to raise any fault in the opponent's condition
        for family, action in enumerate(self.program.actions):
            for given in self._bindings(action.arguments, state, {self.program.step: step}):
                choice = family, tuple(given[cell] for argument in action.arguments for cell in argument.cells)
                if self._allows(action.guard, choice, Scope(state, given, most_outcomes=self.limits.outcomes)):
                    available.append(choice)
        return available

    def outcomes(self, state: State, action: Choice, step: int = 0) -> Iterator[Outcome]:
        """Yield an outcome for each combination of the step's draws. A next state may appear more than once."""
        return every_way(partial(self._step, state, action, step))

    def sample(
        self, state: State, action: Choice, step: int, rng: np.random.Generator, evenly: bool = False
    ) -> Outcome:
        """Sample one outcome of a step.

        With `evenly`, all possible outcomes of a draw are equally likely, which helps to find faults.
        """
        return self._step(state, action, step, at_random(rng, evenly))

    def label(self, action: Choice) -> str:
        family, scalars = self.program.actions[action[0]], iter(action[1])
        arguments = [decode(argument.shape, scalars, self.program.symbols) for argument in family.arguments]
        return show_action(family.name, arguments)

    def describe(self, state: State) -> dict[str, Any]:
        pairs = zip(self.program.variables, state, strict=True)
        return {
            variable.name: self._domains.decode(variable, value) for variable, value in pairs if not variable.internal
        }

    def _scope(self, state: State, step: int = 0, reached: State | None = None) -> Scope:
        primed = None if reached is None else reached.__getitem__
        return Scope(state, {self.program.step: step}, primed, self.limits.outcomes)

    def _bindings(
        self, arguments: Sequence[Argument], state: State, given: dict[Local, Number]
    ) -> Iterator[dict[Local, Number]]:
        if not arguments:
            yield given
            return
        argument = arguments[0]
        count = Scope(state, given, most_outcomes=self.limits.outcomes).integer(argument.count)
        if count > self.limits.outcomes:
            raise self.limits.refusal("outcomes", f"the argument `{argument.name}` has {count:,} values")
        for place in range(count):
            scope = Scope(state, given | {argument.place: place}, most_outcomes=self.limits.outcomes)
            if scope.value(argument.keep):
                cells = dict(zip(argument.cells, map(scope.value, argument.values), strict=True))
                yield from self._bindings(arguments[1:], state, given | cells)

    def _allows(self, guard: Expr, action: Choice, scope: Scope) -> bool:
        try:
            return bool(scope.value(guard))
        except Fault as fault:
            diagnostic, label = fault.diagnostic, self.label(action)
            notes, witness = (*diagnostic.notes, f"in the guard of {label}"), diagnostic.witness | {"action": label}
            raise Fault(replace(diagnostic, notes=notes, witness=witness)) from None

    def _start(self, choose: Chooser) -> tuple[float, State]:
        assert self.program.start is not None
        run = Run(self.program, self._domains, self.limits, None, {self.program.step: 0}, choose)
        try:
            run.execute(self.program.start)
            state = self._first_state(run)
        except Fault as fault:
            raise run.with_draws(fault) from None
        return run.probability, state

    def _first_state(self, run: Run) -> State:
        variables, span = self.program.variables, self.program.start_span
        if unset := [variable.name for place, variable in enumerate(variables) if place not in run.set_at]:
            message = f"`start` does not set `{unset[0]}`"
            raise Fault(Diagnostic("start-unset", span, message, "it must set every variable, whatever is drawn"))
        state = run.landed()
        if obstacle := obstacle_at(self.program, self._scope(state)):
            message = f"`start` gives {show_state(self.describe(state))}, which is an obstacle"
            notes = (f"the obstacle is declared on line {obstacle.span.line}",) if obstacle.span else ()
            raise Fault(Diagnostic("start-on-obstacle", span, message, "start somewhere else", notes))
        return state

    def _step(self, state: State, action: Choice, step: int, choose: Chooser) -> Outcome:
        family = self.program.actions[action[0]]
        cells = [cell for argument in family.arguments for cell in argument.cells]
        given = dict(zip(cells, action[1], strict=True)) | {self.program.step: step}
        run = Run(self.program, self._domains, self.limits, state, given, choose)
        try:
            run.execute(family.body)
            reached = run.settle()
            scope = self._scope(state, step, reached)
            for payment in self.program.payments:
                run.account.pay(payment, scope)
            if self.program.tally:
                reached = self._tallied(self.program.tally, run, state, reached)
        except Fault as fault:
            raise run.with_draws(fault) from None
        reward = float(run.ended) if self.program.objective.is_safety else run.account.reward
        return Outcome(
            run.probability, None if run.ended else reached, reward, run.account.terms, run.drawn(), run.picks
        )

    def _tallied(self, tally: Tally, run: Run, state: State, reached: State) -> State:
        """Return the state that a step leads to once its reward has been counted."""
        reward = -run.account.reward if self.program.objective.noun == "cost" else run.account.reward
        scope = Scope(state, {tally.reward: reward, tally.units: round(reward / tally.count.unit)})
        values = list(state if run.ended else reached)
        values[tally.variable] = scope.value(tally.value)
        if (variable := self.program.variables[tally.variable]).kind == "real":
            values[tally.variable] = cast(float, variable.snap(values[tally.variable]))
        for payment in tally.payments:
            run.account.pay(payment, scope)
        if tally.ended is not None:
            values[tally.ended], run.ended = int(run.ended), False
        return tuple(values)


def _terminals_add_up(paying: Sequence[Region]) -> Diagnostic:
    first, second = paying[:2]
    other = f"the one on line {first.span.line}" if first.span else "another"
    hint = "make their conditions exclude each other; if they should add up, name both, as in `reward win: 1`"
    return Diagnostic("terminals-add-up", second.span, f"this terminal and {other} both pay in one state", hint)
