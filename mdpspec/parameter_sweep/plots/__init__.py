"""Draws a sweep in the way that suits its plan."""

from __future__ import annotations

from matplotlib.figure import Figure

from mdpspec.parameter_sweep.plots.draws import draw_spreads
from mdpspec.parameter_sweep.plots.over_grid import draw_grid
from mdpspec.parameter_sweep.plots.tornado import draw_tornado
from mdpspec.parameter_sweep.rows import SweepRows
from mdpspec.report.plots.canvas import titled
from mdpspec.report.plots.hosts import Hosts, handed_over
from mdpspec.support.wording import count, wrong_call


def plot(sweep: SweepRows, hosts: Hosts) -> Figure:
    outcomes, plan = sweep.results.values(), sweep.plan
    if all(outcome.value is None for outcome in outcomes):
        raise wrong_call("nothing-to-draw", "no point has a value to draw", "name the state to report with `--at`")
    figure = {"grid": draw_grid, "each": draw_tornado, "draw": draw_spreads}[plan.kind](sweep, hosts)
    remarks = sweep.remarks
    if plan.draws:
        remarks.append(f"{count(plan.draws.samples, 'draw')} of {', '.join(plan.draws.names)}")
    if failed := sum(outcome.failure is not None for outcome in outcomes):
        remarks.append(f"{failed:,} of {len(outcomes):,} points failed")
    assert sweep.model.model_source
    return handed_over(titled(figure, sweep.model, remarks, plan.names, sweep.model.model_source.overrides), hosts)
