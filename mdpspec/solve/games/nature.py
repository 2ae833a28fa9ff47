"""Finds nature's best distributions, by sorting the outcomes by their worth and filling the best ones first.

Nature maximises here, so a caller that wants the minimum negates the worths.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import inline, kernel
from mdpspec.solve.bellman import Bellman
from mdpspec.solve.certificate.covering import FULL, LOW, TIED, Offers, Worths, weighted
from mdpspec.solve.certificate.induction import ErrorTrackingBackup, Stage
from mdpspec.solve.certificate.rounding import largest
from mdpspec.solve.q_values import action_values
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.game import Draws, Nature
from mdpspec.tensors.graph import Flags, Floats, Indices

GAIN_FIRST = 1e6  # when paths are ranked, the spread of the gains counts this many times more than that of the biases


class Response(NamedTuple):
    order: Indices  # (edges,); each node's edges from best to worst, numbered within the node
    chances: Floats  # (edges,)

    @staticmethod
    def unsorted(draws: Draws) -> Response:
        order = np.arange(len(draws.child)) - draws.per_edge(draws.first[:-1])
        return Response(order.astype(np.int32), np.zeros(len(draws.child)))


def best_response(draws: Draws, worths: Floats) -> Response:
    """Return nature's best distributions. `worths` has the paths' worths, and the nodes' are filled in after them."""
    response = Response.unsorted(draws)
    _respond_to_all(draws, worths, response)
    return response


def path_worths(nature: Nature, answer: Answer, direction: float) -> Worths:
    """Rank the paths by their Q-values, times `direction`. Under an average, the gain counts before the bias."""
    if answer.bias is None:
        values, errors = action_values(nature.paths, answer)
    else:
        values, errors = relative_values(nature, answer)
        if not has_one_gain(answer):
            gains, doubts = later_gains(nature, answer)
            own = np.repeat(answer.values, np.diff(nature.paths.graph.first[: len(answer.values) + 1]))
            changes = np.where(np.abs(gains - own) > 4 * doubts, gains - own, 0.0)
            values = values + changes * (
                GAIN_FIRST * max(largest(values), np.ptp(answer.values)) / np.ptp(answer.values)
            )
    return with_room(nature.draws, direction * values, errors)


def has_one_gain(answer: Answer) -> bool:
    return bool(np.max(answer.values - answer.errors) <= np.min(answer.values + answer.errors))


def relative_values(nature: Nature, answer: Answer) -> Stage:
    """Return each path's reward plus the next bias, with its error."""
    assert answer.bias is not None and answer.bias_errors is not None
    sign = nature.paths.criterion.sign
    q = ErrorTrackingBackup(nature.paths).q_values(
        Stage(sign * answer.bias, np.nan_to_num(answer.bias_errors, posinf=0.0))
    )
    return Stage(sign * q.values, q.errors)


def later_gains(nature: Nature, answer: Answer) -> Stage:
    """Return the mean gain after each path, with its error."""
    bellman, rounding = Bellman(nature.paths), ErrorTrackingBackup(nature.paths).rounding
    return Stage(
        bellman.expectations(answer.values), bellman.expectations(answer.errors + rounding * np.abs(answer.values))
    )


def with_room(draws: Draws, values: Floats, errors: Floats) -> Worths:
    return Worths(np.pad(values, (0, draws.nodes)), np.pad(errors, (0, draws.nodes)))


def no_offers(draws: Draws) -> Offers:
    return Offers(np.zeros(len(draws.child), np.int8), np.zeros(draws.nodes))


def mend_offers(draws: Draws, offers: Offers, worths: Worths, nodes: Flags, margin: float) -> None:
    """Make new offers at the flagged nodes, whose worths must already be filled in.

    An edge is tied if its worth is within `margin` times the errors of the worth of the last edge to be filled.
    """
    _offer(draws, offers, worths, Response.unsorted(draws), nodes, margin)


@inline
def _sort(draws: Draws, worths: Floats, order: Indices, node: int) -> None:
    """Sort a node's edges by worth, with Shell's sort, which is quick on the order that the last sweep left."""
    first, count = draws.first[node], draws.first[node + 1] - draws.first[node]
    gap = 1
    while gap < count // 9:
        gap = 3 * gap + 1
    while gap > 0:
        for place in range(gap, count):
            moved, hole = order[first + place], place
            worth = worths[draws.child[first + moved]]
            while hole >= gap and worths[draws.child[first + order[first + hole - gap]]] < worth:
                order[first + hole] = order[first + hole - gap]
                hole -= gap
            order[first + hole] = moved
        gap //= 3


@inline
def respond(draws: Draws, worths: Floats, response: Response, node: int) -> None:
    """Give one node its best distribution, and its worth under that."""
    _sort(draws, worths, response.order, node)
    first, left, dust, total = draws.first[node], draws.free[node], draws.dust[node], 0.0
    for place in range(first, draws.first[node + 1]):
        edge = first + response.order[place]
        extra = 0.0 if left <= dust else draws.width[edge] if left >= draws.width[edge] - dust else left
        left -= extra
        response.chances[edge] = draws.low[edge] + extra
        total += weighted(response.chances[edge], worths[draws.child[edge]])
    worths[draws.paths + node] = total


@kernel
def _respond_to_all(draws: Draws, worths: Floats, response: Response) -> None:
    for node in range(len(draws.free)):
        respond(draws, worths, response, node)


@kernel
def _offer(draws: Draws, offers: Offers, worths: Worths, response: Response, nodes: Flags, margin: float) -> None:
    values, errors = worths
    for node in range(len(draws.free)):
        if not nodes[node]:
            continue
        _sort(draws, values, response.order, node)
        first, end, dust = draws.first[node], draws.first[node + 1], draws.dust[node]
        left, pivot, is_simplex = draws.free[node], -1, True
        for place in range(first, end):
            edge = first + response.order[place]
            width = draws.width[edge]
            is_simplex = is_simplex and (width == 0 or width >= draws.free[node] - dust)
            offers.roles[edge] = LOW
            if pivot < 0 and width > 0:
                pivot = edge if left <= width + dust else -1
                offers.roles[edge] = FULL
                left -= width
        if pivot < 0:  # Nothing is free, or rounding has left a little over.
            pivot = first + response.order[end - 1]
        offers.roles[pivot] = TIED
        # If any one edge can take all the free probability, every corner is offered, so no ranking can be wrong.
        floor = -np.inf if is_simplex else values[draws.child[pivot]] - margin * errors[draws.child[pivot]]
        ceiling = values[draws.child[pivot]] + margin * errors[draws.child[pivot]]
        for edge in range(first, end):
            high = values[draws.child[edge]] + margin * errors[draws.child[edge]]
            if offers.roles[edge] == LOW and draws.width[edge] > 0 and (is_simplex or high > floor):
                offers.roles[edge], ceiling = TIED, max(ceiling, high)
        has_grown = True
        while has_grown:
            has_grown, left = False, draws.free[node]
            for edge in range(first, end):
                worth, doubt = values[draws.child[edge]], margin * errors[draws.child[edge]]
                if offers.roles[edge] == FULL and worth - doubt < ceiling:
                    offers.roles[edge], ceiling, has_grown = TIED, max(ceiling, worth + doubt), True
                left -= draws.width[edge] if offers.roles[edge] == FULL else 0.0
        offers.left[node] = max(left, 0.0)
