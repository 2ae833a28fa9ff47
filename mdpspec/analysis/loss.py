"""What a policy loses against the optimum."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpspec.results.stored_result import StoredResult
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Floats


@dataclass(frozen=True, eq=False)
class Loss:
    """How much worse a policy is than the optimal one. A difference within the error bounds counts as 0.

    Under `subject to` or `cvar`, the optimum is defined only from the start. A policy that breaks a condition may beat
    it.
    """

    optimum: StoredResult
    """The optimal result that the policy is compared with."""
    values: Floats
    """The loss in each state, in the order of the solution's `values`. It is NaN where the optimum is unknown."""
    largest: float
    """The largest loss in any state."""
    state: dict[str, Any] | None
    """The first state with the largest loss. It is `None` if nothing is lost, or if only the start has an optimum."""
    start: float | None
    """The loss from the start, or `None` if the model has no start."""
    error: float
    """The error bound of each loss, which is the sum of the two solutions' bounds."""


def loss_of(result: StoredResult) -> Loss:
    optimum = StoredResult.optimal(result.model, result.plain_options)
    error = sum(math.inf if bound is None else bound for bound in (result.error_bound, optimum.error_bound))
    if optimum.is_optimal_only_at_start and result.start is not None and optimum.start is not None:
        gap = 0.0 if optimum.start == result.start else result.model.criterion.sign * (optimum.start - result.start)
        gap = 0.0 if abs(gap) <= error else gap
        return Loss(optimum, np.full(len(result.known), np.nan), max(gap, 0.0), None, gap, error)
    states = result.model.states
    values = losses(result, optimum)[result.known]
    worst = int(np.argmax(np.nan_to_num(values, nan=-1.0, posinf=np.inf)))
    largest = float(np.nan_to_num(values[worst], posinf=np.inf))
    start = None if result.start is None else states.mean_at_start(losses(result.at_step(0), optimum.at_step(0)))
    return Loss(optimum, values, largest, states.state(result.known[worst]) if largest else None, start, error)


def losses(result: StoredResult, optimum: StoredResult) -> Floats:
    """Return the loss in each compiled state. The loss of a lottery is the mean over its tickets."""
    return np.sum([chance * _gaps(each.answer, optimum.answer) for chance, each in result.mixture], axis=0)


def _gaps(own: Answer, best: Answer) -> Floats:
    gaps = np.abs(np.subtract(best.values, own.values, out=np.zeros(len(own.values)), where=best.values != own.values))
    return np.where(gaps <= own.errors + best.errors, 0.0, gaps)
