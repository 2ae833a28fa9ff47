"""Checks an optimum under `subject to`: its policy meets the conditions, and no feasible policy is better."""

from __future__ import annotations

import math

from mdpspec.analysis.measures import estimates, figures_of
from mdpspec.constraints import lagrangian
from mdpspec.solve import solve
from mdpspec.solve.certificate.tolerance import NEGLIGIBLE
from mdpspec.tensors.answer import Options
from mdpspec.verify.findings import Coverage, Failure
from mdpspec.verify.subject import Subject, shown

_MARGIN = 4  # In tolerances. The reported figure and the one that is found here each have an error.


def conditions_are_met(subject: Subject) -> Coverage:
    """Check the conditions by evaluating the terms afresh under the reported policy or lottery."""
    assert subject.optimum.constrained
    mixture = [
        (chance, figures_of(estimates(subject.evaluate(each.followed)).measures))
        for chance, each in subject.optimum.mixture
    ]
    for condition, reported in zip(
        subject.program.objective.conditions, subject.optimum.constrained.conditions, strict=True
    ):
        terms = [
            chance * coefficient * (math.nan if (figure := figures[name]) is None else figure)
            for name, coefficient in condition.coefficients.items()
            for chance, figures in mixture
            if coefficient
        ]
        slack = condition.bound - sum(terms)
        leeway = _MARGIN * subject.plan.tol * (sum(map(abs, terms)) + abs(condition.bound)) + NEGLIGIBLE
        if not slack >= -leeway:
            raise Failure(f"the reported policy misses `{condition.text}` by {shown(-slack)}")
        if reported.slack is None or not (slack == reported.slack or abs(slack - reported.slack) <= leeway):
            raise Failure(f"the slack of `{condition.text}` is {shown(slack)}, and is reported as {reported.slack}")
    return Coverage(subject.tensors.states)


def duality_gap_is_closed(subject: Subject) -> Coverage:
    """Check that the optimum matches the Lagrangian bound, which no policy that meets the conditions can beat."""
    constrained, states, sign = subject.optimum.constrained, subject.model.states, subject.criterion.sign
    assert constrained
    prices = [status.price or 0.0 for status in constrained.conditions]
    if min(prices) < 0:
        raise Failure(f"a condition has the price {shown(min(prices))}, which is negative")
    tensors, constant = lagrangian(subject.compiled, subject.program.objective.conditions, prices)
    answer = solve(tensors, Options(subject.plan.tol, limits=subject.model.limits))
    dual = sign * (constant + states.mean_at_start(answer.values))
    earned = sum(chance * (subject.evaluate(each.followed).start or 0.0) for chance, each in subject.optimum.mixture)
    leeway = constrained.error + states.mean_at_start(answer.errors)
    leeway += _MARGIN * subject.plan.tol * (abs(constrained.value) + abs(constant))
    for what, figure in (("its policy earns", earned), ("the prices show the optimum to be no better than", dual)):
        if not (figure == constrained.value or abs(figure - constrained.value) <= leeway < math.inf):
            value = shown(constrained.value, constrained.error)
            raise Failure(f"the reported value is {value}, but {what} {shown(figure)}")
    return Coverage(subject.tensors.states)
