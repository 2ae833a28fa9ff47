"""The way into the solvers: a model, or one policy of it, that is solved for one set of rewards or for many."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve import errors
from mdpspec.solve.bellman import Bellman
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.deadlines.solver import depends_on_the_clock, solve_with_deadline
from mdpspec.solve.dispatch import solve_and_prove, within_tolerance
from mdpspec.solve.logit import solve_logit, with_shocks_paid
from mdpspec.solve.objectives import finite_horizon
from mdpspec.solve.reductions.endless_waits import ADDED, with_absorbing_waits, without_absorbing_waits
from mdpspec.solve.reductions.induced_chain import InducedChain, as_followed
from mdpspec.solve.request import Memo, Request
from mdpspec.solve.textbook import solve_as_asked
from mdpspec.solve.tuning import TUNED, Tuning
from mdpspec.tensors.answer import Answer, Options, Rewards, Snapshot
from mdpspec.tensors.graph import Floats, Indices, Tensors
from mdpspec.tensors.partition import has_at_most
from mdpspec.tensors.policy import Policy, Stationary

DEFAULTS = Options()


def solve(
    tensors: Tensors,
    options: Options = DEFAULTS,
    policy: Policy | None = None,
    tuning: Tuning = TUNED,
    guess: Floats | None = None,
) -> Answer:
    """Find the optimal values and policy, or the values of a given `policy`. The search may start from a `guess`."""
    return PreparedModel(tensors, policy, tuning, is_reused=False).solve(options, guess=guess)


def settled(tensors: Tensors, options: Options, policy: Policy | None, rough: Answer) -> Answer:
    """Settle the decisions and the bias that `values_only` left open. The values stay as they were reported."""
    if rough.undecided is None:
        return rough
    guess = rough.values if rough.bias is None else rough.bias
    prepared = PreparedModel(tensors, policy, is_reused=False)
    prepared.memo.given_up |= rough.given_up
    closer = prepared.solve(replace(options, values_only=False), guess=guess)
    # The new policy must earn the old values, within their errors.
    sign = tensors.criterion.sign
    with np.errstate(invalid="ignore"):
        shortfall = sign * (rough.values - closer.values) + closer.errors - rough.errors
    if rough.bias is None and (shortfall > 0).any():
        return rough
    return replace(closer, values=rough.values, errors=rough.errors, method=rough.method, iterations=rough.iterations)


def stages(tensors: Tensors, options: Options = DEFAULTS, policy: Policy | None = None) -> Iterator[Answer]:
    """With a horizon, the answer at each step from the last to the first, in one pass."""
    tensors = tensors.without_ignored_rewards()
    tolerance = Tolerance.of(tensors, options.tol, options.least_size)
    horizon = tensors.criterion.horizon or 0
    answers = finite_horizon.answers(tensors, policy.at if policy else None, horizon, options.limits)
    for _ in range(horizon):
        with np.errstate(all="ignore"):
            answer = within_tolerance(tensors, next(answers), tolerance)
        yield answer


def schedule(tensors: Tensors, made: int) -> Callable[[int], Indices]:
    """With a horizon, return the optimal policy of each step. `made` is the `iterations` of the answer at step 0."""
    return np.errstate(all="ignore")(finite_horizon.schedule(tensors.without_ignored_rewards(), made))


def logit_schedule(tensors: Tensors, made: int) -> Callable[[int], Floats]:
    """With a horizon and `logit`, return the chance of each choice at each step. `made` is as for `schedule`."""
    return np.errstate(all="ignore")(finite_horizon.logit_schedule(tensors, made))


class PreparedModel:
    """Keeps the graph's analysis, the orders of sweeping, the last policy and its factors from solve to solve."""

    def __init__(
        self, tensors: Tensors, policy: Policy | None = None, tuning: Tuning = TUNED, is_reused: bool = True
    ) -> None:
        """With a `policy`, each solve evaluates that policy instead of optimising."""
        self._tensors = tensors
        self._policy = policy
        self._tuning = tuning
        # Under a horizon in real time an action is drawn as its step begins, which no mean of rows can say.
        has_real_horizon = tensors.timing is not None and tensors.timing.has_deadline
        is_chain = policy is not None and not (policy.reads_step or has_real_horizon)
        self._chain = InducedChain(tensors, policy.at()) if policy and is_chain else None
        self.memo = Memo(is_reused)
        self._last: Floats | None = None

    @np.errstate(all="ignore")  # infinities and NaN are values here, and the proof rejects those that should not be
    def solve(
        self,
        options: Options = DEFAULTS,
        rewards: Rewards | None = None,
        guess: Floats | None = None,
        is_proved: bool = True,
    ) -> Answer:
        """`rewards` replace the model's own. The search starts from `guess`, which is values or else a bias.

        An optimum starts from the last one by default. Unless it `is_proved`, the answer's errors mean nothing.
        """
        tensors = self._paid(rewards)
        if (timing := tensors.timing) and timing.has_deadline:
            if depends_on_the_clock(tensors, self._policy):
                return solve_with_deadline(tensors, options, self._policy, solve)
            if options.time and timing.horizon:  # Nothing else changes over time, so only the time that is left counts.
                tensors = replace(tensors, timing=timing._replace(horizon=timing.horizon - options.time))
        if tensors.endless is not None:
            policy = self._policy and Stationary(np.append(self._policy.at(), np.ones(ADDED)))
            extended = with_absorbing_waits(tensors, options.limits)
            return without_absorbing_waits(solve(extended, options, policy, self._tuning))
        if (horizon := tensors.criterion.horizon) is not None:
            _check_horizon_options(options, horizon)
            if options.step == horizon:  # no action is taken, whatever the policy
                return solve_and_prove(tensors, self._request(tensors, options, None, is_proved))
            if options.trace:
                answers = list(islice(stages(tensors, options, self._policy), horizon - options.step))
                return replace(answers[-1], trace=tuple(Snapshot(each.values, each.policy) for each in answers))
        if self._chain is None:
            request = self._request(tensors, options, self._last if guess is None else guess, is_proved)
            answer = _solve(tensors, options, request)
            self._last = answer.values if answer.bias is None else answer.bias
            return answer
        assert self._policy
        chain = self._chain.paid_as(with_shocks_paid(tensors, self._policy.at()))
        request = replace(
            self._request(chain, options, guess, is_proved),
            tolerance=Tolerance.of(tensors, options.tol, options.least_size),
        )
        answer = _solve(chain, replace(options, from_policy=None), request)
        return as_followed(tensors, self._policy.at(), answer)

    def _paid(self, rewards: Rewards | None) -> Tensors:
        tensors = self._tensors
        if rewards is not None:
            tensors = replace(tensors, **rewards._replace(timing=rewards.timing or tensors.timing)._asdict())
        return tensors.without_ignored_rewards()

    def _request(self, tensors: Tensors, options: Options, guess: Floats | None, is_proved: bool) -> Request:
        held = sum(np.asarray(array).nbytes for array in (*tensors.graph, *tensors.payments))
        return Request(
            Tolerance.of(tensors, options.tol, options.least_size),
            self._tuning,
            options.limits,
            MemoryBudget(options.limits, held),
            self.memo,
            options.method,
            options.step,
            self._policy.at if self._policy and not self._chain else None,
            None if guess is None or tensors.criterion.horizon is not None else _on_all_nodes(tensors, guess),
            is_proved,
            options.values_only and not has_at_most(self._tuning.exact_transitions, tensors.graph),
        )


def _solve(tensors: Tensors, options: Options, request: Request) -> Answer:
    if tensors.criterion.horizon is None and tensors.criterion.logit:
        return solve_logit(tensors, request)
    if tensors.criterion.horizon is None and (options.is_textbook or options.method == "linear-solve"):
        return solve_as_asked(tensors, options, request)
    return solve_and_prove(tensors, request)


def _on_all_nodes(tensors: Tensors, guess: Floats) -> Floats:
    bellman = Bellman(tensors)
    values = bellman.spread(tensors.criterion.sign * np.where(np.isfinite(guess), guess, 0.0))
    bellman.update_draw_nodes(values)
    return values


def _check_horizon_options(options: Options, horizon: int) -> None:
    if not 0 <= options.step <= horizon:
        raise errors.bad_options(f"there is no step {options.step} within a horizon of {horizon}")
    if options.stops_early or options.in_place or options.from_policy is not None:
        raise errors.bad_options("a horizon is solved by one sweep for each step, so there are no sweeps to set up")
