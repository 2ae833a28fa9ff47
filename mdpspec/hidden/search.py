"""The search: trials that are guided by both bounds, as in HSVI and SARSOP.

Many trials run side by side, so that threads can share each step.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpspec.hidden import backups
from mdpspec.hidden.backups import (
    CHILDREN,
    EDGES,
    IS_FULL,
    OFFERS,
    Edges,
    Nodes,
    Offers,
    Points,
    Scratch,
    Walkers,
    Work,
)
from mdpspec.hidden.mixtures import Claims, Payoffs
from mdpspec.hidden.pomdp import Pomdp
from mdpspec.hidden.shelves import DATA, ITEMS, LANES, Shelf
from mdpspec.runtime.arrays import growing_zeros
from mdpspec.runtime.threads import parallel_map, thread_count
from mdpspec.tensors.csr import offsets_of
from mdpspec.tensors.graph import Floats, Indices, Offsets
from mdpspec.tensors.successors import spans

FEWEST_WALKERS, MOST_WALKERS = 3, 32
VISITS_PER_WALKER = 200  # At first each trial learns much from the last, so there are few walkers.
CAUTIOUS = 0.5  # the share of walkers that lean towards the lower bound's action
# A trial stops where the gap, discounted back to the start, is one of these shares of the start's own gap.
AIMS = (0.7, 0.2)
NEGLIGIBLE = 0.02  # the share of the gap that may be lost, in all, by not keeping vectors that gain little
DEEPEST = 300  # the most steps of a trial without a horizon
CHUNK = 256  # how many beliefs are backed up together in a sweep
SHARED_WORK = 200_000  # the number of cells and entries at which a call is worth sharing among threads
EDGE_BYTES, OFFER_BYTES, POINT_BYTES = 37, 33, 60


class Search:
    def __init__(
        self, pomdp: Pomdp, payoffs: Payoffs, blind: list[tuple[Offsets, Floats]], has_corners: bool, room: int
    ) -> None:
        """Start the search from the `blind` policies.

        Each has an offer for each group, and a value for each member. `room` is the most bytes that the search may use.
        """
        self.pomdp, self.payoffs, self._room, steps = pomdp, payoffs, room, pomdp.steps
        self.visits, self._rng, self._local = 0, np.random.default_rng(0), threading.local()
        self.negligible = NEGLIGIBLE
        sizes = np.diff(steps.first_member)
        edges = np.diff(steps.first_edge[steps.first_offer])
        has_corners = has_corners and sizes @ (12 * sizes + EDGE_BYTES * edges) < room / 8
        self.work = _empty_work(pomdp, room, len(blind), len(pomdp.start_groups) if has_corners else -1)
        of_rows = spans(steps.first_member[pomdp.offer_group], sizes[pomdp.offer_group])
        np.maximum.at(self.work.corners, of_rows, payoffs.informed)
        for offers, values in blind:
            self._add_blind(offers, values)
        self._blind = np.arange(self.work.vectors.size, dtype=np.int32)
        starts = [(group, pomdp.start_in(group)) for group in pomdp.start_groups.tolist()]
        self.start_chances = np.array([chances.sum() for _, chances in starts])
        self.roots = np.array(
            [backups.store(steps, payoffs, self.work, group, chances / chances.sum()) for group, chances in starts],
            np.int32,
        )
        if has_corners:
            backups.store_corners(steps, payoffs, self.work, self._scratch.spare)
        self.cost = (
            len(steps.entry_place) + LANES * int(steps.width.sum())
        ) / pomdp.groups  # the work of looking one step ahead from one belief
        self._restock()
        self._back_up(self.roots)

    @property
    def lower(self) -> float:
        return float(self.start_chances @ self.work.points.lower[self.roots])

    @property
    def upper(self) -> float:
        return float(self.start_chances @ self.work.points.upper[self.roots])

    @property
    def vectors_in_use(self) -> int:
        """An estimate of the number of vectors that are best at some stored belief."""
        return self._kept + (self.work.vectors.size - self._made_by_then) // 3

    @property
    def is_full(self) -> bool:
        work = self.work
        records = EDGE_BYTES * work.used[EDGES] + OFFER_BYTES * work.used[OFFERS] + 4 * work.used[CHILDREN]
        held = work.beliefs.bytes + work.vectors.bytes + records + POINT_BYTES * work.beliefs.size
        return bool(work.used[IS_FULL]) or held > self._room

    def trials(self, wanted_gap: float) -> Iterator[None]:
        """Walk from the start while the gaps are wide, and then back up the visited beliefs in reverse order.

        Yield after each step, so that the caller can stop.
        """
        rng, points, discount = self._rng, self.work.points, self.payoffs.discount
        close_enough = max(rng.choice(AIMS) * (self.upper - self.lower), wanted_gap / 4)
        shares = self.start_chances * np.maximum(points.upper[self.roots] - points.lower[self.roots], 1e-300)
        count = min(FEWEST_WALKERS + self.visits // VISITS_PER_WALKER, MOST_WALKERS)
        caution = rng.random(count) * (rng.random(count) < CAUTIOUS)
        walkers = Walkers(rng.choice(self.roots, count, p=shares / shares.sum()), caution, np.zeros(count))
        levels: list[Indices] = []
        while len(here := np.unique(walkers.point[walkers.point >= 0])):
            levels.append(here)
            if len(levels) > DEEPEST and not self.pomdp.compiled.time_expanded:
                break
            self._evaluate(here)
            close_enough = close_enough / discount if discount else math.inf
            rng.random(out=walkers.luck)
            backups.walk_on(self.pomdp.steps, self.payoffs, self.work, walkers, close_enough, self._scratch)
            yield
        for level in reversed(levels):
            self._back_up(level)
            yield

    def sweeps(self) -> Iterator[None]:
        """Drop the vectors that are nowhere best, and back up every stored belief.

        Yield often, so that the caller can stop.
        """
        self._restock()
        newest_first = np.arange(self.work.beliefs.size, dtype=np.int32)[::-1]
        for chunk in np.array_split(newest_first, max(len(newest_first) // CHUNK, min(len(newest_first), 8))):
            self._back_up(chunk.copy())
            yield

    def lower_upper_bounds(self, values: Floats) -> None:
        """Reduce the upper bounds to the `values` of the model over the stored beliefs, where those are lower."""
        work, first = self.work, self.work.claims.first_corner
        np.minimum(work.points.upper[: len(values)], values, out=work.points.upper[: len(values)])
        if first >= 0:
            work.corners[:] = work.points.upper[first : first + len(work.corners)]

    def _restock(self) -> None:
        work, best = self.work, self.work.points.vector[: self.work.beliefs.size]
        work.vectors.clear_table()
        work.beliefs.clear_table()
        backups.restock(self.pomdp.steps, work, kept := np.union1d(self._blind, best[best >= 0]))
        self._kept, self._made_by_then = len(kept) - len(self._blind), work.vectors.size

    def _evaluate(self, points: Indices) -> None:
        def evaluate(part: Indices) -> None:
            backups.evaluate(self.pomdp.steps, self.payoffs, self.work, part, self._scratch)

        self.visits += len(points)
        parts = min(len(points), 16, int(len(points) * self.cost // SHARED_WORK))
        if parts > 1 and thread_count() > 1:
            parallel_map(evaluate, np.array_split(points, min(parts, 2 * thread_count())))
        else:
            evaluate(points)

    def _back_up(self, points: Indices) -> None:
        self._evaluate(points)
        gap = max(self.upper - self.lower, 1e-9 * abs(self.upper))
        least_gain = self.negligible * gap * (1 - self.payoffs.discount or 0.01)
        backups.back_up(self.pomdp.steps, self.payoffs, self.work, points, least_gain, self._scratch)

    def _add_blind(self, offers: Offsets, values: Floats) -> None:
        steps, vectors, nodes, groups = self.pomdp.steps, self.work.vectors, self.work.nodes, self.pomdp.groups
        first, at, children = vectors.size, vectors.used[DATA], self.work.used[CHILDREN]
        new, counts = slice(first, first + groups), np.diff(steps.first_edge)[offers]
        vectors.at[new], vectors.group[new] = at + steps.first_member[:-1], np.arange(groups)
        vectors.data[at : at + len(values)] = values
        vectors.used[[ITEMS, DATA]] += groups, len(values)
        nodes.offer[new], nodes.witness[new], nodes.first_child[new] = offers, -1, children + offsets_of(counts)[:-1]
        self.work.used[CHILDREN] += counts.sum()
        nodes.child[children : self.work.used[CHILDREN]] = (
            first + steps.edge_group[spans(steps.first_edge[offers], counts)]
        )

    @property
    def _scratch(self) -> Scratch:
        """The calling thread's own scratch buffers."""
        if not hasattr(self._local, "scratch"):
            steps = self.pomdp.steps
            buffer, spare = np.empty(steps.width.max() + 1), np.empty(np.diff(steps.first_member).max())
            is_done = np.zeros(np.diff(steps.first_offer).max(), np.bool_)
            self._local.scratch = Scratch(buffer, spare, np.zeros(LANES, np.float32), is_done)
        return self._local.scratch


def _empty_work(pomdp: Pomdp, room: int, blind: int, first_corner: int) -> Work:
    """Allocate the search's arrays.

    Each is large enough to fill `room` alone, but takes memory only as it is written. The items that the search starts
    with always fit.
    """
    steps, groups, members = pomdp.steps, pomdp.groups, len(pomdp.members)
    items, cells = room // 400 + (blind + 1) * groups, room // 12 + (blind + 1) * members
    offers, edges = room // OFFER_BYTES + len(steps.width), room // EDGE_BYTES + len(steps.edge_group)

    def arrays(count: int, *kinds: type) -> Any:
        return [growing_zeros(count, kind) for kind in kinds]

    return Work(
        np.zeros(IS_FULL + 1, np.int64),
        Shelf.with_room(groups, items, cells, members),
        Shelf.with_room(groups, 4 * items, cells, members),
        Claims._make(
            [
                *arrays(items, np.int64, np.int64),
                *arrays(offers, np.bool_),
                *arrays(edges, np.int32, np.bool_),
                first_corner,
            ]
        ),
        Points(*arrays(items, np.float64, np.float64, np.int32, np.int64, np.int64)),
        Offers(*arrays(offers, np.float64, np.float64, np.int64, np.int64)),
        Edges(*arrays(edges, np.float64, np.float64, np.float64, np.int32, np.int32)),
        Nodes._make(
            [
                *arrays(4 * items, np.int32, np.int32, np.int64),
                *arrays(room // 8 + blind * len(steps.edge_group), np.int32),
            ]
        ),
        np.full(members, -np.inf),
        np.zeros(groups, np.int32),
        growing_zeros(2 * items + 1, np.int32),
    )
