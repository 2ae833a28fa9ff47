"""Tries one proof after another, until the tolerance is met."""

from __future__ import annotations

import numpy as np

from mdpspec.solve.algorithms.high_precision import solve_in_many_digits
from mdpspec.solve.algorithms.topological import TopologicalSolver, topological_solver
from mdpspec.solve.certificate.check import advantages
from mdpspec.solve.errors import overflow
from mdpspec.solve.graph.mec import EndComponents
from mdpspec.solve.problem import Bounds, ShortestPathProblem
from mdpspec.solve.reductions.mec_quotient import MecQuotient, Stay
from mdpspec.solve.request import Request
from mdpspec.solve.shortest_path.iterative_refinement import prove_values, search_values
from mdpspec.solve.shortest_path.plateaus import solve_with_plateaus
from mdpspec.solve.shortest_path.top_plateau import solve_below_ceiling
from mdpspec.tensors.graph import Flags, Floats
from mdpspec.tensors.segments import at_least, flags_of, greatest


def solve_shortest_path(problem: ShortestPathProblem, request: Request) -> Bounds:
    """Return the best bounds that were found, which may miss the tolerance."""
    solver = topological_solver(problem, request)
    values = search_values(problem, solver, request)
    if not request.is_proved and np.isfinite(values).all():
        return _taken_on_trust(problem, solver, values)
    # The usual proof is the tighter and cheaper one, but slow to fail where plain sweeps did not settle the values.
    may_dawdle = not solver.is_small and request.log.method != "value-iteration"
    if may_dawdle and (found := solve_below_ceiling(problem, solver, values, request)):
        return found
    found = prove_values(problem, solver, values, request)
    is_large = len(solver.sccs.order) > request.tuning.decimal_nodes
    if request.is_estimate and is_large:
        return found
    if np.isfinite(found.values).all():
        if request.tolerance.is_met(found.values, found.errors):
            return found
        if is_large and not may_dawdle and (closer := solve_below_ceiling(problem, solver, values, request)):
            return closer
        if is_large and solver.has_cycles and (closer := solve_with_plateaus(problem, solver, found.values, request)):
            return closer
    if closer := solve_in_many_digits(problem, request.tolerance):
        request.log.note("policy-iteration", 1)
        return closer
    if (overflown := np.isinf(found.values[: problem.states])).any():
        raise overflow(int(np.argmax(overflown)))
    return found._replace(values=np.nan_to_num(found.values))


def _taken_on_trust(problem: ShortestPathProblem, solver: TopologicalSolver, values: Floats) -> Bounds:
    if solver.has_cycles:
        greedy = flags_of(solver.policy, problem.analysis.choices)
    else:
        advantage = advantages(problem, values)
        greedy = problem.allowed & at_least(problem.graph, advantage, greatest(problem.graph, advantage))
    return Bounds(values, np.zeros(len(values)), greedy, greedy.copy())


def solve_with_free_mecs(
    problem: ShortestPathProblem, mecs: EndComponents, stay: Stay, request: Request
) -> tuple[Bounds, Flags]:
    """Solve a problem in which moving inside `mecs` pays nothing. Also flag those where staying earns the value."""
    quotient = MecQuotient(problem, mecs, stay)
    bounds = solve_shortest_path(quotient.problem, request)
    return quotient.expand(bounds), quotient.stays(bounds)
