"""The answer as JSON, and the controller as the CSV that comes back as a policy."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mdpspec.analysis.measures import Estimates
from mdpspec.policy.controller_file import cell_of, own_columns
from mdpspec.report.columns import Column, Table, csv_chunks
from mdpspec.report.controller.nodes import Edge, Node, nodes_of
from mdpspec.report.json_text import plain
from mdpspec.report.rows import is_ascii
from mdpspec.report.solution.files import summary_data
from mdpspec.report.solution.findings import Findings
from mdpspec.results.hidden_result import HiddenResult
from mdpspec.results.state_names import At
from mdpspec.support import refusals
from mdpspec.support.files import PathLike, replacing
from mdpspec.support.wording import wrong_call


def save(result: HiddenResult, terms: Estimates | None, path: PathLike, at: At = None) -> None:
    suffix = Path(path).suffix.lower()
    if suffix == ".html":
        raise refusals.HIDDEN.of("a report")
    if suffix not in (".csv", ".json"):
        raise wrong_call("bad-format", f"cannot write `{path}`: the name must end in .csv or .json")
    is_marked = not is_ascii(result.model) or not "".join(each.name for each in result.views.program.observed).isascii()
    chunks = as_json(result, terms, at) if suffix == ".json" else csv_chunks([edge_table(result, at)], marked=is_marked)
    with replacing(path, result.inputs) as file:
        file.writelines(chunks)


def as_json(result: HiddenResult, terms: Estimates | None, at: At = None) -> Iterator[bytes]:
    numbers = result.nodes_at(at)
    head = summary_data(Findings(result, terms)) | {
        "unbeatable": result.unbeatable,
        "optimal": result.is_optimal,
        "stopped_by": result.search and result.search.ending,
        "if_seen": result.if_seen.value,
        "nodes": len(result.controller.view),
    }
    head.pop("step", None)
    yield json.dumps(plain(head))[:-1].encode() + b', "rows": ['
    for place, node in enumerate(nodes_of(result, numbers)):
        yield b"," * bool(place) + b"\n  " + json.dumps(_row(node)).encode()
    yield b"\n]}\n"


def _row(node: Node) -> dict[str, Any]:
    """Return a node as JSON data. If it draws its action, `action` is the likeliest, and each edge names its own."""
    is_drawn = len(node.moves) > 1
    return {
        "node": node.number,
        "start": node.is_start,
        **({} if node.step is None else {"step": node.step}),
        "state": node.state,
        "action": max(node.moves, key=lambda move: move.chance).action,
        **({"chances": {move.action: move.chance for move in node.moves}} if is_drawn else {}),
        "next": [
            {**({"action": move.action} if is_drawn else {}), "observed": edge.observed, "node": edge.node}
            for move in node.moves
            for edge in move.edges
        ],
    }


def edge_table(result: HiddenResult, at: At = None) -> Table:
    """Give each edge a row. A move after which the episode is always over has one too, with no next node."""
    views, names, nowhere = result.views, own_columns(result.views), Edge({}, {}, -1, False)
    rows = [
        (node, move, edge)
        for node in nodes_of(result, result.nodes_at(at))
        for move in node.moves
        for edge in move.edges or [nowhere]
    ]
    columns: dict[str, list[Any]] = {
        names["node"]: [node.number for node, _, _ in rows],
        names["start"]: [node.is_start for node, _, _ in rows],
        **({} if views.steps is None else {names["step"]: [node.step for node, _, _ in rows]}),
        **{name: [node.state[name] for node, _, _ in rows] for name in views.visible.values()},
        names["action"]: [move.action for _, move, _ in rows],
        **({names["chance"]: [move.chance for _, move, _ in rows]} if result.controller.is_random else {}),
        **{each.name: [edge.observed.get(each.name) for _, _, edge in rows] for each in views.program.observed},
        names["next"]: [None if edge is nowhere else edge.node for _, _, edge in rows],
    }
    return {name: _column(cells) for name, cells in columns.items()}


def _column(cells: Sequence[Any]) -> Column:
    if all(type(cell) in (int, float) or cell is None for cell in cells):
        return Column(
            np.array([cell or 0 for cell in cells]), empty=np.array([cell is None for cell in cells], np.bool_)
        )
    places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    labels = [cell_of(cell) if isinstance(cell, tuple) else cell for cell in places]
    return Column(np.array([places[cell] for cell in cells], np.int64), labels)
