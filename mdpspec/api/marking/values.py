"""Finds the states in which a table of values is wrong."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdpspec.api.marking.actions import named_state
from mdpspec.api.marking.results import Mistake
from mdpspec.api.marking.value_table import ValueTable
from mdpspec.results.stored_result import StoredResult


class Strictness(NamedTuple):
    decimals: int | None  # Values must be right to this many decimals, even if they show fewer.
    within: float  # A further error that is allowed, as for values that were estimated.


def wrong_values(table: ValueTable, key: StoredResult, strictness: Strictness) -> list[Mistake]:
    """List the wrong and the missing values, from step 0 to the table's last. Terminal states may be left out."""
    steps = range(int(table.steps.max()) + 1)
    stages = {stage.step: stage for stage in key.every_step()} if len(steps) > 1 else {}
    return [
        mistake for step in steps for mistake in _at_one_step(table, stages.get(step) or key.at_step(step), strictness)
    ]


def _at_one_step(table: ValueTable, key: StoredResult, strictness: Strictness) -> Iterator[Mistake]:
    rows, known = table.steps == key.step, key.known
    by_state = np.full((2, key.model.compiled.tensors.states), np.nan)
    by_state[:, table.states[rows]] = table.values[rows], table.units[rows]
    given, units = by_state[:, known]
    right = key.values(known)
    # A value that is written in full need be no more accurate than the tolerance to which the answer was solved.
    sizes = np.where(np.isfinite(right), np.abs(right), 0.0)
    tolerance = key.options.tol * np.maximum(sizes, min(sizes.max(initial=0.0), 1.0))
    if strictness.decimals is not None:
        unit = 10.0**-strictness.decimals
        units, tolerance = np.minimum(units, unit), np.minimum(tolerance, unit / 2)
    allowed = units / 2 + key.shown_errors[known] + tolerance + strictness.within
    gaps = np.abs(np.subtract(given, right, out=np.zeros(len(known)), where=given != right))
    is_missing = np.isnan(given) & ~key.model.states.terminal[known]
    for place in np.flatnonzero((gaps > allowed) | is_missing).tolist():
        value = None if is_missing[place] else float(given[place])
        yield Mistake("value", named_state(key, known[place]), value, float(right[place]) + 0.0)
