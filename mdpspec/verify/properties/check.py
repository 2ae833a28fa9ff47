"""Checks a spec's own `property` in every state, and at every step of a horizon."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mdpspec.analysis.queries import UNANSWERED, Question, Stage, evaluator, questions_of
from mdpspec.diagnostics import Span
from mdpspec.ir.expressions import Apply, Expr, Local, Number
from mdpspec.ir.interpreter.expressions import Scope
from mdpspec.ir.interval_extension import Ends, enclose
from mdpspec.ir.operators import Fault, constant, make
from mdpspec.ir.substitution import substitute
from mdpspec.tensors.graph import Flags
from mdpspec.tensors.names import show_state
from mdpspec.verify.findings import Coverage, Failure
from mdpspec.verify.subject import Subject, first, shown

_SIGNS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_MOST_TOLD = 8  # queries that a failure shows


def property_holds(name: str, subject: Subject) -> Coverage:
    claim, coverage, failure = _Claim(subject, name), Coverage(), None
    policies = dict.fromkeys(question.query.policy for question in claim.questions) | {None: None}
    solutions = [subject.under(policy) for policy in policies]
    for stages in zip(*map(subject.stages, solutions), strict=True):
        # Steps come last to first, and the first that fails is the one to show.
        failure = claim.check(dict(zip(policies, stages, strict=True)), coverage) or failure
    if failure:
        raise failure
    return coverage


class _Claim:
    """The claim is evaluated twice: on the reported values, for its faults; and on their bounds, for its truth."""

    def __init__(self, subject: Subject, name: str) -> None:
        self.subject, declared = subject, subject.program.properties[name]
        model = subject.model.built
        self.questions, readings, inputs = questions_of(model, declared.queries)
        bounds: dict[Expr, Ends] = {question.query.result: Ends(*question.bounds) for question in self.questions}

        self.claim = substitute(declared.claim, readings)
        self.whole = _unless(substitute(declared.when, readings), self.claim)
        when, claim = enclose(declared.when, bounds), enclose(declared.claim, bounds)
        self._on_values = evaluator(model, [self.whole], inputs)
        self._on_bounds = evaluator(model, [when.low, when.high, _unless(when.high, claim.high)], inputs)

    def check(self, stages: dict[str | None, Stage], coverage: Coverage) -> Failure | None:
        stage = stages[None]
        given: dict[Local, np.ndarray | Number] = {self.subject.program.step: stage.step or 0}
        ids = np.arange(self.subject.tensors.states)
        for question in self.questions:
            given.update(question.answer(stages[question.query.policy], given, ids))
        live = self.subject.reference.acting & ~np.isnan(stage.answer.values) & self.subject.decides
        unanswered = live & self._on_values(given, ids)[1]
        columns, unbounded = self._on_bounds(given, ids)
        applies, may_apply, may_hold = (column != 0 for column in columns)

        judged = live & ~unanswered & ~unbounded
        checked = judged & may_apply & (applies | may_hold)
        coverage.states += int(checked.sum())
        skipped = live & ~checked & (unanswered | unbounded | may_apply)
        lacking = np.any([given[question.answered] == 0 for question in self.questions], axis=0)
        coverage.skip("states where it names a state or action that is not in the model", np.sum(skipped & lacking))
        coverage.skip("states where the error bounds leave it open", np.sum(skipped & ~lacking))

        false = first(judged & applies & ~may_hold)
        for index in np.flatnonzero(self._suspects(given, unanswered)[:false]).tolist():
            if failure := _Witness(self, stages, given, index).fault():
                return failure
        return None if false is None else _Witness(self, stages, given, false).refutation()

    def _suspects(self, given: dict[Local, np.ndarray | Number], faulted: Flags) -> Flags:
        """The states that fault even if every query is taken to have an answer."""
        if not faulted.any():
            return faulted
        answered = {question.answered: np.ones(len(faulted), np.int64) for question in self.questions}
        values = {
            question.middle: np.where(given[question.answered], given[question.middle], 1)
            for question in self.questions
        }
        return faulted & self._on_values({**given, **answered, **values}, np.arange(len(faulted)))[1]


def _unless(condition: Expr, claim: Expr) -> Expr:
    return make("if", False, [condition, claim, constant(1)])


class _Row(dict[Local, Number]):
    """One state's inputs. It holds only those that were read."""

    def __init__(self, given: dict[Local, np.ndarray | Number], index: int) -> None:
        self._given, self._index = given, index

    def __missing__(self, local: Local) -> Number:
        column = self._given[local]
        self[local] = column[self._index].item() if isinstance(column, np.ndarray) else column
        return self[local]


@dataclass
class _Witness:
    """Replays one state in the interpreter, to tell what happened there."""

    claim: _Claim
    stages: dict[str | None, Stage]
    given: dict[Local, np.ndarray | Number]
    index: int

    def __post_init__(self) -> None:
        self.subject, self.row = self.claim.subject, _Row(self.given, self.index)
        state, step = self.subject.state(self.index)
        if self.subject.compiled.time_expanded:
            self.row[self.subject.program.step] = step
        self.scope = Scope(state, self.row)

    def fault(self) -> Failure | None:
        try:
            self.scope.value(self.claim.whole)
        except Fault as fault:
            if fault.diagnostic.code != UNANSWERED:
                return self._failure(f"it cannot be evaluated: {fault.diagnostic.message}")
        return None

    def refutation(self) -> Failure:
        self.scope.value(self.claim.whole)
        return self._failure("it is false", *self._sides(self.claim.claim, holds=True))

    def _failure(self, message: str, *notes: str) -> Failure:
        read = [question for question in self.claim.questions if question.middle in self.row]
        told = list(dict.fromkeys(map(self._tell, read)))[-_MOST_TOLD:]
        return Failure(message, self.index, self.stages[None].step, *notes, *told)

    def _sides(self, condition: Expr, holds: bool) -> Iterator[str]:
        """The comparisons that keep a condition from being as it should."""
        if not isinstance(condition, Apply) or bool(self.scope.value(condition)) == holds:
            return
        if condition.operator in _SIGNS:
            left, right = (shown(self.scope.value(side)) for side in condition.operands)
            yield f"{left} {_SIGNS[condition.operator]} {right} is {'false' if holds else 'true'}"
        elif condition.operator == "not":
            yield from self._sides(condition.operands[0], not holds)
        elif condition.operator in ("and", "or"):
            for operand in condition.operands:
                yield from self._sides(operand, holds)
                if bool(self.scope.value(operand)) == (condition.operator == "or"):
                    break

    def _tell(self, question: Question) -> str:
        query, target, value = question.query, int(question.targets[self.index]), self.row[question.middle]
        where = f" at {show_state(self.subject.model.states.state(target))}" if query.changes else ""
        head = f"`{self._text(query.span) or query.kind}`{where}"
        if query.kind != "best":
            error = (self.row[question.high] - self.row[question.low]) / 2 if np.isfinite(value) else 0.0
            return f"{head} is {shown(value, error)}"
        choice = self.stages[None].answer.policy[target]
        instead = f"{self.subject.label(choice)} is best" if choice >= 0 else "the state is terminal"
        return f"{head} is true" if value else f"{head} is false: {instead}"

    def _text(self, span: Span | None) -> str:
        if span is None or span.line != span.end_line:
            return ""
        return self.subject.model.source.lines[span.line - 1][span.column - 1 : span.end_column - 1]
