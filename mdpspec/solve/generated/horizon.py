"""Solves a generated model with a horizon."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from mdpspec.runtime.arrays import slices
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve import errors
from mdpspec.solve.certificate.enclosure import ABOVE, BELOW, outward_backup
from mdpspec.solve.certificate.induction import error_by_sizes, error_without_cancelling, truncation_error
from mdpspec.solve.certificate.rounding import UNDERFLOW, largest, nested_rounding
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.generated.answer import GeneratedAnswer, Ranking, Where
from mdpspec.solve.generated.checkpoint import Checkpoint
from mdpspec.solve.generated.operator import Fixed, GeneratedOperator
from mdpspec.solve.generated.stages import Stage, Stages
from mdpspec.solve.objectives.finite_horizon import METHOD, require_reasonable, steps_that_matter
from mdpspec.support.caching import cached_property
from mdpspec.tensors.answer import Bounded, Choices, Options
from mdpspec.tensors.generated import Generated, GivenPolicy
from mdpspec.tensors.graph import Floats, Indices, Offsets


class HorizonAnswer(GeneratedAnswer):
    """The answer at each step of a horizon.

    Under a discount, steps that are too far from the end to change any value all share the values of `_earliest`.
    """

    method = METHOD

    def __init__(
        self, generated: Generated, options: Options, given: GivenPolicy | None, checkpoint: Checkpoint | None
    ) -> None:
        super().__init__(generated, given)
        assert generated.criterion.horizon is not None
        self._horizon = self._earliest = generated.criterion.horizon
        self._options = options
        self._rounding = nested_rounding(generated.row_lengths)
        is_plain = given is None and not len(generated.unexplored)
        self._stages = Stages(generated, self._step_back, MemoryBudget(options.limits), is_plain)
        self._first_change = self._change_in_the_last_step()
        self.iterations, values = 0, None
        while self.iterations < (
            needed := steps_that_matter(generated.criterion, self._horizon, self._first_change, values)
        ):
            require_reasonable(needed, generated.box.size, options.limits)
            self.iterations, self._earliest = needed, self._horizon - needed
            values = self._stages.reach(self._earliest, checkpoint).values
        self._refuse_faults(self._stage(0).values)
        self._proved: set[int] = set()
        self._prove(options.step)

    def values(self, where: Where, step: int = 0) -> Floats:
        self._prove(step)
        return self._in_noun(self._stage(step).values[where])

    def errors(self, where: Where, step: int = 0) -> Floats:
        return self._sharp_errors(self._stage(step), where) + self._truncation(step)

    def error_bound(self, step: int = 0) -> float:
        stage = self._stage(step)
        return float(self._quick_errors(stage, np.array([largest(stage.values)]))[0]) + self._truncation(step)

    def choices(self, indices: Offsets, step: int = 0) -> tuple[Choices, Bounded]:
        if step == self._horizon:
            return Choices.only(np.full(len(indices), -1, np.int32)), Bounded(np.empty(0), np.empty(0))
        later, stage = self._stages.at(max(step, self._earliest) + 1), self._stage(step)
        ranking = Ranking.of(self._generated, later.values, indices, step)
        q_errors = self._sharp_errors(stage, indices)
        best = ranking.within(2 * q_errors) & ~np.isnan(stage.values[indices])[ranking.owner]
        q = Bounded(ranking.q, q_errors[ranking.owner] + self._truncation(step))
        return self._decided(ranking, best, best, q, indices, step)

    def policy(self, step: int = 0) -> Indices:
        if self._given:
            return self._given.at(step)
        later, stage = self._stages.at(max(step, self._earliest) + 1), self._stage(step)
        operator, quick = self._operator(step), self._quick_errors(stage, stage.values)
        policy, rival = operator.first_reaching(later.values, least := stage.values - 2 * quick)
        if not self._generated.has_one_sign and (self._is_swamped(stage.values, quick) & (rival >= least)).any():
            policy, _ = operator.first_reaching(later.values, stage.values - 2 * self._sharp_errors(stage, slice(None)))
        return policy

    def measures(self, terms: Sequence[str], where: Where, step: int = 0) -> list[Bounded | None]:
        return list(deque(self.measures_by_step(terms, where, step), maxlen=1)[0])

    def measures_by_step(self, terms: Sequence[str], where: Where, earliest: int = 0) -> Iterator[list[Bounded]]:
        """Make one more pass, in which each term follows the policy. The last step comes first."""
        criterion, bellman = self._generated.criterion, self._generated.bellman
        totals, spare = [bellman.final_values(term) for term in terms], np.empty(self._generated.box.size)
        sizes = np.array([largest(total) for total in totals])
        # Before `_earliest` the policy is stationary, but its totals need further steps to converge.
        settling = max(self.iterations, steps_that_matter(criterion, self._horizon, 1.0, None))
        last = max(earliest, self._earliest - settling)
        # The search for each step's policy costs more than the totals do, and a chain has no need of it.
        is_chain = self._generated.has_one_action
        policy = np.zeros(self._generated.box.size, np.int32) if is_chain else None

        def bounded(total: Floats, size: float, step: int) -> Bounded:
            error = error_by_sizes(self._rounding, self._horizon - step, size)
            error += truncation_error(criterion, size, settling) if step == last > earliest else 0.0
            values = np.array(total[where])
            return Bounded(values, np.broadcast_to(error, len(values)))

        yield [bounded(total, size, self._horizon) for total, size in zip(totals, sizes, strict=True)]
        for step in self._stages.steps_back(self._horizon, last):
            if policy is None or (step >= self._earliest and not is_chain):
                policy = self.policy(step)
            for place, term in enumerate(terms):
                bellman.follow(totals[place], spare, policy, term, step)
                totals[place], spare = self._with_unknowns(spare), totals[place]
            sizes = criterion.discount * sizes + [largest(total) for total in totals]
            yield [bounded(total, size, step) for total, size in zip(totals, sizes, strict=True)]

    def _operator(self, step: int) -> GeneratedOperator:
        return GeneratedOperator(self._generated, Fixed(self._given.at(step)) if self._given else None, step)

    def _step_back(self, later: Floats, out: Floats, step: int) -> Floats:
        if self._given:
            self._operator(step).backup(later, out)
        else:
            self._generated.bellman.backup(later, out, None, step)
        return self._with_unknowns(out)

    def _with_unknowns(self, values: Floats) -> Floats:
        if len(self._generated.unexplored):
            values[self._generated.unexplored] = np.nan
        return values

    def _stage(self, step: int) -> Stage:
        return self._stages.at(max(step, self._earliest))

    def _change_in_the_last_step(self) -> float:
        """Return the largest change that the last step makes, or infinity if no such bound applies to the others.

        No earlier step changes a value by more than this, discounted, unless the steps differ.
        """
        varies = self._generated.reads_step or (self._given is not None and self._given.reads_step)
        if varies or len(self._generated.unexplored) or self._generated.criterion.discount == 1 or not self._horizon:
            return np.inf
        final = self._stages.final().values
        return largest(self._operator(self._horizon - 1).backup(final) - final) + UNDERFLOW

    def _truncation(self, step: int) -> float:
        is_cut = step < self._earliest
        return truncation_error(self._generated.criterion, self._first_change, self.iterations) if is_cut else 0.0

    def _quick_errors(self, stage: Stage, values: Floats) -> Floats:
        """Bound the rounding error from the values' sizes alone. If rewards may cancel, all states share one bound."""
        steps = self._horizon - stage.step
        if self._generated.has_one_sign:
            return np.where(np.isnan(values), np.inf, error_without_cancelling(self._rounding, steps, values))
        return np.where(np.isnan(values), np.inf, error_by_sizes(self._rounding, steps, stage.sizes))

    def _is_swamped(self, values: Floats, bounds: Floats) -> np.ndarray:
        return Tolerance(self._options.tol, 0.0).excess(values, bounds) > 1

    def _sharp_errors(self, stage: Stage, where: Where) -> Floats:
        """Return the quick error bounds, tightened wherever they are large beside the value."""
        values = stage.values[where]
        bounds = self._quick_errors(stage, values)
        if self._generated.has_one_sign or not (is_swamped := self._is_swamped(values, bounds)).any():
            return bounds
        lower, upper = (stages.at(stage.step).values[where] for stages in self._enclosing)
        own = np.maximum(upper - values, values - lower) + (self._horizon - stage.step) * UNDERFLOW
        return np.where(is_swamped, np.fmin(own, bounds), bounds)

    @cached_property
    def _enclosing(self) -> list[Stages]:
        def step_back(side: float, later: Floats, _: Floats, step: int) -> Floats:
            return self._with_unknowns(outward_backup(self._operator(step).backup, later, self._rounding, side))

        budget = MemoryBudget(self._options.limits)
        both = [Stages(self._generated, partial(step_back, side), budget) for side in (BELOW, ABOVE)]
        for stages in both:
            stages.reach(self._earliest)
        return both

    def _refuse_faults(self, values: Floats) -> None:
        start = self._generated.start
        indices = start[0][np.isnan(values[start[0]])] if start else np.flatnonzero(np.isnan(values))
        if len(indices):
            raise self._generated.fault(int(indices[0]), 0)

    def _prove(self, step: int) -> None:
        if step in self._proved:
            return
        stage, tol = self._stage(step), self._options.tol
        # Some reward is at least as large as the mean reward, so this floor is at most the stored engine's.
        mean = largest(stage.values) / (self._horizon - stage.step + 1)
        tolerance = Tolerance(tol, 0.0 if self._generated.criterion.is_chance else min(1.0, mean))
        for part in slices(len(stage.values)):
            values = stage.values[part]
            if np.isinf(values).any():
                raise errors.overflow(part.start + int(np.argmax(np.isinf(values))))
            if tolerance.is_met(values, self._quick_errors(stage, values) + self._truncation(step)):
                continue
            if not tolerance.is_met(values, bounds := self.errors(part, step)):
                worst = int(np.argmax(tolerance.excess(values, bounds)))
                raise errors.tolerance_missed(part.start + worst, self._in_noun(values)[worst], bounds[worst], tol)
        self._proved.add(step)
