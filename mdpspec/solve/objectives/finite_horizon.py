"""Backward induction, on one copy of the tensors and two vectors of values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from math import ceil, isqrt, log
from typing import cast

import numpy as np

from mdpspec.limits import Limits
from mdpspec.solve.algorithms.backward_induction import advance
from mdpspec.solve.certificate.induction import (
    NO_FLAGS,
    ErrorTrackingBackup,
    Stage,
    errors_after_plain_steps,
    shock_allowance,
    truncation_error,
)
from mdpspec.solve.certificate.rounding import EPSILON, UNDERFLOW, largest
from mdpspec.solve.reductions.induced_chain import as_followed
from mdpspec.solve.request import Request
from mdpspec.support import progress
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Criterion, Flags, Floats, Indices, Tensors
from mdpspec.tensors.partition import work_of
from mdpspec.tensors.segments import first_flagged

METHOD = "backward-induction"
KEPT_POLICY_ENTRIES = 20_000_000  # a schedule with more entries than this recomputes policies from checkpoints
SHORT = 2_000  # with up to this many steps, the overhead of one call for each is negligible


def refusal(tensors: Tensors, request: Request) -> str | None:
    return "it needs a horizon" if tensors.criterion.horizon is None else None


def solve_horizon(tensors: Tensors, request: Request) -> Answer:
    induction = BackwardInduction(tensors)
    steps = induction.horizon - request.step
    if steps == 0:
        return induction.report(induction.last_stage(), 0)
    if request.weights_at:
        return next(answers(tensors, request.weights_at, request.step, request.limits))
    made = 0
    answer = induction.report(induction.last_stage(), 0)
    is_explored = tensors.unexplored is None or not tensors.unexplored.any()
    most_paid = max(map(largest, tensors.payments)) + shock_allowance(tensors) if is_explored else np.inf
    while made < (needed := steps_that_matter(tensors.criterion, steps, most_paid, answer.values if made else None)):
        made = needed
        answer = _after_steps(induction, tensors, request, made)
    if made == steps:
        return answer
    lost = truncation_error(tensors.criterion, most_paid, made)
    return replace(answer, errors=answer.errors + ~tensors.is_terminal * lost)


def _after_steps(induction: BackwardInduction, tensors: Tensors, request: Request, made: int) -> Answer:
    require_reasonable(made, work_of(tensors.graph, 0, tensors.nodes), request.limits)

    tuning = request.tuning
    work = made * work_of(tensors.graph, 0, tensors.nodes)
    if made > max(2, tuning.tracked_steps) and (made > SHORT or work > tuning.tracked_work):
        with progress.timed("%d plain steps of backward induction", made):
            answer = induction.answer(induction.plain_steps(made - 1, request), made)[0]
        if request.tolerance.sharp.is_met(answer.values, answer.errors):
            return answer
    with progress.timed("%d steps of backward induction that track errors", made):
        return induction.answer(induction.tracked_steps(induction.last_stage(), made - 1), made)[0]


def answers(
    tensors: Tensors, weights_at: Callable[[int], Floats] | None, latest: int, limits: Limits
) -> Iterator[Answer]:
    """Yield the answer at each step from `latest` back to the first."""
    induction = BackwardInduction(tensors)
    horizon = induction.horizon
    require_reasonable(horizon, work_of(tensors.graph, 0, tensors.nodes), limits)
    stage = induction.last_stage()
    for step in reversed(range(horizon)):
        steps = horizon - step
        progress.report(f"solving: step {steps:,} of {horizon:,}")
        if weights_at is None:
            answer, stage = induction.answer(stage, steps)
        else:
            weights = weights_at(step)
            stage = induction.follow(stage, weights)
        if step <= latest:
            yield answer if weights_at is None else as_followed(tensors, weights, induction.report(stage, steps))


def schedule(tensors: Tensors, made: int) -> Callable[[int], Indices]:
    """Return a function from a step to its optimal policy.

    A step with more than `made` steps left gets the policy for `made` steps left.
    """
    first = tensors.graph.first[: tensors.states]

    def ranks(answer: Answer) -> np.ndarray:
        """Number each state's choice among that state's choices, from 1, in the smallest integer type that fits."""
        rank = np.where(answer.policy < 0, 0, answer.policy - first + 1)
        return rank.astype(np.min_scalar_type(rank.max(initial=0)))

    ranks_at = _by_step(tensors, made, ranks, tensors.states)
    return lambda step: np.where((rank := ranks_at(step)) > 0, first + rank - 1, -1)


def logit_schedule(tensors: Tensors, made: int) -> Callable[[int], Floats]:
    """Under `logit`, return the chance of each choice at each step. `made` is as for `schedule`."""
    return _by_step(tensors, made, lambda answer: cast(Floats, answer.weights), 8 * tensors.choices)


def _by_step(
    tensors: Tensors, made: int, part_of: Callable[[Answer], np.ndarray], size: int
) -> Callable[[int], np.ndarray]:
    """Return a function from a step to some part of its answer, which takes `size` bytes.

    The values are kept at evenly spaced steps, and the answers between two of those are computed on demand.
    """
    induction = BackwardInduction(tensors)
    span = max(isqrt(made), KEPT_POLICY_ENTRIES // max(1, size), 1)
    checkpoints = [induction.last_stage()]

    @lru_cache(maxsize=1)
    def parts_after(checkpoint: int) -> list[np.ndarray]:
        while len(checkpoints) <= checkpoint:
            checkpoints.append(induction.tracked_steps(checkpoints[-1], span))
        stage = checkpoints[checkpoint]
        parts = []
        for _ in range(min(span, made - checkpoint * span)):
            answer, stage = induction.answer(stage, 0)
            parts.append(part_of(answer))
        return parts

    def part_at(step: int) -> np.ndarray:
        checkpoint, within = divmod(min(induction.horizon - step, made) - 1, span)
        return parts_after(checkpoint)[within]

    return part_at


def steps_that_matter(criterion: Criterion, steps: int, most_paid: float, values: Floats | None) -> int:
    """Return how many of the `steps` can change a value by more than its rounding. Only a discount makes it fewer.

    A small value needs more steps than a large one, so ask again with the `values` that the first answer gave.
    """
    if not (0 < criterion.discount < 1 and 0 < most_paid < np.inf):
        return steps
    least = most_paid if values is None else np.abs(values).min(where=np.abs(values) > 0, initial=most_paid)
    allowed = max(EPSILON * least, UNDERFLOW)
    needed = (log(allowed) - log(truncation_error(criterion, most_paid, 0))) / log(criterion.discount)
    # Powers of 2 keep the number of attempts small where values shrink as the steps grow.
    return min(steps, ceil(needed) if values is None or least > most_paid * EPSILON else 2 ** ceil(log(needed, 2)))


def require_reasonable(steps: int, work_of_step: float, limits: Limits) -> None:
    hint = "add a `discount`, or ask for the `average`"
    if steps > limits.horizon:
        raise limits.refusal("horizon", f"the horizon needs {steps:,} steps", hint=hint)
    if (work := steps * work_of_step) > limits.work:
        raise limits.refusal("work", f"the horizon's {steps:,} steps read about {work:,.0f} transitions", hint=hint)


class BackwardInduction:
    def __init__(self, tensors: Tensors, opponent: Flags = NO_FLAGS) -> None:
        assert tensors.criterion.horizon is not None
        self.horizon = tensors.criterion.horizon
        self._tensors = tensors
        self._backup = ErrorTrackingBackup(tensors, opponent)
        self._is_terminal = tensors.is_terminal
        self._held = tensors.criterion.sign * tensors.terminal_value  # the values of the states without choices
        if tensors.unexplored is not None:
            self._held[tensors.unexplored] = np.nan

    def last_stage(self) -> Stage:
        tensors = self._tensors
        final = tensors.terminal_value if tensors.final_value is None else tensors.final_value
        return Stage(tensors.criterion.sign * final, np.zeros(tensors.states))

    def tracked_steps(self, stage: Stage, steps: int) -> Stage:
        for done in range(steps):
            progress.report(f"solving: step {done:,} of {steps:,}")
            stage, _ = self._step(stage)
        return stage

    def plain_steps(self, steps: int, request: Request) -> Stage:
        """Make untracked backups from the last stage, and bound their rounding afterwards."""
        first, _ = self._step(self.last_stage())
        values, peak = advance(self._tensors, first.values, steps - 1, request.tuning)
        errors = errors_after_plain_steps(self._tensors, first, steps - 1, values, peak)
        errors[self._is_terminal] = 0.0
        return self._settled(Stage(values, errors))

    def follow(self, stage: Stage, weights: Floats) -> Stage:
        """Return the stage one step earlier under a given policy."""
        return self._settled(self._backup.following(stage, weights))

    def answer(self, stage: Stage, steps: int) -> tuple[Answer, Stage]:
        """Return the answer and the stage one step before `stage`."""
        best = np.zeros(self._tensors.choices, np.bool_)
        earlier, weights = self._step(stage, best)
        return replace(self.report(earlier, steps, best), weights=weights), earlier

    def report(self, stage: Stage, steps: int, best: Flags | None = None) -> Answer:
        """Turn a stage into an answer, with values as the objective writes them. Without `best`, it has no policy."""
        tensors = self._tensors
        shown = np.array(stage.values)
        shown *= tensors.criterion.sign
        shown += 0.0  # adding 0 turns -0 into 0
        if tensors.criterion.is_chance:
            np.clip(shown, 0.0, 1.0, out=shown)
        best = np.zeros(tensors.choices, np.bool_) if best is None else best
        return Answer(shown, stage.errors, first_flagged(tensors.graph, best, tensors.states), best, METHOD, steps)

    def _step(self, stage: Stage, best: Flags = NO_FLAGS) -> tuple[Stage, Floats | None]:
        """Return the optimal stage one step earlier and, under `logit`, the chance of each choice."""
        if not self._tensors.criterion.logit:
            return self._settled(self._backup.optimal(stage, best)), None
        earlier, weights = self._backup.soft(stage, best)
        return self._settled(earlier), weights

    def _settled(self, stage: Stage) -> Stage:
        """Fills in the states without choices, and marks what is unknown."""
        np.copyto(stage.values, self._held, where=self._is_terminal)
        stage.errors[np.isnan(stage.values)] = np.inf
        return stage
