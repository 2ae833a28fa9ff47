"""A comparison of strategies, with methods to print, plot and export it."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mdpspec.comparison.figures import Figures
from mdpspec.comparison.text import describe
from mdpspec.ir.open_parameters import numbers_in
from mdpspec.parameter_sweep.draws_table import headers_of
from mdpspec.report.json_text import plain
from mdpspec.report.records import save_records
from mdpspec.report.rows import joined
from mdpspec.support.files import PathLike
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import suggest, wrong_call

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from mdpspec.report.plots.hosts import Ax


class Comparison(Figures):
    """The result of `compare`. Its main tables are `strategies` and `thresholds`, and printing it shows both."""

    def columns(self) -> dict[str, list[Any]]:
        """Return a table with a row for each solved pair of a draw and a strategy, as a dict of columns.

        The columns are the strategy, its cost and effect, the number of the draw and the drawn parameters.
        """
        draws, strategies = np.nonzero(~np.isnan(self.costs.values.T))
        parameters: dict[str, Any] = {}
        for name, column in self.drawn[0].items() if self.drawn else ():
            numbers = np.array([list(map(numbers_in, columns[name])) for columns in self.drawn])[strategies, draws]
            parameters.update(zip(headers_of(name, column[0]), numbers.T.tolist(), strict=True))
        tables: list[dict[str, Any]] = [
            {self.over or "policy": [self.names[each] for each in strategies.tolist()]},
            {self.cost: self.costs.values[strategies, draws].tolist()},
            {self.effect: self.effects.values[strategies, draws].tolist()},
            {"draw": (draws + 1).tolist()},
            parameters,
        ]
        return dict(joined(*tables))  # type: ignore[arg-type]

    def to_json(self) -> dict[str, Any]:
        """Return the tables `strategies` and `thresholds` in a dict that can be written as JSON."""
        draws = self.draws and {"draws": self.draws.texts, "samples": self.draws.samples, "seed": self.draws.seed}
        return plain(
            {
                "ok": True,
                "name": self.model.name,
                "objective": self.model.objective,
                "cost": self.cost,
                "effect": self.effect,
                **(draws or {}),
                "strategies": list(map(asdict, self.strategies)),
                "thresholds": list(map(asdict, self.thresholds)),
            }
        )

    def save(self, path: PathLike) -> None:
        """Write the table of `columns` to a `.csv` file, or the dict of `to_json` to a `.json` file."""
        save_records(path, self.columns, self.to_json, self.inputs)

    def to_frame(self, table: Literal["strategies", "thresholds", "draws"] = "strategies") -> pandas.DataFrame:
        """Return one table as a pandas data frame.

        The table "strategies" has a row for each strategy, "thresholds" has one for each willingness to pay, and
        "draws" has one for each draw and strategy.
        """
        require("frames", "a data frame")
        import pandas

        match table:
            case "strategies":
                return pandas.DataFrame(map(asdict, self.strategies))
            case "thresholds":
                return pandas.json_normalize(list(map(asdict, self.thresholds)))
            case "draws":
                return pandas.DataFrame(self.columns())
        raise wrong_call(
            "bad-option", f"there is no table `{table}`", suggest(table, ["strategies", "thresholds", "draws"])
        )

    def plot(self, *, ax: Ax = None) -> Figure:
        """Return a Matplotlib figure of the cost-effectiveness plane.

        With `wtp` and drawn parameters, the figure also has the acceptability curves and the expected value of perfect
        information. `ax` is a Matplotlib Axes, or a list of them, on which to draw the first panels.
        """
        require("plot", "a plot")
        from mdpspec.comparison.plot import draw_comparison
        from mdpspec.report.plots.hosts import hosts_of

        return draw_comparison(self, hosts_of(ax))

    def __repr__(self) -> str:
        return describe(self)
