"""Finds the policy with the least shortfall, and among those one with the best mean. `cvar` reports that policy."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import kernel, unsigned
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.bellman import Bellman, RewardModel, q_value
from mdpspec.solve.certificate.induction import error_by_sizes
from mdpspec.solve.certificate.rounding import EPSILON, UNDERFLOW, backup_rounding, largest
from mdpspec.solve.objectives.finite_horizon import METHOD, require_reasonable
from mdpspec.solve.prepared import solve
from mdpspec.solve.reductions.restriction import restricted
from mdpspec.support import progress
from mdpspec.tensors.answer import Answer, Bounded, Options
from mdpspec.tensors.graph import Floats, Indices, Tensors
from mdpspec.tensors.partition import over
from mdpspec.tensors.policy import ByStep, Policy, Stationary, certain
from mdpspec.tensors.rows import choices_of
from mdpspec.tensors.segments import flags_of


class Lexicographic(NamedTuple):
    policy: Policy
    shortfall: Bounded  # the policy's shortfall at step 0
    mean: Answer  # the policy's mean at step 0


def least_shortfall_then_best_mean(shortfall: Tensors, mean: Tensors, options: Options) -> Lexicographic:
    """Minimise the shortfall, and then optimise the mean among the policies that tie.

    The two models must have the same graph, and `shortfall` must pay nothing that is negative.
    """
    options = replace(options, step=0)
    if mean.criterion.horizon is not None:
        return _step_by_step(shortfall, mean, options)
    least = solve(shortfall, options)
    allowed = least.best | flags_of(least.policy, mean.choices)
    answer = solve(restricted(mean, allowed), options)
    chosen = np.append(np.flatnonzero(allowed), -1)[answer.policy].astype(np.int32)
    policy = Stationary(certain(chosen, mean.choices))
    own = solve(shortfall, options, policy, guess=least.values)
    answer = replace(answer, policy=chosen, best=flags_of(chosen, mean.choices), certified=None)
    return Lexicographic(policy, Bounded(own.values, own.errors), answer)


class _Stage(NamedTuple):
    """Maximised values over all nodes, so the shortfalls are negated."""

    shortfall: Floats
    mean: Floats


def _step_by_step(shortfall: Tensors, mean: Tensors, options: Options) -> Lexicographic:
    horizon, states, first = mean.criterion.horizon or 0, mean.states, mean.graph.first[: mean.states]
    of_shortfall, of_mean, rounding = Bellman(shortfall), Bellman(mean), backup_rounding(mean)
    require_reasonable(horizon, of_mean.work, options.limits)
    rank_type = np.min_scalar_type(np.diff(mean.graph.first[: states + 1]).max(initial=0))
    MemoryBudget(options.limits).require_more(horizon * states * rank_type.itemsize, "keeping the policy of each step")
    ranks = np.zeros((max(horizon, 1), states), rank_type)  # Each state's choice is numbered among its own, from 1.
    later = _Stage(of_shortfall.spread(_last_values(shortfall)), of_mean.spread(_last_values(mean)))
    now, q, rank = _Stage(*map(np.copy, later)), np.empty(mean.choices), np.zeros(states, np.int32)
    sizes = largest(later.mean)
    for step in reversed(range(horizon)):
        progress.report(f"solving: step {horizon - step:,} of {horizon:,}")
        of_shortfall.update_draw_nodes(later.shortfall)
        of_mean.update_draw_nodes(later.mean)
        # No shortfall is negative, so each keeps its relative accuracy, which determines the choices that tie.
        tie = 1 + 4 * (horizon - step + 1) * rounding
        over(of_mean.state_chunks, _back_up, of_shortfall.model, of_mean.model, tie, later, q, now, rank)
        if mean.unexplored is not None:
            now.shortfall[:states][mean.unexplored] = now.mean[:states][mean.unexplored] = np.nan
        ranks[step], sizes = rank, sizes + largest(now.mean[:states])
        later, now = now, later

    def chosen_at(step: int) -> Indices:
        return np.where(ranks[step] > 0, first + ranks[step] - 1, -1).astype(np.int32)

    shortfalls, means = -later.shortfall[:states], mean.criterion.sign * later.mean[:states] + 0.0
    errors = np.where(mean.is_terminal, 0.0, error_by_sizes(rounding + EPSILON, horizon, sizes))
    own = Bounded(shortfalls, np.expm1(2 * (horizon + 1) * rounding) * shortfalls + horizon * UNDERFLOW)
    answer = Answer(means, errors, chosen_at(0), flags_of(chosen_at(0), mean.choices), METHOD, horizon)
    return Lexicographic(ByStep(lambda step: certain(chosen_at(step), mean.choices), horizon), own, answer)


def _last_values(tensors: Tensors) -> Floats:
    assert tensors.final_value is not None
    return tensors.criterion.sign * tensors.final_value


@kernel
def _back_up(
    shortfall: RewardModel,
    mean: RewardModel,
    tie: float,
    later: _Stage,
    q: Floats,
    now: _Stage,
    rank: Indices,
    low: int,
    high: int,
) -> None:
    """Back up both values of each state, by the one choice that it takes. A state without choices is unchanged."""
    graph = mean.graph
    for state in range(unsigned(low), high):
        top = -np.inf
        for choice in choices_of(graph, state):
            q[choice] = q_value(shortfall, choice, later.shortfall)
            top = q[choice] if q[choice] > top or q[choice] != q[choice] else top
        best_mean, taken = np.nan, -1
        for choice in choices_of(graph, state):
            if not q[choice] < top * tie:
                own_mean = q_value(mean, choice, later.mean)
                if taken < 0 or own_mean > best_mean + 4 * EPSILON * abs(best_mean):
                    best_mean, taken = own_mean, choice
        if taken >= 0:
            now.shortfall[state] = q[taken] if top == top else np.nan
            now.mean[state] = best_mean if top == top else np.nan
            rank[state] = taken - graph.first[state] + 1
