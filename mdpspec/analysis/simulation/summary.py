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
    state: dict[str, Any]
    action: str | None  # `None` in a Markov chain
    reward: float  # as paid, in the objective's noun, before discounting
    measures: dict[str, float]  # each named term likewise
    clock: float  # as the step begins
    event: str | None  # which ends the step

    def beside(self) -> dict[str, str]:
        """Return the texts of any further columns of a printed trace."""
        return {}


@dataclass(frozen=True)
class Episode:
    steps: list[Step]
    last: dict[str, Any] | None  # the state in which it stopped; `None` after `end`
    ending: str  # one of `ENDINGS`
    result: float  # its return
    clock: float  # as it stopped


@dataclass(frozen=True, eq=False)
class Simulation:
    """An episode that is cut off after `steps` is credited with the solved value of its last state, so the cut biases
    nothing. Under an average, a return is the mean of what was paid, and only `mean` and `interval` are corrected.
    """

    result: Result
    seed: int
    origin: str  # where episodes begin, in words
    traced: int
    steps: int
    exact: float | None  # the solved value from the origin; `None` where episodes leave the grid that was solved
    episodes: Episodes
    paths: Paths  # of the episodes that were kept
    gridded: float | None = None  # where episodes leave the grid, the solved value from the origin
    off_grid: StateNames | None = None  # there, the states and actions that `paths` and `episodes` number

    @property
    def actions(self) -> ActionTable:
        """The actions that `paths` numbers."""
        return (self.off_grid or self.result.model).actions

    def named(self, ids: Offsets) -> StateNames:
        """Name some of the states that `paths` and `episodes` number."""
        return self.off_grid.take(ids) if self.off_grid else self.result.model.named(ids)

    @property
    def returns(self) -> Floats:
        return self.episodes.totals[0]

    @property
    def measures(self) -> dict[str, Floats]:
        """Each named term in each episode, summed or averaged as the objective is."""
        return dict(zip(self.result.model.measures, self.episodes.totals[1:], strict=True))

    @property
    def lengths(self) -> Offsets:
        return self.episodes.lengths

    @property
    def times(self) -> Floats:
        """How long each episode ran on the model's clock."""
        return self.episodes.clocks

    @property
    def cut(self) -> Flags:
        return self.episodes.endings == ENDINGS.index("cut")

    @cached_property
    def mean(self) -> float:
        with np.errstate(invalid="ignore"):
            return float(self.episodes.corrected.mean())

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """95% confidence in the mean: Student's, or Wilson's for a probability. `None` if the returns tell nothing."""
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
        """Returns that occurred, from the least (0) to the greatest (1)."""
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
        """The first few episodes."""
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
    """Unlike Student's interval, it keeps a width where every episode had the same outcome."""
    pull = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) ** 2 / trials
    middle, half = share + pull / 2, math.sqrt(max(0.0, pull * share * (1 - share)) + pull**2 / 4)
    return max(0.0, min(share, (middle - half) / (1 + pull))), min(1.0, max(share, (middle + half) / (1 + pull)))
