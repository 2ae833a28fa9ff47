"""Backward induction against an opponent. A model with intervals is time-expanded, and so never comes here."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mdpspec.solve.certificate.induction import Stage
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.dispatch import within_tolerance
from mdpspec.solve.objectives.finite_horizon import BackwardInduction, require_reasonable
from mdpspec.solve.reductions.induced_chain import as_followed
from mdpspec.support import progress
from mdpspec.tensors.answer import Answer, Options
from mdpspec.tensors.game import Game
from mdpspec.tensors.graph import Indices, Tensors
from mdpspec.tensors.partition import work_of
from mdpspec.tensors.policy import certain


def game_stages(tensors: Tensors, game: Game, options: Options, latest: int | None = None) -> Iterator[Answer]:
    """Yield the answer at each step from `latest`, which by default is the last, back to the first."""
    tensors = tensors.without_ignored_rewards()
    induction, tolerance = BackwardInduction(tensors, game.opponent), Tolerance.of(tensors, options.tol)
    horizon, stage = induction.horizon, induction.last_stage()
    require_reasonable(horizon, work_of(tensors.graph, 0, tensors.nodes), options.limits)
    if latest == horizon:
        yield induction.report(stage, 0)
    for step in reversed(range(horizon)):
        is_wanted = latest is None or step <= latest
        with np.errstate(all="ignore"):
            if not (is_wanted or game.fixed_policies):
                stage = induction.tracked_steps(stage, 1)
                progress.report(f"solving: step {horizon - step:,} of {horizon:,}")
                continue
            answer, stage = _answer(induction, tensors, game, stage, step)
            answer = within_tolerance(tensors, answer, tolerance) if is_wanted else answer
        if is_wanted:
            yield answer


def game_schedule(tensors: Tensors, game: Game, options: Options) -> Callable[[int], Indices]:
    """Return a function from a step to its choices. They are stored as ranks within each state, to save memory."""
    first = tensors.graph.first[: tensors.states]
    ranks = (
        np.where(answer.policy < 0, 0, answer.policy - first + 1) for answer in game_stages(tensors, game, options)
    )
    kept = [rank.astype(np.min_scalar_type(rank.max(initial=0))) for rank in ranks][::-1]
    return lambda step: np.where(kept[step] > 0, first + kept[step] - 1, -1)


def _answer(
    induction: BackwardInduction, tensors: Tensors, game: Game, later: Stage, step: int
) -> tuple[Answer, Stage]:
    left = induction.horizon - step
    free, stage = induction.answer(later, left)
    if not game.fixed_policies:
        return free, stage
    weights = game.with_fixed_weights(tensors, certain(free.policy, tensors.choices), step)
    stage = Stage(
        *(np.where(game.is_fixed, *pair) for pair in zip(induction.follow(later, weights), stage, strict=True))
    )
    answer = as_followed(tensors, weights, induction.report(stage, left))
    return replace(answer, best=game.with_fixed_weights(tensors, free.best.astype(float), step) > 0), stage
