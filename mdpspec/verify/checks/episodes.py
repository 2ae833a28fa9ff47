"""Checks a value that depends on the clock against episodes, which draw every event and its time."""

from __future__ import annotations

import math

import numpy as np

from mdpspec.analysis.simulation.plan import Plan
from mdpspec.analysis.simulation.run import simulate
from mdpspec.ir.time import event_term
from mdpspec.verify.findings import Coverage, Failure
from mdpspec.verify.subject import Subject, shown

EPISODES = 400
STEPS = 50  # without a horizon; an episode that is cut off is credited with the value of its last state
MOST_EVENTS = 2_000  # that the busiest state may expect in an episode
SURPRISE = 20  # A false alarm has a chance of about `exp(-SURPRISE)`.


def episodes_agree(subject: Subject) -> Coverage:
    coverage, model = Coverage(), subject.optimum.model
    if not _has_few_events(subject):
        coverage.skip("models whose episodes have too many events")
        return coverage
    steps = STEPS if model.real_horizon is None else None
    found = simulate(subject.optimum, Plan(EPISODES, steps, subject.plan.seed, None, 0, False, True))
    returns = found.episodes.corrected
    if found.exact is None or not (math.isfinite(found.exact) and np.isfinite(returns).all()) or not np.ptp(returns):
        coverage.skip("models whose returns are infinite, or all alike")
        return coverage
    # This is Bernstein's inequality. A rare outcome that was never drawn may be as far off as any value is.
    values = subject.optimum.answer.values
    reach = max(np.ptp(returns), np.abs(values).max(where=np.isfinite(values), initial=0.0))
    allowed = returns.std() * math.sqrt(2 * SURPRISE / EPISODES) + SURPRISE * reach / EPISODES
    if abs(found.mean - found.exact) > allowed:
        raise Failure(f"the value is {shown(found.exact)}, but {EPISODES} episodes have the mean {shown(found.mean)}")
    coverage.states = len(np.unique(found.episodes.last))
    return coverage


def _has_few_events(subject: Subject) -> bool:
    model, measures = subject.optimum.model, subject.compiled.measures
    waits = subject.duration > 0
    counts = sum((measures[event_term(name)].reward[waits] for name in model.events), np.zeros(np.count_nonzero(waits)))
    span = model.real_horizon or STEPS * float(subject.duration.max(initial=0.0))
    return bool((counts / subject.duration[waits]).max(initial=0.0) * span <= MOST_EVENTS)
