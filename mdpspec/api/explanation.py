"""An explanation that prints as its table, in a terminal or a notebook."""

from __future__ import annotations

from mdpspec.analysis.explain import Explanation
from mdpspec.report.explanation import explanation_text
from mdpspec.results.result import Result


class ShownExplanation(Explanation):
    _result: Result  # This is not a field, so that `dataclasses.asdict` leaves it out.

    def __init__(self, result: Result, explanation: Explanation) -> None:
        vars(self).update(vars(explanation), _result=result)

    def text(self, everything: bool = False) -> str:
        return explanation_text(self._result, self, everything)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        from mdpspec.report.solution.notebook_html import explanation_html

        return explanation_html(self._result, self)
