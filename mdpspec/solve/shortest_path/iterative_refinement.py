"""Solves a `ShortestPathProblem` in doubles. While the bound is too wide, it solves for a correction to the values."""

from __future__ import annotations

import numpy as np

from mdpspec.solve.algorithms.gauss_seidel import FINEST, StoppingRule
from mdpspec.solve.algorithms.topological import TopologicalSolver
from mdpspec.solve.certificate.check import check, residual_problem
from mdpspec.solve.certificate.combining import CORRECTIONS, add_summing_error
from mdpspec.solve.problem import Bounds, ShortestPathProblem
from mdpspec.solve.request import Request
from mdpspec.solve.shortest_path.candidates import HopelessError, candidate_errors
from mdpspec.support import progress
from mdpspec.tensors.graph import Floats


def search_values(problem: ShortestPathProblem, solver: TopologicalSolver, request: Request) -> Floats:
    """Search for the values, each to an accuracy relative to its own size.

    If values may cancel, the search first uses a floor, and drops it only if some values turn out tiny.
    """
    values = solver.first_guess(problem, request.guess)
    aim = _first_aim(solver, request)
    is_sharp = request.is_proved and not request.is_estimate and not request.tolerance.sharp.floor
    floor = 0.0 if is_sharp and problem.has_one_sign else request.tolerance.floor
    with progress.timed("searching for values"):
        solver.run(
            problem, values, StoppingRule(aim, aim * floor), request.method, request.log, request.guess is not None
        )
        if is_sharp and (is_tiny := solver.live & (np.abs(values) < floor * aim / request.tolerance.relative)).any():
            values[is_tiny] = 0.0  # they are mostly noise, which would take long to fade
            solver.run(problem, values, StoppingRule(aim), request.method, request.log)
    return values


def prove_values(problem: ShortestPathProblem, solver: TopologicalSolver, values: Floats, request: Request) -> Bounds:
    """Prove bounds on the values, correcting them if need be. The errors are infinite if nothing could be proved."""
    required = request.tolerance
    tolerance = required if request.is_estimate else required.sharp
    aim = _first_aim(solver, request)
    found = None
    excess = np.inf
    residual, correction = problem, values
    for attempt in range(CORRECTIONS if solver.live.any() and np.isfinite(values).all() else 0):
        if attempt:
            aim *= min(1e-2, max(1e-4, 0.1 / excess))
            residual = residual_problem(residual, correction)
            correction = np.zeros(len(values))
            with progress.timed("correcting values that are %.3g times too uncertain", excess):
                solver.run(residual, correction, StoppingRule(share=aim, scale=tolerance.scale(values)))
            values = values + correction
        candidates = candidate_errors(solver, residual, correction, values, tolerance, aim)
        try:
            proved = next(filter(None, (check(residual, correction, errors) for errors in candidates)), None)
        except HopelessError:
            break
        if proved is None:
            if attempt:
                break
            continue
        add_summing_error(values, proved.errors, solver.live)
        found = proved._replace(values=values)
        before, excess = excess, tolerance.worst_excess(values, found.errors)
        if (
            excess <= 1
            and not attempt
            and solver.has_cycles
            and not solver.is_exact
            and _has_open_decisions(found, request)
        ):
            excess = np.inf
        elif excess <= 1 or (attempt >= 2 and excess > before / 2):
            break
    return found or _unproved(problem, solver, values)


def _has_open_decisions(found: Bounds, request: Request) -> bool:
    """Tell whether some choice looks worse than another, by too little for the bounds to show it."""
    return request.needs_decisions and not request.is_estimate and bool((found.best > found.certified).any())


def _first_aim(solver: TopologicalSolver, request: Request) -> float:
    """Return the relative move at which sweeps stop. It allows for 10,000 steps before the process ends."""
    if not request.is_proved:
        return max(FINEST, request.tolerance.relative * 1e-2)
    return FINEST if solver.is_exact else max(FINEST, min(request.tolerance.relative, 1e-3) * 1e-4)


def _unproved(problem: ShortestPathProblem, solver: TopologicalSolver, values: Floats) -> Bounds:
    return Bounds(values, np.where(solver.live, np.inf, 0.0), problem.allowed.copy(), problem.allowed.copy())
