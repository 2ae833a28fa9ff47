"""Solves for the chance of reaching a goal, or of staying safe. Chances of exactly 0 and 1 come from the graph."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.solve.graph.attractors import GraphAnalysis
from mdpspec.solve.graph.mec import EndComponents, almost_surely_reach
from mdpspec.solve.problem import ShortestPathProblem
from mdpspec.solve.reductions.mec_quotient import Stay
from mdpspec.solve.request import Request
from mdpspec.solve.shortest_path.solver import solve_shortest_path, solve_with_free_mecs
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Flags, Tensors
from mdpspec.tensors.segments import first_flagged


class Prob01(NamedTuple):
    """What the graph alone shows of the chance to reach the goal."""

    never: Flags  # the nodes where the chance is 0
    surely: Flags  # the nodes where the chance is 1
    settled: Flags  # the best choices of those nodes
    mecs: EndComponents | None = None  # the MECs among the other nodes, if any node may loop for ever


def refusal(tensors: Tensors, request: Request) -> str | None:
    return None if tensors.criterion.is_chance and not tensors.has_horizon else "it needs a chance, and no horizon"


def solve_reachability(tensors: Tensors, request: Request) -> Answer:
    analysis = request.memo.analysis_of(tensors.graph)
    is_safety = tensors.criterion.kind == "safety"
    goal = tensors.on_nodes(tensors.is_terminal & (tensors.terminal_value == 0) if is_safety else tensors.goal)
    seeks_goal = tensors.criterion.maximize != is_safety
    never, surely, settled, mecs = prob01_max(analysis, goal, request) if seeks_goal else prob01_min(analysis, goal)
    # Safety is not 1 less the chance to reach, since a small chance of it would then be lost in rounding.
    boundary_value = (never if is_safety else surely).view(np.int8) * np.int8(tensors.criterion.sign)
    undecided = analysis.choices_of(~(never | surely))
    problem = ShortestPathProblem(analysis, undecided, np.zeros(analysis.choices), boundary_value, tensors.layers)
    if mecs:
        bounds = solve_with_free_mecs(problem, mecs, Stay.barred(mecs), request)[0]
    else:
        bounds = solve_shortest_path(problem, request)
    for flags in (bounds.best, bounds.certified):
        flags |= settled
    if mecs:
        policy = analysis.proper_policy(bounds.certified, goal | never)
    else:
        policy = first_flagged(tensors.graph, bounds.certified)
    answer = request.answer(tensors, bounds, policy)
    np.clip(answer.values, 0.0, 1.0, out=answer.values)
    return answer


def prob01_max(analysis: GraphAnalysis, goal: Flags, request: Request) -> Prob01:
    never = ~analysis.can_reach(goal, analysis.all_choices).nodes
    hopeless = analysis.choices_of(never)
    mecs = request.mecs(analysis, ~hopeless)
    if not mecs.size:
        risk = analysis.cannot_avoid(never, analysis.all_choices)
        return Prob01(never, ~risk.nodes, hopeless | ~risk.hit)
    surely, keeping = almost_surely_reach(analysis, goal, ~hopeless, request.tuning)
    return Prob01(never, surely, hopeless | keeping, request.mecs(analysis, mecs.inside & ~analysis.choices_of(surely)))


def prob01_min(analysis: GraphAnalysis, goal: Flags) -> Prob01:
    """Find where the minimum chance is 0 or 1. No end component is left among the other nodes."""
    risk = analysis.cannot_avoid(goal, analysis.all_choices)
    never = ~risk.nodes
    avoiding = ~risk.hit
    del risk
    surely = ~analysis.can_reach(never, analysis.all_choices).nodes
    return Prob01(never, surely, avoiding | analysis.choices_of(surely))
