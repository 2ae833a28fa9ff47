"""The proof of `unbeatable`: an ordinary model over stored beliefs, whose value is at least the optimum.

The optimal value is convex in the belief, and scales in proportion with it. So if a next belief is a multiple of a
stored belief plus a remainder, it is worth at most that multiple of the stored belief's value plus a bound on the
remainder. The remainder is either split into corners, which are the beliefs that are certain of one state, or bounded
by the fast informed bound.

The search only says which stored belief to use, and which of the two bounds. The weights are computed here, so no
mistake in the search can make the proof wrong.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpspec.hidden.pomdp import Pomdp, Steps, push_forward, size_of
from mdpspec.hidden.shelves import Shelf, cells_of
from mdpspec.runtime.arrays import growing_zeros
from mdpspec.runtime.kernels import dot, inline, kernel
from mdpspec.solve.certificate.rounding import EPSILON
from mdpspec.tensors.csr import SparseRows, offsets_of
from mdpspec.tensors.graph import Flags, Floats, Graph, Indices, Offsets, Tensors
from mdpspec.tensors.mixing import add_to_row


class Payoffs(NamedTuple):
    """The rewards that the search uses.

    An infinite loss is replaced by a large one, which can only raise an upper bound.
    """

    rewards: Floats  # (rows,)
    informed: Floats  # (rows,); the fast informed bound
    discount: float


class Claims(NamedTuple):
    """The search's proposals for the upper bound.

    Each stored belief has a record for each offer of its group, and for each edge of those offers.
    """

    first_offer: Offsets  # (beliefs,)
    first_edge: Offsets  # (beliefs,)
    is_expanded: Flags  # (offers of beliefs,); an offer that is not expanded gets the fast informed bound
    part: Indices  # (edges of beliefs,); the stored belief that is subtracted from the next belief, or -1
    uses_corners: Flags  # (edges of beliefs,); whether the remainder is split into corners
    first_corner: int  # The corners, if any are stored, are the beliefs from here on, in the order of the members.


@inline
def informed_value(steps: Steps, informed: Floats, group: int, belief: Floats) -> float:
    best = -np.inf
    for offer in range(steps.first_offer[group], steps.first_offer[group + 1]):
        best = max(best, dot(belief, informed[steps.first_row[offer] : steps.first_row[offer + 1]]))
    return best


@inline
def take_out(part: Floats, belief: Floats, rest: Floats) -> float:
    """Return the greatest multiple of `part` that fits under `belief`, and write the remainder to `rest`."""
    multiple = np.inf
    for state in range(len(belief)):
        if belief[state] < multiple * part[state]:
            multiple = belief[state] / part[state]
    for state in range(len(belief)):
        rest[state] = max(belief[state] - multiple * part[state], 0.0)
    return multiple


def belief_model(pomdp: Pomdp, payoffs: Payoffs, beliefs: Shelf, claims: Claims, greatest: float) -> Tensors:
    """Build the model over the stored beliefs.

    `greatest` bounds the absolute value of any policy in any state. It is not read if no reward is positive.

    Every weight is shrunk by more than its rounding error. If no reward is positive, that can only raise a value.
    Otherwise each step gets an extra reward that covers all that the shrinking and the rounding may have lost.
    """
    steps, count = pomdp.steps, beliefs.size
    widest = int(steps.width.max(initial=0)) + int(np.diff(steps.first_member).max())
    rounding = 8 * (widest + 8) * EPSILON
    amends = 8 * rounding * greatest if (payoffs.rewards > 0).any() else 0.0
    offers = np.diff(steps.first_offer)[beliefs.group[:count]]
    choices = int(offers.sum())
    most = (
        np.diff(steps.first_edge) + 1 + (np.minimum(steps.width, len(pomdp.members)) if claims.first_corner >= 0 else 0)
    )
    room = int(np.add.reduceat(most, steps.first_offer[:-1])[beliefs.group[:count]].sum())
    rows = SparseRows(np.zeros(choices + 1, np.int64), growing_zeros(room, np.int32), growing_zeros(room, np.float64))
    rewards, scratch = np.zeros(choices), (np.empty(widest), np.empty(widest), np.full(count + 1, -1))
    _write(steps, payoffs, beliefs, claims, (count, 1 - rounding), rows, rewards, scratch)
    first, end = offsets_of(np.append(offers, [0, 0]), np.int32), rows.starts[-1]
    numbers, bases = np.arange(choices, dtype=np.int32), np.zeros(choices, np.int32)
    graph = Graph(first, numbers, bases, rows.starts, rows.column[:end], rows.weight[:end])
    return pomdp.as_model(graph, rewards + amends, count + 1, replace(pomdp.criterion, kind="total"))


@kernel
def _write(
    steps: Steps,
    payoffs: Payoffs,
    beliefs: Shelf,
    claims: Claims,
    figures: tuple[int, float],
    rows: SparseRows,
    rewards: Floats,
    scratch: tuple[Floats, Floats, Offsets],
) -> None:
    (count, kept), (buffer, spare, slots) = figures, scratch
    choice = end = 0
    for point in range(count):
        group = beliefs.group[point]
        belief, first = beliefs.data[cells_of(beliefs, point, size_of(steps, group))], steps.first_offer[group]
        for offer in range(first, steps.first_offer[group + 1]):
            begin, own = end, slice(steps.first_row[offer], steps.first_row[offer + 1])
            is_expanded = claims.is_expanded[claims.first_offer[point] + offer - first]
            paid = dot(belief, payoffs.rewards[own] if is_expanded else payoffs.informed[own])
            if is_expanded:
                push_forward(steps, offer, belief, buffer)
            for edge in range(steps.first_edge[offer], steps.first_edge[offer + is_expanded]):
                claim, reached = claims.first_edge[point] + edge - steps.first_edge[first], steps.edge_group[edge]
                size, part = size_of(steps, reached), claims.part[claim]
                rest = buffer[steps.edge_place[edge] : steps.edge_place[edge] + size]
                if 0 <= part < count and beliefs.group[part] == reached:
                    multiple = take_out(beliefs.data[cells_of(beliefs, part, size)], rest, spare[:size])
                    rest = spare[:size]
                    if multiple > 0:
                        end = add_to_row(rows, slots, begin, end, part, kept * multiple)
                if claims.uses_corners[claim] and claims.first_corner >= 0:
                    for state in range(size):
                        if rest[state] > 0:
                            corner = claims.first_corner + steps.first_member[reached] + state
                            end = add_to_row(rows, slots, begin, end, corner, kept * rest[state])
                else:
                    paid += payoffs.discount * informed_value(steps, payoffs.informed, reached, rest)
            end = add_to_row(rows, slots, begin, end, count, 1 - rows.weight[begin:end].sum())
            rewards[choice], rows.starts[choice + 1] = kept * paid, end
            choice += 1
