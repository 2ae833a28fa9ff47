"""Reads the CSV that `solve -o` writes for a model with hidden variables. It has a row for each edge of each node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from mdpspec.diagnostics import Diagnostic, Span, SpecError
from mdpspec.ir.operators import Fault
from mdpspec.results.views import Views
from mdpspec.support.csv_reader import read_csv
from mdpspec.support.files import PathLike, read_input
from mdpspec.support.spreadsheet_quoting import as_text, unused
from mdpspec.support.wording import suggest
from mdpspec.tensors.names import show, show_state

OWN_COLUMNS = ("node", "start", "step", "action", "chance", "next")
_MOST_BYTES = 1 << 30  # The size limit is at least this, so that any file that `solve` wrote can be read back.


def own_columns(views: Views) -> dict[str, str]:
    """Name the columns that are not the spec's variables or observations. A name that the spec has taken gets a `_`."""
    taken = [*views.visible.values(), *(each.name for each in views.program.observed)]
    return {name: unused(name, taken) for name in OWN_COLUMNS}


def cell_of(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else show(value)


class ControllerFile:
    """A controller that is read from a CSV file.

    Nodes are identified by their names in the file, and rows that the model never needs are ignored.
    """

    def __init__(self, views: Views, path: PathLike) -> None:
        self._views, names, observed = views, own_columns(views), [each.name for each in views.program.observed]
        needed = [names["node"], names["start"], names["action"], names["next"], *views.visible.values(), *observed]
        limits = replace(views.model.limits, file_size=max(views.model.limits.file_size, _MOST_BYTES))
        self._file = file = read_csv(read_input(path, limits), needed)
        for name in needed:
            if file.find(name) is None:
                hint = "with a hidden state, a policy has the columns that `solve -o` writes"
                span = Span(file.header_line, 1, file.header_line, 2)
                raise SpecError(
                    Diagnostic("policy-header", span, f"the policy has no column `{name}`", hint, source=file.source)
                )
        self._places = {role: file.find(name) for role, name in names.items()}
        self._nodes, self._next = self._cells(names["node"]), self._cells(names["next"])
        self._actions = self._known(
            names["action"], [views.model.actions.label(each) for each in range(len(views.model.actions))]
        )
        self._shown = self._rows({name: [state[name] for state in views.states] for name in views.visible.values()})
        self._seen = self._rows({name: [each.get(name) for each in views.observations] for name in observed})
        self._rows_of: dict[str, list[int]] = defaultdict(list)
        for row, node in enumerate(self._nodes):
            self._rows_of[node].append(row)
        self._starts = [
            row for row, cell in enumerate(self._cells(names["start"])) if cell.lower() in ("true", "1", "yes")
        ]
        self._chances = None if (column := self._places["chance"]) is None else file.numbers(column)

    def first_node(self, view: int) -> str:
        for row in self._starts:
            if self._shown[row] == self._key(view):
                return self._nodes[row]
        where = show_state(self._views.states[view])
        message = "no node of the policy has `true` under `start`" + f" for {where}" * bool(where)
        raise SpecError(Diagnostic("policy-missing-state", None, message, source=self._file.source))

    def moves(self, view: int, node: str) -> Iterator[tuple[int, float, Callable[[int], Hashable | Diagnostic]]]:
        first, end = self._views.pomdp.steps.first_offer[view : view + 2].tolist()
        offers = {self._views.label(offer) or "": offer for offer in range(first, end)}
        by_action: dict[str, list[int]] = defaultdict(list)
        for row in self._rows_of[node]:
            by_action[self._actions[row]].append(row)
        chances = {action: self._chance(rows[0]) for action, rows in by_action.items()}
        if abs(sum(chances.values()) - 1) > 1e-6:
            message = f"the node `{node}` needs one action, or several whose chances sum to 1"
            raise Fault(self._mistake("policy-bad-total", self._rows_of[node][-1], "action", message))
        for action, rows in by_action.items():
            if action not in offers:
                message = f"`{action}` is not available in the node `{node}`"
                raise Fault(self._mistake("policy-unavailable", rows[0], "action", message, suggest(action, offers)))
            targets = {
                (self._seen[row], self._shown[self._rows_of[self._next[row]][0]]): self._next[row]
                for row in rows
                if self._next[row] in self._rows_of
            }
            if chances[action]:
                yield offers[action], chances[action] / sum(chances.values()), partial(self._after, rows[0], targets)

    def _after(self, row: int, targets: dict[Any, str], edge: int) -> str | Diagnostic:
        views = self._views
        seen, view = views.observations[views.pomdp.edge_observation[edge]], views.pomdp.steps.edge_group[edge]
        key = tuple(cell_of(seen.get(each.name)) for each in views.program.observed), self._key(view)
        if key in targets:
            return targets[key]
        news = show_state(seen | views.states[view]) or "nothing"
        message = f"the node `{self._nodes[row]}` has no next node for when it sees {news}"
        return self._mistake(
            "policy-missing-state", row, "next", message, "add a row, whose next node has those visible values"
        )

    def _chance(self, row: int) -> float:
        chance = 1.0 if self._chances is None else self._chances[row]
        if not (isinstance(chance, int | float) and 0 <= chance <= 1):
            raise Fault(self._mistake("policy-bad-total", row, "chance", "a chance is a number from 0 to 1"))
        return float(chance)

    def _key(self, view: int) -> tuple[str, ...]:
        return tuple(map(cell_of, self._views.states[view].values()))

    def _rows(self, possible: dict[str, list[Any]]) -> list[tuple[str, ...]]:
        columns = [self._known(name, list(map(cell_of, values))) for name, values in possible.items()]
        return [tuple(column[row] for column in columns) for row in range(len(self._nodes))]

    def _known(self, name: str, texts: Sequence[str]) -> list[str]:
        """Return a column's cells in the model's own spelling, which a spreadsheet may have changed."""
        exact = {written: text for text in texts for written in (as_text(text), text)}
        loose = {_loosely(text): text for text in exact.values()}
        cells = self._cells(name)
        meant = {cell: exact.get(cell, loose.get(_loosely(cell), cell)) for cell in set(cells)}
        return [meant[cell] for cell in cells]

    def _cells(self, name: str) -> Sequence[str]:
        return self._file.columns[self._file.find(name) or 0]

    def _mistake(self, code: str, row: int, role: str, message: str, hint: str | None = None) -> Diagnostic:
        return self._file.mistake(code, row, self._places[role] or 0, message, hint)


def _loosely(cell: str) -> str:
    text = "".join(cell.removeprefix("'").split()).casefold()
    try:
        return f"{float(text.replace(',', '.')):.12g}"
    except ValueError:
        return text
