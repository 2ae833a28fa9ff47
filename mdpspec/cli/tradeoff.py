"""`mdpspec tradeoff`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from mdpspec.api.tradeoff import AT_MOST, GAP, Aim, other_policies, tradeoff
from mdpspec.cli.shared import PICTURES, Settings, output_option, print_json, save_figure, shared_options
from mdpspec.support.files import protect
from mdpspec.support.optional_imports import require
from mdpspec.tensors.answer import Options


def _note_aims(context: click.Context, option: click.Parameter, names: tuple[str, ...]) -> None:
    """Record the aims in the order in which their options first appear on the command line."""
    context.params.setdefault("aims", []).extend((option.name, name) for name in names)


_AIM: dict[str, Any] = {"multiple": True, "metavar": "NAME", "expose_value": False, "callback": _note_aims}


@click.command("tradeoff")
@click.argument("spec")
@click.option("--minimize", **_AIM, help="A named term, or `objective`, to minimize. Repeatable.")
@click.option(
    "--maximize", **_AIM, help="A term to maximize. If only one term is named, the other axis is the objective."
)
@click.option(
    "--gap", type=float, help=f"The accuracy, as a share of each axis's range.  [default: {GAP}; two axes: 0]"
)
@click.option("--at-most", default=AT_MOST, show_default=True, metavar="N", help="Stop after so many solves.")
@click.option("--tol", default=Options.tol, show_default=True, help="The relative error that is allowed.")
@output_option("-o", "--output", suffixes=(".csv", ".json"), help="Save the points.")
@click.option("--policies", type=click.Path(file_okay=False), metavar="FOLDER", help="Save each point's policy.")
@output_option("--plot", "picture", suffixes=PICTURES, help="Draw the front.")
@shared_options
def command(
    spec: str,
    aims: list[Aim],
    gap: float | None,
    at_most: int,
    tol: float,
    output: Path | None,
    policies: str | None,
    picture: Path | None,
    settings: Settings,
) -> None:
    """Find the policies of SPEC that no other beats on all the named totals."""
    if picture:
        require("plot", "a plot")
    model = settings.compile(spec)
    protect(model.inputs, output, picture)
    with settings.working():
        found = tradeoff(model.built, aims, Options(tol, limits=model.limits), gap, at_most)
    if settings.json:
        print_json(found.to_json())
    else:
        click.echo(found)
    if output:
        found.save(output)
        settings.say(f"wrote {output}")
    if policies:
        with settings.working():
            paths = found.write_policies(policies)
        settings.say(f"wrote {paths[0]}" + f" to {paths[-1].name}" * (len(paths) > 1))
        settings.warn(other_policies(Path(policies), paths))
    if picture:
        save_figure(found.plot(), picture, model.inputs)
        settings.say(f"wrote {picture}")
