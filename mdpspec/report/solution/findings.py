"""What is reported beside the values: on request, or unasked where it is cheap and cannot fail the answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from typing import TypeVar

import numpy as np

from mdpspec.analysis.answer_lints import answer_warnings
from mdpspec.analysis.loss import Loss, loss_of, losses
from mdpspec.analysis.measures import Estimate, Estimates, answers_by_step, estimates, standings
from mdpspec.analysis.occupancy import Occupancy, chances_by_step, occupancy_of, sampled_occupancy
from mdpspec.analysis.range_ends import has_cap
from mdpspec.analysis.reports import reported
from mdpspec.analysis.rules import Rules, rules
from mdpspec.constraints.answer import Standing
from mdpspec.diagnostics import Diagnostic, MdpError, UsageError
from mdpspec.report.columns import Column
from mdpspec.report.solution.derived_columns import DerivedColumns
from mdpspec.results.result import Result
from mdpspec.results.states import At, patterns
from mdpspec.support.caching import cached_property
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.partition import has_at_most

Found = TypeVar("Found")

CHEAP_STATES = 50_000
EXACT_STATES = 10_000  # beyond that, an exact occupancy can take several times as long as the solve
CHEAP_WORK = 3_000_000  # choices and stored probabilities, times the horizon
MEASURED_WORK = 50_000_000
OCCUPANCY_ERROR = 1e-12  # not a bound: what is smaller prints as 0


@dataclass(frozen=True)
class Wishes:
    """What is to be reported. `None` leaves the choice to the model's size."""

    loss: bool | None = None
    occupancy: bool | None = None
    measures: bool | None = None
    events: bool | None = None
    at_step: bool = False  # whether the occupancy is that of the result's step alone


@dataclass(frozen=True, eq=False)
class Extras:
    """The columns that stand beside a result's own, over all compiled states."""

    figures: dict[str, Column]  # the bias, the loss and the occupancy
    shown: dict[str, Column]
    measures: dict[str, Column]  # named terms that have no one figure, since there is no start and the states differ

    def __getitem__(self, indices: Offsets) -> Extras:
        return Extras(*({name: column[indices] for name, column in group.items()} for group in self.groups))

    @property
    def groups(self) -> tuple[dict[str, Column], ...]:
        return self.figures, self.shown, self.measures


@dataclass(frozen=True, eq=False)
class Findings:
    result: Result
    estimates: Estimates | None = None  # `None` where they were left out
    warnings: tuple[Diagnostic, ...] = ()  # those that only the answer shows
    loss: Loss | None = None
    occupancy: Occupancy | None = None
    by_state: bool = False  # whether the occupancy was asked for, and so gets a column
    derived: DerivedColumns | None = None  # which the steps of a horizon share

    @property
    def has_transitions(self) -> bool:
        return True

    @property
    def reports(self) -> dict[str, Estimate]:
        return {} if self.estimates is None else reported(self.result.model.program, self.estimates.by_name)

    @cached_property
    def standings(self) -> tuple[Standing, ...]:
        return standings(self.result, lambda: (self.estimates or estimates(self.result, with_events=False)).measures)

    @cached_property
    def extras(self) -> Extras:
        answer, figures = self.result.answer, {}
        if answer.bias is not None:
            figures["bias"] = Column(answer.bias, errors=0.0 if answer.bias_errors is None else answer.bias_errors)
        if self.loss and not self.loss.optimum.constrained:
            figures["loss"] = Column(losses(self.result, self.loss.optimum), errors=self.loss.error)
        if self.occupancy and self.by_state:
            figures["occupancy"] = Column(self.occupancy.values, errors=OCCUPANCY_ERROR)
        shown = (self.derived or DerivedColumns(self.result.model)).of(self.result)
        terms = {name: Column(term.values, errors=term.errors) for name, term in self._varying_terms().items()}
        return Extras(figures, shown, terms)

    def drawable(self, name: str) -> tuple[str, Floats]:
        """One of the extra columns as numbers, with NaN where it is empty."""
        columns = {key: column for group in self.extras.groups for key, column in group.items()}
        if name not in columns:
            hint = suggest(name, columns) or "declare one in the spec, as in `show NAME: value()`"
            raise wrong_call("unknown-column", f"there is no column `{name}` to draw", hint)
        column = columns[name]
        if column.labels is not None and column.labels != (False, True):
            raise wrong_call("bad-option", f"`{name}` holds symbols, and only numbers and Booleans can be drawn")
        return name, np.where(False if column.empty is None else column.empty, np.nan, column.values)

    def pages(self, at: At = None, every_step: bool = False) -> Iterator[tuple[Findings, Offsets]]:
        """The rows that match, in parts: each is some findings, and indices among the states of their result."""
        horizon = self.result.model.horizon
        if not (every_step and horizon):
            yield self, self.result.select(at)
            return
        refusals = []
        for stage in self._every_step():
            found = [] if at else [stage.result.rows]
            for pattern in patterns(at):
                try:
                    found.append(stage.result.select(pattern))
                except UsageError as refusal:  # a state need not occur at every step
                    refusals.append(refusal)
            if found:
                yield stage, found[0] if len(found) == 1 else np.unique(np.concatenate(found))
        if refusals and len(refusals) == len(patterns(at)) * horizon:
            raise refusals[0]

    def first_rows(self, at: At, most: int | None) -> tuple[Findings, Offsets, int]:
        """One such part with the first rows, and the number of all that match."""
        indices = self.result.select(at)
        return self, indices[:most], len(indices)

    def rules(self, at: At = None) -> Rules:
        return rules(self.result, at)

    def _every_step(self) -> Iterator[Findings]:
        """With a horizon, those of each step. The occupancy is then the distribution at that step."""
        result = self.result
        optima = self.loss.optimum.every_step() if self.loss else repeat(result)
        chances, derived = chances_by_step(result), DerivedColumns(result.model)
        terms = {name: answers_by_step(result, name) for name in self._varying_terms()}
        for stage in result.every_step():
            found = {name: Estimate(None, answer=next(answers)) for name, answers in terms.items()}
            findings = replace(self, result=stage, estimates=Estimates(found, {}), derived=derived)
            if self.loss:
                findings = replace(findings, loss=replace(self.loss, optimum=next(optima)))
            if self.occupancy and self.by_state:
                values = result.model.states.summed_over_steps(next(chances))
                findings = replace(findings, occupancy=replace(self.occupancy, values=values))
            yield findings

    def _varying_terms(self) -> dict[str, Answer]:
        if self.result.model.compiled.start or not self.estimates:
            return {}
        terms = self.estimates.measures.items()
        return {name: found.answer for name, found in terms if found.figure is None and found.answer}


def findings_of(result: Result, wishes: Wishes) -> Findings:
    model, measures, events = result.model, wishes.measures, wishes.events
    if measures is None:  # following a policy step by step takes many times as long as finding its value
        measures = model.criterion.horizon is None or _work(result) <= MEASURED_WORK
    if events is None:  # a model may have dozens, which nobody asked for by name
        events = _are_events_cheap(result)
    findings = Findings(
        result,
        estimates(result, events) if measures else None,
        answer_warnings(result),
        _found(wishes.loss, lambda: loss_of(result), lambda: _cheap_loss(result)),
        _found(wishes.occupancy, lambda: occupancy_of(result, wishes.at_step), lambda: _cheap_ends(result)),
        bool(wishes.occupancy),
    )
    _ = result.start, result.chosen, findings.extras, findings.standings  # worked out here, while progress is shown
    return findings


def is_cheap(result: Result) -> bool:
    return result.model.compiled.tensors.states <= CHEAP_STATES and _work(result) <= CHEAP_WORK


def _work(result: Result) -> int:
    tensors = result.model.compiled.tensors
    steps = tensors.criterion.horizon if result.model.real_horizon is None else result.iterations
    return (len(tensors.graph.row) + len(tensors.graph.column)) * (steps or 1)


def _are_events_cheap(result: Result) -> bool:
    """Each takes a solve of its own, which reads a shared row once for every choice that has it."""
    model = result.model
    if not model.events or model.real_horizon is not None:
        return len(model.events) * _work(result) <= MEASURED_WORK
    return has_at_most(CHEAP_WORK / len(model.events), model.compiled.tensors.graph)


def _cheap_loss(result: Result) -> Loss | None:
    has_choice = result.policy_name is not None and len(result.model.compiled.actions) > 1
    return loss_of(result) if has_choice and is_cheap(result) and not result.is_textbook else None


def _cheap_ends(result: Result) -> Occupancy | None:
    model = result.model
    has_origin = model.compiled.start is not None or model.criterion.kind == "average"
    has_walls = model.program is not None and model.program.outside is not None  # then the ends are meant
    if has_walls or result.is_textbook or not (has_origin and has_cap(model)):
        return None
    if model.compiled.tensors.states > EXACT_STATES and _can_sample(result):
        return sampled_occupancy(result)
    if _work(result) <= CHEAP_WORK:
        return occupancy_of(result)
    return sampled_occupancy(result) if _can_sample(result) else None


def _can_sample(result: Result) -> bool:
    return not (callable(result.weights) or result.tickets or result.model.real_horizon is not None)


def _found(asked: bool | None, in_full: Callable[[], Found], if_cheap: Callable[[], Found | None]) -> Found | None:
    if asked is not None:
        return in_full() if asked else None
    try:
        return if_cheap()
    except (MdpError, MemoryError):
        return None
