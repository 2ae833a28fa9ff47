"""If-conversion: runs a body's statements on symbolic terms, taking every branch and merging the results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, assert_never, cast

from mdpspec.builder.symbolic.lower_expressions import FAULT, ExpressionLowering
from mdpspec.builder.symbolic.named_draws import named_draw
from mdpspec.builder.symbolic.step import DrawLoop, Event, RewardTerm
from mdpspec.builder.symbolic.term import Term
from mdpspec.diagnostics import Span
from mdpspec.ir.expressions import Const, Expr, Number
from mdpspec.ir.statements import (
    After,
    Between,
    Draw,
    End,
    Evaluate,
    Even,
    If,
    Let,
    Listed,
    Named,
    Pay,
    Perturbed,
    Race,
    Set,
    Statement,
    Stored,
)

_TYPICAL_OUTCOMES = 32  # the assumed size of a distribution whose arguments are not known yet
_SWITCH = 6  # with this many branches on one number, the result is looked up by index and not by tests


class _Cell(NamedTuple):
    """The current state of a primed variable, on the branch that is being run."""

    value: Term
    was_set: Term
    was_read: Term


@dataclass(frozen=True)
class _Alternative:
    taken: Term
    count: Term
    probability: Term
    outcomes: int
    most: int
    ends: tuple[Term, Term] | None = None


class SymbolicExecution:
    def __init__(self, lowering: ExpressionLowering, sign: int, first_draw: int = 0) -> None:
        """Begin an execution. `sign` is what a reward counts for: 1, or -1 under costs, or 0 under a probability."""
        self.lowering = lowering
        self.terms = lowering.terms
        self._sign = sign
        self._first_draw = first_draw
        self.changed: dict[int, _Cell] = {}
        self.endings: list[tuple[Span | None, Term]] = []
        self.faults: list[Term] = []
        self.payments: list[RewardTerm] = []
        self.probes: list[tuple[Event, Term]] = []
        self.conditional_payments: list[tuple[Pay, Term]] = []  # each watched payment, and when it is paid
        self._alternatives: list[list[_Alternative]] = []
        self._draws_made = 0
        self._undo: dict[int, _Cell] = {}

    @property
    def ended(self) -> Term:
        return self.terms.any(path for _, path in self.endings)

    def begin_phase(self, values: Sequence[Term]) -> None:
        """Begin a new phase, which treats `values` as the current state."""
        self.lowering = self.lowering.at(values)
        self.changed = {}
        self._undo = {}

    def fork(self, ended: Term) -> SymbolicExecution:
        """Return a fresh execution of this phase, for a part of the step that has draws and results of its own."""
        self.lowering.restart()
        fork = SymbolicExecution(self.lowering, self._sign, self._first_draw + self._draws_made)
        fork.endings.append((None, ended))
        return fork

    def cell(self, variable: int) -> _Cell:
        return self.changed.get(variable) or _Cell(self.lowering.current[variable], self.terms.false, self.terms.false)

    def draws(self) -> tuple[DrawLoop, ...]:
        terms, draws = self.terms, []
        for number, alternatives in enumerate(self._alternatives):
            count, probability = terms.int_one, terms.one
            for each in alternatives:
                count = terms.select(each.taken, each.count, count)
                probability = terms.select(each.taken, each.probability, probability)
            outcomes = max(each.outcomes for each in alternatives)
            most = max(each.most for each in alternatives)
            ends = self._joined_ends(alternatives) if any(each.ends for each in alternatives) else None
            draws.append(DrawLoop(self._place(number), count, probability, outcomes, most, ends))
        return tuple(draws)

    def _joined_ends(self, alternatives: Sequence[_Alternative]) -> tuple[Term, Term]:
        low = high = self.terms.one
        for each in alternatives:
            own_low, own_high = each.ends or (each.probability, each.probability)
            low, high = self.terms.select(each.taken, own_low, low), self.terms.select(each.taken, own_high, high)
        return low, high

    def run(self, body: Sequence[Statement], path: Term) -> None:
        terms = self.terms
        for statement in body:
            match statement:
                case Set():
                    value = self.value(statement.value, path)
                    cell = self.cell(statement.variable)
                    self.fault(path, cell.was_set)
                    self.fault(path, cell.was_read)
                    self._update(statement.variable, _Cell(value, terms.true, cell.was_read))
                case If():
                    self._branch(statement, path)
                case Draw():
                    self._draw(statement, path)
                case Pay():
                    self.pay(statement, path)
                case Evaluate():
                    self.value(statement.value, path)
                case End():
                    self.endings.append((statement.span, path))
                case Let():
                    value = self.value(statement.value, path)
                    self.lowering.let(statement.local, terms.select(path, value, terms.zero_like(value.real)))
                case After() | Race():
                    raise AssertionError("phases and races stand only at the top level of a step")
                case _:
                    assert_never(statement)

    def run_where(self, condition: Term, body: Sequence[Statement]) -> None:
        """Run a body only where `condition` holds. This must be called at the top level of a step."""
        if condition is not self.terms.false:
            self._join([(condition, self._run_aside(body, condition)), (self.terms.negate(condition), {})], _Switch())

    def fault(self, path: Term, cause: Term) -> None:
        if cause is not self.terms.false and (fault := self.terms.all([path, cause])) is not self.terms.false:
            self.faults.append(fault)

    def value(self, expression: Expr, path: Term, lowering: ExpressionLowering | None = None) -> Term:
        value, effects, _ = (lowering or self.lowering).lower(expression)
        for effect, cause in effects.items():
            if effect == FAULT:
                self.fault(path, cause)
            elif (cell := self.cell(effect)).was_set is not self.terms.true:
                was_read = self.terms.any([cell.was_read, self.terms.all([path, cause])])
                self._update(effect, cell._replace(was_read=was_read))
        return value

    def pay(self, pay: Pay, path: Term, lowering: ExpressionLowering | None = None, watched: bool = True) -> None:
        terms = self.terms
        if not self._sign and pay.name is None:
            return
        paid = terms.all([path, self.value(pay.when, path, lowering)]) if pay.when else path
        amount = self.value(pay.amount, paid, lowering)
        self.payments.append(RewardTerm(terms.select(paid, amount, terms.zero), pay.sign * self._sign, pay.name))
        if watched and pay.sign and not isinstance(pay.when, Const):
            is_switch = amount.op == "select" or (amount.op == "real" and amount.bounds == (0, 1))
            nonzero = terms.negate(terms.equal(amount, terms.zero)) if is_switch else terms.true
            self.probes.append((("paid", pay.span), terms.all([paid, nonzero])))
            self.conditional_payments.append((pay, paid))

    def _update(self, variable: int, cell: _Cell) -> None:
        before = self.cell(variable)
        self._undo.setdefault(variable, before)
        self.changed[variable] = cell
        if cell.value is not before.value:
            self.lowering.prime(variable, cell.value)

    def _run_aside(self, body: Sequence[Statement], path: Term) -> dict[int, _Cell]:
        """Run one branch, undo its changes to the primed variables, and return those changes."""
        outer, self._undo = self._undo, {}
        self.run(body, path)
        changes = {variable: self.changed[variable] for variable in self._undo}
        for variable, before in self._undo.items():
            self.changed[variable] = before
            self.lowering.prime(variable, before.value)
        self._undo = outer
        return changes

    def _branch(self, statement: If, path: Term) -> None:
        terms, draws_before, most_draws = self.terms, self._draws_made, self._draws_made
        arms: list[tuple[Term, dict[int, _Cell]]] = []
        switch, reached = _Switch(), terms.true
        for test, body in (*statement.branches, (None, statement.otherwise)):
            if reached is terms.false:
                break
            condition = terms.true if test is None else self.value(test, terms.all([path, reached]))
            taken = condition if test and switch.extend(condition) else terms.all([reached, condition])
            reached = terms.false if switch.is_complete else terms.all([reached, terms.negate(condition)])
            if taken is not terms.false:
                self._draws_made = draws_before
                arms.append((taken, self._run_aside(body, terms.all([path, taken]))))
                most_draws = max(most_draws, self._draws_made)
        self._draws_made = most_draws
        self._join(arms, switch)

    def _join(self, arms: list[tuple[Term, dict[int, _Cell]]], switch: _Switch) -> None:
        """Merge the changes that the arms of a conditional make. Exactly one arm must be taken."""
        terms = self.terms
        changers: dict[int, list[tuple[Term, _Cell]]] = {}
        for taken, changes in arms:
            for variable, cell in changes.items():
                changers.setdefault(variable, []).append((taken, cell))
        for variable, cells in changers.items():
            everywhere = len(cells) == len(arms)
            value, was_set, _ = cells[-1][1] if everywhere else self.cell(variable)
            options = [cell.value for _, cell in cells]
            is_table = len(cells) >= _SWITCH or all(option.is_constant for option in options)
            if everywhere and is_table and switch.subject and switch.is_in_order(len(arms)):
                value = terms.pick(switch.subject, options)
            else:
                for taken, cell in cells:
                    value = terms.select(taken, cell.value, value)
            for taken, cell in cells:
                was_set = terms.select(taken, cell.was_set, was_set)
            self._update(variable, _Cell(value, was_set, terms.any(cell.was_read for _, cell in cells)))

    def _place(self, number: int) -> Term:
        return self.terms.leaf(("outcome", self._first_draw + number), (0, 2**62))

    def _draw(self, draw: Draw, path: Term) -> None:
        terms, law, place = self.terms, draw.law, self._place(self._draws_made)
        match law:
            case Listed():
                count = terms.constant(len(law.probabilities))
                outcome = self._below(place, count)
                probability = terms.pick(outcome, [self.value(each, path) for each in law.probabilities])
            case Stored():
                count = terms.extreme("max", [self.value(law.count, path), terms.int_one])
                outcome = self._below(place, count)
                probability = terms.load(law.column, terms.sum([(1, self.value(law.start, path)), (1, outcome)]))
            case Even():
                count = terms.extreme("max", [self.value(law.count, path), terms.int_one])
                outcome = self._below(place, count)
                probability = terms.operator("div", (terms.one, terms.to_real(count)), True)
            case Named():
                arguments = [self.value(argument, path) for argument in law.arguments]
                host_calls = self.lowering.arithmetic.host_calls
                count, outcome, probability, illegal = named_draw(terms, host_calls, law.name, arguments, place, path)
                self.fault(path, illegal)
            case _:
                assert_never(law)
        self.lowering.let(draw.outcome, terms.clamp(outcome, draw.outcome.low, draw.outcome.high))
        most = int(count.high)
        if isinstance(law, Named):
            most = min(most, int(draw.outcome.high - draw.outcome.low) + 1)
        expected = min(most, _TYPICAL_OUTCOMES) if count.op == "peek" else most
        self._add_draw(_Alternative(path, count, probability, expected, most, self._ends(draw, probability, path)))

    def _ends(self, draw: Draw, probability: Term, path: Term) -> tuple[Term, Term] | None:
        terms, intervals = self.terms, draw.intervals
        match intervals:
            case None:
                return None
            case Between():
                return self.value(intervals.low, path), self.value(intervals.high, path)
            case Perturbed():
                share = self.value(intervals.share, path)
                low, high = (
                    terms.times(probability, terms.operator(op, (terms.one, share), True)) for op in ("sub", "add")
                )
                return low, high
            case _:
                assert_never(intervals)

    def bernoulli(self, chance: Term) -> Term:
        """Add a draw that is 1 with probability `chance` and otherwise 0, and return its outcome."""
        terms, two = self.terms, self.terms.constant(2)
        outcome = self._below(self._place(self._draws_made), two)
        probability = terms.select(outcome, chance, terms.operator("sub", (terms.one, chance), True))
        self._add_draw(_Alternative(terms.true, two, probability, 2, 2))
        return outcome

    def _add_draw(self, alternative: _Alternative) -> None:
        if self._draws_made == len(self._alternatives):
            self._alternatives.append([])
        self._alternatives[self._draws_made].append(alternative)
        self._draws_made += 1

    def _below(self, place: Term, count: Term) -> Term:
        return self.terms.clamp(place, 0, max(count.high - 1, 0))


class _Switch:
    """Notices conditions that compare one number with different constants, as those of `chance` do."""

    def __init__(self) -> None:
        self.subject: Term | None = None
        self._cases: dict[Number, None] = {}
        self._intact = True

    def extend(self, condition: Term) -> bool:
        """Add a condition, and tell whether all the conditions so far are known to be mutually exclusive."""
        subject, case = condition, cast("Number", 1)
        if condition.op == "eq" and condition.parts[1].is_constant:
            subject, case = condition.parts[0], condition.parts[1].value
        elif condition.op == "not":
            subject, case = condition.parts[0], 0
        self._intact &= self.subject in (None, subject) and not subject.real and case not in self._cases
        self._intact &= not condition.is_constant
        self.subject, self._cases[case] = subject, None
        return self._intact

    @property
    def is_complete(self) -> bool:
        return self._intact and self.subject is not None and len(self._cases) == self.subject.size

    def is_in_order(self, arms: int) -> bool:
        """Tell whether arm `i` is taken for the value `i`, for every arm."""
        in_order = self._intact and list(self._cases) == list(range(len(self._cases)))
        return in_order and self.subject is not None and self.subject.bounds == (0, arms - 1)
