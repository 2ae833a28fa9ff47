"""`mdpspec simulate`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from mdpspec.analysis.simulation.plan import EPISODES
from mdpspec.cli.shared import (
    Settings,
    engine_option,
    opponent_option,
    output_option,
    print_json,
    shared_options,
    tolerance_options,
)
from mdpspec.report.episodes import as_data, describe, episodes_csv, paths_csv
from mdpspec.support.files import protect, replacing
from mdpspec.tensors.generated import Engine

_SOME, _ANY = click.IntRange(min=1), click.IntRange(min=0)


@click.command("simulate")
@click.argument("spec")
@click.option("--policy", metavar="NAME|FILE.csv", help="Follow this policy, and not the optimum.")
@opponent_option
@click.option("--episodes", "-n", type=_SOME, metavar="N", default=EPISODES, show_default=True)
@click.option("--steps", type=_SOME, metavar="N", help="Cut episodes off here.  [default: set by the objective]")
@click.option("--seed", type=_ANY, metavar="N", default=0, show_default=True)
@click.option("--at", multiple=True, metavar="STATE", help="Begin here, and not at the start. Repeatable.")
@click.option("--show", "traced", type=_ANY, metavar="N", default=1, show_default=True, help="Trace N episodes.")
@click.option("--all", "everything", is_flag=True, help="Print every step of a trace.")
@click.option("--on-grid", is_flag=True, help="Split values between grid points, as the solved model does.")
@tolerance_options
@output_option("-o", "--output", suffixes=(".csv",), help="Save each episode's return, length and named terms.")
@output_option("--paths", suffixes=(".csv",), help="Save every step of every episode.")
@engine_option
@shared_options
def command(
    spec: str,
    policy: str | None,
    everything: bool,
    output: Path | None,
    paths: Path | None,
    engine: Engine,
    settings: Settings,
    **options: Any,
) -> None:
    """Run seeded episodes of SPEC, under the optimal policy or another."""
    model = settings.compile(spec, engine)
    # A mistake is reported before the slow solve.
    protect(model.inputs_with(policy, options["opponent"]), output, paths)
    with settings.working():
        simulation = model.simulate(policy, paths=bool(paths), engine=engine, **options)
        for path, chunks in [(output, episodes_csv), (paths, paths_csv)]:
            if path:
                with replacing(path, simulation.result.inputs) as file:
                    file.writelines(chunks(simulation))
    if settings.json:
        print_json(as_data(simulation))
    else:
        click.echo(describe(simulation, everything))
    for path in filter(None, [output, paths]):
        settings.say(f"wrote {path}")
