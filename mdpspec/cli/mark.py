"""`mdpspec mark`."""

from __future__ import annotations

import sys
from typing import Any

import click

from mdpspec.api.marking import mark
from mdpspec.cli.shared import Settings, print_json, shared_options


@click.command("mark")
@click.argument("spec")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--policy", metavar="NAME|FILE.csv", help="The right values are those of this policy.")
@click.option("--sweeps", type=int, metavar="N", help="The right values are those after N sweeps.")
@click.option("--in-place", is_flag=True, help="Each of those sweeps uses a new value at once.")
@click.option("--decimals", type=int, metavar="N", help="Values must be right to N decimals, even if they show fewer.")
@click.option("--within", type=float, default=0.0, metavar="D", help="Allow values a further error of D.")
@click.option("--tol", type=float, help="The relative error of the right answer.  [default: 1e-6]")
@click.option("--all", "everything", is_flag=True, help="List every mistake, and not only the first of each file.")
@shared_options
def command(settings: Settings, spec: str, files: tuple[str, ...], everything: bool, **options: Any) -> None:
    """Mark each FILE against the solution of SPEC, and list the states in which it is wrong.

    A FILE is a CSV table with a column for each state variable, and a column `action`, `value` or both.
    The exit status is 1 if some file could not be marked. Mistakes do not change it.
    """
    model = settings.compile(spec)
    with settings.working():
        marks = mark(model, files, **options)
    if settings.json:
        print_json(marks.to_json())
    else:
        click.echo(marks.text(everything))
    sys.exit(int(any(submission.errors for submission in marks.submissions)))
