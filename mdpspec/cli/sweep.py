"""`mdpspec sweep`."""

from __future__ import annotations

import sys
import time
from collections.abc import Container
from pathlib import Path
from typing import Any, get_args

import click

from mdpspec.cli.shared import PICTURES, Settings, engine_option, output_option, print_json, save_figure, shared_options
from mdpspec.parameter_sweep import Sweep, sweep
from mdpspec.parameter_sweep.run import SAMPLES
from mdpspec.parameter_sweep.text import describe, messages
from mdpspec.support.files import protect
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.answer import Method, Options

SAVE_PERIOD = 5.0  # seconds
MOST_ROWS = 60  # that are printed though a file gets them


@click.command("sweep")
@click.argument("spec")
@click.option(
    "--vary",
    multiple=True,
    metavar="NAME=VALUES",
    help="P=0.1..0.9:9 (nine values), N=2,4,8, N=1..8, or NAME alone for what its param declares. Repeatable.",
)
@click.option("--each", is_flag=True, help="Vary one parameter at a time from the defaults. The plot is a tornado.")
@click.option(
    "--draw",
    multiple=True,
    metavar='"NAME ~ LAW"',
    help="Draw from normal(mean, sd), lognormal(mu, sigma), beta(a, b), gamma(shape, scale) or uniform(low..high). "
    "Repeatable.",
)
@click.option("--samples", type=click.IntRange(min=1), metavar="N", help=f"Draws to take.  [default: {SAMPLES}]")
@click.option("--seed", type=click.IntRange(min=0), metavar="S", help="For the draws.  [default: 0]")
@click.option("--rules", is_flag=True, help="Give each point's rules.")
@click.option("--at", multiple=True, metavar="STATE", help="Report, and judge flips in, these states. Repeatable.")
@click.option("--policy", metavar="NAME", help="Evaluate this policy of the spec, and not the optimum.")
@click.option("--step", type=click.IntRange(min=0), default=0, metavar="K", help="With a horizon, report this step.")
@click.option("--tol", default=Options.tol, show_default=True, help="The relative error that is allowed.")
@click.option("--method", type=click.Choice(get_args(Method)), default="auto", show_default=True)
@click.option(
    "--jobs", "-j", type=click.IntRange(min=1), metavar="N", help="Processes.  [default: the cores, if it pays]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@output_option("-o", "--output", suffixes=(".csv", ".json"), help="Save the rows, also as the sweep goes on.")
@output_option("--plot", "picture", suffixes=PICTURES, help="Draw the values and the actions.")
@engine_option
@shared_options
def command(
    spec: str,
    vary: tuple[str, ...],
    draw: tuple[str, ...],
    output: Path | None,
    picture: Path | None,
    settings: Settings,
    **options: Any,
) -> None:
    """Solve SPEC for each combination of parameter values."""
    if picture:
        require("plot", "a plot")
    with settings.working():
        fixed = () if options["each"] else settings.overrides  # there, `--set` moves the default
        varied = {name: values or None for name, values in _by_name(vary, "=", fixed).items()}
        options["draw"] = _by_name(draw, "~", settings.overrides)
        model = settings.load(spec)
        protect(model.inputs, output, picture)
        found = sweep(model, varied, on_row=_Saver(output) if output else None, **options)
    rows = found.rows
    is_worth_keeping = any(row.failure is None for row in rows)  # or an earlier file would be lost for nothing
    written = [path for path in (output, picture) if path and is_worth_keeping]
    if output in written:
        found.save(output)
    for message in messages(found):
        settings.say(message)
    if settings.json:
        print_json(found.to_json())
    else:
        click.echo(describe(found, with_rows=output not in written or len(rows) <= MOST_ROWS))
    if picture in written:
        save_figure(found.plot(), picture, model.inputs)
    for path in written:
        settings.say(f"wrote {path}")
    if found.interrupted:
        raise KeyboardInterrupt
    if failure := next((row.failure for row in rows if row.failure), None):
        sys.exit(failure.exit_status)


def _by_name(assignments: tuple[str, ...], sign: str, fixed: Container[str]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for assignment in assignments:
        name, found, text = map(str.strip, assignment.partition(sign))
        if not text and (found or sign == "~"):
            form = "NAME=VALUES, or NAME alone" if sign == "=" else '"NAME ~ LAW", in quotes'
            raise wrong_call("bad-sweep", f"cannot read `{assignment}`", f"write {form}")
        if name in texts or name in fixed:
            raise wrong_call("bad-sweep", f"`{name}` is given twice", "give it one `--vary`, `--draw` or `--set`")
        texts[name] = text
    return texts


class _Saver:
    """Saves now and then, so that even a sweep that is killed leaves its rows."""

    def __init__(self, path: Path) -> None:
        self._path, self._due = path, time.monotonic() + SAVE_PERIOD

    def __call__(self, found: Sweep) -> None:
        if (began := time.monotonic()) >= self._due and any(not r.failure for r in found.results.values()):
            found.save(self._path)
            self._due = began + max(SAVE_PERIOD, 20 * (time.monotonic() - began))
