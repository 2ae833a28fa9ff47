"""Settles where episodes begin and how long they may run."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpspec.analysis.simulation.plan import Plan
from mdpspec.analysis.simulation.steppers import Stepper, steppers_of
from mdpspec.analysis.simulation.summary import Simulation
from mdpspec.analysis.simulation.walk import NEGLIGIBLE, Episodes, Paths, Walk
from mdpspec.results.built_model import BuiltModel, as_array
from mdpspec.results.result import Result
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.graph import Floats, Offsets

MOST_STEPS = 10_000  # of an episode, unless the user or a horizon says otherwise
AVERAGED_STEPS = 1_000


class _Origin(NamedTuple):
    words: str
    states: Offsets
    shares: Floats


def simulate(result: Result, plan: Plan) -> Simulation:
    model, steppers = result.model, steppers_of(result)
    if model.start and plan.is_from_the_start:
        origin = _Origin("the start", *model.start)
    else:
        origin = _even_draw(steppers[0][1], as_array(result.select(plan.at)))
    with model.locating():
        return Simulation(result, plan.seed, origin.words, plan.traced, *_walked(steppers, origin, plan))


@np.errstate(invalid="ignore")  # both infinities may be risked
def _walked(
    steppers: Sequence[tuple[float, Stepper]], origin: _Origin, plan: Plan
) -> tuple[int, float, Episodes, Paths]:
    """The limit on steps, the solved value, and what happened. Each episode follows one of the steppers, by chance."""
    rng, steps = np.random.default_rng(plan.seed), _steps_of(steppers[0][1].model, plan.steps)
    shares, kept = origin.shares / origin.shares.sum(), plan.episodes if plan.paths else plan.traced
    exact = sum(chance * float(shares @ stepper.values(origin.states, 0)) for chance, stepper in steppers)
    firsts = rng.choice(origin.states, plan.episodes, p=shares)
    ends = np.cumsum(rng.multinomial(plan.episodes, [chance for chance, _ in steppers])).tolist()
    walked, logs = [], []
    for (_, stepper), begin, end in zip(steppers, [0, *ends], ends, strict=False):
        done, log = Walk(stepper, firsts[begin:end], kept - begin).run(steps, rng)
        walked.append(done)
        logs.append(log._replace(episode=log.episode + begin))
    return steps, exact, Episodes._make(_joined(walked)), Paths._make(_joined(logs))


def _joined(parts: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)]


def _even_draw(stepper: Stepper, states: Offsets) -> _Origin:
    is_terminal = stepper.is_terminal(states, 0)
    states = states if is_terminal.all() else states[~is_terminal]
    words = "one state" if len(states) == 1 else f"an even draw among {len(states):,} states"
    return _Origin(words, states, np.full(len(states), 1 / len(states)))


def _steps_of(model: BuiltModel, asked: int | None) -> int:
    criterion = model.criterion
    if model.real_horizon is not None:
        if asked:
            raise wrong_call("bad-option", "episodes run until the horizon in real time, so `steps` cannot be set")
        return sys.maxsize - 1
    if model.horizon is not None:
        return min(asked or model.horizon, model.horizon)
    if asked:
        return asked
    if criterion.discount < 1 and not model.time:
        return min(MOST_STEPS, math.ceil(math.log(NEGLIGIBLE, max(criterion.discount, NEGLIGIBLE))))
    return AVERAGED_STEPS if criterion.kind == "average" else MOST_STEPS
