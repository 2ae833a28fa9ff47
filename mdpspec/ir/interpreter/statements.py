"""Executes the statements of one step. A chooser picks the outcome of each draw."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, assert_never

import numpy as np

from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.ir.expressions import Local, Number
from mdpspec.ir.interpreter.choosers import Chooser, table_of
from mdpspec.ir.interpreter.domains import Domains
from mdpspec.ir.interpreter.expressions import Scope
from mdpspec.ir.operators import Fault
from mdpspec.ir.program import Program, Region
from mdpspec.ir.statements import After, Between, Draw, End, Evaluate, If, Let, Pay, Perturbed, Race, Set, Statement
from mdpspec.limits import Limits
from mdpspec.tensors.names import Variable, decode, show

State = tuple[Number, ...]
Drawn = tuple[tuple[str, Any], ...]  # the name of each draw and what it gave, in the user's terms


class Account:
    """Adds up payments: the reward, and each named term as it is written."""

    def __init__(self, program: Program) -> None:
        self._counts_rewards = program.objective.noun != "probability"
        self.reward = 0.0
        self.terms: dict[str, float] = {}

    def pay(self, payment: Pay | None, scope: Scope) -> bool:
        """Add a payment to the account, and return whether it changed the reward."""
        if payment is None or not (self._counts_rewards or payment.name):
            return False
        if payment.when is not None and not scope.value(payment.when):
            return False
        amount = float(scope.value(payment.amount))
        if self._counts_rewards:
            self.reward += payment.sign * amount
        if payment.name:
            self.terms[payment.name] = self.terms.get(payment.name, 0.0) + amount
        if not (math.isfinite(amount) and math.isfinite(self.reward)):
            noun = {1: "reward", -1: "cost", 0: "measure"}[payment.sign]
            found = f"is {amount}" if not math.isfinite(amount) else "takes the step's sum beyond the largest real"
            hint = "to forbid an action, give it a `when` instead of an infinite cost"
            raise Fault(Diagnostic("not-finite", payment.span, f"this {noun} {found}, and must be finite", hint))
        return self._counts_rewards and payment.sign * amount != 0


class Pick(NamedTuple):
    """The index of the outcome that a draw gave, with bounds on that outcome's probability.

    The two bounds differ only if nature picks the probability.
    """

    place: int
    low: float
    high: float


class _Phase(NamedTuple):
    """A part of a step in which each variable is set at most once."""

    # The state at the start of the phase. It is None in `start`, where no variable has a value yet.
    state: Sequence[Number] | None
    values: dict[int, Number]
    read: set[int]


class Run:
    """One execution of a step or of `start`, with a record of what it has done so far."""

    def __init__(
        self,
        program: Program,
        domains: Domains,
        limits: Limits,
        state: State | None,
        given: Mapping[Local, Number],
        choose: Chooser,
    ) -> None:
        self._program = program
        self._domains = domains
        self._limits = limits
        self._choose = choose
        self._given: dict[Local, Number] = defaultdict(int, given)  # The local of a `Let` that has not run reads as 0.
        self._settled = state  # the state that an obstacle restores
        self._draws: list[tuple[Draw, _Phase] | str] = []  # A string is the name of an event that occurred.
        self._span: Span | None = program.start_span
        self.set_at: dict[int, Span | None] = {}
        self.probability = 1.0
        self.picks: list[Pick] = []
        self.account = Account(program)
        self.ended = False
        self._begin(state)

    def execute(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            match statement:
                case Draw():
                    self._draw(statement)
                case Set():
                    self._set(statement)
                case Evaluate(value):
                    self._scope.value(value)
                case Let(local, value):
                    self._given[local] = self._scope.value(value)
                case Pay():
                    self.account.pay(statement, self._scope)
                case If(branches, otherwise):
                    taken = (body for condition, body in branches if self._scope.value(condition))
                    self.execute(next(taken, otherwise))
                case End():
                    self.ended = True
                case After():
                    self._after(statement)
                case Race():
                    self._race(statement)
                case _:
                    assert_never(statement)

    def results(self) -> State:
        return tuple(self._primed(self._phase, variable) for variable in range(len(self._program.variables)))

    def settle(self) -> State:
        """Return the next state, after applying the domains, the grids and the obstacles to the results so far."""
        if self.ended:
            return self.results()
        obstacle = self._program.outside
        if obstacle and self._outside() is not None:
            attempted = self.results()
        else:
            attempted = self.landed()
            obstacle = obstacle_at(self._program, self._scope_at(attempted))
        if obstacle:
            self.account.pay(obstacle.pay, self._scope_at(attempted))
        else:
            self._settled = attempted
        assert self._settled is not None
        return self._settled

    def landed(self) -> State:
        """Check that the results lie in their domains, and return them with each real moved to one of its points."""
        results = self.results()
        if (place := self._outside()) is not None:
            raise Fault(self._domains.left(place, results[place], self.set_at[place], self._settled is None))
        pairs = zip(self._program.variables, results, strict=True)
        return tuple([self._point(variable, value) if variable.kind == "real" else value for variable, value in pairs])

    def drawn(self) -> Drawn:
        told: list[tuple[str, Any]] = []
        for entry in self._draws:
            if isinstance(entry, str):
                told.append(("event", entry))
                continue
            draw, phase = entry
            # Use a separate scope, since describing a draw must not count as reading a primed name.
            scope = Scope(phase.state or (), self._given, partial(self._primed, phase), self._limits.outcomes)
            try:
                scalars = [scope.value(each) for each in draw.shown]
            except Fault:
                continue  # Evaluating the drawn value is what faulted, so it cannot be shown.
            if draw.name:
                told.append((draw.name, decode(draw.shape, iter(scalars), self._program.symbols)))
        return tuple(told)

    def with_draws(self, fault: Fault) -> Fault:
        """Return a copy of a fault that also names the draws that led to it."""
        diagnostic, drawn = fault.diagnostic, self.drawn()
        if not drawn:
            return fault
        events = [entry for entry in self._draws if isinstance(entry, str)]
        own = [f"{name}={show(value)}" for name, value in drawn if name != "event" or value not in events]
        notes = [f"in the event {event}" for event in events]
        notes += [f"draws: {', '.join(own)}"] if own else []
        witness = diagnostic.witness | {"draws": [{"name": name, "value": value} for name, value in drawn]}
        return Fault(replace(diagnostic, notes=(*diagnostic.notes, *notes), witness=witness))

    def _begin(self, state: State | None) -> None:
        self._phase = _Phase(state, {}, set())
        self._scope = Scope(state or (), self._given, self._read, self._limits.outcomes)

    def _scope_at(self, state: State) -> Scope:
        return Scope(state, self._given, None, self._limits.outcomes)

    def _primed(self, phase: _Phase, variable: int) -> Number:
        if variable in phase.values:
            return phase.values[variable]
        if phase.state is None:
            message = f"`start` reads `{self._program.variables[variable].name}` before it sets it"
            raise Fault(Diagnostic("start-unset", self._span, message, "set it first"))
        return phase.state[variable]

    def _read(self, variable: int) -> Number:
        self._phase.read.add(variable)
        return self._primed(self._phase, variable)

    def _outside(self) -> int | None:
        """Find the first variable, in the order in which they were set, whose result is outside its domain."""
        results = ((variable, self._primed(self._phase, variable)) for variable in self.set_at)
        return next((variable for variable, value in results if not self._domains.admits(variable, value)), None)

    def _point(self, variable: Variable, value: float) -> float:
        if variable.exact:
            point = variable.snap(value)
            return value if point is None else point
        if not variable.gridded:
            point = variable.snap(value)
            assert point is not None
            return point
        split = variable.split(value)
        assert split is not None
        below, above, weight = split
        return above if self._pick(np.array([1 - weight, weight])) else below

    def _pick(self, probabilities: np.ndarray) -> int:
        place = self._choose(probabilities)
        self.probability *= (chance := float(probabilities[place]))
        self.picks.append(Pick(place, chance, chance))
        return place

    def _draw(self, draw: Draw) -> None:
        self._span = draw.span
        first, probabilities = table_of(draw, self._scope, self._limits)
        self._given[draw.outcome] = first + self._pick(probabilities)
        self._draws.append((draw, self._phase))
        place, chance, _ = self.picks[-1]
        match draw.intervals:
            case Between(low, high):
                self.picks[-1] = Pick(place, float(self._scope.value(low)), float(self._scope.value(high)))
            case Perturbed(share):
                leeway = chance * self._scope.value(share)
                self.picks[-1] = Pick(place, chance - leeway, chance + leeway)

    def _after(self, statement: After) -> None:
        self._begin(self.settle() if statement.settles else self.results())
        if not self.ended and self._scope.value(statement.when):
            self.execute(statement.body)

    def _race(self, race: Race) -> None:
        winner = self._pick(np.array([self._scope.value(chance) for chance, _ in race.branches], dtype=float))
        if name := race.names[winner]:
            self._draws.append(name)
        self.execute(race.branches[winner][1])

    def _set(self, statement: Set) -> None:
        variable = statement.variable
        self._span = statement.span
        value = self._scope.value(statement.value)
        if variable in self._phase.values or variable in self._phase.read:
            raise Fault(self._cannot_set(statement))
        self._phase.values[variable] = float(value) if statement.value.real else int(value)
        self.set_at[variable] = statement.span

    def _cannot_set(self, statement: Set) -> Diagnostic:
        name, starting = self._program.variables[statement.variable].name, self._phase.state is None
        stem, bracket, index = name.partition("[")
        primed = name if starting else f"{stem}'{bracket}{index}"
        later = "" if starting else "to go on from the first result, move this to an `after { ... }` block; or "
        if statement.variable not in self._phase.values:
            hint = f"{later}set it before it is read, or read `{name}`, the value before the step"
            return Diagnostic("set-after-read", statement.span, f"`{primed}` is set after it has been read", hint)
        earlier = self.set_at[statement.variable]
        message = f"`{primed}` is set twice in {'`start`' if starting else 'one step'}"
        hint = f"{later}work out the value with `let` and set it once, or make the two cases exclude each other"
        notes = (f"it was first set on line {earlier.line}",) if earlier else ()
        return Diagnostic("set-twice", statement.span, message, hint, notes)


def obstacle_at(program: Program, scope: Scope) -> Region | None:
    return next((region for region in program.obstacles if scope.value(region.condition)), None)
