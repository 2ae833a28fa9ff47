"""Why one action is better than another in a state."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from mdpspec.ir.interpreter.interpreter import Interpreter, Outcome, State
from mdpspec.ir.time import FOR_EVER, event_term
from mdpspec.results.result import Result
from mdpspec.results.stored_model import StoredModel
from mdpspec.tensors.answer import Choices
from mdpspec.tensors.graph import Floats, Indices, Offsets
from mdpspec.tensors.successors import successors

LIKELIEST = 3
MOST_INTERPRETED = 30_000  # outcomes, of all of a state's actions together


@dataclass(frozen=True)
class Successor:
    state: dict[str, Any] | None  # `None` where the episode ends
    probability: float


@dataclass(frozen=True)
class Alternative:
    """An action that is taken once, after which the solution's policy is followed."""

    action: str | None  # `None` in a Markov chain
    # For an average, its bias, which is infinite where it changes the long-run mean. `None` under a horizon in real
    # time, where it would depend on the time that is left.
    value: float | None
    error: float
    loss: float | None  # against the state's best alternative
    reward: float  # expected, in the objective's noun
    best: bool
    taken: bool  # if the policy draws, whether this is its likeliest action
    chance: float  # with which the policy takes it
    outcomes: int | None  # `None` where no transitions are stored, and listing them would take too long
    likeliest: tuple[Successor, ...]
    duration: float  # expected
    events: dict[str, float]  # the chance that each ends the step


@dataclass(frozen=True)
class Explanation:
    state: dict[str, Any]
    step: int | None
    value: float
    error: float
    actions: tuple[Alternative, ...]  # in declared order; none in a terminal state


def explain(result: Result, state: int) -> Explanation:
    ids = np.array([state])
    choices = result.choices(ids)
    return Explanation(
        result.model.named(ids).state(0),
        None if result.model.horizon is None else result.step,
        float(result.values(ids)[0]),
        float(result.errors(ids)[0]),
        tuple(_alternatives(result, ids, choices)) if len(choices.action) else (),
    )


def _alternatives(result: Result, ids: Offsets, choices: Choices) -> Iterator[Alternative]:
    model, rewards = result.model, result.rewards(ids)
    has_values = model.real_horizon is None
    values, errors = result.q_values(ids) if has_values else np.zeros((2, len(rewards)))
    losses = _losses(values, model.criterion.maximize)
    if not result.is_given and not result.is_textbook:
        losses[choices.best] = 0.0
    steps = _steps(result, ids, choices.action, np.argsort(losses, kind="stable"))
    for place, action in enumerate(choices.action.tolist()):
        yield Alternative(
            model.actions.label(action) or None,
            float(values[place]) if has_values else None,
            float(errors[place]),
            float(losses[place]) if has_values else None,
            float(rewards[place]),
            bool(choices.best[place]),
            bool(place == choices.chosen[0]),
            float(place == choices.chosen[0] if choices.chances is None else choices.chances[place]),
            *steps[place],
        )


def _losses(values: Floats, maximize: bool) -> Floats:
    merits = values if maximize else -values
    top = np.fmax.reduce(merits)
    return np.subtract(top, merits, out=np.zeros(len(merits)), where=merits != top)


class _Step(NamedTuple):
    outcomes: int | None
    likeliest: tuple[Successor, ...]
    duration: float
    events: dict[str, float]


def _steps(result: Result, ids: Offsets, actions: Indices, order: Offsets) -> list[_Step]:
    """Stored rows are quickest to read, but with time they mix a discount into their probabilities."""
    model, durations = result.model, np.ones(len(actions))
    if isinstance(model, StoredModel):
        tensors = model.compiled.tensors
        choices = tensors.graph.first[ids[0]] + np.arange(len(actions))
        if not tensors.timing:
            return [_stored(model, choice) for choice in choices]
        durations = tensors.timing.duration[choices]
    return _interpreted(result, ids, actions, durations, order)


def _stored(model: StoredModel, choice: int) -> _Step:
    tensors = model.compiled.tensors
    nodes, mass = successors(tensors, choice)
    likeliest = [
        Successor(None if nodes[k] == tensors.states else model.states.state(nodes[k]), float(mass[k]))
        for k in _likeliest(mass)
    ]
    return _Step(len(nodes), tuple(likeliest), 1.0, {})


def _interpreted(result: Result, ids: Offsets, actions: Indices, durations: Floats, order: Offsets) -> list[_Step]:
    """Run the best actions first, for as long as their outcomes are few."""
    model = result.model
    program = model.time.paths if model.time else model.program
    assert program
    interpreter, named = Interpreter(program, model.limits), model.named(ids)
    state = named.table.scalars(0)[named.time_expanded :]
    steps, left = [_Step(None, (), duration, {}) for duration in durations.tolist()], MOST_INTERPRETED
    for place in order.tolist():
        action = model.actions.locate(int(actions[place]))
        outcomes = list(islice(interpreter.outcomes(state, action, result.step), left + 1))
        if (left := left - len(outcomes)) < 0:
            break
        steps[place] = _summed_up(outcomes, interpreter, model.events, steps[place].duration)
    return steps


def _summed_up(outcomes: list[Outcome], interpreter: Interpreter, names: tuple[str, ...], duration: float) -> _Step:
    reached: dict[State | None, float] = defaultdict(float)
    events: dict[str, float] = defaultdict(float)
    for outcome in outcomes:
        reached[outcome.state] += outcome.probability
        for name in names:
            if outcome.terms.get(event_term(name)):
                events[name] += outcome.probability
    states = sorted(reached, key=lambda state: (state is None, state or ()))
    mass = np.array([reached[state] for state in states])
    likeliest = [
        Successor(None if (state := states[k]) is None else interpreter.describe(state), float(mass[k]))
        for k in _likeliest(mass)
    ]
    never_ends = any(outcome.terms.get(FOR_EVER) for outcome in outcomes)
    return _Step(len(states), tuple(likeliest), math.inf if never_ends else duration, dict(events))


def _likeliest(mass: Floats) -> list[int]:
    return np.argsort(-mass.round(14), kind="stable")[:LIKELIEST].tolist()
