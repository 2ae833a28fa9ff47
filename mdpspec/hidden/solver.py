"""Searches until the proved lower and upper bounds meet, or the time or the memory runs out."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mdpspec.diagnostics import MdpError
from mdpspec.hidden.controller import Chain, Controller, visits_of
from mdpspec.hidden.extraction import controller_of
from mdpspec.hidden.informed_bound import informed_bound
from mdpspec.hidden.mixtures import Payoffs, belief_model
from mdpspec.hidden.pomdp import Pomdp, by_classes
from mdpspec.hidden.search import Search
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve import solve
from mdpspec.support import progress
from mdpspec.tensors.answer import Bounded, Options
from mdpspec.tensors.graph import Floats, Offsets, Tensors
from mdpspec.tensors.policy import Stationary, certain
from mdpspec.tensors.successors import spans

SECONDS = 30.0  # the default time for the search
PROOF_TOLERANCE = 1e-6
# The most bytes for the search and for a chain, unless the user sets a memory limit.
SEARCH_BYTES, CHAIN_BYTES = 300 << 20, 400 << 20
MOST_BLIND = 12  # the most policies that always take one action, from which the search starts
MISS = 1e3  # In the search, missing the goal costs this many times the greatest finite value.
VISITS_PER_SWEEP = 2  # between sweeps, trials make this many visits for each stored belief
PROOF_GROWTH = 4  # The controller is proved whenever the search has grown by this factor.
# A rough time for proving one entry of a chain, and a safety factor for such estimates.
ENTRY_SECONDS, MARGIN = 3e-7, 2.0
TELLING_VECTORS = 100  # With fewer, the time of a proof says little about the next.
FREE_VISITS, FREE_WORK = 3_000, 3e7  # amounts of search that take only a few hundredths of a second
STALE_SWEEPS = 30  # the search gives up after this many sweeps in a row that change nothing

Ending = Literal["tolerance", "time", "memory", "interrupt", "stalled"]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A controller with its proved values, which are signed so that more is better."""

    chain: Chain
    values: Bounded  # the value of each of the chain's pairs
    start: float
    error: float


@dataclass(frozen=True, eq=False)
class Found:
    best: Evaluation
    unbeatable: float  # signed like the values
    ending: Ending
    backups: int
    beliefs: int


def evaluated(chain: Chain, options: Options, guess: Floats | None = None) -> Evaluation:
    tensors = chain.pomdp.compiled.tensors
    MemoryBudget(options.limits).require_more(
        chain.bytes, f"proving a controller of {len(chain.controller.view):,} nodes"
    )
    answer = chain.prepared(chain.tensors()).solve(for_proofs(options), guess=guess)
    values = Bounded(answer.values, answer.errors)
    at_start = from_start(chain, values, tensors.criterion.sign * stopped_values(tensors))
    assert chain.pomdp.compiled.start
    start, error = (float(chain.pomdp.compiled.start[1] @ each) for each in at_start)
    return Evaluation(chain, values, start, error)


def from_start(chain: Chain, of_pairs: Bounded, on_stopping: Floats) -> Bounded:
    """Return the figure of each start state: that of its pair or, if it is terminal, its entry in `on_stopping`."""
    assert chain.pomdp.compiled.start
    pairs, stopped = chain.start_pairs, on_stopping[chain.pomdp.compiled.start[0]]
    return Bounded(
        np.where(pairs >= 0, of_pairs.values[pairs], stopped), np.where(pairs >= 0, of_pairs.errors[pairs], 0.0)
    )


@np.errstate(all="ignore")
def solve_hidden(views: Pomdp, options: Options, deadline: float, horizon: int | None) -> Found:
    """Search for the best controller until `deadline`, which is a reading of `time.perf_counter`."""
    if not len(views.start_groups):  # Every episode is over at once.
        nothing = Controller.deterministic(views, *np.zeros((3, 0), np.int64))
        best = evaluated(Chain(views, nothing, visits_of(views, nothing, MemoryBudget(options.limits))), options)
        return Found(best, best.start, "tolerance", 0, 0)
    return _Solver(views, options, deadline, horizon).run()


class _Solver:
    def __init__(self, views: Pomdp, options: Options, deadline: float, horizon: int | None) -> None:
        self._views, self._options, self._deadline = views, options, deadline
        self._budget = budget = MemoryBudget(options.limits)
        with progress.timed("splitting the views into classes"):
            classes = by_classes(views)
        with progress.timed("finding the fast informed bound"):
            informed = informed_bound(classes, for_proofs(options))
        finite = np.abs(np.append(informed.q_values[np.isfinite(informed.q_values)], classes.rewards))
        # The search compares in single precision, so it scales the values by a power of two near their own size.
        self._unit = unit = 2.0 ** math.frexp(finite.max(initial=0.0))[1]
        rewards, q_values = classes.rewards / unit - MISS * classes.stops[1], informed.q_values / unit
        payoffs = Payoffs(rewards, np.maximum(q_values, -MISS), float(classes.criterion.discount))
        self._greatest = _greatest_value(classes, horizon)
        room = budget.left() // 3 if options.limits.memory else min(budget.left() // 3, SEARCH_BYTES)
        self._chain_room = budget.left() // 2 if options.limits.memory else min(budget.left() // 2, CHAIN_BYTES)
        with progress.timed("evaluating the blind policies"):
            blind = _blind_policies(classes, options, unit)
        self._search = Search(classes, payoffs, blind, not informed.is_sharp, max(room, 0))
        self._offset = _paid_at_once(views)
        self._unbeatable = self._offset + _informed_start(classes, informed.q_values)
        self._best: Evaluation | None = None
        entries = len(classes.steps.entry_place)
        # This is a guess until a proof has been timed.
        self._seconds_per_vector = ENTRY_SECONDS * entries / len(classes.steps.width)
        self._seconds_per_belief = 0.0
        self._proved_at = self._bounded_at = 0  # the search's visits when the controller and the bound were last proved

    def run(self) -> Found:
        self._prove_controller()
        try:
            ending = self._searched()
        except KeyboardInterrupt:
            ending = "interrupt"
        if ending != "tolerance":
            self._prove_bound()
            self._prove_controller()
        assert self._best
        search = self._search
        return Found(
            self._best,
            self._unbeatable,
            "tolerance" if self._is_met(self._options.tol) else ending,
            search.visits,
            search.work.beliefs.size,
        )

    def _searched(self) -> Ending:
        search, swept_at, stale, before = self._search, 0, 0, None
        while not self._is_met(self._aim):
            if search.is_full:
                return "memory"
            if any(self._is_late for _ in search.trials(self._wanted_gap(self._claimed) / self._unit)):
                return "time"
            self._show_progress()
            if search.visits - swept_at < VISITS_PER_SWEEP * search.work.beliefs.size:
                continue
            if any(self._is_late for _ in search.sweeps()):
                return "time"
            self._prove_bound()
            swept_at, claimed = search.visits, self._claimed
            seems_met = self._unbeatable - claimed <= self._wanted_gap(claimed)
            if search.visits >= (1.2 if seems_met else PROOF_GROWTH) * self._proved_at:
                self._prove_controller()
            is_closed = self._unit * (search.upper - search.lower) <= 1e-3 * self._wanted_gap(claimed)
            now = search.work.beliefs.size, search.work.vectors.size
            stale, before = (stale + 1 if now == before or is_closed else 0), now
            if stale:  # The small gains that the search has ignored may be the only ones left.
                search.negligible = max(search.negligible / 10, 1e-7)
            if stale >= STALE_SWEEPS:
                return "stalled"
        return "tolerance"

    @property
    def _claimed(self) -> float:
        """The start's value according to the search's lower bound, which is not proved."""
        return self._unit * self._search.lower + self._offset

    @property
    def _aim(self) -> float:
        """The tolerance to aim for, which is tighter while the search has cost almost nothing.

        If a large part of the value is earned whatever the policy does, every decision may lie within the user's
        tolerance.
        """
        is_young = self._search.visits < FREE_VISITS and self._search.visits * self._search.cost < FREE_WORK
        return min(self._options.tol, 10 * PROOF_TOLERANCE) if is_young else self._options.tol

    def _wanted_gap(self, value: float, tol: float | None = None) -> float:
        """Return the absolute gap to aim for.

        The tolerance is relative, but a value near 0 cannot be known more closely than its proof allows.
        """
        return max((tol or self._aim) * abs(value), 4 * self._best.error if self._best else 0.0, 1e-10 * self._scale)

    @property
    def _scale(self) -> float:
        return self._greatest if math.isfinite(self._greatest) else 0.0

    def _is_met(self, tol: float) -> bool:
        assert self._best
        start = self._best.start
        return (
            start == self._unbeatable
            or self._unbeatable - start + self._best.error <= self._wanted_gap(start, tol) < math.inf
        )

    @property
    def _is_late(self) -> bool:
        """Whether the search must stop to leave time for the last two proofs, which grow with the search."""
        bound = self._seconds_per_belief * self._search.work.beliefs.size
        return (
            time.perf_counter() + MARGIN * (bound + self._seconds_per_vector * self._search.vectors_in_use)
            > self._deadline
        )

    def _show_progress(self) -> None:
        assert self._best
        sign, lower = (
            self._views.compiled.tensors.criterion.sign,
            max(self._best.start, self._claimed),
        )
        progress.report(
            f"searching: a policy earns {sign * lower:.6g}, and none can beat {sign * self._unbeatable:.6g}"
        )

    def _prove_bound(self) -> None:
        search, began = self._search, time.perf_counter()
        if self._bounded_at == search.visits or ((search.payoffs.rewards > 0).any() and math.isinf(self._greatest)):
            return
        count = search.work.beliefs.size
        with (
            progress.timed("proving the bound over %d beliefs", count),
            suppress(MdpError),
        ):  # The earlier bound stands.
            tensors = belief_model(
                search.pomdp, search.payoffs, search.work.beliefs, search.work.claims, self._greatest / self._unit
            )
            answer = solve(tensors, for_proofs(self._options), guess=np.append(search.work.points.upper[:count], 0.0))
            values = (answer.values + answer.errors)[:count]
            search.lower_upper_bounds(values)
            self._unbeatable = min(
                self._unbeatable, self._offset + self._unit * _mean_above(search.start_chances, values[search.roots])
            )
        self._seconds_per_belief, self._bounded_at = (time.perf_counter() - began) / count, search.visits

    def _prove_controller(self) -> None:
        """Prove the value of the rewired controller.

        Rewiring can lose badly, and in that case the controller that follows the vectors' own children is tried too.
        """
        search, began, claimed = self._search, time.perf_counter(), self._claimed
        if self._best and self._proved_at == search.visits:
            return
        self._try_controller(is_rewired=True)
        assert self._best
        if claimed - self._best.start > max(0.1 * (self._unbeatable - claimed), self._wanted_gap(claimed) / 4):
            self._try_controller(is_rewired=False)
        self._proved_at = search.visits
        if search.vectors_in_use >= TELLING_VECTORS:
            self._seconds_per_vector = (time.perf_counter() - began) / search.vectors_in_use

    def _try_controller(self, is_rewired: bool) -> None:
        try:
            with progress.timed("reading off a controller"):
                controller = controller_of(self._search, self._views, is_rewired, self._budget)
                chain = Chain(self._views, controller, visits_of(self._views, controller, self._budget))
            if self._best and chain.bytes > self._chain_room:
                return
            with progress.timed(
                "proving a controller of %d nodes, with %d entries", len(controller.view), chain.entries
            ):
                found = evaluated(chain, self._options)
        except MdpError:
            if self._best is None:
                raise
            return
        if self._best is None or found.start > self._best.start:
            self._best = found


def _paid_at_once(views: Pomdp) -> float:
    """Return the part of the start's value that comes from terminal states, and so lies outside the search."""
    tensors, start = views.compiled.tensors, views.compiled.start
    assert start
    is_over = views.paths.view[start[0]] < 0
    return float(start[1][is_over] @ (tensors.criterion.sign * stopped_values(tensors)[start[0][is_over]]))


def stopped_values(tensors: Tensors) -> Floats:
    if tensors.criterion.kind == "until" and tensors.goal is not None:
        return np.where(tensors.goal, tensors.terminal_value, tensors.criterion.missed)
    return tensors.terminal_value


def for_proofs(options: Options) -> Options:
    return Options(min(PROOF_TOLERANCE, options.tol / 100), limits=options.limits, values_only=True)


def _mean_above(chances: Floats, values: Floats) -> float:
    """Return a weighted sum, rounded upwards."""
    terms = chances[chances > 0] * values[chances > 0]
    return math.fsum(terms) + 2.0**-48 * float(np.abs(terms[np.isfinite(terms)]).sum())


def _informed_start(pomdp: Pomdp, q_values: Floats) -> float:
    first_offer, first_row = pomdp.steps.first_offer, pomdp.steps.first_row
    return sum(
        max(
            _mean_above(pomdp.start_in(group), q_values[first_row[offer] : first_row[offer + 1]])
            for offer in range(first_offer[group], first_offer[group + 1])
        )
        for group in pomdp.start_groups.tolist()
    )


def _greatest_value(pomdp: Pomdp, horizon: int | None) -> float:
    """Return a bound on the absolute value of any policy in any state."""
    if pomdp.compiled.tensors.criterion.is_chance:
        return 1.0
    steps = min(1 / pomdp.criterion.stopping if pomdp.criterion.discount < 1 else math.inf, horizon or math.inf)
    return steps * float(np.abs(pomdp.rewards).max()) if pomdp.rewards.any() else 0.0


def _blind_policies(pomdp: Pomdp, options: Options, unit: float) -> list[tuple[Offsets, Floats]]:
    """Return the offers and values of some blind policies.

    Each takes one of the commonest actions wherever that is available, and the first available action elsewhere.
    """
    tensors, steps, found = pomdp.compiled.tensors, pomdp.steps, []
    for action in np.argsort(-np.bincount(pomdp.offer_action), kind="stable")[:MOST_BLIND]:
        offers, own = steps.first_offer[:-1].copy(), np.flatnonzero(pomdp.offer_action == action)
        offers[pomdp.offer_group[own]] = own
        choices = pomdp.row_choice[spans(steps.first_row[offers], np.diff(steps.first_member))]
        rough = replace(options, tol=1e-5, values_only=True)
        values = solve(tensors, rough, Stationary(certain(choices, tensors.choices))).values
        found.append((offers, np.maximum(tensors.criterion.sign * values[pomdp.members] / unit, -MISS)))
    return found
