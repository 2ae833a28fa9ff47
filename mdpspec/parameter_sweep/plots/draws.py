"""Plots the spread of the value and the reports under drawn parameters, and how often each action is best."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdpspec.parameter_sweep.rows import SweepRows
from mdpspec.parameter_sweep.spread import Spread, Summary
from mdpspec.report.plots.canvas import INK, PALETTE, Entry, legend, literal, picture, tidy
from mdpspec.report.plots.hosts import Hosts, hosted
from mdpspec.tensors.names import show

MOST_REPORTS = 3
MOST_LABELS = 12


def draw_spreads(sweep: SweepRows, hosts: Hosts) -> Figure:
    summaries, outcomes = sweep.summaries, sweep.results.values()
    reports = list(dict.fromkeys(name for summary in summaries for name in summary.reports))[:MOST_REPORTS]
    has_actions = any(summary.actions for summary in summaries)
    count = 1 + len(reports) + has_actions
    figure = picture(8, 1.6 + 2 * count)
    panels = hosted(figure.subplots(count, squeeze=False, sharex=bool(sweep.levels))[:, 0], hosts)
    names = ["value" if sweep.model.noun == "reward" else sweep.model.noun, *reports]
    if sweep.levels:
        spreads = [[s.value for s in summaries], *([s.reports.get(name) for s in summaries] for name in reports)]
        entries, *_ = map(_intervals, panels, names, spreads)
        entries += _action_curves(panels[-1], summaries) if has_actions else []
        _name_settings(panels[-1], summaries)
    else:
        samples = [[o.value for o in outcomes], *([o.reports.get(name) for o in outcomes] for name in reports)]
        entries, *_ = map(_histogram, panels, names, samples)
        if has_actions:
            _action_bars(panels[-1], summaries[0])
    for axes in panels:
        tidy(axes)
    legend(figure, entries)
    return figure


def _histogram(axes: Axes, name: str, figures: Sequence[float | None]) -> list[Entry]:
    axes.set(xlabel=literal(name), ylabel="draws")
    known = np.array(figures, float)
    known = known[np.isfinite(known)]
    if not (spread := Spread.of(known.tolist())):
        return []
    reach = 1e-6 * np.abs(known).max() or 1.0  # so that figures that are all alike still fill a bin
    axes.hist(known, np.linspace(known.min() - reach, known.max() + reach, 31).tolist(), color=PALETTE[0])
    median = axes.axvline(spread.quantiles[0.5], color=INK, linewidth=1.2)
    ends = [axes.axvline(spread.quantiles[level], color=INK, linestyle=":", linewidth=1.2) for level in (0.025, 0.975)]
    return [(median, "median"), (ends[0], "95% of the draws")]


def _intervals(axes: Axes, name: str, spreads: Sequence[Spread | None]) -> list[Entry]:
    def at(level: float) -> list[float]:
        return [spread.quantiles[level] if spread else np.nan for spread in spreads]

    places = np.arange(len(spreads))
    axes.set_ylabel(literal(name))
    most = axes.vlines(places, at(0.025), at(0.975), color=INK, linewidth=1)
    half = axes.vlines(places, at(0.25), at(0.75), color=INK, linewidth=5)
    median = axes.plot(places, at(0.5), "o", color="white", markeredgecolor=INK)[0]
    return [(median, "median"), (half, "half of the draws"), (most, "95% of the draws")]


def _action_bars(axes: Axes, summary: Summary) -> None:
    actions = list(summary.actions)[: len(PALETTE)]
    shares = [100 * summary.actions[action] for action in actions]
    axes.barh(range(len(actions)), shares, color=PALETTE[0], tick_label=list(map(literal, actions)))
    axes.set(xlabel="% of the draws in which it is best", xlim=(0, 100))
    axes.invert_yaxis()


def _action_curves(axes: Axes, summaries: Sequence[Summary]) -> list[Entry]:
    actions = {action for summary in summaries for action in summary.actions}
    shares = {action: [100 * summary.actions.get(action, 0.0) for summary in summaries] for action in sorted(actions)}
    commonest = sorted(shares, key=lambda action: -sum(shares[action]))
    axes.set(ylabel="% best", ylim=(-4, 104))
    return [(axes.plot(shares[a], "o-", color=colour)[0], a) for a, colour in zip(commonest, PALETTE, strict=False)]


def _name_settings(axes: Axes, summaries: Sequence[Summary]) -> None:
    places = range(0, len(summaries), -(-len(summaries) // MOST_LABELS))
    axes.set_xticks(places, [literal(", ".join(map(show, summaries[place].parameters.values()))) for place in places])
    axes.set(xlabel=literal(", ".join(summaries[0].parameters)), xlim=(-0.5, len(summaries) - 0.5))
