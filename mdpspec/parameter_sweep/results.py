"""The result of a sweep, with methods to print, plot and export it."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdpspec.parameter_sweep.rows import SweepRows
from mdpspec.parameter_sweep.text import describe
from mdpspec.report.json_text import plain
from mdpspec.report.records import save_records
from mdpspec.report.rows import joined
from mdpspec.report.solution.conditions import chances_text
from mdpspec.support.files import PathLike
from mdpspec.support.optional_imports import require

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from mdpspec.report.plots.hosts import Ax


class Sweep(SweepRows):
    """The result of `sweep`. `rows` has a `Row` for each point, and printing the sweep shows them as a table."""

    def columns(self) -> dict[str, list[Any]]:
        """Return a table with a row for each finished point, as a dict of columns.

        The columns include the parameters, the value, the action, the named terms, the reports and any error.
        """
        rows = self.rows
        measures = dict.fromkeys(name for row in rows for name in row.measures)
        reports = dict.fromkeys(name for row in rows for name in row.reports)
        columns: list[dict[str, Any]] = [
            {name: [row.parameters[name] for row in rows] for name in self.plan.names},
            {"value": [row.value for row in rows], "action": [row.action for row in rows]},
            {"best": [list(row.best) for row in rows], "flips": [list(row.flips) for row in rows]},
            {"chances": [chances_text(row.chances) for row in rows]} if any(row.chances for row in rows) else {},
            {"feasible": [row.is_feasible and not row.failure for row in rows]}
            if self.model.program.objective.conditions
            else {},
            {name: [row.measures.get(name) for row in rows] for name in measures},
            {name: [row.reports.get(name) for row in rows] for name in reports},
            {"error_bound": [row.error_bound for row in rows]},
            {"error": [row.failure and row.failure.message for row in rows]},
            {"changes": [list(row.changes) for row in rows]},
            {"rules": [list(row.rules) for row in rows]} if any(row.rules for row in rows) else {},
        ]
        return dict(joined(*columns))  # type: ignore[arg-type]

    def to_json(self) -> dict[str, Any]:
        """Return the rows, and the summaries of any draws, as a dict that can be written as JSON."""
        plan = self.plan
        draws = plan.draws and {
            "draws": plan.draws.texts,
            "samples": plan.draws.samples,
            "seed": plan.draws.seed,
            "summaries": list(map(asdict, self.summaries)),
        }
        return plain(
            {
                "ok": not (self.interrupted or any(result.failure for result in self.results.values())),
                "name": self.model.name,
                "objective": self.model.objective,
                "policy": self.policy,
                "points": len(plan.points),
                "interrupted": self.interrupted,
                **(draws or {}),
                "rows": [{"parameters": row.parameters} | asdict(row) for row in self.rows],
            }
        )

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The files that were read, and so must not be written over."""
        return self.plan.draws.inputs if self.plan.draws else self.model.inputs

    def save(self, path: PathLike) -> None:
        """Write the table of `columns` to a `.csv` file, or the dict of `to_json` to a `.json` file."""
        save_records(path, self.columns, self.to_json, self.inputs)

    def to_frame(self) -> pandas.DataFrame:
        """Return the table of `columns` as a pandas data frame."""
        require("frames", "a data frame")
        import pandas

        return pandas.DataFrame(self.columns())

    def plot(self, *, ax: Ax = None) -> Figure:
        """Return a Matplotlib figure of the sweep.

        A grid of values is drawn as curves or maps, `each=True` as a tornado plot, and drawn parameters as the spread
        of the value. `ax` is a Matplotlib Axes, or a list of them, on which to draw the first panels.
        """
        require("plot", "a plot")
        from mdpspec.parameter_sweep.plots import plot
        from mdpspec.report.plots.hosts import hosts_of

        return plot(self, hosts_of(ax))

    def __repr__(self) -> str:
        return describe(self)
