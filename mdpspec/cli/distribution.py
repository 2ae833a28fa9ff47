"""`mdpspec distribution`."""

from __future__ import annotations

from pathlib import Path

import click

from mdpspec.analysis.totals import expect_totals
from mdpspec.api.distribution import Observation
from mdpspec.cli.shared import (
    PICTURES,
    Settings,
    opponent_option,
    output_option,
    print_json,
    save_figure,
    shared_options,
)
from mdpspec.report.marginals import as_data, describe
from mdpspec.support import refusals
from mdpspec.support.files import protect
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.answer import Options


@click.command("distribution")
@click.argument("spec")
@click.argument("expression", metavar="[EXPR]", required=False)
@click.option("--total", is_flag=True, help="The total reward or cost of an episode, in place of EXPR.")
@click.option("--long-run", is_flag=True, help="The shares in the long run.  [default: with no horizon]")
@click.option("--step", type=int, metavar="K", help="After this many steps.  [default: with a horizon, every step]")
@click.option("--policy", metavar="NAME|FILE.csv", help="Follow this policy, and not the optimum.")
@opponent_option
@click.option("--tol", default=Options.tol, show_default=True, help="The relative error of the solved values.")
@click.option("--all", "everything", is_flag=True, help="Print every row.")
@output_option("-o", "--output", suffixes=(".csv", ".json"), help="Save each outcome and its probability.")
@output_option("--plot", "picture", suffixes=PICTURES, help="Draw the distribution.")
@shared_options
def command(
    spec: str,
    expression: str | None,
    total: bool,
    long_run: bool,
    step: int | None,
    policy: str | None,
    opponent: str | None,
    tol: float,
    everything: bool,
    output: Path | None,
    picture: Path | None,
    settings: Settings,
) -> None:
    """Give the exact distribution of EXPR, an expression of the state of SPEC, under the optimal policy or another."""
    if total == (expression is not None):
        raise wrong_call("bad-call", "give either an expression of the state or `--total`")
    if total and (long_run or step is not None):
        raise wrong_call("bad-option", "`--total` is that of a whole episode, so it takes no `--step` or `--long-run`")
    if picture:
        require("plot", "a plot")
    model = settings.compile(spec)
    if model.program.hidden:
        raise refusals.HIDDEN.of("`distribution`")
    protect(model.inputs_with(policy, opponent), output, picture)
    with settings.working():
        if expression is None:  # A mistake in the call should not wait for the solver.
            expect_totals(model.built)
        else:
            Observation(model.built, model.model_source, expression, step, long_run)
        solution = model.solve(policy=policy, opponent=opponent, tol=tol, engine="stored")
        if expression is None:
            found = solution.distribution_of_total()
        else:
            found = solution.distribution(expression, step=step, long_run=long_run)
        if output:
            found.save(output)
        if picture:
            save_figure(found.plot(), picture, found.result.inputs)
    if settings.json:
        print_json(as_data(found.result, found.expression, found.steps))
    else:
        click.echo(describe(found.result, found.expression, found.steps, everything))
    for path in filter(None, [output, picture]):
        settings.say(f"wrote {path}")
