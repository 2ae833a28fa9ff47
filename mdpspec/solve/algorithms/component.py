"""An SCC, or a batch of SCCs, copied out of its problem so that it can be swept quickly."""

from __future__ import annotations

import numpy as np

from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.algorithms.gauss_seidel import Sweep
from mdpspec.solve.algorithms.submodel import copy_submodel, sweep_submodel
from mdpspec.solve.algorithms.sweep_order import better_key
from mdpspec.solve.linalg.gauss_seidel import TILE, RedBlackStripes
from mdpspec.solve.linalg.system import FixedPointSystem
from mdpspec.solve.tuning import Tuning
from mdpspec.support import progress
from mdpspec.tensors.graph import Indices
from mdpspec.tensors.partition import over

MOST_SWEEPS = 100_000
QUICK = 20  # plain sweeps continue while each one shrinks the largest move by this factor
LEAST_STOPPING = 1e-11  # the smallest chance of stopping that is not lost in the values' rounding


class Component:
    def __init__(self, whole: Sweep, nodes: Indices, position: Indices, budget: MemoryBudget, tuning: Tuning) -> None:
        """Copy the `nodes` out of the `whole` problem. `nodes` may be reordered later. `position` is scratch space."""
        self.size = len(nodes)
        self.stopping = whole.equations.stopping
        self.tuning = tuning
        self._whole = whole
        self._nodes = nodes
        self._position = position
        self._budget = budget
        self._moves = np.empty(-(-self.size // TILE))  # each tile's largest move, divided by the allowed move
        self._copy_in()
        self._first_ranks = self.model.policy - self.model.first[:-1]  # counted within each node's choices

    @property
    def first_policy(self) -> Indices:
        """The policy that the component began with."""
        return self.model.first[:-1] + self._first_ranks

    @property
    def has_choices(self) -> bool:
        return len(self.model.choices.stop) != self.size

    def system(self, policy: Indices) -> FixedPointSystem:
        return self.model.choices.taking(policy) if self.has_choices else self.model.choices

    def sweep(self, is_local: bool = False) -> float:
        """Sweep once, and return the largest move divided by the allowed move. A local sweep skips settled tiles."""
        if not is_local:
            self._moves.fill(np.inf)
        for pieces in self.stripes.turns:
            over(pieces, sweep_submodel, self.model, self.values, self.rule, self._moves)
        return float(self._moves.max())

    def iterate_values(self, patience: int) -> int | None:
        """Run value iteration, and return the number of sweeps that it took to settle.

        Return None if it is still converging slowly after `patience` sweeps' worth of work.
        """
        worst = np.inf
        work = 0.0
        for sweeps in range(1, MOST_SWEEPS):
            before, worst = worst, self.sweep()
            if worst <= 1:
                return sweeps
            work += 1
            for _ in range(self.tuning.local_sweeps):
                work += np.count_nonzero(self._moves > 1) / len(self._moves)
                self.sweep(is_local=True)
            if work > patience and not worst < before / QUICK:
                break
        return None

    def reorder(self, system: FixedPointSystem, may_use_values: bool) -> bool:
        """Sort the nodes if another order suits a policy's `system` far better, and tell whether that was done.

        The model's own numbering is preferred to the values, since it tends to suit other policies and rewards too.
        """
        keys: list[np.ndarray] = [self._nodes, -self._nodes, *[self.values] * may_use_values]
        if (key := better_key(system, keys, self.tuning)) is None:
            return False
        progress.logger.info("sorting %d nodes by %s", self.size, "value" if key is self.values else "number")
        self.copy_out()
        order = np.argsort(-key)
        self._nodes[:] = self._nodes[order]
        self._first_ranks = self._first_ranks[order]
        del self.model, self.pattern  # so that two copies are never held at once
        self._copy_in()
        return True

    def copy_out(self) -> None:
        self._whole.values[self._nodes] = self.values
        self._whole.policy[self._nodes] = self.model.origin[self.model.policy]

    def _copy_in(self) -> None:
        whole, nodes = self._whole, self._nodes
        self.model, has_exit = copy_submodel(whole, nodes, self._position, self._budget)
        rows = self.model.choices.rows
        self.pattern = rows.starts[self.model.first], rows.column  # what each node reads under any policy
        # With durations, `stopping` is a rate whose size depends on the unit of time. Only the search for gains poses
        # such problems. It centres the rewards, so the values stay small enough that no rate is lost in rounding.
        has_durations = len(whole.equations.duration) > 0
        self.is_closed = not has_exit and (self.stopping > 0 if has_durations else self.stopping >= LEAST_STOPPING)
        self.values = whole.values[nodes]
        self.rule = whole.rule._replace(scale=whole.rule.scale[nodes]) if len(whole.rule.scale) else whole.rule
        self.stripes = RedBlackStripes(*self.pattern, self.tuning)
