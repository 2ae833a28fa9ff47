"""A controller as a graph and, where only two states are hidden, the value over the belief."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from mdpspec.report.controller.nodes import Node, nodes_of
from mdpspec.report.plots.canvas import FAINT, INK, MUTED, PALETTE, literal, picture, tidy, titled
from mdpspec.report.plots.hosts import Ax, handed_over, hosted, hosts_of
from mdpspec.results.hidden_result import HiddenResult
from mdpspec.tensors.names import show_state

MOST_NODES = 40
COLUMN, ROW = 2.1, 1.05  # inches

Places = dict[int, tuple[float, float]]


def plot_controller(result: HiddenResult, ax: Ax = None) -> Figure:
    visited = np.unique(result.chain.visits.node).astype(np.int64)
    nodes = list(nodes_of(result, visited[:MOST_NODES]))
    places = _places(nodes)
    across, up = (1 + int(np.ptp([place[axis] for place in places.values()] or [0])) for axis in (0, 1))
    has_lines = result.views.pomdp.groups == 1 and len(result.views.pomdp.members) == 2
    widths = [max(COLUMN * across, 4.5), *[4.5] * has_lines]
    figure = picture(sum(widths), max(ROW * up + 1.6, 3.6))
    hosts = hosts_of(ax)
    panels = hosted(figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0], hosts)
    actions = dict.fromkeys(node.moves[0].action for node in nodes)
    colours = {action: PALETTE[place % len(PALETTE)] for place, action in enumerate(actions)}
    _draw_graph(panels[0], nodes, places, colours)
    if has_lines:
        _draw_values(panels[1], result, nodes, colours)
    remarks = [
        result.policy_name or "",
        f"the first {len(nodes)} of {len(visited):,} nodes" * (len(visited) > len(nodes)),
    ]
    return handed_over(titled(figure, result.model, remarks), hosts)


def _places(nodes: Sequence[Node]) -> Places:
    """Each node stands in the column of its distance from the start."""
    depths = {node.number: 0 for node in nodes if node.is_start}
    for node in nodes:
        for child in (child for move in node.moves for child in move.branches()):
            depths.setdefault(child, depths.setdefault(node.number, 0) + 1)
    heights, filled, places = Counter(depths.get(node.number, 0) for node in nodes), Counter[int](), Places()
    for node in nodes:
        depth = depths.get(node.number, 0)
        places[node.number] = depth, (heights[depth] - 1) / 2 - filled[depth]
        filled[depth] += 1
    return places


def _draw_graph(axes: Axes, nodes: Sequence[Node], places: Places, colours: dict[str | None, str]) -> None:
    boxes = {}
    for node in nodes:
        actions = " or ".join(move.action or "step" for move in node.moves)
        lines = ["start " * node.is_start + f"{node.number}: {actions}", show_state(node.state)]
        frame = {
            "boxstyle": "round,pad=0.35",
            "facecolor": "white",
            "edgecolor": colours[node.moves[0].action],
            "linewidth": 1.6,
        }
        text = "\n".join(literal(line, 28) for line in lines if line)
        boxes[node.number] = axes.text(
            *places[node.number], text, ha="center", va="center", color=INK, fontsize=9, bbox=frame
        )
    for node in nodes:
        for child, news in (branch for move in node.moves for branch in move.branches().items() if branch[0] in places):
            origin, target, label = (
                np.array(places[node.number]),
                np.array(places[child]),
                literal(" or ".join(news), 26),
            )
            if child == node.number:
                axes.text(
                    origin[0],
                    origin[1] - 0.3,
                    f"stays {'if ' * bool(label)}{label}",
                    ha="center",
                    va="top",
                    color=MUTED,
                    fontsize=7.5,
                )
                continue
            bend = -0.12 if target[0] > origin[0] else -0.22
            ends: dict[str, Any] = {
                "patchA": boxes[node.number].get_bbox_patch(),
                "patchB": boxes[child].get_bbox_patch(),
            }
            axes.add_patch(
                FancyArrowPatch(
                    tuple(origin),
                    tuple(target),
                    arrowstyle="-|>",
                    mutation_scale=11,
                    connectionstyle=f"arc3,rad={bend}",
                    color=MUTED,
                    linewidth=0.9,
                    zorder=4,
                    **ends,
                )
            )
            sideways = (target - origin)[::-1] * (ROW / COLUMN, -COLUMN / ROW)
            middle = (origin + target + bend * sideways) / 2
            ground = {"facecolor": "white", "edgecolor": "none", "pad": 0.6, "alpha": 0.85}
            axes.text(
                middle[0],
                middle[1],
                label,
                ha="center",
                va="center",
                color=INK,
                fontsize=7.5,
                bbox=ground,
                zorder=5,
            )
    axes.update_datalim([np.add(place, margin) for place in places.values() for margin in ((-0.45, -0.6), (0.45, 0.6))])
    axes.autoscale_view()
    axes.set_axis_off()


def _draw_values(axes: Axes, result: HiddenResult, nodes: Sequence[Node], colours: dict[str | None, str]) -> None:
    """A node's value is linear in the belief. One that is only ever in one of the states has just that end."""
    chain, sign, beliefs = result.chain, result.model.criterion.sign, np.linspace(0, 1, 401)
    pairs = [chain.pairs_of(np.full(2, node.number), chain.pomdp.members) for node in nodes]
    ends = np.array([np.where(each >= 0, result.evaluation.values.values[each], np.nan) for each in pairs])
    lines = ends[:, :1] * (1 - beliefs) + ends[:, 1:] * beliefs
    best = np.nan_to_num(lines, nan=-np.inf).argmax(axis=0)
    for place, node in enumerate(nodes):
        action, is_best = node.moves[0].action, best == place
        axes.plot([0, 1], sign * ends[place], color=FAINT, linewidth=0.9, marker=".", scaley=False)
        is_named = literal(action or "step") in axes.get_legend_handles_labels()[1] or not is_best.any()
        axes.plot(
            beliefs,
            np.where(is_best, sign * lines[place], np.nan),
            color=colours[action],
            linewidth=2.4,
            zorder=3,
            label=None if is_named else literal(action or "step"),
        )
    if len(top := sign * lines[best, np.arange(len(beliefs))]) and np.isfinite(top).all() and np.ptp(top):
        axes.set_ylim(top.min() - 0.25 * np.ptp(top), top.max() + 0.25 * np.ptp(top))
    (second,) = result.views.belief(0, np.array([0.0, 1.0]))
    axes.set(xlabel=literal(f"belief in {second}"), ylabel="value", xlim=(0, 1))
    axes.legend(frameon=False, fontsize=8)
    tidy(axes)
