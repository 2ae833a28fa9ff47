"""Solves a problem with end components that gain nothing, though their steps may pay, by potential shaping."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.solve.algorithms.modified_policy_iteration import MIXING_STEPS
from mdpspec.solve.certificate.check import residual_problem
from mdpspec.solve.certificate.combining import unshaped, with_potential_error
from mdpspec.solve.certificate.rounding import EPSILON, largest
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.end_components.gains import best_gains, is_exact
from mdpspec.solve.graph.mec import EndComponents
from mdpspec.solve.problem import Bounds, ShortestPathProblem
from mdpspec.solve.reductions.mec_quotient import BARRED, Stay
from mdpspec.solve.request import Request
from mdpspec.solve.shortest_path.solver import solve_shortest_path, solve_with_free_mecs
from mdpspec.tensors.graph import Flags, Floats
from mdpspec.tensors.segments import flags_of, greatest


def solve_with_zero_gain_mecs(
    problem: ShortestPathProblem, mecs: EndComponents, potential: Floats, may_stay: bool, request: Request
) -> tuple[Bounds, Flags]:
    """Solve the problem shaped by `potential`, under which the components' steps pay nothing.

    Also flag the nodes where a policy may stay for ever.
    """
    stay = Stay(np.full(mecs.size, 0.0 if may_stay else BARRED), np.zeros(mecs.size))
    if not potential.any():
        bounds, stays = solve_with_free_mecs(problem, mecs, stay, request)
        return bounds, mecs.per_node(stays, False)

    request = replace(request, guess=None)
    shaped = residual_problem(problem, potential)
    potential_error = _potential_errors(shaped, mecs, request) + EPSILON * np.abs(potential)
    shaped = with_potential_error(shaped, potential_error)
    resting = mecs.inside
    if may_stay:
        stay, resting = best_stay(
            problem, mecs, potential, request, request.tolerance.relative * request.tolerance.floor / 4
        )
        stay = stay._replace(error=stay.error + mecs.greatest(potential_error))
    bounds, stays = solve_with_free_mecs(shaped, mecs, stay, request)
    staying = mecs.per_node(stays, False)
    restless = mecs.inside & ~resting & problem.analysis.choices_of(staying)
    return unshaped(bounds._replace(certified=bounds.certified & ~restless), potential, potential_error), staying


def best_stay(
    problem: ShortestPathProblem, mecs: EndComponents, potential: Floats, request: Request, allowed_error: float
) -> tuple[Stay, Flags]:
    """Return the value of staying in each component for ever, and the choices that achieve it.

    That value is the best long-run mean of `-potential`.
    """
    heights = -potential[problem.analysis.owner] * problem.time  # a gain is a mean over time, and not over steps
    gains, _ = best_gains(
        problem.with_rewards(heights),
        mecs,
        request.aside(Tolerance(request.tolerance.relative, 4 * allowed_error / request.tolerance.relative)),
        lambda gains: is_exact(gains) | (gains.error < allowed_error),
    )
    return Stay(gains.middle, gains.error), gains.greedy


def _potential_errors(shaped: ShortestPathProblem, mecs: EndComponents, request: Request) -> Floats:
    """Bound each node's error in the potential.

    An exact potential makes every shaped reward in a component 0. The error is bounded by the sum of the remaining
    shaped rewards on the way to the component's worst node.
    """
    analysis = shaped.analysis
    left = np.abs(shaped.reward) + shaped.reward_error
    most_left = greatest(shaped.graph, np.where(mecs.inside, left, 0.0))
    worst = mecs.per_node(mecs.greatest(most_left), 0.0)
    if request.is_estimate:
        return MIXING_STEPS * worst
    anchors = mecs._replace(label=np.where(most_left == worst, mecs.label, -1)).leaders()
    onward = mecs.inside & ~analysis.choices_of(flags_of(anchors, analysis.nodes))
    way_back = ShortestPathProblem(analysis, onward, -left, np.zeros(analysis.nodes), shaped.layers)
    bounds = solve_shortest_path(way_back, request.aside(Tolerance(0.5, EPSILON * largest(left[mecs.inside]))))
    return np.minimum(bounds.errors - bounds.values, 1e200)
