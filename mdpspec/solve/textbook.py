"""The algorithms as textbooks give them: in state order, from 0, with terminal states at their reward."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from mdpspec.diagnostics import ToleranceError
from mdpspec.solve import errors
from mdpspec.solve.algorithms.policy_iteration import iterate_policies
from mdpspec.solve.bellman import Bellman
from mdpspec.solve.certificate.combining import errors_from_distance
from mdpspec.solve.dispatch import solve_and_prove
from mdpspec.solve.reductions.flatten import flatten
from mdpspec.solve.reductions.induced_chain import InducedChain, as_followed
from mdpspec.solve.request import Memo, Request
from mdpspec.support import progress, refusals
from mdpspec.tensors.answer import Answer, Options, Snapshot
from mdpspec.tensors.graph import Flags, Floats, Indices, Tensors
from mdpspec.tensors.segments import at_least, first_flagged, flags_of, greatest

MOST_SWEEPS = 1_000_000
PARTIAL_SWEEPS = 5  # of each policy in modified policy iteration, unless `stop_delta` or `sweeps` says otherwise
SNAPSHOTS_PER_CHECK = 16
TIE = 1e-12  # relative


def solve_as_asked(tensors: Tensors, options: Options, request: Request) -> Answer:
    """For options that say how to iterate, and for `linear-solve`."""
    if options.method == "linear-solve" and not tensors.has_horizon:
        return _linear_solve(tensors, options, request)
    if tensors.timing:
        raise refusals.SWEEPS_IN_TIME.of()
    if options.method == "auto":
        options = replace(options, method="value-iteration" if options.from_policy is None else "policy-iteration")
    if options.method == "value-iteration" and options.from_policy is not None:
        raise errors.bad_options("value iteration starts from values, not from a policy")
    run = TextbookRun(tensors, options, request)
    return run.value_iteration() if options.method == "value-iteration" else run.policy_iteration()


def _linear_solve(tensors: Tensors, options: Options, request: Request) -> Answer:
    if np.diff(tensors.graph.first).max() > 1:
        raise errors.bad_options("`linear-solve` evaluates one policy, and this model has choices; give `--policy`")
    if options.stops_early or options.in_place:
        raise errors.bad_options("`linear-solve` makes no sweeps, so there are none to set up")
    answer = solve_and_prove(tensors, replace(request, method="policy-iteration"))
    trace = (Snapshot(answer.values, answer.policy),) if options.trace else ()
    return replace(answer, method=options.method, trace=trace)


def starting_values(tensors: Tensors, options: Options, exact: Floats) -> Floats:
    """Return the values before the first sweep: 0, or the reward of a terminal state.

    No number of sweeps reaches an infinite value, so a run to convergence starts with those of `exact` in place.
    """
    return np.where(np.isinf(exact) & (options.sweeps is None), exact, tensors.terminal_value)


class TextbookRun:
    """The bound of its result is that result's distance from the proved answer."""

    def __init__(self, tensors: Tensors, options: Options, request: Request) -> None:
        self._tensors = tensors
        self._options = options
        self._request = request
        self._bellman = Bellman(tensors)
        self._sign = tensors.criterion.sign
        self._is_average = tensors.criterion.kind == "average"
        self._trace: list[Snapshot] = []
        self._truth = self._proved_answer()
        self._values = self._before = starting_values(tensors, options, self._truth.values)
        self._gain: Floats | None = None
        self._best = np.ones(tensors.choices, np.bool_)
        self._policy = first_flagged(tensors.graph, self._best, tensors.states)
        self._weights = self._weights_of(self._policy) if options.from_policy is None else options.from_policy
        self._sweeps = options.sweeps or (PARTIAL_SWEEPS if options.method == "modified-policy-iteration" else None)
        self._evaluated: set[int] = set()

    def value_iteration(self) -> Answer:
        self._values, sweeps = self._sweep(self._tensors, self._values, self._options.sweeps, self._options.trace)
        self._best = self._greedy()
        return self._answer(sweeps)

    def policy_iteration(self) -> Answer:
        """A state keeps its action while that is among the best. `sweeps` limits each evaluation."""
        rounds = iterate_policies(self, MOST_SWEEPS)
        if rounds == MOST_SWEEPS:
            raise errors.never_settles(rounds)
        return self._answer(rounds)

    def evaluate(self, round_number: int) -> None:
        chain = InducedChain(self._tensors, self._weights).tensors
        self._before = self._values
        if self._sweeps or self._options.stop_delta is not None:
            start = self._values if self._sweeps else self._restart(chain)
            self._values = self._sweep(chain, start, self._sweeps, is_traced=False)[0]
        elif (exact := self._solve(chain)).bias is None:
            self._values = exact.values
        else:
            self._values, self._gain = exact.bias, exact.values
        self._evaluated.add(hash(self._weights.tobytes()))
        self._policy = as_followed(self._tensors, self._weights, self._truth).policy
        if self._options.trace:
            self._keep(Snapshot(self._values if self._gain is None else self._gain, self._policy))

    def improve(self, round_number: int) -> Hashable | None:
        self._best = self._greedy()
        is_kept = np.append(self._best & (self._weights == 1), False)[self._policy]
        first_best = first_flagged(self._tensors.graph, self._best, self._tensors.states)
        self._weights = self._weights_of(np.where(is_kept, self._policy, first_best))
        if self._sweeps:
            return None if self._has_settled(self._before, self._values) else round_number
        return None if hash(self._weights.tobytes()) in self._evaluated else round_number

    def _keep(self, snapshot: Snapshot) -> None:
        """Add a snapshot to the trace. Memory is checked ahead for a batch of them, since each check takes time."""
        if len(self._trace) % SNAPSHOTS_PER_CHECK == 0:
            purpose = f"keeping more than {len(self._trace):,} sweeps for `--trace`"
            self._request.budget.require_more(SNAPSHOTS_PER_CHECK * snapshot.values.nbytes, purpose)
        self._trace.append(snapshot)

    def _solve(self, tensors: Tensors) -> Answer:
        return solve_and_prove(tensors, replace(self._request.aside(), memo=Memo(is_kept=False)))

    def _proved_answer(self) -> Answer:
        try:
            return self._solve(self._tensors)
        except ToleranceError:
            if not self._options.stops_early:
                raise
        states = self._tensors.states
        no_policy = np.full(states, -1, np.int32)
        return Answer(
            np.zeros(states), np.full(states, np.inf), no_policy, np.zeros(self._tensors.choices, bool), "", 0
        )

    def _weights_of(self, policy: Indices) -> Floats:
        return flags_of(policy, self._tensors.choices).astype(np.float64)

    def _restart(self, chain: Tensors) -> Floats:
        """The last policy's values, apart from where either policy's are infinite."""
        if chain.criterion.discount < 1 or self._is_average:
            return self._values
        exact = self._solve(chain).values
        return np.where(np.isinf(exact), exact, np.where(np.isinf(self._values), 0.0, self._values))

    def _sweep(self, tensors: Tensors, start: Floats, most: int | None, is_traced: bool) -> tuple[Floats, int]:
        in_place = self._options.in_place
        bellman = Bellman(flatten(tensors, self._options.limits) if in_place and len(tensors.layers) > 1 else tensors)
        values = bellman.spread(self._sign * start)
        after = start
        sweeps = 0
        while sweeps != most:
            progress.report(f"solving: sweep {sweeps:,}")
            out = values if in_place else values.copy()
            bellman.improve(values, out)
            values = out
            sweeps += 1
            before, after = after, self._sign * values[: tensors.states] + 0.0
            if is_traced:
                self._keep(Snapshot(after))
            if (most is None or self._options.stop_delta is not None) and self._has_settled(before, after):
                break
            if sweeps == MOST_SWEEPS and most is None:
                raise errors.never_settles(sweeps)
        return after, sweeps

    def _has_settled(self, before: Floats, after: Floats) -> bool:
        """Under "average" the values grow for ever, and it is their changes that settle."""
        options, tolerance = self._options, self._request.tolerance
        finite = np.isfinite(before) & np.isfinite(after)
        change = after[finite] - before[finite]
        if options.stop_delta is not None:
            sizes = np.abs(change - self._growth(after)[finite] if self._is_average else change)
            return bool((sizes.sum() if options.stop_norm == "sum" else sizes.max(initial=0.0)) < options.stop_delta)
        values = self._growth(after) if self._is_average else after
        if tolerance.is_met(values, self._errors(values)):
            return True
        if not change.any():
            raise errors.wrong_fixed_point(int(np.argmax(tolerance.excess(values, self._errors(values)))))
        return False

    def _growth(self, values: Floats) -> Floats:
        """What one more backup adds."""
        improved = self._bellman.spread(self._sign * values)
        self._bellman.improve(improved.copy(), improved)
        return self._sign * improved[: len(values)] - values

    def _greedy(self) -> Flags:
        bellman, sign = self._bellman, self._sign
        q = sign * self._tensors.reward + bellman.model.discount * bellman.expectations(sign * self._values)
        if self._gain is not None:
            q[~self._near_top(bellman.expectations(sign * self._gain))] = -np.inf
        return self._near_top(np.nan_to_num(q, nan=-np.inf, posinf=np.inf, neginf=-np.inf))

    def _near_top(self, q: Floats) -> Flags:
        top = greatest(self._tensors.graph, q, self._tensors.states)
        return at_least(self._tensors.graph, q, np.where(np.isinf(top), top, top - TIE * np.abs(top)))

    def _errors(self, values: Floats) -> Floats:
        return errors_from_distance(values, self._truth.values, self._truth.errors)

    def _answer(self, iterations: int) -> Answer:
        """A result that is within the tolerance comes with the proved policy, and any other with its greedy one."""
        values = self._values
        bias = bias_errors = None
        if self._is_average:
            bias, bias_errors = values - values[0], np.full(len(values), np.inf)
            values = self._growth(values) if self._gain is None else self._gain
        bounds = self._errors(values)
        best = self._best
        policy = first_flagged(self._tensors.graph, best, self._tensors.states)
        if self._request.tolerance.is_met(values, bounds) and np.isfinite(bounds).all():
            best, policy = self._truth.best, self._truth.policy
        method = self._options.method
        return Answer(values, bounds, policy, best, method, iterations, bias, bias_errors, tuple(self._trace))
