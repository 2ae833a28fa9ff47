"""A policy and its model as a walk sees them, for each engine."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from mdpspec.analysis.simulation.moves import ENDED, Lottery, Mover, Moves, sampler_of, whole_steps, with_shocks
from mdpspec.analysis.simulation.waits import through_waits
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.generated_result import GeneratedResult
from mdpspec.results.result import Result
from mdpspec.results.stored_result import StoredResult, as_stored
from mdpspec.tensors.compiled import Measure
from mdpspec.tensors.csr import offsets_of
from mdpspec.tensors.graph import Flags, Floats, Indices, Offsets, Tensors
from mdpspec.tensors.policy import ByTime
from mdpspec.tensors.successors import spans


class Stepper(Protocol):
    """States and actions are arrays with an item for each episode. Only `has_ended` is given what follows `end`."""

    model: BuiltModel  # for its criterion and its names
    has_one_gain: bool
    action_type: np.dtype

    def has_ended(self, states: np.ndarray) -> Flags: ...

    def is_terminal(self, states: np.ndarray, step: int) -> Flags: ...

    def is_goal(self, states: np.ndarray) -> Flags: ...

    def move(self, states: np.ndarray, step: int, clocks: Floats, rng: np.random.Generator) -> tuple[np.ndarray, Moves]:
        """The action that the policy takes in each state, and what comes of it."""

    def closing(self, states: np.ndarray, step: int, has_run_out: Flags) -> Floats:
        """(amounts, states); what is paid as an episode stops: in a terminal state, or at the horizon."""

    def values(self, states: np.ndarray, step: int) -> Floats: ...

    def bias(self, states: np.ndarray) -> Floats: ...


class _ByNumbers:
    """A stepper that knows a state by its id, and an action by its number."""

    action_type: np.dtype = np.dtype(np.int32)

    def has_ended(self, states: Offsets) -> Flags:
        return states == ENDED


def steppers_of(result: Result) -> list[tuple[float, Stepper]]:
    """Return one for each policy that may be drawn before the first step, with its chance."""
    if isinstance(result, GeneratedResult):
        return [(1.0, GeneratedStepper(result))]
    model = as_stored(result).model
    mover = (through_waits if model.is_split else whole_steps)(model, sampler_of(model))
    return [(chance, StoredStepper(policy, mover)) for chance, policy in as_stored(result).mixture]


class StoredStepper(_ByNumbers):
    def __init__(self, result: StoredResult, mover: Mover) -> None:
        self._result, self._mover, self._compiled = result, mover, result.model.compiled
        self.model: BuiltModel = result.model
        self.has_one_gain = result.has_one_gain
        self._policy: tuple[Floats, Lottery] | None = None

    def is_terminal(self, states: Offsets, step: int) -> Flags:
        return self._result.model.states.terminal[states]

    def is_goal(self, states: Offsets) -> Flags:
        goal = self._compiled.tensors.goal
        return np.zeros(len(states), bool) if goal is None else goal[states]

    def move(self, states: Offsets, step: int, clocks: Floats, rng: np.random.Generator) -> tuple[Indices, Moves]:
        choices = self._lottery(step).draw(states, rng)
        if self._result.has_switches and isinstance(policy := self._result.followed, ByTime):
            first = self._compiled.tensors.graph.first
            listed = spans(first[states], counts := first[states + 1] - first[states])
            lottery = Lottery(offsets_of(counts), policy.of(listed, np.repeat(clocks, counts)))
            choices = listed[lottery.draw(np.arange(len(states)), rng)]
        moves = self._mover(states, choices, clocks, rng)
        assert self._policy
        return self._compiled.actions.of_choice[choices], with_shocks(self.model, moves, self._policy[0], choices)

    def closing(self, states: Offsets, step: int, has_run_out: Flags) -> Floats:
        payers: list[Tensors | Measure] = [self._compiled.measures[name] for name in self.model.measures]
        return np.array([_closing(paying, states, has_run_out) for paying in [self._compiled.tensors, *payers]])

    def values(self, states: Offsets, step: int) -> Floats:
        return (self._result if self.model.horizon is None else self._result.at_step(step)).answer.values[states]

    def bias(self, states: Offsets) -> Floats:
        assert self._result.answer.bias is not None
        return self._result.answer.bias[states]

    def _lottery(self, step: int) -> Lottery:
        tensors, weights = self._compiled.tensors, self._result.followed.at(step)
        if self._policy is None or self._policy[0] is not weights:
            self._policy = weights, Lottery(tensors.graph.first[: tensors.states + 1], weights)
        return self._policy[1]


def _closing(paying: Tensors | Measure, states: Offsets, has_run_out: Flags) -> Floats:
    is_paid_already = paying.timing and paying.timing.final is not None  # by the step that met the horizon
    if paying.final_value is None or is_paid_already:
        return paying.terminal_value[states]
    return np.where(has_run_out, paying.final_value[states], paying.terminal_value[states])


class GeneratedStepper(_ByNumbers):
    has_one_gain = True

    def __init__(self, result: GeneratedResult) -> None:
        from mdpspec.builder import KeySampler

        self._result, self._generated = result, result.model.generated
        self.model: BuiltModel = result.model
        assert self.model.program
        self._sampler = KeySampler(self.model.program, result.model.compiled.actions, self.model.measures)
        self._policy: tuple[int, Indices] | None = None

    def is_terminal(self, states: Offsets, step: int) -> Flags:
        return np.zeros(len(states), bool) if step == self.model.horizon else self._actions(states, step) < 0

    def is_goal(self, states: Offsets) -> Flags:
        if self.model.criterion.kind != "probability":
            return np.zeros(len(states), bool)
        return self._generated.bellman.final_values()[self._indices(states)] != 0

    def move(self, states: Offsets, step: int, clocks: Floats, rng: np.random.Generator) -> tuple[Indices, Moves]:
        actions = self._actions(states, step)
        keys, ended, reward, amounts = self._sampler.step(states.view(np.uint64)[:, None], actions, rng, step)
        return actions, Moves(np.where(ended, ENDED, keys[:, 0].view(np.int64)), np.vstack([reward, amounts]))

    def closing(self, states: Offsets, step: int, has_run_out: Flags) -> Floats:
        stops = has_run_out | self.is_terminal(states, step)
        if not stops.any():
            return np.zeros((1 + len(self.model.measures), len(states)))
        terms = [self._stopped(name, step)[self._indices(states)] for name in self.model.measures]
        return np.where(stops, [self.values(states, step), *terms], 0.0)

    def values(self, states: Offsets, step: int) -> Floats:
        return self._result.answer.values(self._indices(states), step)

    def bias(self, states: Offsets) -> Floats:
        found = self._result.answer.bias(self._indices(states))
        assert found
        return found.values

    def _indices(self, states: Offsets) -> Offsets:
        return self._generated.box.indices_of(states)

    def _actions(self, states: Offsets, step: int) -> Indices:
        return self._policy_at(step)[self._indices(states)]

    def _policy_at(self, step: int) -> Indices:
        step = 0 if self.model.horizon is None else step
        if self._policy is None or self._policy[0] != step:
            self._policy = step, self._result.answer.policy(step)
        return self._policy[1]

    def _stopped(self, term: str, step: int) -> Floats:
        """A vector that holds a term's amount in the states where an episode stops at this step."""
        bellman = self._generated.bellman
        if self.model.horizon in (None, step):
            return bellman.final_values(term)
        paid = np.zeros(self._generated.box.size)
        bellman.follow(np.zeros(len(paid)), paid, self._policy_at(step), term, step)
        return paid
