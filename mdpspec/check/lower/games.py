"""Lowers `opponent` and `nature`, and refuses what a game cannot be combined with."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from mdpspec.check.diagnose import game_errors, static_errors
from mdpspec.check.partial_eval.evaluator import Evaluator
from mdpspec.check.partial_eval.scalars import expression_of
from mdpspec.ir.program import Action, Objective, Region
from mdpspec.ir.statements import Draw, Statement
from mdpspec.ir.traversal import statements_in


class Rivals(NamedTuple):
    opponent: Region | None
    has_intervals: bool
    nature_helps: bool


def lower_rivals(
    nodes: Mapping[str, Sequence[Any]],
    evaluator: Evaluator,
    start: Iterable[Statement],
    actions: Iterable[Action],
    objective: Objective | None,
) -> Rivals:
    """Lower `opponent` and `nature`, and report what cannot be combined with them.

    `nodes` holds the spec's declarations, grouped by kind.
    """
    context = evaluator.context
    for kind in ("opponent", "nature"):
        context.report(*(static_errors.only_one(kind, other.span, nodes[kind][0].span) for other in nodes[kind][1:]))
    opponents = [
        Region(expression_of(evaluator.condition(each.condition, {})), None, each.span) for each in nodes["opponent"]
    ]
    for draw in _uncertain_draws(start):
        context.recover(game_errors.misplaced_interval(draw.span, "in `start`"), None)
    draws = [draw for action in actions for draw in _uncertain_draws(action.body)]
    if objective and (opponents or draws):
        rival, span = ("an opponent", opponents[0].span) if opponents else ("an interval", draws[0].span)
        if objective.sense == "expect":
            context.report(game_errors.no_sides(objective.span, rival))
        if objective.conditions:
            context.report(game_errors.not_in_a_game(objective.span, "`subject to`", rival))
        if objective.attitude:
            context.report(game_errors.not_in_a_game(objective.span, f"`{objective.attitude}`", rival))
        if context.names.has_time:
            context.report(game_errors.not_in_a_game(span, "continuous time", rival))
    return Rivals(next(iter(opponents), None), bool(draws), any(each.aim == "best" for each in nodes["nature"]))


def _uncertain_draws(body: Iterable[Statement]) -> list[Draw]:
    return [each for each in statements_in(body) if isinstance(each, Draw) and each.intervals]
