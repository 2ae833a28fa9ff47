"""Searches for the values of a `ShortestPathProblem`, one SCC at a time."""

from __future__ import annotations

import threading

import numpy as np

from mdpspec.runtime.threads import parallel_map
from mdpspec.solve.algorithms import sweep_order
from mdpspec.solve.algorithms.component import MOST_SWEEPS, Component
from mdpspec.solve.algorithms.component_policy_iteration import solve_component
from mdpspec.solve.algorithms.gauss_seidel import FINEST, StoppingRule, Sweep, settle, sweep_nodes
from mdpspec.solve.graph.period import cyclic_order
from mdpspec.solve.graph.scc import Sccs, find_sccs
from mdpspec.solve.linalg.factoring import Factoriser
from mdpspec.solve.problem import ShortestPathProblem
from mdpspec.solve.request import Request, RunLog
from mdpspec.support import progress
from mdpspec.support.caching import cached_property
from mdpspec.tensors.answer import Method
from mdpspec.tensors.graph import Floats, Indices
from mdpspec.tensors.partition import has_at_most, work_of
from mdpspec.tensors.segments import flags_of

CALL_WORK = 30_000_000  # entries after which a kernel returns, so that Ctrl-C works
NODE_BYTES, CHOICE_BYTES = 40, 10  # the memory for each node and choice that a search and its proof need
RELUCTANCE = 200  # if modified policy iteration is requested, sweeps may cost this many factorisations first


def topological_solver(problem: ShortestPathProblem, request: Request, sccs: Sccs | None = None) -> TopologicalSolver:
    """Return a solver for the problem, reusing the one from an earlier solve of the model if there is one."""
    return request.memo.recall(
        "sccs", problem.analysis, problem.allowed, lambda: TopologicalSolver(problem, request, sccs)
    )


class TopologicalSolver:
    """Solves any problem that has the same allowed choices. Each run starts from the last run's policy and factors."""

    def __init__(self, problem: ShortestPathProblem, request: Request, sccs: Sccs | None = None) -> None:
        """Prepare to solve. `sccs` may give the problem's SCCs, if they are already known."""
        analysis = problem.analysis
        self._first_problem = problem
        self._tuning = tuning = request.tuning
        self._budget = request.budget
        request.budget.require_more(NODE_BYTES * analysis.nodes + CHOICE_BYTES * analysis.choices, "solving")
        self.is_exact = has_at_most(tuning.exact_transitions, problem.graph, problem.allowed)
        self.sccs = sccs._replace(order=sccs.order.copy()) if sccs else find_sccs(problem.graph, problem.allowed)
        self._levels = None
        sizes = np.diff(self.sccs.starts)
        large_sccs = np.count_nonzero(sizes > tuning.large_scc)
        progress.logger.info("%d nodes in %d SCCs, %d of them large", len(self.sccs.order), len(sizes), large_sccs)
        if large_sccs >= tuning.parallel_sccs:
            self.sccs, self._levels = sweep_order.by_level(problem, self.sccs, tuning.large_scc)
        if not (large_sccs or self.is_exact or request.memo.is_kept):
            analysis.forget()
        self.live = flags_of(self.sccs.order, analysis.nodes)
        self.has_cycles = len(sizes) < len(self.sccs.order)
        self.policy = np.full(analysis.nodes * self.has_cycles, -1, np.int32)
        self._policy_for_errors: Indices | None = None
        self.factored = np.zeros(analysis.nodes, np.bool_)  # the nodes where sweeps proved too slow
        self._position = np.zeros(analysis.nodes, np.int32)
        self._lock = threading.Lock()
        self._patience: dict[int, int] = {}  # the plain sweeps to try on each SCC whose sweep order has been chosen
        self._factorisers: dict[int, Factoriser] = {}  # for each large SCC
        self._updates_in_a_call = 1 + int(CALL_WORK / (work_of(problem.graph, 0, analysis.nodes) / analysis.nodes + 1))

    @property
    def is_small(self) -> bool:
        return len(self.sccs.order) <= self._tuning.small_nodes

    def first_guess(self, problem: ShortestPathProblem, guess: Floats | None = None) -> Floats:
        """Return the starting values, which are the `guess` if there is one.

        If no reward is negative, values can safely rise from 0. Otherwise they start as NaN, and the first sweep makes
        a guess.
        """
        values = np.array(problem.boundary_value, np.float64)
        if guess is not None:
            np.copyto(values, guess, where=self.live)
        else:
            has_costs = values.min() < 0 or problem.reward.min(where=problem.allowed, initial=0.0) < 0
            values[self.live] = np.nan if has_costs else 0.0
        return values

    def run(
        self,
        problem: ShortestPathProblem,
        values: Floats,
        rule: StoppingRule,
        method: Method = "auto",
        log: RunLog | None = None,
        is_guessed: bool = False,
    ) -> None:
        """Improves `values` until a sweep leaves every node settled, or gives up.

        If `values` are guessed, their greedy policy is taken to be a better start than the last run's policy.
        """
        log = log or RunLog()
        if not rule.is_for_errors:
            self._policy_for_errors = None
        elif self._policy_for_errors is None:  # the policy with the greatest error is a poor start for values
            self._policy_for_errors = self.policy.copy()
        policy = self.policy if self._policy_for_errors is None else self._policy_for_errors
        sweep = Sweep(problem.equations, values, policy, rule._replace(relative=max(rule.relative, FINEST)))
        order, starts = self.sccs
        largest, most_sweeps = self._in_place_limits(method)
        scc = 0
        while scc < len(starts) - 1:
            progress.report(f"solving: {starts[scc]:,} of {len(order):,} nodes")
            scc, is_stuck, sweeps = settle(sweep, self.sccs, scc, largest, most_sweeps, self._updates_in_a_call)
            log.note("value-iteration", sweeps)
            if is_stuck:
                groups = self._groups_from(scc)
                for run in parallel_map(lambda group: self._solve_together(sweep, group, method, is_guessed), groups):
                    log.note(*run)
                scc = groups[-1].stop

    def _in_place_limits(self, method: Method) -> tuple[float, int]:
        """Return the size of the largest SCC that is swept without being copied, and the most sweeps that it gets."""
        if method == "value-iteration":
            return self._tuning.ordered_scc, MOST_SWEEPS
        if method != "auto" or self.is_small:
            return 1, 1
        return self._tuning.large_scc, self._tuning.small_scc_sweeps

    def _groups_from(self, first: int) -> list[range]:
        """Return the next groups of SCCs to solve. Each group is solved as one, and no group depends on another."""
        starts = self.sccs.starts
        if starts[first + 1] - starts[first] <= self._tuning.large_scc:
            end = np.int32(min(int(starts[first]) + self._tuning.batch_nodes, starts[-1]))
            return [range(first, max(first + 1, int(starts.searchsorted(end, "right")) - 1))]
        last = first + 1 if self._levels is None else int(self._levels.searchsorted(self._levels[first], "right"))
        return [range(scc, scc + 1) for scc in range(first, last)]

    def _solve_together(self, sweep: Sweep, group: range, method: Method, is_guessed: bool) -> tuple[str, int]:
        order, starts = self.sccs
        nodes = order[starts[group.start] : starts[group.stop]]
        if len(group) > 1:
            nodes = nodes.copy()  # so that the copy may be reordered
        elif len(nodes) > self._tuning.ordered_scc and group.start not in self._patience:
            self._patience[group.start] = self._put_in_order(sweep, nodes)
        if not self._guess(sweep, nodes):
            return "value-iteration", 1
        factoriser = self._factoriser(group, nodes, method)
        patience = 0 if self.factored[nodes[0]] or self.is_small else self._patience.get(group.start, 0)
        with progress.timed("%s on a component of %d nodes", method, len(nodes)):
            component = Component(sweep, nodes, self._position, self._budget, self._tuning)
            run = solve_component(component, factoriser, method, patience, is_guessed)
            component.copy_out()
        if factoriser.is_in_use:
            self.factored[nodes] = True
        return run

    def _factoriser(self, group: range, nodes: Indices, method: Method) -> Factoriser:
        is_discouraged = method == "modified-policy-iteration"
        factoriser = Factoriser(self._budget, RELUCTANCE if is_discouraged else self._tuning.sweeps_before_factoring)
        if len(group) == 1 and len(nodes) > self._tuning.ordered_scc:
            factoriser = self._factorisers.setdefault(group.start, factoriser)
        is_small = len(nodes) <= self._tuning.small_nodes and not is_discouraged
        if is_small or method == "policy-iteration" or self.factored[nodes[0]]:
            factoriser.insist()
        return factoriser

    def _put_in_order(self, sweep: Sweep, nodes: Indices) -> int:
        """Put an SCC's nodes in a good order for sweeping, and return the number of plain sweeps to try on it."""
        if sweep_order.back_edges(sweep.equations.graph, nodes, self._position) <= self._tuning.few_back_edges:
            return self._tuning.patience
        nodes[:] = self._ranked(nodes)
        self._start_from_proper_policy(sweep, nodes)
        equations, least_period = sweep.equations, self._tuning.long_period
        cyclic = cyclic_order(equations.graph, equations.states, equations.allowed, nodes, self._position, least_period)
        if cyclic is not None:
            nodes[:] = cyclic
        return 0

    @cached_property
    def _rank(self) -> Indices:
        return sweep_order.ranks(self._first_problem, self.live)

    def _ranked(self, nodes: Indices) -> Indices:
        with self._lock:
            rank = self._rank
        keyed = rank[nodes].astype(np.int64) << 32 | nodes
        keyed.sort()  # several times as fast as `argsort`
        return keyed.astype(np.int32)

    def _guess(self, sweep: Sweep, nodes: Indices) -> bool:
        """Sweep until every node has a value, and tell whether that worked. It fails only if numbers overflow."""
        unknown = nodes[np.isnan(sweep.values[nodes])]
        while len(unknown):
            self._sweep(sweep, unknown)
            left = unknown[np.isnan(sweep.values[unknown])]
            if len(left) == len(unknown):
                return False
            # Reorder the rest, since in the same order values might spread by only one node in each sweep.
            unknown = self._ranked(left) if len(left) else left
        return True

    @cached_property
    def _step_counting(self) -> tuple[Floats, Floats]:
        """Arrays for counting steps: rewards of 0, and space for each node's negated number of steps to an exit."""
        return np.zeros(self._first_problem.analysis.choices), np.zeros(len(self.policy))

    def _start_from_proper_policy(self, sweep: Sweep, nodes: Indices) -> None:
        """Start from the choices that seem to exit soonest. They are kept where all choices tie, as after underflow."""
        if not np.isnan(sweep.values[nodes[0]]):
            with self._lock:
                no_reward, steps = self._step_counting
            steps[nodes] = np.nan
            equations = sweep.equations._replace(reward=no_reward)
            self._sweep(Sweep(equations, steps, sweep.policy, StoppingRule(), bonus=-1.0), nodes)
            steps[nodes] = 0.0

    def _sweep(self, sweep: Sweep, nodes: Indices) -> None:
        for low in range(0, len(nodes), self._updates_in_a_call):
            sweep_nodes(sweep, nodes[low : low + self._updates_in_a_call])
