"""Solves one point of a sweep. This is all that a worker runs."""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from mdpspec.analysis.grouping import mixtures
from mdpspec.analysis.measures import errors_of, estimates, figures_of
from mdpspec.analysis.reports import reported
from mdpspec.analysis.rules import rules
from mdpspec.api.model import Model
from mdpspec.api.model_source import ModelSource
from mdpspec.api.solution import Solution
from mdpspec.api.variants import Variants
from mdpspec.constraints.answer import ConstraintStatus
from mdpspec.diagnostics import Diagnostic, LimitError, MdpError
from mdpspec.parameter_sweep.decisions import Decisions
from mdpspec.parameter_sweep.grid import shown_value
from mdpspec.report.rules_text import rule_lines
from mdpspec.results.built_model import as_array
from mdpspec.results.result import Result
from mdpspec.results.state_names import Pattern
from mdpspec.results.stored_result import StoredResult
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.graph import Floats, Offsets

NAME_A_STATE = "name the state to report with `--at`"
MOST_RULES = 2_000  # the most rules that are listed for one point


@dataclass(frozen=True)
class Failure:
    """The error that stopped one point of a sweep from being solved."""

    message: str
    """The error's message alone."""
    text: str
    """The error in full, with its place in the spec."""
    code: str
    """The error's code, such as "out-of-memory"."""
    exit_status: int
    """The status with which the command line exits on such an error."""

    @staticmethod
    def of(error: BaseException) -> Failure:
        """Describe an exception as a `Failure`."""
        if isinstance(error, MemoryError):
            error = LimitError(Diagnostic("out-of-memory", None, "the memory ran out"))
        elif not isinstance(error, MdpError):
            reason = ": ".join(filter(None, [type(error).__name__, str(error).partition("\n")[0]]))
            error = LimitError(Diagnostic("point-lost", None, f"the point was not finished: {reason}"))
        return Failure(error.diagnostics[0].message, str(error), error.diagnostics[0].code, error.exit_status)


@dataclass(frozen=True)
class Outcome:
    """The result of solving one point of a sweep."""

    value: float | None = None
    """The value of the start, or of the states that `at` names.

    It is `None` if the point failed, or if there is no single value.
    """
    error_bound: float | None = None
    """The error bound of `value`."""
    action: str | None = None
    """The action to take. It is `None` in a terminal state, and where the reported states share no best action."""
    best: tuple[str, ...] = ()
    """All the actions that are best in every reported state."""
    chances: Mapping[str, float] = field(default_factory=dict)
    """The probability of each action, if the policy is random. Otherwise it is empty."""
    constraints: tuple[ConstraintStatus, ...] = ()
    """The status of each condition of `subject to`."""
    measures: Mapping[str, float | None] = field(default_factory=dict)
    """The total or average of each named term."""
    measure_error_bounds: Mapping[str, float] = field(default_factory=dict)
    """The error bound of each of the `measures`."""
    reports: Mapping[str, float | None] = field(default_factory=dict)
    """The value of each `report`."""
    rules: tuple[str, ...] = ()
    """The policy as lines of rules, if `rules=True` was passed."""
    is_from_start: bool = False
    """Whether `value` is the value of the start."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """In a `Row`, the values of the varied and drawn parameters at this point."""
    warnings: tuple[str, ...] = ()
    """The text of each warning."""
    failure: Failure | None = None
    """Why the point could not be solved, or `None` if it was solved."""
    has_transitions: bool = True
    """Whether transitions were stored. If they were not, the states that the policy visits are unknown."""

    @property
    def is_feasible(self) -> bool:
        """Whether the policy meets every condition of `subject to`."""
        return all(status.met for status in self.constraints)


Solved = tuple[Outcome, Decisions | None]


@dataclass(frozen=True, eq=False)
class Task:
    """The settings that all points of a sweep share. `model_source` holds the spec and the text of its tables."""

    model_source: ModelSource
    at: tuple[Pattern, ...]
    options: Mapping[str, Any]  # the keyword arguments of `Model.solve`
    gives_rules: bool = False
    gives_decisions: bool = False
    gives_actions: bool = True
    # Parameters whose values each outcome reports, since their defaults may depend on those that a point sets.
    echoed: tuple[str, ...] = ()
    variants: Variants = field(default_factory=Variants)

    def model_at(self, parameters: Mapping[str, Any]) -> Model:
        return Model(self.variants.builds(self.model_source.given(parameters), parameters))

    def solve(self, parameters: Mapping[str, Any]) -> Solved:
        """Solve one point. An error is returned as the outcome's `failure`, and is not raised."""
        try:
            return self.solve_or_raise(parameters)
        except (MdpError, MemoryError) as error:
            return Outcome(failure=Failure.of(error)), None

    def solve_or_raise(self, parameters: Mapping[str, Any]) -> Solved:
        model = self.model_at(parameters)
        for pattern in self.at:  # report a mistake in a pattern before the solver runs
            model.built_for(self.options["engine"]).matching(pattern)
        solution = model.solve(**self.options)
        result = solution.result
        outcome = replace(
            self._figures(solution),
            constraints=solution.constraints,
            rules=self._rules(result) if self.gives_rules else (),
            parameters={name: shown_value(model.parameters[name]) for name in self.echoed},
            warnings=tuple(
                warning.render() for warning in (*result.model.warnings, *solution.warnings, *_open_gap(solution))
            ),
            has_transitions=result.model.sizes[1] is not None,
        )
        return outcome, self._decisions(result) if self.gives_decisions and result.model.has_actions else None

    def reports_the_start(self, has_start: bool) -> bool:
        return has_start and self.at in ((), ("start",)) and not self.options["step"]

    def _figures(self, solution: Solution) -> Outcome:
        """Return the figures of the states that `at` names or, if their values differ, the figures of the start."""
        result = solution.result
        has_start = result.model.start is not None
        if self.reports_the_start(has_start):
            return _from_start(solution)
        ids = self._selected(result)
        values, errors = result.values(ids), result.errors(ids)
        if len(ids) == 1 or np.max(values - errors) <= np.min(values + errors):
            return _in_states(result, ids)
        if has_start and self.at:
            return replace(_from_start(solution.at_step(0)), **decision_in(result, ids))
        if self.gives_rules or self.at:
            return Outcome(**decision_in(result, ids))
        raise wrong_call("several-states", f"{len(ids):,} states match, and their values differ", NAME_A_STATE)

    def _rules(self, result: Result) -> tuple[str, ...]:
        """Format the policy's rules.

        If `at` names a single state, it only says where the value is read, and the rules still cover all states.
        """
        is_narrowed = self.at != ("start",) and len(result.select(self.at)) > 1
        found = rules(result, self.at if is_narrowed else None)
        too_many = f"{len(found):,} rules, which are too many to list: narrow them with `--at`"
        return tuple(rule_lines(found, MOST_RULES) or [too_many] * bool(len(found)))

    def _decisions(self, result: Result) -> Decisions:
        if self.at or result.step or not isinstance(result, StoredResult):
            return Decisions.in_states(result, self._selected(result))
        return Decisions.where_visited(result)

    def _selected(self, result: Result) -> Offsets:
        return as_array(result.select(self.at or ("start" if result.model.start else None)))


def solve_packed(task: bytes, parameters: bytes) -> Solved:
    """Solve a point from a pickled task and pickled parameters.

    They are passed as bytes, so that no scheduler looks for keys or tasks among the user's values.
    """
    return _unpacked(task).solve(pickle.loads(parameters))


@lru_cache(maxsize=1)
def _unpacked(task: bytes) -> Task:
    return pickle.loads(task)


def _open_gap(solution: Solution) -> list[Diagnostic]:
    """Warn if the search for a policy stopped early.

    A row holds only the policy's own value, and so would not show that a better policy may exist.
    """
    if getattr(solution, "unbeatable", None) is None or getattr(solution, "optimal", True):
        return []
    message = "at some points the search stopped before it met the tolerance, so a better policy may exist"
    return [
        Diagnostic(
            "open-gap", None, message, "`solve` shows both sides, and `--seconds` allows more time", level="warning"
        )
    ]


def _from_start(solution: Solution) -> Outcome:
    result = solution.result
    assert result.model.start
    decision: dict[str, Any]
    if result.model.program and result.model.program.hidden:
        decision = {"action": result.start_action, "best": tuple(filter(None, [result.start_action]))}
    else:
        decision = decision_in(result, result.model.start[0])
    return Outcome(
        solution.start,
        solution.start_error_bound,
        measures=solution.measures,
        measure_error_bounds=solution.measure_error_bounds,
        reports=solution.reports,
        is_from_start=True,
        **decision,
    )


def _in_states(result: Result, ids: Offsets) -> Outcome:
    def mean(read: Callable[[Result], Floats]) -> float | None:
        with np.errstate(invalid="ignore"):
            found = sum(chance * float(read(each).mean()) for chance, each in result.mixture)
        return None if np.isnan(found) else found + 0.0

    terms = estimates(result, among=ids)
    return Outcome(
        mean(lambda each: each.values(ids)),
        mean(lambda each: each.errors(ids)),
        measures=figures_of(terms.measures),
        measure_error_bounds=errors_of(terms.measures),
        reports=figures_of(reported(result.model.program, terms.by_name)),
        **decision_in(result, ids),
    )


def decision_in(result: Result, ids: Offsets) -> dict[str, Any]:
    """Find the actions that are best in all these states, and their probabilities if those agree in all of them."""
    choices, actions = result.choices(ids), result.model.actions
    acts = choices.chosen >= 0
    if not (acts.any() and result.model.has_actions):
        return {"action": None, "best": (), "chances": {}}
    shared = np.flatnonzero(np.bincount(choices.action[choices.best]) == np.count_nonzero(acts))
    taken, best = choices.taken[acts][0], tuple(map(actions.label, shared.tolist()))
    action = actions.label(taken) if taken in shared else next(iter(best), None)
    return {"action": action, "best": best, "chances": _chances(result, ids[acts])}


def _chances(result: Result, ids: Offsets) -> dict[str, float]:
    """Return the probability of each action if the policy is random, and is the same in all these states.

    A lottery counts as random too, since its tickets may take different actions.
    """
    chances: dict[str, float] = defaultdict(float)
    for chance, ticket in result.mixture if result.tickets or result.is_random else ():
        _, found = mixtures(ticket.choices(ids), result.model.actions)
        if len(found) > 1:
            return {}
        for action, share in found[0].items():
            chances[action] += chance * share
    return dict(chances) if len(chances) > 1 else {}
