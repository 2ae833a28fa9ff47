"""Steps a policy through exact states, so that no value is split between grid points."""

from __future__ import annotations

import numpy as np

from mdpspec.analysis.off_grid.exact_result import ExactResult
from mdpspec.analysis.simulation.moves import ENDED, Lottery, Moves, time_left, with_shocks, with_time_passed
from mdpspec.analysis.simulation.walk import Episodes, Paths
from mdpspec.builder.exact.actions import action_width, table_of_words
from mdpspec.ir.time import final_term
from mdpspec.results.state_names import StateNames
from mdpspec.tensors.graph import Flags, Floats
from mdpspec.tensors.packing import Keys


class ExactStepper:
    """A stepper over exact states.

    A state is a record of its key and of whether the episode has ended. An action is a record of the integer words that
    encode it.
    """

    def __init__(self, exact: ExactResult) -> None:
        self._exact, self._dynamics = exact, exact.dynamics
        self.model, self.has_one_gain = exact.model, exact.result.has_one_gain
        self.action_type = np.dtype([("words", np.int64, (action_width(exact.dynamics.program),))])
        if exact.reads_grid:
            exact.grid.keep_every_step()

    def has_ended(self, states: np.ndarray) -> Flags:
        return states["has_ended"].copy()

    def is_terminal(self, states: np.ndarray, step: int) -> Flags:
        return self._exact.is_terminal(states["key"], step)

    def is_goal(self, states: np.ndarray) -> Flags:
        return self._dynamics.stops(states["key"]).goal

    def move(self, states: np.ndarray, step: int, clocks: Floats, rng: np.random.Generator) -> tuple[np.ndarray, Moves]:
        keys, actions = states["key"], np.zeros(len(states), self.action_type)
        chances = np.ones(len(states))
        for page in self._exact.result.pages(range(len(keys))):
            rows = slice(page[0], page[-1] + 1)
            decided = self._exact.decide(keys[rows], step)
            taken = Lottery(decided.first, decided.chances).draw(np.arange(len(page)), rng)
            actions["words"][rows] = decided.actions[taken]
            chances[rows] = decided.chances[taken]
        reached, has_ended, paid = self._dynamics.step(keys, actions["words"], rng)
        moves = with_time_passed(
            self.model, states, Moves(states_of(reached, has_ended), paid), time_left(self.model, clocks), rng
        )
        return actions, with_shocks(self.model, moves, chances, np.arange(len(states)))

    def closing(self, states: np.ndarray, step: int, has_run_out: Flags) -> Floats:
        stops, paid = self._dynamics.stops(states["key"]), []
        for name in (None, *self.model.measures):
            # Under a horizon in real time, the step that reached the horizon may have paid `final` already.
            is_due = name in stops.final_value and final_term(name) not in self._dynamics.program.terms
            at_rest = stops.terminal_value[name]
            paid.append(np.where(has_run_out, stops.final_value[name], at_rest) if is_due else at_rest)
        return np.array(paid)

    def values(self, states: np.ndarray, step: int) -> Floats:
        return self._exact.values(states["key"], step).values

    def bias(self, states: np.ndarray) -> Floats:
        return self._exact.worths(states["key"], 0).values

    def numbered(self, episodes: Episodes, paths: Paths) -> tuple[Episodes, Paths, StateNames]:
        """Replace a walk's states and actions by numbers, and also return the table that names those numbers."""
        actions, numbers = table_of_words(self._dynamics.program, paths.action["words"])
        keys, steps = np.vstack([paths.state["key"], episodes.last["key"]]), len(paths.state)
        last = np.where(episodes.last["has_ended"], ENDED, steps + np.arange(len(episodes.last)))
        names = StateNames(self._dynamics.table(keys), actions, self._dynamics.program.time_expanded)
        return episodes._replace(last=last), paths._replace(state=np.arange(steps), action=numbers), names


def states_of(keys: Keys, has_ended: Flags | bool = False) -> np.ndarray:
    states = np.zeros(len(keys), [("key", np.uint64, keys.shape[1:]), ("has_ended", np.bool_)])
    states["key"], states["has_ended"] = keys, has_ended
    return states
