"""Which strategy is best at a willingness to pay, how sure that is, and what certainty would be worth."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mdpspec.tensors.answer import Bounded
from mdpspec.tensors.graph import Flags, Floats


@dataclass(frozen=True)
class Threshold:
    """The best strategy at one willingness to pay. A strategy's net benefit is `wtp * effect - cost`."""

    wtp: float
    """The willingness to pay for one unit of effect."""
    best: str
    """The strategy with the greatest mean net benefit. Ties go to the first strategy."""
    best_share: Mapping[str, float]
    """The share of the draws in which each strategy is best. Tied strategies split a draw equally."""
    evpi: float
    """The expected value of perfect information, in units of cost."""


def at_threshold(wtp: float, names: Sequence[str], cost: Bounded, effect: Bounded) -> Threshold:
    """Compare the strategies at one willingness to pay.

    The arrays have a row for each strategy and a column for each draw.
    """
    benefits, errors = wtp * effect.values - cost.values, wtp * effect.errors + cost.errors
    wins = _may_be_greatest(benefits, errors)
    best = int(_may_be_greatest(benefits.mean(axis=1), errors.mean(axis=1)).argmax())
    shares = (wins / wins.sum(axis=0)).mean(axis=1)
    regrets = (benefits.max(axis=0) - benefits[best]) * ~wins[best]
    return Threshold(wtp, names[best], dict(zip(names, shares.tolist(), strict=True)), float(regrets.mean()))


def _may_be_greatest(values: Floats, errors: Floats) -> Flags:
    return values + errors >= (values - errors).max(axis=0)
