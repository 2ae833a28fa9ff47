"""The distribution of an episode's total under a policy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from mdpspec.ir.totals import runs_end
from mdpspec.limits import Limits
from mdpspec.results.risk.counted import Counted
from mdpspec.results.risk.survey import Survey
from mdpspec.results.stored_model import StoredModel
from mdpspec.solve import distributions, visit_counts
from mdpspec.solve.tuning import TUNED
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.policy import Policy, Ticket

TAIL = 1e-15  # the chance at which an endless tail is cut
FIRST_STEPS = 16  # Under `until`, the first count reaches as far as this many of the dearest steps.
_FACTORING = replace(TUNED, small_nodes=np.inf)  # Factors keep the digits of the tail, and sweeps would not.


@dataclass(frozen=True, eq=False)
class Outcomes:
    counted: Counted
    tickets: list[Ticket]  # the policy, on that model
    totals: Floats  # A total may be listed more than once. It is infinite where the goal is missed.
    chances: Floats
    uncounted: float  # Under `until`, this is the chance of arriving after the count has stopped.


def outcomes_of(model: StoredModel, survey: Survey, tickets: Sequence[Ticket]) -> Iterator[Outcomes]:
    """Yield the outcomes. Under `until`, go on yielding them with a count that reaches twice as far each time."""
    assert model.program
    if model.program.tally and not runs_end(model.program):
        counted = Counted.of(model)
    elif model.horizon is not None:
        counted = Counted.built(survey, survey.over_the_horizon())
    else:
        counted = Counted.built(survey, survey.up_to(FIRST_STEPS * survey.payoffs.of_step.size * survey.unit))
    while True:
        own = [Ticket(chance, counted.following(model, policy)) for chance, policy in tickets]
        stopped = np.sum([chance * _stopping(counted, policy, model.limits) for chance, policy in own], axis=0)
        yield _outcomes(counted, own, stopped)
        counted = Counted.built(survey, survey.up_to(2 * counted.count.size * survey.unit))


def chance_of_the_cap(model: StoredModel, tickets: Sequence[Ticket]) -> float:
    """Under `until` and `cvar`, bound the chance that an episode takes a decision with `so_far` at its cap."""
    assert model.start
    at_cap = (np.abs(model.so_far) == np.abs(model.so_far).max()) & (model.so_far != 0) & ~model.states.terminal
    counts = (
        visit_counts(model.compiled.tensors, each.policy.at(), model.start, model.limits, _FACTORING)
        for each in tickets
    )
    return sum(float((visits.passing + visits.recurring)[at_cap].sum()) for visits in counts)


def _stopping(counted: Counted, policy: Policy, limits: Limits) -> Floats:
    """Return the chance of stopping in each state, and then that of never stopping."""
    tensors, start = counted.compiled.tensors, counted.compiled.start
    assert start
    if (horizon := tensors.criterion.horizon) is None:
        visits = visit_counts(tensors, policy.at(), start, limits, _FACTORING)
        stopped = np.where(tensors.is_terminal, visits.passing, 0.0)
        return np.append(stopped, max(1 - stopped.sum(), np.finfo(float).tiny) if visits.recurring.any() else 0.0)
    stopped = np.zeros(tensors.states)
    for step, entered in enumerate(islice(distributions(tensors, policy, start), horizon + 1)):
        stopped += entered if step == horizon else entered * tensors.is_terminal
    return np.append(stopped, 0.0)


def _outcomes(counted: Counted, tickets: list[Ticket], stopped: Floats) -> Outcomes:
    tensors, count = counted.compiled.tensors, counted.count
    totals, is_uncounted = np.append(counted.totals, tensors.criterion.missed), np.zeros(len(stopped), np.bool_)
    if tensors.goal is not None:
        totals[:-1][~tensors.goal] = tensors.criterion.missed
        is_uncounted[:-1] = (
            tensors.goal & (counted.so_far != 0) & (np.abs(counted.so_far) > (count.size - 1.5) * float(count.unit))
        )
    listed = (stopped > 0) & ~is_uncounted
    return Outcomes(counted, tickets, totals[listed], stopped[listed], float(stopped[is_uncounted].sum()))
