"""Point-based backups of both bounds, and the walks that pick the beliefs. Nothing here is trusted.

The lower bound is a set of vectors, each of which holds the values of one node of a controller. The upper bound is a
value for each stored belief. Each edge of a stored belief remembers the vector and the belief that gave its best
bounds, so a backup need only look at those that were added since.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.hidden.mixtures import Claims, Payoffs, informed_value, take_out
from mdpspec.hidden.pomdp import Steps, push_forward, size_of
from mdpspec.hidden.shelves import (
    CLOCK,
    DATA,
    Shelf,
    Singles,
    cells_of,
    greatest_gain,
    greatest_mean,
    has_room,
    new_item,
    put_in_table,
)
from mdpspec.runtime.kernels import dot, inline, kernel, unsigned
from mdpspec.tensors.graph import Flags, Floats, Indices, Offsets

OFFERS, EDGES, CHILDREN, IS_FULL = range(4)  # places in `Work.used`
SAME = 1e-9  # Beliefs that differ by about this much are taken for the same.


class Points(NamedTuple):
    lower: Floats
    upper: Floats
    vector: Indices  # the vector that gives `lower`
    scanned: Offsets  # the vectors' clock when `vector` was found
    offer: Offsets  # the offer whose backup beats `lower`, or -1


class Offers(NamedTuple):
    """The offers of the stored beliefs."""

    lower: Floats
    upper: Floats
    vectors_scanned: Offsets
    beliefs_scanned: Offsets


class Edges(NamedTuple):
    """The edges of the stored beliefs."""

    chance: Floats
    lower: Floats
    upper: Floats
    vector: Indices  # the vector that gives `lower`, or -1
    child: Indices  # the stored belief that the edge leads to, or -1


class Nodes(NamedTuple):
    """The controller node whose values each vector holds. A node is kept even when its vector is dropped."""

    offer: Indices
    witness: Indices  # the stored belief at which the vector was made, or -1
    first_child: Offsets
    child: Indices


class Work(NamedTuple):
    used: Offsets
    beliefs: Shelf
    vectors: Shelf
    claims: Claims
    points: Points
    offers: Offers
    edges: Edges
    nodes: Nodes
    corners: Floats  # (members,); the upper bound at each belief that is certain of one state
    fallback: Indices  # (groups,); the vector for an edge that has no chance
    hashed: Indices  # a hash table of the stored beliefs; each entry is a belief's number plus 1


class Scratch(NamedTuple):
    buffer: Floats
    spare: Floats
    lanes: Singles
    is_done: Flags  # for each offer of a group


class Walkers(NamedTuple):
    point: Indices  # each walker's stored belief, or -1 once it has stopped
    caution: Floats  # 0 follows the upper bound's best action, and 1 the lower bound's
    luck: Floats  # a uniform random number from 0 to 1, which picks the next edge


@inline
def _corner_value(steps: Steps, work: Work, group: int, belief: Floats) -> float:
    return dot(belief, work.corners[steps.first_member[group] : steps.first_member[group + 1]])


@inline
def _lower_value(
    work: Work, group: int, belief: Floats, mass: float, known: int, since: int, lanes: Singles
) -> tuple[float, int]:
    """Return the best vector's value at a belief, and that vector.

    `known` is the vector that was best when the clock showed `since`.
    """
    vectors, size = work.vectors, len(belief)
    is_kept = known >= 0 and vectors.lane[known] >= 0
    value = dot(belief, vectors.data[cells_of(vectors, known, size)]) if is_kept else -np.inf
    found = greatest_mean(vectors, group, belief, mass, since if is_kept else 0, lanes)
    if found >= 0 and found != known:
        other = dot(belief, vectors.data[cells_of(vectors, found, size)])
        if other > value:
            return other, found
    return value, known


@inline
def _upper_value(
    steps: Steps, payoffs: Payoffs, work: Work, group: int, belief: Floats, part: int, spare: Floats
) -> tuple[float, bool]:
    """Return the upper bound that the stored belief `part` gives for `belief`.

    Also tell whether the remainder is bounded better by the corners than by the fast informed bound.
    """
    value, rest = 0.0, belief
    if part >= 0:
        rest = spare[: len(belief)]
        value = (
            take_out(work.beliefs.data[cells_of(work.beliefs, part, len(belief))], belief, rest)
            * work.points.upper[part]
        )
    informed, split = informed_value(steps, payoffs.informed, group, rest), _corner_value(steps, work, group, rest)
    return value + min(informed, split), split < informed


@inline
def _evaluate(
    steps: Steps, payoffs: Payoffs, work: Work, point: int, offer: int, is_leading: bool, scratch: Scratch
) -> None:
    """Compute both bounds of one offer.

    Better mixtures for the upper bound are sought only if the offer `is_leading`.
    """
    group, claims, offers, edges = work.beliefs.group[point], work.claims, work.offers, work.edges
    belief, first = work.beliefs.data[cells_of(work.beliefs, point, size_of(steps, group))], steps.first_offer[group]
    own = claims.first_offer[point] + offer - first
    push_forward(steps, offer, belief, scratch.buffer)
    lower = upper = dot(belief, payoffs.rewards[steps.first_row[offer] : steps.first_row[offer + 1]])
    for edge in range(steps.first_edge[offer], steps.first_edge[offer + 1]):
        claim, reached = claims.first_edge[point] + edge - steps.first_edge[first], steps.edge_group[edge]
        if claims.is_expanded[own] and edges.chance[claim] == 0:
            continue
        after = scratch.buffer[steps.edge_place[edge] : steps.edge_place[edge] + size_of(steps, reached)]
        mass = edges.chance[claim] if claims.is_expanded[own] else after.sum()
        edges.chance[claim] = mass
        if mass == 0:
            continue
        least, vector = _lower_value(
            work, reached, after, mass, edges.vector[claim], offers.vectors_scanned[own], scratch.lanes
        )
        most, is_split = _upper_value(steps, payoffs, work, reached, after, claims.part[claim], scratch.spare)
        found = (
            greatest_gain(work.beliefs, reached, after, mass, offers.beliefs_scanned[own], scratch.lanes)
            if is_leading
            else -1
        )
        for part in (edges.child[claim] + 0, found):
            if part >= 0 and part != claims.part[claim]:
                other, splits = _upper_value(steps, payoffs, work, reached, after, part, scratch.spare)
                if other <= most:
                    most, is_split, claims.part[claim] = other, splits, part
        edges.vector[claim], claims.uses_corners[claim] = vector, is_split
        edges.lower[claim], edges.upper[claim] = least / mass, most / mass
        lower, upper = lower + payoffs.discount * least, upper + payoffs.discount * most
    offers.lower[own], offers.upper[own], claims.is_expanded[own] = lower, min(upper, offers.upper[own]), True
    offers.vectors_scanned[own] = work.vectors.used[CLOCK]
    if is_leading:
        offers.beliefs_scanned[own] = work.beliefs.used[CLOCK]


@kernel
def evaluate(steps: Steps, payoffs: Payoffs, work: Work, chosen: Indices, scratch: Scratch) -> None:
    """Look one step ahead from some stored beliefs.

    Each belief writes only its own records, so threads may share the work.
    """
    points, offers = work.points, work.offers
    for point in chosen:
        group, own = work.beliefs.group[point], work.claims.first_offer[point]
        belief, first = (
            work.beliefs.data[cells_of(work.beliefs, point, size_of(steps, group))],
            steps.first_offer[group],
        )
        count = steps.first_offer[group + 1] - first
        lower, vector = _lower_value(
            work, group, belief, 1.0, points.vector[point], points.scanned[point], scratch.lanes
        )
        points.lower[point], points.vector[point], points.scanned[point] = lower, vector, work.vectors.used[CLOCK]
        points.offer[point], upper = -1, -np.inf
        scratch.is_done[:count] = False
        for _ in range(count):
            rank = -1
            for other in range(count):
                if not scratch.is_done[other] and (rank < 0 or offers.upper[own + other] > offers.upper[own + rank]):
                    rank = other
            if offers.upper[own + rank] <= lower and upper > -np.inf:
                break
            _evaluate(steps, payoffs, work, point, first + rank, offers.upper[own + rank] > upper, scratch)
            scratch.is_done[rank], upper = True, max(upper, offers.upper[own + rank])
            if offers.lower[own + rank] > lower:
                lower, points.offer[point] = offers.lower[own + rank], first + rank


@inline
def _best_upper(steps: Steps, work: Work, point: int) -> float:
    group, best = work.beliefs.group[point], -np.inf
    for rank in range(steps.first_offer[group + 1] - steps.first_offer[group]):
        best = max(best, work.offers.upper[work.claims.first_offer[point] + rank])
    return best


@inline
def _note_gain(steps: Steps, work: Work, point: int) -> None:
    beliefs, group = work.beliefs, work.beliefs.group[point]
    size = size_of(steps, group)
    gain = _corner_value(steps, work, group, beliefs.data[cells_of(beliefs, point, size)]) - work.points.upper[point]
    if beliefs.lane[point] < 0 and gain > 0:
        put_in_table(beliefs, point, size)
    if beliefs.lane[point] >= 0:
        beliefs.gain[beliefs.lane[point]] = gain


@inline
def _new_vector(steps: Steps, payoffs: Payoffs, work: Work, point: int, buffer: Floats) -> int:
    group, offer, nodes = work.beliefs.group[point], work.points.offer[point], work.nodes
    size, first_claim = (
        size_of(steps, group),
        work.claims.first_edge[point] - steps.first_edge[steps.first_offer[group]],
    )
    vector = new_item(work.vectors, group, size)
    nodes.offer[vector], nodes.witness[vector], nodes.first_child[vector] = offer, point, work.used[CHILDREN]
    for edge in range(steps.first_edge[offer], steps.first_edge[offer + 1]):
        reached, child = steps.edge_group[edge], work.edges.vector[first_claim + edge]
        child = child if child >= 0 else work.fallback[reached]
        nodes.child[work.used[CHILDREN]] = child
        work.used[CHILDREN] += 1
        for state in range(size_of(steps, reached)):
            buffer[steps.edge_place[edge] + state] = work.vectors.data[work.vectors.at[child] + state]
    for state in range(size):
        row, later = steps.first_row[offer] + state, 0.0
        for entry in range(steps.first_entry[row], steps.first_entry[row + 1]):
            later += steps.entry_chance[unsigned(entry)] * buffer[unsigned(steps.entry_place[unsigned(entry)])]
        work.vectors.data[work.vectors.at[vector] + state] = payoffs.rewards[row] + payoffs.discount * later
    put_in_table(work.vectors, vector, size)
    work.fallback[group] = vector
    return vector


@kernel
def back_up(steps: Steps, payoffs: Payoffs, work: Work, chosen: Indices, least_gain: float, scratch: Scratch) -> None:
    """Update the bounds with what `evaluate` has just found. A new vector must gain more than `least_gain`."""
    points = work.points
    for point in chosen:
        group, own, offer = work.beliefs.group[point], work.claims.first_offer[point], points.offer[point]
        size, first = size_of(steps, group), steps.first_offer[group]
        points.upper[point] = min(points.upper[point], _best_upper(steps, work, point))
        if work.claims.first_corner >= 0 and 0 <= point - work.claims.first_corner < len(work.corners):
            work.corners[point - work.claims.first_corner] = points.upper[point]
        _note_gain(steps, work, point)
        if offer < 0:
            continue
        belief, backed_up = (
            work.beliefs.data[cells_of(work.beliefs, point, size)],
            work.offers.lower[own + offer - first],
        )
        lower, vector = _lower_value(
            work, group, belief, 1.0, points.vector[point], points.scanned[point], scratch.lanes
        )
        if backed_up > lower + least_gain:
            children = steps.first_edge[offer + 1] - steps.first_edge[offer]
            if has_room(work.vectors, size) and work.used[CHILDREN] + children <= len(work.nodes.child):
                lower, vector = backed_up, _new_vector(steps, payoffs, work, point, scratch.buffer)
            else:
                work.used[IS_FULL] = 1
        points.lower[point], points.vector[point], points.scanned[point] = lower, vector, work.vectors.used[CLOCK]


@inline
def _stored(steps: Steps, payoffs: Payoffs, work: Work, group: int, belief: Floats, is_new: bool) -> int:
    """Return the number of a stored belief, storing it first if it is new. Return -1 if there is no room."""
    beliefs, size, code = work.beliefs, len(belief), group * 0.618
    for state in range(size):
        code += belief[state] * ((state * 0.7548776662466927) % 1.0 + 1.0 / (state + 2))
    place = (int(code / SAME) * 2654435761) % len(work.hashed)
    while work.hashed[place]:
        point = work.hashed[place] - 1
        is_same = not is_new and beliefs.group[point] == group
        for state in range(size if is_same else 0):
            is_same = is_same and abs(beliefs.data[beliefs.at[point] + state] - belief[state]) <= SAME * belief[state]
        if is_same:
            return point
        place = (place + 1) % len(work.hashed)
    first, end = steps.first_offer[group], steps.first_offer[group + 1]
    own, claim, edges = work.used[OFFERS], work.used[EDGES], steps.first_edge[end] - steps.first_edge[first]
    if not (
        has_room(beliefs, size)
        and own + end - first <= len(work.offers.upper)
        and claim + edges <= len(work.edges.chance)
    ):
        work.used[IS_FULL] = 1
        return -1
    point = new_item(beliefs, group, size)
    for state in range(size):
        beliefs.data[beliefs.at[point] + state] = belief[state]
    work.hashed[place], work.claims.first_offer[point], work.claims.first_edge[point] = point + 1, own, claim
    work.used[OFFERS], work.used[EDGES] = own + end - first, claim + edges
    for offer in range(first, end):
        informed = payoffs.informed[steps.first_row[offer] : steps.first_row[offer + 1]]
        work.offers.upper[own + offer - first], work.offers.lower[own + offer - first] = dot(belief, informed), -np.inf
    work.points.upper[point], work.points.vector[point] = _best_upper(steps, work, point), -1
    for each in range(claim, claim + edges):
        work.claims.part[each] = work.edges.vector[each] = work.edges.child[each] = -1
    return point


@kernel
def store(steps: Steps, payoffs: Payoffs, work: Work, group: int, belief: Floats) -> int:
    return _stored(steps, payoffs, work, group, belief, True)


@kernel
def store_corners(steps: Steps, payoffs: Payoffs, work: Work, spare: Floats) -> None:
    spare[:] = 0.0
    for group in range(len(steps.first_member) - 1):
        for state in range(size_of(steps, group)):
            spare[state] = 1.0
            _stored(steps, payoffs, work, group, spare[: size_of(steps, group)], True)
            spare[state] = 0.0


@kernel
def walk_on(
    steps: Steps, payoffs: Payoffs, work: Work, walkers: Walkers, close_enough: float, scratch: Scratch
) -> None:
    """Move each walker along one edge.

    An edge is picked in proportion to its probability times the amount by which its gap exceeds `close_enough`.
    """
    claims, offers, edges = work.claims, work.offers, work.edges
    for walker in range(len(walkers.point)):
        point = walkers.point[walker]
        if point < 0:
            continue
        group, own, caution = work.beliefs.group[point], claims.first_offer[point], walkers.caution[walker]
        first, offer, most = steps.first_offer[group], -1, -np.inf
        for rank in range(steps.first_offer[group + 1] - first):
            promise = (1 - caution) * offers.upper[own + rank] + caution * offers.lower[own + rank]
            if claims.is_expanded[own + rank] and promise > most:
                offer, most = first + rank, promise
        shift, total, taken = claims.first_edge[point] - steps.first_edge[first], 0.0, -1
        for edge in range(steps.first_edge[max(offer, 0)], steps.first_edge[offer + 1]):
            excess = edges.upper[shift + edge] - edges.lower[shift + edge] - close_enough
            scratch.buffer[edge - steps.first_edge[offer]] = total = total + edges.chance[shift + edge] * max(
                excess, 0.0
            )
        if total > 0:
            taken = steps.first_edge[offer]
            while scratch.buffer[taken - steps.first_edge[offer]] <= walkers.luck[walker] * total:
                taken += 1
        if taken >= 0 and edges.child[shift + taken] < 0:
            push_forward(
                steps, offer, work.beliefs.data[cells_of(work.beliefs, point, size_of(steps, group))], scratch.buffer
            )
            reached = steps.edge_group[taken]
            after = scratch.buffer[steps.edge_place[taken] : steps.edge_place[taken] + size_of(steps, reached)]
            for state in range(len(after)):
                after[state] /= edges.chance[shift + taken]
            edges.child[shift + taken] = _stored(steps, payoffs, work, reached, after, False)
        walkers.point[walker] = edges.child[shift + taken] if taken >= 0 else -1


@kernel
def restock(steps: Steps, work: Work, kept: Indices) -> None:
    """Refill the cleared tables with the `kept` vectors, and with the beliefs whose bound beats that of the corners.

    `kept` must be in rising order.
    """
    vectors = work.vectors
    vectors.used[DATA] = 0
    for vector in kept:
        size, at = size_of(steps, vectors.group[vector]), vectors.used[DATA]
        for state in range(size):
            vectors.data[at + state] = vectors.data[vectors.at[vector] + state]
        vectors.at[vector], vectors.used[DATA] = at, at + size
        work.fallback[vectors.group[vector]] = vector
        put_in_table(vectors, vector, size)
    for point in range(work.beliefs.used[0]):
        _note_gain(steps, work, point)
