"""Gauss-Seidel sweeps over a `ShortestPathProblem`, which read its rows in place without copying them.

A node's self-loop is divided out, without a subtraction. So are its transitions to nodes whose values are still NaN,
which lets the first sweep give a fair guess.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import inline, kernel, prefetch, unsigned
from mdpspec.solve.certificate.rounding import EPSILON, UNDERFLOW
from mdpspec.solve.graph.scc import Sccs
from mdpspec.solve.problem import Equations
from mdpspec.tensors.graph import Floats, Indices
from mdpspec.tensors.rows import better_of, choices_of, entries_of, target_of

# The relative gain for which a node changes its choice. It is above the rounding of an exact evaluation, so that every
# change is a true improvement, and ties cannot keep policy iteration going.
SWITCH_THRESHOLD = 64 * EPSILON
FINEST = 2 * SWITCH_THRESHOLD  # the smallest relative move that sweeps can be asked to get below
MOST_STEPS = 1e22


class StoppingRule(NamedTuple):
    """A node has settled if it moves by no more than `relative * abs(value) + floor + share * scale[node]`."""

    relative: float = FINEST
    floor: float = 0.0
    share: float = 0.0
    scale: Floats = np.empty(0)
    # In a search for errors, each step also pays `scale[node]`, and a node is unsettled only if its value rises.
    is_for_errors: bool = False

    def allowed_moves(self, values: Floats) -> Floats:
        scaled = self.share * self.scale if len(self.scale) else 0.0
        return self.relative * np.abs(values) + scaled + self.floor + UNDERFLOW

    def is_hopeless(self, values: Floats) -> bool:
        """Tell whether a search for errors has met a policy that takes too many steps for any bound to be useful."""
        return self.is_for_errors and not (values <= MOST_STEPS * self.scale).all()


class Sweep(NamedTuple):
    equations: Equations
    values: Floats
    policy: Indices  # empty where there are no cycles
    rule: StoppingRule
    bonus: float = 0.0  # an extra reward for each step


@inline
def accept(
    values: Floats, policy: Indices, rule: StoppingRule, node: int, best: float, held: float, taken: int
) -> float:
    """Store a node's backup, and return its move divided by the allowed move. `held` is the old choice's Q-value."""
    if taken < 0:
        return np.inf
    if len(policy) and held < best - SWITCH_THRESHOLD * abs(best) - UNDERFLOW:
        policy[node] = taken
    move = best - values[node]
    values[node] = best
    if move != move:
        return np.inf
    absolute = rule.floor + (rule.share * rule.scale[node] if len(rule.scale) else 0.0) + UNDERFLOW
    return (move if rule.is_for_errors else abs(move)) / (rule.relative * abs(best) + absolute)


@inline
def fetch_ahead(sweep: Sweep, order: Indices, index: int) -> None:
    """Prefetch the data of upcoming nodes. Each read depends on the one before, so each has its own lookahead."""
    graph = sweep.equations.graph
    if index + 24 < len(order):
        prefetch(graph.first, order[index + 24])
        prefetch(sweep.policy, order[index + 24])
        prefetch(sweep.values, order[index + 24])
        prefetch(sweep.rule.scale, order[index + 24])
        choice = graph.first[order[index + 16]]
        prefetch(graph.row, choice)
        prefetch(graph.base, choice)
        prefetch(sweep.equations.reward, choice)
        prefetch(sweep.equations.allowed, choice)
        prefetch(graph.row_start, graph.row[graph.first[order[index + 10]]])
        start = graph.row_start[graph.row[graph.first[order[index + 5]]]]
        prefetch(graph.column, start)
        prefetch(graph.probability, start)
        prefetch(graph.probability, start + 8)


@inline
def terms_of(sweep: Sweep, node: int) -> tuple[float, float, float]:
    """Return the node's discount, its chance of stopping, and the bonus that is added to each of its rewards."""
    equations = sweep.equations
    bonus = sweep.rule.scale[node] if sweep.rule.is_for_errors else sweep.bonus
    return (equations.discount, equations.stopping, bonus) if node < equations.states else (1.0, 0.0, bonus)


@inline
def duration_of(equations: Equations, choice: int) -> float:
    return equations.duration[choice] if len(equations.duration) else 1.0


@inline
def _update(sweep: Sweep, node: int) -> float:
    graph = sweep.equations.graph
    values = sweep.values
    discount, stopping, bonus = terms_of(sweep, node)
    old = sweep.policy[node] if len(sweep.policy) else -1
    best, taken = -np.inf, -1
    held = -np.inf
    for choice in choices_of(graph, node):
        if not sweep.equations.allowed[choice]:
            continue
        k, end = entries_of(graph, choice)
        total = away = 0.0
        while k < end:
            target = target_of(graph, choice, k)
            if target != node and values[target] == values[target]:
                total += graph.probability[unsigned(k)] * values[target]
                away += graph.probability[unsigned(k)]
            k += 1
        away = stopping * duration_of(sweep.equations, choice) + discount * away
        if away > 0:
            q = (sweep.equations.reward[choice] + bonus + discount * total) / away
            held = q if choice == old else held
            best, taken = better_of(best, taken, q, choice)
    return accept(values, sweep.policy, sweep.rule, node, best, held, taken)


@kernel
def sweep_nodes(sweep: Sweep, order: Indices) -> None:
    for i in range(len(order)):
        fetch_ahead(sweep, order, i)
        _update(sweep, unsigned(order[i]))


@kernel
def settle(sweep: Sweep, sccs: Sccs, scc: int, largest: float, most_sweeps: int, updates: int) -> tuple[int, bool, int]:
    """Sweep each SCC in turn, from `scc` on, until it settles. Stop after about `updates` updates.

    Return the next SCC, whether it is too large or too slow to settle here, and the most sweeps that any SCC took.
    """
    order, starts = sccs
    longest = 1
    while scc < len(starts) - 1 and updates > 0:
        low, high = starts[scc], starts[scc + 1]
        sweeps = 0
        worst = np.inf
        while worst > 1 and (sweeps == 0 or high - low > 1):
            if high - low > largest or sweeps == most_sweeps:
                return scc, True, longest
            worst = 0.0
            for i in range(low, high):
                if not sweeps:
                    fetch_ahead(sweep, order, i)
                worst = max(worst, _update(sweep, unsigned(order[i])))
            sweeps += 1
        longest = max(longest, sweeps)
        updates -= sweeps * int(high - low)
        scc += 1
    return scc, False, longest
