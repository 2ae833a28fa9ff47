"""Simulates a controller in a model with hidden variables, and records its observations and beliefs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpspec.analysis.beliefs import beliefs_after
from mdpspec.analysis.simulation.moves import ENDED, NO_EVENT, Lottery, Moves
from mdpspec.analysis.simulation.plan import Plan
from mdpspec.analysis.simulation.summary import Simulation, Step
from mdpspec.analysis.simulation.walk import Walk
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.hidden_result import HiddenResult
from mdpspec.support import refusals
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.csr import offsets_of
from mdpspec.tensors.graph import Flags, Floats, Offsets
from mdpspec.tensors.names import show_state

LIKELIEST = 2  # how many hidden states a printed belief names


@dataclass(frozen=True)
class BelievedStep(Step):
    """A `Step` in a model with hidden variables."""

    belief: dict[str, float]
    """The probability of each hidden state at the beginning of the step."""
    observed: dict[str, Any]
    """What is observed at the end of the step."""

    def beside(self) -> dict[str, str]:
        """Return the observation and the belief as extra columns of a printed trace, keyed by heading."""
        likeliest = sorted(self.belief.items(), key=lambda pair: -pair[1])[:LIKELIEST]
        parts = [f"{100 * chance:.3g}% {state}" for state, chance in likeliest]
        more = len(self.belief) - len(parts)
        return {
            "observes": show_state(self.observed),
            "belief before": "; ".join(parts + [f"{more:,} more"] * (more > 0)),
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class HiddenSimulation(Simulation):
    """A `Simulation` of a model with hidden variables. Each step of its `trace` is a `BelievedStep`."""

    result: HiddenResult
    draws: Offsets  # for each step of `paths`, the outcome of its draws, as an index into `Pomdp.path_edge`
    observations: Offsets  # for each step of `paths`, the index of its observation

    def _steps(self, rows: slice) -> list[Step]:
        views, pomdp, found = self.result.views, self.result.views.pomdp, list[Step]()
        belief = np.zeros(0)
        for step, row in zip(super()._steps(rows), range(rows.start, rows.stop), strict=True):
            view, edge = int(pomdp.paths.view[self.paths.state[row]]), int(pomdp.path_edge[self.draws[row]])
            belief = belief if found else pomdp.start_in(view)
            found.append(
                BelievedStep(
                    **vars(step), belief=views.belief(view, belief), observed=views.observations[self.observations[row]]
                )
            )
            if edge >= 0:
                offer = int(pomdp.steps.first_edge.searchsorted(edge, "right")) - 1
                belief = beliefs_after(pomdp, offer, belief / belief.sum())[edge]
        return found


def simulate_hidden(result: HiddenResult, plan: Plan, steps: int, rng: np.random.Generator) -> Simulation:
    if not plan.is_from_the_start:
        raise refusals.HIDDEN.of("`--at`")
    if result.model.has_grid and not plan.on_grid:
        raise wrong_call("not-with-hidden", "with a hidden state, episodes cannot leave the grid", "pass `--on-grid`")
    assert result.model.start
    stepper, (states, chances) = _Stepper(result), result.model.start
    firsts = np.where(result.chain.start_pairs >= 0, result.chain.start_pairs, stepper.pairs + states)
    kept = plan.episodes if plan.paths else plan.traced
    episodes, paths = Walk(stepper, rng.choice(firsts, plan.episodes, p=chances / chances.sum()), kept).run(steps, rng)
    draws, pomdp = paths.action, result.views.pomdp
    rows = stepper.first_draw.searchsorted(draws, "right") - 1
    choices = pomdp.row_choice[rows]
    return HiddenSimulation(
        result=result,
        seed=plan.seed,
        origin="the start",
        traced=plan.traced,
        steps=steps,
        exact=result.start,
        episodes=episodes._replace(last=np.where(episodes.last == ENDED, ENDED, stepper.states[episodes.last])),
        paths=paths._replace(
            state=stepper.states[paths.state],
            action=result.model.actions.of_choice[choices],
            event=np.full(len(draws), NO_EVENT),
        ),
        draws=draws,
        observations=pomdp.paths.observation[pomdp.paths.first_path[choices] + draws - stepper.first_draw[rows]].astype(
            np.int64
        ),
    )


class _Stepper:
    """Steps a controller through the model.

    A state is the number of a pair in the chain. The terminal states of the model are numbered after all the pairs. An
    action is the number of a path.
    """

    has_one_gain = True
    action_type: np.dtype = np.dtype(np.int64)

    def __init__(self, result: HiddenResult) -> None:
        self.model: BuiltModel = result.model
        self._result, self._chain, self._compiled = result, result.chain, result.model.compiled
        chain, paths = result.chain, result.views.pomdp.paths
        self.pairs = len(chain.states)
        self.states = np.concatenate([chain.states, np.arange(self._compiled.tensors.states)], dtype=np.int64)
        self.first_draw = offsets_of(np.diff(paths.first_path)[chain.pomdp.row_choice])
        self._moves = Lottery(chain.first_choice, chain.controller.weight[chain.moves])
        self._paths = Lottery(paths.first_path, paths.chance)

    def has_ended(self, states: Offsets) -> Flags:
        return states == ENDED

    def is_terminal(self, states: Offsets, step: int) -> Flags:
        return states >= self.pairs

    def is_goal(self, states: Offsets) -> Flags:
        goal = self._compiled.tensors.goal
        return np.zeros(len(states), bool) if goal is None else goal[self.states[states]]

    def move(self, states: Offsets, step: int, clocks: Floats, rng: np.random.Generator) -> tuple[Offsets, Moves]:
        chain, pomdp, paths, controller = (
            self._chain,
            self._chain.pomdp,
            self._chain.pomdp.paths,
            self._chain.controller,
        )
        taken = self._moves.draw(states, rng)
        moves, rows = chain.moves[taken], chain.rows[taken]
        drawn = self._paths.draw(pomdp.row_choice[rows].astype(np.int64), rng)
        draws = self.first_draw[rows] + drawn - paths.first_path[pomdp.row_choice[rows]]
        edges, targets = pomdp.path_edge[draws], paths.target[drawn].astype(np.int64)
        reached, goes_on = np.where(targets == self._compiled.tensors.states, ENDED, self.pairs + targets), edges >= 0
        children = (controller.first_child[moves] - pomdp.steps.first_edge[controller.offer[moves]] + edges)[goes_on]
        reached[goes_on] = chain.pairs_of(controller.child[children], targets[goes_on])
        return draws, Moves(
            reached, np.array([paths.reward[drawn], *(paths.paid[name][drawn] for name in self.model.measures)])
        )

    def closing(self, states: Offsets, step: int, has_run_out: Flags) -> Floats:
        measures = (self._compiled.measures[name].terminal_value for name in self.model.measures)
        return np.array([paid[self.states[states]] for paid in (self._compiled.tensors.terminal_value, *measures)])

    def values(self, states: Offsets, step: int) -> Floats:
        return self.model.criterion.sign * self._result.evaluation.values.values[states]

    def bias(self, states: Offsets) -> Floats:
        raise refusals.HIDDEN.of("an average")
