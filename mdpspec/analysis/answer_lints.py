"""Warns about specs that are legal, but whose answer shows that they almost surely contain a mistake."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.diagnostics import Diagnostic, MdpError
from mdpspec.results.result import Result
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult, as_stored
from mdpspec.solve import choices_in_mecs, solve
from mdpspec.tensors.answer import Options, Rewards
from mdpspec.tensors.graph import Flags
from mdpspec.tensors.policy import certain


def answer_warnings(result: Result) -> tuple[Diagnostic, ...]:
    model = result.model
    if model.program is None or result.is_given or result.is_textbook:
        return ()
    found = [_nothing_paid(result)]
    if model.criterion.kind == "total" and model.criterion.discount == 1 and model.horizon is None and not result.game:
        stored = as_stored(result)  # only the stored engine solves an undiscounted total without a horizon
        found += [_paid_for_ever(stored), _free_waiting(stored)]
    span = model.program.objective.span
    return model.wanted(replace(warning, span=span, level="warning") for warning in found if warning)


def _nothing_paid(result: Result) -> Diagnostic | None:
    model = result.model
    assert model.program
    if model.program.objective.sense == "expect" or model.noun == "probability" or model.criterion.kind == "until":
        return None
    if model.state_warnings or not result.pays_nothing:
        return None
    message = f"no {model.noun} is ever paid, so every value is 0 and every action is as good as any other"
    hint = f"say what counts, as in `{model.noun} 1 when CONDITION`"
    return Diagnostic("nothing-paid", None, message, hint)


def _paid_for_ever(result: StoredResult) -> Diagnostic | None:
    """Warn of an infinite total, and name a loop that causes it.

    The total must be infinite from the start or, if the model has no start, in every state that has an action.
    """
    model, tensors, answer = result.model, result.model.compiled.tensors, result.rough
    origins = model.compiled.start[0] if model.compiled.start else answer.policy >= 0
    values = answer.values[origins]
    if model.criterion.kind != "total" or not len(values) or not np.isinf(values).all():
        return None
    paying = choices_in_mecs(tensors) & (np.sign(tensors.reward) == np.sign(values[0]))
    taken = paying & (certain(answer.policy, tensors.choices) > 0)
    if not paying.any():
        return None
    choice = int(np.argmax(taken if taken.any() else paying))
    amount = f"{'costs' if model.noun == 'cost' else 'pays'} {tensors.reward[choice]:.4g}"
    return Diagnostic(
        "paid-for-ever",
        None,
        f"the total is infinite: in {{state}}, {_named(model, choice)} {amount}, and that can recur for ever",
        "stop the episode with `terminal CONDITION`, or add `discount 0.9` to the objective",
        state=int(tensors.graph.first.searchsorted(choice, "right")) - 1,
    )


def _named(model: StoredModel, choice: int) -> str:
    label = model.compiled.actions.label(model.compiled.actions.of_choice[choice])
    return f"`{label}`" if label else "the step"


def _free_waiting(result: StoredResult) -> Diagnostic | None:
    """Warn when the optimal policy of a `minimize cost` never finishes, because it can wait for ever at no cost."""
    model = result.model
    if not _is_plain_cost(model) or not (suspects := _shuns_a_cost(result)).any():
        return None
    endless = _never_stops(result)
    if not (suspects & endless).any() or (model.compiled.start and not endless[model.compiled.start[0]].any()):
        return None
    state = int(np.argmax(suspects & endless))
    action = _named(model, result.chosen[state])
    return Diagnostic(
        "waits-for-free",
        None,
        f"the cheapest policy never finishes: in {{state}} it takes {action}, and goes on for ever at no cost",
        "to count only the policies that arrive, write `minimize cost until CONDITION`",
        state=state,
    )


def _is_plain_cost(model: StoredModel) -> bool:
    is_undiscounted = model.criterion.kind == "total" and (model.time or model.criterion).discount == 1
    is_endless = is_undiscounted and model.horizon is None and model.real_horizon is None
    return is_endless and model.noun == "cost" and not model.criterion.maximize


def _shuns_a_cost(result: StoredResult) -> Flags:
    """Flag the states in which the policy pays nothing from now on, although some other action would cost something."""
    tensors, answer = result.model.compiled.tensors, result.rough
    free = np.flatnonzero((answer.policy >= 0) & (np.abs(answer.values) <= answer.errors))
    free = free[tensors.reward[answer.policy[free]] == 0]
    shunned = np.zeros(tensors.states, bool)
    if len(free):
        worse = np.append(0, np.cumsum(~answer.best))
        shunned[free] = worse[tensors.graph.first[free + 1]] > worse[tensors.graph.first[free]]
    return shunned


def _never_stops(result: StoredResult) -> Flags:
    tensors = result.model.compiled.tensors
    steps = Rewards(np.ones(tensors.choices), np.zeros(tensors.states)).counted_in(tensors)
    try:
        return np.isinf(solve(steps, Options(tol=0.1, limits=result.model.limits), result.followed).values)
    except MdpError:  # A failure to check for a warning must not make the solve fail.
        return np.zeros(tensors.states, bool)
