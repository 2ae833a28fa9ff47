"""What all pictures share: the figure, its colours, and the escaping of users' text."""

from __future__ import annotations

import io
import re
import textwrap
import warnings
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from mdpspec.diagnostics import printable
from mdpspec.report.numbers import numbers
from mdpspec.report.plots.fonts import give_fonts
from mdpspec.report.plots.sheet import Scale
from mdpspec.tensors.names import show_state

INK, MUTED, FAINT, ALARM = "#1f2933", "#66707a", "#d9dde1", "#c2410c"
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7b61b8", "#b8a800", "#8c564b", "#17686b"]
VALUES = colormaps["viridis"]
# These colours are light enough for dark text.
PALE = ListedColormap(colormaps["YlGnBu"](np.linspace(0.02, 0.55, 256)))
INFINITE = {np.inf: "#b91c1c", -np.inf: "#c026d3"}
MOST_TICKS = 24
LONGEST_LABEL = 40


Entry = tuple[Artist, str]  # An entry of a legend.


class Picture(Figure):
    """A figure that a notebook can show even if pyplot has not been imported."""

    def draw(self, renderer: Any) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # `give_fonts` has already warned of this.
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def picture(width: float, height: float) -> Figure:
    return Picture(
        figsize=(width, height), dpi=120, layout=ConstrainedLayoutEngine(w_pad=0.09, h_pad=0.08, wspace=0.06)
    )


def literal(text: str, longest: int = LONGEST_LABEL) -> str:
    """Shorten and escape a user's text. Matplotlib would read what stands between dollar signs as a formula."""
    text = printable(text)
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")


class Subject(Protocol):
    """The facts about a model that a title shows. The model need not have been built."""

    @property
    def name(self) -> str: ...
    @property
    def objective(self) -> str: ...
    @property
    def parameters(self) -> Mapping[str, Any]: ...


def titled(
    figure: Figure, model: Subject, remarks: Sequence[str], varied: Container[str] = (), overridden: Iterable[str] = ()
) -> Figure:
    """Finish a figure by adding its title and fonts.

    The title lists the parameters that the objective names or the user set.
    """
    named = {*re.findall(r"\w+", model.objective), *overridden}
    given = show_state(
        {name: value for name, value in model.parameters.items() if name in named and name not in varied}
    )
    room, texts = (
        int(figure.get_figwidth() * 11),
        [f"{model.name}: {model.objective}", "; ".join(filter(None, [given, *remarks]))],
    )
    lines = [line for text in texts for line in textwrap.wrap(printable(text), room, max_lines=2)]
    figure.suptitle("\n".join(literal(line, room) for line in lines), color=INK, fontsize=11)
    give_fonts(figure)
    return figure


def legend(figure: Figure, entries: Sequence[Entry]) -> None:
    if entries := [(handle, label) for label, handle in {label: handle for handle, label in entries}.items()]:
        room = int(figure.get_figwidth() * 12 // (8 + max(len(literal(label)) for _, label in entries)))
        handles, labels = [handle for handle, _ in entries], [" " + literal(label) for _, label in entries]
        columns = max(1, min(len(entries), room))
        figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)


def mark(axis: Axis, scale: Scale) -> None:
    """Label an axis, and put its ticks at whole numbers or at the scale's labels."""
    axis.set_label_text(literal(f"{scale.name}: {scale.note}" if scale.note else scale.name, 48))
    if scale.labels is None:
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=scale.is_whole, min_n_ticks=1))
        return
    shown = range(0, len(scale.ticks), -(-len(scale.ticks) // MOST_TICKS))
    labels = [literal(scale.labels(place)) for place in shown]
    is_crowded = isinstance(axis, XAxis) and len(labels) * max(map(len, labels)) > 56
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if is_crowded else {}
    axis.set_ticks(scale.ticks[shown], labels, **slant)


def figures(values: np.ndarray, errors: np.ndarray) -> list[str]:
    """Format values for the cells of a picture. A missing value gives an empty text."""
    texts = iter(numbers(values[~np.isnan(values)], errors[~np.isnan(values)], 3))
    return ["" if is_missing else next(texts) for is_missing in np.isnan(values)]


def draw_path(axes: Axes, points: np.ndarray) -> list[Entry]:
    """Draw a path. `points` is (steps, 2), with NaN where the path is outside the picture."""
    if not len(points):
        return []
    style: dict[str, Any] = {"color": ALARM, "linewidth": 1.8, "marker": "o", "markersize": 3}
    axes.plot(*points.T, scalex=False, scaley=False, **style)
    return [(Line2D([], [], **style), "likeliest path")]


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=FAINT, linewidth=0.6)
    axes.set_axisbelow(True)


def norm_of(values: np.ndarray) -> Normalize:
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    room = max(abs(low), abs(high)) / 10 or 1.0
    return Normalize(low, high) if high - low > 1e-5 * room else Normalize(low - room, high + room)


def colours(values: np.ndarray, palette: Colormap, norm: Normalize) -> np.ndarray:
    """Return a colour for each value. A missing value is transparent, and each infinity has a colour of its own."""
    painted = palette(norm(np.where(np.isfinite(values), values, 0.0)))
    painted[np.isnan(values)] = 0.0
    for infinity, colour in INFINITE.items():
        painted[values == infinity] = ListedColormap([colour])(0)
    return painted


def ink_on(colour: np.ndarray) -> str:
    return INK if colour[3] == 0 or colour[:3] @ [0.3, 0.59, 0.11] > 0.5 else "white"
