"""A result with the figures that are reported beside it, and its table, a page of states at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from mdpspec.analysis.loss import Loss, losses
from mdpspec.analysis.measures import Estimate, Estimates, estimates, statuses
from mdpspec.analysis.occupancy import Occupancy, chances_by_step
from mdpspec.analysis.reports import reported
from mdpspec.constraints.answer import ConstraintStatus
from mdpspec.diagnostics import Diagnostic, UsageError
from mdpspec.policy.listed import action_finder
from mdpspec.report.columns import Column
from mdpspec.report.solution.derived_columns import DerivedColumns
from mdpspec.results.built_model import Ids, as_array, places_among
from mdpspec.results.result import Result, Rows
from mdpspec.results.state_names import At, patterns
from mdpspec.results.stored_result import as_stored
from mdpspec.support.caching import cached_property
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.answer import Bounded
from mdpspec.tensors.graph import Floats, Offsets

ROUGH_BIAS = "up to a constant in each closed class; `--bias` makes its long-run mean 0"
OCCUPANCY_ERROR = 1e-12  # This is not a proved bound. Smaller occupancies print as 0.


@dataclass(frozen=True, eq=False)
class Page:
    """Some rows of a result, with the columns that stand beside its own."""

    result: Result
    rows: Rows
    figures: dict[str, Column]  # the bias, the loss and the occupancy
    shown: dict[str, Column]
    measures: dict[str, Column]  # The named terms that differ between states, in a model with no start.

    @property
    def extras(self) -> tuple[dict[str, Column], ...]:
        return self.figures, self.shown, self.measures


@dataclass(frozen=True, eq=False)
class Findings:
    result: Result
    estimates: Estimates | None = None  # `None` where they were left out
    warnings: tuple[Diagnostic, ...] = ()  # The warnings that only solving could find.
    loss: Loss | None = None
    occupancy: Occupancy | None = None
    has_occupancy_column: bool = False
    is_loss_left_out: bool = False  # Whether the loss was skipped as too costly.
    is_bias_rough: bool = False  # Whether the constant in the bias was skipped as too costly.
    grid_error: float | None = None  # the change from halving the grid
    best_case: Estimate | None = None  # with intervals, the start's value if nature helps
    shared: DerivedColumns | None = None  # The steps of a horizon share these compiled columns.

    @property
    def reports(self) -> dict[str, Estimate]:
        return {} if self.estimates is None else reported(self.result.model.program, self.estimates.by_name)

    @cached_property
    def statuses(self) -> tuple[ConstraintStatus, ...]:
        return statuses(self.result, lambda: (self.estimates or estimates(self.result, with_events=False)).measures)

    @property
    def has_extra_columns(self) -> bool:
        """Whether the table has extra columns besides the bias and the loss."""
        return bool(self.has_occupancy_column or self._varying_terms or self._derived)

    def page(self, ids: Ids) -> Page:
        rows, figures = self.result.rows(ids), {}
        if rows.bias:
            figures["bias"] = Column(rows.bias.values, errors=rows.bias.errors)
        if self.loss and not self.loss.optimum.is_optimal_only_at_start:
            figures["loss"] = Column(self._losses[rows.ids], errors=self.loss.error)
        if self.occupancy and self.has_occupancy_column:
            figures["occupancy"] = Column(self.occupancy.values[rows.ids], errors=OCCUPANCY_ERROR)
        places = places_among(self.result.known, ids) if self._varying_terms else None
        terms = {
            name: Column(term.values[places], errors=term.errors[places]) for name, term in self._varying_terms.items()
        }
        return Page(self.result, rows, figures, self._shown(rows.ids) if self._derived else {}, terms)

    def pages(self, at: At = None, every_step: bool = False) -> Iterator[Page]:
        """Yield pages of the rows that match.

        If a `show` faults in any row of a step, that is raised before its first page.
        """
        for findings, ids in (
            self._selected_by_step(at) if every_step and self.result.model.horizon else [(self, self.result.select(at))]
        ):
            findings.try_shows(ids)
            yield from map(findings.page, findings.result.pages(ids))

    def first_page(self, at: At, most: int | None) -> tuple[Page, int]:
        """Return the first rows that match, and the number of all that do."""
        ids = self.result.select(at)
        self.try_shows(ids)
        return self.page(ids[:most]), len(ids)

    def try_shows(self, ids: Ids) -> None:
        for part in self.result.pages(ids) if self._derived else ():
            self._shown(as_array(part))

    def _shown(self, ids: Offsets) -> dict[str, Column]:
        return self._derived.of(self.result, ids, self.result.actions(ids) >= 0)

    def drawable(self, name: str) -> tuple[str, Floats]:
        """Return an extra column, or an action's chance, over all stored states. It is NaN where it is empty."""
        result = as_stored(self.result)
        columns = {key: column for group in self.page(result.known).extras for key, column in group.items()}
        if name not in columns and result.is_random and (action := action_finder(result.model.actions)(name)) >= 0:
            choices = result.choices(np.arange(len(result.answer.values)))
            chances = np.bincount(choices.owners, choices.weights * (choices.action == action), len(choices.chosen))
            return f"chance of {name}", np.where(choices.chosen < 0, np.nan, chances)
        if name not in columns:
            hint = suggest(name, columns) or "declare one in the spec, as in `show NAME: value()`"
            raise wrong_call("unknown-column", f"there is no column `{name}` to draw", hint)
        column, drawn = columns[name], np.full(len(result.answer.values), np.nan)
        if column.labels is not None and column.labels != (False, True):
            raise wrong_call("bad-option", f"`{name}` holds symbols, and only numbers and Booleans can be drawn")
        drawn[result.known] = np.where(False if column.empty is None else column.empty, np.nan, column.values)
        return name, drawn

    def at_every_time(self) -> Findings:
        """Return the rows of every phase of the clock.

        Figures that are known only for this time's rows are left out.
        """
        result = self.result.at_time(None)
        return self if result is self.result else Findings(result, shared=self._derived)

    def of_ticket(self, ticket: Result) -> Findings:
        """Return the columns of one policy of a lottery. What is known only of the whole lottery is left out."""
        return Findings(ticket, shared=self._derived)

    @cached_property
    def _derived(self) -> DerivedColumns:
        return DerivedColumns(self.result.model) if self.shared is None else self.shared

    @cached_property
    def _losses(self) -> Floats:
        assert self.loss
        return losses(as_stored(self.result), self.loss.optimum)

    @cached_property
    def _varying_terms(self) -> dict[str, Bounded]:
        terms = self.estimates.measures if self.estimates else {}
        return {name: found.by_state for name, found in terms.items() if found.by_state}

    def _selected_by_step(self, at: At) -> Iterator[tuple[Findings, Ids]]:
        refusals = []
        for stage in self._every_step():
            found = [] if at else [stage.result.known]
            for pattern in patterns(at):
                try:
                    found.append(stage.result.select(pattern))
                except UsageError as refusal:  # a state need not occur at every step
                    refusals.append(refusal)
            if found:
                yield stage, found[0] if len(found) == 1 else np.unique(np.concatenate(found))
        if refusals and len(refusals) == len(patterns(at)) * (self.result.model.horizon or 0):
            raise refusals[0]

    def _every_step(self) -> Iterator[Findings]:
        """With a horizon, yield the findings of each step. The occupancy is then the distribution at that step."""
        result = self.result
        optima = self.loss.optimum.every_step() if self.loss else repeat(None)
        chances = chances_by_step(as_stored(result)) if self.has_occupancy_column else None
        terms = {name: result.totals_by_step(name) for name in self._varying_terms}
        for stage, optimum in zip(result.every_step(), optima, strict=False):
            found = {name: Estimate(None, by_state=next(totals)) for name, totals in terms.items()}
            findings = replace(self, result=stage, estimates=Estimates(found, {}), shared=self._derived)
            if self.loss and optimum:
                findings = replace(findings, loss=replace(self.loss, optimum=optimum))
            if self.occupancy and chances:
                values = as_stored(result).model.states.summed_over_steps(next(chances))
                findings = replace(findings, occupancy=replace(self.occupancy, values=values))
            yield findings
