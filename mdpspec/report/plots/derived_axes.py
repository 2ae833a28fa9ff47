"""Axes that are not state variables, but a `let` or a `show`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpspec.analysis.distribution import alike_merged
from mdpspec.analysis.shown import Derivation
from mdpspec.ir.program import Program, Shown
from mdpspec.ir.traversal import inputs_of
from mdpspec.report.solution.derived_columns import NamedResults
from mdpspec.results.stored_result import StoredResult
from mdpspec.tensors.graph import Flags
from mdpspec.tensors.names import Variable

# A function from the name of a `let` or `show` to a program of the same model that shows it, with that `show`.
Observe = Callable[[str], tuple[Program, Shown] | None]


class DerivedAxis(NamedTuple):
    """The values of a `let` or a `show` that serves as an axis. Each array has an entry for each compiled state."""

    variable: Variable
    values: np.ndarray
    is_empty: Flags
    is_of_one_step: bool  # Whether its values would differ at another step.


def derived_axis(result: StoredResult, name: str, program: Program, shown: Shown) -> DerivedAxis:
    model, named = replace(result.model, program=program), NamedResults()
    ids, acts = np.arange(len(model.compiled.states)), ~model.states.terminal
    figures = Derivation(model, shown).figures(partial(named.under, result), result.step, ids, acts)
    values = alike_merged(figures.values) if figures.kind == "real" else figures.values
    reads_step = bool(shown.queries) or program.step in inputs_of([shown.value, shown.when])
    variable = Variable(name, figures.kind, tuple(np.unique(values).tolist()))
    return DerivedAxis(variable, values, figures.empty, reads_step and not model.compiled.time_expanded)
