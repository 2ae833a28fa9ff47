"""Writes a resolved PRISM model and the questions about it as a spec."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from mdpspec.diagnostics import Diagnostic
from mdpspec.interop.prism.frontend.resolve import System, Variable
from mdpspec.interop.prism.frontend.typed_expressions import leaves
from mdpspec.interop.prism.translate.actions import Dynamics
from mdpspec.interop.prism.translate.expressions import Writer, call, new, word
from mdpspec.interop.prism.translate.initial_states import Start
from mdpspec.interop.prism.translate.monitors import MonitorUpdates
from mdpspec.interop.prism.translate.objectives import Claim, clock_of
from mdpspec.interop.prism.translate.pomdp import observing
from mdpspec.interop.prism.translate.questions import Question
from mdpspec.interop.prism.translate.rewards import Account, Payments
from mdpspec.interop.prism.translate.sides import declarations_of
from mdpspec.interop.prism.translate.synchronisation import Moves
from mdpspec.syntax.ast import expressions as e
from mdpspec.syntax.ast import spec
from mdpspec.syntax.ast.statements import Assign


class Translation:
    """Writes one spec. Its questions share at most one reward structure, and one that `needs_own_spec` is alone."""

    def __init__(self, system: System, moves: Moves, start: Start, questions: Mapping[str | None, Question]) -> None:
        self._system, self._moves, self._start, self._questions = system, moves, start, questions
        self._terms = system.scope.terms
        self._first = next(iter(questions.values()))
        self._write = Writer(system.scope.names, start.frozen | self._first.frozen)
        self._fixed = start.fixed | {each.variable.term: each.variable.low for each in self._first.monitors}
        goals = [question.goal for question in questions.values()]
        self._rewards = next((goal.rewards for goal in goals if goal.rewards), None)
        # PRISM's expected reward is +inf where the target may be missed, and so is a spec's cost.
        self._noun: Literal["cost", "reward"] = "cost" if any(g.rewards and g.target for g in goals) else "reward"

    def written(self, name: str) -> spec.Spec:
        write = self._write
        accounts = [Account(self._rewards, self._noun)] if self._rewards else []
        accounts += [Account(each.rewards, "measure", each.name) for each in self._first.measures]
        payments = Payments(self._system, accounts, write)
        updates = MonitorUpdates(self._system, self._first.monitors, write)
        states = [self._state(each, each.term in self._system.hidden) for each in self._system.variables]
        # A monitor may read hidden variables, so a policy must not see it.
        states += [self._state(each.variable, bool(self._system.hidden)) for each in self._first.monitors]
        first, steps = list(self._start_body()), Dynamics(self._system, self._moves, payments, updates, write)
        dynamics: Sequence[spec.Declaration]
        if self._system.hidden:
            flags, at_start, dynamics = observing(self._system, steps, write)
            states, first = states + flags, first + at_start
        else:
            dynamics = steps.declarations()
        start = new(spec.Start, body=tuple(first))
        is_chain = not self._system.has_intervals and not any(isinstance(each, spec.Action) for each in dynamics)
        rest: list[spec.Declaration] = [
            *declarations_of(self._first.goal.sides, self._system, self._moves, write),
            *dynamics,
            *updates.rules(),
            *self._terminals(),
            *payments.of_states(),
        ]
        rest += [self._objective(key, question, is_chain) for key, question in self._questions.items()]
        rest += self._claims()
        write.require_defined()
        return new(spec.Spec, name=name, declarations=(*write.params, *states, start, *write.lets, *rest))

    def _state(self, variable: Variable, is_hidden: bool) -> spec.State:
        return new(spec.State, name=word(variable.term.detail), domain=self._domain(variable), hidden=is_hidden)

    def _domain(self, variable: Variable) -> e.Expression:
        if variable.term.type == "bool":
            return new(e.Booleans)
        return new(e.Range, low=self._write(variable.low), high=self._write(variable.high))

    def _start_body(self) -> Iterator[Assign]:
        terms, write, start = self._terms, self._write, self._start
        for term, value in self._fixed.items():
            yield new(Assign, kind="set", target=write(term), value=write(value))
        truths = terms.make("list", "bool", (terms.false, terms.true))
        for variable in start.free:
            values = write(truths) if variable.term.type == "bool" else self._domain(variable)
            yield new(Assign, kind="draw", target=write(variable.term), value=call("uniform", values))
        for names, rows in start.listed.items():
            values = write(terms.make("list", "int", map(terms.together, rows)))
            yield new(Assign, kind="draw", target=write(terms.together(names)), value=call("uniform", values))

    def _terminals(self) -> Iterator[spec.Terminal]:
        if stop := self._first.goal.stop:
            yield new(spec.Terminal, condition=self._write(stop))

    def _objective(self, name: str | None, question: Question, is_chain: bool) -> spec.Objective:
        goal = question.goal
        clauses = {
            "until" if goal.rewards else "reach": goal.target,
            "avoid": goal.avoid,
            "horizon": goal.horizon,
            "discount": goal.discount,
        }
        return new(
            spec.Objective,
            name=word(name) if name else None,
            sense="expect" if is_chain else "maximize" if goal.maximize else "minimize",
            noun=self._noun if goal.rewards else "probability",
            average=goal.average,
            subject_to=tuple(self._condition(each.name, each.bound) for each in question.measures if each.bound),
            **{clause: self._write(term) for clause, term in clauses.items() if term},
        )

    def _condition(self, measure: str, bound: Claim) -> e.Expression:
        sides = (new(e.Name, name=measure), self._write(bound.level))
        return new(e.Comparison, operators=(bound.relation,), operands=sides)

    def _claims(self) -> Iterator[spec.Property]:
        terms, claim, goal = self._terms, self._first.claim, self._first.goal
        if claim is None or goal.average or self._system.hidden:
            return
        first = {variable: terms.value(value) for variable, value in self._fixed.items()}
        known = {variable: value for variable, value in first.items() if value is not None}
        known[clock_of(self._system)] = 0
        if any(terms.value(each, known) for each in (goal.target, goal.avoid, goal.stop) if each):
            message = "the spec gives the number alone, since its start is terminal, where no property is checked"
            self._system.warnings.append(Diagnostic("prism-threshold", None, message, level="warning"))
            return
        at_start = [terms.comparison("==", variable, value) for variable, value in self._fixed.items()]
        if goal.horizon and not self._system.has_time:
            at_start.append(terms.comparison("==", clock_of(self._system), terms.literal(0)))
        elif self._system.has_time and clock_of(self._system) in leaves(goal.terms, "variable"):
            at_start.append(terms.comparison("<=", clock_of(self._system), terms.literal(0)))
        holds = new(e.Comparison, operators=(claim.relation,), operands=(call("value"), self._write(claim.level)))
        name = word(self._system.scope.names.claim("threshold"))
        yield new(spec.Property, name=name, claim=holds, when=self._write(terms.every(at_start)))
