"""The cost-effectiveness frontier, and the incremental ratios along it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from mdpspec.tensors.answer import Bounded
from mdpspec.tensors.graph import Floats

Status = Literal["frontier", "dominated", "extendedly dominated"]


@dataclass(frozen=True)
class Strategy:
    """One strategy's cost and effect, and its place on the cost-effectiveness frontier."""

    name: str
    """The value of the parameter, or the name of the policy."""
    cost: float
    """The mean cost over the draws."""
    effect: float
    """The mean effect over the draws."""
    status: Status
    """Whether the strategy is on the "frontier".

    It is "dominated" if another strategy has at least as much effect for no more cost, and "extendedly dominated" if a
    mix of two others has the same effect for less.
    """
    ratio: float | None
    """The incremental cost-effectiveness ratio.

    It is the extra cost for each extra unit of effect, over the previous strategy on the frontier. It is `None` for the
    cheapest strategy, and off the frontier.
    """
    cost_error_bound: float
    """The solver's error bound on `cost`. It does not include the sampling error of the draws."""
    effect_error_bound: float
    """The solver's error bound on `effect`."""


def ranked(names: Sequence[str], cost: Bounded, effect: Bounded) -> list[Strategy]:
    """List the strategies by rising cost. Figures that their error bounds cannot tell apart count as equal."""
    costs, effects = _levelled(cost), _levelled(effect)
    order = sorted(range(len(names)), key=lambda each: (costs[each], -effects[each]))
    statuses: dict[int, Status] = {}
    frontier: list[int] = []
    for each in order:
        if frontier and effects[each] <= effects[frontier[-1]]:
            statuses[each] = "dominated"
            continue
        while frontier[1:] and _is_beaten_by_a_mix(cost, effect, frontier[-2], frontier[-1], each):
            statuses[frontier.pop()] = "extendedly dominated"
        frontier.append(each)
    ratios = {
        after: float((cost.values[after] - cost.values[before]) / (effect.values[after] - effect.values[before]))
        for before, after in pairwise(frontier)
    }
    return [
        Strategy(
            names[each],
            float(cost.values[each]),
            float(effect.values[each]),
            statuses.get(each, "frontier"),
            ratios.get(each),
            float(cost.errors[each]),
            float(effect.errors[each]),
        )
        for each in order
    ]


def _levelled(figures: Bounded) -> Floats:
    """Make figures equal if their error bounds cannot tell them apart, by giving each the lowest value of its group."""
    levels, lowest = figures.values.copy(), None
    for each in np.argsort(figures.values):
        if lowest is None or figures.values[each] - figures.values[lowest] > figures.errors[[each, lowest]].sum():
            lowest = each
        levels[each] = figures.values[lowest]
    return levels


def _is_beaten_by_a_mix(cost: Bounded, effect: Bounded, cheaper: int, middle: int, dearer: int) -> bool:
    """Tell whether a mix of the outer two strategies surely has the middle one's effect at a lower cost."""
    three = [cheaper, middle, dearer]
    costs, effects = cost.values[three], effect.values[three]
    slope = (costs[2] - costs[0]) / (effects[2] - effects[0])
    excess = costs[1] - costs[0] - slope * (effects[1] - effects[0])
    return bool(excess > cost.errors[three].sum() + slope * effect.errors[three].sum())
