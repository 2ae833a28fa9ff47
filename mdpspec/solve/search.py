"""Looks for the values of a `Problem`, one strongly connected component at a time. Nothing here is trusted."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mdpspec import progress
from mdpspec.solve import linear
from mdpspec.solve.accuracy import EPSILON, UNDERFLOW, is_cheap
from mdpspec.solve.backup import NOTHING
from mdpspec.solve.block import MOST_SWEEPS, Block
from mdpspec.solve.choices import flags_of, rows_at
from mdpspec.solve.chunking import work_of
from mdpspec.solve.problem import BARRED, Problem
from mdpspec.solve.proof import reshape
from mdpspec.solve.sweeps import Rule, Sweep, settle, sweep_nodes
from mdpspec.tensors.answer import Method
from mdpspec.tensors.graph import Floats, Indices

FINEST = 16 * EPSILON  # the smallest relative move that sweeps can be asked to get below
LARGE = 2_000  # nodes in a component that is worth ordering and extrapolating
BATCH = 8_000  # nodes of small, slow components that are eliminated together
CALL_WORK = 30_000_000
FEW_BACK_EDGES = 0.1  # with no more, a component is nearly acyclic in the order of its discovery
PATIENCE = 100  # the sweeps that such a component gets

Note = Callable[[str, int], None]


class Search:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.graph = problem, problem.structure.graph
        self.allowed = problem.reward > BARRED
        self.components = problem.structure.components(self.allowed)
        self.live = flags_of(self.components.order, problem.structure.nodes)
        self.cheap = is_cheap(self.graph)
        self.policy = np.full(problem.structure.nodes, -1)
        self._place = np.full(problem.structure.nodes, -1, np.int32)
        self._patience: dict[int, int] = {}  # for each large component that has been put in its order of sweeping
        self._node_work = work_of(self.graph, 0, problem.structure.nodes) / problem.structure.nodes + 1
        self.eliminated = np.zeros(problem.structure.nodes, np.bool_)  # the nodes where sweeps proved too slow

    def first_guess(self) -> Floats:
        """Values rise safely from 0 if nothing is negative. Otherwise the first sweep makes a guess."""
        costly = self.problem.known.min() < 0 or ((self.problem.reward < 0) & self.allowed).any()
        return np.where(self.live, np.nan if costly else 0.0, self.problem.known)

    def run(
        self,
        reward: Floats,
        values: Floats,
        relative: float,
        absolute: Floats,
        method: Method = "auto",
        note: Note = lambda *_: None,
        falls_count: bool = True,
    ) -> None:
        """Improves `values` until a sweep moves none by more than `relative * abs(value) + absolute`, or gives up."""
        sweep = self._sweep_of(reward, values, Rule(max(relative, FINEST), absolute + UNDERFLOW, falls_count))
        order, starts = self.components
        tiny = len(order) <= linear.DENSE
        largest, most_sweeps = (1, 1) if tiny or method != "auto" else (LARGE, 300)
        if method == "value-iteration":
            largest, most_sweeps = 64, MOST_SWEEPS if settle.is_native else 200
        component = 0
        while component < len(starts) - 1:
            progress.report(f"solving: {starts[component]:,} of {len(order):,} nodes")
            updates = int(CALL_WORK / self._node_work) + 1 if settle.is_native else 5_000
            component, stuck, sweeps = settle(sweep, order, starts, component, largest, most_sweeps, updates)
            note("value-iteration", sweeps)
            if stuck:
                last = max(component + 1, int(np.searchsorted(starts, starts[component] + BATCH, "right")) - 1)
                if starts[component + 1] - starts[component] > LARGE:
                    last = component + 1
                note(*self._solve_together(sweep, component, last, method))
                component = last

    def elimination_work(self) -> float:
        """A guess at the cost of evaluating one policy of the whole problem by elimination."""
        order, known = self.components.order, self.problem.known
        if len(order) <= linear.DENSE:
            return 0.0
        sweep = self._sweep_of(self.problem.reward, known, Rule(0.0, known, True))
        nodes = order[np.argsort(self._rank[order], kind="stable")]
        return linear.elimination_work(Block(sweep, nodes, self._place).system())

    def _sweep_of(self, reward: Floats, values: Floats, rule: Rule) -> Sweep:
        problem = self.problem
        return Sweep(self.graph, reward, problem.states, problem.discount, problem.leak, values, self.policy, rule)

    @cached_property
    def _rank(self) -> Indices:
        """Each node's place in a search backwards from the best ways out, or else from the best rewards."""
        problem, structure = self.problem, self.problem.structure
        leaving = self.allowed & ~structure.staying(self.live, self.allowed)
        worth = reshape(problem, problem.reward, NOTHING, np.where(self.live, 0.0, problem.known))[0]
        worth[~(leaving if leaving.any() else self.allowed & (structure.owner < problem.states))] = BARRED
        order = structure.can_reach(structure.owners(worth == worth.max()), self.allowed).order
        rank = np.full(structure.nodes, structure.nodes, np.int32)
        rank[order] = np.arange(len(order))
        return rank

    def _solve_together(self, sweep: Sweep, first: int, last: int, method: Method) -> tuple[str, int]:
        order, starts = self.components
        nodes = order[starts[first] : starts[last]]
        if last == first + 1 and len(nodes) > 64 and first not in self._patience:
            self._patience[first] = PATIENCE if self._back_edges(nodes) <= FEW_BACK_EDGES else 0
            if not self._patience[first]:
                nodes[:] = nodes[np.argsort(self._rank[nodes], kind="stable")]
                self._head_for_exits(sweep, nodes)
        if not self._guess(sweep, nodes):
            return "value-iteration", 1
        block = Block(sweep, nodes, self._place)
        run = block.solve(method, len(nodes) <= linear.DENSE or self.eliminated[nodes[0]], self._patience.get(first, 0))
        sweep.values[nodes], self.policy[nodes] = block.values, block.origin[block.policy]
        if block.eliminated:
            self.eliminated[nodes] = True
        return run

    def _back_edges(self, nodes: Indices) -> float:
        """In a sample, the share of the transitions that lead to a later one of `nodes`."""
        graph, places = self.graph, np.arange(0, len(nodes), len(nodes) // 499 + 1)
        first = graph.first[nodes[places]]
        choices = first + places % (graph.first[nodes[places] + 1] - first)
        starts, column, chance = rows_at(graph.row_start, graph.column, graph.probability, graph.row[choices])
        self._place[nodes] = np.arange(len(nodes))
        lengths = np.diff(starts)
        later = self._place[column + np.repeat(graph.base[choices], lengths)] > np.repeat(places, lengths)
        self._place[nodes] = -1
        return float(chance[later].sum() / len(places))

    def _guess(self, sweep: Sweep, nodes: Indices) -> bool:
        """Sweeps until every node has a value. Fails only where numbers overflow."""
        unknown = nodes[np.isnan(sweep.values[nodes])]
        while len(unknown):
            self._sweep(sweep, unknown)
            left = unknown[np.isnan(sweep.values[unknown])][::-1]
            if len(left) == len(unknown):
                return False
            # In the same order again, values might spread by only one node a sweep.
            unknown = left[np.argsort(self._rank[left], kind="stable")] if len(left) else left
        return True

    @cached_property
    def _steps(self) -> tuple[Floats, Floats]:
        return np.where(self.allowed, -1.0, BARRED), np.zeros(len(self.policy))

    def _head_for_exits(self, sweep: Sweep, nodes: Indices) -> None:
        """Starts from the choices that seem to get out soonest. They stay where all tie, as when values underflow."""
        if not np.isnan(sweep.values[nodes[0]]):
            reward, steps = self._steps
            steps[nodes] = np.nan
            self._sweep(sweep._replace(reward=reward, values=steps), nodes)
            steps[nodes] = 0.0

    def _sweep(self, sweep: Sweep, nodes: Indices) -> None:
        size = int(CALL_WORK / self._node_work) + 1
        for low in range(0, len(nodes), size):
            sweep_nodes(sweep, nodes[low : low + size])
