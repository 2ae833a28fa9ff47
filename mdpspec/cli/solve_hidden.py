"""`mdpspec solve`, for a model with hidden variables."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from mdpspec.analysis.measures import estimates
from mdpspec.api.hidden_solution import HiddenSolution
from mdpspec.api.model import Model
from mdpspec.cli.shared import Settings, save_figure
from mdpspec.report.controller.files import as_json, save
from mdpspec.report.controller.text import describe, summary
from mdpspec.results.state_names import At, patterns
from mdpspec.results.views import Views


def solve_hidden(
    model: Model,
    options: Mapping[str, Any],
    at: At,
    everything: bool,
    has_measures: bool,
    output: Path | None,
    picture: Path | None,
    settings: Settings,
) -> None:
    with settings.working():
        if wanted := list(patterns(at)):  # A mistake is reported before the slow search.
            views = Views(model.built)
            for pattern in wanted:
                views.matching(pattern)
        solution = model.solve(**options)
        assert isinstance(solution, HiddenSolution)
        result = solution.result
        terms = estimates(result) if has_measures else None
        _ = result.if_seen  # This takes a solve, which should run while the status line shows.
        if output:
            save(result, terms, output, at)
        if picture:
            save_figure(solution.plot(), picture, result.inputs)
    settings.warn(solution.warnings)
    if settings.json:
        for chunk in as_json(result, terms, at):
            click.echo(chunk, nl=False)
    elif (output or picture) and not everything:
        click.echo("\n".join(summary(result, terms)))
    else:
        click.echo(describe(result, terms, at, everything))
    for path in filter(None, [output, picture]):
        settings.say(f"wrote {path}")
