"""Proposes errors for the check: in closed form, or as the values of a problem whose rewards are the steps' errors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import kernel, unsigned
from mdpspec.solve.algorithms.gauss_seidel import StoppingRule
from mdpspec.solve.algorithms.topological import TopologicalSolver
from mdpspec.solve.certificate.check import TIE, advantage_of
from mdpspec.solve.certificate.rounding import EPSILON, UNDERFLOW, row_rounding
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.graph.scc import Sccs
from mdpspec.solve.problem import Equations, ShortestPathProblem
from mdpspec.support import progress
from mdpspec.tensors.graph import Flags, Floats, Indices
from mdpspec.tensors.partition import over_nodes
from mdpspec.tensors.rows import choices_of

LEAST_SLACK = 1e-20  # relative to the value; enough to cover the rounding of an error that is within tolerance
SHARES = (0.25, 1e-3)  # the search stops once no error rises by more than this share of its slack
FAR_PAST = 1e-3  # where values are to be exact, a closed form may use only this share of the tolerance


class HopelessError(Exception):
    """Raised when a policy of seemingly optimal choices takes so many steps that rounding swamps the values."""


class StepErrors(NamedTuple):
    """The error that each step contributes.

    Any choice may show that a value is too low. A choice that ties for best may also show that it is too high.
    """

    of_choice: Floats  # what one step can add to the error
    slack: Floats  # (nodes,); at first the size of the best advantage, with its rounding


def candidate_errors(
    solver: TopologicalSolver,
    residual: ShortestPathProblem,
    correction: Floats,
    values: Floats,
    tolerance: Tolerance,
    aim: float,
) -> Iterator[Floats]:
    """Yield candidate errors, the cheapest first.

    `correction` solves `residual`, which is the problem shaped by `values - correction`.
    """
    live, order = solver.live, solver.sccs.order
    is_first = correction is values
    room = 0.0 if solver.is_small or not is_first else tolerance.relative * (FAR_PAST if solver.is_exact else 0.5)
    errors = np.zeros(len(values))
    if not solver.has_cycles and len(order) * (step := 4 * row_rounding(residual.graph)) < room / 4:
        _grow_with_depth(order, values, step, errors)
        yield errors

    steps = StepErrors(np.zeros(residual.analysis.choices), np.zeros(len(values)))
    surveyed = over_nodes(residual.graph, _list_step_errors, residual.equations, correction, TIE * is_first, steps)
    largest, share = 2 * np.max(surveyed, axis=0)
    uniform = len(residual.layers) * largest / residual.stopping if residual.stopping else np.inf
    if share < room:  # every step has a reward, so a fixed share of each value is enough
        yield np.multiply(np.abs(values, out=errors, where=live), share + LEAST_SLACK, out=errors)
    elif uniform < np.inf and uniform < room * tolerance.scale(values).min(where=live, initial=np.inf):
        yield np.multiply(live, uniform, out=errors)
    else:
        errors = np.zeros(len(values))

    _add_slack(solver.sccs, solver.factored, values, tolerance.least_scale, aim, steps.slack)
    for settled in SHARES:
        with progress.timed("searching for errors"):
            rule = StoppingRule(share=settled, scale=steps.slack, is_for_errors=True)
            solver.run(residual.with_rewards(steps.of_choice), errors, rule)
        # Without cycles no policy is slow. A node's error may still dwarf its own slack, if later values cancel to 0.
        if solver.has_cycles and rule.is_hopeless(errors):
            raise HopelessError
        yield errors
        if not solver.has_cycles:  # Such a node's slack must also cover the rounding of its error.
            np.maximum(steps.slack, 64 * EPSILON * errors, out=steps.slack)


@kernel
def _grow_with_depth(order: Indices, values: Floats, step: float, errors: Floats) -> None:
    """Fill in errors for a problem without cycles, in which each node adds one rounding to those before it."""
    for depth in range(len(order)):
        errors[order[depth]] = (depth + 1) * (step * abs(values[order[depth]]) + 4 * UNDERFLOW)


@kernel
def _list_step_errors(
    equations: Equations, values: Floats, tie: float, found: StepErrors, low: int, high: int
) -> tuple[float, float]:
    """Fill in each step's error. Return the largest error, and the largest ratio of an error to its reward."""
    largest = share = 0.0
    for node in range(unsigned(low), high):
        top, top_rounding = -np.inf, 0.0
        leader = -1
        for choice in choices_of(equations.graph, node):
            if equations.allowed[choice]:
                advantage, rounding = advantage_of(equations, values, node, choice)
                found.of_choice[choice] = advantage + rounding + 4 * EPSILON * abs(advantage)
                if advantage > top:
                    top, top_rounding = advantage, rounding
                    leader = choice
        tied_from = top - tie * abs(values[node]) - 2 * (abs(top) + top_rounding)
        for choice in choices_of(equations.graph, node):
            if equations.allowed[choice] and not found.of_choice[choice] < tied_from:
                advantage, rounding = top, top_rounding
                if choice != leader:
                    advantage, rounding = advantage_of(equations, values, node, choice)
                error = found.of_choice[choice] = (1 + 4 * EPSILON) * (abs(advantage) + rounding)
                found.slack[node] = max(found.slack[node], abs(top) + rounding)
                largest = max(largest, error)
                share = max(share, error / abs(equations.reward[choice]))
    return largest, share


@kernel
def _add_slack(sccs: Sccs, factored: Flags, values: Floats, least: float, most: float, slack: Floats) -> None:
    """Give each node the greatest relative slack in its SCC. With uniform slack, sweeps pass the check much sooner."""
    for scc in range(len(sccs.starts) - 1):
        nodes = sccs.order[sccs.starts[scc] : sccs.starts[scc + 1]]
        common = 0.0
        if len(nodes) > 1 and not factored[nodes[0]]:
            for node in nodes:
                common = max(common, slack[node] / max(abs(values[node]), least))
        for node in nodes:
            slack[node] += max(abs(values[node]), least) * (min(common, most) + LEAST_SLACK) + UNDERFLOW
