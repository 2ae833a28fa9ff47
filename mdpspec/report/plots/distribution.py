"""The distribution of a figure: as bars at one time, or over the steps as a cohort's trace or as quantiles."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mdpspec.analysis.distribution import LEVELS, Marginal
from mdpspec.report.plots.canvas import ALARM, INK, MUTED, PALETTE, Entry, legend, literal, mark, picture, tidy, titled
from mdpspec.report.plots.hosts import Ax, handed_over, hosts_of
from mdpspec.report.plots.sheet import Scale
from mdpspec.results.stored_result import StoredResult
from mdpspec.tensors.names import show

MOST_BARS = 200  # beyond, neighbouring values share a bar
BINS = 60


def plot_distribution(result: StoredResult, expression: str, steps: Sequence[Marginal], ax: Ax = None) -> Figure:
    figure, hosts = picture(7.5, 4.6), hosts_of(ax)
    tidy(axes := hosts[0] if hosts else figure.subplots())
    outcomes = list(dict.fromkeys(value for step in steps for value in step.values))
    is_numeric = steps[0].kind not in ("symbol", "bool")
    remarks = [f"policy {result.policy_name}"] if result.policy_name else []
    if len(steps) == 1:
        entries = _bars(axes, expression, steps[0], is_numeric)
        remarks.append(_when(result, steps[0]))
    else:
        if is_numeric and len(outcomes) > len(PALETTE):
            entries = _bands(axes, expression, steps)
        else:
            entries = _trace(axes, expression, steps, sorted(outcomes) if is_numeric else outcomes)
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if len(steps) == 1 and steps[0].missing:
        remarks.append(f"it has no value with the chance {steps[0].missing:.3g}")
    legend(figure, entries)
    return handed_over(titled(figure, result.model, remarks, overridden=result.model.overridden), hosts)


def _when(result: StoredResult, marginal: Marginal) -> str:
    if marginal.step is not None:
        return f"at step {marginal.step}"
    timing = result.model.compiled.tensors.timing
    return "in the long run" if timing is None or timing.horizon is None else f"at time {timing.horizon:g}"


def _bars(axes: Axes, expression: str, marginal: Marginal, is_numeric: bool) -> list[Entry]:
    places = np.arange(len(marginal.values))
    ticks = np.array(marginal.values if is_numeric else places, float)
    gap = np.diff(ticks).min() if len(ticks) > 1 else 1.0
    if len(ticks) > MOST_BARS:
        # Whole numbers need bins of a whole width, or some bins would hold one value more than others.
        width = np.ceil(np.ptp(ticks) / BINS / gap) * gap
        edges = np.arange(ticks[0] - gap / 2, ticks[-1] + width, width)
        axes.hist(ticks, edges.tolist(), weights=marginal.probabilities, color=PALETTE[0])
        axes.set_ylabel(f"probability in a bin of {width:.3g}")
    else:
        axes.bar(ticks, marginal.probabilities, 0.8 * gap, color=PALETTE[0], edgecolor=PALETTE[0], linewidth=0.8)
        axes.set_ylabel("probability")
    if len(ticks):
        mark(axes.xaxis, Scale(expression, ticks, places, None if is_numeric else lambda at: show(marginal.values[at])))
    if not is_numeric or marginal.mean is None:
        return []
    return [(axes.axvline(marginal.mean, color=ALARM, linestyle="--"), f"mean {marginal.mean:.4g}")]


def _trace(axes: Axes, expression: str, steps: Sequence[Marginal], outcomes: Sequence[object]) -> list[Entry]:
    chances = [dict(zip(step.values, step.probabilities, strict=True)) for step in steps]
    entries: list[Entry] = []
    for place, outcome in enumerate(outcomes):
        laps, colour = divmod(place, len(PALETTE))
        shares = [each.get(outcome, 0.0) for each in chances]
        [line] = axes.plot(_numbers(steps), shares, color=PALETTE[colour], linestyle=["-", "--", ":"][laps % 3])
        entries.append((line, show(outcome)))
    if any(step.missing for step in steps):
        entries.append((axes.plot(_numbers(steps), [step.missing for step in steps], "-.", color=MUTED)[0], "no value"))
    axes.set(ylim=(0, None), ylabel=literal(f"probability of each {expression}", 60))
    return entries


def _bands(axes: Axes, expression: str, steps: Sequence[Marginal]) -> list[Entry]:
    quantiles = {level: [step.quantiles.get(level, np.nan) for step in steps] for level in LEVELS}
    entries: list[Entry] = []
    for low, high, alpha in [(LEVELS[0], LEVELS[-1], 0.15), (LEVELS[1], LEVELS[-2], 0.35)]:
        band = axes.fill_between(_numbers(steps), quantiles[low], quantiles[high], color=PALETTE[0], alpha=alpha, lw=0)
        entries.append((band, f"{low:.0%} to {high:.0%}"))
    means = [np.nan if step.mean is None else step.mean for step in steps]
    entries.append((axes.plot(_numbers(steps), quantiles[0.5], color=INK)[0], "median"))
    entries.append((axes.plot(_numbers(steps), means, "--", color=ALARM)[0], "mean"))
    axes.set_ylabel(literal(expression, 60))
    return entries


def _numbers(steps: Sequence[Marginal]) -> list[int]:
    return [step.step or 0 for step in steps]
