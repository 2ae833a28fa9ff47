"""The `Backup` of a model whose transitions are stored."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import inline, kernel, unsigned
from mdpspec.solve.algorithms.modified_policy_iteration import DAMPING
from mdpspec.solve.bellman import Bellman
from mdpspec.solve.certificate.macqueen import Change
from mdpspec.solve.certificate.rounding import UNDERFLOW, backup_rounding, change_rounding, largest
from mdpspec.solve.linalg.rre import Extrapolator, norm
from mdpspec.solve.tuning import Tuning
from mdpspec.support.caching import cached_property
from mdpspec.tensors.graph import Flags, Floats, Graph, Tensors
from mdpspec.tensors.partition import chunks, entries_per_choice, over, work_of
from mdpspec.tensors.rows import expectation
from mdpspec.tensors.segments import at_least

CALL_WORK = 60_000  # this many entries take as long as the Python overhead of one step
LONGEST_STEP = 16  # backups between two points of an extrapolation


class _Chain(NamedTuple):
    """A policy's damped backup is `paid + discount * (the mean of the next values) + held * (the own value)`."""

    graph: Graph  # in which choice `s` is that of state `s`
    has_choice: Flags
    paid: Floats
    discount: float
    held: float


class StoredBackup:
    def __init__(self, tensors: Tensors, start: Floats, can_terminate: bool, tuning: Tuning) -> None:
        self.can_terminate = can_terminate
        self.margin = np.inf
        self._tensors = tensors
        self._tuning = tuning
        self._bellman = Bellman(tensors)
        self._rounding = backup_rounding(tensors)
        self._row_length = entries_per_choice(tensors.graph, 0, tensors.states)
        self._nodes = self._bellman.spread(start)
        self.values = self._nodes[: tensors.states]
        self.backed_up = np.zeros(tensors.states)
        self._change = np.zeros(tensors.states)
        self._q = np.zeros(tensors.choices)  # only an upper bound for choices beyond the margin
        self._has_choices = ~tensors.is_terminal
        self._extrapolator = Extrapolator(tensors.states)
        self._backups = 0
        self._rise = 0.0  # the most that a Q-value can have gained since the last backup
        self._switched = 1.0  # the share of the states whose choice the last backup changed

    def improve(self, margin: float) -> Change:
        bellman = self._bellman
        before = bellman.policy.copy()
        self._backups += 1
        if self._backups > 2 and self._row_length >= self._tuning.action_elimination_row:
            self.margin = margin
            rounding = 8 * change_rounding(self._rounding, self.values, self.backed_up)
            bellman.improve_with_elimination(
                self._nodes, self.backed_up, self._q, self._rise + rounding, margin + rounding
            )
        else:
            bellman.improve(self._nodes, self.backed_up, self._q)
        if self._backups > 1:
            self._switched = np.count_nonzero(before != bellman.policy) / len(before)
        change = np.subtract(self.backed_up, self.values, out=self._change)
        return Change(change.min(), change.max(), change_rounding(self._rounding, self.values, self.backed_up))

    def evaluate(self, residual: float, effort: int) -> None:
        """Evaluate the policy partially: roughly while many states still switch, and more closely later."""
        change = self._change
        change -= self._common(change)
        share = max(min(0.1, self._switched**0.5), 0.3 * residual / (largest(change) + UNDERFLOW), 1e-8)
        goal = share * norm(change)
        step = self._policy_backup()
        x = self.values + change
        for cycle in range(effort):
            x, length = self._extrapolator.run(partial(step, min(2**cycle, LONGEST_STEP)), x, goal)
            if length <= goal:
                break
        moved = np.subtract(x, self.values, out=change)
        self._rise = self._bellman.model.discount * moved.max(initial=0.0 if self.can_terminate else -np.inf)
        self.values[:] = x

    def least_size(self, shift: float) -> float:
        return np.abs(self.backed_up + shift).min(where=self._has_choices, initial=np.inf)

    def near_best(self, margin: Floats | float) -> Flags:
        """Flag the choices whose Q-values, in the last backup, were within `margin` of the best."""
        return at_least(self._tensors.graph, self._q, self.backed_up - margin)

    def _common(self, change: Floats) -> float:
        return 0.0 if self.can_terminate else change.mean()

    def _policy_backup(self) -> Callable[[int, Floats], Floats]:
        """Return a function that makes a given number of backups under the policy, in place."""
        bellman, states = self._bellman, self._tensors.states
        _, reward, sign, discount = bellman.model
        damping = 1.0 if discount < 1 else DAMPING
        paid = damping * sign * reward.take(bellman.policy)
        graph = bellman.graph
        graph = graph._replace(row=graph.row.take(bellman.policy), base=graph.base.take(bellman.policy))
        chain = _Chain(graph, self._has_choices, paid, damping * discount, 1 - damping)
        work = states * (self._row_length + 2) + work_of(bellman.graph, states, bellman.nodes)
        is_small = work <= CALL_WORK
        pieces = chunks(0, states, states * (self._row_length + 2))

        def step(times: int, x: Floats) -> Floats:
            values, out = self._buffers
            values[:states] = x
            if is_small:
                _back_up_policy_often(bellman.graph, chain, values, out, times * int(CALL_WORK // work))
            for _ in range(0 if is_small else times):
                bellman.update_draw_nodes(values)
                over(pieces, _back_up_policy, chain, values, out)
                values, out = out, values
            # A change that is common to all states stays common, so it is removed only after the last backup.
            common = self._common(np.subtract(values[:states], x, out=x))
            return np.subtract(values[:states], common, out=x)

        return step

    @cached_property
    def _buffers(self) -> tuple[Floats, Floats]:
        return np.zeros(self._tensors.nodes), np.zeros(self._tensors.nodes)


@inline
def _policy_value(chain: _Chain, state: int, values: Floats) -> float:
    moved = chain.paid[state] + chain.discount * expectation(chain.graph, state, values) + chain.held * values[state]
    return moved if chain.has_choice[state] else values[state]


@kernel
def _back_up_policy(chain: _Chain, values: Floats, out: Floats, low: int, high: int) -> None:
    for state in range(unsigned(low), high):
        out[state] = _policy_value(chain, state, values)


@kernel
def _back_up_policy_often(graph: Graph, chain: _Chain, values: Floats, spare: Floats, times: int) -> None:
    """Back up `values` under the policy `times` times, in place."""
    states = len(chain.paid)
    for _ in range(times):
        for node in range(states + 1, len(values)):
            values[node] = expectation(graph, unsigned(graph.first[node]), values)
        for state in range(states):
            spare[state] = _policy_value(chain, state, values)
        for state in range(states):
            values[state] = spare[state]
