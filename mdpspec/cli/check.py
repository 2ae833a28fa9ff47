"""`mdpspec check`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from mdpspec.api.model import Model
from mdpspec.builder import generated_policy
from mdpspec.cli.shared import Settings, print_json, shared_options
from mdpspec.diagnostics import LimitError, MdpError
from mdpspec.results.generated_model import GeneratedModel
from mdpspec.solve.generated import expect_no_faults
from mdpspec.support.wording import count


@click.command("check")
@click.argument("specs", metavar="SPEC...", nargs=-1, required=True)
@shared_options
def command(specs: tuple[str, ...], settings: Settings) -> None:
    """Parse, type-check and build each SPEC, and print its sizes, errors and warnings."""
    results, statuses = zip(*(_check(path, settings) for path in specs), strict=True)
    if settings.json:
        found = {kind: [entry for result in results for entry in result[kind]] for kind in ("errors", "warnings")}
        print_json({"ok": not any(statuses), **found, "specs": results})
    sys.exit(next(filter(None, statuses), 0))


def _check(path: str, settings: Settings) -> tuple[dict[str, Any], int]:
    """Check one spec. Its errors are returned, so that the other specs are still checked."""
    result: dict[str, Any] = {"file": path, "ok": False, "errors": [], "warnings": []}
    try:
        for stage, sizes in _stages(path, settings, result["warnings"]):
            result |= {noun.replace(" ", "_") + "s": size for noun, size in sizes.items()}
            if not settings.json:
                click.echo(f"{path}: {stage} {', '.join(count(size, noun) for noun, size in sizes.items())}")
    except MdpError as error:
        click.echo(str(error), err=True)
        return result | {"errors": [diagnostic.to_json() for diagnostic in error.diagnostics]}, error.exit_status
    if not settings.json:
        click.echo(
            f"{path}: ok" + (f", with {count(len(result['warnings']), 'warning')}" if result["warnings"] else "")
        )
    return result | {"ok": True}, 0


def _stages(path: str, settings: Settings, warned: list[Any]) -> Iterator[tuple[str, dict[str, int]]]:
    with settings.working():
        model_source = settings.model_source(path)
    yield "parsed", {"declaration": len(model_source.spec.declarations)}
    with settings.working():
        model = Model(model_source)
    yield "checked", {"variable": len(model.program.variables), "parameter": len(model.parameters)}
    with settings.working():
        warnings = model.warnings
    built = model.built_for("auto")
    if isinstance(built, GeneratedModel):
        yield "generated a backup for", {"state": built.sizes[0], "action": len(built.offered_actions())}
        with settings.working(), built.locating():
            expect_no_faults(built.generated, built.limits)
            policies = model.program.policies.items()
            undecided = [
                name for name, each in policies if not generated_policy(model.program, built.compiled, each.options)
            ]
    else:
        tensors, undecided = model.compiled.tensors, [] if model.program.hidden else list(model.program.policies)
        sizes = {"state": built.sizes[0], "action": len(built.actions), "choice": tensors.choices}
        drawn = {"draw node": tensors.nodes - tensors.layers[0], "stored transition": len(tensors.graph.column)}
        yield "built", sizes | drawn
    # A model that is too large to store can still pass, with its policies unchecked.
    with settings.working(), suppress(LimitError):
        for policy in undecided:
            model.tickets(policy)
    settings.warn(warnings)
    warned += [warning.to_json() for warning in warnings]
