"""A result as JSON, and as the CSV that comes back as a policy."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mdpspec.analysis.measures import Estimate, figures_of
from mdpspec.analysis.rules import rules
from mdpspec.policy.listed import LOTTERY_COLUMNS
from mdpspec.report import switches
from mdpspec.report.arguments import argument_columns
from mdpspec.report.columns import Column, Table, csv_chunks, json_chunks
from mdpspec.report.json_text import plain
from mdpspec.report.method_names import method_name, method_note
from mdpspec.report.rows import (
    action_column,
    chances_column,
    is_ascii,
    joined,
    mixture_column,
    result_columns,
    state_columns,
)
from mdpspec.report.solution import conditions
from mdpspec.report.solution.findings import ROUGH_BIAS, Findings, Page
from mdpspec.results.built_model import as_array
from mdpspec.results.state_names import At
from mdpspec.results.stored_result import StoredResult, as_stored
from mdpspec.support.files import PathLike, replacing
from mdpspec.support.spreadsheet_quoting import unused
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.graph import Offsets


def save(findings: Findings, path: PathLike, at: At = None, every_step: bool = True) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".json"):
        raise wrong_call("bad-format", f"cannot write `{path}`: the name must end in .csv, .json or .html")
    if suffix == ".json":
        chunks = solution_json(findings, at)
    else:
        chunks = csv_chunks(_policy_tables(findings, at, every_step), marked=not is_ascii(findings.result.model))
    with replacing(path, findings.result.inputs) as file:
        file.writelines(chunks)


def solution_json(findings: Findings, at: At = None, with_rules: bool = False) -> Iterator[bytes]:
    result, pages = findings.result, findings.pages(at)
    first = next(pages)  # A wrong `at`, or a `show` that faults, is thus refused before any output.
    head = summary_data(findings)
    if with_rules:
        head["rules"] = [{"when": rule.when, "action": rule.action} for rule in rules(result, at)]
    if result.trace:
        head["trace"] = _trace(as_stored(result), as_array(result.select(at)))
    yield json.dumps(plain(head))[:-1].encode() + b', "rows": '
    yield from json_chunks(map(_json_rows, chain([first], pages)))
    yield b"}\n"


def _json_rows(page: Page) -> dict[str, Column | Table]:
    rows: dict[str, Column | Table] = {"state": switches.with_time_asked(page.result, state_columns(page.rows.states))}
    rows |= (
        result_columns(page.rows)
        | switches.switches_column(page.result, page.rows.ids, switches.as_data)
        | page.figures
    )
    if page.result.model.attitude == "logit":
        rows["chances"] = chances_column(page.rows)
    return rows | {key: group for key, group in [("shown", page.shown), ("measures", page.measures)] if group}


def summary_data(findings: Findings) -> dict[str, Any]:
    result, model = findings.result, findings.result.model
    head = {
        "name": model.name,
        "objective": model.objective,
        "states": model.sizes[0],
        "choices": model.sizes[1],
        "method": method_name(result),
        "iterations": int(result.iterations),
        "error_bound": result.error_bound,
        "start": result.start,
        "start_error_bound": result.bounded_start and result.bounded_start.error,
        "seconds": {"compile": round(model.compile_seconds, 6), "solve": round(result.seconds, 6)},
    }
    if model.horizon is not None:
        head["step"] = result.step
    if result.risk and result.mean:
        head |= {"mean": result.mean.value, "value_at_risk": result.risk.value_at_risk}
    if model.clock or model.real_horizon is not None:
        head["time"] = result.options.time or 0.0
    if model.has_grid:
        head["grid_error"] = findings.grid_error
    if result.policy_name:
        head["policy"] = result.policy_name
    if (game := result.game) and game.their_name:
        head["opponent"] = game.their_name
    if game and game.nature:
        head["nature"] = "best" if game.nature_helps else "worst"
        head["best_case"] = findings.best_case and findings.best_case.figure
    if found := findings.estimates:
        events = {name: found.events.get(name, Estimate(None)) for name in model.events}
        groups = {"measures": found.measures, "events": events, "reports": findings.reports}
        head |= {key: figures_of(group) for key, group in groups.items() if group}
        reasons = {name: each.failure for group in groups.values() for name, each in group.items() if each.failure}
        head |= {"unknown": reasons} if reasons else {}
    head |= conditions.as_data(result, findings.statuses)
    if notes := [*filter(None, [method_note(result), f"the bias is {ROUGH_BIAS}" * findings.is_bias_rough])]:
        head["notes"] = notes
    if loss := findings.loss:
        head["loss"] = {"start": loss.start, "largest": loss.largest, "state": loss.state, "error_bound": loss.error}
    if occupancy := findings.occupancy:
        head["occupancy"] = {"kind": occupancy.kind, "ends": [asdict(ends) for ends in occupancy.ends]}
    if warnings := [*model.warnings, *findings.warnings]:
        head["warnings"] = [warning.to_json() for warning in warnings]
    return head


def _trace(result: StoredResult, indices: Offsets) -> list[dict[str, Any]]:
    actions = result.model.compiled.actions
    return [
        {
            "values": snapshot.values[indices].tolist(),
            "actions": None if snapshot.policy is None else [*action_column(actions, snapshot.policy[indices]).array()],
        }
        for snapshot in result.answer.trace
    ]


def _policy_tables(findings: Findings, at: At, every_step: bool) -> Iterator[Table]:
    """Yield the tables of a policy file. In a lottery, each row starts with its ticket's number and probability."""
    if every_step and findings.result.model.time:  # The file holds the whole policy, from time 0 on.
        findings = findings.at_every_time()
    elif findings.result.model.has_deadline and findings.result.options.time:
        hint = "leave out `--time` to save the whole policy, or save these rows as .json"
        raise wrong_call("bad-options", "a policy file holds from time 0, so it cannot begin at a later time", hint)
    if not findings.result.tickets:
        yield from map(_policy_table, findings.pages(at, every_step))
    for number, (chance, ticket) in enumerate(findings.result.tickets, 1):
        names = [unused(name, ticket.model.states.names) for name in LOTTERY_COLUMNS]
        for page in findings.of_ticket(ticket).pages(at, every_step):
            lottery = {
                name: Column(np.full(len(page.rows), cell)) for name, cell in zip(names, (number, chance), strict=True)
            }
            yield joined(lottery, _policy_table(page))


def _policy_table(page: Page) -> Table:
    result, rows = page.result, page.rows
    results = result_columns(rows)
    results.pop("undetermined", None)  # `best` shows this too, and not every step has the column.
    if result.is_random:
        results["action"] = mixture_column(rows)
    results |= switches.switches_column(result, rows.ids, switches.as_cell) if result.has_switches else {}
    steps = Column(np.full(len(rows), result.step))
    step = {} if result.model.horizon is None else {unused("step", rows.states.names): steps}
    return joined(step, state_columns(rows.states), results, *page.extras, argument_columns(rows))
