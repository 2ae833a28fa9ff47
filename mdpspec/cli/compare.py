"""`mdpspec compare`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from mdpspec.cli.many_points import by_name, draw_options, worker_options
from mdpspec.cli.shared import PICTURES, Settings, engine_option, output_option, print_json, save_figure, shared_options
from mdpspec.comparison import compare
from mdpspec.parameter_sweep.text import MOST_MESSAGES
from mdpspec.support.files import protect
from mdpspec.support.optional_imports import require


@click.command("compare")
@click.argument("spec")
@click.option(
    "--over", metavar="NAME", help="The strategies are the values that this param lists. NAME=a,b picks some."
)
@click.option("--policies", metavar="A,B,C", help="The strategies are these policies of the spec.")
@click.option("--cost", required=True, metavar="TERM", help="The named term that is the cost: less is better.")
@click.option("--effect", required=True, metavar="TERM", help="The named term that is the effect: more is better.")
@click.option("--wtp", metavar="AMOUNTS", help='The willingness to pay for a unit of effect: "0..50000 by 5000".')
@draw_options
@click.option("--at", multiple=True, metavar="STATE", help="Compare from this state, and not from the start.")
@click.option("--tol", type=float, help="The relative error that is allowed.  [default: as for `solve`]")
@worker_options
@output_option("-o", "--output", suffixes=(".csv", ".json"), help="Save a row for each draw and strategy, or the JSON.")
@output_option(
    "--plot",
    "picture",
    suffixes=PICTURES,
    help="Draw the cost-effectiveness plane, the acceptability curves and the EVPI.",
)
@engine_option
@shared_options
def command(
    spec: str, draw: tuple[str, ...], output: Path | None, picture: Path | None, settings: Settings, **options: Any
) -> None:
    """Compare strategies of SPEC by their cost and effect."""
    if picture:
        require("plot", "a plot")
    with settings.working():
        if options["over"]:
            by_name((options["over"],), "=", settings.overrides)
        laws = by_name(draw, "~", settings.overrides)
        model = settings.load(spec)
        protect([*model.inputs, *filter(None, [options["draws"]])], output, picture)
        found = compare(model, draw=laws, keep=output, **options)
    if output:
        found.save(output)
    for warning in list(found.warnings)[:MOST_MESSAGES]:
        settings.say(warning + "\n")
    if settings.json:
        print_json(found.to_json())
    else:
        click.echo(found)
    if picture:
        save_figure(found.plot(), picture, found.inputs)
    for path in filter(None, [output, picture]):
        settings.say(f"wrote {path}")
