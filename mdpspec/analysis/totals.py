"""The exact distribution of an episode's total reward or cost."""

from __future__ import annotations

import numpy as np

from mdpspec.analysis.distribution import Marginal, alike_merged
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.risk.outcomes import TAIL, outcomes_of
from mdpspec.results.risk.survey import survey_of
from mdpspec.results.stored_result import StoredResult
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.policy import Ticket

TOTAL = "the total"  # It stands where the text of an expression would, and is not a legal one.


def expect_totals(model: BuiltModel) -> None:
    """Refuse a model whose totals cannot be listed."""
    program, criterion = model.program, model.criterion
    lacks = {
        "a spec": program is None,
        "a `start`": model.start is None,
        "rewards or costs, and not a probability": criterion.is_chance,
        "a model without continuous time": model.time is not None,
        "a model without intervals or a hidden state": bool(program and (program.has_intervals or program.hidden)),
        "a `horizon`, or `until` and a goal": model.horizon is None and criterion.kind != "until",
        "an objective without a `discount`": criterion.discount < 1,
    }
    if need := next((need for need, is_lacking in lacks.items() if is_lacking), None):
        raise wrong_call("no-total", f"the distribution of the total needs {need}", "`mdpspec simulate` samples totals")


def total_marginal(result: StoredResult) -> Marginal:
    model = result.model
    expect_totals(model)
    assert model.program
    with model.locating():
        survey = survey_of(model.program, model.limits)
        of_step = survey.payoffs.of_step
        if model.horizon is None and of_step.low < 0 < of_step.high:
            message = "under `until`, the distribution of the total needs steps that all pay with the same sign"
            raise wrong_call("no-total", message, "`mdpspec simulate` samples totals")
        tickets = [Ticket(chance, each.followed) for chance, each in result.mixture]
        found = next(each for each in outcomes_of(model, survey, tickets) if each.uncounted < TAIL / 10)
    totals, places = np.unique(alike_merged(found.totals), return_inverse=True)
    chances = np.bincount(places, found.chances).astype(np.float64)
    kept = np.ones(len(totals), np.bool_)
    if found.uncounted:
        finite = np.where(np.isfinite(totals), chances, 0.0)
        tails = np.cumsum(finite) if of_step.low < 0 else np.cumsum(finite[::-1])[::-1]
        kept = (tails + found.uncounted >= TAIL) | np.isinf(totals)
    return Marginal(None, "real", totals[kept].tolist(), chances[kept], 0.0)
