"""A policy's rules as text: a list, or a switching curve where that is shorter."""

from __future__ import annotations

from mdpspec.analysis.rules import Rules
from mdpspec.report.numbers import table


def rule_lines(rules: Rules, most: int | None = None) -> list[str]:
    """Return the rules as lines of text, or no lines if they would take more than `most`."""
    brief = rules.lattice.states.brief
    if curve := rules.switching_curve(most):
        rows = [[f"{condition}:", *(cell or "-" for cell in cells)] for condition, cells in curve.rows]
        return table([[f"{curve.variable} at which to", *map(brief, curve.actions)], *rows])
    if most is not None and len(rules) > most:
        return []
    return table([(f"{rule.condition}:", brief(rule.action)) for rule in rules], gap=" ")
