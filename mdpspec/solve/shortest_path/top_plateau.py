"""Bounds for a problem in which many nodes are within rounding of the greatest value that any can have.

This is usual for chances: far from danger, the goal is almost certain. Every choice ties there, and the usual proof
would have to allow for policies that linger for ever. But one quick policy is as good as any, since no value exceeds
the ceiling.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.solve.algorithms.gauss_seidel import StoppingRule
from mdpspec.solve.algorithms.topological import TopologicalSolver
from mdpspec.solve.certificate.check import residual_problem
from mdpspec.solve.certificate.combining import ceiling_of, errors_below_ceiling
from mdpspec.solve.problem import Bounds, ShortestPathProblem
from mdpspec.solve.request import Request
from mdpspec.solve.shortest_path.iterative_refinement import prove_values, search_values
from mdpspec.support import progress
from mdpspec.tensors.graph import Flags, Floats
from mdpspec.tensors.segments import at_least, count_flagged, flags_of

NEAR = 1e-2  # a node is near the ceiling if it is within this share of the tolerance
FINE = 1e-12  # the penalty for each step, relative to the value
DETERRENT = 1e-3  # the penalty for departing from a policy, relative to the value


def solve_below_ceiling(
    problem: ShortestPathProblem, solver: TopologicalSolver, values: Floats, request: Request
) -> Bounds | None:
    """Return bounds that meet the tolerance, or None if no plateau lies at the ceiling or the proof fails."""
    if problem.stopping or not solver.has_cycles or not np.isfinite(ceiling := ceiling_of(problem)):
        return None
    tolerance = request.tolerance
    scale = max(abs(ceiling), tolerance.least_scale)
    near = solver.live & (values >= ceiling - NEAR * min(tolerance.relative, 1e-6) * scale)
    if not near.any() or count_flagged(problem.graph, problem.allowed)[near].max() < 2:
        return None
    near_scale = np.where(near, scale, 0.0)
    with progress.timed("bounding %d nodes near the ceiling by one policy", np.count_nonzero(near)):
        # Where all values tie, they are no guide to the exit, so the search starts afresh there.
        taken = hurried_policy(problem, solver, np.where(near, ceiling, values), near_scale, anew=near)
        hindered = with_others_fined(problem, taken, near_scale)
        aside = replace(request.aside(replace(tolerance, relative=tolerance.relative / 2)), guess=values)
        bounds = prove_values(hindered, solver, search_values(hindered, solver, aside), aside)
    errors = errors_below_ceiling(problem, bounds, near, ceiling)
    if not (np.isfinite(bounds.values).all() and tolerance.is_met(bounds.values, errors)):
        return None
    return bounds._replace(errors=errors, best=near_best(problem, bounds.values, errors) | bounds.certified)


def hurried_policy(
    problem: ShortestPathProblem, solver: TopologicalSolver, values: Floats, hurry: Floats, anew: Flags | None = None
) -> Flags:
    """Find a policy that does not linger, by charging each step a slight penalty in proportion to its node's `hurry`.

    This solves for a correction to `values`, since the penalties would be lost in the rounding of the values
    themselves.
    """
    residual = residual_problem(problem, values)
    fined = problem.with_rewards(residual.reward - FINE * hurry[problem.analysis.owner])
    allowed_moves = np.where(hurry > 0, FINE * hurry, 100 * FINE * np.abs(values))
    correction = np.zeros(len(values)) if anew is None else np.where(anew, np.nan, 0.0)
    with progress.timed("searching for a quick policy"):
        solver.run(fined, correction, StoppingRule(share=1 / 4, scale=allowed_moves))
    return flags_of(solver.policy, problem.analysis.choices)


def with_others_fined(problem: ShortestPathProblem, taken: Flags, scale: Floats) -> ShortestPathProblem:
    """Return the problem with a penalty on every choice that is not `taken`.

    Unlike forbidding those choices, this leaves a problem that the same solver and its factors can take.
    """
    fine = DETERRENT * scale[problem.analysis.owner]
    return replace(problem, reward=np.where(taken, problem.reward, problem.reward - fine))


def near_best(problem: ShortestPathProblem, values: Floats, errors: Floats) -> Flags:
    """Flag the choices that these bounds cannot distinguish from the optimum."""
    above = residual_problem(problem, values + errors)
    return at_least(problem.graph, above.reward + above.reward_error, -4 * errors)
