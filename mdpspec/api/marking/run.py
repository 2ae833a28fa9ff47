"""Solves a model once, and marks each submitted file against that answer."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path

from mdpspec.analysis.loss import loss_of
from mdpspec.api.marking.actions import wrong_actions
from mdpspec.api.marking.results import Marks, Submission
from mdpspec.api.marking.value_table import read_values
from mdpspec.api.marking.values import Strictness, wrong_values
from mdpspec.api.model import Model
from mdpspec.api.solution import PolicyLike
from mdpspec.diagnostics import MdpError, Source, SpecError
from mdpspec.results.stored_result import StoredResult, as_stored
from mdpspec.support import progress, refusals
from mdpspec.support.csv_reader import CsvFile, read_csv
from mdpspec.support.files import PathLike, read_input
from mdpspec.support.spreadsheet_quoting import unused
from mdpspec.support.wording import wrong_call

MOST_DECIMALS = 15


def mark(
    model: Model,
    files: PathLike | Iterable[PathLike],
    *,
    policy: PolicyLike | None = None,
    sweeps: int | None = None,
    in_place: bool = False,
    decimals: int | None = None,
    within: float = 0.0,
    tol: float | None = None,
) -> Marks:
    """Mark CSV files that hold a policy, a table of values or both. A file that cannot be read is only reported.

    The right answer is the optimum. With `policy`, or with `sweeps` and `in_place`, it is the values that `solve`
    gives for those options, and actions are not marked.

    A value is right if it matches to the digits that it shows. `decimals` demands at least that many, and `within`
    allows a further absolute error.
    """
    _expect_markable(model)
    if not (decimals is None or (isinstance(decimals, Integral) and 0 <= decimals <= MOST_DECIMALS)):
        raise wrong_call(
            "bad-option", f"`decimals` must be a whole number from 0 to {MOST_DECIMALS}, and is {decimals}"
        )
    if not (isinstance(within, Real) and 0 <= within < math.inf):
        raise wrong_call("bad-option", f"`within` must be a number from 0, and is {within}")
    key = as_stored(model.solve(policy=policy, sweeps=sweeps, in_place=in_place, tol=tol, engine="stored").result)
    paths = [files] if isinstance(files, str | os.PathLike) else files
    return Marks(tuple(_marked_or_not(model, key, path, Strictness(decimals, within)) for path in paths))


def _expect_markable(model: Model) -> None:
    """Refuse the kinds of model in which a single state has no right action."""
    if not isinstance(model, Model):
        raise wrong_call("bad-call", f"`mark` needs a model, and not a {type(model).__name__}", "use `mdpspec.load`")
    if model.model_source:
        if model.program.hidden:
            raise refusals.HIDDEN.of("`mark`")
        if model.program.objective.conditions:
            raise refusals.MARKS_UNDER_CONSTRAINTS.of()
        refusals.expect_the_mean(model.program.objective.attitude, "`mark`")


def _marked_or_not(model: Model, key: StoredResult, path: PathLike, strictness: Strictness) -> Submission:
    name = os.fspath(path)
    progress.report(f"marking {name}")
    try:
        return _marked(model, key, name, strictness)
    except MdpError as error:
        return Submission(name, errors=tuple(each.within(Source(name, "")) for each in error.diagnostics))


def _marked(model: Model, key: StoredResult, name: str, strictness: Strictness) -> Submission:
    names = key.model.states.names
    titles = [unused(title, names) for title in ("action", "value")]
    file = read_csv(read_input(name, model.limits), [*names, *titles], are_keys=False)
    actions, values = (_filled_column(file, title) for title in titles)
    marks_actions = key.model.has_actions and key.policy_name is None and not key.is_textbook
    if values is None and not (marks_actions and actions is not None):
        wanted = " or ".join(f"`{title}`" for title in titles[not marks_actions :])
        hint = f"the header must name {', '.join(f'`{each}`' for each in names)} and {wanted}" if names else None
        raise SpecError(
            file.header_mistake("policy-header", 0, f"the file has no column {wanted} with anything in it", hint)
        )
    marks = Submission(name)
    if values is not None:
        table = read_values(key.model, file, values)
        wrong = wrong_values(table, key, strictness)
        gaps = [
            abs(each.given - each.right)
            for each in wrong
            if isinstance(each.given, float) and isinstance(each.right, float)
        ]
        marks = replace(marks, loss=max(gaps, default=0.0), mistakes=tuple(wrong), decimals=table.decimals)
    if marks_actions and actions is not None:
        own = as_stored(model.evaluate(Path(name), tol=key.options.tol, engine="stored").result)
        loss, mistakes = loss_of(own), (*wrong_actions(own, key), *marks.mistakes)
        marks = replace(marks, loss=loss.largest, start_loss=loss.start, mistakes=mistakes, has_policy=True)
    return marks


def _filled_column(file: CsvFile, title: str) -> int | None:
    """Find a column, unless it was left blank, as in a template that was only partly filled in."""
    column = file.find(title)
    return column if column is not None and any(file.columns[column]) else None
