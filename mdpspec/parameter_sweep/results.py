"""A sweep, with the forms in which a user may take it away."""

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


class Sweep(SweepRows):
    def columns(self) -> dict[str, list[Any]]:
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
        """Writes `.csv` or `.json`."""
        save_records(path, self.columns, self.to_json, self.inputs)

    def to_frame(self) -> pandas.DataFrame:
        require("frames", "a data frame")
        import pandas

        return pandas.DataFrame(self.columns())

    def plot(self) -> Figure:
        require("plot", "a plot")
        from mdpspec.parameter_sweep.plots import plot

        return plot(self)

    def __repr__(self) -> str:
        return describe(self)
