"""A result as a person wants to read it."""

from __future__ import annotations

from mdpspec.analysis.rules import rules as rules_of
from mdpspec.report.grid import Grid, grid_of
from mdpspec.report.numbers import table
from mdpspec.report.rules_text import rule_lines
from mdpspec.report.solution.cells import cells
from mdpspec.report.solution.findings import Findings
from mdpspec.report.solution.grid_text import LONGEST_SIDE, grid_lines
from mdpspec.report.solution.options import is_cheap
from mdpspec.report.solution.summary import summary
from mdpspec.report.solution.trace_text import trace_lines
from mdpspec.results.state_names import At
from mdpspec.results.stored_result import StoredResult, as_stored
from mdpspec.runtime.memory_budget import MemoryBudget

MOST_ROWS = 30  # of a table that is not asked for in full
MOST_RULES = 12
ROW_BYTES, CELL_BYTES, CHOICE_BYTES = 700, 60, 50  # that a table takes for each row, state variable and choice
WIDE = 160  # columns, where there is no terminal to ask


def describe(
    findings: Findings, at: At = None, rules: bool | None = None, everything: bool = False, columns: int = WIDE
) -> str:
    blocks = [summary(findings)]
    grid = None if everything else grid_for(findings, at)
    is_long = False
    if findings.result.trace:
        blocks += trace_lines(as_stored(findings.result), grid, at, everything, columns)
    if grid:
        blocks += grid_lines(as_stored(findings.result), grid, columns)
    else:
        total = len(findings.result.select(at))
        blocks.append(_table_lines(findings, at, total, everything))
        is_long = total > MOST_RULES
    if rules or (rules is None and is_long and is_cheap(findings.result)):
        blocks.append(_rule_lines(findings, at, bool(rules)))
    return "\n\n".join("\n".join(block) for block in blocks if block)


def grid_for(findings: Findings, at: At = None) -> Grid | None:
    """Return the grid that stands for a table, unless there are columns that it would hide.

    Its arrows and obstacles are read from stored transitions.
    """
    result = findings.result
    if (
        not isinstance(result, StoredResult)
        or findings.has_extra_columns
        or result.has_switches
        or result.model.has_opponent
    ):
        return None
    return grid_of(result.model, result.select(at), LONGEST_SIDE)


def _table_lines(findings: Findings, at: At, total: int, everything: bool) -> list[str]:
    model = findings.result.model
    shown = total if everything or total <= MOST_ROWS else MOST_ROWS * 2 // 3
    needed = shown * (
        ROW_BYTES + CELL_BYTES * len(model.states.names) + CHOICE_BYTES * findings.result.choices_per_state
    )
    MemoryBudget(model.limits).require_more(needed, f"a table of {shown:,} rows, unlike a file,")
    lines = table(*cells(findings.first_page(at, shown)[0]))
    hint = "`--at` picks states, `--all` prints every row, and `-o FILE.csv` saves them"
    return lines if shown == total else [*lines, f"... and {total - shown:,} more rows: {hint}"]


def _rule_lines(findings: Findings, at: At, asked: bool) -> list[str]:
    """Unasked, rules are shown only where they sum the policy up."""
    result = findings.result
    if not result.model.has_actions:
        return []
    if result.is_random and not (asked or result.constrained):
        return []
    lines = rule_lines(rules_of(result, at), None if asked else MOST_RULES)
    heading = (
        "rules" + ", for the likeliest action" * result.is_random + ", of the likeliest policy" * bool(result.tickets)
    )
    return [heading, *(f"  {line}" for line in lines)] if lines else []
