"""The choices of some nodes, copied as rows over those nodes alone, with the values of all others folded in.

The copy is in the order of the sweeps, which then read memory sequentially. That makes them several times as fast as
sweeps over the original rows, which is why there are two kernels.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import inline, kernel, prefetch, unsigned
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.algorithms.gauss_seidel import StoppingRule, Sweep, accept, duration_of, fetch_ahead, terms_of
from mdpspec.solve.linalg.gauss_seidel import TILE
from mdpspec.solve.linalg.system import FixedPointSystem, row_value
from mdpspec.tensors.csr import SparseRows
from mdpspec.tensors.graph import Floats, Graph, Indices
from mdpspec.tensors.partition import chunks, over
from mdpspec.tensors.rows import better_of, choices_of, entries_of, target_of

VECTORS = 18  # the number of vectors over the nodes that solving a submodel needs
CHASING_SWEEPS = 8  # the sweeps that a tile gets after a choice changes nearby


class Submodel(NamedTuple):
    first: Indices  # where each node's rows start
    choices: FixedPointSystem  # one row for each choice
    origin: Indices  # the choice that each row came from
    policy: Indices  # the row that each node has chosen


class Reach(NamedTuple):
    """For each tile, the range of the tiles that it reads, with itself and its neighbours."""

    lowest: Indices
    highest: Indices

    @classmethod
    def of(cls, model: Submodel) -> Reach:
        starts, column, _ = model.choices.rows
        tiles = np.arange(-(-len(model.policy) // TILE), dtype=np.int32)
        begins = np.minimum(starts[model.first[tiles * TILE]], len(column) - 1)
        lowest, highest = np.maximum(tiles - 1, 0), np.minimum(tiles + 1, tiles[-1])
        if len(column):
            np.minimum(lowest, np.minimum.reduceat(column, begins) // TILE, out=lowest)
            np.maximum(highest, np.maximum.reduceat(column, begins) // TILE, out=highest)
        return cls(lowest, highest)


def copy_submodel(sweep: Sweep, nodes: Indices, position: Indices, budget: MemoryBudget) -> tuple[Submodel, bool]:
    """Return the submodel of `nodes`, and whether any choice leads out of them.

    `position` is scratch space, which is 0 for every node before and after the call.
    """
    sizes = over(chunks(0, len(nodes), 8 * len(nodes)), _measure, sweep, nodes, position)
    choices, entries = np.sum(sizes, axis=0)
    one_policy = 12 * entries * len(nodes) / choices + VECTORS * 8 * len(nodes)
    budget.require_more(12 * entries + 28 * choices + one_policy, f"solving {len(nodes):,} states together")
    rows = SparseRows(np.zeros(choices + 1, np.int64), np.zeros(entries, np.int32), np.zeros(entries))
    system = FixedPointSystem(rows, np.zeros(choices), np.zeros(choices))
    first, origin, policy = (np.zeros(size, np.int32) for size in (len(nodes) + 1, choices, len(nodes)))
    has_exit = _copy(sweep, nodes, position, Submodel(first, system, origin, policy))
    position[nodes] = 0
    choices = first[-1]
    entries = rows.starts[choices]
    rows = SparseRows(rows.starts[: choices + 1], rows.column[:entries], rows.weight[:entries])
    system = FixedPointSystem(rows, system.constant[:choices], system.stop[:choices])
    return Submodel(first, system, origin, policy), has_exit


@kernel
def sweep_submodel(model: Submodel, values: Floats, rule: StoppingRule, moves: Floats, begin: int, end: int) -> None:
    """Sweep the tiles that have not settled. `moves` holds each tile's last largest move, over the allowed move."""
    for tile in range(begin // TILE, (end - 1) // TILE + 1):
        if not moves[tile] <= 1:
            moves[tile] = _sweep_tile(model, values, rule, tile, False)[0]


@kernel
def chase_switches(
    model: Submodel, values: Floats, rule: StoppingRule, reach: Reach, turns: Indices, work: float
) -> None:
    """Sweep back and forth, only near where the policy has just changed, until about `work` has been spent.

    One change of choice often makes the next one worthwhile, and this follows such a chain at little cost. `turns`
    holds the number of sweeps that each tile has left.
    """
    starts = model.choices.rows.starts
    is_backwards = is_active = True
    while is_active and work > 0:
        is_active = False
        for turn in range(len(turns)):
            tile = len(turns) - 1 - turn if is_backwards else turn
            if turns[tile]:
                is_active = True
                turns[tile] -= 1
                if _sweep_tile(model, values, rule, tile, is_backwards)[1]:
                    for near in range(reach.lowest[tile], reach.highest[tile] + 1):
                        turns[near] = CHASING_SWEEPS
                low, high = model.first[tile * TILE], model.first[min(len(values), (tile + 1) * TILE)]
                work -= starts[high] - starts[low] + 4 * (high - low) + (reach.highest[tile] - reach.lowest[tile]) / 8
        work -= len(turns) / 2
        is_backwards = not is_backwards


@inline
def _sweep_tile(
    model: Submodel, values: Floats, rule: StoppingRule, tile: int, is_backwards: bool
) -> tuple[float, bool]:
    """Sweep one tile. Return its largest move divided by the allowed move, and whether any choice changed."""
    low, high = tile * TILE, min(len(values), (tile + 1) * TILE)
    worst = 0.0
    has_switched = False
    for i in range(low, high):
        node = unsigned(low + high - 1 - i if is_backwards else i)
        old = model.policy[node]
        best, taken = -np.inf, -1
        held = -np.inf
        for choice in range(unsigned(model.first[node]), model.first[node + 1]):
            q = row_value(model.choices, choice, values)
            held = q if choice == old else held
            best, taken = better_of(best, taken, q, choice)
        worst = max(worst, accept(values, model.policy, rule, node, best, held, taken))
        has_switched |= model.policy[node] != old
    return worst, has_switched


@kernel
def _measure(sweep: Sweep, nodes: Indices, position: Indices, low: int, high: int) -> tuple[int, int]:
    """Counts choices and entries, and numbers the nodes from 1 in `position`."""
    graph = sweep.equations.graph
    choices = entries = 0
    for i in range(low, high):
        fetch_ahead(sweep, nodes, i)
        position[nodes[i]] = i + 1
        for choice in choices_of(graph, nodes[i]):
            begin, end = entries_of(graph, choice)
            choices += 1
            entries += end - begin
    return choices, entries


@inline
def _fetch_positions(graph: Graph, node: int, position: Indices) -> None:
    for choice in choices_of(graph, node):
        k, end = entries_of(graph, choice)
        while k < end:
            prefetch(position, target_of(graph, choice, k))
            k += 1


@kernel
def _copy(sweep: Sweep, nodes: Indices, position: Indices, into: Submodel) -> bool:
    """Fill the submodel, dividing out each choice's self-loop. Tell whether any choice leads out of `nodes`."""
    equations = sweep.equations
    graph = equations.graph
    starts, column, weight = into.choices.rows
    count = size = 0
    has_exit = False
    for i in range(len(nodes)):
        fetch_ahead(sweep, nodes, i)
        _fetch_positions(graph, nodes[min(i + 2, len(nodes) - 1)], position)
        node = unsigned(nodes[i])
        into.policy[i] = count
        discount, stopping, bonus = terms_of(sweep, node)
        for choice in choices_of(graph, node):
            if not equations.allowed[choice]:
                continue
            constant = equations.reward[choice] + bonus
            stop = away = stopping * duration_of(equations, choice)
            begin = size
            k, end = entries_of(graph, choice)
            while k < end:
                target = target_of(graph, choice, k)
                chance = discount * graph.probability[unsigned(k)]
                k += 1
                if target == node:
                    continue
                away += chance
                if position[target]:
                    column[unsigned(size)] = position[target] - 1
                    weight[unsigned(size)] = chance
                    size += 1
                else:
                    constant += chance * sweep.values[target]
                    stop += chance
                    has_exit = True
            if away > 0:
                while begin < size and away != 1:
                    weight[unsigned(begin)] /= away
                    begin += 1
                if choice == sweep.policy[node]:
                    into.policy[i] = count
                if stop > 0:  # pages that are never written take no memory
                    into.choices.stop[count] = stop / away
                into.choices.constant[count] = constant / away
                into.origin[count] = choice
                starts[count + 1] = size
                count += 1
        into.first[i + 1] = count
    return has_exit
