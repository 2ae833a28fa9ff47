"""Solves for the average reward: finds each end component's gain, then the best one to head for, then the bias."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpspec.solve import errors
from mdpspec.solve.algorithms.modified_policy_iteration import MIXING_STEPS
from mdpspec.solve.certificate.check import advantages
from mdpspec.solve.certificate.odoni import Gains
from mdpspec.solve.certificate.rounding import EPSILON, largest
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.end_components.gain_search import Enough
from mdpspec.solve.end_components.gains import best_gains
from mdpspec.solve.end_components.zero_gain import best_stay, solve_with_zero_gain_mecs
from mdpspec.solve.graph.mec import EndComponents
from mdpspec.solve.problem import Bounds, ShortestPathProblem
from mdpspec.solve.reductions.mec_quotient import MecQuotient, Stay
from mdpspec.solve.request import Request
from mdpspec.solve.shortest_path.solver import solve_shortest_path
from mdpspec.support import progress
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Flags, Floats, Tensors
from mdpspec.tensors.partition import has_at_most

LEAST_GAIN = 1e-40  # relative to the rewards
NEGLIGIBLE = 1e-4  # the share of the tolerance within which two gains count as equal


class SolvedMecs(NamedTuple):
    mecs: EndComponents
    gains: Gains
    bias: Floats  # (nodes,); up to a constant in each component


def refusal(tensors: Tensors, request: Request) -> str | None:
    return None if tensors.criterion.kind == "average" else "it needs an average"


def solve_average(tensors: Tensors, request: Request) -> Answer:
    analysis = request.memo.analysis_of(tensors.graph)
    problem = ShortestPathProblem.of(tensors, analysis)
    mecs = request.mecs(analysis, analysis.all_choices)

    def is_within(tolerance: Tolerance) -> Enough:
        return lambda gains: np.isfinite(gains.error) & (tolerance.excess(gains.middle, gains.error) <= 0.25)

    # A gain of exactly 0 cannot meet a relative tolerance, so the aim keeps a floor, far below any rate that could
    # matter.
    least_size = max(request.tolerance.sharp.floor, LEAST_GAIN * request.tolerance.floor)
    sharp = replace(request.tolerance, floor=least_size) if request.is_proved else request.tolerance
    aimed, required = is_within(sharp), is_within(request.tolerance)
    needs_ties = request.needs_decisions and tensors.choices > int(np.count_nonzero(~tensors.is_terminal))
    solved = SolvedMecs(
        mecs, *best_gains(problem, mecs, replace(request, tolerance=sharp), aimed, needs_ties, required)
    )
    if not np.isfinite(solved.gains.error).all():
        state = int(mecs.leaders()[np.argmin(np.isfinite(solved.gains.error))])
        raise errors.tolerance_missed(state, np.nan, np.inf, request.tolerance.relative)
    gain, stays = _optimal_gain(problem, solved, replace(request, guess=None))
    with progress.timed("ranking equal gains by their bias"):
        bias, staying = _bias(problem, solved, gain, stays, request.aside(is_estimate=True))
    if not np.isfinite(bias.errors).all():  # the gain is valid even without the bias
        staying = mecs.per_node(stays, False)
        certified = np.where(analysis.choices_of(staying), solved.gains.greedy, gain.certified)
        bias = bias._replace(best=gain.best, certified=certified)
    policy = analysis.proper_policy(bias.certified, staying | analysis.ends)
    answer = request.answer(tensors, gain._replace(best=bias.best), policy)
    answer = request.leaving_open(answer, answer.best)
    states = tensors.states
    shown_bias = tensors.criterion.sign * bias.values[:states] + 0.0
    return replace(answer, bias=shown_bias, bias_errors=bias.errors[:states], certified=None)


def _optimal_gain(problem: ShortestPathProblem, solved: SolvedMecs, request: Request) -> tuple[Bounds, Flags]:
    """Return the gain of every node, and flags for the end components that are worth staying in."""
    analysis = problem.analysis
    mecs, gains, _ = solved
    if mecs.size == 0 or (mecs.size == 1 and not analysis.can_reach(analysis.ends, analysis.all_choices).hit.any()):
        values = np.where(analysis.ends, 0.0, gains.middle.sum())
        error = np.where(analysis.ends, 0.0, gains.error.sum())
        return Bounds(values, error, analysis.all_choices, analysis.all_choices), np.ones(mecs.size, np.bool_)
    free = replace(problem, reward=np.zeros(analysis.choices), boundary_value=np.zeros(analysis.nodes))
    quotient = MecQuotient(free, mecs, Stay(gains.middle, gains.error))
    bounds = solve_shortest_path(quotient.problem, request)
    if (request.tolerance.excess(bounds.values, bounds.errors) <= NEGLIGIBLE).all():
        # The check favours the gain that has the smaller error. Certify all gains that tie, so that the bias can rank
        # them.
        loss = 4 * bounds.errors if (bounds.best & ~bounds.certified).any() else 0.0
        bounds = bounds._replace(errors=bounds.errors + loss, certified=bounds.best | bounds.certified)
    return quotient.expand(bounds), quotient.stays(bounds)


def _bias(
    problem: ShortestPathProblem, solved: SolvedMecs, gain: Bounds, stays: Flags, request: Request
) -> tuple[Bounds, Flags]:
    """Solve for the bias: the total by which rewards exceed the gain, over the choices that keep the gain.

    Also flag the nodes where a policy may stay for ever.
    """
    analysis = problem.analysis
    mecs, gains, mec_bias = solved
    staying = mecs.per_node(stays, False)
    greedy = analysis.choices_of(staying) & gains.greedy
    excess = problem.reward - problem.time * gain.values[analysis.owner]
    excess_error = problem.time * (gain.errors + EPSILON * np.abs(gain.values))[analysis.owner]
    problem = problem.restricted_to(gain.certified).with_rewards(excess, excess_error)

    level, level_error = np.zeros(analysis.nodes), 0.0
    if request.needs_decisions:
        resting = request.mecs(analysis, greedy)
        potential = np.where(resting.label >= 0, mec_bias, 0.0)
        if resting.size > 1 or has_at_most(request.tuning.exact_transitions, problem.graph):
            bias, rests = solve_with_zero_gain_mecs(problem, resting, potential, True, request)
            if np.isfinite(bias.errors).all():
                return bias, rests
        if resting.size == 1:  # with only one place to stay, the bias is known up to a constant
            mean, earning = best_stay(
                problem, resting, potential, request, request.tolerance.relative * largest(potential)
            )
            level[staying], greedy = mean.value[0], np.where(analysis.choices_of(resting.label >= 0), earning, greedy)
            level_error = mean.error[0]
    # Each end component keeps the bias that came with its gain, which saves solving it again.
    held = analysis.choices_of(staying)
    known = np.where(staying, mec_bias + level, problem.boundary_value)
    bias = solve_shortest_path(replace(problem.restricted_to(~held), boundary_value=known), request)
    error = MIXING_STEPS * largest(gains.error[stays])
    close = held & mecs.inside & (advantages(problem, known) >= -2 * error)
    return Bounds(
        bias.values, bias.errors + error + level_error, bias.best | close | greedy, bias.certified | greedy
    ), staying
