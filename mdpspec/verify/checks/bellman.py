"""Checks of the answer against Bellman's equation, and of the backup itself."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.analysis.queries import Stage
from mdpspec.solve import action_values
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Criterion, Floats
from mdpspec.verify.findings import Coverage, Failure
from mdpspec.verify.reference_backup import widened
from mdpspec.verify.subject import Subject, first, shown, taking


def residual_is_within_bound(subject: Subject) -> Coverage:
    """Check the Bellman residual.

    The true values are a fixed point, so correct bounds must overlap their own backup.
    """
    coverage, failure = Coverage(), None
    if subject.has_real_horizon:
        coverage.skip("models with a horizon in real time, which has no last step to back up from")
        return coverage
    for stage in subject.stages(subject.optimum):
        try:
            known = (_average if subject.criterion.kind == "average" else _total)(subject, stage)
        except Failure as found:
            failure = found  # Steps come from last to first, so this keeps the earliest failure.
            continue
        coverage.states += known
        coverage.skip("states whose backup is unknown", subject.tensors.states - known)
    if failure:
        raise failure
    return coverage


def _total(subject: Subject, stage: Stage) -> int:
    low, high = subject.backup(stage.following.values, stage.following.errors, subject.weights_at(stage.step))
    if (
        subject.optimum.risk
    ):  # Its choice is unknown wherever any action's shortfall is, even one that it does not take.
        low = np.where(np.isnan(stage.answer.values), np.nan, low)
    return _overlap("the value", stage.answer.values, stage.answer.errors, low, high, stage.step)


def _average(subject: Subject, stage: Stage) -> int:
    """Check the optimality equations of an average.

    The gain is the best mean of the next gains. The bias is the reward, less the step's gain, plus the next bias.
    """
    answer, reference = stage.answer, subject.reference
    weights = subject.weights_at(None)
    gains = reference.ends(answer.values, answer.errors)
    if (endless := subject.tensors.endless) is not None:  # a wait that never ends has its rate as its gain
        rate, slack = endless[0] - endless[1], reference.rounding * endless.sum(axis=0)
        gains = gains[0] + rate - slack, gains[1] + rate + slack
    low, high = (np.where(reference.acting, reference.taken(end, weights), 0.0) for end in gains)
    known = _overlap("the gain", answer.values, answer.errors, low, high)
    assert answer.bias is not None and answer.bias_errors is not None

    # Where no action changes the gain, all actions compete on bias. Elsewhere the bounds cannot tell which ones
    # compete.
    all_compete = np.ptp(answer.values) == 0 and ((answer.values[0] == 0 and endless is None) or not _may_end(subject))
    if weights is None and not all_compete:
        weights = taking(answer.policy[answer.policy >= 0], subject.tensors.choices)
    least, most = reference.action_values(answer.bias, answer.bias_errors)
    gains = widened(answer.values, answer.errors, reference.rounding)
    lowest_gain, highest_gain = (subject.duration * np.repeat(end, reference.counts) for end in gains)
    ends = least - highest_gain, most - lowest_gain
    low, high = (reference.taken(end, weights) for end in ends)
    _overlap("the bias", answer.bias, answer.bias_errors + reference.rounding * np.abs(answer.bias), low, high)
    return known


def _may_end(subject: Subject) -> bool:
    return bool(subject.reference.means(np.zeros(subject.tensors.states), ended=1.0).any())


def _overlap(what: str, values: Floats, errors: Floats, low: Floats, high: Floats, step: int | None = None) -> int:
    """Fail unless each value's interval overlaps `low..high`. Return the number of states that could be checked."""
    least, most = widened(values, errors)
    known = ~np.isnan(low) & ~np.isnan(high)
    if (index := first(known & ~((least <= high) & (low <= most)))) is not None:
        message = f"{what} is {shown(values[index], errors[index])}, but its backup lies"
        raise Failure(f"{message} between {shown(low[index])} and {shown(high[index])}", index, step)
    return int(known.sum())


def backup_is_lawful(subject: Subject) -> Coverage:
    """Check that the solver's backup matches the reference, is monotone, and contracts by the discount."""
    tensors, rng, discount = subject.tensors, subject.rng(), subject.criterion.discount
    scale = max(float(np.abs(tensors.reward).max(initial=0.0)), 1.0)
    slack = 8 * scale * subject.reference.rounding
    for _ in range(subject.effort.draws):
        values = rng.uniform(-scale, scale, tensors.states)
        before = _solvers_backup(subject, values)
        for rise in (np.full(tensors.states, scale), scale * (rng.random(tensors.states) < 0.5)):
            change = _solvers_backup(subject, values + rise) - before
            _refuse(subject, change < -slack, "falls by {} when next values rise", -change)
            _refuse(subject, change > discount * scale + slack, "moves by {} times a change", change / scale)
        gap = np.abs(before - (tensors.reward + discount * subject.reference.means(values)))
        _refuse(subject, ~(gap <= slack), "differs by {} from the reference backup", gap)
    return Coverage(int(subject.reference.acting.sum()))


def _solvers_backup(subject: Subject, values: Floats) -> Floats:
    criterion = Criterion("total", subject.criterion.maximize, subject.criterion.discount)
    tensors = replace(subject.tensors, criterion=criterion, goal=None, final_value=None, unexplored=None, timing=None)
    tensors = replace(tensors, endless=None)
    nothing = np.full(len(values), -1), np.zeros(tensors.choices, bool)
    return action_values(tensors, Answer(values, np.zeros(len(values)), *nothing, "drawn", 0))[0]


def _refuse(subject: Subject, wrong: np.ndarray, fault: str, amounts: Floats) -> None:
    if (choice := first(wrong)) is not None:
        message = f"on drawn values, the backup of {subject.label(choice)} {fault.format(shown(amounts[choice]))}"
        raise Failure(message, subject.owner(choice))
