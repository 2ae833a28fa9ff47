"""The columns that a spec asks for with `show`."""

from __future__ import annotations

from functools import partial

import numpy as np

from mdpspec.analysis.shown import Derivation, Figures
from mdpspec.report.columns import Column
from mdpspec.report.rows import scalar_column
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.result import Result
from mdpspec.results.solving import named_policy
from mdpspec.results.stored_result import StoredResult, as_stored
from mdpspec.tensors.graph import Flags, Offsets


class NamedResults:
    """A cache of the results of the policies that queries name, so that each is solved once."""

    def __init__(self) -> None:
        self._found: dict[str, StoredResult] = {}

    def under(self, result: Result, policy: str | None) -> Result:
        """Return the result of that policy at the same step or, with no policy, the result itself."""
        if policy is None:
            return result
        if policy not in self._found:
            model = as_stored(result).model
            with model.locating():
                given = named_policy(model, policy)
            self._found[policy] = StoredResult.solving(model, result.plain_options, given)
        self._found[policy] = self._found[policy].at_step(result.step)
        return self._found[policy]


class DerivedColumns:
    """Evaluates the `show` columns, and keeps their compiled expressions from page to page and from step to step."""

    def __init__(self, model: BuiltModel) -> None:
        declared = model.program.shown if model.program else {}
        self._derivations = {name: Derivation(model, shown) for name, shown in declared.items()}
        self._named = NamedResults()

    def __bool__(self) -> bool:
        return bool(self._derivations)

    def of(self, result: Result, ids: Offsets, acts: Flags) -> dict[str, Column]:
        """Evaluate the columns in some states. A state in which no action is taken has empty cells."""
        under = partial(self._named.under, result)
        return {
            name: _column(result.model, derivation.figures(under, result.step, ids, acts))
            for name, derivation in self._derivations.items()
        }


def _column(model: BuiltModel, figures: Figures) -> Column:
    plain = scalar_column(model.states, figures.kind, np.where(figures.empty, 0, figures.values))
    return Column(plain.values, plain.labels, figures.empty, figures.errors)
