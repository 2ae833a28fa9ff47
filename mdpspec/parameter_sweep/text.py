"""Formats a sweep as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from mdpspec.diagnostics import printable
from mdpspec.parameter_sweep.rows import Flip, Row, SweepRows
from mdpspec.parameter_sweep.spread import Summary
from mdpspec.report.numbers import numbers, share, table
from mdpspec.report.solution.cells import with_ties
from mdpspec.report.solution.conditions import chances_text
from mdpspec.support.wording import ON_ITS_GRID, count
from mdpspec.tensors.names import show, show_state

MOST_MESSAGES = 3
MOST_ACTIONS = 6  # the most actions whose shares are printed
SHOWN_QUANTILES = {0.025: "2.5%", 0.25: "25%", 0.5: "median", 0.75: "75%", 0.975: "97.5%"}


def describe(sweep: SweepRows, with_rows: bool = True) -> str:
    rows, plan = sweep.rows, sweep.plan
    points = len(plan.points)
    done = count(points, "point") if len(rows) == points else f"{len(rows):,} of {points:,} points finished"
    failed = sum(row.failure is not None for row in rows)
    lines = [
        f"{sweep.model.name}: {sweep.model.objective}{ON_ITS_GRID * sweep.model.program.has_grid}",
        "; ".join([done + f", {failed:,} failed" * bool(failed), *sweep.remarks]),
    ]
    if plan.draws:
        lines.append(f"{plan.draws.heading}: {', '.join(plan.draws.texts)}")
        blocks = [*map(_summary_lines, sweep.summaries), *_common_rules(rows)]
    else:
        if sweep.policy and (best := sweep.best):
            lines.append(f"best: {show_state(best.parameters)}, with {_numbers([best.value], [best.error_bound])[0]}")
        elif sweep.policy and any(not row.is_feasible for row in rows):
            lines.append("best: none, since no point meets `subject to`")
        blocks = [_table(sweep, rows), *_rule_blocks(rows)] if rows and with_rows else []
    return "\n\n".join("\n".join(map(printable, block)) for block in [lines, *blocks] if block)


def messages(sweep: SweepRows) -> Iterator[str]:
    """Yield each distinct error and warning once, with the first point that had it."""
    points: dict[str, list[Row]] = {}
    for row in sweep.rows:
        for text in [row.failure.text] if row.failure else row.warnings:
            points.setdefault(text, []).append(row)
    ordered = sorted(points.items(), key=lambda item: item[1][0].failure is None)
    for text, (first, *others) in ordered[:MOST_MESSAGES]:
        more = f" and {count(len(others), 'more point')}" if others else ""
        yield f"{text}\n  {printable(f'with {_setting(first)}{more}')}\n"
    if len(ordered) > MOST_MESSAGES:
        yield f"... and {count(len(ordered) - MOST_MESSAGES, 'more message')}: `--json` has them all\n"


def _table(sweep: SweepRows, rows: Sequence[Row]) -> list[str]:
    columns = _one_at_a_time(sweep, rows) if sweep.plan.kind == "each" else _settings(sweep, rows)
    if any(row.value is not None for row in rows):
        columns.append(["value", *_numbers([row.value for row in rows], [row.error_bound for row in rows])])
    right = [*range(len(columns))]
    if any(row.action or row.chances for row in rows):
        columns.append(["action", *map(_action, rows)])
    for figures in ([row.measures for row in rows], [row.reports for row in rows]):
        for name in dict.fromkeys(name for each in figures for name in each):
            right.append(len(columns))
            columns.append([name, *_numbers([each.get(name) for each in figures], [0.0] * len(rows), 5)])
    arriving = sweep.arriving_flips()
    columns.append(["", *(_remark(sweep, row, arriving[place]) for place, row in zip(sweep.places, rows, strict=True))])
    return table(list(zip(*columns, strict=True)), right)


def _action(row: Row) -> str:
    if row.chances:
        return chances_text(row.chances)
    return with_ties(row.action, row.best, "or") if row.action else ""


def _settings(sweep: SweepRows, rows: Sequence[Row]) -> list[list[str]]:
    return [[name, *(show(row.parameters[name]) for row in rows)] for name in sweep.levels]


def _one_at_a_time(sweep: SweepRows, rows: Sequence[Row]) -> list[list[str]]:
    """Return a column for each parameter.

    The first row shows all the defaults, and each other row shows only the parameter that it changes.
    """
    points = [sweep.plan.points[place] for place in sweep.places]
    shown = [point or row.parameters for point, row in zip(points, rows, strict=True)]
    return [
        [name, *(show(row.parameters[name]) if name in names else "" for names, row in zip(shown, rows, strict=True))]
        for name in sweep.levels
    ]


def _remark(sweep: SweepRows, row: Row, flips: Sequence[Flip]) -> str:
    if row.failure:
        return f"failed: {row.failure.message}"
    if not row.is_feasible:
        return "breaks " + " and ".join(f"`{status.text}`" for status in row.constraints if not status.met)
    if not flips:
        return ""
    words = ["<- the decision flips"]
    if sweep.plan.kind == "each":
        words.append(f"from {show(sweep.parameters(flips[0].before)[flips[0].parameter])}")
    elif len(sweep.levels) > 1:
        words.append(f"with {' and '.join(row.flips)}")
    change = flips[0].change
    if change.state and (row.is_from_start or row.action not in change.after):
        words.append(f"at {show_state(change.state)}" + f" and {change.count - 1:,} more" * (change.count > 1))
    return " ".join(words)


def _rule_blocks(rows: Sequence[Row]) -> Iterator[list[str]]:
    """Yield a block of lines for each point's rules. Neighbouring points with the same rules share a block."""
    for rules, alike in groupby((row for row in rows if row.rules), lambda row: row.rules):
        yield [f"rules for {'; '.join(map(_setting, alike))}", *(f"  {rule}" for rule in rules)]


def _common_rules(rows: Sequence[Row]) -> Iterator[list[str]]:
    found = Counter(row.rules for row in rows if row.rules)
    for rules, times in found.most_common(MOST_MESSAGES):
        yield [f"rules at {share(times / found.total())} of the points", *(f"  {rule}" for rule in rules)]


def _summary_lines(summary: Summary) -> list[str]:
    if not summary.samples:
        return []
    cells = [["", "mean", *SHOWN_QUANTILES.values(), ""]]
    for name, spread in summary.figures:
        figures = [spread.mean, *(spread.quantiles[level] for level in SHOWN_QUANTILES)]
        lacking = f"in {spread.count:,} draws" if spread.count < summary.samples else ""
        cells.append([name, *_numbers(figures, [0.0] * len(figures), 5), lacking])
    lines = table(cells, range(1, len(cells[0]) - 1))
    if summary.actions:
        shares = [f"{action} {share(part)}" for action, part in summary.actions.items()]
        lines.append(f"best action: {', '.join(shares[:MOST_ACTIONS] + ['...'] * (len(shares) > MOST_ACTIONS))}")
    best = f"`{next(iter(summary.parameters))}`" if len(summary.parameters) > 1 else "value"
    heading = f"{show_state(summary.parameters)}: the best {best} in {share(summary.best_share)} of the draws"
    return [heading, *lines] if summary.parameters else lines


def _setting(row: Row) -> str:
    return show_state({name: value for name, value in row.parameters.items() if value is not None}) or "the defaults"


def _numbers(values: Sequence[float | None], errors: Sequence[float | None], digits: int = 7) -> list[str]:
    texts = numbers(np.array(values, float), np.nan_to_num(np.array(errors, float)), digits)
    return ["" if value is None else text for value, text in zip(values, texts, strict=True)]
