"""Draws one step of many episodes: where each goes, what it is paid and how long it takes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from mdpspec.ir.time import elapse, event_term, final_term, rate_term
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.stored_model import StoredModel
from mdpspec.tensors.game import Game
from mdpspec.tensors.graph import Flags, Floats, Offsets
from mdpspec.tensors.policy import expected_shocks

ENDED = -1  # the state after `end`
NO_EVENT = -1


class Moves(NamedTuple):
    """An amount has a row for the objective's reward, in its noun, and then one for each named term."""

    reached: np.ndarray  # in the stepper's own form of a state
    paid: Floats  # (amounts, episodes); with time, discounted to the beginning of the step
    length: Floats | float = 1.0  # `inf` where no event can ever occur
    event: Offsets | None = None  # with events, a place in `Time.events` or `NO_EVENT`
    is_late: Flags | None = None  # with a real horizon, whether that came first
    rates: Floats | None = None  # like `paid`; where some step never ends, what accrues in each unit of time


Sample = Callable[[Offsets, Offsets, "np.random.Generator"], Moves]  # from states and choices, before any time passes
Mover = Callable[[Offsets, Offsets, Floats, "np.random.Generator"], Moves]  # from states, choices and clocks


class Lottery:
    """Draws one entry from each of some groups. Group `g` has the entries `first[g]:first[g + 1]`."""

    def __init__(self, first: np.ndarray, shares: Floats) -> None:
        self._entries = np.flatnonzero(shares)
        self._first = self._entries.searchsorted(first)
        self._is_certain = np.diff(self._first).max(initial=0) <= 1
        self._before = np.append(0.0, np.cumsum(shares[self._entries]))

    def draw(self, groups: Offsets, rng: np.random.Generator) -> Offsets:
        low = self._first[groups]
        if self._is_certain:
            return self._entries[low]
        found = self._before.searchsorted(self._before[low] + rng.random(len(groups)), "right") - 1
        return self._entries[np.minimum(found, self._first[groups + 1] - 1)]


def sampler_of(model: StoredModel) -> Sample:
    program = model.time.paths if model.time else model.program
    if program is None:
        return _from_arrays(model)
    from mdpspec.builder import StepSampler

    sampler = StepSampler(program, model.compiled, program.terms if model.time else program.measures)
    paths_of = _drawing_paths(model.compiled.game)

    def sample(states: Offsets, choices: Offsets, rng: np.random.Generator) -> Moves:
        reached, reward, amounts = sampler.step(states, choices, rng, paths_of(choices, rng))
        return Moves(reached, np.vstack([reward, amounts]))

    return sample


def whole_steps(model: StoredModel, sample: Sample) -> Mover:
    def move(states: Offsets, choices: Offsets, clocks: Floats, rng: np.random.Generator) -> Moves:
        return with_time_passed(model, states, sample(states, choices, rng), time_left(model, clocks), rng)

    return move


def time_left(model: BuiltModel, clocks: Floats) -> Floats | float:
    return math.inf if model.real_horizon is None else model.real_horizon - clocks


def with_shocks(model: BuiltModel, moves: Moves, weights: Floats, taken: Offsets) -> Moves:
    """Under `logit`, add to each reward the mean shock of the choice that was taken."""
    if (criterion := model.criterion).logit:
        moves.paid[0] += criterion.sign * expected_shocks(weights[taken], criterion.logit)
    return moves


def _drawing_paths(game: Game | None) -> Callable[[Offsets, np.random.Generator], Iterable[np.ndarray]]:
    """Return a function that settles the draws of some choices, up to nature's last, by the chances that it picked."""
    if game is None or (nature := game.nature) is None or game.chances is None:
        return lambda choices, rng: ()
    lottery = Lottery(nature.first_path, nature.path_chances(game.chances))
    return lambda choices, rng: nature.outcomes[:, lottery.draw(choices, rng)].astype(np.int64)


def _from_arrays(model: StoredModel) -> Sample:
    """Arrays are flat, with no bases, and know only the expected reward of a choice."""
    tensors, graph = model.compiled.tensors, model.compiled.tensors.graph
    lottery = Lottery(graph.row_start, graph.probability)
    amounts = np.vstack([tensors.reward, *(model.compiled.measures[name].reward for name in model.measures)])

    def move(_: Offsets, choices: Offsets, rng: np.random.Generator) -> Moves:
        reached = graph.column[lottery.draw(graph.row[choices].astype(np.int64), rng)]
        return Moves(np.where(reached == tensors.states, ENDED, reached), amounts[:, choices])

    return move


def with_time_passed(
    model: BuiltModel, states: np.ndarray, sampled: Moves, left: Floats | float, rng: np.random.Generator
) -> Moves:
    """Draw how long steps of `Time.paths` last, if the model has time. `ir.time` says what their hidden terms hold."""
    time = model.time
    if time is None:
        return sampled
    assert time.paths
    sign = -1.0 if model.noun == "cost" else 1.0  # between the objective's noun and a reward
    reward, *columns = sampled.paid
    drawn, nothing = dict(zip(time.paths.terms, columns, strict=True)), np.zeros(len(states))
    elapsed = elapse(time.paths, sign * reward, drawn, rng, left)
    paid = np.array([elapsed.reward, *(elapsed.terms[name] for name in model.measures)])
    is_late, event = elapsed.duration > left, np.full(len(states), NO_EVENT)
    for place, name in enumerate(time.events):
        event[(drawn.get(event_term(name), nothing) > 0) & ~is_late] = place
    if is_late.any() and not model.is_split:
        finals = np.array([drawn.get(final_term(name), nothing) for name in (None, *model.measures)])
        paid += is_late * time.discount**left * finals
    paid[0] *= sign
    length, rates = np.minimum(elapsed.duration, left), None
    if np.isinf(length).any():
        rates = np.array([drawn.get(rate_term(name), nothing) for name in (None, *model.measures)])
        rates[0] *= sign
    return Moves(np.where(is_late, states, sampled.reached), paid, length, event, is_late, rates)
