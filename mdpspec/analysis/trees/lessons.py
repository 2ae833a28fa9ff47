"""Turns the results of earlier trees into the costs that the next tree is fitted to."""

from __future__ import annotations

import numpy as np

from mdpspec.analysis.trees.candidates import Candidates
from mdpspec.analysis.trees.features import Features
from mdpspec.analysis.trees.fitting import CostTable
from mdpspec.analysis.trees.tree import Leaf, leaves_of
from mdpspec.analysis.trees.trials import Course, Trial, Trials
from mdpspec.results.stored_model import StoredModel
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.segments import greatest

# A table holds only a sample of the states if there are more than `FEWEST_ROWS`, and more than `ROWS_FOR_A_LEAF` for
# each leaf.
FEWEST_ROWS, ROWS_FOR_A_LEAF = 20_000, 100
ALL_CONSTANTS = 40  # With no more actions than this, each one is a candidate.
FEWEST_SEEDS = 16  # the fewest states whose optimal actions become candidates in one round
# How many of those states are also tried with sloped arguments, and on how many states the slopes are tested.
SLOPED_SEEDS, SAMPLE = 16, 400
MOVED_LEAVES = 6  # how many leaves have their neighbours added as candidates in one round
KEPT_WEIGHT = 0.5  # the share of the weights that is kept after each trial
KEPT_EXPOSURE = 0.03  # the share of a state's exposure that is kept after a trial that does not reach it


class Lessons:
    """What the search has learnt from earlier trees.

    The cost of a leaf in a state is its regret times the state's weight. If the leaf's action is not available, a fine
    is added in proportion to the state's exposure, which is high where recent trees have been.
    """

    def __init__(self, model: StoredModel, features: Features, trials: Trials, tolerance: float) -> None:
        self._features, self._trials, self._tolerance = features, trials, tolerance
        self._actions, self._budget = model.actions, MemoryBudget(model.limits)
        self._optimal = model.actions.of_choice[trials.optimal].astype(np.int64)
        self._candidates = Candidates(features, model.actions, self._optimal)
        self._rng = np.random.default_rng(0)
        self._weights = np.add(*trials.visits(trials.optimal))
        self._exposure = trials.reached(trials.optimal).astype(float)
        self._trap_costs = np.zeros(len(trials.regrets))  # extra costs for the choices that have kept a tree in a loop
        self._imitation = 0.0  # what it costs, for each visit, to differ from the optimal policy at all
        self._failures = np.zeros(len(self._weights))
        finite = np.where(np.isfinite(trials.regrets), trials.regrets, 0.0)[:-1]
        tensors = model.compiled.tensors
        self._worst = greatest(tensors.graph, finite, tensors.states)[features.states]
        self._fine = self._fine_now()

    def learn_reach(self, course: Course) -> None:
        """Raise the exposure of the states that a tree reached.

        Each failure in a state makes later trees avoid failing there for longer.
        """
        failed = course.lacking | (course.reached & np.isinf(self._trials.regrets[course.choices]))
        self._failures += failed
        self._exposure = np.maximum(self._exposure, course.reached * 10 ** np.minimum(self._failures, 6))

    def learn(self, trial: Trial) -> None:
        self._weights = KEPT_WEIGHT * self._weights + (1 - KEPT_WEIGHT) * trial.visits
        choices = trial.course.choices
        self._trap_costs[choices] += np.minimum(trial.trapped, self._fine) * (choices != self._trials.optimal)
        self._fine = self._fine_now()
        self._exposure *= KEPT_EXPOSURE
        self.learn_reach(trial.course)

    def imitate_more(self, loss: float) -> None:
        """Raise the cost of differing from the optimal policy.

        Copying that policy is sure to lead to a good tree where regrets do not, as when there are many ties.
        """
        self._imitation = max(2 * self._imitation, min(loss, self._fine) / max(self._weights.sum(), 1.0))
        self._fine = self._fine_now()

    def table(self, last: Course | None, regrets: Floats) -> CostTable:
        """Build the cost table for the last tree's leaves, and for new leaves that may fix its costliest mistakes."""
        every_row, size = np.arange(len(self._weights)), last.tree.size if last else 1
        mistakes = self._costs(np.where(last.lacking, -1, last.choices), every_row, regrets) if last else self._weights
        importance = _shares(self._weights) + _shares(mistakes) + _shares(self._exposure) / 10
        chances = _inclusion_chances(importance, max(FEWEST_ROWS, ROWS_FOR_A_LEAF * size))
        rows = np.flatnonzero(self._rng.random(len(chances)) < chances)
        leaves = self._leaves(last, _shares(importance), size)
        self._budget.require_more(16 * len(rows) * len(leaves), f"fitting a tree of {size:,} leaves")
        costs = np.empty((len(leaves), len(rows)))
        # A sloped argument must gain something, if only a little, since a constant is easier to read.
        slope_cost = _shares(importance)[rows] * self._tolerance / 1000
        for column, leaf in zip(costs, leaves, strict=True):
            column[:] = self._costs(self._trials.choices(leaf, rows), rows, regrets) + len(leaf.quantities) * slope_cost
        ranks = np.ascontiguousarray(self._features.ranks[:, rows])
        return CostTable(
            ranks,
            leaves,
            np.ascontiguousarray((costs / chances[rows]).T),
            (importance / np.maximum(chances, 1e-300))[rows],
        )

    def _costs(self, choices: Offsets, rows: Offsets, regrets: Floats) -> Floats:
        is_ruin = np.isinf(regrets[choices])
        costs = self._weights[rows] * np.where(is_ruin, 2 * self._worst[rows], regrets[choices])
        costs += is_ruin * self._exposure[rows] * self._fine
        costs += (choices != self._trials.optimal[rows]) * self._weights[rows] * self._imitation
        return costs + self._trap_costs[choices]

    def _fine_now(self) -> float:
        """Return a fine that exceeds the cost of any tree whose actions are all available."""
        return (
            2 * float(self._weights @ (self._worst + self._imitation) + self._trap_costs.sum()) + 1e3 * self._tolerance
        )

    def _leaves(self, last: Course | None, shares: Floats, size: int) -> list[Leaf]:
        candidates, rng = self._candidates, self._rng
        own = list(dict.fromkeys(leaves_of(last.tree))) if last else []
        drawn = rng.choice(len(shares), SAMPLE + max(FEWEST_SEEDS, 2 * size), p=shares)
        sample, seeds = drawn[:SAMPLE], drawn[SAMPLE:]
        actions = range(len(self._actions)) if len(self._actions) <= ALL_CONSTANTS else self._optimal[seeds].tolist()
        leaves = [*own, *map(candidates.constant, dict.fromkeys(actions))]
        for seed in dict.fromkeys(seeds[:SLOPED_SEEDS].tolist()):
            leaves += candidates.sloped(seed, sample)
        for place in rng.permutation(len(own))[:MOVED_LEAVES]:
            leaves += candidates.neighbours(own[place])
        return list(dict.fromkeys(leaves))


def _shares(amounts: Floats) -> Floats:
    return amounts / amounts.sum() if amounts.any() else np.full(len(amounts), 1 / len(amounts))


def _inclusion_chances(importance: Floats, most: int) -> Floats:
    """Return the probability of including each row in a sample whose expected size is at most `most`."""
    if np.count_nonzero(importance) <= most:
        return (importance > 0).astype(float)
    return np.minimum(1.0, most * _shares(importance))
