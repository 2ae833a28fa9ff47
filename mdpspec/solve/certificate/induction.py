"""Bounds for backward induction, which is exact but for rounding."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import inline, kernel, unsigned
from mdpspec.solve.bellman import Bellman, RewardModel, q_value
from mdpspec.solve.certificate.rounding import EPSILON, UNDERFLOW, backup_rounding, largest
from mdpspec.solve.soft_bellman import VANISHING, soft_maximum
from mdpspec.support.caching import cached_property
from mdpspec.tensors.graph import Criterion, Flags, Floats, Graph, Offsets, Tensors
from mdpspec.tensors.partition import over
from mdpspec.tensors.policy import expected_shocks
from mdpspec.tensors.rows import choices_of, expectation
from mdpspec.tensors.segments import per_choice

NO_FLAGS = np.empty(0, np.bool_)
SOFT_ROUNDINGS = 8  # a soft maximum's error is at most this many roundings of the scale for each further choice


class Stage(NamedTuple):
    """The maximised values at one step."""

    values: Floats
    errors: Floats


class _Later(NamedTuple):
    """A model, and what its nodes are worth one step later."""

    model: RewardModel
    rounding: float
    values: Floats
    errors: Floats  # includes the rounding error of a mean over the values
    minimising: Flags  # the states in which the least Q-value is taken; it is empty if there are none


class ErrorTrackingBackup:
    """A synchronous backup that carries each value's error along."""

    def __init__(self, tensors: Tensors, minimising: Flags = NO_FLAGS) -> None:
        self._bellman, self._minimising = Bellman(tensors), minimising
        self.rounding = backup_rounding(tensors)
        self._scale = tensors.criterion.logit

    def q_values(self, stage: Stage) -> Stage:
        """Return the Q-value of each choice one step before `stage`, with its error."""
        choices = len(self._bellman.model.reward)
        q = Stage(np.zeros(choices), np.zeros(choices))
        over(self._bellman.state_chunks, _list_q_values, self._later(stage), q)
        return q

    def optimal(self, stage: Stage, best: Flags = NO_FLAGS) -> Stage:
        """Return the optimal stage before `stage`, and flag the possibly optimal choices in `best`.

        A state without choices gets `-inf`.
        """
        earlier = Stage(np.zeros(self._bellman.states), np.zeros(self._bellman.states))
        over(self._bellman.state_chunks, _back_up, self._later(stage), earlier, best)
        return earlier

    def soft(self, stage: Stage, best: Flags = NO_FLAGS) -> tuple[Stage, Floats]:
        """Return the stage before `stage` under `logit`, and each choice's probability. `best` flags the likeliest."""
        assert self._scale
        bellman, q = self._bellman, self.q_values(stage)
        earlier = Stage(np.zeros(bellman.states), np.zeros(bellman.states))
        over(bellman.state_chunks, _soften, bellman.graph, self._scale, q, earlier, best)
        return earlier, q.values

    def following(self, stage: Stage, weights: Floats) -> Stage:
        """Return the stage before `stage` under a given policy. A node without choices gets 0."""
        q = self.q_values(stage)
        states = self._bellman.states
        taken = np.flatnonzero(weights > 0)
        owner = self._owner[taken]
        shares = weights[taken] / np.bincount(owner, weights[taken], states)[owner]
        terms = shares * q.values[taken]
        sizes = np.abs(terms)
        if self._scale:
            terms += (shocks := shares * expected_shocks(shares, self._scale))
            sizes += 2 * (shocks + shares * self._scale)
        summing = 2 * EPSILON * np.bincount(owner, minlength=states)[owner] * sizes
        errors = (1 + self.rounding) * np.bincount(owner, shares * q.errors[taken] + summing, states).astype(np.float64)
        return Stage(np.bincount(owner, terms, states).astype(np.float64), errors)

    @cached_property
    def _owner(self) -> Offsets:
        return per_choice(self._bellman.graph, np.arange(self._bellman.states))

    def _later(self, stage: Stage) -> _Later:
        bellman = self._bellman
        values, errors = map(bellman.spread, stage)
        _add_rounding(values, self.rounding, errors[: bellman.states])
        bellman.update_draw_nodes(values)
        bellman.update_draw_nodes(errors)
        return _Later(bellman.model, self.rounding, values, errors, self._minimising)


def errors_after_plain_steps(tensors: Tensors, first: Stage, steps: int, values: Floats, peak: float) -> Floats:
    """Bound the errors of `values`, which untracked backups computed from `first`, the result of a tracked one.

    `peak` is the largest absolute value that occurred on the way.
    """
    rounding = backup_rounding(tensors)
    discount = tensors.criterion.discount
    if _has_one_sign(tensors) and not tensors.criterion.logit:
        return error_without_cancelling(rounding, steps, values)
    counted = min(steps, 1 / (1 - discount)) if discount < 1 else steps
    inherited = largest(first.errors[np.isfinite(first.errors)])
    peak = max(peak, largest(first.values)) + shock_allowance(tensors)
    return np.full(len(values), 3 * rounding * counted * peak + inherited + steps * UNDERFLOW)


def shock_allowance(tensors: Tensors) -> float:
    """Return an upper bound on the worth of one step's logit shock, which also covers its rounding error."""
    if not tensors.criterion.logit:
        return 0.0
    most_choices = int(np.diff(tensors.graph.first[: tensors.states + 1]).max(initial=1))
    return SOFT_ROUNDINGS * most_choices * tensors.criterion.logit


def error_without_cancelling(rounding: float, steps: int, values: Floats) -> Floats:
    """Bound the errors where all rewards have one sign, so that every value keeps its relative accuracy."""
    return np.expm1(2 * (steps + 1) * rounding) * np.abs(values) + steps * UNDERFLOW


def error_by_sizes(rounding: float, steps: int, sizes: float) -> float:
    """Bound the rounding error from `sizes`, the discounted sum of each step's largest absolute value.

    A reward that matters is no larger than the values before and after it together. So one backup's error is at most
    `rounding` times the sum of one of those values and twice the other.
    """
    return 4 * rounding * sizes + steps * UNDERFLOW


def truncation_error(criterion: Criterion, most_paid: float, steps: int) -> float:
    """Bound what the optimum, or a policy that looks only `steps` ahead, gains or loses from further steps."""
    return 4 * criterion.discount**steps * most_paid / criterion.stopping**2 + UNDERFLOW


def _has_one_sign(tensors: Tensors) -> bool:
    gains = any(np.fmax.reduce(paid, initial=0.0) > 0 for paid in tensors.payments)
    losses = any(np.fmin.reduce(paid, initial=0.0) < 0 for paid in tensors.payments)
    return not (gains and losses)


@inline
def _q_with_error(later: _Later, choice: int) -> tuple[float, float]:
    model = later.model
    carried = (1 + later.rounding) * model.discount * expectation(model.graph, choice, later.errors)
    return q_value(model, choice, later.values), carried + later.rounding * abs(model.reward[choice]) + UNDERFLOW


@kernel
def _list_q_values(later: _Later, q: Stage, low: int, high: int) -> None:
    for choice in range(later.model.graph.first[low], later.model.graph.first[high]):
        q.values[choice], q.errors[choice] = _q_with_error(later, choice)


@kernel
def _back_up(later: _Later, earlier: Stage, best: Flags, low: int, high: int) -> None:
    """Back up values and errors. A state gets the largest error among the choices that might be its best."""
    graph = later.model.graph
    for state in range(unsigned(low), high):
        side = -1.0 if len(later.minimising) and later.minimising[state] else 1.0
        top = rival = -np.inf
        error = 0.0
        is_unknown = False
        for choice in choices_of(graph, state):
            q, q_error = _q_with_error(later, choice)
            q *= side
            is_unknown |= q != q
            if q > top:
                rival = max(rival, top + error)
                top, error = q, q_error
            else:
                rival = max(rival, q + q_error)
        if rival >= top:
            for choice in choices_of(graph, state):
                q, q_error = _q_with_error(later, choice)
                error = max(error, q_error) if side * q + q_error >= top else error
        earlier.values[state] = np.nan if is_unknown else side * top
        earlier.errors[state] = error
        if len(best):
            for choice in choices_of(graph, state):
                q, q_error = _q_with_error(later, choice)
                best[choice] = side * q + q_error >= side * earlier.values[state] - error


@kernel
def _soften(graph: Graph, scale: float, q: Stage, earlier: Stage, best: Flags, low: int, high: int) -> None:
    """Take each state's soft maximum, with its error.

    The error is at most the largest error of a Q-value, among the choices whose probability does not vanish.
    """
    for state in range(unsigned(low), high):
        top, error, count = -np.inf, 0.0, 0
        for choice in choices_of(graph, state):
            top = q.values[choice] if q.values[choice] > top or q.values[choice] != q.values[choice] else top
            count += 1
        for choice in choices_of(graph, state):
            if q.values[choice] + 2 * q.errors[choice] >= top - VANISHING * scale:
                error = max(error, q.errors[choice])
        if len(best):
            for choice in choices_of(graph, state):
                best[choice] = q.values[choice] >= top - 2 * error
        if count:
            earlier.values[state] = soft_maximum(graph, state, top, scale, q.values)
            earlier.errors[state] = error + EPSILON * (abs(top) + SOFT_ROUNDINGS * (count - 1) * scale)


@kernel
def _add_rounding(values: Floats, rounding: float, errors: Floats) -> None:
    for state in range(len(errors)):
        size = abs(values[state])
        errors[state] += rounding * size if size < np.inf else 0.0
