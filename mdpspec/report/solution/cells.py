"""The texts of a solution's table, for a terminal, a notebook or a page."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mdpspec.analysis.grouping import mixtures
from mdpspec.report import switches
from mdpspec.report.columns import Column, Table
from mdpspec.report.numbers import DIGITS, numbers, share
from mdpspec.report.rows import joined, result_columns, state_columns
from mdpspec.report.solution.findings import Page
from mdpspec.results.result import Result, Rows
from mdpspec.tensors.names import show

MOST_TIES = 4
UNDETERMINED = "  undetermined: the values are too small to compare"


def cells(page: Page) -> tuple[list[Sequence[str]], list[int]]:
    """Return a table's headings and rows, and which of its columns are numbers."""
    result, rows, figures = page.result, page.rows, dict(page.figures)
    variables, results = switches.with_time_asked(result, state_columns(rows.states)), result_columns(rows)
    texts = [_worded(result.model.states.text, column) for column in variables.values()]
    values = {"value": Column(rows.values, errors=rows.errors)}
    if "bias" in figures:
        values = ({} if result.has_one_gain else values) | {"bias": figures.pop("bias")}
    texts += map(_texts, values.values())
    actions = {}
    if result.model.has_actions and result.step != result.model.horizon:
        if "player" in results:
            actions["player"] = results["player"]
            texts.append(_worded(lambda player: player or "", results["player"]))
        actions["action"] = results["action"]
        is_logit = result.model.attitude == "logit"
        texts.append(_chances(result, rows) if is_logit else _actions(result, rows, results))
    if result.has_switches or (result.model.clock and result.model.has_deadline and result.model.has_actions):
        actions |= switches.switches_column(result, rows.ids, switches.as_text)
        texts.append(actions["switches"].array().tolist())
    texts += [_texts(column, 5) for column in figures.values()]
    texts += map(_texts, [*page.shown.values(), *page.measures.values()])
    whole = joined(variables, values, actions, figures, page.shown, page.measures)
    numeric = [place for place, column in enumerate(whole.values()) if column.labels is None]
    return [list(whole), *zip(*texts, strict=True)], numeric


def _actions(result: Result, rows: Rows, results: Table) -> list[str]:
    def worded(is_given: bool, action: str | None, best: Sequence[str], is_undetermined: bool = False) -> str:
        text = with_ties(action, best, "and" if is_given else "or")
        return result.model.states.brief(text) + UNDETERMINED * is_undetermined

    columns = (results[name] for name in ("action", "best", "undetermined") if name in results)
    return _worded(worded, Column(result.is_fixed(rows.ids).astype(np.int8), (False, True)), *columns)


def _chances(result: Result, rows: Rows) -> list[str]:
    """Name each state's likeliest actions, with their chances."""

    def worded(chances: Mapping[str, float]) -> str:
        ranked = sorted(chances, key=chances.__getitem__, reverse=True)
        named = [
            action if chances[action] == 1 else f"{share(chances[action])} {action}" for action in ranked[:MOST_TIES]
        ]
        more = f", ... {len(ranked)} in all" * (len(ranked) > MOST_TIES)
        return result.model.states.brief(", ".join(named) + more) or "(terminal)"

    places, found = mixtures(rows.choices, rows.states.actions)
    return np.array(list(map(worded, found)), object)[places].tolist()


def _texts(column: Column, digits: int = DIGITS) -> list[str]:
    filled = np.ones(len(column), bool) if column.empty is None else ~column.empty
    part, texts = column[filled], np.full(len(column), "", object)
    if len(part):
        texts[filled] = numbers(part.values, part.errors, digits) if part.values.dtype == float else _worded(show, part)
    return texts.tolist()


def _worded(word: Callable[..., str], *columns: Column) -> list[str]:
    """Apply `word` to each row's cells, once for all rows that are alike."""
    kinds = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        distinct, places = np.unique(column.values, return_inverse=True)
        _, firsts, kinds = np.unique(kinds * len(distinct) + places, return_index=True, return_inverse=True)
    texts = list(map(word, *(column[firsts].array().tolist() for column in columns)))
    return np.array(texts, object)[kinds].tolist()


def with_ties(action: str | None, best: Sequence[str], word: str) -> str:
    others = [label for label in best if label != action]
    if action is None or not others:
        return action or "(terminal)"
    more = f", ... {len(others)} in all" if len(others) > MOST_TIES else ""
    return f"{action}  ({word} {', '.join(others[:MOST_TIES])}{more})"
