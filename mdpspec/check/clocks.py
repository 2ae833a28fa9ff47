"""Notes how a spec reads `time`, and `step` without a horizon. Only finitely many moments may matter."""

from __future__ import annotations

from dataclasses import dataclass, field

from mdpspec.diagnostics import Span

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass
class ClockReadings:
    # For each constant that the clock is compared with, whether that very moment differs from the time just after it.
    moments: dict[float, bool] = field(default_factory=dict)
    periods: dict[float, Span | None] = field(default_factory=dict)  # the `C` of each `floor(time / C)`
    compared_at: set[Span | None] = field(default_factory=set)  # the mentions that stand in such a comparison

    def note_comparison(self, operator: str, is_on_the_left: bool, moment: float) -> None:
        operator = operator if is_on_the_left else _MIRRORED.get(operator, operator)
        self.moments[moment] = self.moments.get(moment, False) or operator not in ("<", ">=")
