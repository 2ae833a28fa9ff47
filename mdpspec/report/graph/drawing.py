"""Draws a diagram with Matplotlib. One unit of the axes is an inch of the figure."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Patch, Polygon

from mdpspec.diagnostics import width
from mdpspec.report.graph.diagram import Diagram, Node, diagram_of
from mdpspec.report.graph.layout import layout
from mdpspec.report.plots import remarks_on
from mdpspec.report.plots.canvas import ALARM, INK, MUTED, PALETTE, Entry, legend, literal, picture, titled
from mdpspec.report.plots.hosts import Ax, handed_over, hosts_of
from mdpspec.results.state_names import At
from mdpspec.results.stored_result import StoredResult
from mdpspec.tensors.graph import Floats

FONT_SIZE, LETTER, LINE = 10, 0.083, 0.18  # The last two are in inches.
MARGIN, ARROWHEAD = 0.25, 0.11
SAMPLES = 60  # The points that make up the curve between two boxes.
TAKEN, PASSED_OVER = PALETTE[0], "#9aa3ac"
_PADDING = {"state": 0.26, "terminal": 0.26, "opponent": 0.26, "action": 0.14, "outcome": 0.04}
_STYLES: dict[str, dict[str, Any]] = {
    "state": {"facecolor": "#fdf6dd", "edgecolor": INK, "linewidth": 1.2},
    "terminal": {"facecolor": "#e4e7ea", "edgecolor": INK, "linewidth": 2.4},
    "opponent": {"facecolor": "#f6dcec", "edgecolor": INK, "linewidth": 1.2, "linestyle": "--"},
    "action": {"facecolor": "white", "edgecolor": PASSED_OVER, "linewidth": 1.0},
    "taken": {"facecolor": TAKEN, "edgecolor": TAKEN, "linewidth": 1.0},
    "outcome": {"facecolor": "white", "edgecolor": "none", "linewidth": 0},
}
_CAPTIONS = {
    "state": "state",
    "terminal": "terminal state",
    "opponent": "the opponent moves",
    "taken": "action of the policy",
    "action": "other action",
}


def draw_graph(result: StoredResult, at: At, ax: Ax = None) -> Figure:
    hosts, diagram = hosts_of(ax), diagram_of(result, at)
    sizes = np.array(list(map(_size, diagram.nodes)))
    links = np.array([link for route in diagram.routes for link in pairwise(route)], np.int64).reshape(-1, 2)
    centres = layout(sizes, links)
    low, high = (centres - sizes / 2).min(axis=0) - MARGIN, (centres + sizes / 2).max(axis=0) + MARGIN
    across, up = high - low
    figure = picture(max(across + 0.2, 6.0), up + 1.3)
    axes = hosts[0] if hosts else figure.subplots()
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.set_axis_off()
    # The caller's axes have a size of their own, to which the text must be scaled.
    scale = float(np.min(axes.bbox.size / (high - low))) / axes.figure.dpi if hosts else 1.0
    for route in diagram.routes:
        _draw_route(axes, centres[list(route)], sizes[list(route)], diagram.nodes[route[1]].is_taken, scale)
    for node, centre, size in zip(diagram.nodes, centres, sizes, strict=True):
        _draw_node(axes, node, centre, size, scale)
    legend(figure, _entries(diagram, result.model.noun, result.model.has_actions))
    titled(figure, result.model, [*remarks_on(result), *diagram.remarks], overridden=result.model.overridden)
    return handed_over(figure, hosts)


def _lines(node: Node) -> list[str]:
    """Return the lines of a node's text. A long list of variables is broken after its commas."""
    lines: list[str] = []
    for line in node.lines:
        first, *others = line.split(", ")
        lines.append(first)
        for part in others:
            lines[-1:] = [f"{lines[-1]}, {part}"] if width(lines[-1] + part) < 20 else [f"{lines[-1]},", part]
    return list(map(literal, lines))


def _size(node: Node) -> tuple[float, float]:
    lines, padding = _lines(node), _PADDING[node.kind]
    return LETTER * max(map(width, lines)) + padding, LINE * len(lines) + padding / 1.5


def _style_name(node: Node) -> str:
    return "taken" if node.kind == "action" and node.is_taken else node.kind


def _draw_node(axes: Axes, node: Node, centre: Floats, size: Floats, scale: float) -> None:
    name = _style_name(node)
    shape = f"round,pad=0,rounding_size={0.04 if node.kind == 'action' else min(size.min() / 2, 0.22)}"
    style = _STYLES[name] | {"linewidth": _STYLES[name]["linewidth"] * scale}
    axes.add_patch(FancyBboxPatch(tuple(centre - size / 2), size[0], size[1], boxstyle=shape, zorder=3, **style))
    ink = "white" if name == "taken" else MUTED if node.kind == "outcome" and not node.is_taken else INK
    text: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": FONT_SIZE * scale, "in_layout": False}
    axes.text(centre[0], centre[1], "\n".join(_lines(node)), color=ink, zorder=4, **text)
    if node.is_start:
        axes.plot(*(centre + (size / 2 - 0.06) * (-1, 1)), "o", color=ALARM, markersize=8 * scale, zorder=5)


def _draw_route(axes: Axes, centres: Floats, sizes: Floats, is_taken: bool, scale: float) -> None:
    """Draw a line from a state to its action, or an arrow through the label of an outcome to the next state."""
    colour, thickness = (TAKEN, 1.8) if is_taken else (PASSED_OVER, 1.0)
    points = centres if len(centres) == 2 else _curve_through(*centres)
    if len(centres) > 2:
        is_outside = (np.abs(points - centres[-1]) > sizes[-1] / 2 + 0.01).any(axis=1)
        points = points[: max(SAMPLES + 1, np.flatnonzero(is_outside).max(initial=0)) + 1]
        shaft = max(1, int(np.sum(np.linalg.norm(points[SAMPLES:] - points[-1], axis=1) < ARROWHEAD)))
        back = ARROWHEAD * _unit(points[-shaft - 1] - points[-1])
        side = 0.36 * back[::-1] * (1, -1)
        axes.add_patch(Polygon(points[-1] + [(0, 0), back + side, back - side], color=colour, linewidth=0, zorder=2))
        points = points[: len(points) - shaft // 2]
    axes.plot(*points.T, color=colour, linewidth=thickness * scale, zorder=1 + is_taken / 2, scalex=False, scaley=False)


def _curve_through(tail: Floats, middle: Floats, head: Floats) -> Floats:
    """Sample two quadratic Bézier curves that meet smoothly in `middle`. A route back to its tail becomes a loop."""
    is_loop = np.array_equal(tail, head)
    way = (middle - tail)[::-1] * (1, -1) if is_loop else _unit(middle - tail) + _unit(head - middle)
    tangent = _unit(way) * (0.7 if is_loop else 0.35)
    before, after = middle - tangent * np.linalg.norm(middle - tail), middle + tangent * np.linalg.norm(head - middle)
    t = np.linspace(0, 1, SAMPLES)[:, None]
    halves = [(tail, before, middle), (middle, after, head)]
    return np.concatenate([(1 - t) ** 2 * start + 2 * t * (1 - t) * pull + t**2 * end for start, pull, end in halves])


def _unit(vector: Floats) -> Floats:
    return vector / (np.linalg.norm(vector) or 1)


def _entries(diagram: Diagram, noun: str, has_actions: bool) -> list[Entry]:
    used = {_style_name(node) for node in diagram.nodes if has_actions or node.kind != "action"}
    entries: list[Entry] = [(Patch(**_STYLES[name]), caption) for name, caption in _CAPTIONS.items() if name in used]
    if any(node.is_start for node in diagram.nodes):
        entries.append((Line2D([], [], marker="o", linestyle="", color=ALARM), "start"))
    if "outcome" in used:
        arrow = Line2D([], [], color=TAKEN, marker=">", markersize=5)
        entries.append((arrow, "probability" + f", {noun}" * diagram.has_rewards))
    return entries
