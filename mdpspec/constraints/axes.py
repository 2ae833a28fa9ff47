"""The totals that are traded against each other, each signed so that more is better."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdpspec.ir.program import Condition
from mdpspec.tensors.answer import Rewards
from mdpspec.tensors.compiled import Compiled, expect_no_endless_rates
from mdpspec.tensors.graph import Floats, Tensors

ROUNDING = 4 * float(np.finfo(float).eps)
TYPICAL_SHARE = 1 / 32  # a share of the largest amount in one step; few totals are smaller than that
LEAST_CHANCE = 1e-6  # A smaller probability gets the tolerance of this one, since larger terms are added to it.


@dataclass(frozen=True, eq=False)
class Axis:
    """One total, signed so that more is better. Multiply a figure on the axis by `sign` to get the user's figure."""

    rewards: Rewards
    sign: float
    unit: float  # the least size to which the tolerance is relative
    offset: float = 0.0  # added to the total of the rewards


def objective_axis(tensors: Tensors, sign: float) -> Axis:
    """Return the axis of the objective. A probability is treated as the total of what terminal states pay."""
    expect_no_endless_rates(tensors, "`subject to` or a front")
    criterion, stopping, final = tensors.criterion, tensors.terminal_value, tensors.final_value
    if criterion.kind == "safety":  # Never stopping is worth 1, so 1 is paid at the start and taken back on failure.
        failing = Rewards(
            np.zeros(tensors.choices), stopping - tensors.is_terminal, None if final is None else final - 1
        )
        return Axis(weighted_sum([failing], [sign]), sign, LEAST_CHANCE, offset=sign)
    rewards = weighted_sum([Rewards(tensors.without_ignored_rewards().reward, stopping, final)], [sign])
    return Axis(rewards, sign, LEAST_CHANCE if criterion.is_chance else floor_of(rewards))


def term_axis(compiled: Compiled, name: str, sign: float) -> Axis:
    rewards = _sum_of_terms(compiled, {name: sign})
    return Axis(rewards, sign, floor_of(rewards))


def condition_axis(compiled: Compiled, condition: Condition) -> Axis:
    """Return the axis of a condition's slack. Its unit is a first guess at the totals on the condition's two sides."""
    rewards = _sum_of_terms(compiled, {name: -factor for name, factor in condition.coefficients.items()})
    may_cancel = all(any((sign * paid > 0).any() for paid in _payments(rewards)) for sign in (1, -1))
    size = abs(condition.bound)
    unit = size if size and not may_cancel else max(size, TYPICAL_SHARE * _largest(rewards))
    return Axis(rewards, 1.0, unit or 1.0, offset=condition.bound)


def size_axes(compiled: Compiled, conditions: Sequence[Condition]) -> list[Axis]:
    """Return axes for the sizes to which tolerances are relative.

    The first totals the objective's absolute amounts, and each other one totals the absolute amounts on both sides of a
    condition.
    """
    objective = objective_axis(compiled.tensors, 1.0)
    axes = [Axis(_sizes(objective.rewards), 1.0, 1.0, abs(objective.offset))]
    for each in conditions:
        terms = [_sizes(_sum_of_terms(compiled, {name: factor})) for name, factor in each.coefficients.items()]
        axes.append(Axis(weighted_sum(terms, np.ones(len(terms))), 1.0, 1.0, abs(each.bound)))
    return axes


def weighted_sum(parts: Sequence[Rewards], weights: Sequence[float] | Floats) -> Rewards:
    """Add up weighted rewards. A sum within rounding of 0 becomes 0, as in a spec, so that a free loop stays free."""

    def summed(arrays: Sequence[Floats]) -> Floats:
        terms = [weight * array for weight, array in zip(weights, arrays, strict=True) if weight]
        if len(terms) < 2:
            return terms[0] + 0.0 if terms else np.zeros(len(arrays[0]))
        total = sum(terms[1:], terms[0])
        total[np.abs(total) <= ROUNDING * sum(map(np.abs, terms))] = 0.0
        return total

    return Rewards(*map(summed, zip(*map(_payments, parts), strict=True)))  # type: ignore[arg-type]


def losses(axes: Sequence[Axis]) -> Rewards:
    """Return rewards that count every payment on any axis as a loss.

    If any policy has a finite total on every axis, then a policy that is optimal for these rewards does too.
    """
    return weighted_sum([_sizes(axis.rewards) for axis in axes], [-1 / axis.unit for axis in axes])


def floor_of(rewards: Rewards) -> float:
    """Return the floor of the solver's tolerance: the largest absolute reward, capped at 1."""
    return min(1.0, _largest(rewards)) or 1.0


def maximising(tensors: Tensors) -> Tensors:
    """Return the model in which weighted sums are maximised.

    Under `until`, only policies that are sure to reach the goal count.
    """
    criterion = replace(tensors.criterion, maximize=True, missed=-np.inf)
    return replace(tensors, criterion=criterion) if criterion.kind == "until" else counting(tensors)


def lagrangian(compiled: Compiled, conditions: Sequence[Condition], prices: Sequence[float]) -> tuple[Tensors, float]:
    """Return the Lagrangian, as a model to maximise and a constant to add to its value.

    The Lagrangian is the signed objective plus each condition's slack times its price.
    """
    tensors = compiled.tensors
    axes = [objective_axis(tensors, tensors.criterion.sign), *(condition_axis(compiled, each) for each in conditions)]
    weights = [1.0, *prices]
    paid = paying(maximising(tensors), weighted_sum([axis.rewards for axis in axes], weights))
    return paid, float(np.dot(weights, [axis.offset for axis in axes]))


def paying(tensors: Tensors, rewards: Rewards) -> Tensors:
    reward, terminal_value, final_value = rewards[:3]
    return replace(tensors, reward=reward, terminal_value=terminal_value, final_value=final_value)


def counting(tensors: Tensors) -> Tensors:
    """Return the model in which a policy's figures are summed. In this model, a goal is only a place to stop."""
    criterion = replace(tensors.criterion, maximize=True)
    if criterion.kind != "average":
        criterion = replace(criterion, kind="total")
    return replace(tensors, criterion=criterion, goal=None)


def _sum_of_terms(compiled: Compiled, factors: Mapping[str, float]) -> Rewards:
    for name in factors:
        expect_no_endless_rates(compiled.measures[name], "`subject to` or a front")
    amounts = compiled.amounts(factors)
    finals = [None] * len(factors) if amounts.final_value is None else amounts.final_value
    return weighted_sum(list(map(Rewards, amounts.reward, amounts.terminal_value, finals)), list(factors.values()))


def _sizes(rewards: Rewards) -> Rewards:
    return Rewards(*map(np.abs, _payments(rewards)))  # type: ignore[arg-type]


def _largest(rewards: Rewards) -> float:
    return max(float(np.abs(paid).max(initial=0.0)) for paid in _payments(rewards))


def _payments(rewards: Rewards) -> list[Floats]:
    return [paid for paid in rewards[:3] if paid is not None]
