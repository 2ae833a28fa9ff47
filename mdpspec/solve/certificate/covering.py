"""Proves that no distribution within the intervals is better for nature than those that it was offered.

Nature maximises here. Each edge of a node is `FULL`, `TIED` or `LOW`. The node offers one distribution for each tied
edge. In it, the full edges are at their upper ends, the others at their lower ends, and that tied edge takes all the
probability that is left. With one tied edge, this is a corner of the intervals. With several, it may exceed an upper
end, which favours nature.

Let `t` be the greatest worth of a tied edge. If every full edge is worth at least `t` and every low one at most `t`,
then no distribution within the intervals beats the one that is offered for `t`. The check shows this for all worths
within their errors. So the true values of the model with those offers also solve the equations with the intervals.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpspec.runtime.kernels import inline, kernel
from mdpspec.solve.certificate.rounding import EPSILON
from mdpspec.tensors.game import Draws
from mdpspec.tensors.graph import Flags, Floats

LOW, TIED, FULL = range(3)


class Offers(NamedTuple):
    roles: NDArray[np.int8]  # (edges,)
    left: Floats  # (nodes,); the probability left for a tied edge, once the full edges have their widths


class Worths(NamedTuple):
    """What each path is worth to nature. The arrays have extra entries after the paths, for the nodes."""

    values: Floats
    errors: Floats


def uncovered(draws: Draws, offers: Offers, worths: Worths) -> Flags:
    """Flag the nodes for which the offers are not proved to be enough. Fill in the nodes' worths under the offers."""
    failed = np.zeros(draws.nodes, np.bool_)
    _check(draws, offers, worths, failed)
    return failed


@inline
def extra_of(draws: Draws, offers: Offers, node: int, edge: int) -> float:
    """Return the probability that a tied edge gets above its lower end, when it takes all that is left."""
    left, width = offers.left[node], draws.width[edge]
    return width if abs(left - width) <= draws.dust[node] else left


@inline
def weighted(chance: float, worth: float) -> float:
    return chance * worth if chance > 0 else 0.0


@kernel
def _check(draws: Draws, offers: Offers, worths: Worths, failed: Flags) -> None:
    for node in range(len(draws.free)):
        least_full, most_low, tied_low, tied_high, best = np.inf, -np.inf, -np.inf, -np.inf, -np.inf
        total = error = tied_error = size = given = 0.0
        for edge in range(draws.first[node], draws.first[node + 1]):
            worth, doubt = worths.values[draws.child[edge]], worths.errors[draws.child[edge]]
            chance = draws.low[edge]
            if offers.roles[edge] == FULL:
                chance += draws.width[edge]
                given += draws.width[edge]
                least_full = min(least_full, worth - doubt)
            elif offers.roles[edge] == TIED:
                extra = extra_of(draws, offers, node, edge)
                tied_low, tied_high = max(tied_low, worth - doubt), max(tied_high, worth + doubt)
                best, tied_error = max(best, weighted(extra, worth)), max(tied_error, weighted(extra, doubt))
            elif draws.width[edge] > 0:
                most_low = max(most_low, worth + doubt)
            total += weighted(chance, worth)
            error += weighted(chance, doubt)
            size += weighted(chance, abs(worth))
        terms = draws.first[node + 1] - draws.first[node] + 4
        is_finite = abs(total + best) < np.inf
        worths.values[draws.paths + node] = total + best
        worths.errors[draws.paths + node] = (
            error + tied_error + terms * EPSILON * (size + abs(best)) if is_finite else 0.0
        )
        is_whole = (
            offers.left[node] >= 0 and abs(given + offers.left[node] - draws.free[node]) <= terms * draws.dust[node]
        )
        is_ordered = least_full >= tied_high and most_low <= tied_low
        failed[node] = not (is_whole and (is_ordered or draws.free[node] == 0))
