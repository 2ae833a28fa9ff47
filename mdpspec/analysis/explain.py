"""Why one action is better than another in a state."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdpspec.ir.interpreter.interpreter import Interpreter, Outcome, State
from mdpspec.ir.program import Program
from mdpspec.ir.time import FOR_EVER, event_term
from mdpspec.limits import Limits
from mdpspec.results.games import player_of
from mdpspec.results.result import Result
from mdpspec.results.state_names import StateNames
from mdpspec.results.stored_model import StoredModel
from mdpspec.tensors.answer import Bounded, Choices
from mdpspec.tensors.graph import Floats, Indices, Offsets
from mdpspec.tensors.packing import Keys
from mdpspec.tensors.successors import successors
from mdpspec.tensors.tables import ActionTable

if TYPE_CHECKING:
    from mdpspec.analysis.off_grid.exact_result import ExactResult

# How many successors are listed. More are listed where nature picks the probabilities, since the spec does not show
# what it picked.
LIKELIEST, LIKELIEST_OF_NATURE = 3, 8
MOST_INTERPRETED = 30_000  # the most outcomes that are interpreted, over all of a state's actions together


@dataclass(frozen=True)
class Successor:
    """A state that an action may lead to."""

    state: dict[str, Any] | None
    """The values of the state's variables, or `None` if the episode ends instead."""
    probability: float
    """The probability that the action leads there."""


@dataclass(frozen=True)
class Alternative:
    """What happens if an action is taken once, and the solution's policy is followed afterwards."""

    action: str | None
    """The action's label, or `None` in a Markov chain."""
    value: float | None
    """The action's Q-value.

    Under an average it is a bias, which is infinite if the action changes the long-run mean. It is `None` if it is
    unknown, as under a horizon in real time, where it would depend on the time that is left.
    """
    error: float
    """The error bound of `value`."""
    loss: float | None
    """How much worse `value` is than that of the state's best action, or `None` if that is unknown."""
    reward: float
    """The expected reward of this one step, or its expected cost if the objective is a cost."""
    best: bool
    """Whether the action is among the best. Under a given policy, whether the policy may take it."""
    taken: bool
    """Whether the policy takes this action. If the policy is random, whether this is its likeliest action."""
    chance: float
    """The probability that the policy takes this action."""
    outcomes: int | None
    """The number of distinct successors.

    It is `None` if no transitions are stored, and listing them would take too long.
    """
    likeliest: tuple[Successor, ...]
    """The few likeliest successors, in order of falling probability."""
    duration: float
    """The expected duration of the step. It is 1 unless the model is in continuous time."""
    events: dict[str, float]
    """For each event, the probability that it ends the step."""


@dataclass(frozen=True)
class Explanation:
    """A comparison of the actions that are available in one state."""

    state: dict[str, Any]
    """The values of the state's variables."""
    step: int | None
    """The step that is explained, or `None` if the model has no horizon in steps."""
    value: float
    """The value of the state."""
    error: float
    """The error bound of `value`."""
    actions: tuple[Alternative, ...]
    """An `Alternative` for each available action. A terminal state has none."""
    player: str | None = None
    """Who picks the action, if the model has an opponent."""


def explain(result: Result, state: int) -> Explanation:
    ids = np.array([state])
    choices = result.choices(ids)
    return Explanation(
        result.model.named(ids).state(0),
        None if result.model.horizon is None else result.step,
        float(result.values(ids)[0]),
        float(result.errors(ids)[0]),
        tuple(_on_grid(result, ids, choices)) if len(choices.action) else (),
        player_of(result, ids) if result.model.has_opponent else None,
    )


def explain_off_grid(exact: ExactResult, keys: Keys, step: int) -> Explanation:
    """Explain one exact state. Its actions are listed from the best to the worst."""
    model, program = exact.model, exact.dynamics.program
    (value,), (error,) = exact.values(keys, step)
    alternatives: list[Alternative] = []
    table = exact.dynamics.table(keys)
    if not exact.is_terminal(keys, step)[0]:
        actions, choices = exact.choices(keys, step)
        (*_, means, _), q = exact.q_values(keys, step)
        assert means
        values = Bounded(q, np.full(len(q), exact.worths(keys, step).errors[0]))
        durations = means.duration if model.time else np.ones(len(q))
        names = StateNames(table, actions, program.time_expanded)
        steps = partial(_interpreted, program, model.limits, names, step, choices.action, durations)
        alternatives += _alternatives(
            exact.result,
            actions,
            choices,
            values,
            means.reward,
            steps,
            _Mover(model.criterion.maximize, exact.result.is_given),
        )
    state = dict(list(table.state(0).items())[program.time_expanded :])
    ranked = sorted(alternatives, key=lambda action: (np.nan_to_num(action.loss or 0.0, nan=np.inf), not action.taken))
    return Explanation(state, None if model.horizon is None else step, float(value), float(error), tuple(ranked))


def _on_grid(result: Result, ids: Offsets, choices: Choices) -> Iterator[Alternative]:
    rewards = result.rewards(ids)
    values = result.q_values(ids) if not result.model.has_deadline else Bounded(*np.zeros((2, len(rewards))))
    steps = partial(_steps, result, ids, choices.action)
    is_opponent = result.game is not None and bool(result.game.opponent[ids[0]])
    mover = _Mover(result.model.criterion.maximize != is_opponent, bool(result.is_fixed(ids)[0]))
    return _alternatives(result, result.model.actions, choices, values, rewards, steps, mover)


class _Mover(NamedTuple):
    maximizes: bool
    is_fixed: bool  # whether it follows a given policy


def _alternatives(
    result: Result,
    actions: ActionTable,
    choices: Choices,
    q_values: Bounded,
    rewards: Floats,
    steps_in_order: Callable[[Offsets], list[_Step]],
    mover: _Mover,
) -> Iterator[Alternative]:
    has_values, (values, errors) = not result.model.has_deadline, q_values
    losses = _losses(values, mover.maximizes)
    if not mover.is_fixed and not result.is_textbook:
        losses[choices.best] = 0.0
    steps, chances = steps_in_order(np.argsort(losses, kind="stable")), choices.weights
    for place, action in enumerate(choices.action.tolist()):
        is_known = has_values and not np.isnan(values[place])  # A partial policy may have no value after it.
        yield Alternative(
            actions.label(action) or None,
            float(values[place]) if is_known else None,
            float(errors[place]),
            float(losses[place]) if is_known else None,
            float(rewards[place]),
            bool(choices.best[place]),
            bool(place == choices.chosen[0]),
            float(chances[place]),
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
    """Describe the step of each action.

    Stored rows are quickest to read, but in continuous time their probabilities include a discount, so the interpreter
    is used there.
    """
    model, durations = result.model, np.ones(len(actions))
    if isinstance(model, StoredModel):
        tensors = model.compiled.tensors
        choices = tensors.graph.first[ids[0]] + np.arange(len(actions))
        if not tensors.timing:
            return [_stored(model, choice) for choice in choices]
        durations = tensors.timing.duration[choices]
    assert model.program
    return _interpreted(model.program, model.limits, model.named(ids), result.step, actions, durations, order)


def _stored(model: StoredModel, choice: int) -> _Step:
    tensors = model.compiled.tensors
    nodes, mass = successors(tensors, choice)
    is_picked = model.compiled.game is not None and model.compiled.game.nature is not None
    likeliest = [
        Successor(None if nodes[k] == tensors.states else model.states.state(nodes[k]), float(mass[k]))
        for k in _likeliest(mass, LIKELIEST_OF_NATURE if is_picked else LIKELIEST)
    ]
    return _Step(len(nodes), tuple(likeliest), 1.0, {})


def _interpreted(
    program: Program, limits: Limits, named: StateNames, step: int, actions: Indices, durations: Floats, order: Offsets
) -> list[_Step]:
    """Interpret the actions of the one state in `named`, best first, until their outcomes exceed `MOST_INTERPRETED`."""
    time = program.time
    interpreter, events = (
        Interpreter(time.paths if time and time.paths else program, limits),
        time.events if time else (),
    )
    state = named.table.scalars(0)[named.time_expanded :]
    steps, left = [_Step(None, (), duration, {}) for duration in durations.tolist()], MOST_INTERPRETED
    for place in order.tolist():
        action = named.actions.locate(int(actions[place]))
        outcomes = list(islice(interpreter.outcomes(state, action, step), left + 1))
        if (left := left - len(outcomes)) < 0:
            break
        steps[place] = _summed_up(outcomes, interpreter, events, steps[place].duration)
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


def _likeliest(mass: Floats, most: int = LIKELIEST) -> list[int]:
    return np.argsort(-mass.round(14), kind="stable")[:most].tolist()
