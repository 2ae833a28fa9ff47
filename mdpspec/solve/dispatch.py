"""The table of solvers. Whatever one of them answers is held to the tolerance here."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpspec.solve import errors
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.objectives import (
    average_reward,
    finite_horizon,
    reachability,
    synchronous,
    total_reward,
    transient,
)
from mdpspec.solve.request import Request
from mdpspec.support import progress
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Tensors


class Solver(NamedTuple):
    name: str
    refusal: Callable[[Tensors, Request], str | None]  # why it does not take a model
    solve: Callable[[Tensors, Request], Answer | None]  # None if it gives up, which leaves the model to the next


SOLVERS = (
    Solver("uniformisation", transient.refusal, transient.solve_transient),
    Solver("backward induction", finite_horizon.refusal, finite_horizon.solve_horizon),
    Solver("synchronous backups", synchronous.refusal, synchronous.solve_synchronously),
    Solver("total reward by SCCs", total_reward.refusal, total_reward.solve_total),
    Solver("reachability by SCCs", reachability.refusal, reachability.solve_reachability),
    Solver("average reward by end components", average_reward.refusal, average_reward.solve_average),
)


def solve_and_prove(tensors: Tensors, request: Request) -> Answer:
    refuse_timeless_loops(tensors, request)
    for solver in SOLVERS:
        has_given_up = solver.name in request.memo.given_up
        if reason := "it gave up on this model before" if has_given_up else solver.refusal(tensors, request):
            progress.logger.debug("not %s: %s", solver.name, reason)
            continue
        with progress.timed("%s", solver.name):
            answer = solver.solve(tensors, request)
        if answer:
            return within_tolerance(tensors, answer, request.tolerance)
        progress.logger.info("%s gave up, or did not suit the model", solver.name)
        request.memo.given_up.add(solver.name)
    raise AssertionError(f"no solver takes {tensors.criterion}")


def refuse_timeless_loops(tensors: Tensors, request: Request) -> None:
    """Neither a discount nor an average says what they are worth."""
    timing = tensors.timing
    if timing is None or not (timing.discount < 1 or tensors.criterion.kind == "average") or timing.duration.all():
        return
    analysis = request.memo.analysis_of(tensors.graph)
    is_timeless = np.pad(timing.duration, (0, analysis.choices - tensors.choices)) == 0
    if (mecs := request.mecs(analysis, is_timeless)).size:
        choice = int(np.argmax(mecs.inside))
        raise errors.timeless_loop(int(analysis.owner[choice]), choice)


def within_tolerance(tensors: Tensors, answer: Answer, tolerance: Tolerance) -> Answer:
    if tensors.criterion.horizon is not None and np.isinf(answer.values).any():
        raise errors.overflow(int(np.argmax(np.isinf(answer.values))))
    if not tolerance.is_met(answer.values, answer.errors):
        state = int(np.argmax(tolerance.excess(answer.values, answer.errors)))
        raise errors.tolerance_missed(state, answer.values[state], answer.errors[state], tolerance.relative)
    return answer
