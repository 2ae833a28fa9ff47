"""Formats a comparison as text."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mdpspec.comparison.figures import Figures
from mdpspec.comparison.frontier import Strategy
from mdpspec.diagnostics import printable
from mdpspec.report.numbers import number, numbers, share, table
from mdpspec.support.wording import count

RATIO_DIGITS = 5


def describe(found: Figures) -> str:
    heading = [f"{found.model.name}: {found.model.objective}", "; ".join(remarks(found))]
    blocks = [heading, _strategies(found), _thresholds(found)]
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks if block)


def remarks(found: Figures) -> list[str]:
    strategies = f"{len(found.names)} values of {found.over}" if found.over else f"{len(found.names)} policies"
    draws = found.draws
    return [strategies, *([f"{count(len(draws.names), 'uncertain parameter')}, {draws.heading}"] if draws else [])]


def _strategies(found: Figures) -> list[str]:
    strategies, mean = found.strategies, "mean " * bool(found.draws)
    costs, effects, cost_errors, effect_errors = (
        np.array([getattr(each, name) for each in strategies])
        for name in ("cost", "effect", "cost_error_bound", "effect_error_bound")
    )
    columns = [
        ["strategy", *(each.name for each in strategies)],
        [mean + found.cost, *numbers(costs, cost_errors)],
        [mean + found.effect, *numbers(effects, effect_errors)],
        ["ratio", *_ratios(strategies)],
        ["", *(each.status for each in strategies)],
    ]
    return table(list(zip(*columns, strict=True)), right=(1, 2, 3))


def _ratios(strategies: Sequence[Strategy]) -> list[str]:
    """Format each strategy's ratio. A ratio of two small differences is known to fewer digits than the figures are."""
    texts, before = [], strategies[0]
    for each in strategies:
        if each.ratio is None:
            texts.append("")
            continue
        cost_error = each.cost_error_bound + before.cost_error_bound
        effect_error = each.effect_error_bound + before.effect_error_bound
        error = (cost_error + each.ratio * effect_error) / (each.effect - before.effect)
        texts.append(number(each.ratio, error, RATIO_DIGITS))
        before = each
    return texts


def _thresholds(found: Figures) -> list[str]:
    thresholds = found.thresholds
    if not thresholds:
        return []
    columns = [["wtp", *numbers(np.array(found.wtps, float))], ["best", *(each.best for each in thresholds)]]
    if not found.draws:
        return table(list(zip(*columns, strict=True)), right=(0,))
    columns += [[name, *(share(each.best_share[name]) for each in thresholds)] for name in found.names]
    columns.append(["EVPI", *(number(each.evpi, digits=4) for each in thresholds)])
    lines = table(list(zip(*columns, strict=True)), right=(0, *range(2, len(columns))))
    return ["the share of the draws in which each strategy is best, and the value of perfect information", *lines]
