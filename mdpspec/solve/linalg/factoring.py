"""Decides when to switch from sweeps to factoring, and keeps the plans and factors that can be reused."""

from __future__ import annotations

from collections.abc import Hashable
from math import cbrt, inf, log2
from typing import NamedTuple

from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.linalg.core import Core, CoreFactors
from mdpspec.solve.linalg.dissection import adjacency_of, bandwidth, dissect, in_blocks
from mdpspec.solve.linalg.fronts import Fronts, fronts_of
from mdpspec.solve.linalg.system import FixedPointSystem
from mdpspec.support import progress
from mdpspec.tensors.graph import Indices, Offsets

Pattern = tuple[Offsets, Indices]  # what each unknown may read, as compressed rows

MOST_WORK = 1e11  # the most work that one factorisation may take
NARROW = 32  # the widest band that is factored in its own order
TRIMMING_WORK = 10  # the work of trimming the fringe, for each entry
PLANNING_BYTES = 40  # the memory that planning takes, for each entry of a pattern
SHARED_PLAN_ENTRIES = 8  # a plan for all policies is tried if it has at most this many times one core's entries


class _Plan(NamedTuple):
    fronts: Fronts | None
    work: float  # the work of one factorisation; only a guess if there are no fronts


NO_PLAN = _Plan(None, inf)


class Factoriser:
    """Factors the systems of successive policies over one set of unknowns. Work is counted in entries of a sweep.

    One plan serves all policies, unless a plan for each policy's core saves more than it costs to make.
    """

    def __init__(self, budget: MemoryBudget, thrift: float) -> None:
        """Begin with no factors. Sweeps go on until they have cost `thrift` times as much as factoring would."""
        self._budget = budget
        self._thrift = thrift
        self._swept = 0.0
        self._still_to_come = inf
        self.work = 0.0  # the work of planning and making one factorisation; an underestimate until one is made
        self.forget_plans()

    def forget_plans(self) -> None:
        """Discard the plans and factors. Call this when the unknowns have been renumbered."""
        self._shared: _Plan | None = None
        self._last: tuple[Hashable, CoreFactors] | None = None

    @property
    def is_in_use(self) -> bool:
        return self._last is not None

    def count_sweeps(self, work: float, still_to_come: float = inf) -> None:
        """Record the work of some sweeps. They may finish if the work `still_to_come` is cheaper than factoring."""
        self._swept += work
        self._still_to_come = inf if self._swept == inf else still_to_come

    def forget_sweeps(self) -> None:
        """Give sweeps a fresh allowance, unless `insist` has been called."""
        if self._swept < inf:
            self._swept = 0.0

    def insist(self) -> None:
        """From now on, factor every system that can be factored."""
        self._swept = self._still_to_come = inf

    def factors(self, system: FixedPointSystem, key: Hashable, pattern: Pattern) -> CoreFactors | None:
        """Return the system's factors, or None if sweeps are still cheaper or the factors would not fit in memory.

        Systems with equal keys must have equal rows. `pattern` must cover the rows of all policies.
        """
        if self._last and self._last[0] == key:
            return self._last[1]
        was_in_use = self.is_in_use
        self._last = None
        if max(self.work, TRIMMING_WORK * len(system.rows.column)) > self._affordable:
            return None
        core, fronts = self._choose_plan(system, pattern if was_in_use else None)
        if fronts is None or self.work > self._affordable:
            return None
        if not self._budget.allows(fronts.bytes):
            progress.logger.info("factors of %d bytes would not fit: sweeping instead", fronts.bytes)
            self.work = inf
            return None
        with progress.timed("factoring %d unknowns into %d bytes", len(fronts.order), fronts.bytes):
            self._last = key, CoreFactors(fronts, core)
        # Raise the allowance, so that a slightly costlier policy is factored too.
        self._swept = max(self._swept, 2 * self._thrift * self.work)
        self._still_to_come = inf
        return self._last[1]

    @property
    def _affordable(self) -> float:
        return min(MOST_WORK, min(self._swept, self._still_to_come) / self._thrift)

    def _choose_plan(self, system: FixedPointSystem, pattern: Pattern | None) -> tuple[Core, Fronts | None]:
        """Return the core and the fronts to factor with. Given a `pattern`, this may plan for all policies at once."""
        if self._shared and self._shared.work <= self.work:
            return Core(system, is_trimmed=False), self._shared.fronts
        core = Core(system, is_trimmed=True)
        own = core.system.rows[:2]
        if pattern and self._shared is None:
            self._shared = NO_PLAN if len(pattern[1]) > SHARED_PLAN_ENTRIES * len(own[1]) else self._plan(pattern)
            if self._shared.fronts is None:
                self._shared = NO_PLAN
            elif self._shared.work <= self.work:
                return Core(system, is_trimmed=False), self._shared.fronts
        self.work = _planning_work(own) + TRIMMING_WORK * len(system.rows.column)
        plan = self._plan(own) if self.work <= self._affordable else _Plan(None, 0.0)
        self.work += plan.work
        return core, plan.fronts

    def _plan(self, pattern: Pattern) -> _Plan:
        """Plan a factorisation. If a cut is far too wide to afford now, return only an estimate of the work."""
        if not self._budget.allows(PLANNING_BYTES * len(pattern[1])):
            return NO_PLAN
        with progress.timed("ordering %d unknowns", len(pattern[0]) - 1):
            links = adjacency_of(*pattern)
            width = bandwidth(*pattern)
            is_band = width <= NARROW
            dissection = (
                in_blocks(len(pattern[0]) - 1, width) if is_band else dissect(links, cbrt(4 * self._affordable))
            )
            if isinstance(dissection, int):
                return _Plan(None, float(dissection) ** 3)
            fronts = fronts_of(links, dissection)
        return _Plan(fronts, fronts.work)


def _planning_work(pattern: Pattern) -> float:
    """Estimate the work of planning, which takes two searches for each halving."""
    size = len(pattern[0]) - 1
    halvings = 2 if bandwidth(*pattern) <= NARROW else log2(size + 1)
    return 3 * halvings * (len(pattern[1]) + 4 * size)
