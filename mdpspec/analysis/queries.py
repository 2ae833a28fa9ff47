"""Answers the `value`, `q`, `best` and `expected` of a `property` or a `show`, for every state at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpspec.builder import compile_choices, compile_on_keys
from mdpspec.diagnostics import Diagnostic
from mdpspec.ir.expressions import Expr, Local, Number, Require
from mdpspec.ir.interval_analysis import ANY_REAL
from mdpspec.ir.operators import constant, make
from mdpspec.ir.program import Option, Query
from mdpspec.ir.substitution import substitute
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.result import Result
from mdpspec.results.solving import stages_of_model
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult, as_stored
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Flags, Floats, Offsets
from mdpspec.tensors.successors import spans

Given = Mapping[Local, np.ndarray | Number]
Evaluator = Callable[[Given, Offsets], tuple[list[np.ndarray], Flags]]

AMOUNT_ROUNDING = 1e-12  # the relative rounding error of the builder's sum over a step's outcomes
UNANSWERED = "unanswered"  # the code of the fault that is raised on reading a query that has no answer


class Stage(NamedTuple):
    """A result at one step. If the tensors have no horizon, `step` is None and `following` is the answer itself."""

    step: int | None
    result: Result

    @property
    def answer(self) -> Answer:
        return as_stored(self.result).answer

    @property
    def following(self) -> Answer:
        """The answer of the next step, from which this step's answer is backed up."""
        return self.answer if self.step is None else as_stored(self.result).at_step(self.step + 1).answer


def stages_of(result: StoredResult) -> Iterator[Stage]:
    """Yield the stages from the last step to the first, in one pass that keeps only two answers."""
    tensors, horizon = result.model.compiled.tensors, result.model.criterion.horizon
    if horizon is None:
        yield Stage(None, result)
        return
    assert tensors.final_value is not None
    following = replace(result.answer, values=tensors.final_value, errors=np.zeros(tensors.states))
    earlier = stages_of_model(result.model, result.options, result.given)
    for step in reversed(range(horizon)):
        answer = next(earlier) if step else result.answer
        options = replace(result.options, step=step)
        yield Stage(step, replace(result, options=options, rough=answer, answers_by_step={step + 1: following}))
        following = answer


def worth(answer: Answer) -> tuple[Floats, Floats]:
    """Return the figures that rank states, with their errors: the values or, under an average, the bias."""
    if answer.bias is None or answer.bias_errors is None:
        return answer.values, answer.errors
    return answer.bias, answer.bias_errors


def evaluator(model: BuiltModel, expressions: Sequence[Expr], inputs: Sequence[Local]) -> Evaluator:
    """Compile expressions to native code, and return a function that evaluates them in given states."""
    assert model.program
    if not expressions:
        return lambda given, ids: ([], np.zeros(len(ids), bool))
    compiled = compile_on_keys(model.program, expressions, model.states.time_expanded, inputs)
    return lambda given, ids: compiled(model.named(ids).table.keys, {local: given[local] for local in inputs})


def questions_of(model: BuiltModel, queries: Iterable[Query]) -> tuple[list[Question], dict[Expr, Expr], list[Local]]:
    """Prepare the queries for a model.

    Return their `Question`s, the expression to substitute for each query's result, and the inputs that an expression
    reads after that substitution.
    """
    assert model.program
    questions: list[Question] = []
    readings: dict[Expr, Expr] = {}
    inputs = [] if model.states.time_expanded else [model.program.step]
    for query in queries:
        questions.append(question := Question(model, query, readings, inputs))
        readings[query.result] = question.reading
        inputs = [*inputs, *question.inputs]
    return questions, readings, inputs


class Question:
    """One query, prepared for one model.

    `reading` is the expression that replaces the query's result in a claim. It evaluates the query's arguments again,
    so that their faults count only where the claim reaches the query. It faults with `UNANSWERED` where the query has
    no answer. `bounds` holds a lower and an upper bound on `reading`.
    """

    def __init__(self, model: BuiltModel, query: Query, readings: dict[Expr, Expr], inputs: Sequence[Local]) -> None:
        assert model.program
        self.model, self.query = model, query
        self.middle = replace(query.result)
        self.answered = Local(False, 0, 1, "answered")
        self.low, self.high = (Local(True, *ANY_REAL, end) for end in ("low", "high"))
        self.inputs = [self.middle, self.answered, *([] if query.kind == "best" else [self.low, self.high])]

        changes = [substitute(value, readings) for _, value in query.changes]
        options = [
            Option(
                substitute(each.weight, readings), each.action, tuple(substitute(a, readings) for a in each.arguments)
            )
            for each in query.action
        ]
        self._changes = evaluator(model, changes, inputs)
        self._choices = None
        if options:
            assert isinstance(model, StoredModel)
            self._choices = compile_choices(model.program, model.compiled, options, inputs)
        condition = make("and", False, [_evaluated(changes), *map(_evaluated_if_meant, options), self.answered])
        self.reading = self._only_if(condition, self.middle)
        if query.kind == "best":
            self.bounds = (self._only_if(self.answered, self.middle),) * 2
        else:
            self.bounds = (self._only_if(self.answered, self.low), self._only_if(self.answered, self.high))

    def _only_if(self, condition: Expr, value: Local) -> Expr:
        unanswered = Diagnostic(UNANSWERED, self.query.span, "this has no answer")
        return Require(value.real, value.low, value.high, condition, value, (), lambda: unanswered)

    def answer(self, stage: Stage, given: Given, ids: Offsets) -> dict[Local, np.ndarray]:
        """Answer the query in some states, and return a column for each of `inputs`.

        The state that the query refers to from each of them is stored in `self.targets`.
        """
        result = stage.result
        columns, faulted = self._changes(given, ids)
        self.targets = targets = np.where(faulted, -1, self._targets(columns, ids, result.step))
        asked = np.where(targets < 0, ids, targets)
        known = (targets >= 0) & ~np.isnan(result.values(asked))
        if self.query.term is not None:
            values, errors = _expected(as_stored(result), self.query.term, asked)
        elif self._choices is None:
            values, errors = result.bias(asked) or (result.values(asked), result.errors(asked))
        else:
            choices, faulted = self._choices(given, ids, targets)
            known &= ~faulted
            if self.query.kind == "best":
                best = (choices >= 0) & stage.answer.best[choices] if len(stage.answer.best) else choices >= 0
                return {self.middle: best.astype(np.int64), self.answered: known.astype(np.int64)}
            values, errors = np.full((2, len(ids)), np.nan)
            if result.step != self.model.horizon and (is_offered := choices >= 0).any():
                values[is_offered], errors[is_offered] = (
                    each[choices[is_offered]] for each in as_stored(result).all_q_values
                )
        known &= ~np.isnan(values) & np.isfinite(errors)
        values, errors = np.where(known, values, 0.0), np.where(known, errors, 0.0)
        ends = {self.low: values - errors, self.high: values + errors}
        return {self.middle: values, self.answered: known.astype(np.int64), **ends}

    def _targets(self, new: Sequence[np.ndarray], ids: Offsets, step: int) -> Offsets:
        if not new:
            return ids
        states = self.model.named(ids)
        changed = {variable: column for (variable, _), column in zip(self.query.changes, new, strict=True)}
        columns = [changed[place] if place in changed else states.column(place) for place in range(len(states.names))]
        return self.model.find(columns, states.table.column(0) if states.time_expanded else step)


def _expected(result: StoredResult, term: str, ids: Offsets) -> tuple[Floats, Floats]:
    """Return the amount of a named term in one step from each state, and its rounding error."""
    compiled = result.model.compiled
    first = compiled.tensors.graph.first
    counts = first[ids + 1] - first[ids]
    choices, owners = spans(first[ids], counts), np.repeat(np.arange(len(ids)), counts)
    amounts = result.step_weights[choices] * compiled.measures[term].reward[choices]
    sums, sizes = (np.bincount(owners, part, len(ids)).astype(float) for part in (amounts, np.abs(amounts)))
    return sums, AMOUNT_ROUNDING * sizes


def _evaluated(expressions: Iterable[Expr]) -> Expr:
    """Build a condition that evaluates all the expressions, and is true unless one of them faults."""
    either_way = [make("or", False, [make("eq", False, [each, each]), constant(1)]) for each in expressions]
    return make("and", False, either_way)


def _evaluated_if_meant(option: Option) -> Expr:
    return make("or", False, [make("eq", False, [option.weight, constant(0.0)]), _evaluated(option.arguments)])
