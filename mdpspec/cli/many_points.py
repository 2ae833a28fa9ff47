"""The options of the commands that solve a spec at many points: `sweep` and `compare`."""

from __future__ import annotations

from collections.abc import Container
from pathlib import Path

import click

from mdpspec.cli.shared import Command
from mdpspec.parameter_sweep.draws import SAMPLES
from mdpspec.support.accents import composed
from mdpspec.support.wording import wrong_call


def draw_options(command: Command) -> Command:
    options = [
        click.option(
            "--samples",
            type=click.IntRange(min=1),
            metavar="N",
            help=f"Draw the uncertain parameters N times.  [default with --draw: {SAMPLES}]",
        ),
        click.option(
            "--draw",
            multiple=True,
            metavar='"NAME ~ LAW"',
            help="Draw from normal(mean, sd), lognormal(mu, sigma), beta(a, b), gamma(shape, scale), "
            "uniform(low..high) or dirichlet(counts). Repeatable.",
        ),
        click.option(
            "--draws",
            type=click.Path(dir_okay=False, path_type=Path),
            metavar="FILE",
            help="Read the draws from a table with a column for each parameter.",
        ),
        click.option("--seed", type=click.IntRange(min=0), metavar="S", help="For the draws.  [default: 0]"),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def worker_options(command: Command) -> Command:
    jobs = "The number of processes.  [default: one a core, if that is faster]"
    command = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")(command)
    return click.option("--jobs", "-j", type=click.IntRange(min=1), metavar="N", help=jobs)(command)


def by_name(assignments: tuple[str, ...], sign: str, fixed: Container[str]) -> dict[str, str]:
    """Split each text at `sign` into a name and a value.

    Refuse a name that is repeated, or that `--set` has `fixed`.
    """
    texts: dict[str, str] = {}
    for assignment in assignments:
        name, found, text = map(str.strip, composed(assignment).partition(sign))
        if not text and (found or sign == "~"):
            form = "NAME=VALUES, or NAME alone" if sign == "=" else '"NAME ~ LAW", in quotes'
            raise wrong_call("bad-sweep", f"cannot read `{assignment}`", f"write {form}")
        if name in texts or name in fixed:
            raise wrong_call("bad-sweep", f"`{name}` is given twice", "either vary it, draw it or `--set` it")
        texts[name] = text
    return texts
