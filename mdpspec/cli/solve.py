"""`mdpspec solve`."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path
from typing import Any, get_args

import click

from mdpspec.api.engines import engine_for, engine_with
from mdpspec.api.solution import Solution
from mdpspec.cli.mpi import mpi_option
from mdpspec.cli.prism_input import is_prism, prism_model_source, property_options
from mdpspec.cli.shared import (
    PICTURES,
    Settings,
    engine_option,
    expect_states,
    opponent_option,
    output_option,
    save_figure,
    shared_options,
    tolerance_options,
)
from mdpspec.report.method_names import method_name
from mdpspec.report.solution.files import save, solution_json
from mdpspec.report.solution.findings import Findings
from mdpspec.report.solution.options import ReportOptions, findings_of
from mdpspec.report.solution.summary import summary
from mdpspec.report.solution.terminal import WIDE, describe
from mdpspec.results.state_names import At
from mdpspec.results.stored_result import as_stored
from mdpspec.support import refusals
from mdpspec.support.files import protect, write_text
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.answer import Method
from mdpspec.tensors.generated import Engine

GIF = ".gif"


def _numbers(_: click.Context, __: click.Parameter, text: str | None) -> list[int] | None:
    return None if text is None else [click.INT(part) for part in text.split(",")]


@click.command("solve")
@click.argument("spec")
@property_options
@click.option("--policy", metavar="NAME|FILE.csv", help="Evaluate this policy, and not the optimum.")
@opponent_option
@click.option("--at", multiple=True, metavar="STATE", help="Only these rows: x=1,stock[2]=0, or start. Repeatable.")
@click.option("--step", type=int, metavar="K", help="With a horizon, the rows of this step.  [default: 0]")
@click.option(
    "--time", type=float, metavar="T", help="With a real horizon or the clock, the rows of this time.  [default: 0]"
)
@tolerance_options
@click.option("--method", type=click.Choice(get_args(Method)), default="auto", show_default=True)
@mpi_option
@click.option("--checkpoint", metavar="FILE", help="Save the values here every minute, and go on from them.")
@click.option("--deterministic", is_flag=True, help="Under `subject to`, report a policy that never draws.")
@click.option("--all", "everything", is_flag=True, help="Print every row, as a table.")
@click.option("--rules/--no-rules", default=None, help="Print the policy as rules.  [default: if they are few]")
@click.option("--measures/--no-measures", default=None, help="Report the named rewards, costs and measures.")
@click.option("--loss/--no-loss", default=None, help="Compare a policy with the optimum.  [default: if it is cheap]")
@click.option("--occupancy/--no-occupancy", default=None, help="Show the visits to each state.")
@click.option("--grid-error/--no-grid-error", default=None, help="Solve with half the grid too.  [default: if cheap]")
@click.option("--bias", is_flag=True, help="In a large chain with time, find the constant in the bias too.")
@output_option("-o", "--output", suffixes=(".csv", ".json"), help="Save the rows. The CSV can be given to --policy.")
@output_option(
    "--plot",
    "picture",
    suffixes=(*PICTURES, GIF),
    help="Draw the values and the policy. With --trace, a .gif animates the sweeps.",
)
@click.option("--plot-of", metavar="NAME", help="Draw this `show`, the bias or an action's chance, not the value.")
@click.option("--axes", metavar="X,Y", help="The variables, lets or shows to draw across and up; -Y runs down.")
@click.option("--plot-path", is_flag=True, help="Draw the likeliest path from the start.")
@click.option("--plot-sweeps", metavar="1,2,10", callback=_numbers, help="With --trace, the sweeps to draw.")
@output_option("--graph", suffixes=PICTURES, help="Draw a small model's states, actions and outcomes as a graph.")
@output_option("--report", suffixes=(".html",), help="Write a page that needs nothing else.")
@click.option("--in-place", is_flag=True, help="Teaching: a sweep uses each new value at once.")
@click.option("--stop-delta", type=float, metavar="D", help="Teaching: stop once a sweep changes less than this.")
@click.option("--stop-norm", type=click.Choice(["max", "sum"]), default="max", help="Teaching: how changes combine.")
@click.option(
    "--sweeps", type=int, metavar="N", help="Teaching: stop after N sweeps; in policy iteration, N for each policy."
)
@click.option("--from-policy", metavar="NAME", help="Teaching: the first policy of policy iteration.")
@click.option("--trace", is_flag=True, help="Teaching: run the textbook's algorithm, and show its first sweeps.")
@engine_option
@shared_options
def command(
    spec: str,
    wanted: str | None,
    properties: str | None,
    at: tuple[str, ...],
    step: int | None,
    everything: bool,
    rules: bool | None,
    measures: bool | None,
    loss: bool | None,
    occupancy: bool | None,
    grid_error: bool | None,
    bias: bool,
    output: Path | None,
    picture: Path | None,
    plot_of: str | None,
    axes: str | None,
    plot_path: bool,
    plot_sweeps: list[int] | None,
    graph: Path | None,
    report: Path | None,
    engine: Engine,
    world: Any,
    settings: Settings,
    **options: Any,
) -> None:
    """Find the optimal policy and values of SPEC, or evaluate a policy.

    SPEC may also be a PRISM model, to whose constants --set gives values.
    """
    if picture or report:
        require("plot", "a plot" if picture else "a report")
    if (plot_of or axes or plot_path or plot_sweeps) and not picture:
        raise wrong_call("bad-call", "`--plot-of`, `--axes`, `--plot-path` and `--plot-sweeps` need `--plot FILE`")
    is_animated = _is_animated(picture, options["trace"], bool(plot_of or plot_path))
    if graph:
        require("plot", "a graph")
    is_imported = is_prism(spec, wanted, properties)
    events = bool(measures) if is_imported else measures  # a property asks one question, and each count takes a solve
    if settings.json and not report:  # which keys a script finds should not depend on the model's size
        measures, occupancy = measures is not False, bool(occupancy)
    reported = ReportOptions(loss, occupancy, measures, events, bias, at_step=step is not None, grid_error=grid_error)
    asked = {"--plot": picture, "--graph": graph, "--report": report, "--loss": loss, "--occupancy": occupancy}
    engine = engine_with(engine, options["checkpoint"] is not None, world is not None)
    engine = engine_for(engine, next((f"`{name}`" for name, given in asked.items() if given), None))
    read = prism_model_source(spec, wanted, properties, settings) if is_imported else spec
    model = settings.compile(read, engine)
    protect(
        model.inputs_with(options["policy"], options["opponent"], options["from_policy"]),
        output,
        picture,
        graph,
        report,
    )
    expect_states(model, engine, at)
    if model.program.hidden:
        from mdpspec.cli.solve_hidden import solve_hidden

        refused = {
            "--rules": rules,
            "--loss": loss,
            "--occupancy": occupancy,
            "--report": report,
            "--grid-error": grid_error,
            "--plot-of": plot_of,
            "--axes": axes,
            "--plot-path": plot_path,
            "--bias": bias,
            "--graph": graph,
        }
        if unmet := next((name for name, given in refused.items() if given), None):
            raise refusals.HIDDEN.of(f"`{unmet}`")
        options |= {"step": step or 0, "engine": engine}
        return solve_hidden(model, options, at, everything, measures is not False, output, picture, settings)
    if graph:
        from mdpspec.report.graph.diagram import expect_few_states

        expect_few_states(model.built, at, step or 0)
    with settings.working():
        if world is not None:
            model.share_backups(world)
        findings = findings_of(model.solve(step=step or 0, engine=engine, **options).result, reported)
        result = findings.result
        result.rows(result.known[:1])  # which may need the bias or a closer solve, and so should show progress
        if output:
            save(findings, output, at, every_step=step is None and options["time"] is None)
        if graph:
            save_figure(Solution(result).graph(at or None), graph, result.inputs)
        if picture and is_animated:
            Solution(result, model.model_source).animate(at or None, axes=axes, sweeps=plot_sweeps).save(picture)
        elif picture:
            from mdpspec.report.plots import plot

            drawn = findings.drawable(plot_of) if plot_of else None
            observe = model.model_source.observing_name if model.model_source else None
            figure = plot(as_stored(result), at or None, drawn, axes, plot_path, sweeps=plot_sweeps, observe=observe)
            save_figure(figure, picture, result.inputs)
        if report:
            from mdpspec.report.html import page

            write_text(report, page(findings, at or None), result.inputs)
    settings.warn(findings.warnings)
    if options["trace"] and options["method"] == "auto" and model.horizon is None:
        algorithm = method_name(result).replace("-", " ")
        settings.say(f"note: --trace runs the textbook's {algorithm}, and not the usual solver")
    if settings.json:
        for chunk in solution_json(findings, at, bool(rules)):
            click.echo(chunk, nl=False)
    elif (output or picture or graph or report) and not (rules or everything):
        click.echo("\n".join(summary(findings)))
    else:
        _print(findings, at, rules, everything)
    for path in filter(None, [output, picture, graph, report]):
        settings.say(f"wrote {path}")


def _is_animated(picture: Path | None, is_traced: bool, has_other_subject: bool) -> bool:
    """Tell whether `--plot` asks for an animation, and refuse the options that do not go with one."""
    if picture is None or picture.suffix.lower() != GIF:
        return False
    if not is_traced:
        raise wrong_call("bad-call", "a .gif animates the sweeps, which only `--trace` keeps", "add `--trace`")
    if has_other_subject:
        raise wrong_call("bad-call", "an animation shows the values, so it takes no `--plot-of` or `--plot-path`")
    return True


def _print(findings: Findings, at: At, rules: bool | None, everything: bool) -> None:
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else WIDE
    click.echo(describe(findings, at, rules, everything, columns))
