"""The mean of the worst share of totals: that of a given policy, and the best over all policies."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mdpspec.ir.counts import Count
from mdpspec.ir.totals import runs_end
from mdpspec.results.result import Risk
from mdpspec.results.risk.counted import Counted
from mdpspec.results.risk.outcomes import Outcomes, outcomes_of
from mdpspec.results.risk.survey import Survey, survey_of
from mdpspec.results.risk.thresholds import best_threshold
from mdpspec.results.stored_model import StoredModel
from mdpspec.solve import errors, solve
from mdpspec.solve.certificate.rounding import EPSILON, largest
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.shortfall import least_shortfall_then_best_mean
from mdpspec.tensors.answer import Answer, Options
from mdpspec.tensors.graph import Floats, Tensors
from mdpspec.tensors.policy import Policy, Ticket

_SUMMING = 1e-12  # the relative error of a sum of chances, within which it counts as the share


def least_risk(model: StoredModel, options: Options) -> tuple[Policy, Answer, Risk] | None:
    """Return the optimal policy, its means at step 0, and its figure. Return None if every policy's is infinite."""
    assert model.program and model.program.tally
    share, survey, own = _share_of(model), survey_of(model.program, model.limits), Counted.of(model)
    closer = _closer(options, model)
    if model.horizon is None and math.isinf(own.at_start(solve(model.compiled.tensors, closer))[0]):
        return None
    threshold = best_threshold(survey, own.count, _reached(own, survey), share, closer)
    # The model that keeps the total after `end` has the same choices, and only some more terminal states.
    counted = Counted.built(survey, own.count) if runs_end(model.program) else own
    shortfall, tensors = counted.shortfall(threshold.gain), counted.compiled.tensors
    found = least_shortfall_then_best_mean(shortfall, tensors, replace(closer, values_only=False, least_size=0.0))
    value, error = counted.at_start(found.shortfall)
    figure = threshold.gain - value / share
    error = max(threshold.unbeatable - figure, (error + _rounding(counted, value)) / share)
    kept, mean = ~counted.has_ended, found.mean
    mean = replace(mean, values=mean.values[kept], errors=mean.errors[kept], policy=mean.policy[kept])
    return found.policy, mean, _within_tolerance(model, options, figure, error, threshold.gain)


def risk_of(model: StoredModel, tickets: Sequence[Ticket], options: Options) -> Risk:
    """Work out the figure of a policy, or of a lottery among policies."""
    assert model.program
    share, survey = _share_of(model), survey_of(model.program, model.limits)
    outcomes, quantile = next(
        (each, found)
        for each in outcomes_of(model, survey, tickets)
        if (found := _quantile(each, survey, share)) is not None
    )
    counted, closer = outcomes.counted, _closer(options, model)
    if np.isinf(outcomes.totals).any():
        return Risk(-counted.sign * math.inf, 0.0, _as_decimal(counted.sign * quantile))

    def mean_of(tensors: Tensors) -> Floats:
        found = [counted.at_start(solve(tensors, closer, policy)) for _, policy in outcomes.tickets]
        return np.array([chance for chance, _ in outcomes.tickets]) @ found

    def chance_of(test: Callable[[Floats], np.ndarray]) -> Floats:
        return mean_of(counted.paying(test))

    value, error = mean_of(counted.shortfall(quantile))
    # The figure is concave in the threshold, and its slopes on either side show what another one could gain.
    rounding = _rounding(counted, value)
    below, below_error = chance_of(lambda gains: gains < quantile - rounding)
    up_to, up_to_error = chance_of(lambda gains: gains <= quantile + rounding)
    leftwards = max(below + below_error - share, 0.0) * (value + error) / share
    rightwards = max(share - up_to + up_to_error, 0.0) * ((counted.sign * counted.totals).max() - quantile)
    error = (error + 2 * rounding + max(leftwards, rightwards)) / share
    return _within_tolerance(model, options, quantile - value / share, error, quantile)


def _reached(own: Counted, survey: Survey) -> Count:
    """Return the totals that the steps reach from the start. No state holds that of a step that runs `end`."""
    count, of_step = own.count, survey.payoffs.of_step
    if survey.program.objective.horizon is None:
        return count
    low, high = (round(end / survey.unit) for end in (own.so_far.min(), own.so_far.max()))
    return Count(count.unit, max(low + of_step.low, count.low), min(high + of_step.high, count.high))


def _quantile(outcomes: Outcomes, survey: Survey, share: float) -> float | None:
    """Return the greatest gain within the worst share, or None if the count does not reach far enough to tell."""
    counted = outcomes.counted
    order = np.argsort(gains := counted.sign * outcomes.totals)
    gains, below = gains[order], np.cumsum(outcomes.chances[order])
    if len(gains) and gains[0] == -np.inf and below[gains == -np.inf][-1] >= share * (1 - _SUMMING):
        return -np.inf
    if not len(gains):
        return None
    quantile = gains[min(int(below.searchsorted(share * (1 - _SUMMING) - outcomes.uncounted)), len(gains) - 1)]
    best_uncounted = counted.count.ends(counted.sign)[0] * survey.unit + (counted.sign * survey.payoffs.finals).max()
    is_counted = not outcomes.uncounted or (quantile > best_uncounted and outcomes.uncounted < share / 2)
    return float(quantile) if is_counted else None


def _share_of(model: StoredModel) -> float:
    assert model.program and model.program.objective.cvar
    return model.program.objective.cvar


def _closer(options: Options, model: StoredModel) -> Options:
    """A shortfall needs more digits than the figure, which is a difference. One far below the share needs none."""
    tol = max(options.tol / 1000, min(options.tol / 4, 1e-11))
    least_size = _share_of(model) * _tolerance(model, tol).floor
    return Options(tol, limits=model.limits, values_only=True, least_size=least_size)


def _tolerance(model: StoredModel, tol: float) -> Tolerance:
    """Its floor is the largest reward as it is drawn, since the expected rewards of a fair gamble are all 0."""
    assert model.program and model.program.tally and model.program.tally.payoffs
    of_step, finals = model.program.tally.payoffs.of_step, model.program.tally.payoffs.finals
    return Tolerance(tol, min(1.0, max(largest(finals), max(-of_step.low, of_step.high) * float(of_step.unit))))


def _rounding(counted: Counted, shortfall: float) -> float:
    return 8 * EPSILON * (largest(counted.totals) + largest(counted.so_far) + shortfall)


def _within_tolerance(model: StoredModel, options: Options, figure: float, error: float, threshold: float) -> Risk:
    """Turn the gains back into the objective's noun, or fail if the figure is not known closely enough."""
    assert model.start
    sign = Counted.of(model).sign
    if not _tolerance(model, options.tol).is_met(np.array([figure]), np.array([error])):
        raise errors.tolerance_missed(int(model.start[0][0]), sign * figure, error, options.tol)
    return Risk(float(sign * figure) + 0.0, float(error), _as_decimal(sign * threshold))


def _as_decimal(total: float) -> float:
    """Drop the last digits of a total, which only the rounding of its sum has set."""
    return float(f"{total:.14g}") + 0.0
