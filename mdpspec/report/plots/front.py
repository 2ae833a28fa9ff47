"""The corners of a Pareto front."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from mdpspec.report.plots.canvas import INK, PALETTE, VALUES, legend, literal, picture, tidy, titled
from mdpspec.report.plots.hosts import Ax, handed_over, hosted, hosts_of
from mdpspec.results.stored_model import StoredModel
from mdpspec.tensors.graph import Floats

MOST_NUMBERED = 12
LONGEST_LABEL = 60


def draw_front(
    model: StoredModel, labels: Sequence[str], points: Floats, remarks: Sequence[str], ax: Ax = None
) -> Figure:
    """Two axes give a curve. Each further one gets a panel, in which it colours the corners."""
    names = [literal(label, LONGEST_LABEL) for label in labels]
    panels = max(1, len(names) - 2)
    figure = picture(2 + 5.5 * panels, 5)
    hosts = hosts_of(ax)
    for axes, further in zip(
        hosted(figure.subplots(1, panels, squeeze=False)[0], hosts), range(2, 2 + panels), strict=True
    ):
        across, up = points[:, 0], points[:, 1]
        if len(names) == 2:
            order = np.argsort(across)
            line = axes.plot(across[order], up[order], color=PALETTE[0], linewidth=1.2)[0]
            dots = axes.plot(across, up, "o", color=PALETTE[0], markersize=4)[0]
            legend(figure, [(dots, "a deterministic policy"), (line, "reached by drawing")])
        else:
            coloured = axes.scatter(across, up, c=points[:, further], cmap=VALUES, s=22)
            axes.figure.colorbar(coloured, ax=axes, label=names[further])
        for number, point in enumerate(points[:, :2].tolist() if len(points) <= MOST_NUMBERED else [], start=1):
            axes.annotate(str(number), point, xytext=(5, 5), textcoords="offset points", fontsize=8, color=INK)
        axes.set(xlabel=names[0], ylabel=names[1])
        tidy(axes)
    return handed_over(titled(figure, model, remarks, overridden=model.overridden), hosts)
