"""Works out a spec's `report` from the figures of its named terms."""

from __future__ import annotations

import math
from collections.abc import Mapping

from mdpspec.analysis.measures import Estimate
from mdpspec.ir.interpreter.expressions import value_of
from mdpspec.ir.operators import Fault
from mdpspec.ir.program import Program, Report


def reported(program: Program | None, terms: Mapping[str, Estimate]) -> dict[str, Estimate]:
    return {name: estimate_of(report, terms) for name, report in program.reports.items()} if program else {}


def estimate_of(report: Report, terms: Mapping[str, Estimate]) -> Estimate:
    """Evaluate one `report`.

    Its error is only an estimate: the sum of the changes that come from moving each term by its own error.
    """
    figures = {}
    for name in report.terms:
        if (figure := terms[name].figure) is None:
            return Estimate(None, failure=f"`{name}` has no one figure")
        # Such a figure may really be 0, and dividing by it would give a meaningless number.
        is_noise = abs(figure) <= terms[name].error
        figures[name] = 0.0 if is_noise else figure
    try:
        value = _value(report, figures)
    except Fault as fault:
        return Estimate(None, failure=fault.diagnostic.message)
    try:
        moved = [_value(report, figures | {name: figures[name] + terms[name].error}) for name in figures]
    except Fault:
        return Estimate(value, math.inf)
    return Estimate(value, sum(abs(other - value) for other in moved if other != value))


def _value(report: Report, figures: Mapping[str, float]) -> float:
    return float(value_of(report.value, (), {local: figures[name] for name, local in report.terms.items()}))
