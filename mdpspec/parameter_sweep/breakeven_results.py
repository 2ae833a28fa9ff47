"""The break-even values of a parameter, with methods to print and export them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from mdpspec.api.model import Model
from mdpspec.diagnostics import printable
from mdpspec.report.json_text import plain
from mdpspec.report.numbers import number, table
from mdpspec.report.records import save_records
from mdpspec.report.rows import joined
from mdpspec.support.files import PathLike
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import count
from mdpspec.tensors.names import show

if TYPE_CHECKING:
    import pandas

MOST_ROWS = 60  # the most rows that are printed


class ActionChange(NamedTuple):
    """A value of the parameter at which a state's best action changes."""

    at: float
    """The value of the parameter."""
    before: str
    """The best action just below that value."""
    after: str
    """The best action just above that value."""
    error_bound: float
    """The largest distance from `at` to the value at which the solver tells the two actions apart."""


@dataclass(frozen=True)
class StateBreakevens:
    """The changes of the best action in one state."""

    state: dict[str, Any]
    """The values of the state's variables."""
    changes: tuple[ActionChange, ...]
    """The changes, in order of the parameter's value. It is empty if the best action never changes."""


@dataclass(frozen=True, eq=False, repr=False)
class Breakevens:
    """The values of a parameter at which the best actions change, as `breakeven` returns them.

    Print it to see a table.
    """

    model: Model
    """The model that was analysed."""
    parameter: str
    """The name of the parameter."""
    low: float
    """The lower end of the range that was searched."""
    high: float
    """The upper end of the range that was searched."""
    states: Sequence[StateBreakevens]
    """A `StateBreakevens` for each reported state, in order."""
    spacing: float | None
    """The step size of the search.

    Two changes that undo each other within one step may be missed. It is `None` if no change can be missed.
    """
    solves: int
    """How many times the model was solved."""
    warnings: Sequence[str]
    """The text of each distinct warning about the model."""
    interrupted: bool = False
    """Whether Ctrl-C stopped the search. If so, `high` is the value that the search had reached."""

    def columns(self) -> dict[str, list[Any]]:
        """Return a table with a row for each change, as a dict of columns.

        The columns are the state's variables, the parameter, and the actions `from` and `to`.
        """
        rows = self._rows()
        tables: list[dict[str, Any]] = [
            {name: [state.get(name) for state, _ in rows] for name in self._variables()},
            {self.parameter: [change.at for _, change in rows]},
            {"from": [change.before for _, change in rows], "to": [change.after for _, change in rows]},
        ]
        return dict(joined(*tables))  # type: ignore[arg-type]

    def to_json(self) -> dict[str, Any]:
        """Return the changes of each state, and the facts of the search, as a dict that can be written as JSON."""
        breakevens = [
            {"state": each.state, "changes": [{"at": at, "from": old, "to": new} for at, old, new, _ in each.changes]}
            for each in self.states
        ]
        return plain(
            {
                "ok": not self.interrupted,
                "name": self.model.name,
                "objective": self.model.objective,
                "parameter": self.parameter,
                "range": [self.low, self.high],
                "spacing": self.spacing,
                "solves": self.solves,
                "interrupted": self.interrupted,
                "breakevens": breakevens,
            }
        )

    def save(self, path: PathLike) -> None:
        """Write a `.csv` with a row for each change, or a `.json` with an entry for each state."""
        save_records(path, self.columns, self.to_json, self.model.inputs)

    def to_frame(self) -> pandas.DataFrame:
        """Return the table of `columns` as a pandas data frame."""
        require("frames", "a data frame")
        import pandas

        return pandas.DataFrame(self.columns())

    def __repr__(self) -> str:
        rows, changing = self._rows(), sum(bool(each.changes) for each in self.states)
        found = f"{count(len(rows), 'change')} in {changing:,} of {count(len(self.states), 'state')}"
        lines = [
            f"{self.model.name}: {self.model.objective}",
            f"{self.parameter} from {number(self.low)} to {number(self.high)}"
            + ", where the search was interrupted" * self.interrupted
            + f": {found if rows else 'the best action never changes'}; {count(self.solves, 'solve')}",
            f"no change is missed, since {self.parameter} enters only the rewards, and linearly"
            if self.spacing is None
            else f"searched in steps of {number(self.spacing, digits=3)}, so a briefer change may be missed",
        ]
        return "\n".join(map(printable, [*lines, *(["", *self._table(rows)] if rows else [])]))

    def _table(self, rows: Sequence[tuple[dict[str, Any], ActionChange]]) -> list[str]:
        names = self._variables()
        cells = [
            [*(show(state.get(name, "")) for name in names), number(at, error), before, after]
            for state, (at, before, after, error) in rows[:MOST_ROWS]
        ]
        lines = table([[*names, self.parameter, "from", "to"], *cells], right=range(len(names) + 1))
        rest = f"... and {len(rows) - MOST_ROWS:,} more: narrow them with `--at`, or save them all with `-o`"
        return lines + [rest] * (len(rows) > MOST_ROWS)

    def _rows(self) -> list[tuple[dict[str, Any], ActionChange]]:
        return [(each.state, change) for each in self.states for change in each.changes]

    def _variables(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.states for name in each.state))
