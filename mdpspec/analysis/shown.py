"""Works out a spec's `show` in every state."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mdpspec.analysis.queries import Given, Stage, evaluator, questions_of
from mdpspec.diagnostics import SpecError
from mdpspec.ir.expressions import Expr, Local, Number
from mdpspec.ir.interpreter.expressions import value_of
from mdpspec.ir.interval_extension import Ends, enclose
from mdpspec.ir.operators import Fault, constant, make
from mdpspec.ir.program import Shown
from mdpspec.ir.substitution import substitute
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.result import Result
from mdpspec.tensors.graph import Flags, Floats, Offsets
from mdpspec.tensors.names import Kind, show_state

# Gives the result of a named policy at the step in question or, for None, the result that is being reported.
Under = Callable[[str | None], Result]


@dataclass(frozen=True, eq=False)
class Figures:
    """The values of a `show`. Each array has an entry for each state that was asked about."""

    kind: Kind
    values: np.ndarray  # Booleans and symbols are stored as integers
    empty: Flags
    errors: Floats  # the error that follows from the bounds on the values; `inf` where that is unknown


class Derivation:
    """One `show`, compiled once for all the steps of a model."""

    def __init__(self, model: BuiltModel, shown: Shown) -> None:
        self._model, self._shown = model, shown
        self._questions, readings, inputs = questions_of(model, shown.queries)
        when = substitute(shown.when, readings)
        self._value = _only(when, substitute(shown.value, readings))
        self._on_values = evaluator(model, [when, self._value], inputs)
        self._on_bounds = None
        if shown.queries and shown.kind == "real":
            ends = enclose(shown.value, {q.query.result: Ends(*q.bounds) for q in self._questions})
            self._on_bounds = evaluator(model, [_only(when, end) for end in ends], inputs)

    def figures(self, under: Under, step: int, ids: Offsets, wanted: Flags) -> Figures:
        """Evaluate the `show` in some states.

        A state that is not `wanted` is left empty, and its faults are ignored.
        """
        assert self._model.program
        given: dict[Local, np.ndarray | Number] = {self._model.program.step: step}
        unanswered = np.zeros(len(wanted), bool)
        for question in self._questions:
            answers = question.answer(Stage(None, under(question.query.policy)), given, ids)
            unanswered |= (answers[question.answered] == 0) | np.isinf(answers[question.middle])
            given.update(answers)
        (applies, values), faulted = self._on_values(given, ids)
        if (wrong := faulted & wanted & ~unanswered).any():
            self._replay(ids, int(wrong.argmax()), given)
        errors = np.zeros(len(values))
        if self._on_bounds:
            (low, high), unbounded = self._on_bounds(given, ids)
            errors = np.where(unbounded, np.inf, np.subtract(high, low, out=errors, where=high != low) / 2)
        return Figures(self._shown.kind, values, faulted | (applies == 0) | ~wanted, errors)

    def _replay(self, ids: Offsets, index: int, given: Given) -> None:
        """Evaluate one state again in the interpreter to raise its error, since native code only flags a fault."""
        states, program = self._model.named(ids[index : index + 1]), self._model.program
        assert program
        row = {local: c[index].item() if isinstance(c, np.ndarray) else c for local, c in given.items()}
        scalars = states.table.scalars(0)
        if states.time_expanded:
            row[program.step] = scalars[0]
        try:
            value_of(self._value, scalars[states.time_expanded :], row)
        except Fault as fault:
            found = fault.diagnostic
            hint = found.hint or "leave such states out with `when`"
            found = replace(found, span=found.span or self._shown.span, hint=hint)
            state = states.table.state(0)
            found = replace(found, notes=(f"in {show_state(state)}",), witness={**found.witness, "state": state})
            raise SpecError(self._model.located(found)) from None


def _only(condition: Expr, value: Expr) -> Expr:
    return make("if", value.real, [condition, value, constant(0.0 if value.real else 0)])
