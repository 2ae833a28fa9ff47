"""Finishes a model whose steps are split, so that each state of a wait has one choice.

For a fixed duration, that choice leads straight to where the duration is over, with all that is earned on the way. A
wait for the next event keeps its race, and where it expires is left to the solver.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.ir import time
from mdpspec.ir.program import Program
from mdpspec.ir.splitting import EXPIRY
from mdpspec.limits import Limits
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.support import progress
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.csr import SparseRows, added_up, offsets_of, with_rows
from mdpspec.tensors.exponential import Matrix, flow_over
from mdpspec.tensors.graph import Expiry, Flags, Floats, Offsets, PhaseTable, Tensors, Timing
from mdpspec.tensors.packing import sortable
from mdpspec.tensors.segments import count_flagged
from mdpspec.tensors.successors import merged_successors

MOST_TICKS = 1e15  # in one duration
DENSE_STATES = 200  # Up to this size, even the first products are quicker if they are dense.


def with_waits_settled(compiled: Compiled, program: Program, limits: Limits) -> Compiled:
    assert program.time and program.splitting
    splitting, tensors = program.splitting, compiled.tensors
    expiring = _expiring_choices(compiled, program)
    states = tensors.graph.first.searchsorted(expiring, "right") - 1
    target, length = np.full(tensors.states, -1, np.int32), np.zeros(tensors.states)
    target[states] = merged_successors(tensors, expiring).column
    length[states] = compiled.measures[EXPIRY].reward[expiring]
    races = np.diff(tensors.graph.first)[states] > 1  # A phase that is a single moment has no race.
    target[states[~races]] = -1
    expiry, phases = Expiry(target, length), None
    if splitting.is_fixed:
        compiled = _with_durations_crossed(compiled, program, states[races], expiry, limits)
    elif table := splitting.phases:
        of_state = np.searchsorted(table.labels, compiled.states.column(table.variable)).astype(np.int32)
        phases = PhaseTable(of_state, np.array(table.begins), np.array(table.ends))
    kept = np.ones(len(compiled.tensors.graph.row), np.bool_)
    kept[expiring[races]] = False
    return _only(compiled, kept, None if splitting.is_fixed else program.time.horizon, expiry, phases)


def _expiring_choices(compiled: Compiled, program: Program) -> Offsets:
    """The action that ends a phase or a duration is the program's last."""
    return np.flatnonzero(compiled.actions.of_choice >= compiled.actions.first[len(program.actions) - 1])


def _only(
    compiled: Compiled, kept: Flags, horizon: float | None, expiry: Expiry, phases: PhaseTable | None
) -> Compiled:
    """Keep some of the choices. What the horizon pays is among them, so no final values are left."""
    tensors = compiled.tensors
    graph, own = tensors.graph, kept[: tensors.choices]
    graph = graph._replace(
        first=offsets_of(count_flagged(graph, kept), np.int32), row=graph.row[kept], base=graph.base[kept]
    )
    assert tensors.timing
    old = tensors.timing
    lost, for_ever = (None if each is None else each[own] for each in (old.lost, old.for_ever))
    timing = Timing(
        old.duration[own], old.discount, horizon, None, None, lost, for_ever, old.complement, expiry, phases
    )

    def paid(payer: Any) -> Any:
        endless = None if payer.endless is None else payer.endless[:, own]
        return replace(payer, reward=payer.reward[own], final_value=None, timing=timing, endless=endless)

    return replace(
        compiled,
        tensors=replace(paid(tensors), graph=graph),
        measures={name: paid(each) for name, each in compiled.measures.items()},
        actions=replace(compiled.actions, of_choice=compiled.actions.of_choice[own]),
    )


def _with_durations_crossed(
    compiled: Compiled, program: Program, states: Offsets, expiry: Expiry, limits: Limits
) -> Compiled:
    """Replace the race of each of these states by the whole rest of its duration."""
    tensors, timing = compiled.tensors, compiled.tensors.timing
    assert timing
    if not len(states):
        return compiled
    names = [name for name in compiled.measures if name != EXPIRY]
    amounts = np.column_stack([tensors.reward, *(compiled.measures[name].reward for name in names)])
    crossing = _Crossing(tensors, amounts, expiry, limits)
    lost = np.zeros(tensors.choices) if timing.lost is None else timing.lost.copy()
    graph, row, base, blocks = tensors.graph, tensors.graph.row.copy(), tensors.graph.base.copy(), []
    rows = len(graph.row_start) - 1
    for members in _blocks(compiled, program, states):
        block, races = crossing.of(members), graph.first[members]
        amounts[races], lost[races] = block.earned, block.lost
        row[races], base[races], rows = rows + np.arange(len(members)), 0, rows + len(members)
        blocks.append(block.rows)
    lengths = np.concatenate([np.diff(each.starts) for each in blocks])
    columns, chances = (np.concatenate([getattr(each, part) for each in blocks]) for part in ("column", "weight"))
    graph = with_rows(graph._replace(row=row, base=base), lengths, columns, chances)
    reward, *totals = np.ascontiguousarray(amounts.T)
    measures = {
        **compiled.measures,
        **{name: replace(compiled.measures[name], reward=each) for name, each in zip(names, totals, strict=True)},
    }
    timing = timing._replace(duration=measures[time.DURATION].reward, lost=lost if timing.discount < 1 else None)
    return replace(compiled, tensors=replace(tensors, graph=graph, reward=reward, timing=timing), measures=measures)


def _blocks(compiled: Compiled, program: Program, states: Offsets) -> Iterator[Offsets]:
    """Group the states that wait in the same step. They differ only in the spec's own variables."""
    assert program.splitting
    first = program.splitting.doing - (program.splitting.phases is not None)
    columns = [compiled.states.column(place, states).view(np.uint64) for place in range(first, len(program.variables))]
    _, block = np.unique(sortable(np.column_stack(columns)), return_inverse=True)
    order = np.argsort(block, kind="stable")
    yield from np.split(states[order], np.flatnonzero(np.diff(block[order])) + 1)


class _Crossed(NamedTuple):
    rows: SparseRows  # where each state is once its duration is over, or has been cut short by an event
    earned: Floats  # (states, amounts)
    lost: Floats  # the share that the discount takes


class _Crossing:
    def __init__(self, tensors: Tensors, amounts: Floats, expiry: Expiry, limits: Limits) -> None:
        assert tensors.timing
        self._tensors, self._amounts, self._expiry, self._limits = tensors, amounts, expiry, limits
        self._waits, self._discount_rate = tensors.timing.duration, tensors.timing.discount_rate
        self._budget, self._entries = MemoryBudget(limits), 0

    def of(self, members: Offsets) -> _Crossed:
        """The chain has the members, then the states at which an event leaves them, and last the discount's loss."""
        progress.report(f"following the events of each duration: {self._entries:,} transitions so far")
        sink, count, races = self._tensors.states, len(members), self._tensors.graph.first[members]
        starts, targets, chances = merged_successors(self._tensors, races)
        sources = np.repeat(np.arange(count), np.diff(starts))
        places = np.minimum(members.searchsorted(targets), count - 1)
        is_exit = members[places] != targets
        exits, exit_places = np.unique(targets[is_exit], return_inverse=True)
        places[is_exit] = count + exit_places
        size, length = count + len(exits) + 1, float(self._expiry.length[members[0]])
        moves = places != sources
        rates = np.append(chances[moves] / self._waits[races][sources[moves]], np.full(count, self._discount_rate))
        sources, places = (
            np.append(sources[moves], np.arange(count)),
            np.append(places[moves], np.full(count, size - 1)),
        )
        leaving = np.bincount(sources, rates, size)
        # A clock that ticks faster than any state is left keeps the chance of staying from cancelling.
        speed = max(1.25 * float(leaving.max()), 0.5 / length)
        if not speed * length <= MOST_TICKS:
            message = f"more than {MOST_TICKS:.0e} events could occur within one `duration`"
            raise SpecError(Diagnostic("real-horizon", None, message, "check the units of the rates and the duration"))
        every = np.arange(size)
        entries = np.append(rates / speed, 1 - leaving / speed), (np.append(sources, every), np.append(places, every))
        paid = np.zeros((size, self._amounts.shape[1]))
        paid[:count] = self._amounts[races] / (self._waits[races] * speed)[:, None]
        is_dense = size <= DENSE_STATES and (moves.any() or size < 100)
        tick, identity = _matrix(*entries, size, is_dense), _matrix(np.ones(size), (every, every), size, is_dense)
        flow = flow_over(tick, paid, speed * length, self._watch, identity)
        ends = flow.chances[:count]
        rows, columns = ends.nonzero()
        shares = np.asarray(ends[rows, columns])
        self._watch(ends)
        self._entries += len(rows)
        at_expiry = np.zeros((size, self._amounts.shape[1]))
        at_expiry[:count] = self._amounts[races + 1]
        arrivals = np.concatenate([self._expiry.target[members], exits, [sink]])[columns]
        lost = np.bincount(rows, shares * (columns == size - 1), count).astype(np.float64)
        return _Crossed(added_up(rows, arrivals, shares, count), flow.earned[:count] + ends @ at_expiry, lost)

    def _watch(self, matrix: Matrix) -> None:
        """Refuse a chain that reaches too far within one duration, before a product runs out of memory."""
        if (entries := 4 * matrix.size + self._entries) > 1e6:
            self._budget.require_more(24 * entries, "following the events that can occur during one duration")


def _matrix(values: Floats, places: tuple[Offsets, Offsets], size: int, is_dense: bool) -> Matrix:
    if is_dense:
        return np.bincount(places[0] * size + places[1], values, size * size).reshape(size, size)
    from scipy import sparse

    return sparse.csr_array((values, places), shape=(size, size))
