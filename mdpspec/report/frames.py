"""Results as data frames."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mdpspec.report.arguments import argument_columns
from mdpspec.report.columns import Column, Table
from mdpspec.report.rows import joined, result_columns, state_columns
from mdpspec.report.solution.findings import Page

if TYPE_CHECKING:
    import pandas


def frame(page: Page) -> pandas.DataFrame:
    results = result_columns(page.rows)
    ties = results["best"]  # The lists become tuples, since rows share them.
    results["best"] = Column(ties.values, [tuple(labels) for labels in ties.labels or ()])
    return frame_of(joined(state_columns(page.rows.states), results, *page.extras, argument_columns(page.rows)))


def frame_of(table: Table) -> pandas.DataFrame:
    import pandas

    return pandas.DataFrame({name: _series(column) for name, column in table.items()}, copy=False)


def _series(column: Column) -> Any:
    import pandas

    labels = column.labels
    cells = column.values if labels is None else pandas.Series(list(labels)).array.take(np.asarray(column.values))
    return cells if column.empty is None or not column.empty.any() else pandas.Series(cells).where(~column.empty).array
