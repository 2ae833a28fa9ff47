"""Judges a policy from elsewhere against the optimum."""

from __future__ import annotations

from typing import Any

import numpy as np

from mdpspec.api.marking import Mistake
from mdpspec.api.marking.actions import wrong_actions
from mdpspec.api.model import Model
from mdpspec.api.solution import PolicyLike, Solution
from mdpspec.diagnostics import Diagnostic
from mdpspec.report.numbers import number
from mdpspec.results.stored_result import as_stored
from mdpspec.verify.findings import Counterexample, Coverage, Judgement, Result
from mdpspec.verify.plan import Plan
from mdpspec.verify.reproduce import command_line


def judge(model: Model, policy: PolicyLike, plan: Plan) -> Judgement:
    solution = model.evaluate(policy, tol=plan.tol)
    loss, state = solution.loss, solution.loss.state
    optimum = Solution(loss.optimum)
    mistakes = _mistakes(solution)
    shown, step = _where(mistakes[0], model) if mistakes else (state, None)
    return Judgement(
        name=solution.result.policy_name or "",
        start=solution.start,
        optimum=optimum.start,
        lowest=float(solution.values.min()),
        highest=float(solution.values.max()),
        error_bound=loss.error,
        states=len(solution.values),
        losing_states=int(np.sum(loss.values > 0)),
        loss=loss.largest,
        state=state,
        action=solution.action(state) if state else None,
        best=optimum.best(state) if state else [],
        mistakes=mistakes,
        command=command_line("explain", model, {}, plan, shown, step) if shown else None,
    )


def _mistakes(solution: Solution) -> list[Mistake]:
    result, loss = as_stored(solution.result), solution.loss
    if loss.state is None or result.model.attitude:  # Then either nothing is wrong, or no single action is right.
        return []
    worst = loss.state.items()
    return sorted(wrong_actions(result, loss.optimum), key=lambda mistake: not mistake.state.items() >= worst)


def _where(mistake: Mistake, model: Model) -> tuple[dict[str, Any], int | None]:
    """Split the place of a mistake into its state and its step."""
    state = dict(mistake.state)
    return state, None if model.horizon is None else state.pop("step")


def within_loss(judgement: Judgement, most: float) -> Result:
    result = Result("policy-loss", False, Coverage(judgement.states, models=1))
    if judgement.loss - judgement.error_bound > most:
        excess = f"which is more than {most:g}" if most else "so it is not optimal"
        message = f"the policy loses {number(judgement.loss, judgement.error_bound)}, {excess}"
        diagnostic = Diagnostic("failed-check", None, message)
        state = judgement.mistakes[0].state if judgement.mistakes else judgement.state
        result.counterexample = Counterexample({}, diagnostic, state, command=judgement.command)
    return result
