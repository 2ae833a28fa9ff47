"""Finds out which totals a program can have, so that a variable can count them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mdpspec.diagnostics import Diagnostic, Span, SpecError
from mdpspec.ir.counts import Count, Payoffs
from mdpspec.ir.expressions import Apply, Const, Expr
from mdpspec.ir.program import Program
from mdpspec.ir.totals import (
    FINEST_UNIT,
    LARGEST_REWARD,
    gain_sign,
    step_payments,
    with_last_reward,
    with_so_far,
    without_tally,
)
from mdpspec.ir.traversal import expressions_in, inputs_of, operands_of
from mdpspec.limits import Limits
from mdpspec.solve import solve
from mdpspec.solve.bellman import Bellman
from mdpspec.support.dag import fold
from mdpspec.tensors.answer import Options
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.graph import Floats, Tensors
from mdpspec.tensors.policy import Stationary, certain

_EXACT_OPERATORS = ("add", "sub", "net", "mul", "neg", "abs", "min", "max", "real", "if", "pick")
_ROUND_IT = "round it to a unit that is coarse enough, as in `round(AMOUNT * 100) / 100`"


@dataclass(frozen=True, eq=False)
class Survey:
    program: Program  # It has no tally.
    limits: Limits
    payoffs: Payoffs

    @property
    def unit(self) -> float:
        return float(self.payoffs.of_step.unit)

    def expect_few(self, totals: int) -> None:
        if totals > self.limits.collection:
            name, span = _culprit(self.program)
            grown = f"in its unit of {self.unit:g}, the total of {name} has {totals:,} possible values"
            raise self.limits.refusal("collection", grown, span, _ROUND_IT)

    def over_the_horizon(self) -> Count:
        """Count every total of the steps that a horizon allows."""
        steps, of_step = self.program.objective.horizon or 0, self.payoffs.of_step
        self.expect_few(steps * (of_step.size - 1) + 1)
        return Count(of_step.unit, steps * of_step.low, steps * of_step.high)

    def up_to(self, size: float) -> Count:
        """Under `until`, count from 0 until the total of the steps has at least this size."""
        units, of_step = max(math.ceil(size / self.unit), 1), self.payoffs.of_step
        count = Count(of_step.unit, -units * (of_step.low < 0), units * (of_step.high > 0))
        self.expect_few(count.size)
        return count


def with_risk(program: Program, limits: Limits, counted_to: float) -> Program:
    """Add `so_far` to a program with `cvar`, since its best policy remembers the total."""
    share, objective = program.objective.cvar, program.objective
    assert share
    survey, marked = _surveyed(program, limits)
    if objective.horizon is not None:
        return with_so_far(program, survey.over_the_horizon(), survey.payoffs)
    sign = gain_sign(objective)
    if (objective.noun == "cost") != (sign < 0) or survey.payoffs.of_step.ends(sign)[1] > 0:
        message = "with `until`, `cvar` needs costs that are minimised, and that are not negative in any step"
        hint = "move a reward for arriving to a `terminal`, or use a `horizon` in place of `until`"
        raise SpecError(Diagnostic("bad-objective", objective.span, message, hint))
    for claim in program.properties.values():
        if any(program.so_far in inputs_of([each]) for _, _, each in expressions_in(claim)):
            message = "under `until`, a property cannot read `so_far`, since that stops counting at a cap"
            raise SpecError(Diagnostic("misplaced-total", claim.span, message))
    least_final = float((-sign * survey.payoffs.finals).min())
    count = survey.up_to(max(_most_cvar(marked, program, share, limits) - least_final + survey.unit, counted_to))
    return with_so_far(program, count, survey.payoffs)


def survey_of(program: Program, limits: Limits) -> Survey:
    if program.tally and program.tally.payoffs:
        return Survey(without_tally(program), limits, program.tally.payoffs)
    return _surveyed(program, limits)[0]


def _surveyed(program: Program, limits: Limits) -> tuple[Survey, Compiled]:
    """Build the model whose states hold the reward of the step that led to them, and read the rewards off it."""
    from mdpspec.builder import build  # which is slow to import

    marked = build(with_last_reward(program, partial(_not_a_multiple, program)), limits)
    rewards = np.unique(marked.states.column(len(program.variables) + marked.time_expanded))
    divisor = int(np.gcd.reduce(rewards)) or int(1 / FINEST_UNIT)
    of_step = Count(divisor * FINEST_UNIT, int(rewards[0]) // divisor, int(rewards[-1]) // divisor)
    tensors = marked.tensors
    if not rewards.any() and tensors.reward.any():  # Every reward is so small that it passed for a rounded 0.
        raise SpecError(_not_a_multiple(program, float(tensors.reward[np.abs(tensors.reward).argmax()])))
    stops = tensors.is_terminal if tensors.goal is None else tensors.goal
    finals = tensors.terminal_value[stops] if tensors.final_value is None else tensors.final_value
    return Survey(program, limits, Payoffs(of_step, np.unique(finals) if len(finals) else np.zeros(1))), marked


def _most_cvar(marked: Compiled, program: Program, share: float, limits: Limits) -> float:
    """Bound the least CVaR of a cost from above, by the mean and the variance of the policy with the best mean.

    No threshold beyond the bound can be best, so the total need not be counted further.
    """
    assert marked.start
    sign, (starts, chances), options = gain_sign(program.objective), marked.start, Options(1e-4, limits=limits)
    tensors = replace(marked.tensors, criterion=replace(marked.tensors.criterion, maximize=sign > 0))
    best = solve(tensors, options)
    if not np.isfinite(best.values[starts]).all():
        return 0.0  # Every policy may miss the goal, so each has an infinite figure.
    values = np.where(np.isfinite(best.values), best.values, 0.0)
    arriving = values + marked.states.column(len(program.variables)) * float(FINEST_UNIT)
    means = Bellman(tensors).expectations
    spreads = np.maximum(means(arriving**2) - means(arriving) ** 2, 0.0)
    variances = _total(tensors, spreads, Stationary(certain(best.policy, tensors.choices)), options)
    mean = float(chances @ values[starts])
    variance = float(chances @ (variances[starts] + (values[starts] - mean) ** 2))
    return -sign * mean + 1e-3 * abs(mean) + 1.01 * math.sqrt(variance * (1 - share) / share)


def _total(tensors: Tensors, paid: Floats, policy: Stationary, options: Options) -> Floats:
    return solve(replace(tensors, reward=paid, terminal_value=np.zeros(tensors.states)), options, policy).values


def _not_a_multiple(program: Program, reward: float) -> Diagnostic:
    name, span = _culprit(program)
    reason = "is too large to be counted" if abs(reward) >= LARGEST_REWARD else "is no multiple of a decimal unit"
    message = f"totals are counted exactly, but with {name} a step pays {reward:.12g}, which {reason}"
    return Diagnostic("no-decimal-unit", span, message, _ROUND_IT)


def _culprit(program: Program) -> tuple[str, Span | None]:
    """Name the payments that may have many decimals, and give the place of the first."""
    payments = list(step_payments(program))
    suspects = [each for each in payments if not _has_few_decimals(each.amount)] or payments
    nouns = {1: "reward", -1: "cost"}
    names = (
        f"the {nouns[each.sign]} `{each.name}`" if each.name else f"the {nouns[each.sign]}{_on_line(each.span)}"
        for each in suspects
    )
    return " or ".join(dict.fromkeys(names)), suspects[0].span if suspects else program.objective.span


def _on_line(span: Span | None) -> str:
    return f" on line {span.line}" if span else ""


def _has_few_decimals(amount: Expr) -> bool:
    """Tell whether the form of an amount shows that it has few decimals. This only serves to word an error."""

    def is_plain(part: Expr, operands: Sequence[bool]) -> bool:
        if isinstance(part, Const):
            return round(part.value, 3) == part.value
        if isinstance(part, Apply) and part.operator == "div":
            divisor = part.operands[1]
            return operands[0] and isinstance(divisor, Const) and bool(divisor.value) and 1000 % divisor.value == 0
        is_exact = isinstance(part, Apply) and part.operator in _EXACT_OPERATORS
        return not part.real or (is_exact and all(operands))

    return fold(amount, operands_of, is_plain, {})
