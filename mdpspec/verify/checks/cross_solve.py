"""Holds the answer against other solutions: of its own policy, of other policies, and by another method."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mdpspec.analysis.queries import worth
from mdpspec.diagnostics import MdpError
from mdpspec.tensors.answer import Answer, Method
from mdpspec.tensors.graph import Flags, Offsets
from mdpspec.tensors.policy import Stationary
from mdpspec.verify.findings import Coverage, Failure
from mdpspec.verify.plan import Clock, OutOfTime
from mdpspec.verify.reference_backup import widened
from mdpspec.verify.reference_transient import transient_values
from mdpspec.verify.subject import Subject, first, shown, taking

_METHODS: tuple[Method, ...] = ("policy-iteration", "modified-policy-iteration", "value-iteration")


def policy_earns_value(subject: Subject) -> Coverage:
    coverage = Coverage()
    if earned := _attempt(subject, coverage, "evaluations", lambda: subject.evaluate(subject.optimum.followed).answer):
        coverage.states = _compare(subject, earned, "the reported policy earns")
    return coverage


def no_policy_is_better(subject: Subject) -> Coverage:
    coverage = Coverage()
    for name, solve in _policies(subject) if subject.tensors.choices > subject.reference.acting.sum() else ():
        if rival := _attempt(subject, coverage, "policies", solve):
            coverage.states = max(coverage.states, _compare(subject, rival, f"{name} earns", may_be_worse=True))
    if not coverage.states and not coverage.skipped:
        coverage.skip("models with only one policy")
    return coverage


def second_method_agrees(subject: Subject) -> Coverage:
    coverage = Coverage()
    if subject.criterion.horizon is not None:
        coverage.states = _compare(subject, _induction(subject), "plain backward induction gives")
        return coverage
    if subject.has_real_horizon and (
        subject.program.splitting or subject.tensors.choices > subject.reference.acting.sum()
    ):
        coverage.skip("models whose rates or best actions may change over time")
        return coverage
    if subject.has_real_horizon:
        if other := _attempt(subject, coverage, "plain runs in real time", partial(_in_real_time, subject)):
            coverage.states = _compare(subject, other, "plain uniformisation gives")
        return coverage
    sweeps_are_quick = subject.criterion.discount <= 0.99
    for method in sorted(_METHODS, key=lambda method: sweeps_are_quick and method == "policy-iteration"):
        if method in subject.optimum.method.split(", "):
            continue
        solve = partial(_by_method, subject, method)
        if other := _attempt(subject, coverage, f"runs of {method}", solve):
            coverage.states = _compare(subject, other, f"{method} gives")
            break
    return coverage


def _attempt(subject: Subject, coverage: Coverage, what: str, solve: Callable[[], Answer]) -> Answer | None:
    """A rival may have no value, or one that is far harder to find than the optimum: it must not use all the time."""
    try:
        with Clock(subject.plan.budget * subject.effort.patience).watching():
            return solve()
    except OutOfTime:
        coverage.skip(f"{what} for which the time ran out")
    except MdpError as error:
        coverage.skip(f"{what} that gave no answer ({error.diagnostics[0].code})")
    return None


def _compare(subject: Subject, other: Answer, gives: str, may_be_worse: bool = False) -> int:
    own = subject.optimum.answer
    (low, high), (other_low, other_high) = widened(own.values, own.errors), widened(other.values, other.errors)
    above, below = other_low > high, other_high < low
    wrong = (above if subject.criterion.maximize else below) if may_be_worse else above | below
    if (index := first(wrong)) is not None:
        value, rivals = shown(own.values[index], own.errors[index]), shown(other.values[index], other.errors[index])
        step = None if subject.criterion.horizon is None else 0
        raise Failure(f"the reported value is {value}, but {gives} {rivals}", index, step)
    return int(np.sum(~np.isnan(own.values) & ~np.isnan(other.values)))


def _policies(subject: Subject) -> Iterator[tuple[str, Callable[[], Answer]]]:
    """Wholly random policies are rarely good, so some are drawn near the reported one."""
    reference, rng, answer = subject.reference, subject.rng(), subject.optimum.answer

    def solving(choices: Offsets) -> Callable[[], Answer]:
        return lambda: subject.evaluate(Stationary(taking(choices, subject.tensors.choices))).answer

    reported = np.maximum(answer.policy[reference.acting], reference.first)
    if not subject.has_real_horizon:
        yield "the policy that is greedy for these values", solving(reference.first_where(_greedy(subject)))
    for _ in range(subject.effort.draws):
        drawn = reference.first + rng.integers(reference.counts[reference.acting])
        changed = rng.random(len(drawn)) < max(0.05, 1 / len(drawn))
        yield "a drawn policy", solving(drawn)
        yield "a policy drawn near the reported one", solving(np.where(changed, drawn, reported))
    for name in subject.program.policies:
        yield f"the policy `{name}`", partial(_of_policy, subject, name)


def _of_policy(subject: Subject, name: str) -> Answer:
    return subject.under(name).answer


def _by_method(subject: Subject, method: Method) -> Answer:
    return subject.model.solve(tol=subject.plan.tol, method=method, engine="stored").answer


def _greedy(subject: Subject) -> Flags:
    answer, reference = subject.optimum.answer, subject.reference
    values, _ = worth(answer)
    by_choice, _ = reference.action_values(values, np.zeros(len(values)), subject.ended)
    if answer.bias is not None:
        by_choice -= subject.duration * np.repeat(answer.values, reference.counts)
    return by_choice == np.repeat(reference.best(by_choice), reference.counts)


def _induction(subject: Subject) -> Answer:
    """With a horizon the solver has one method, so the second is the plain one."""
    assert subject.tensors.final_value is not None
    values, errors = subject.tensors.final_value, np.zeros(subject.tensors.states)
    for _ in range(subject.criterion.horizon or 0):
        low, high = subject.backup(values, errors)
        values, errors = (low + high) / 2, (high - low) / 2
    return replace(subject.optimum.answer, values=values, errors=errors)


def _in_real_time(subject: Subject) -> Answer:
    values, error = transient_values(subject.tensors, subject.reference)
    return replace(subject.optimum.answer, values=values, errors=np.full(len(values), error))
