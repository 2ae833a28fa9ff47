"""Plots the cost-effectiveness plane, the acceptability curves and the value of information."""

from __future__ import annotations

from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mdpspec.comparison.figures import Figures
from mdpspec.comparison.text import remarks
from mdpspec.report.plots.canvas import INK, PALETTE, Entry, legend, literal, picture, tidy, titled
from mdpspec.report.plots.hosts import Hosts, handed_over, hosted

MOST_DOTS = 1_000  # for each strategy; more would only hide each other


def draw_comparison(found: Figures, hosts: Hosts) -> Figure:
    has_curves = bool(found.thresholds and found.draws)
    figure = picture(12, 6.2) if has_curves else picture(7, 5.5)
    own = figure.subplot_mosaic([["plane", "curves"], ["plane", "evpi"]] if has_curves else [["plane"]])
    if has_curves:
        own["curves"].sharex(own["evpi"])
    panels = dict(zip(own, hosted(own.values(), hosts), strict=True))
    colours = dict(zip(found.names, cycle(PALETTE), strict=False))
    entries = _plane(panels["plane"], found, colours)
    if has_curves:
        entries += _acceptability(panels["curves"], found, colours)
        _value_of_information(panels["evpi"], found)
    for axes in panels.values():
        tidy(axes)
        axes.xaxis.set_major_locator(MaxNLocator(6))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:z,.10g}"))
    legend(figure, entries)
    assert found.model.model_source
    varied = [found.over or "", *(found.draws.names if found.draws else ())]
    return handed_over(titled(figure, found.model, remarks(found), varied, found.model.model_source.overrides), hosts)


def _plane(axes: Axes, found: Figures, colours: dict[str, str]) -> list[Entry]:
    for row, name in enumerate(found.names if found.draws else ()):
        effects, costs = found.effects.values[row, :MOST_DOTS], found.costs.values[row, :MOST_DOTS]
        axes.scatter(effects, costs, s=7, color=colours[name], alpha=0.25, linewidths=0)
    frontier = [each for each in found.strategies if each.status == "frontier"]
    line = axes.plot([each.effect for each in frontier], [each.cost for each in frontier], color=INK, linewidth=1.2)[0]
    entries: list[Entry] = []
    for each in found.strategies:
        marker = "o" if each.status == "frontier" else "X"
        dot = axes.plot(each.effect, each.cost, marker, color=colours[each.name], markeredgecolor=INK, markersize=9)[0]
        entries.append((dot, each.name if each.status == "frontier" else f"{each.name} ({each.status})"))
    axes.set(title="Cost-effectiveness plane", xlabel=literal(found.effect), ylabel=literal(found.cost))
    return [*entries, (line, "efficient frontier")]


def _acceptability(axes: Axes, found: Figures, colours: dict[str, str]) -> list[Entry]:
    thresholds = found.thresholds
    for name in found.names:
        axes.plot(found.wtps, [100 * each.best_share[name] for each in thresholds], ".-", color=colours[name])
    chosen = [100 * each.best_share[each.best] for each in thresholds]
    rings = axes.plot(found.wtps, chosen, "o", markerfacecolor="none", markeredgecolor=INK, markersize=7)[0]
    axes.set(title="Acceptability", ylabel="best in % of draws", ylim=(-4, 104))
    return [(rings, "best mean net benefit")]


def _value_of_information(axes: Axes, found: Figures) -> None:
    axes.plot(found.wtps, [each.evpi for each in found.thresholds], ".-", color=INK)
    axes.set(title="Expected value of perfect information", ylabel=literal(found.cost))
    axes.set_xlabel(literal(f"willingness to pay for one unit of {found.effect}", 70))
