"""Solves for the expected total reward, for ever or until a goal. Infinite values come from the graph."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.solve import errors
from mdpspec.solve.end_components.gain_sign import MecClasses, classify_mecs
from mdpspec.solve.end_components.periodic_totals import swinging_state
from mdpspec.solve.end_components.zero_gain import solve_with_zero_gain_mecs
from mdpspec.solve.graph.attractors import GraphAnalysis
from mdpspec.solve.graph.mec import EndComponents, almost_surely_reach
from mdpspec.solve.problem import ShortestPathProblem
from mdpspec.solve.request import Request
from mdpspec.solve.shortest_path.solver import solve_shortest_path
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Flags, Floats, Indices, Tensors
from mdpspec.tensors.segments import first_flagged, flags_of


class Infinities(NamedTuple):
    """Where the total is infinite, and the problem that is left."""

    gaining: Flags  # the nodes that are worth `inf`
    losing: Flags  # the nodes that are worth `-inf`
    towards_gain: Flags  # the choices that earn `inf`
    classes: MecClasses
    finite: ShortestPathProblem
    zero_gain: EndComponents  # the zero-gain end components of the finite problem
    potential: Floats


def refusal(tensors: Tensors, request: Request) -> str | None:
    is_total = tensors.criterion.kind in ("total", "until")
    return None if is_total and not tensors.has_horizon else "it needs a total, and no horizon"


def solve_total(tensors: Tensors, request: Request) -> Answer:
    criterion = tensors.criterion
    analysis = request.memo.analysis_of(tensors.graph)
    problem = ShortestPathProblem.of(tensors, analysis)
    if criterion.discount < 1:
        bounds = solve_shortest_path(problem, request)
        return request.answer(tensors, bounds, first_flagged(tensors.graph, bounds.certified))
    if criterion.kind == "total":
        return _solve_undiscounted(tensors, problem, analysis.ends, request)
    goal = tensors.on_nodes(tensors.goal)
    if criterion.sign * criterion.missed > 0:
        return _solve_where_missing_is_best(tensors, problem, goal, request)
    keeping = almost_surely_reach(analysis, goal, analysis.all_choices, request.tuning)[1]
    return _solve_undiscounted(tensors, problem.restricted_to(keeping), goal, request)


def _solve_where_missing_is_best(
    tensors: Tensors, problem: ShortestPathProblem, goal: Flags, request: Request
) -> Answer:
    """Solve `until` where missing the goal is worth `inf`.

    No end component is left once the nodes that can miss the goal are set aside.
    """
    analysis, graph = problem.analysis, problem.graph
    risk = analysis.cannot_avoid(goal, analysis.all_choices)
    missing = analysis.can_reach(~risk.nodes, analysis.all_choices)
    bounds = solve_shortest_path(problem.restricted_to(~analysis.choices_of(missing.nodes)), request)
    policy = first_flagged(graph, bounds.certified | missing.hit)
    if missing.hit.any():
        taken = flags_of(policy, analysis.choices)
        misses = analysis.can_reach(~analysis.can_reach(goal, taken).nodes, taken).nodes
        sure_way = np.where(risk.nodes, missing.via, first_flagged(graph, ~risk.hit))
        policy = np.where(missing.nodes & ~misses, sure_way, policy)
    values = np.where(missing.nodes, np.inf, bounds.values)
    return request.answer(tensors, bounds._replace(values=values, best=bounds.best | missing.hit), policy)


def _solve_undiscounted(tensors: Tensors, problem: ShortestPathProblem, ends: Flags, request: Request) -> Answer:
    """Solve an undiscounted total.

    Under `until`, the allowed choices must keep the goal certain, and no policy may stay in a zero-gain loop.
    """
    analysis = problem.analysis
    may_stay = tensors.criterion.kind == "total"
    found = _classify_infinite(problem, ends, may_stay, request)
    bounds, staying = solve_with_zero_gain_mecs(found.finite, found.zero_gain, found.potential, may_stay, request)
    lost = analysis.choices_of(found.losing)
    policy = _assemble_policy(analysis, found, bounds.certified | lost, staying | (ends & ~found.gaining))
    if may_stay and found.potential.any():
        state = swinging_state(problem, found.zero_gain, found.potential, bounds, policy, request)
        if state is not None:
            raise errors.no_limit(state)
    values = np.where(found.gaining, np.inf, np.where(found.losing, -np.inf, bounds.values))
    return request.answer(tensors, bounds._replace(values=values, best=bounds.best | lost | found.towards_gain), policy)


def _classify_infinite(problem: ShortestPathProblem, ends: Flags, may_stay: bool, request: Request) -> Infinities:
    analysis, allowed = problem.analysis, problem.allowed
    # If no reward is positive, only end components with no rewards need classifying, and those are far quicker to find.
    seeks_all = request.memo.is_kept or problem.reward.max(initial=0.0) > 0
    mecs = request.mecs(analysis, allowed if seeks_all else allowed & (problem.reward == 0))
    if seeks_all and may_stay and not mecs.size:
        nowhere, flat = np.zeros(analysis.nodes, np.bool_), np.zeros(analysis.nodes)
        classes = MecClasses(mecs.inside, nowhere, mecs.inside, flat)
        return Infinities(nowhere, nowhere, mecs.inside, classes, problem, mecs, flat)
    classes = classify_mecs(problem, mecs, request)
    zero_gain = request.mecs(analysis, classes.zero_choices)

    bounded = ends | analysis.nodes_with(allowed)
    if may_stay:
        havens = ends | classes.positive_nodes | (zero_gain.label >= 0)
        bounded, allowed = almost_surely_reach(analysis, havens, allowed, request.tuning)
        allowed = allowed & ~analysis.can_reach(~bounded, allowed).hit

    gain = analysis.can_reach(classes.positive_nodes, allowed)
    potential = classes.potential
    if classes.positive_nodes.any():
        if may_stay:
            _refuse_both_infinities(problem, classes.positive_nodes, gain.nodes)
        allowed = allowed & ~analysis.choices_of(gain.nodes)
        zero_gain = request.mecs(analysis, zero_gain.inside & allowed)
        potential = np.where(gain.nodes, 0.0, potential)
    return Infinities(gain.nodes, ~bounded, gain.hit, classes, problem.restricted_to(allowed), zero_gain, potential)


def _refuse_both_infinities(problem: ShortestPathProblem, positive_nodes: Flags, gaining: Flags) -> None:
    """Raise an error if some state can reach a gaining loop, but only at the risk of entering a losing one."""
    analysis = problem.analysis
    torn = (analysis.can_reach(positive_nodes, analysis.all_choices).nodes & ~gaining)[: problem.states]
    if torn.any():
        raise errors.both_infinities(int(np.argmax(torn)))


def _assemble_policy(analysis: GraphAnalysis, found: Infinities, candidates: Flags, resting: Flags) -> Indices:
    """Build one policy for the finite and the infinite values.

    The `candidates` earn the values that are not `inf`. A policy may stop, or stay for ever, at the `resting` nodes.
    """
    positive_choices, positive_nodes = found.classes[:2]
    if not positive_nodes.any():
        if not found.zero_gain.size:
            return first_flagged(analysis.graph, candidates)
        return analysis.proper_policy(candidates, resting | found.losing)
    heading = found.towards_gain & ~analysis.choices_of(analysis.nodes_with(positive_choices))
    candidates = candidates | positive_choices | heading
    elsewhere = analysis.proper_policy(candidates, resting | found.losing | positive_nodes)
    return np.where(found.gaining, analysis.proper_policy(candidates, positive_nodes), elsewhere)
