"""A decision tree, beside the losses of smaller ones."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from mdpspec.analysis.trees.tree import Leaf, Tree
from mdpspec.report.numbers import share
from mdpspec.report.plots.canvas import ALARM, FAINT, INK, MUTED, PALETTE, literal, picture, tidy, titled
from mdpspec.report.plots.hosts import Ax, handed_over, hosted, hosts_of
from mdpspec.report.tree_text import TreeText, spec_action, spec_test
from mdpspec.results.stored_model import StoredModel
from mdpspec.support.wording import count

MOST_ROWS = 40  # The deepest subtrees of a larger tree are drawn as one box each.
ROW_INCHES, LETTER_INCHES, GAP_INCHES, CURVE_INCHES = 0.36, 0.078, 0.6, 4.2


class _Box(NamedTuple):
    text: str
    depth: int
    row: float
    children: tuple[_Box, ...]  # where the test holds, and where it does not


def draw_tree(
    model: StoredModel, tree: Tree, text: TreeText, losses: Mapping[int, float], remark: str, ax: Ax = None
) -> Figure:
    """`losses` are shares of the optimum, by the number of leaves. The tree runs from left to right."""
    depth = 1
    while _rows(tree, depth) < tree.size and _rows(tree, depth + 1) <= MOST_ROWS:
        depth += 1
    boxes = list(_all(_boxes(tree, text, depth, 0, 0)))
    lefts = [0.0]
    for level in range(max(box.depth for box in boxes) + 1):
        tests = (len(box.text) for box in boxes if box.depth == level and box.children)
        lefts.append(lefts[-1] + LETTER_INCHES * max(tests, default=0) + GAP_INCHES)
    width = max(lefts[box.depth] + LETTER_INCHES * len(box.text) for box in boxes) + 0.3
    rows = _rows(tree, depth)
    figure = picture(max(width, 3) + CURVE_INCHES, max(3.8, 1.2 + ROW_INCHES * rows))
    hosts = hosts_of(ax)
    diagram, curve = hosted(figure.subplots(1, 2, width_ratios=[max(width, 3), CURVE_INCHES - 0.8]), hosts)
    _draw_boxes(diagram, boxes, lefts)
    diagram.set(xlim=(-0.1, max(width, 3)), ylim=(rows - 0.4, -0.6))
    _draw_losses(curve, losses)
    curve.set_box_aspect(1 if figure.get_figheight() > CURVE_INCHES + 1 else None)
    return handed_over(titled(figure, model, [remark], overridden=model.overridden), hosts)


def _rows(tree: Tree, depth: int) -> int:
    return 1 if isinstance(tree, Leaf) or not depth else _rows(tree.below, depth - 1) + _rows(tree.above, depth - 1)


def _boxes(tree: Tree, text: TreeText, deepest: int, depth: int, first_row: int) -> _Box:
    if isinstance(tree, Leaf):
        return _Box(literal(spec_action(text.label(tree))), depth, first_row, ())
    if depth == deepest:
        return _Box(f"… {count(tree.size, 'leaf')}", depth, first_row, ())
    yes = _boxes(tree.below, text, deepest, depth + 1, first_row)
    no = _boxes(tree.above, text, deepest, depth + 1, first_row + _rows(tree.below, deepest - depth - 1))
    return _Box(literal(spec_test(text.test(tree))), depth, (yes.row + no.row) / 2, (yes, no))


def _all(box: _Box) -> Iterator[_Box]:
    yield box
    for child in box.children:
        yield from _all(child)


def _draw_boxes(axes: Axes, boxes: list[_Box], lefts: list[float]) -> None:
    axes.set_axis_off()
    for box in boxes:
        left, right = lefts[box.depth : box.depth + 2]
        frame = {"boxstyle": "round,pad=0.3", "facecolor": "white" if box.children else "#dcecf7", "edgecolor": FAINT}
        axes.text(left, box.row, box.text, va="center", fontsize=9, color=INK, bbox=frame, in_layout=False)
        fork = right - 0.7 * GAP_INCHES
        for child, answer in zip(box.children, ("yes", "no"), strict=False):
            axes.plot([left, fork, fork, right], [box.row, box.row, child.row, child.row], color=MUTED, linewidth=0.8)
            axes.text(fork + 0.05, child.row - 0.04, answer, va="bottom", fontsize=7, color=MUTED)


def _draw_losses(axes: Axes, losses: Mapping[int, float]) -> None:
    finite = {size: loss for size, loss in losses.items() if math.isfinite(loss)}
    axes.plot(list(finite), list(finite.values()), "o-", color=PALETTE[0], markersize=4, linewidth=1.2, clip_on=False)
    if (largest := max(losses)) in finite:
        axes.plot(largest, finite[largest], "o", color=ALARM, clip_on=False)
    if largest > 20:
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter="{x:,.0f}", minor_formatter=NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if (positive := [loss for loss in finite.values() if loss]) and max(positive) > 20 * min(positive):
        axes.set_yscale("symlog", linthresh=10 ** math.floor(math.log10(min(positive))), linscale=0.3)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda loss, _: share(loss)))
    axes.set(xlabel="leaves", ylabel="loss against the optimum", ylim=(0, None))
    tidy(axes)
