"""Judges a policy from elsewhere against the optimum."""

from __future__ import annotations

import numpy as np

from mdpspec.api.model import Model
from mdpspec.api.solution import PolicyLike, Solution
from mdpspec.diagnostics import Diagnostic
from mdpspec.report.numbers import number
from mdpspec.verify.findings import Counterexample, Coverage, Judgement, Result
from mdpspec.verify.plan import Plan
from mdpspec.verify.reproduce import command_line


def judge(model: Model, policy: PolicyLike, plan: Plan) -> Judgement:
    solution = model.evaluate(policy, tol=plan.tol)
    loss, state = solution.loss, solution.loss.state
    optimum = Solution(loss.optimum)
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
        command=command_line("explain", model, {}, plan, state) if state else None,
    )


def within_loss(judgement: Judgement, most: float) -> Result:
    result = Result("policy-loss", False, Coverage(judgement.states, models=1))
    if judgement.loss - judgement.error_bound > most:
        excess = f"which is more than {most:g}" if most else "so it is not optimal"
        message = f"the policy loses {number(judgement.loss, judgement.error_bound)}, {excess}"
        diagnostic = Diagnostic("failed-check", None, message)
        result.counterexample = Counterexample({}, diagnostic, judgement.state, command=judgement.command)
    return result
