"""`mdpspec sweep`."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import Any, get_args

import click
from click.core import ParameterSource

from mdpspec.cli.many_points import by_name, draw_options, worker_options
from mdpspec.cli.shared import (
    PICTURES,
    Settings,
    engine_option,
    output_option,
    print_json,
    save_figure,
    shared_options,
    tolerance_options,
)
from mdpspec.parameter_sweep import Sweep, breakeven, sweep
from mdpspec.parameter_sweep.text import MOST_MESSAGES, describe, messages
from mdpspec.support import refusals
from mdpspec.support.files import protect
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.answer import Method, Options

SAVE_PERIOD = 5.0  # seconds
MOST_ROWS = 60  # The most rows that are printed when they are also saved to a file.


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
    "--breakeven", metavar="NAME=LOW..HIGH", help="Find the values at which each state's best action changes."
)
@draw_options
@click.option("--rules", is_flag=True, help="Give each point's rules.")
@click.option(
    "--at",
    multiple=True,
    metavar="STATE",
    help="Report these states, and look for changes of action in them. Repeatable.",
)
@click.option("--policy", metavar="NAME", help="Evaluate this policy of the spec, and not the optimum.")
@click.option("--step", type=click.IntRange(min=0), default=0, metavar="K", help="With a horizon, report this step.")
@click.option("--opponent", metavar="NAME", help="Fix the opponent's policy.")
@tolerance_options
@click.option("--method", type=click.Choice(get_args(Method)), default="auto", show_default=True)
@worker_options
@output_option(
    "-o", "--output", suffixes=(".csv", ".json"), help="Save the rows. The file is updated while the sweep runs."
)
@output_option("--plot", "picture", suffixes=PICTURES, help="Draw the values and the actions.")
@engine_option
@shared_options
def command(spec: str, breakeven: str | None, output: Path | None, settings: Settings, **options: Any) -> None:
    """Solve SPEC for each combination of parameter values."""
    if breakeven is None:
        _sweep(spec, output, settings, **options)
    else:
        _find_breakevens(spec, breakeven, output, settings, **options)


def _sweep(
    spec: str,
    output: Path | None,
    settings: Settings,
    vary: tuple[str, ...],
    draw: tuple[str, ...],
    picture: Path | None,
    **options: Any,
) -> None:
    if picture:
        require("plot", "a plot")
    with settings.working():
        fixed = () if options["each"] else settings.overrides  # With `--each`, `--set` only moves the default.
        varied = {name: values or None for name, values in by_name(vary, "=", fixed).items()}
        options["draw"] = by_name(draw, "~", settings.overrides)
        model = settings.load(spec)
        protect([*model.inputs, *filter(None, [options["draws"]])], output, picture)
        found = sweep(model, varied, on_row=_Saver(output) if output else None, **options)
    rows = found.rows
    # If every point failed, an earlier file should not be overwritten.
    is_worth_keeping = any(row.failure is None for row in rows)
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
        save_figure(found.plot(), picture, found.inputs)
    for path in written:
        settings.say(f"wrote {path}")
    if found.interrupted:
        raise KeyboardInterrupt
    if failure := next((row.failure for row in rows if row.failure), None):
        sys.exit(failure.exit_status)


def _find_breakevens(
    spec: str, assignment: str, output: Path | None, settings: Settings, engine: str, **options: Any
) -> None:
    own = {name: options.pop(name) for name in ("at", "step", "tol", "method")}
    own["tol"] = Options.tol if own["tol"] is None else own["tol"]
    source_of = click.get_current_context().get_parameter_source
    for option in command.params:
        if option.name in options and source_of(option.name) is not ParameterSource.DEFAULT:
            raise wrong_call("bad-option", f"`--breakeven` does not go with `{option.opts[0]}`")
    if engine == "generated":
        raise refusals.NO_TRANSITIONS.of("`--breakeven`")
    [(name, between)] = by_name((assignment,), "=", settings.overrides).items()
    with settings.working():
        model = settings.load(spec)
        protect(model.inputs, output)
        found = breakeven(model, name, between or None, **own)
    for warning in found.warnings[:MOST_MESSAGES]:
        settings.say(warning + "\n")
    if output:
        found.save(output)
    if settings.json:
        print_json(found.to_json())
    else:
        click.echo(found)
    if output:
        settings.say(f"wrote {output}")
    if found.interrupted:
        raise KeyboardInterrupt


class _Saver:
    """Saves the rows at intervals, so that even a sweep that is killed leaves its results."""

    def __init__(self, path: Path) -> None:
        self._path, self._due = path, time.monotonic() + SAVE_PERIOD

    def __call__(self, found: Sweep) -> None:
        if (began := time.monotonic()) >= self._due and any(not r.failure for r in found.results.values()):
            found.save(self._path)
            self._due = began + max(SAVE_PERIOD, 20 * (time.monotonic() - began))
