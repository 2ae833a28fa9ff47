"""Runs a whole step on terms: its phases, the state that they lead to, and the race of events at its end."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

import numpy as np

from mdpspec.builder.symbolic import real_domains
from mdpspec.builder.symbolic.if_conversion import SymbolicExecution
from mdpspec.builder.symbolic.lower_expressions import ExpressionLowering
from mdpspec.builder.symbolic.reward_structures import named_totals
from mdpspec.builder.symbolic.state_encoding import StateKeys
from mdpspec.builder.symbolic.step import Branch, Results, RewardTerm, Step
from mdpspec.builder.symbolic.term import Term
from mdpspec.builder.symbolic.units import in_units
from mdpspec.ir.expressions import Const, Next
from mdpspec.ir.program import Program, Tally
from mdpspec.ir.statements import After, Pay, Race, Statement
from mdpspec.ir.traversal import inputs_of


class StepExecution:
    """The symbolic execution of one step, or of `start`.

    A variable's *code* is what the state's key holds for it: its value or, for a real, its place in its domain.
    """

    def __init__(self, program: Program, keys: StateKeys, execution: SymbolicExecution, watched: set[int]) -> None:
        """Begin a step. A warning is given if an obstacle undoes a change to one of the `watched` variables."""
        self._program = program
        self._keys = keys
        self._terms = keys.terms
        self._execution = execution
        self._watched = watched
        self._before = execution.lowering
        self._clock = keys.leaves[: program.time_expanded]
        self._settled = list(self._before.current)  # the values that an obstacle restores
        self._codes = keys.leaves[program.time_expanded :]  # the codes of those values
        self._unsettled: dict[int, None] = {}  # the variables that earlier phases have set since the last `_settle`

    def start(self, body: Sequence[Statement]) -> Step:
        terms, execution = self._terms, self._execution
        execution.run(body, terms.true)
        values = list(execution.lowering.primed)
        for variable, value in enumerate(values):
            inside, self._codes[variable], values[variable] = self._land(variable, value, terms.true)
            execution.fault(terms.true, terms.negate(terms.all([execution.cell(variable).was_set, inside])))
        execution.fault(terms.true, self.meet_obstacles(self._before.at(values), terms.true, paying=False))
        targets = (*(terms.int_zero for _ in self._clock), *self._codes)
        return Step(execution.draws(), Results(targets, faults=tuple(execution.faults)))

    def step(self, body: Sequence[Statement]) -> Step:
        terms, execution = self._terms, self._execution
        for statement in body:
            if not isinstance(statement, After):
                execution.run([statement], terms.true)
                continue
            self._unsettled |= dict.fromkeys(execution.changed)
            execution.begin_phase(self._settle() if statement.settles else list(execution.lowering.primed))
            going_on = terms.negate(execution.ended)
            path = terms.all([going_on, execution.value(statement.when, going_on)])
            if len(statement.body) == 1 and isinstance(race := statement.body[0], Race):
                return self._race(race, path)
            execution.run_where(path, statement.body)
        return self._finish()

    def meet_obstacles(self, there: ExpressionLowering, path: Term, paying: bool) -> Term:
        terms, hits = self._terms, []
        for obstacle in self._program.obstacles:
            condition = self._execution.value(obstacle.condition, path, there)
            hits.append(terms.all([path, condition]))
            if paying and obstacle.pay:
                self._execution.pay(obstacle.pay, hits[-1], there, watched=False)
            path = terms.all([path, terms.negate(condition)])
        return terms.any(hits)

    def _race(self, race: Race, path: Term) -> Step:
        """Run a race. Each branch becomes a step of its own, so that the code's size is linear in their number."""
        terms, execution = self._terms, self._execution
        chances = [terms.select(path, execution.value(chance, path), terms.zero) for chance, _ in race.branches]
        branches = [
            Branch(chance, self._fork(body, terms.false))
            for chance, (_, body) in zip(chances, race.branches, strict=True)
            if chance is not terms.zero
        ]
        if path is not terms.true:
            branches.append(Branch(terms.to_real(terms.negate(path)), self._fork((), execution.ended)))
        return Step(execution.draws(), self._results(), tuple(branches))

    def _fork(self, body: Sequence[Statement], ended: Term) -> Step:
        fork = copy(self)
        fork._execution = self._execution.fork(ended)
        fork._unsettled = dict(self._unsettled)
        fork._execution.run(body, self._terms.true)
        return fork._finish()

    def _finish(self) -> Step:
        """Apply what follows the body: domains, obstacles and the declared rewards."""
        terms, execution, program = self._terms, self._execution, self._program
        reached, ended = self._settle(), execution.ended
        if program.payments:
            self._before.prime_all(reached)
            for pay in program.payments:
                execution.pay(pay, terms.true, self._before)
        self._watch_arrivals(reached)
        if program.tally:
            ended = self._tally(program.tally, ended)
        if program.objective.is_safety:
            execution.payments.append(RewardTerm(terms.to_real(ended), 1, None))  # an ended episode is safe for ever
        targets = (*(terms.plus(step, 1) for step in self._clock), *self._codes)
        return Step(execution.draws(), self._results(targets, None if ended is terms.false else ended))

    def _tally(self, tally: Tally, ended: Term) -> Term:
        """Count the step's reward in the tally's variable. Return a term for whether the step still ends."""
        terms, execution = self._terms, self._execution
        before = self._before.at(self._before.current)
        [reward] = named_totals(terms, [None], execution.payments)
        before.bind(tally.reward, reward)
        before.bind(tally.units, in_units(terms, reward, tally.count.unit))
        value = execution.value(tally.value, terms.true, before)
        for pay in tally.payments:
            execution.pay(pay, terms.true, before, watched=False)
        if tally.ended is not None:
            pairs = zip(self._keys.leaves[len(self._clock) :], self._codes, strict=True)
            self._codes = [terms.select(ended, old, new) for old, new in pairs]
            self._codes[tally.ended], ended = ended, terms.false
        _, self._codes[tally.variable], _ = self._land(tally.variable, value, terms.true)
        return ended

    def _results(self, targets: tuple[Term, ...] = (), ended: Term | None = None) -> Results:
        execution = self._execution
        return Results(targets, ended, tuple(execution.payments), tuple(execution.faults), tuple(execution.probes))

    def _settle(self) -> list[Term]:
        """Apply the domains, grids and obstacles to the primed variables, and return the resulting values.

        A step that reaches `end` skips all three.
        """
        terms, execution, outside = self._terms, self._execution, self._program.outside
        results = execution.lowering.primed
        going_on = terms.negate(execution.ended)
        values, codes, escapes = list(results), list(self._codes), {}
        for variable in sorted({*self._unsettled, *execution.changed}):
            inside, codes[variable], landed = self._land(variable, results[variable], going_on)
            escapes[variable] = terms.all([going_on, terms.negate(inside)])
            values[variable] = terms.select(going_on, landed, results[variable])
        self._unsettled = {}

        blocked = terms.any(escapes.values()) if outside else terms.false
        if not outside:
            for escape in escapes.values():
                execution.fault(terms.true, escape)
        elif outside.pay:
            execution.pay(outside.pay, blocked, execution.lowering.at(results), watched=False)
        there = execution.lowering.at(values)
        if escapes:
            path = terms.all([going_on, terms.negate(blocked)])
            blocked = terms.any([blocked, self.meet_obstacles(there, path, paying=True)])
        self._watch(there, escapes, blocked)

        values = list(values)
        for variable in escapes:
            values[variable] = terms.select(blocked, self._settled[variable], values[variable])
            codes[variable] = terms.select(blocked, self._codes[variable], codes[variable])
        self._settled, self._codes = values, codes
        return values

    def _land(self, place: int, value: Term, path: Term) -> tuple[Term, Term, Term]:
        """Return terms for whether a value lies in its variable's domain, for its code and for the resulting value."""
        terms, variable = self._terms, self._program.variables[place]
        if variable.kind != "real":
            return self._keys.contains(len(self._clock) + place, value), _given(path, value), value
        if variable.exact:
            inside, kept = real_domains.keep(terms, variable, _given(path, value))
            return inside, terms.bits(kept), kept
        if variable.gridded:
            inside, code, weight = real_domains.split(terms, variable, _given(path, value))
            if weight is not terms.zero:
                code = terms.sum([(1, code), (1, self._execution.bernoulli(weight))])
        else:
            rank = real_domains.snap(terms, variable, _given(path, value))
            inside, code = terms.at_most(terms.int_zero, rank), terms.load(np.argsort(variable.domain), rank)
        code = terms.clamp(code, 0, variable.size - 1)
        return inside, code, self._keys.decoded(len(self._clock) + place, code)

    def _watch(self, there: ExpressionLowering, escapes: dict[int, Term], blocked: Term) -> None:
        """Add the probes for the warnings about obstacles and `end`."""
        terms, execution, goal = self._terms, self._execution, self._program.objective.goal
        for variable in escapes.keys() & self._watched if blocked is not terms.false else ():
            moved = terms.negate(terms.equal(there.current[variable], self._settled[variable]))
            undone = terms.all([blocked, moved, terms.negate(escapes[variable])])
            execution.probes += [(("escaped", variable), escapes[variable]), (("undone", variable), undone)]
        written = [(span, ended) for span, ended in execution.endings if span]
        if goal and written:
            reached, fault = there.checked(goal)
            for span, ended in written:
                execution.probes.append((("ended at goal", span), terms.all([ended, reached, terms.negate(fault)])))

    def _watch_arrivals(self, reached: Sequence[Term]) -> None:
        """Add the probes that show whether a reward for arriving somewhere ever differs from a terminal's."""
        terms, execution = self._terms, self._execution
        for terminal in self._program.terminals:
            for pay, paid in execution.conditional_payments:
                if terminal.pay and _may_repeat(pay, terminal.pay):
                    arrives, _ = self._before.at(reached).checked(terminal.condition)
                    execution.probes.append(
                        (("paid apart", (pay.span, terminal.span)), terms.negate(terms.equal(paid, arrives)))
                    )


def _may_repeat(pay: Pay, at_terminal: Pay) -> bool:
    """Tell whether two payments are constants of the same sign and name, and the first depends on the next state."""
    amount, other = pay.amount, at_terminal.amount
    if not (pay.when and isinstance(amount, Const) and isinstance(other, Const)):
        return False
    is_alike = pay.sign * amount.value * at_terminal.sign * other.value > 0 and pay.name == at_terminal.name
    return is_alike and Next in map(type, inputs_of([pay.when]))


def _given(condition: Term, value: Term) -> Term:
    """Simplify `value` on the assumption that `condition` holds.

    For example, the old state then need not stay live just for the case of `end`.
    """
    while value.op == "select":
        test, then, otherwise = value.parts
        if test is condition:
            value = then
        elif (test.op, test.parts) == ("not", (condition,)) or (condition.op, condition.parts) == ("not", (test,)):
            value = otherwise
        else:
            break
    return value
