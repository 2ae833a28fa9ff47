"""`mdpspec fit`."""

from __future__ import annotations

import click

from mdpspec.api.model_source import each_once
from mdpspec.cli.shared import Settings, print_json, shared_options
from mdpspec.estimation import fit
from mdpspec.estimation.run import Range
from mdpspec.support.wording import wrong_call


@click.command("fit")
@click.argument("spec")
@click.argument("data")
@click.option(
    "--free", multiple=True, metavar="NAME[=LOW..HIGH]", help="A param to estimate, and its range. Repeatable."
)
@shared_options
def command(spec: str, data: str, free: tuple[str, ...], settings: Settings) -> None:
    """Estimate the parameters of SPEC that make the rows of DATA likeliest.

    DATA is a CSV file or a workbook. It has a column for each state variable and for the action. It may also have
    primed columns for the next state, `step` and `count`.
    """
    ranges = each_once("--free", map(_name_and_range, free))
    with settings.working():
        model = settings.load(spec)
    ignored = model.model_source.ignored if model.model_source else ()
    settings.warn(each.within(model.source) for each in model.program.warnings if each.code not in ignored)
    with settings.working():
        found = fit(model, data, ranges)
    if settings.json:
        print_json(found.to_json())
    else:
        click.echo(repr(found))


def _name_and_range(text: str) -> tuple[str, Range]:
    """Split an option into a parameter's name and its range. Either end of the range may be left out."""
    name, has_range, ends = text.partition("=")
    if not has_range:
        return name.strip(), None
    try:
        low, high = (end.strip() for end in ends.split(".."))
        return name.strip(), (float(low or "-inf"), float(high or "inf"))
    except ValueError:
        hint = f"write `--free {name}=0..10` for a range, and `--set {name}=1` for the value to begin with"
        raise wrong_call("bad-fit", f"cannot read `{ends}` as a range for `{name}`", hint) from None
