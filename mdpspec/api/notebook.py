"""The `%%mdp` cell magic of IPython and Jupyter."""

from __future__ import annotations

import shlex
from typing import Any

import click

from mdpspec.diagnostics import Source
from mdpspec.support.wording import wrong_call


def _only_one(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str | None:
    if len(values) > 1:
        context.fail(f"`{option.opts[0]}` takes one value, and is given {len(values)} times")
    return values[0] if values else None


@click.command("%%mdp", add_help_option=False)
@click.argument("name", default="model")
@click.option("--set", "assignments", multiple=True)
@click.option("--objective", multiple=True, callback=_only_one)
@click.option("--policy", multiple=True, callback=_only_one)
@click.option("--no-solve", is_flag=True)
def _options() -> None:
    """Declare the options of the cell magic. This command is never run."""


def register(shell: Any) -> None:
    def mdp(line: str, cell: str) -> Any:
        """%%mdp [NAME] [--set PARAM=VALUE] [--objective NAME] [--policy NAME] [--no-solve]

        Keeps the cell's spec as a `Model` in the variable NAME, by default `model`, and shows its solution.
        """
        return _run(shell.user_ns, line, cell)

    shell.register_magic_function(mdp, "cell")


def _run(variables: dict[str, Any], line: str, cell: str) -> Any:
    from mdpspec.api.model import DEFAULT_LIMITS, Model
    from mdpspec.api.model_source import ModelSource, parse_assignments

    try:
        given = _options.make_context("%%mdp", shlex.split(line)).params
    except (click.ClickException, ValueError) as error:
        raise wrong_call("bad-call", f"`%%mdp {line}`: {error}") from None
    if not given["name"].isidentifier():
        raise wrong_call("bad-call", f"`{given['name']}` cannot be the name of a Python variable")
    overrides = parse_assignments("--set", given["assignments"], DEFAULT_LIMITS)
    source = Source(f"{given['name']}.mdp", "\n" + cell)  # The added line makes line numbers match those of the cell.
    model = Model(ModelSource.from_text(source, ".", DEFAULT_LIMITS).given(overrides, given["objective"]), warn=True)
    variables[given["name"]] = model
    return model if given["no_solve"] else model.solve(policy=given["policy"])
