"""Runs many steps of backward induction at full speed, without recording a policy or tracking errors."""

from __future__ import annotations

import numpy as np

from mdpspec.runtime.kernels import kernel, unsigned
from mdpspec.solve.bellman import Bellman, RewardModel, best_choice
from mdpspec.solve.certificate.rounding import largest
from mdpspec.solve.reductions.bisimulation import bisimulation_quotient
from mdpspec.solve.soft_bellman import SoftBellman
from mdpspec.solve.tuning import Tuning
from mdpspec.support import progress
from mdpspec.tensors.csr import offsets_of
from mdpspec.tensors.graph import Flags, Floats, Graph, Indices, Offsets, Tensors
from mdpspec.tensors.partition import LONGEST_CALL, chunks, over
from mdpspec.tensors.rows import expectation

TILE = 32  # states that are backed up, or skipped, together


def advance(tensors: Tensors, values: Floats, steps: int, tuning: Tuning) -> tuple[Floats, float]:
    """Return the maximised values `steps` steps earlier, and the largest absolute value that occurred on the way."""
    if tensors.criterion.logit:
        return _advance_softly(tensors, values, steps)
    bellman = Bellman(tensors)
    if bellman.work > tuning.threaded_step_work:
        return _advance_in_threads(tensors, bellman, values, steps, tuning)
    values = bellman.spread(values)
    peak = 0.0
    batch = max(1, int(LONGEST_CALL / 4 / (bellman.work + tensors.states)))
    for done in range(0, steps, batch):
        progress.report(f"solving: step {done:,} of {steps:,}")
        peak = max(peak, _back_up_often(bellman.model, values, np.empty(tensors.states), min(batch, steps - done)))
    return values[: tensors.states], peak


def _advance_softly(tensors: Tensors, values: Floats, steps: int) -> tuple[Floats, float]:
    soft, states, peak = SoftBellman(tensors), tensors.states, 0.0
    values, out = soft.bellman.spread(values), soft.bellman.spread(values)
    for done in range(steps):
        progress.report(f"solving: step {done:,} of {steps:,}")
        soft.improve(values, out)
        values, out = out, values
        peak = max(peak, largest(values[:states]))
    return values[:states], peak


def _advance_in_threads(
    tensors: Tensors, bellman: Bellman, values: Floats, steps: int, tuning: Tuning
) -> tuple[Floats, float]:
    states = tensors.states
    links = _tile_links(tensors.graph, states) if len(tensors.layers) == 1 else None
    values, out = bellman.spread(values), bellman.spread(values)
    moved = np.ones(-(-states // TILE), np.bool_)
    due = moved.copy()
    may_merge = links is not None
    peak = 0.0
    for left in range(steps - 1, -1, -1):
        progress.report(f"solving: step {steps - left:,} of {steps:,}")
        if links:
            _find_due(*links, moved, due)
        bellman.update_draw_nodes(values)
        pieces = chunks(0, len(due), bellman.work * np.count_nonzero(due) / len(due) / 2)
        peak = max(peak, *over(pieces, _back_up_tiles, bellman.model, values, out, states, due, moved))
        values, out = out, values
        if not moved.any():
            break
        if may_merge and left >= tuning.bisimulation_steps and 2 * np.count_nonzero(moved) > len(moved):
            may_merge = False
            if quotient := bisimulation_quotient(tensors, values[:states]):
                of_blocks, later_peak = advance(quotient.tensors, values[quotient.representative], left, tuning)
                return of_blocks[quotient.block], max(peak, later_peak)
    return values[:states], peak


def _tile_links(graph: Graph, states: int) -> tuple[Offsets, Indices] | None:
    """List the tiles that each tile reads, so that it can be skipped while those do not change.

    Return None if the reads are too scattered for that to pay.
    """
    counts = np.empty(-(-states // TILE), np.int64)
    _list_links(graph, states, np.full(len(counts), -1, np.int32), counts, np.empty(0, np.int32))
    if counts.sum() > states:
        return None
    links = np.empty(counts.sum(), np.int32)
    _list_links(graph, states, np.full(len(counts), -1, np.int32), counts, links)
    return offsets_of(counts), links


@kernel
def _back_up_often(model: RewardModel, values: Floats, out: Floats, steps: int) -> float:
    """Make many backups in one call, for a model so small that a call would cost more than a backup."""
    states = len(out)
    no_q_values = out[:0]
    peak = 0.0
    for _ in range(steps):
        for node in range(states + 1, len(values)):
            values[node] = expectation(model.graph, model.graph.first[node], values)
        for state in range(states):
            best, taken = best_choice(model, values, no_q_values, state)
            out[state] = best if taken >= 0 else values[state]
        for state in range(states):
            values[state] = out[state]
            if abs(out[state]) > peak:
                peak = abs(out[state])
    return peak


@kernel
def _back_up_tiles(
    model: RewardModel, values: Floats, out: Floats, states: int, due: Flags, moved: Flags, low: int, high: int
) -> float:
    no_q_values = out[:0]
    peak = 0.0
    for tile in range(unsigned(low), high):
        differs = False
        for state in range(tile * TILE, min(states, (tile + 1) * TILE) if due[tile] else 0):
            best, taken = best_choice(model, values, no_q_values, unsigned(state))
            if taken >= 0:
                out[unsigned(state)] = best
                differs |= best != values[unsigned(state)]
                peak = abs(best) if abs(best) > peak else peak
        moved[tile] = differs
    return peak


@kernel
def _list_links(graph: Graph, states: int, seen_by: Indices, counts: Offsets, links: Indices) -> None:
    """Count the tiles that each tile reads, itself included. If `links` is not empty, also list them there."""
    size = 0
    for tile in range(len(counts)):
        begin = size
        seen_by[tile] = tile
        if len(links):
            links[size] = tile
        size += 1
        for choice in range(graph.first[tile * TILE], graph.first[min(states, (tile + 1) * TILE)]):
            for k in range(graph.row_start[graph.row[choice]], graph.row_start[graph.row[choice] + 1]):
                other = min(graph.base[choice] + graph.column[k], states - 1) // TILE
                if seen_by[other] != tile:
                    seen_by[other] = tile
                    if len(links):
                        links[size] = other
                    size += 1
        counts[tile] = size - begin


@kernel
def _find_due(starts: Offsets, links: Indices, moved: Flags, due: Flags) -> None:
    for tile in range(len(due)):
        k = starts[tile]
        while k < starts[tile + 1] and not moved[links[k]]:
            k += 1
        due[tile] = k < starts[tile + 1]
