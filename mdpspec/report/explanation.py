"""One state's actions, side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mdpspec.analysis.explain import Alternative, Explanation
from mdpspec.diagnostics import printable
from mdpspec.report.numbers import DIGITS, number, numbers, share, table
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.result import Result
from mdpspec.tensors.names import show_state

MOST_ACTIONS = 20
_WORDS = ("", "action", "events", "likeliest next states")  # the other columns hold numbers


def explanation_text(result: Result, explanation: Explanation, everything: bool = False) -> str:
    before, rows, after = parts_of(result, explanation, everything)
    numeric = [place for place, heading in enumerate(rows[0] if rows else ()) if heading not in _WORDS]
    return "\n".join([*before, *table(rows, right=numeric), *after])


def parts_of(
    result: Result, explanation: Explanation, everything: bool
) -> tuple[list[str], list[Sequence[str]], list[str]]:
    """The lines before the table, its headings and rows, and the lines after it."""
    model = result.model
    when = "" if explanation.step is None else f", at step {explanation.step} of {model.horizon}"
    whose = f" under {result.policy_name}" if result.policy_name else ""
    where = model.states.brief(show_state(explanation.state))
    worth = f"{where}{when}: value {number(explanation.value, explanation.error)}{whose}"
    before = [printable(f"{model.name}: {model.objective}"), printable(worth), ""]
    if not explanation.actions:
        return [*before, "No action is taken here: the episode is over."], [], []
    ranked = sorted(
        explanation.actions, key=lambda action: (action.value is None, action.loss or 0.0, not action.taken)
    )
    shown = ranked if everything else ranked[:MOST_ACTIONS]
    after = [f"... and {len(ranked) - len(shown):,} more actions: `--all` lists them"] * (len(shown) < len(ranked))
    is_theirs, game = explanation.player == "opponent", result.game
    if len(ranked) > 1:
        is_fixed = game.theirs is not None if game and is_theirs else result.is_given
        after += ["", "> taken   = " + ("also drawn by the policy" if is_fixed else "ties with the best")]
    if is_theirs:
        after.append("The opponent moves here. Values are from our side, and losses from the opponent's.")
    if game and game.nature:
        aim = "best" if game.nature_helps else "worst"
        after.append(f"The chances are those that nature picks: the {aim} for us within the intervals.")
    if _is_between_points(model, explanation.state):
        after.append(
            "The state lies between grid points, so its value is interpolated, as are those of the next states."
        )
    if not model.has_deadline and any(action.value is None for action in shown):
        after.append("An action without a value leads to a state in which the policy has none.")
    if result.tickets:
        after.append(
            f"This is the likeliest policy of a lottery, which draws it with a chance of {share(result.tickets[0][0])}."
        )
    if model.attitude == "cvar":
        after.append("Values and losses are of the mean total: an action that looks better may be riskier.")
    if model.is_split:
        after.append("The last columns show only what an action does at once, before any time passes.")
    if result.constrained:
        after.append("Values and losses are of the objective alone: an action that looks better may break a condition.")
    return before, _rows(model, shown, explanation.state), after


def _is_between_points(model: BuiltModel, state: Mapping[str, Any]) -> bool:
    return any(each.gridded and state[each.name] not in each.places for each in model.states.variables)


def _rows(model: BuiltModel, actions: list[Alternative], state: Mapping[str, Any]) -> list[Sequence[str]]:
    values, errors, losses, rewards = np.array([(a.value, a.error, a.loss, a.reward) for a in actions], float).T
    columns = {
        "": [">" if action.taken else "=" if action.best else "" for action in actions],
        "action": [model.states.brief(action.action or "(step)") for action in actions],
    }
    if any(action.chance % 1 for action in actions):
        columns["chance"] = [share(action.chance) for action in actions]
    if not model.has_deadline:
        columns["bias" if model.criterion.kind == "average" else "value"] = _cells(values, errors)
        columns["loss"] = _cells(losses, errors + errors[0], 5)
    if model.noun != "probability":
        columns[model.noun] = numbers(rewards, digits=5)
    if model.time and not model.is_split:
        columns["duration"] = numbers(np.array([action.duration for action in actions]), digits=4)
    if model.events and not model.is_split:
        columns["events"] = ["; ".join(f"{share(p)} {name}" for name, p in a.events.items()) for a in actions]
    columns["likeliest next states"] = [model.states.brief(_next_states(action, state)) for action in actions]
    return [list(columns), *zip(*columns.values(), strict=True)]


def _cells(figures: np.ndarray, errors: np.ndarray, digits: int = DIGITS) -> list[str]:
    return ["" if text == "nan" else text for text in numbers(figures, errors, digits)]


def _next_states(action: Alternative, state: Mapping[str, Any]) -> str:
    """Each is named by what changes."""
    if action.outcomes is None:
        return "(too many to list)"
    parts = []
    for successor in action.likeliest:
        changes = {name: value for name, value in (successor.state or {}).items() if value != state[name]}
        parts.append(
            f"{share(successor.probability)} {'end' if successor.state is None else show_state(changes) or 'same'}"
        )
    more = action.outcomes - len(parts)
    return "; ".join(parts + [f"{more:,} more"] * (more > 0))
