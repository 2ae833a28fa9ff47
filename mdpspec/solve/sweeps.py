"""Gauss-Seidel kernels for a `Problem`.

A node's chance of staying where it is gets divided out, without a subtraction. So does that of moving to a node whose
value is still NaN, which makes a first sweep give a fair guess.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.kernels import INDEX, OFFSET, callee, kernel, prefetch
from mdpspec.solve.accuracy import UNDERFLOW
from mdpspec.solve.linear import System
from mdpspec.tensors.graph import Floats, Graph, Indices, Offsets

LOYALTY = 4e-15  # the relative gain for which a node changes its choice
STRETCH = 64


class Rule(NamedTuple):
    """A node has settled if it moves by no more than `relative * abs(value) + absolute[node]`."""

    relative: float
    absolute: Floats
    falls_count: bool  # if not, only a rise unsettles a node


class Sweep(NamedTuple):
    graph: Graph
    reward: Floats
    states: int
    discount: float
    leak: float
    values: Floats
    policy: Offsets
    rule: Rule


@callee
def _accept(values: Floats, policy: Offsets, rule: Rule, node: int, best: float, held: float, taken: int) -> float:
    """Stores a backup, and returns its move over the move that is allowed. `held` is what the old choice is worth."""
    if taken < 0:
        return np.inf
    if held < best - LOYALTY * abs(best) - UNDERFLOW:
        policy[node] = taken
    move = best - values[node]
    values[node] = best
    if move != move:
        return np.inf
    return (abs(move) if rule.falls_count else move) / (rule.relative * abs(best) + rule.absolute[node])


@callee
def _fetch_ahead(sweep: Sweep, order: Indices, place: int) -> None:
    """Each read of a node's rows depends on the one before, so each is asked for at its own distance ahead."""
    graph = sweep.graph
    if place + 24 < len(order):
        prefetch(graph.first, order[place + 24])
        prefetch(sweep.policy, order[place + 24])
        prefetch(sweep.values, order[place + 24])
        choice = graph.first[order[place + 16]]
        prefetch(graph.row, choice)
        prefetch(graph.base, choice)
        prefetch(sweep.reward, choice)
        prefetch(graph.row_start, graph.row[graph.first[order[place + 10]]])
        start = graph.row_start[graph.row[graph.first[order[place + 5]]]]
        prefetch(graph.column, start)
        prefetch(graph.probability, start)
        prefetch(graph.probability, start + 8)


@callee
def _update(sweep: Sweep, node: int) -> float:
    graph, values = sweep.graph, sweep.values
    discount, leak = (sweep.discount, sweep.leak) if node < sweep.states else (1.0, 0.0)
    best, held, taken = -np.inf, -np.inf, -1
    for choice in range(graph.first[node] & OFFSET, graph.first[node + 1]):
        if sweep.reward[choice] == -np.inf:
            continue
        row, base = graph.row[choice] & INDEX, graph.base[choice]
        total = away = 0.0
        for k in range(graph.row_start[row] & OFFSET, graph.row_start[row + 1]):
            target = (base + graph.column[k]) & INDEX
            if target != node and values[target] == values[target]:
                total += graph.probability[k] * values[target]
                away += graph.probability[k]
        away = leak + discount * away
        if away > 0:
            worth = (sweep.reward[choice] + discount * total) / away
            held = worth if choice == sweep.policy[node] else held
            taken += (choice - taken) * (worth > best)  # a branch here could not be predicted
            best = worth if worth > best else best
    return _accept(values, sweep.policy, sweep.rule, node, best, held, taken)


@kernel
def sweep_nodes(sweep: Sweep, order: Indices) -> float:
    """Returns the worst move over the move that is allowed."""
    worst = 0.0
    for i in range(len(order)):
        _fetch_ahead(sweep, order, i)
        worst = max(worst, _update(sweep, order[i] & INDEX))
    return worst


@kernel
def settle(
    sweep: Sweep, order: Indices, starts: Indices, component: int, largest: int, most_sweeps: int, updates: int
) -> tuple[int, bool, int]:
    """Sweeps one component after another until it settles, for about `updates` updates.

    Returns the next component, whether that one is too large or too slow for this, and the longest run of sweeps.
    """
    longest = 1
    while component < len(starts) - 1 and updates > 0:
        low, high = starts[component], starts[component + 1]
        sweeps, worst = 0, np.inf
        while worst > 1 and (sweeps == 0 or high - low > 1):
            if high - low > largest or sweeps == most_sweeps:
                return component, True, longest
            worst = 0.0
            for i in range(low, high):
                if not sweeps:
                    _fetch_ahead(sweep, order, i)
                worst = max(worst, _update(sweep, order[i] & INDEX))
            sweeps += 1
        longest = max(longest, sweeps)
        updates -= sweeps * int(high - low)
        component += 1
    return component, False, longest


@kernel
def sweep_block(
    first: Offsets, rows: System, values: Floats, policy: Offsets, rule: Rule, moves: Floats, backwards: bool
) -> None:
    """Sweeps the stretches of `STRETCH` nodes whose last worst move, which `moves` keeps, was above 1."""
    last = len(rows.column) - 1
    for turn in range(len(moves)):
        stretch = len(moves) - 1 - turn if backwards else turn
        if moves[stretch] <= 1:
            continue
        low, high, worst = stretch * STRETCH, min(len(values), (stretch + 1) * STRETCH), 0.0
        for i in range(low, high):
            node = (low + high - 1 - i if backwards else i) & INDEX
            best, held, taken = -np.inf, -np.inf, -1
            for choice in range(first[node] & OFFSET, first[node + 1]):
                worth = rows.constant[choice]
                prefetch(rows.weight, rows.starts[choice] + 256)
                prefetch(rows.column, rows.starts[choice] + 256)
                k, end = rows.starts[choice], rows.starts[choice + 1]
                while k < end:
                    prefetch(values, rows.column[min(k + 48, last) & OFFSET])
                    worth += rows.weight[k & OFFSET] * values[rows.column[k & OFFSET] & INDEX]
                    k += 1
                held = worth if choice == policy[node] else held
                taken += (choice - taken) * (worth > best)
                best = worth if worth > best else best
            worst = max(worst, _accept(values, policy, rule, node, best, held, taken))
        moves[stretch] = worst


@callee
def _fetch_places(graph: Graph, node: int, place: Indices) -> None:
    for choice in range(graph.first[node] & OFFSET, graph.first[node + 1]):
        row = graph.row[choice] & INDEX
        for k in range(graph.row_start[row] & OFFSET, graph.row_start[row + 1]):
            prefetch(place, graph.base[choice] + graph.column[k])


@kernel
def _copy_block(
    sweep: Sweep, nodes: Indices, place: Indices, first: Offsets, rows: System, origin: Offsets, policy: Offsets
) -> None:
    graph, count, size = sweep.graph, 0, 0
    for i in range(len(nodes)):
        _fetch_ahead(sweep, nodes, i)
        _fetch_places(graph, nodes[min(i + 2, len(nodes) - 1)], place)
        node, policy[i] = nodes[i] & INDEX, count
        discount, leak = (sweep.discount, sweep.leak) if node < sweep.states else (1.0, 0.0)
        for choice in range(graph.first[node] & OFFSET, graph.first[node + 1]):
            constant, row, away = sweep.reward[choice], graph.row[choice] & INDEX, leak
            if constant == -np.inf:
                continue
            for k in range(graph.row_start[row] & OFFSET, graph.row_start[row + 1]):
                target, weight = (graph.base[choice] + graph.column[k]) & INDEX, discount * graph.probability[k]
                if target == node:
                    continue
                away += weight
                if place[target] < 0:
                    constant += weight * sweep.values[target]
                else:
                    rows.column[size], rows.weight[size] = place[target], weight
                    size += 1
            if away > 0:
                for k in range(rows.starts[count], size):
                    rows.weight[k] /= away
                if choice == sweep.policy[node]:
                    policy[i] = count
                rows.constant[count], origin[count], rows.starts[count + 1] = constant / away, choice, size
                count += 1
        first[i + 1] = count


@kernel
def _measure_block(graph: Graph, nodes: Indices) -> tuple[int, int]:
    choices = entries = 0
    for node in nodes:
        for choice in range(graph.first[node], graph.first[node + 1]):
            choices += 1
            entries += graph.row_start[graph.row[choice] + 1] - graph.row_start[graph.row[choice]]
    return choices, entries


def copy_block(sweep: Sweep, nodes: Indices, place: Indices) -> tuple[Offsets, System, Offsets, Offsets]:
    """The choices of `nodes` as rows over those nodes alone, with the values of all others folded in.

    Returns where each node's rows start, the rows, the choice that each came from, and the policy.
    """
    choices, entries = _measure_block(sweep.graph, np.sort(nodes))
    rows = System(np.zeros(choices + 1, np.int64), np.empty(entries, np.int32), np.empty(entries), np.empty(choices))
    first, origin, policy = (np.zeros(size, np.int64) for size in (len(nodes) + 1, choices, len(nodes)))
    place[nodes] = np.arange(len(nodes))
    _copy_block(sweep, nodes, place, first, rows, origin, policy)
    place[nodes] = -1
    choices, entries = first[-1], rows.starts[first[-1]]
    rows = System(rows.starts[: choices + 1], rows.column[:entries], rows.weight[:entries], rows.constant[:choices])
    return first, rows, origin, policy
