"""The last resort for an ill-conditioned `ShortestPathProblem`: policy iteration in as many digits as it takes.

It brackets the values between those of the problem with a little more, and a little less, reward on every step.
"""

from __future__ import annotations

import decimal
from collections.abc import Hashable
from decimal import Decimal

from mdpspec.solve.algorithms.policy_iteration import iterate_policies
from mdpspec.solve.certificate.bracket import Choices, Values, check_bracket, decimal_choices
from mdpspec.solve.certificate.rounding import UNDERFLOW
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.linalg.decimal_gth import solve_in_decimals
from mdpspec.solve.problem import Bounds, ShortestPathProblem
from mdpspec.support import progress
from mdpspec.tensors.partition import has_at_most

DIGITS = (80, 240, 720, 2_000)
MOST_TRANSITIONS = 1_000_000
MOST_WORK = 15_000_000  # multiplications, of 80 digits each


class _OutOfWorkError(Exception):
    pass


class _Allowance:
    def __init__(self) -> None:
        self._left = MOST_WORK

    def spend(self, multiplications: int) -> None:
        self._left -= multiplications * (decimal.getcontext().prec // DIGITS[0])
        if self._left < 0:
            raise _OutOfWorkError


def solve_in_many_digits(problem: ShortestPathProblem, tolerance: Tolerance) -> Bounds | None:
    """Return the best bounds that were found, which may miss the tolerance, or None if none were found."""
    if not has_at_most(MOST_TRANSITIONS, problem.graph, problem.allowed):
        return None
    allowance = _Allowance()
    bounds = None
    for digits in DIGITS:
        progress.report(f"solving in {digits} digits")
        context = decimal.Context(prec=digits, Emin=-(10**9), Emax=10**9)
        with progress.timed("policy iteration in %d digits", digits), decimal.localcontext(context):
            try:
                bounds = _bracket(problem, digits, allowance) or bounds
            except _OutOfWorkError:
                break
        is_limited_by_rewards = digits > DIGITS[0] and len(problem.reward_error) > 0
        if bounds and (is_limited_by_rewards or tolerance.is_met(bounds.values, bounds.errors)):
            break
    return bounds


def _bracket(problem: ShortestPathProblem, digits: int, allowance: _Allowance) -> Bounds | None:
    choices = decimal_choices(problem)
    size = max(abs(choice.reward) for own in choices.values() for choice in own) or Decimal(UNDERFLOW)
    bonus = size.scaleb(-digits // 2)
    steps = _DecimalSteps(problem, choices, bonus, allowance)
    high = steps.optimise(side=1)
    low = high and steps.optimise(side=-1)
    return check_bracket(problem, choices, low, high, bonus / 4) if high and low else None


class _DecimalSteps:
    """Policy iteration in decimals. Each reward is raised by the bonus and its own error, or lowered for `side` -1."""

    def __init__(self, problem: ShortestPathProblem, choices: Choices, bonus: Decimal, allowance: _Allowance) -> None:
        self._choices = choices
        self._bonus = bonus
        self._allowance = allowance
        self._side = 1
        self._values: Values | None = None
        analysis = problem.analysis
        way_out = analysis.can_reach(~analysis.nodes_with(problem.allowed), problem.allowed).via
        self._policy = {
            node: next((choice for choice in own if choice.number == way_out[node]), own[0])
            for node, own in choices.items()
        }

    def optimise(self, side: int) -> Values | None:
        self._side = side
        iterate_policies(self, 100 + len(self._choices))
        return self._values

    def evaluate(self, round_number: int) -> None:
        taken = self._policy.items()
        moves = {node: dict(choice.moves) for node, choice in taken}
        stop = {node: choice.stop for node, choice in taken}
        paid = {node: choice.reward + self._side * (choice.reward_error + self._bonus) for node, choice in taken}
        self._values = solve_in_decimals(moves, stop, paid, self._allowance.spend)

    def improve(self, round_number: int) -> Hashable | None:
        values, side = self._values, self._side
        if values is None:
            return None
        has_switched = False
        for node, own in self._choices.items():
            self._allowance.spend(sum(len(choice.moves) + 1 for choice in own))
            top = max(own, key=lambda choice: choice.q_value(values, side))
            gain = top.q_value(values, side) + side * self._bonus - values[node]
            if top is not self._policy[node] and gain > self._bonus / 4:
                self._policy[node] = top
                has_switched = True
        return tuple(choice.number for choice in self._policy.values()) if has_switched else None
