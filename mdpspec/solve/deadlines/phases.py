"""Lays out each phase of a model for the series: its clock, and the order of its steps of no time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdpspec.limits import Limits
from mdpspec.solve.algorithms.uniformisation import too_long
from mdpspec.solve.certificate.rounding import EPSILON, backup_rounding, largest, row_rounding
from mdpspec.solve.deadlines.series import INSTANT, Sums, Ticks, bound_gains, longest_instant_path
from mdpspec.solve.graph.scc import find_sccs
from mdpspec.solve.reductions.flatten import flatten
from mdpspec.solve.reductions.waiting_chain import final_of, loop_in_no_time
from mdpspec.tensors.csr import choice_rows
from mdpspec.tensors.graph import Indices, Offsets, Tensors
from mdpspec.tensors.successors import spans

HEADROOM = 1 / 16  # The clock ticks faster than any wait ends by this share, so that the chance of staying is accurate.
MOST_REPEATS = 20_000  # of a cycle of steps of no time


class Phase(NamedTuple):
    begin: float
    end: float
    states: Indices  # those that have choices
    choices: Offsets
    ticks: Ticks
    speed: float  # ticks for each unit of time
    rounding: float  # the relative error that one tick adds
    depth: int  # the most decisions that can follow each other in no time
    most_paid: float  # in one tick, with those decisions
    leak: float  # the chance that a cycle of such decisions outlasts the repetitions of `ticks.order`


class Layout:
    def __init__(self, tensors: Tensors, limits: Limits) -> None:
        timing, sign = tensors.timing, tensors.criterion.sign
        assert timing
        self._tensors, self._limits, self._discount_rate = tensors, limits, timing.discount_rate
        self.graph = tensors.graph if len(tensors.layers) == 1 else flatten(tensors, limits).graph
        self._rounding = row_rounding(self.graph) + backup_rounding(tensors) * (len(tensors.layers) > 1)
        is_wait = timing.duration > 0
        at_once = np.where(is_wait, 0.0 if timing.at_once is None else timing.at_once, tensors.reward)
        self._rates = np.divide(1.0, timing.duration, out=np.zeros(tensors.choices), where=is_wait)
        self._accruing = sign * (tensors.reward - at_once) * self._rates
        if timing.for_ever is not None:  # Its loop pays the lump sum back, and must not lead to another decision.
            never_ends = timing.for_ever > 0
            self._rates[never_ends], self._accruing[never_ends] = 0.0, sign * tensors.reward[never_ends]
        self._is_wait, self.paid, self.final = is_wait, sign * at_once, sign * final_of(tensors)
        self._of_ticks = np.where(is_wait, 0.0, INSTANT), np.zeros(tensors.choices), np.zeros(tensors.choices)
        sccs = find_sccs(self.graph, ~is_wait)
        self._rank = np.full(tensors.states, -1, np.int32)
        self._rank[sccs.order] = np.repeat(np.arange(len(sccs.starts) - 1, dtype=np.int32), np.diff(sccs.starts))
        self._lengths = np.zeros(tensors.states + 1, np.int32)

    @property
    def has_one_sign(self) -> bool:
        paid = self.paid, self._accruing, self.final, self._tensors.criterion.sign * self._tensors.terminal_value
        return all(each.min(initial=0) >= 0 for each in paid) or all(each.max(initial=0) <= 0 for each in paid)

    def phases(self, tail: float) -> Iterator[Phase]:
        """Go from the last phase that ends to the first. Each is valid until the next is asked for."""
        timing = self._tensors.timing
        assert timing
        acting = np.flatnonzero(~self._tensors.is_terminal).astype(np.int32)
        if (table := timing.phases) is None:
            yield self._phase(0.0, timing.horizon or 0.0, acting, tail)
            return
        acting = acting[np.argsort(table.of_state[acting], kind="stable")]
        cuts = table.of_state[acting].searchsorted(np.arange(len(table.begins) + 1))
        for place in np.flatnonzero(np.isfinite(table.ends))[::-1]:
            yield self._phase(table.begins[place], table.ends[place], acting[cuts[place] : cuts[place + 1]], tail)

    def _phase(self, begin: float, end: float, states: Indices, tail: float) -> Phase:
        first, (jump, stay, accrual) = self.graph.first, self._of_ticks
        choices = spans(first[states], first[states + 1] - first[states])
        waits = choices[self._is_wait[choices]]
        leaving = self._rates[waits] + self._discount_rate
        speed = max(float(leaving.max(initial=0.0)) * (1 + HEADROOM), 1 / (end - begin) if end > begin else 1.0)
        count, work = speed * (end - begin), 3.0 * len(choices)
        if not count <= self._limits.horizon or count * work > self._limits.work:
            raise too_long(count, int(work), self._limits)
        jump[waits], stay[waits], accrual[waits] = (
            self._rates[waits] / speed,
            1 - leaving / speed,
            self._accruing[waits] / speed,
        )
        rounding = self._rounding + 4 * EPSILON / HEADROOM
        order = states[np.argsort(self._rank[states], kind="stable")]
        ticks = Ticks(self.graph, order, 0, self.paid, jump, stay, accrual, 4 * rounding)
        repeats, leak = self._repeats(ticks, choices[~self._is_wait[choices]], tail)
        ticks = ticks._replace(order=np.tile(order, repeats), last=(repeats - 1) * len(order))
        depth = longest_instant_path(self.graph, ticks.order, jump, self._lengths)
        self._lengths[states] = 0
        most_paid = largest(accrual[waits]) + depth * largest(self.paid[choices])
        return Phase(begin, end, states, choices, ticks, speed, 8 * rounding * depth, depth, most_paid, leak)

    def _repeats(self, ticks: Ticks, instant: Offsets, tail: float) -> tuple[int, float]:
        """Count the sweeps after which, under any policy, steps of no time are over but for a chance below `tail`."""
        rows, nodes = choice_rows(self.graph, instant), self._tensors.states + 1
        ranks = np.append(self._rank, -1)
        owners = self.graph.first.searchsorted(instant, "right") - 1
        if not (ranks[rows.column] == np.repeat(ranks[owners], np.diff(rows.starts))).any():
            return 1, 0.0
        nothing, going_on = np.zeros(self._tensors.choices), np.zeros(nodes)
        going_on[ticks.order] = 1.0
        for repeats in range(1, MOST_REPEATS):
            bound_gains(ticks, nothing, np.ones(1), Sums(nothing.copy(), nothing.copy(), going_on))
            if (leak := float(going_on.max())) <= tail:
                return repeats, leak
            if leak > 1 - 1e-9 and repeats > len(ticks.order):
                break
        raise loop_in_no_time(int(going_on.argmax()))
