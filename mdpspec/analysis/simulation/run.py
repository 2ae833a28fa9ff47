"""Runs a simulation, after deciding where its episodes begin and how long they may run."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from mdpspec.analysis.off_grid.states import off_grid_states
from mdpspec.analysis.simulation.plan import Plan
from mdpspec.analysis.simulation.steppers import Stepper, steppers_of
from mdpspec.analysis.simulation.summary import Simulation
from mdpspec.analysis.simulation.walk import NEGLIGIBLE, Episodes, Paths, Walk
from mdpspec.diagnostics import noting
from mdpspec.results.built_model import BuiltModel, as_array
from mdpspec.results.result import Result
from mdpspec.results.state_names import Pattern, patterns
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.graph import Floats

if TYPE_CHECKING:
    from mdpspec.results.hidden_result import HiddenResult

MOST_STEPS = 10_000  # the most steps of an episode, unless the user or a horizon says otherwise
AVERAGED_STEPS = 1_000

Steppers = Sequence[tuple[float, Stepper]]  # each with the chance that an episode follows it


class _Origin(NamedTuple):
    words: str
    states: np.ndarray
    shares: Floats

    def drawn(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(self.states, count, p=self.shares / self.shares.sum())

    @np.errstate(invalid="ignore")  # a mean of inf and -inf is NaN
    def value(self, steppers: Steppers) -> float:
        shares = self.shares / self.shares.sum()
        return sum(chance * float(shares @ stepper.values(self.states, 0)) for chance, stepper in steppers)


def simulate(result: Result, plan: Plan) -> Simulation:
    result = result.at_step(0) if result.options.time else result
    model, rng = result.model, np.random.default_rng(plan.seed)
    steps = _steps_of(model, plan.steps)
    with model.locating():
        if model.program and model.program.hidden:
            from mdpspec.analysis.simulation.hidden import simulate_hidden

            return simulate_hidden(cast("HiddenResult", result), plan, steps, rng)
        if model.has_grid and not plan.on_grid:
            with noting("episodes leave the grid; `--on-grid` keeps them on it"):
                return _off_grid(result, plan, steps, rng)
        steppers = steppers_of(result)
        if model.start and plan.is_from_the_start:
            origin = _Origin("the start", *model.start)
        else:
            origin = _even_draw(steppers[0][1], as_array(result.select(plan.at)))
        walked = _walked(steppers, origin.drawn(plan.episodes, rng), plan, steps, rng)
        return Simulation(result, plan.seed, origin.words, plan.traced, steps, origin.value(steppers), *walked)


def _off_grid(result: Result, plan: Plan, steps: int, rng: np.random.Generator) -> Simulation:
    from mdpspec.analysis.off_grid.exact_result import ExactResult
    from mdpspec.analysis.simulation.exact_stepper import ExactStepper, states_of

    whole = ExactResult(result)
    steppers = [(chance, ExactStepper(ExactResult(each, whole.dynamics))) for chance, each in result.mixture]
    if result.start is not None and plan.is_from_the_start:
        words, value, firsts = "the start", result.start, states_of(whole.dynamics.starts(plan.episodes, rng))
    else:
        keys = [whole.keys(_columns_at(result, pattern), 0) for pattern in [*patterns(plan.at)] or [{}]]
        origin = _even_draw(steppers[0][1], states_of(np.unique(np.vstack(keys), axis=0)))
        words, value, firsts = origin.words, origin.value(steppers), origin.drawn(plan.episodes, rng)
    episodes, paths, names = steppers[0][1].numbered(*_walked(steppers, firsts, plan, steps, rng))
    return Simulation(result, plan.seed, words, plan.traced, steps, None, episodes, paths, value, names)


def _columns_at(result: Result, pattern: Pattern) -> list[np.ndarray]:
    """Return the values of the states that match, whether those lie on the grid or not."""
    if (columns := off_grid_states(result.model, pattern)) is not None:
        return columns
    states = result.model.named(result.select([pattern]))
    return [states.column(place) for place in range(len(states.names))]


@np.errstate(invalid="ignore")  # a sum of inf and -inf is NaN
def _walked(
    steppers: Steppers, firsts: np.ndarray, plan: Plan, steps: int, rng: np.random.Generator
) -> tuple[Episodes, Paths]:
    """Run an episode from each of the states `firsts`. Each episode follows one stepper, which is drawn at random."""
    kept = plan.episodes if plan.paths else plan.traced
    ends = np.cumsum(rng.multinomial(plan.episodes, [chance for chance, _ in steppers])).tolist()
    walked, logs = [], []
    for (_, stepper), begin, end in zip(steppers, [0, *ends], ends, strict=False):
        done, log = Walk(stepper, firsts[begin:end], kept - begin).run(steps, rng)
        walked.append(done)
        logs.append(log._replace(episode=log.episode + begin))
    return Episodes._make(_joined(walked)), Paths._make(_joined(logs))


def _joined(parts: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)]


def _even_draw(stepper: Stepper, states: np.ndarray) -> _Origin:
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
