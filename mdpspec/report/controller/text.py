"""The controller's value, the bound on the optimum, and the controller as a table. With a horizon, it is a schedule."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mdpspec.analysis.measures import Estimates
from mdpspec.diagnostics import printable
from mdpspec.report.controller.nodes import Move, nodes_of
from mdpspec.report.numbers import bound, number, share, table
from mdpspec.report.solution.findings import Findings
from mdpspec.report.solution.summary import figures_of_terms, parameters
from mdpspec.results.hidden_result import HiddenResult
from mdpspec.results.state_names import At
from mdpspec.support.wording import ON_ITS_GRID, count

MOST_NODES, MOST_BRANCHES = 40, 6  # The limits on a table, unless all of it is asked for.
_ENDINGS = {
    "time": "the time ran out; `--seconds` allows more",
    "memory": "the memory ran out; `--limit memory` allows more",
    "interrupt": "the search was interrupted",
    "stalled": "the search found no way to close the gap",
}


def summary(result: HiddenResult, terms: Estimates | None) -> list[str]:
    model, error = result.model, result.error_bound
    sizes = f"{count(model.sizes[0], 'state')}, {count(model.sizes[1], 'choice')}"
    work = f"{result.method}, {count(result.iterations, 'backup')}" if result.search else result.method
    facts = [*parameters(result), *_sides(result), *figures_of_terms(Findings(result, terms))]
    return [
        printable(f"{model.name}: {model.objective}"),
        f"{sizes}; {work}; "
        + ("no known error bound" if error is None else f"error at most {bound(error)}")
        + ON_ITS_GRID * model.has_grid,
        *(printable(f"{name}: {fact}") for name, fact in facts),
    ]


def describe(result: HiddenResult, terms: Estimates | None, at: At = None, everything: bool = False) -> str:
    """Describe the result as text. Nodes that the policy never reaches are left out, unless `everything` is set."""
    views, numbers = result.views, result.nodes_at(at)
    numbers = numbers if everything else np.intersect1d(numbers, result.chain.visits.node)
    shown = numbers if everything else numbers[:MOST_NODES]
    headings = ["node", *["step"] * (views.steps is not None), *views.visible.values(), "action", "next node"]
    rows = [
        [
            ("start " * node.is_start + str(node.number)),
            *[str(node.step)] * (node.step is not None),
            *map(result.model.states.text, node.state.values()),
            (f"{share(move.chance)} " * (move.chance < 1)) + result.model.states.brief(move.action or "(step)"),
            printable(_next(move, everything)),
        ]
        for node in nodes_of(result, shown)
        for move in node.moves
    ]
    lines = table([headings, *rows], right=range(1 + (views.steps is not None))) if rows else []
    if more := len(numbers) - len(shown):
        lines.append(f"... and {count(more, 'more node')}: `--all` prints them, and `-o FILE.csv` saves them")
    return "\n\n".join("\n".join(block) for block in (summary(result, terms), lines) if block)


def _sides(result: HiddenResult) -> Iterator[tuple[str, str]]:
    if result.policy_name:
        yield "policy", result.policy_name
    action = f", action {result.model.states.brief(result.start_action)}" if result.start_action else ""
    yield "start", f"value {number(*result.bounded_start)}{action}"
    if result.search and result.unbeatable is not None:
        verdict = (
            "so the policy is optimal within the tolerance"
            if result.is_optimal
            else f"but {_ENDINGS[result.search.ending]}"
        )
        yield "unbeatable", f"no policy does better than {number(result.unbeatable)}, {verdict}"
    yield "if seen", f"{number(*result.if_seen)}, if nothing were hidden"
    yield "controller", count(len(result.controller.view), "node")


def _next(move: Move, everything: bool) -> str:
    branches = [f"{node} if {' or '.join(news)}" if news else str(node) for node, news in move.branches().items()]
    more = 0 if everything else max(len(branches) - MOST_BRANCHES, 0)
    return "; ".join(branches[: len(branches) - more] + [f"{more:,} more"] * (more > 0)) or "(end)"
