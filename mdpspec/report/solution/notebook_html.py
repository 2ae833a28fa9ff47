"""A solution and an explanation as a notebook shows them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

from mdpspec.analysis.explain import Explanation
from mdpspec.report import explanation as explaining
from mdpspec.report.solution.cells import cells
from mdpspec.report.solution.findings import Findings
from mdpspec.report.solution.grid_text import panels_of
from mdpspec.report.solution.summary import summary
from mdpspec.report.solution.terminal import MOST_ROWS, grid_for
from mdpspec.results.result import Result
from mdpspec.results.stored_result import as_stored


def solution_html(findings: Findings) -> str:
    result, parts = findings.result, [_lines(summary(findings))]
    if grid := grid_for(findings):
        panels, legend = panels_of(as_stored(result), grid)
        parts += [_table(panel.rows, panel.title, has_side=True) for panel in panels]
        return "\n".join([*parts, _lines([legend])] if legend else parts)
    page, total = findings.first_page(None, MOST_ROWS)
    parts.append(_table(cells(page)[0]))
    if more := total - len(page.rows):
        parts.append(f"<p>... and {more:,} more rows: <code>to_frame()</code> has them all</p>")
    return "\n".join(parts)


def explanation_html(result: Result, explanation: Explanation) -> str:
    before, rows, after = explaining.parts_of(result, explanation, everything=True)
    return "\n".join([_lines(before), *([_table(rows)] if rows else []), *([_lines(after)] if after else [])])


def _lines(lines: Iterable[str]) -> str:
    return "<pre>" + escape("\n".join(lines).strip()) + "</pre>"


def _table(rows: Sequence[Sequence[str]], caption: str = "", has_side: bool = False) -> str:
    """Make an HTML table. The first row holds headings, and with `has_side` the first column does too."""
    lines = ["<table>", *[f"<caption>{escape(caption)}</caption>"] * bool(caption)]
    for number, row in enumerate(rows):
        tags = ["th" if number == 0 or (has_side and place == 0) else "td" for place in range(len(row))]
        lines.append(
            "<tr>" + "".join(f"<{t}>{escape(text)}</{t}>" for t, text in zip(tags, row, strict=True)) + "</tr>"
        )
    return "\n".join([*lines, "</table>"])
