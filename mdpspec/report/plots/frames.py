"""Draws the frames of an animation of a traced run."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from mdpspec.report.animation import Animation, Frame
from mdpspec.report.moments import History
from mdpspec.report.plots import remarks_on, scene_of
from mdpspec.report.plots.canvas import Entry, legend, picture, titled
from mdpspec.report.plots.derived_axes import Observe
from mdpspec.report.plots.fonts import give_fonts
from mdpspec.report.plots.scene import Scene
from mdpspec.results.state_names import At
from mdpspec.results.stored_result import StoredResult
from mdpspec.support import progress

EVERY_SWEEP, USUAL_FRAMES = 20, 40  # A long run shows each of its first sweeps, and then ever fewer.
MOST_FRAMES = 200  # The limit on the sweeps that a user may pick.
DOTS_PER_INCH = 100


def animate(
    result: StoredResult,
    at: At,
    axes: str | Sequence[str] | None,
    sweeps: Sequence[int] | None,
    observe: Observe | None,
) -> Animation:
    history = History(result)
    numbers = history.chosen(sweeps, MOST_FRAMES) if sweeps else _spaced(history.last)
    scene, remarks = scene_of(result, list(map(history.moment, numbers)), at, axes, observe)
    width, height = scene.panel_size
    if scene.is_curve:
        figure = picture(7.0, 1.4 + 0.8 * height * scene.panels_per_moment + 0.6)
        panels = figure.subplots(
            scene.panels_per_moment, squeeze=False, height_ratios=[3, 2][: scene.panels_per_moment]
        )
    else:
        figure = picture(max(5.5, width * scene.panels_per_moment), height + 1.4)
        panels = figure.subplots(1, scene.panels_per_moment, squeeze=False)
    figure.set_dpi(DOTS_PER_INCH)
    canvas = FigureCanvasAgg(figure)
    # The layout is worked out once, on the last frame, so that the picture stands still.
    legend(figure, _draw(scene, list(panels.flat), len(numbers) - 1))
    titled(figure, result.model, [*remarks_on(result), *remarks], overridden=result.model.overridden)
    _freeze_layout(figure)
    frames = []
    for place, moment in enumerate(scene.moments):
        progress.report(f"drawing {moment.title}")
        _draw(scene, list(panels.flat), place)
        canvas.draw()
        frames.append(Frame(moment.title, Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")))
    return Animation(frames, result.inputs)


def _spaced(last: int) -> list[int]:
    if last < USUAL_FRAMES:
        return list(range(last + 1))
    later = np.geomspace(EVERY_SWEEP, last, USUAL_FRAMES - EVERY_SWEEP).round().astype(int).tolist()
    return sorted({*range(EVERY_SWEEP), *later})


def _draw(scene: Scene, panels: list[Axes], place: int) -> list[Entry]:
    for panel in panels:
        panel.clear()
    moment, (values, *actions) = scene.moments[place], panels
    has_greedy_arrows = scene.board is not None and moment.is_greedy
    entries = scene.draw_values(values, place, moment.title + ", with its greedy moves" * has_greedy_arrows)
    values.title.set(fontsize=12, fontweight="bold")
    entries += scene.draw_behind(values, scene.moments[-1])
    for panel in actions:
        entries += scene.draw_actions(panel, place, "greedy action" if moment.is_greedy else "action")
    for panel in panels:
        give_fonts(panel)
    return entries


def _freeze_layout(figure: Figure) -> None:
    for _ in range(2):  # Panels of a fixed shape need a second pass before their labels fit.
        figure.draw_without_rendering()
    figure.set_layout_engine("none")
