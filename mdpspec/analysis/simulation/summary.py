"""What simulated episodes show: the mean with its interval, the spread, and a few episodes step by step."""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from mdpspec.analysis.simulation.moves import ENDED, NO_EVENT
from mdpspec.analysis.simulation.walk import ENDINGS, Episodes, Paths
from mdpspec.ir.totals import gain_sign
from mdpspec.results.result import Result
from mdpspec.results.state_names import StateNames
from mdpspec.support.caching import cached_property
from mdpspec.support.wording import count
from mdpspec.tensors.graph import Flags, Floats, Offsets
from mdpspec.tensors.tables import ActionTable

CONFIDENCE = 0.95
LEVELS = (0.0, 0.05, 0.25, 0.5, 0.75, 0.95, 1.0)


@dataclass(frozen=True)
class Step:
    """One step of a simulated episode."""

    state: dict[str, Any]
    """The values of the variables at the beginning of the step."""
    action: str | None
    """The label of the action that was taken, or `None` in a Markov chain."""
    reward: float
    """The reward that was paid, or the cost if the objective is a cost, before discounting."""
    measures: dict[str, float]
    """The amount of each named term in this step, before discounting."""
    clock: float
    """The time at the beginning of the step."""
    event: str | None
    """The event that ended the step, or `None` if no event did."""

    def beside(self) -> dict[str, str]:
        """Return any extra columns of a printed trace, keyed by heading. An ordinary step has none."""
        return {}


@dataclass(frozen=True)
class Episode:
    """One simulated episode, step by step."""

    steps: list[Step]
    """The steps, in order."""
    last: dict[str, Any] | None
    """The state in which the episode stopped, or `None` if it ran `end`."""
    ending: str
    """Why the episode stopped.

    It is "goal", "terminal", "end" or "horizon" if the spec stopped it, "cut" if the simulation cut it off, and "waits"
    if it would wait for ever for an event.
    """
    result: float
    """The episode's return."""
    clock: float
    """The time at which the episode stopped."""


@dataclass(frozen=True, eq=False)
class Simulation:
    """The episodes that `Model.simulate` ran, and their statistics.

    An episode that is cut off after `steps` steps is credited with the solved value of its last state, so the cut does
    not bias the mean. Under an average, an episode's return is the mean of what it was paid, and only `mean` and
    `interval` are corrected for the states in which it began and stopped.
    """

    result: Result
    """The solved model whose policy was followed."""
    seed: int
    """The seed of the random numbers."""
    origin: str
    """A description of where the episodes began, such as "the start"."""
    traced: int
    """How many episodes were asked for in `trace`."""
    steps: int
    """The most steps that an episode was allowed."""
    exact: float | None
    """The solved value from the origin, to compare with `mean`.

    It is `None` if the episodes leave the grid that was solved.
    """
    episodes: Episodes
    """Arrays of the totals, length, last state and ending of every episode."""
    paths: Paths
    """Arrays of every step of the episodes that were recorded."""
    gridded: float | None = None
    """If the episodes leave the grid, the gridded model's value from the origin. Otherwise `None`."""
    off_grid: StateNames | None = None
    """The names of the states and actions that `paths` and `episodes` refer to by number.

    It is `None` unless the episodes leave the grid.
    """

    @property
    def actions(self) -> ActionTable:
        """The table that names the actions in `paths`. `actions.label(number)` gives an action's label."""
        return (self.off_grid or self.result.model).actions

    def named(self, ids: Offsets) -> StateNames:
        """Return the names of states that `paths` or `episodes` refer to by number.

        `named(ids).state(i)` gives the variables of the state `ids[i]`.
        """
        return self.off_grid.take(ids) if self.off_grid else self.result.model.named(ids)

    @property
    def returns(self) -> Floats:
        """The return of each episode: its rewards or costs, summed or averaged as the objective is."""
        return self.episodes.totals[0]

    @property
    def measures(self) -> dict[str, Floats]:
        """For each named term, its amount in each episode, summed or averaged as the objective is.

        Unlike its return, these amounts get no credit for the remaining steps of an episode that was cut off.
        """
        return dict(zip(self.result.model.measures, self.episodes.totals[1:], strict=True))

    @property
    def lengths(self) -> Offsets:
        """The number of steps in each episode."""
        return self.episodes.lengths

    @property
    def times(self) -> Floats:
        """How long each episode ran on the model's clock."""
        return self.episodes.clocks

    @property
    def cut(self) -> Flags:
        """For each episode, whether the simulation cut it off before it ended."""
        return self.episodes.endings == ENDINGS.index("cut")

    @cached_property
    def mean(self) -> float:
        """The mean return, which estimates the policy's expected return."""
        with np.errstate(invalid="ignore"):
            return float(self.episodes.corrected.mean())

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """A 95% confidence interval for `mean`.

        It is Student's t interval, or Wilson's interval if the objective is a probability. The t interval is `None` if
        there is only one episode, or if the mean is not finite.
        """
        from scipy.special import stdtrit

        episodes = len(self.returns)
        if self.result.model.criterion.is_chance:
            return _wilson(self.mean, episodes)
        if episodes < 2 or not math.isfinite(self.mean):
            return None
        spread = self.episodes.corrected.std(ddof=1)
        half = float(stdtrit(episodes - 1, (1 + CONFIDENCE) / 2) * spread / math.sqrt(episodes))
        return self.mean - half, self.mean + half

    @cached_property
    def quantiles(self) -> dict[float, float]:
        """The quantiles of the returns, keyed by the levels 0, 0.05, 0.25, 0.5, 0.75, 0.95 and 1.

        Each is a return that occurred, so level 0 gives the smallest and level 1 the largest.
        """
        return quantiles_of(self.returns)

    @cached_property
    def cvar(self) -> float | None:
        """Under `cvar`, the mean of the worst share of the returns. It is `None` if any episode was cut off."""
        program = self.result.model.program
        if not (program and (share := program.objective.cvar)) or self.cut.any():
            return None
        worst_first = np.sort(self.returns)[:: int(gain_sign(program.objective))]
        weights = np.clip(share * len(worst_first) - np.arange(len(worst_first)), 0.0, 1.0)
        return float(np.average(worst_first[weights > 0], weights=weights[weights > 0]))

    @cached_property
    def trace(self) -> list[Episode]:
        """The first `traced` episodes, step by step."""
        return [self._episode(number) for number in range(min(self.traced, len(self.returns)))]

    def __repr__(self) -> str:
        return f"<Simulation {self.result.model.name}: {count(len(self.returns), 'episode')}, mean {self.mean:.6g}>"

    def _episode(self, number: int) -> Episode:
        episodes = self.episodes
        rows = slice(*self.paths.episode.searchsorted([number, number + 1]))
        last = None if episodes.last[number] == ENDED else self.named(episodes.last[number : number + 1]).state(0)
        ending = ENDINGS[episodes.endings[number]]
        return Episode(self._steps(rows), last, ending, float(self.returns[number]), float(episodes.clocks[number]))

    def _steps(self, rows: slice) -> list[Step]:
        model, paths, actions = self.result.model, self.paths, self.actions
        states = self.named(paths.state[rows])
        columns = [states.values(place).tolist() for place in range(len(states.names))]
        taken = paths.action[rows].tolist()
        labels = {action: actions.label(action) or None for action in set(taken)}
        events = model.time.events if model.time else ()
        facts = (taken, (paths.paid[:, rows].T + 0.0).tolist(), paths.clock[rows].tolist(), paths.event[rows].tolist())
        return [
            Step(
                dict(zip(model.states.names, values, strict=True)),
                labels[action],
                reward,
                dict(zip(model.measures, amounts, strict=True)),
                clock,
                None if event == NO_EVENT else events[event],
            )
            for action, (reward, *amounts), clock, event, *values in zip(*facts, *columns, strict=True)
        ]


def quantiles_of(figures: Floats) -> dict[float, float]:
    return dict(zip(LEVELS, np.quantile(figures, LEVELS, method="inverted_cdf").tolist(), strict=True))


def _wilson(share: float, trials: int) -> tuple[float, float]:
    """Return Wilson's score interval. Unlike Student's, it still has a width if every episode had the same outcome."""
    pull = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) ** 2 / trials
    middle, half = share + pull / 2, math.sqrt(max(0.0, pull * share * (1 - share)) + pull**2 / 4)
    return max(0.0, min(share, (middle - half) / (1 + pull))), min(1.0, max(share, (middle + half) / (1 + pull)))
