"""Replaces the first declared optimal policy by the quickest one, if the declared one takes far longer to stop."""

from __future__ import annotations

import numpy as np

from mdpspec.limits import Limits
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.algorithms.gauss_seidel import StoppingRule
from mdpspec.solve.algorithms.topological import TopologicalSolver
from mdpspec.solve.certificate.check import advantages
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.graph.attractors import GraphAnalysis
from mdpspec.solve.graph.mec import almost_surely_reach
from mdpspec.solve.problem import ShortestPathProblem
from mdpspec.solve.request import Memo, Request
from mdpspec.solve.tuning import TUNED
from mdpspec.support import progress
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Flags, Floats, Indices, Offsets, Tensors
from mdpspec.tensors.segments import at_least, first_flagged, flags_of, greatest, per_choice
from mdpspec.tensors.visits import shortest_way_to_stop, visited_nodes

DAWDLING = 10  # a policy dawdles if it takes this many times the steps of the quickest optimal policy
FOR_EVER = 1e9  # a number of steps that stands for never stopping
STEP_ERROR = 1e-3  # the error that is allowed in each counted step


@np.errstate(all="ignore")
def quickest_policy(
    tensors: Tensors, answer: Answer, start: tuple[Offsets, Floats] | None, limits: Limits | None = None
) -> Indices:
    """Return `answer.policy`, unless an equally good policy stops over ten times sooner from the start.

    Without a start, all states count equally. States from which no optimal policy is sure to stop are left out.
    """
    if not _may_dawdle(tensors, answer):
        return answer.policy
    assert answer.certified is not None
    analysis = GraphAnalysis(tensors.graph)
    of_draw_nodes = np.ones(analysis.choices - tensors.choices, np.bool_)
    optimal = np.concatenate([answer.certified, of_draw_nodes])
    declared = np.concatenate([flags_of(answer.policy, tensors.choices), of_draw_nodes])
    counter = _StepCounter(tensors, analysis, limits or Limits())
    with progress.timed("comparing the times of tied policies"):
        if start is not None:
            # What the declared policy reaches from the start is often a small part of the model.
            declared &= per_choice(tensors.graph, visited_nodes(tensors, declared, start[0]))
            if _is_plainly_quick(tensors, counter, declared, optimal, start):
                return answer.policy
        stops, optimal = almost_surely_reach(analysis, analysis.ends, optimal, TUNED)
        shares = np.where(stops[: tensors.states], 1.0 if start is None else np.bincount(*start, tensors.states), 0.0)
        if not shares.any():
            return answer.policy
        declared_steps = counter.mean(declared, shares)[0]
        if declared_steps <= DAWDLING * shares[~tensors.is_terminal].sum():
            return answer.policy
        fewest_steps, quickest = counter.mean(optimal, shares)
    if not declared_steps > DAWDLING * fewest_steps:
        return answer.policy
    proper = analysis.proper_policy(optimal, analysis.ends, preferred=quickest)[: tensors.states]
    return np.where(stops[: tensors.states], proper, answer.policy)


def _is_plainly_quick(
    tensors: Tensors, counter: _StepCounter, declared: Flags, optimal: Flags, start: tuple[Offsets, Floats]
) -> bool:
    """Tell whether the declared policy is quick even beside the shortest path to an end, which is cheap to find."""
    states, chances = start
    steps = -chances @ counter.values(declared, FOR_EVER)[1][states]
    return bool(steps <= DAWDLING * shortest_way_to_stop(tensors, optimal, states))


def _may_dawdle(tensors: Tensors, answer: Answer) -> bool:
    criterion = tensors.criterion
    # A discount already penalises delay.
    if answer.certified is None or criterion.kind == "safety" or criterion.discount < 1:
        return False
    if np.count_nonzero(answer.certified) <= np.count_nonzero(answer.policy >= 0):
        return False
    if criterion.is_chance or tensors.terminal_value.any():
        return True
    # If every step pays a similar amount, policies with equal values take a similar time.
    least, most = tensors.reward.min(), tensors.reward.max()
    return not (0 < most <= DAWDLING * least or DAWDLING * most <= least < 0)


class _StepCounter:
    """Estimates the least expected number of steps to stop, using only the allowed choices."""

    def __init__(self, tensors: Tensors, analysis: GraphAnalysis, limits: Limits) -> None:
        self._tensors = tensors
        self._analysis = analysis
        self._request = Request(Tolerance(STEP_ERROR, 1.0), TUNED, limits, MemoryBudget(limits), Memo(is_kept=False))

    def values(self, allowed: Flags, most_steps: float = np.inf) -> tuple[ShortestPathProblem, Floats]:
        """Return the counting problem and its values, which are the negated steps from each node.

        Without `most_steps`, every node must be able to stop for certain.
        """
        analysis = self._analysis
        step_cost = np.zeros(analysis.choices)
        step_cost[: self._tensors.choices] = -1.0
        stopping = 1 / most_steps
        problem = ShortestPathProblem(
            analysis, allowed, step_cost, np.zeros(analysis.nodes), self._tensors.layers, 1 - stopping, stopping
        )
        solver = TopologicalSolver(problem, self._request)
        values = solver.first_guess(problem)
        solver.run(problem, values, StoppingRule(floor=STEP_ERROR))
        return problem, values

    def mean(self, allowed: Flags, shares: Floats) -> tuple[float, Indices]:
        """Return the fewest expected steps, weighted by the states' `shares`, and a policy that achieves them."""
        graph, states = self._tensors.graph, self._tensors.states
        stops, allowed = almost_surely_reach(self._analysis, self._analysis.ends, allowed, TUNED)
        if shares[~stops[:states]].any():
            return np.inf, np.empty(0, np.int32)
        problem, values = self.values(allowed)
        advantage = advantages(problem, values)
        quickest = allowed & at_least(graph, advantage, greatest(graph, advantage) - STEP_ERROR)
        return -float(shares @ values[:states]), first_flagged(graph, quickest)
