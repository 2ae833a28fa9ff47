"""`mdpspec verify`."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

import click

from mdpspec.cli.shared import Settings, print_json, shared_options
from mdpspec.diagnostics import MdpError
from mdpspec.verify import Plan, Report, verify
from mdpspec.verify.checks.table import BUILDS
from mdpspec.verify.judge_policy import judge, within_loss


@click.command("verify")
@click.argument("specs", nargs=-1, required=True, metavar="SPEC...")
@click.option(
    "--examples",
    type=click.IntRange(0),
    default=Plan.examples,
    show_default=True,
    metavar="N",
    help="Parameter values to try besides the defaults.",
)
@click.option("--seed", type=click.IntRange(0), default=Plan.seed, metavar="N", help="Draw other examples.")
@click.option(
    "--budget",
    type=click.FloatRange(0),
    default=Plan.budget,
    show_default=True,
    metavar="SECONDS",
    help="For each spec, when to stop trying examples.",
)
@click.option("--tol", type=float, default=Plan.tol, show_default=True, help="The tolerance of each solution.")
@click.option(
    "--policy", metavar="FILE.csv|NAME", help="Compare this policy with the optimum. `mark` does so for many files."
)
@click.option(
    "--max-loss", type=click.FloatRange(0), metavar="X", help="Fail if the policy loses more than X in some state."
)
@click.option("--require-optimal", is_flag=True, help="Fail if the policy loses in any state.")
@shared_options
def command(
    settings: Settings,
    specs: tuple[str, ...],
    policy: str | None,
    max_loss: float | None,
    require_optimal: bool,
    **planned: Any,
) -> None:
    """Test each spec's tensors, solution and properties, over the ranges that its params declare."""
    if require_optimal and max_loss:
        raise click.UsageError("`--require-optimal` allows no loss, so it contradicts `--max-loss`")
    max_loss = 0.0 if require_optimal else max_loss
    if max_loss is not None and policy is None:
        raise click.UsageError(f"`{'--require-optimal' if require_optimal else '--max-loss'}` needs `--policy`")
    entries, statuses = [], set()
    for place, path in enumerate(specs):
        try:
            report = _verify(settings, path, Plan(**planned, discount=settings.discount), policy, max_loss)
        except MdpError as error:
            if len(specs) == 1:
                raise
            click.echo(f"{error}\n", err=True)
            statuses.add(error.exit_status)
            entries.append({"spec": path, "ok": False, "errors": [each.to_json() for each in error.diagnostics]})
            continue
        statuses.add(0 if report.ok else 1)
        entries.append(report.to_json())
        if not settings.json:
            click.echo(("\n" if place else "") + str(report))
    if settings.json:
        print_json(entries[0] if len(entries) == 1 else _together(entries))
    sys.exit(min(statuses - {0}, default=0))


def _verify(settings: Settings, path: str, plan: Plan, policy: str | None, max_loss: float | None) -> Report:
    with settings.working():
        model = settings.load(path)
        judgement = None if policy is None else judge(model, policy, plan)
        # A given policy fits only one model, so no other parameters are tried.
        report = verify(model, replace(plan, examples=0) if judgement else plan)
    settings.warn(model.warnings if report[BUILDS].ok else ())
    report.policy = judgement
    if judgement and max_loss is not None:
        report.checks.append(within_loss(judgement, max_loss))
    return report


def _together(entries: list[dict[str, Any]]) -> dict[str, Any]:
    checks = [{"spec": entry["spec"], **check} for entry in entries for check in entry.pop("checks", [])]
    return {"ok": all(entry["ok"] for entry in entries), "checks": checks, "specs": entries}
