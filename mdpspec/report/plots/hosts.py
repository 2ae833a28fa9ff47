"""Draws on the caller's own Matplotlib axes, which a plot takes as `ax=`.

A plot still makes its own figure. Its first panels are swapped for the caller's axes, and the figure is then dropped
together with any panels that were left over.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdpspec.report.plots.fonts import give_fonts
from mdpspec.support.wording import wrong_call

Ax = Axes | Sequence[Axes] | np.ndarray | None
Hosts = Sequence[Axes]

LEGEND_DROP = 4.2  # The room below a panel for its ticks and its label, in heights of the legend's font.


def hosts_of(ax: Ax) -> list[Axes]:
    """List the axes that the caller gave: none, one, or a list or array of them."""
    hosts = [] if ax is None else list(np.array(ax, object).flat)
    if ax is not None and not (hosts and all(isinstance(host, Axes) for host in hosts)):
        raise wrong_call("bad-call", "`ax` must be a Matplotlib Axes, or a list of them")
    return hosts


def hosted(panels: Iterable[Axes], hosts: Hosts) -> list[Axes]:
    """Replace the first panels by the caller's axes."""
    own = list(panels)
    return [*hosts[: len(own)], *own[len(hosts) :]]


def is_shown(panel: Axes, hosts: Hosts) -> bool:
    return not hosts or panel in hosts


def handed_over(figure: Figure, hosts: Hosts) -> Figure:
    """Return the figure that holds the picture. If that is the caller's, move the legend below their last panel."""
    if not hosts:
        return figure
    drawn = [host for host in hosts if host.has_data() or host.texts] or hosts
    for legend in figure.legends:
        handles, labels = list(filter(None, legend.legend_handles)), [text.get_text() for text in legend.get_texts()]
        inches = drawn[-1].bbox.width / drawn[-1].figure.dpi
        columns = max(1, int(inches * 14 // (7 + max(map(len, labels)))))
        drawn[-1].legend(
            handles,
            labels,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=LEGEND_DROP,
            ncols=columns,
            frameon=False,
            fontsize=8,
        )
    for host in drawn:
        give_fonts(host)
    return cast(Figure, hosts[0].figure.figure)
