"""Proves a bound for a `ShortestPathProblem`, by one pass over claimed values and errors."""

from __future__ import annotations

import numpy as np

from mdpspec.runtime.kernels import inline, kernel, unsigned
from mdpspec.solve.certificate.rounding import EPSILON, UNDERFLOW
from mdpspec.solve.problem import Bounds, Equations, ShortestPathProblem
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.partition import over_nodes
from mdpspec.tensors.rows import choices_of, entries_of, fetch_row, target_of

TIE = 256 * EPSILON  # choices this close, relative to the value, are listed as tied


def check(problem: ShortestPathProblem, values: Floats, errors: Floats) -> Bounds | None:
    """Prove that the true values lie within `errors` of `values`, or return None.

    At each node, the expected fall in the errors must exceed the advantage for every choice, and must exceed the
    negated advantage for at least one. At a node without an allowed choice, `values` must be the boundary value, or 0
    in a residual problem.
    """
    assert not (problem.stopping and len(problem.duration))
    best = np.zeros(problem.analysis.choices, np.bool_)
    certified = np.zeros(problem.analysis.choices, np.bool_)
    bounds = Bounds(values, errors, best, certified)
    return bounds if all(over_nodes(problem.graph, _check, problem.equations, bounds)) else None


def residual_problem(problem: ShortestPathProblem, values: Floats) -> ShortestPathProblem:
    """Apply potential shaping: return the problem whose rewards are the advantages under `values`.

    Its values are the corrections that `values` need.
    """
    advantage = np.zeros(problem.analysis.choices)
    rounding = np.zeros(problem.analysis.choices)
    over_nodes(problem.graph, _list_advantages, problem.equations, values, advantage, rounding)
    return problem.with_rewards(advantage, rounding)


def advantages(problem: ShortestPathProblem, values: Floats) -> Floats:
    """Return the advantage of each choice under `values`, or `-inf` for a choice that is not allowed."""
    advantage = np.zeros(problem.analysis.choices)
    over_nodes(problem.graph, _list_advantages, problem.equations, values, advantage, np.empty(0))
    return advantage


@inline
def advantage_of(equations: Equations, values: Floats, node: int, choice: int) -> tuple[float, float]:
    """Return the choice's Q-value minus the value of its node, and a bound on the error of that difference."""
    fetch_row(equations.graph, choice, 0)
    rise, rounding = _rise(equations, values, node, choice)
    reward = equations.reward[choice]
    reward_error = equations.reward_error[choice] if len(equations.reward_error) else 0.0
    return reward + rise, rounding + 2 * EPSILON * abs(reward) + reward_error


@inline
def _rise(equations: Equations, values: Floats, node: int, choice: int) -> tuple[float, float]:
    """Return the discounted mean of `values` after the choice minus the node's own value, and its rounding error.

    Unlike `expectation`, this sums differences, so the rounding stays small where large values are close together.
    """
    graph = equations.graph
    here = values[node]
    k, end = entries_of(graph, choice)
    terms = end - k
    rise = size = 0.0
    while k < end:
        term = graph.probability[unsigned(k)] * (values[target_of(graph, choice, k)] - here)
        rise += term
        size += abs(term)
        k += 1
    discount, lost = (equations.discount, equations.stopping * here) if node < equations.states else (1.0, 0.0)
    return discount * rise - lost, EPSILON * ((terms + 4) * discount * size + 3 * abs(lost)) + UNDERFLOW


@kernel
def _list_advantages(
    equations: Equations, values: Floats, advantages: Floats, roundings: Floats, low: int, high: int
) -> None:
    for node in range(unsigned(low), high):
        for choice in choices_of(equations.graph, node):
            is_allowed = equations.allowed[choice]
            advantage, rounding = advantage_of(equations, values, node, choice) if is_allowed else (-np.inf, 0.0)
            advantages[choice] = advantage
            if len(roundings):
                roundings[choice] = rounding


@kernel
def _check(equations: Equations, bounds: Bounds, low: int, high: int) -> bool:
    values, errors = bounds.values, bounds.errors
    for node in range(unsigned(low), high):
        has_choice = is_earned = False
        for choice in choices_of(equations.graph, node):
            if not equations.allowed[choice]:
                continue
            advantage, advantage_rounding = advantage_of(equations, values, node, choice)
            rise, rise_rounding = _rise(equations, errors, node, choice)
            rounding = advantage_rounding + rise_rounding
            fall = -rise - rounding - 2 * EPSILON * (abs(rise) + rounding)
            if not advantage < fall < np.inf:  # a backup might raise the upper bound
                return False
            keeps_lower_bound = -advantage < fall
            bounds.certified[choice] = keeps_lower_bound
            bounds.best[choice] = advantage >= min(-fall, fall - 2 * errors[node] - TIE * abs(values[node]))
            has_choice = True
            is_earned = is_earned or keeps_lower_bound
        if not (is_earned if has_choice else errors[node] >= 0):
            return False
    return True
