"""`mdpspec explain`."""

from __future__ import annotations

from dataclasses import asdict

import click

from mdpspec.cli.shared import Settings, engine_option, expect_states, opponent_option, print_json, shared_options
from mdpspec.support import refusals
from mdpspec.tensors.answer import Options
from mdpspec.tensors.generated import Engine


@click.command("explain")
@click.argument("spec")
@click.option("--at", default="start", show_default=True, metavar="STATE", help="One state, as in x=1,stock[2]=0.")
@click.option("--step", default=0, metavar="K", help="With a horizon, the step.  [default: 0]")
@click.option("--policy", metavar="NAME|FILE.csv", help="Follow this policy after the action, and not the optimum.")
@opponent_option
@click.option("--tol", default=Options.tol, show_default=True, help="The relative error that is allowed.")
@click.option("--all", "everything", is_flag=True, help="List every action, however many there are.")
@engine_option
@shared_options
def command(
    spec: str,
    at: str,
    step: int,
    policy: str | None,
    opponent: str | None,
    tol: float,
    everything: bool,
    engine: Engine,
    settings: Settings,
) -> None:
    """Show each action of one state of SPEC: its value, its loss against the best, its reward and where it leads."""
    model = settings.compile(spec, engine)
    if model.program.hidden:
        raise refusals.HIDDEN.of("`explain`")
    if not model.program.has_grid:  # on a grid, a state need not be one of the model's
        expect_states(model, engine, [at])
    with settings.working():
        solution = model.solve(tol=tol, step=step, policy=policy, opponent=opponent, engine=engine)
        explanation, warnings = solution.explain(at), solution.warnings
    settings.warn(warnings)
    if settings.json:
        data = {key: value for key, value in asdict(explanation).items() if key != "player" or model.program.opponent}
        print_json({"name": model.name, "objective": model.objective, **data})
    else:
        click.echo(explanation.text(everything))
