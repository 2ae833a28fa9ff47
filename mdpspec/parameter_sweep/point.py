"""Solves one point of a sweep. This is all that a worker runs."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from mdpspec.analysis.measures import Estimate, figures_of
from mdpspec.analysis.reports import reported
from mdpspec.api.model import Model
from mdpspec.api.recipe import Recipe
from mdpspec.api.solution import Solution
from mdpspec.diagnostics import Diagnostic, LimitError, MdpError
from mdpspec.parameter_sweep.decisions import Decisions
from mdpspec.parameter_sweep.grid import shown_value
from mdpspec.report.rules_text import rule_lines
from mdpspec.results.states import Pattern
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.successors import spans

NAME_A_STATE = "name the state to report with `--at`"
MOST_RULES = 2_000  # for one point


@dataclass(frozen=True)
class Failure:
    message: str
    text: str  # in full, with its place in the spec
    code: str
    exit_status: int

    @staticmethod
    def of(error: BaseException) -> Failure:
        if isinstance(error, MemoryError):
            error = LimitError(Diagnostic("out-of-memory", None, "the memory ran out"))
        elif not isinstance(error, MdpError):
            reason = ": ".join(filter(None, [type(error).__name__, str(error).partition("\n")[0]]))
            error = LimitError(Diagnostic("point-lost", None, f"the point was not finished: {reason}"))
        return Failure(error.diagnostics[0].message, str(error), error.diagnostics[0].code, error.exit_status)


@dataclass(frozen=True)
class Outcome:
    value: float | None = None
    error_bound: float | None = None
    action: str | None = None  # `None` in a terminal state, and where the states of the start share no best action
    best: tuple[str, ...] = ()
    measures: Mapping[str, float | None] = field(default_factory=dict)
    reports: Mapping[str, float | None] = field(default_factory=dict)
    rules: tuple[str, ...] = ()
    is_from_start: bool = False
    parameters: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    failure: Failure | None = None


Solved = tuple[Outcome, Decisions | None]


@dataclass(frozen=True, eq=False)
class Task:
    """What all points share. The recipe holds the spec and the text of its tables."""

    recipe: Recipe
    at: tuple[Pattern, ...]
    options: Mapping[str, Any]  # of `Model.solve`
    gives_rules: bool
    gives_decisions: bool
    echoed: tuple[str, ...]  # parameters whose defaults may follow those that a point sets

    def solve(self, parameters: Mapping[str, Any]) -> Solved:
        try:
            model = Model(self.recipe.given(parameters))
            states = model.states  # so the transitions are stored, which all that follows reads
            for pattern in self.at:  # a slip should not wait for the solver
                states.matching(pattern)
            solution = model.solve(**self.options)
            outcome = replace(
                self._figures(solution),
                rules=self._rules(solution) if self.gives_rules else (),
                parameters={name: shown_value(model.parameters[name]) for name in self.echoed},
                warnings=tuple(warning.render() for warning in (*model.warnings, *solution.warnings)),
            )
            return outcome, self._decisions(solution) if self.gives_decisions and model.has_actions else None
        except (MdpError, MemoryError) as error:
            return Outcome(failure=Failure.of(error)), None

    def _figures(self, solution: Solution) -> Outcome:
        """Those of the states that `at` names. Where their values differ, those of the start."""
        has_start = solution.model.compiled.start is not None
        if has_start and self.at in ((), ("start",)) and not solution.step:
            return _from_start(solution)
        indices = solution.select(self.at or ("start" if has_start else None))
        values, errors = solution.answer.values[indices], solution.answer.errors[indices]
        if len(indices) == 1 or np.max(values - errors) <= np.min(values + errors):
            return _in_states(solution, indices)
        if has_start and self.at:
            return replace(_from_start(solution.at_step(0)), **_decision(solution, indices))
        if self.gives_rules or self.at:
            return Outcome(**_decision(solution, indices))
        raise wrong_call("several-states", f"{len(indices):,} states match, and their values differ", NAME_A_STATE)

    def _rules(self, solution: Solution) -> tuple[str, ...]:
        """One state has no rules to speak of, so then `at` only says where the value is read."""
        is_narrowed = self.at != ("start",) and len(solution.select(self.at)) > 1
        rules = solution.rules(self.at if is_narrowed else None)
        too_many = f"{len(rules):,} rules, which are too many to list: narrow them with `--at`"
        return tuple(rule_lines(rules, MOST_RULES) or [too_many] * bool(len(rules)))

    def _decisions(self, solution: Solution) -> Decisions:
        if self.at or solution.step:
            has_start = solution.model.compiled.start is not None
            return Decisions.in_states(solution, solution.select(self.at or ("start" if has_start else None)))
        return Decisions.where_visited(solution)


def solve_packed(task: bytes, parameters: bytes) -> Solved:
    """Bytes, so that no scheduler looks for keys or tasks among the user's values."""
    return _unpacked(task).solve(pickle.loads(parameters))


@lru_cache(maxsize=1)
def _unpacked(task: bytes) -> Task:
    return pickle.loads(task)


def _from_start(solution: Solution) -> Outcome:
    model = solution.model
    assert model.compiled.start
    return Outcome(
        solution.start,
        solution.constrained.error if solution.constrained else model.states.mean_at_start(solution.answer.errors),
        measures=solution.measures,
        reports=solution.reports,
        is_from_start=True,
        **_decision(solution, model.compiled.start[0]),
    )


def _in_states(solution: Solution, indices: Offsets) -> Outcome:
    def mean(values: Floats) -> float | None:
        with np.errstate(invalid="ignore"):
            found = float(values[indices].mean())
        return None if np.isnan(found) else found + 0.0

    def here(answer: Answer | None) -> Estimate:
        if answer is None or (solution.step and solution.model.compiled.start):  # with a start, terms are of step 0
            return Estimate(None)
        return Estimate(mean(answer.values), mean(answer.errors) or 0.0)

    terms = {name: here(estimate.answer) for name, estimate in solution.report_inputs.items()}
    return Outcome(
        mean(solution.answer.values),
        mean(solution.answer.errors),
        measures=figures_of({name: terms[name] for name in solution.estimates}),
        reports=figures_of(reported(solution.model.program, terms)),
        **_decision(solution, indices),
    )


def _decision(solution: Solution, indices: Offsets) -> dict[str, Any]:
    """The actions that are best in all the states."""
    compiled, answer = solution.model.compiled, solution.answer
    indices = indices[solution.chosen[indices] >= 0]
    if not (len(indices) and solution.model.has_actions):
        return {"action": None, "best": ()}
    first, of_choice = compiled.tensors.graph.first, compiled.actions.of_choice
    choices = spans(first[indices], first[indices + 1] - first[indices])
    shared = np.flatnonzero(np.bincount(of_choice[choices[answer.best[choices]]]) == len(indices))
    taken, best = of_choice[solution.chosen[indices[0]]], tuple(map(compiled.actions.label, shared.tolist()))
    return {"action": compiled.actions.label(taken) if taken in shared else next(iter(best), None), "best": best}
