"""The solver as column generation sees it: weights go in, and a best policy with its figures comes out."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mdpspec.constraints import errors
from mdpspec.constraints.axes import ROUNDING, Axis, counting, floor_of, losses, maximising, paying, weighted_sum
from mdpspec.constraints.flows import FlowMeter
from mdpspec.constraints.policies import Schedule
from mdpspec.constraints.scope import Scope
from mdpspec.constraints.warm_starts import WarmStarts
from mdpspec.diagnostics import ToleranceError
from mdpspec.solve import PreparedModel, stages
from mdpspec.solve.tuning import TUNED
from mdpspec.support import progress
from mdpspec.tensors.answer import Answer, Options, Rewards
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.policy import Policy

FINEST = 1e-13  # the smallest tolerance that the solver is asked for
FLOW_ERROR = 1e-11
EVALUATION = 0.05  # the share of the tolerance that a policy's figures may be off by
TIE_BREAK = 0.01  # the share of the tolerance that stands in for a weight of 0
# No ties are listed from these solves, so only a tiny model is solved to its last digits.
# Once one solve has turned to factoring, all later solves do too, and each factors about ten times (measured on tandem
# queues).
TUNING = replace(TUNED, exact_transitions=3_000, sweeps_before_factoring=10)
# When a policy is evaluated, one factorisation serves the values and the errors of every axis. So it pays to factor far
# sooner.
EVALUATING = replace(TUNING, sweeps_before_factoring=0.1)


@dataclass(frozen=True, eq=False)
class Column:
    """A deterministic policy and its figure on each axis.

    A ray is a column whose policy goes round a loop for ever. Its figures are those of one step in the loop. Any
    multiple of them can be added to another policy's figures, by going round for long enough before leaving.
    """

    policy: Schedule
    figures: Floats
    errors: Floats
    is_ray: bool = False


@dataclass(frozen=True, eq=False)
class Reply:
    weights: Floats  # the weights that were really used
    value: float  # the best weighted sum; `inf` if a loop gains for ever
    error: float  # only a guess, unless `is_proved`
    is_proved: bool
    column: Column | None  # `None` if the policy is no better than the known columns

    @property
    def bound(self) -> float:
        """An upper bound on the weighted sum of any policy. It is infinite if the solve was not proved."""
        return self.value + self.error if self.is_proved else np.inf


class Oracle:
    """Solves one model for many weighted sums of its axes.

    Each solve starts from the earlier solves with the nearest weights. Each evaluation of an axis starts from the
    previous evaluation of that axis.
    """

    def __init__(self, compiled: Compiled, axes: Sequence[Axis], options: Options, proves: bool = True) -> None:
        """If `proves` is false, a column's figures come from the policy's flow, which gives them all in one pass."""
        assert compiled.start
        self.axes = axes
        self.tol = options.tol
        self.solves = 0
        self._proves = proves
        self.meter = FlowMeter(counting(compiled.tensors), compiled.start, axes, options)
        self._options = Options(options.tol, options.method, limits=options.limits, values_only=True)
        self._start = compiled.start
        self._tensors = maximising(compiled.tensors)
        self._prepared = PreparedModel(self._tensors, tuning=TUNING)
        self._offsets = np.array([axis.offset for axis in axes])
        self._scope = Scope(self.meter.tensors, compiled.start[0], axes)
        self._warm_starts = WarmStarts(self._tensors.states)
        self._guesses: list[Floats | None] = [None] * len(axes)

    def units(self, figures: Floats) -> Floats:
        """Return the sizes to which the tolerance is relative, for a policy with these figures."""
        return np.maximum(np.abs(figures), [axis.unit for axis in self.axes])

    def best(self, weights: Floats, accuracy: float, known: Sequence[Column], is_proved: bool = True) -> Reply:
        """Find a policy whose weighted sum is within `accuracy` of the best, and evaluate it if it beats `known`.

        If an axis has the weight 0, a best policy may have an infinite total on that axis. The solve is then repeated
        with a small weight against that total, to break the tie.
        """
        is_proved = is_proved or bool(self._tensors.criterion.horizon)
        reply = self._reply(weights, accuracy, known, is_proved)
        if reply.column and not np.isfinite(reply.column.figures).all():
            units = self.units(known[0].figures if known else np.zeros(len(weights)))
            lifted = np.maximum(weights, TIE_BREAK * self.tol * (weights @ units) / units)
            # This needs a negative weight, which gives no bound, so only the column is replaced.
            if (gaining := reply.column.figures == np.inf).any():
                reply = replace(
                    reply, column=self._reply(np.where(gaining, -lifted, lifted), accuracy, [], is_proved).column
                )
            else:
                reply = self._reply(lifted, accuracy, known, is_proved)
        if reply.column and not np.isfinite(reply.column.figures).all():
            raise errors.endless_total()
        return reply

    def any_finite(self) -> Column:
        """Find any policy that has a finite total on each axis."""
        rewards = losses(self.axes)
        policy, answer = self._solve(rewards, self._options_for(self.tol, floor_of(rewards)), None, is_proved=False)
        if not np.isfinite(self._at_start(answer)[0]):
            raise errors.nothing_finite()
        return self.proved(policy)

    def proved(self, policy: Schedule, share: float = EVALUATION) -> Column:
        return Column(policy, *self.evaluate(policy, share))

    def measured(self, policy: Schedule) -> Column:
        """Work out a policy's figures from its flow. Their errors are estimated, and not proved."""
        figures = self.meter.flow(policy).figures
        return Column(policy, figures, FLOW_ERROR * self.units(figures - self._offsets))

    def evaluate(self, policy: Policy, share: float = EVALUATION) -> tuple[Floats, Floats]:
        """Return a policy's figures and their proved errors, aiming for a `share` of the tolerance."""
        prepared = PreparedModel(self.meter.tensors, self._scope.cut(policy), EVALUATING)
        figures, bounds = self._offsets.copy(), np.zeros(len(self.axes))
        for place, axis in enumerate(self.axes):
            scale = min(1.0, axis.unit / floor_of(axis.rewards))  # brings the solver's floor down to the unit
            rewards = axis.rewards if scale == 1 else weighted_sum([axis.rewards], [1 / scale])
            options = self._options_for(share * self.tol, floor_of(rewards))
            answer = self._as_closely_as_can_be(prepared, options, rewards, self._guesses[place])
            self._guesses[place] = _guess_from(answer)
            value, error = self._at_start(answer)
            figures[place] += scale * value
            bounds[place] = scale * error + ROUNDING * (abs(axis.offset) + scale * abs(value))
        return figures, bounds

    def _reply(self, weights: Floats, accuracy: float, known: Sequence[Column], is_proved: bool) -> Reply:
        points = [column for column in known if not column.is_ray]
        rival = max(points, key=lambda column: weights @ column.figures, default=None)
        totals = np.zeros(len(weights)) if rival is None else rival.figures - self._offsets
        size = float(weights @ self.units(totals))
        rewards = weighted_sum([axis.rewards for axis in self.axes], weights / size)
        guess = self._warm_starts.guess(weights / size, self.units(totals))
        # Only the start counts, and its sum is now scaled to about 1. So a proof need not be more accurate in states
        # that are worth less. Without a proof, the smaller floor is all that keeps the search going until the start is
        # right.
        options = self._options_for(min(accuracy / size, 1e-2), least_size=1.0 if is_proved else floor_of(rewards))
        policy, answer = self._solve(rewards, options, guess, is_proved)
        if not self._tensors.criterion.horizon:
            self._warm_starts.add(weights / size, _guess_from(answer))
        value, error = self._at_start(answer)
        if value == -np.inf:
            raise errors.nothing_finite()
        if value == np.inf:
            return Reply(weights, value, 0.0, is_proved, self._ray(policy, weights))
        error = size * (error + ROUNDING) if is_proved else accuracy / 2 * max(1.0, abs(value))
        value = size * value + float(weights @ self._offsets)
        if rival is not None and value - weights @ rival.figures <= 2 * (error + weights @ rival.errors):
            return Reply(weights, value, error, is_proved, None)
        column = None if self._proves else self.measured(policy)
        if column is None or not abs(weights @ column.figures - value) <= error + weights @ column.errors:
            column = self.proved(policy)
        return Reply(weights, value, error, is_proved, column)

    def _solve(
        self, rewards: Rewards, options: Options, guess: Floats | None, is_proved: bool
    ) -> tuple[Schedule, Answer]:
        self.solves += 1
        progress.report(f"weighing the terms: solve {self.solves}")
        tensors = self._tensors
        if not tensors.criterion.horizon:
            if is_proved:
                answer = self._as_closely_as_can_be(self._prepared, options, rewards, guess)
            else:
                answer = self._prepared.solve(options, rewards, guess, is_proved)
            return Schedule(tensors, Schedule.row(tensors, answer.policy)[None]), answer
        rows = []
        for answer in stages(
            paying(tensors, rewards), replace(options, tol=self.tol)
        ):  # backward induction is exact, whatever the tolerance
            rows.append(Schedule.row(tensors, answer.policy))
        return Schedule(tensors, np.array(rows[::-1])), answer

    def _as_closely_as_can_be(
        self, prepared: PreparedModel, options: Options, rewards: Rewards, guess: Floats | None
    ) -> Answer:
        """Solve to the finer tolerance of `options` or, failing that, to the user's.

        Only the answer's own errors count in the end, so missing the finer tolerance is not yet a failure.
        """
        with suppress(ToleranceError):
            return prepared.solve(options, rewards, guess)
        return prepared.solve(replace(options, tol=self.tol), rewards, guess)

    def _options_for(self, tol: float, least_size: float) -> Options:
        return replace(self._options, tol=max(tol, FINEST), least_size=least_size)

    def _at_start(self, answer: Answer) -> tuple[float, float]:
        states, chances = self._start
        with np.errstate(invalid="ignore"):
            return float(chances @ answer.values[states]), float(chances @ answer.errors[states])

    def _ray(self, policy: Schedule, weights: Floats) -> Column:
        figures = self.meter.loop_figures(policy)
        if not weights @ figures > 0:
            raise errors.endless_total()
        return Column(policy, figures, np.zeros(len(figures)), is_ray=True)


def _guess_from(answer: Answer) -> Floats:
    return answer.values if answer.bias is None else answer.bias
