"""Draws a tornado plot of how far each parameter moves the value while the others keep their defaults.

The widest bar is on top.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from matplotlib.figure import Figure

from mdpspec.parameter_sweep.rows import SweepRows
from mdpspec.report.plots.canvas import ALARM, INK, PALETTE, legend, literal, picture, tidy
from mdpspec.report.plots.hosts import Hosts, hosted
from mdpspec.tensors.names import show

MOST_BARS = 30


class _Bar(NamedTuple):
    parameter: str
    values: dict[int, float]  # the value at each point; point 0 has all the defaults

    @property
    def width(self) -> float:
        return max(self.values.values()) - min(self.values.values())


def draw_tornado(sweep: SweepRows, hosts: Hosts) -> Figure:
    bars = sorted(_bars(sweep), key=lambda bar: -bar.width)[:MOST_BARS]
    figure = picture(8, 2.2 + 0.45 * len(bars))
    [axes] = hosted([figure.subplots()], hosts)
    entries = {}
    for height, bar in enumerate(bars):
        low, high = min(bar.values, key=bar.values.__getitem__), max(bar.values, key=bar.values.__getitem__)
        middle = bar.values.get(0, bar.values[low])
        for end, side in [(low, -1), (high, 1)]:
            if bar.values[end] == middle and (bar.width or side < 0):
                continue
            axes.barh(height, bar.values[end] - middle, 0.6, middle, color=PALETTE[side * sweep.sign < 0])
            text = literal(show(sweep.parameters(end)[bar.parameter])) if bar.width else "no effect"
            axes.annotate(
                text,
                (bar.values[end], height),
                (4 * side, 0),
                textcoords="offset points",
                ha="left" if side > 0 else "right",
                va="center",
                fontsize=9,
                color=INK,
            )
        for flip in sweep.flips:
            if flip.parameter == bar.parameter and {flip.before, flip.after} <= bar.values.keys():
                between = (bar.values[flip.before] + bar.values[flip.after]) / 2
                entries["the decision flips"] = axes.plot(between, height, "D", ms=5, c=ALARM, mec="white")[0]
    if (centre := next((bar.values[0] for bar in bars if 0 in bar.values), None)) is not None:
        entries["at the defaults"] = axes.axvline(centre, color=INK, linewidth=1)
    defaults = sweep.parameters(0) if 0 in sweep.results else {}
    labels = [f"{bar.parameter} ({show(defaults[bar.parameter])})" if defaults else bar.parameter for bar in bars]
    axes.set_yticks(range(len(bars)), list(map(literal, labels)))
    axes.set_xlabel("value" if sweep.model.noun == "reward" else sweep.model.noun)
    axes.use_sticky_edges = False
    axes.margins(x=0.12)
    axes.invert_yaxis()
    tidy(axes)
    legend(figure, [(handle, label) for label, handle in entries.items()])
    return figure


def _bars(sweep: SweepRows) -> Iterator[_Bar]:
    for name in sweep.levels:
        places = [place for place in sweep.places if place == 0 or name in sweep.plan.points[place]]
        values = {place: sweep.results[place].value for place in places}
        finite = {place: value for place, value in values.items() if value is not None and math.isfinite(value)}
        if finite:
            yield _Bar(name, finite)
