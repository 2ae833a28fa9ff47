"""The continuous-time chain that a policy leaves of a jump chain.

Its states are the choices that take time. The policy picks one on entering a state, and then waits there. Steps of no
time are multiplied out, and what they pay becomes a lump sum on entering.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.limits import Limits
from mdpspec.solve.certificate.rounding import EPSILON, backup_rounding
from mdpspec.solve.reductions.flatten import flatten
from mdpspec.tensors.graph import Floats, Offsets, Tensors
from mdpspec.tensors.segments import per_choice

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_DOUBLINGS = 20  # so a run of steps of no time must be over, but for an underflowing chance, within 2^20 steps


@dataclass(frozen=True, eq=False)
class WaitingChain:
    """An amount has two columns, what is gained and what is lost, so that sums of them never cancel."""

    choices: Offsets  # (waiting,)
    jumps: csr_array  # (waiting, waiting); the chance that a wait leads to another choice
    endings: csr_array  # (waiting, states + 1); or to a terminal state, or to the sink
    paid: Floats  # (waiting, 2); expected of one wait, with the lump sums that follow it
    entry: csr_array  # (states, waiting); where one who enters a state comes to wait
    stops: csr_array  # (states, states + 1); or to stop
    lump_sums: Floats  # (states, 2); what is paid on the way
    rounding: float  # the relative error of each of these numbers, and of a sum over one row


def final_of(tensors: Tensors) -> Floats:
    """Return what is paid if the horizon runs out during each choice."""
    if tensors.timing and tensors.timing.final is not None:
        return tensors.timing.final
    return np.zeros(tensors.choices) if tensors.final_value is None else per_choice(tensors.graph, tensors.final_value)


def gains_and_losses(amounts: Floats) -> Floats:
    return np.column_stack([np.maximum(amounts, 0.0), np.maximum(-amounts, 0.0)])


class _Entering(NamedTuple):
    """What follows from entering each state, or the sink, before any time passes. The fields are `WaitingChain`'s."""

    entry: csr_array
    stops: csr_array
    lump_sums: Floats
    rounding: float


def waiting_chain(tensors: Tensors, weights: Floats, limits: Limits) -> WaitingChain:
    from scipy.sparse import csr_array

    timing = tensors.timing
    assert timing
    graph = flatten(tensors, limits).graph
    rows = csr_array((graph.probability, graph.column, graph.row_start), shape=(tensors.choices, tensors.states + 1))
    at_once = np.zeros(tensors.choices) if timing.at_once is None else timing.at_once
    is_taken = weights > 0
    waiting = np.flatnonzero(is_taken & (timing.duration > 0))
    instant = np.flatnonzero(is_taken & (timing.duration == 0))
    entry, stops, lump_sums, rounding = _entering(tensors, rows, weights, waiting, instant, at_once)

    waits = rows[waiting]
    accrued = (tensors.reward - at_once)[waiting]
    if timing.for_ever is not None:  # its loop must not enter the state again, where the policy would draw anew
        never_ends = timing.for_ever[waiting] > 0
        waits.data[np.repeat(never_ends, np.diff(waits.indptr))] = 0.0
        accrued[never_ends] = tensors.reward[waiting[never_ends]]  # which has paid the lump sum back
    jumps = waits @ entry
    jumps.data[jumps.indices == np.repeat(np.arange(len(waiting)), np.diff(jumps.indptr))] = 0.0
    jumps.eliminate_zeros()
    endings = waits @ stops
    paid = gains_and_losses(accrued) + waits @ lump_sums
    rounding += backup_rounding(tensors) + _row_rounding(waits) + _row_rounding(jumps, endings, entry)
    return WaitingChain(waiting, jumps, endings, paid, entry[:-1], stops[:-1], lump_sums[:-1], rounding)


def _entering(
    tensors: Tensors, rows: csr_array, weights: Floats, waiting: Offsets, instant: Offsets, at_once: Floats
) -> _Entering:
    """Each round doubles the number of steps of no time that are multiplied out."""
    from scipy.sparse import csr_array, diags_array

    nodes = tensors.states + 1
    owner = per_choice(tensors.graph, np.arange(tensors.states))
    shares = weights / np.bincount(owner, weights, nodes)[owner]

    def picking(choices: Offsets) -> csr_array:
        return csr_array((shares[choices], (owner[choices], np.arange(len(choices)))), shape=(nodes, len(choices)))

    entry = picking(waiting)
    passing = picking(instant)
    lump_sums = gains_and_losses(np.append(tensors.terminal_value, 0.0))
    lump_sums += entry @ gains_and_losses(at_once[waiting]) + passing @ gains_and_losses(tensors.reward[instant])
    stops = diags_array(np.append(tensors.is_terminal, True), dtype=np.float64, format="csr")
    onward = passing @ rows[instant]
    rounding = 2 * _row_rounding(entry, passing)
    if len(instant):
        rounding += backup_rounding(tensors) + _row_rounding(rows)
    for _ in range(MOST_DOUBLINGS + 1):
        if not onward.count_nonzero():
            return _Entering(entry, stops, lump_sums, rounding)
        rounding = 2 * rounding + _row_rounding(onward)
        entry = entry + onward @ entry
        lump_sums += onward @ lump_sums
        stops = stops + onward @ stops
        looping, onward = onward, onward @ onward
    raise loop_in_no_time(int(looping.nonzero()[1][0]))


def _row_rounding(*matrices: csr_array) -> float:
    return (max(int(np.diff(matrix.indptr).max(initial=0)) for matrix in matrices) + 1) * EPSILON


def loop_in_no_time(state: int) -> SpecError:
    message = "from {state}, steps of no time can follow each other without end, so the horizon is never reached"
    return SpecError(Diagnostic("timeless-loop", None, message, "let one of those steps take time", state=state))
