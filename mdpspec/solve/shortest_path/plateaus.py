"""Bounds for a problem in which tied choices can linger for a very long time among nodes of almost equal value.

The usual proof must allow for every such policy. This proof takes a single policy for the lower bound. For the upper
bound, it lets a policy jump freely within each plateau, which leaves it nowhere to linger.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.solve.algorithms.topological import TopologicalSolver
from mdpspec.solve.certificate.check import residual_problem
from mdpspec.solve.certificate.combining import errors_between
from mdpspec.solve.certificate.rounding import EPSILON
from mdpspec.solve.graph.mec import EndComponents, find_mecs
from mdpspec.solve.graph.scc import find_sccs
from mdpspec.solve.problem import Bounds, ShortestPathProblem
from mdpspec.solve.reductions.mec_quotient import MecQuotient, Stay
from mdpspec.solve.request import Request
from mdpspec.solve.shortest_path.iterative_refinement import prove_values, search_values
from mdpspec.solve.shortest_path.top_plateau import hurried_policy, near_best, with_others_fined
from mdpspec.support import progress
from mdpspec.tensors.graph import Flags, Floats

FLATNESS = (1e-9, 1e-11, 1e-7, 1e-13)  # thresholds to try, on the mean relative change of value in a plateau's steps


def solve_with_plateaus(
    problem: ShortestPathProblem, solver: TopologicalSolver, values: Floats, request: Request
) -> Bounds | None:
    """Return bounds that meet the tolerance, or None if none are found. The search starts from `values`."""
    analysis, tolerance = problem.analysis, request.tolerance
    free = _free(problem)
    if problem.stopping or not free.any():
        return None
    request = request.aside(replace(tolerance, relative=tolerance.relative / 4))
    with progress.timed("bounding from below by one policy"):
        taken = hurried_policy(problem, solver, values, tolerance.scale(values))
        fined = with_others_fined(problem, taken, tolerance.scale(values))
        low = _solve(fined, solver, replace(request, guess=values))
        request = replace(request, guess=low.values)
    if not tolerance.is_met(low.values, low.errors):
        return None
    # The rounding of an advantage is a few epsilons of the mean change of value.
    change = residual_problem(problem.with_rewards(problem.reward), low.values).reward_error / (8 * EPSILON)
    for flatness in FLATNESS:
        with progress.timed("bounding from above with plateaus of flatness %g", flatness):
            flat = free & (change <= flatness * np.abs(low.values)[analysis.owner])
            errors = errors_between(low, _solve_with_jumps(problem, flat, request))
        if tolerance.is_met(low.values, errors):
            return Bounds(low.values, errors, near_best(problem, low.values, errors) | low.certified, low.certified)
    return None


def _solve_with_jumps(problem: ShortestPathProblem, flat: Flags, request: Request) -> Bounds:
    """Solve the relaxation in which each plateau, an SCC of `flat` choices, is merged into one node.

    Merging the plateaus may close loops that pay nothing, and those are merged in turn.
    """
    sccs = find_sccs(problem.graph, flat)
    label = sccs.labels(problem.analysis.nodes)
    plateaus = EndComponents(label, problem.analysis.staying(label, flat), len(sccs.starts) - 1)
    outer = MecQuotient(problem, plateaus, Stay.barred(plateaus))
    mecs = find_mecs(outer.problem.analysis, _free(outer.problem), request.tuning)
    inner = MecQuotient(outer.problem, mecs, Stay.barred(mecs))
    return outer.expand(inner.expand(_solve(inner.problem, TopologicalSolver(inner.problem, request), request)))


def _solve(problem: ShortestPathProblem, solver: TopologicalSolver, request: Request) -> Bounds:
    found = prove_values(problem, solver, search_values(problem, solver, request), request)
    return found._replace(values=np.nan_to_num(found.values))


def _free(problem: ShortestPathProblem) -> Flags:
    free = problem.allowed & (problem.reward == 0)
    return free & (problem.reward_error == 0) if len(problem.reward_error) else free
