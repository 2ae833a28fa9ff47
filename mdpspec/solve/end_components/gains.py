"""The best mean reward per unit of time inside each end component."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.solve.algorithms.high_precision import solve_in_many_digits
from mdpspec.solve.certificate.odoni import Gains, gains_from_discounted
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.end_components.gain_search import Enough, GainSearch
from mdpspec.solve.graph.mec import EndComponents
from mdpspec.solve.problem import ShortestPathProblem
from mdpspec.solve.request import Request
from mdpspec.tensors.graph import Flags, Floats

DECIMAL_STOPPING = (1e-60, 1e-250)


def is_exact(gains: Gains) -> Flags:
    """Flag the components whose gain is known as closely as doubles allow."""
    return gains.high - gains.low <= 24 * gains.rounding


def best_gains(
    problem: ShortestPathProblem,
    mecs: EndComponents,
    request: Request,
    enough: Enough,
    needs_ties: bool = False,
    required: Enough | None = None,
) -> tuple[Gains, Floats]:
    """Narrow each component's gain until it is `enough`, or no more can be done. Also return each node's bias.

    With `needs_ties`, the search continues until the greedy choices include every tie. A large model is solved in many
    digits only to reach what is `required`, which may be less than `enough`.
    """
    if not mecs.size:
        return Gains(np.empty(0), np.empty(0), np.empty(0), mecs.inside), np.zeros(problem.analysis.nodes)
    search = GainSearch(_inside(problem, mecs), mecs, request, needs_ties)
    spare = int(search.is_exact)  # a bias settles after its gain does, so a small model gets one more solve
    for stopping in search.stoppings:
        gains = search.gains
        spare -= bool((is_exact(gains) if search.is_exact else is_exact(gains) | enough(gains)).all())
        if spare < 0 or not search.narrow(stopping, enough):
            break
    gains = search.gains
    is_adequate = bool((required or enough)(gains).all())
    if (
        request.is_estimate
        or enough(gains).all()
        or (is_adequate and problem.analysis.nodes > request.tuning.decimal_nodes)
    ):
        return gains, search.bias
    closer = gains_in_many_digits(problem, mecs, enough)
    # A solve in many digits lists no ties, so its result is not used if it only confirms that some gains are 0.
    if not closer or (is_adequate and (enough(gains) | (np.abs(closer.middle) <= 2 * closer.error)).all()):
        return gains, search.bias
    return closer, search.bias


def gains_in_many_digits(problem: ShortestPathProblem, mecs: EndComponents, enough: Enough) -> Gains | None:
    gains = None
    for stopping in DECIMAL_STOPPING:
        discounted = replace(_inside(problem, mecs), stopping=stopping)
        if not (bounds := solve_in_many_digits(discounted, Tolerance(1e-12, 1.0))):
            break
        gains = gains_from_discounted(discounted, bounds, mecs)
        if enough(gains).all():
            break
    return gains


def _inside(problem: ShortestPathProblem, mecs: EndComponents) -> ShortestPathProblem:
    return replace(problem, allowed=mecs.inside, boundary_value=np.zeros(problem.analysis.nodes))
