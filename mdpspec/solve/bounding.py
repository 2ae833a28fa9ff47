"""Looks for errors that pass the proof: first in closed form, then as the values of a problem that pays the stakes."""

from __future__ import annotations

import numpy as np

from mdpspec import pages
from mdpspec.kernels import kernel
from mdpspec.solve import proof
from mdpspec.solve.accuracy import EPSILON, UNDERFLOW, Tolerance
from mdpspec.solve.problem import Bounds, Problem
from mdpspec.solve.search import Search
from mdpspec.solve.structure import Components
from mdpspec.solve.sweeps import Rule
from mdpspec.tensors.graph import Flags, Floats

LEAST_SLACK = 1e-20  # relative to the value; enough to cover the rounding of an error that is within tolerance
SUMMING = 4 * EPSILON  # covers adding the corrections to the values
SHARES = (0.25, 1e-3)  # of its slack, by which an error may still rise when the search stops


def find_errors(
    search: Search, left: Problem, latest: Floats, values: Floats, tolerance: Tolerance, aim: float
) -> Bounds | None:
    """`latest` solves `left`, which is the search's problem as reshaped by the rest of `values`."""
    is_first, errors, best = latest is values, pages.zeros(len(values)), None
    found, largest, share = proof.stakes(left, latest, proof.TIE if is_first else 0.0)
    if not search.cheap and _guess(search, values, tolerance, largest, share if is_first else np.inf, errors):
        best = proof.check(left, found, values, errors)
    if best is None:
        slack = found.noise
        _add_slack(search.components, search.eliminated, values, tolerance.least_scale, aim, slack)
        for settled in SHARES:
            search.run(left.paying(found.stake), errors, Rule(share=settled, scale=slack, is_for_errors=True))
            if (best := proof.check(left, found, values, errors)) is not None:
                break
    if best is None:
        return None
    for part in pages.slices(len(values)):
        errors[part] += search.live[part] * (SUMMING * (np.abs(values[part]) + errors[part]))
    return Bounds(values, errors, best, found.earning)


def _guess(search: Search, values: Floats, tolerance: Tolerance, largest: float, share: float, errors: Floats) -> bool:
    """Where every step pays, a share of each value may do. Under a discount, so may one error for all nodes."""
    problem, allowed = search.problem, tolerance.relative / 2
    if (share := 2 * share + LEAST_SLACK) < allowed:
        np.abs(values, out=errors, where=search.live)
        errors *= share
        return True
    if problem.leak:
        uniform = 2 * len(problem.layers) * largest / problem.leak
        if uniform < allowed * tolerance.scale(values).min(where=search.live, initial=np.inf):
            errors[search.live] = uniform
            return True
    return False


@kernel
def _add_slack(found: Components, eliminated: Flags, values: Floats, least: float, most: float, noise: Floats) -> None:
    """Gives each node the worst relative noise in its component. Even slack lets sweeps pass the proof much sooner."""
    for component in range(len(found.starts) - 1):
        nodes, common = found.order[found.starts[component] : found.starts[component + 1]], 0.0
        if len(nodes) > 1 and not eliminated[nodes[0]]:
            for node in nodes:
                common = max(common, noise[node] / max(abs(values[node]), least))
        for node in nodes:
            noise[node] += max(abs(values[node]), least) * (min(common, most) + LEAST_SLACK) + UNDERFLOW
