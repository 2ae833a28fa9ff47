"""A learner's own values beside the exact ones, with the difference between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from mdpspec.report.moments import Moment
from mdpspec.report.numbers import number
from mdpspec.report.plots import maps, scene_of
from mdpspec.report.plots.canvas import Entry, legend, literal, picture, titled
from mdpspec.report.plots.derived_axes import Observe
from mdpspec.report.plots.hosts import Hosts, handed_over, hosted, is_shown
from mdpspec.report.plots.scene import Scene
from mdpspec.results.state_names import At
from mdpspec.results.stored_result import StoredResult
from mdpspec.tensors.graph import Floats

DIVERGING = ListedColormap(colormaps["RdBu_r"](np.linspace(0.2, 0.8, 255)))  # It is pale enough for dark text.
WIDEST_IN_A_ROW = 6.0  # Boards that are wider than this many inches go below each other.


def plot_beside(
    result: StoredResult, own: Moment, at: At, axes: str | Sequence[str] | None, observe: Observe | None, hosts: Hosts
) -> Figure:
    """Draw three panels of values: the learner's, the exact ones and their difference. The actions follow."""
    title = f"policy {result.policy_name}" if result.policy_name else "optimal" if result.model.has_actions else "exact"
    every_state = np.arange(len(own.values))
    exact = Moment(title, result.values(every_state), result.answer.best, result.chosen)
    scene, remarks = scene_of(result, [own, exact], at, axes, observe)
    width, height = scene.panel_size
    rows, columns = (3, 1) if width > WIDEST_IN_A_ROW else (scene.panels_per_moment, 3)
    figure = picture(columns * width, rows * height + 1.2)
    count = 3 if scene.panels_per_moment == 1 else 5
    panels = hosted((figure.add_subplot(rows, columns, place + 1) for place in range(count)), hosts)
    difference = np.subtract(own.values, exact.values, out=np.zeros(len(every_state)), where=own.values != exact.values)
    entries = [
        scene.draw_values(panels[0], 0, own.title) + scene.draw_behind(panels[0], exact),
        scene.draw_values(panels[1], 1, title),
        _draw_difference(scene, panels[2], difference, f"{own.title} minus {title}"),
    ]
    if count > 3:
        entries.append(scene.draw_actions(panels[3], 0, "your greedy action"))
        entries.append(scene.draw_actions(panels[4], 1, f"{title} action"))
    legend(
        figure, [entry for panel, some in zip(panels, entries, strict=True) if is_shown(panel, hosts) for entry in some]
    )
    largest = float(np.fmax.reduce(np.abs(difference[scene.indices]), initial=0.0))
    remarks = [*remarks, f"largest difference {number(largest, digits=3)}"]
    return handed_over(titled(figure, result.model, remarks, overridden=result.model.overridden), hosts)


def _draw_difference(scene: Scene, axes: Axes, difference: Floats, title: str) -> list[Entry]:
    # A difference that the error bound could explain is no difference.
    difference = np.where(np.abs(difference) <= scene.result.shown_errors, 0.0, difference)
    sheet = replace(scene.with_values(difference), noun="difference")
    reach = float(np.abs(sheet.values).max(initial=0.0, where=np.isfinite(sheet.values))) or 1.0
    norm, entries = Normalize(-reach, reach), maps.infinities(sheet.values)
    if scene.board:
        no_arrows = np.zeros_like(scene.result.answer.best)
        scene.board.draw(axes, difference, np.full(len(difference), reach / 100), no_arrows, norm, DIVERGING)
    elif sheet.is_plane:
        maps.Plane.of(sheet).values(axes, "", sheet.values, norm, palette=DIVERGING)
    else:
        entries = scene.draw_curves(axes, sheet)
    if not scene.is_curve:
        maps.colour_bar(axes, DIVERGING, norm)
    axes.set_title(literal(title, 60), fontsize=10)
    return entries
