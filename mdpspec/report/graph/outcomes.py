"""Lists what can follow a choice, each outcome with its own probability and reward.

Stored transitions keep only the mean reward of a choice, so the outcomes come from running the spec's interpreter.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

import numpy as np

from mdpspec.ir.interpreter.interpreter import Interpreter, State
from mdpspec.ir.time import event_term, rate_term
from mdpspec.results.stored_model import StoredModel
from mdpspec.tensors.successors import successors

END = -1  # It stands for the end of the episode among the next states.
MOST_INTERPRETED = 20_000  # The limit on the ways in which the draws of one choice can fall.


class Outcome(NamedTuple):
    state: int
    probability: float
    reward: float | None  # It is positive for a cost under `minimize cost`, and None if only the mean is known.
    event: str = ""  # In continuous time, the event that ends the step.


class Step(NamedTuple):
    outcomes: list[Outcome]
    mean_reward: float | None = None  # It is given only where some outcome has no reward of its own.
    rate: float = 0.0  # In continuous time, the mean reward that accrues in each unit of time.


def step_of(model: StoredModel, state: int, choice: int, step: int) -> Step:
    """List the outcomes of a choice. Those with the same next state, reward and event are merged."""
    interpreted = _interpreted(model, state, choice, step) if model.program else None
    if interpreted and not (model.compiled.game and model.compiled.game.nature):
        return interpreted
    # With intervals, only the stored transitions have the probabilities that nature picked.
    rewards = defaultdict(list)
    for outcome in interpreted.outcomes if interpreted else ():
        rewards[outcome.state].append(outcome.reward)
    tensors, outcomes = model.compiled.tensors, []
    for node, probability in zip(*successors(tensors, choice), strict=True):
        target = END if node == tensors.states else int(node)
        if probability > 0:
            outcomes.append(
                Outcome(target, float(probability), rewards[target][0] if len(rewards[target]) == 1 else None)
            )
    is_known = all(outcome.reward is not None for outcome in outcomes)
    return Step(outcomes, None if is_known else float(tensors.reward[choice]))


def _interpreted(model: StoredModel, state: int, choice: int, step: int) -> Step | None:
    """Run one choice in the interpreter. Return None if its draws can fall in too many ways."""
    assert model.program
    time, states = model.time, model.states
    interpreter = Interpreter(time.paths if time and time.paths else model.program, model.limits)
    scalars = states.table.scalars(state)[states.time_expanded :]
    action = model.actions.locate(int(model.actions.of_choice[choice]))
    ways = list(islice(interpreter.outcomes(scalars, action, step), MOST_INTERPRETED + 1))
    if len(ways) > MOST_INTERPRETED:
        return None
    sign = -1.0 if model.noun == "cost" else 1.0
    merged: dict[tuple[State | None, float, str], float] = defaultdict(float)
    for way in ways:
        event = next((name for name in model.events if way.terms.get(event_term(name))), "")
        reward = float(f"{sign * way.reward:.12g}") + 0.0  # Rewards that differ only by rounding are one outcome.
        merged[way.state, 0.0 if model.criterion.is_chance else reward, event] += way.probability
    outcomes = [
        Outcome(_index_of(model, reached, step + 1), probability, reward, event)
        for (reached, reward, event), probability in merged.items()
        if probability > 0
    ]
    return Step(outcomes, rate=sign * sum(way.probability * way.terms.get(rate_term(None), 0.0) for way in ways))


def _index_of(model: StoredModel, state: State | None, step: int) -> int:
    return END if state is None else int(model.find([np.array([scalar]) for scalar in state], step).max(initial=0))
