"""The distribution of an expression as text, as data and as a table."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mdpspec.analysis.distribution import Marginal
from mdpspec.analysis.totals import TOTAL
from mdpspec.diagnostics import printable
from mdpspec.report.columns import Column, Table, csv_chunks
from mdpspec.report.json_text import plain
from mdpspec.report.numbers import number, numbers, table
from mdpspec.results.stored_result import StoredResult
from mdpspec.support.files import PathLike, replacing, write_text
from mdpspec.support.wording import ON_ITS_GRID, wrong_call
from mdpspec.tensors.names import show

MOST_ROWS = 40  # The limit on printed rows, unless all are asked for.
MOST_TRACED = 10  # outcomes that get a column each
DIGITS = 6


def describe(result: StoredResult, expression: str, steps: Sequence[Marginal], everything: bool = False) -> str:
    model, last = result.model, steps[-1]
    when = "at each step" if len(steps) > 1 else f"at step {last.step}" if last.step is not None else _when(result)
    origin = "the start" if model.compiled.start else "an even draw among the states"
    policy = f", under the {'policy ' + result.policy_name if result.policy_name else 'optimal policy'}"
    subject = f"the total {model.noun} of an episode" if expression == TOTAL else f"{expression}, {when}"
    subject = f"{subject}, from {origin}{policy * model.has_actions}{ON_ITS_GRID * model.has_grid}"
    heading = [f"{model.name}: {model.objective}", subject]
    rows = _trace_rows(steps) if len(steps) > 1 else _outcome_rows(last)
    shown = rows if everything or len(rows) <= MOST_ROWS + 1 else rows[: MOST_ROWS + 1]
    more = [f"... and {len(rows) - len(shown):,} more rows: `--all` prints them"] * (len(shown) < len(rows))
    facts = [] if len(steps) > 1 else _facts(last)
    return "\n".join([*map(printable, heading), *facts, "", *table(shown, right=range(len(rows[0]))), *more])


def as_data(result: StoredResult, expression: str, steps: Sequence[Marginal]) -> dict[str, Any]:
    model = result.model
    head = {"name": model.name, "objective": model.objective, "policy": result.policy_name or "optimal"}
    trace = {"steps": list(map(_data, steps))} if len(steps) > 1 else {}
    return {**head, "expression": expression, **_data(steps[-1]), **trace}


def as_table(steps: Sequence[Marginal]) -> Table:
    """Make a table with one row for each outcome at each step."""
    values = [value for marginal in steps for value in marginal.values]
    is_number = steps[0].kind in ("int", "real")
    columns = {
        "value": Column(np.array(values)) if is_number else Column(np.arange(len(values)), values),
        "probability": Column(np.concatenate([marginal.probabilities for marginal in steps])),
    }
    if steps[0].step is None:
        return columns
    return {"step": Column(np.repeat([m.step or 0 for m in steps], [len(m.values) for m in steps])), **columns}


def save(result: StoredResult, expression: str, steps: Sequence[Marginal], path: PathLike) -> None:
    suffix = Path(path).suffix.lower()
    if suffix == ".json":
        return write_text(path, json.dumps(plain(as_data(result, expression, steps))) + "\n", result.inputs)
    if suffix != ".csv":
        raise wrong_call("bad-format", f"cannot write `{path}`: the name must end in .csv or .json")
    is_ascii = all(str(value).isascii() for marginal in steps for value in marginal.values)
    with replacing(path, result.inputs) as file:
        file.writelines(csv_chunks([as_table(steps)], marked=not is_ascii))


def _when(result: StoredResult) -> str:
    time = result.model.time
    return "in the long run" if time is None or time.horizon is None else f"at time {number(time.horizon)}"


def _data(marginal: Marginal) -> dict[str, Any]:
    pairs = zip(marginal.values, marginal.probabilities.tolist(), strict=True)
    return {
        "step": marginal.step,
        "outcomes": [{"value": value, "probability": probability} for value, probability in pairs],
        "mean": marginal.mean,
        "quantiles": marginal.quantiles,
        "missing": marginal.missing,
    }


def _facts(marginal: Marginal) -> list[str]:
    facts = [] if marginal.mean is None else [f"mean: {number(marginal.mean, digits=DIGITS)}"]
    if marginal.quantiles:
        facts.append("quantiles: " + ", ".join(f"{p:.0%} {_text(value)}" for p, value in marginal.quantiles.items()))
    if marginal.missing:
        facts.append(f"no value, as after `end`: {number(marginal.missing, digits=DIGITS)}")
    return facts


def _outcome_rows(marginal: Marginal) -> list[Sequence[str]]:
    cells = zip(map(_text, marginal.values), numbers(marginal.probabilities, digits=DIGITS), strict=True)
    return [("value", "probability"), *cells]


def _trace_rows(steps: Sequence[Marginal]) -> list[Sequence[str]]:
    """Make a row for each step, with a column for each outcome if they are few, and otherwise for each quantile."""
    values = list(dict.fromkeys(value for marginal in steps for value in marginal.values))
    columns = {"step": [str(marginal.step) for marginal in steps]}
    if len(values) <= MOST_TRACED or steps[0].kind == "symbol":
        chances = [dict(zip(marginal.values, marginal.probabilities, strict=True)) for marginal in steps]
        listed = [
            (_text(value), numbers(np.array([chance.get(value, 0.0) for chance in chances]), digits=DIGITS))
            for value in (values if steps[0].kind == "symbol" else sorted(values))
        ]
    else:
        levels = next(marginal.quantiles for marginal in steps if marginal.values)
        listed = [(f"{p:.0%}", [_text(marginal.quantiles.get(p, "")) for marginal in steps]) for p in levels]
    last = {}
    if steps[0].kind in ("int", "real"):
        last["mean"] = ["" if m.mean is None else number(m.mean, digits=DIGITS) for m in steps]
    if any(marginal.missing for marginal in steps):
        last["no value"] = numbers(np.array([marginal.missing for marginal in steps]), digits=DIGITS)
    headings, cells = zip(*columns.items(), *listed, *last.items(), strict=True)
    return [headings, *zip(*cells, strict=True)]


def _text(value: Any) -> str:
    return number(value) if isinstance(value, float) else show(value)
