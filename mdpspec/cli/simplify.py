"""`mdpspec simplify`."""

from __future__ import annotations

from pathlib import Path

import click

from mdpspec.api.simplification import FORMATS
from mdpspec.cli.shared import PICTURES, Settings, output_option, print_json, save_figure, shared_options
from mdpspec.support.files import protect
from mdpspec.support.optional_imports import require
from mdpspec.tensors.answer import Options


def _share(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        figure = float(text.strip().removesuffix("%"))
    except ValueError:
        raise click.BadParameter("write a share such as 1% or 0.01") from None
    if "%" not in text and figure >= 1:
        raise click.BadParameter(f"write {text}% for that many percent")
    return figure / 100 if "%" in text else figure


@click.command("simplify")
@click.argument("spec")
@click.option("--leaves", type=click.IntRange(min=1), metavar="N", help="Find the best tree with at most N leaves.")
@click.option(
    "--loss", metavar="SHARE", callback=_share, help="Or the smallest that loses at most this.  [default: 1%]"
)
@click.option("--tol", default=Options.tol, show_default=True, help="The relative error that is allowed.")
@output_option("-o", "--output", suffixes=FORMATS, help="Save the tree as a policy, a Python function or SQL.")
@output_option("--plot", "picture", suffixes=PICTURES, help="Draw the tree, and the losses of smaller ones.")
@shared_options
def command(
    spec: str,
    leaves: int | None,
    loss: float | None,
    tol: float,
    output: Path | None,
    picture: Path | None,
    settings: Settings,
) -> None:
    """Find a small decision tree for SPEC, and prove what it loses against the optimal policy."""
    if picture:
        require("plot", "a plot")
    model = settings.compile(spec)
    protect(model.inputs, output, picture)
    with settings.working():
        found = model.simplify(leaves=leaves, loss=loss, tol=tol)
        if output:
            found.save(output)
        if picture:
            save_figure(found.plot(), picture, model.inputs)
    if settings.json:
        print_json(found.to_json())
    else:
        click.echo(found)
    for path in filter(None, [output, picture]):
        settings.say(f"wrote {path}")
