"""Derives new bounds from bounds that are already proved."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.runtime.arrays import slices
from mdpspec.solve.certificate.check import advantages
from mdpspec.solve.certificate.rounding import EPSILON
from mdpspec.solve.problem import Bounds, ShortestPathProblem
from mdpspec.tensors.graph import Flags, Floats

CORRECTIONS = 4  # the most solves whose values are added up


def add_summing_error(values: Floats, errors: Floats, is_summed: Flags) -> None:
    """Widens the errors of the last correction, in place, to hold for the rounded sum of all of them."""
    for part in slices(len(values)):
        errors[part] += is_summed[part] * (CORRECTIONS * EPSILON * (np.abs(values[part]) + errors[part]))


def errors_between(policy: Bounds, relaxation: Bounds) -> Floats:
    """Bound how far a policy's values may be from the optimum, given the bounds of a relaxation of the problem."""
    gap = np.maximum(relaxation.values - policy.values + relaxation.errors, policy.errors)
    return (1 + 4 * EPSILON) * gap


def ceiling_of(problem: ShortestPathProblem) -> float:
    """Return an upper bound on all values.

    It is finite only if every choice with a positive reward is sure to lead to a node without choices.
    """
    analysis = problem.analysis
    live = analysis.nodes_with(problem.allowed)
    boundary = max(0.0, float(problem.boundary_value.max(where=~live, initial=0)))
    most = problem.reward + problem.reward_error if len(problem.reward_error) else problem.reward
    pays = problem.allowed & (most > 0)
    if not pays.any():
        return boundary
    return np.inf if analysis.can_reach(live, pays).hit.any() else (1 + 2 * EPSILON) * (boundary + most[pays].max())


def errors_below_ceiling(problem: ShortestPathProblem, hindered: Bounds, near: Flags, ceiling: float) -> Floats:
    """Bound how far the values of `hindered` may be from the problem's own.

    `hindered` solves the problem with some choices of the `near` nodes made worse. Once a policy is at one of those
    nodes, it can gain no more than the gap to the ceiling. If nothing is negative, the gain is also bounded in
    proportion to the policy's own value.
    """
    values, errors = hindered.values, hindered.errors
    live = problem.analysis.nodes_with(problem.allowed)
    least = float(np.min((values - errors)[near], initial=ceiling))
    gap = max(0.0, ceiling - least) + 2 * EPSILON * abs(ceiling)
    has_costs = len(problem.reward_error) or problem.reward.min() < 0 or problem.boundary_value.min() < 0
    gain = gap if has_costs or not least > 0 else gap * np.minimum(1.0, (values + errors) / least)
    return (1 + 4 * EPSILON) * (errors + live * gain)


def errors_from_distance(values: Floats, proved: Floats, proved_errors: Floats) -> Floats:
    """Bound the errors of arbitrary `values` by their distance from proved values."""
    distance = np.where(values == proved, 0.0, np.abs(values - proved))
    return (1 + 2 * EPSILON) * (distance + proved_errors)


def with_potential_error(shaped: ShortestPathProblem, potential_error: Floats) -> ShortestPathProblem:
    """Widen a shaped problem's reward errors, to cover every potential within `potential_error` of the one used."""
    analysis = shaped.analysis
    rise = advantages(shaped.with_rewards(np.zeros(analysis.choices)), potential_error)
    return replace(shaped, reward_error=shaped.reward_error + 2 * np.abs(rise) + 2 * potential_error[analysis.owner])


def unshaped(bounds: Bounds, potential: Floats, potential_error: Floats) -> Bounds:
    """Convert the bounds of a shaped problem back to bounds of the original."""
    values = bounds.values + potential
    errors = (1 + 2 * EPSILON) * (bounds.errors + potential_error) + EPSILON * np.abs(values) * (potential != 0)
    return bounds._replace(values=values, errors=errors)
