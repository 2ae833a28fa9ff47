"""What an objective with `subject to` adds to a summary, as text and as data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any

import numpy as np

from mdpspec.analysis.measures import estimates, figures_of
from mdpspec.constraints.answer import Constrained, ConstraintStatus
from mdpspec.report.numbers import number, share
from mdpspec.results.result import Result
from mdpspec.results.stored_result import StoredResult, as_stored
from mdpspec.tensors.names import show_state

MOST_DRAWS = 6  # states that a summary names
MOST_LISTED = 1_000  # states that JSON names
DIGITS = 5


def facts(result: Result, statuses: Sequence[ConstraintStatus]) -> Iterator[tuple[str, str]]:
    for status in statuses:
        yield f"subject to {status.text}", status_text(status)
    for chance, ticket in result.tickets:
        value = f" of value {number(*ticket.bounded_start)}" if ticket.bounded_start else ""
        yield "lottery", f"{share(chance)} for a policy{value}"
    if result.tickets:
        reason = "; no stationary policy was found that attains the optimum" * bool(result.constrained)
        yield "rows", f"those of the likeliest policy{reason}"
    if not (found := result.constrained):
        return
    draws = list(islice(_draws(as_stored(result)), MOST_DRAWS + 1))
    for draw in draws[:MOST_DRAWS]:
        where = show_state(draw["state"]) + (f", at step {draw['step']}" if "step" in draw else "")
        yield "draws", f"in {where}: {chances_text(draw['actions'])}"
    if len(draws) > MOST_DRAWS:
        yield "draws", "in more states; `-o FILE.csv` has them all"
    if draws or result.tickets:
        yield "with no draw", _deterministic(found)


def as_data(result: Result, statuses: Sequence[ConstraintStatus]) -> dict[str, Any]:
    data: dict[str, Any] = {"constraints": list(map(asdict, statuses))} if statuses else {}
    if found := result.constrained:
        data["draws"] = list(islice(_draws(as_stored(result)), MOST_LISTED))
        data["deterministic"] = found.deterministic and {
            "value": found.deterministic.value,
            "loss": found.deterministic.loss,
        }
    if result.tickets:
        data["lottery"] = [
            {"chance": chance, "value": each.start, "measures": figures_of(estimates(each, with_events=False).measures)}
            for chance, each in result.tickets
        ]
    return data


def chances_text(chances: Mapping[str, float]) -> str:
    return ", ".join(f"{share(chance)} {action}" for action, chance in chances.items())


def status_text(status: ConstraintStatus) -> str:
    if status.slack is None:
        return "unknown, since a term has no figure"
    if not status.met:
        return f"NOT met, by {number(-status.slack, digits=DIGITS)}"
    slack = f"slack {number(max(status.slack, 0.0), digits=DIGITS)}"
    return f"met, {slack}" if status.price is None else f"{slack}, price {number(status.price, digits=DIGITS)}"


def _deterministic(found: Constrained) -> str:
    if found.deterministic is None:
        return "no policy that meets the conditions was found; `--deterministic` looks further"
    value, loss = (number(figure, found.error) for figure in (found.deterministic.value, found.deterministic.loss))
    return f"value {value}, which loses {loss}; `--deterministic` reports that policy"


def _draws(result: StoredResult) -> Iterator[dict[str, Any]]:
    """Yield the states in which the policy draws its action."""
    model, policy = result.model, result.followed
    first, actions = model.compiled.tensors.graph.first, model.actions
    for step in range(model.horizon or 1) if policy.reads_step else [0]:
        now = policy.at(step)
        for state in np.unique(first.searchsorted(np.flatnonzero(now % 1), "right") - 1).tolist():
            choices = [choice for choice in range(first[state], first[state + 1]) if now[choice]]
            when = int(model.states.steps[state]) if model.compiled.time_expanded else step
            yield {
                "state": model.states.state(state),
                **({"step": when} if policy.reads_step or model.compiled.time_expanded else {}),
                "actions": {actions.label(actions.of_choice[choice]): float(now[choice]) for choice in choices},
            }
