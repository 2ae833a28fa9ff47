"""Searches for a tree: fits one to the regrets in the visited states, follows it, and refits to its visits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mdpspec.analysis.trees.features import Features
from mdpspec.analysis.trees.fitting import CostTable
from mdpspec.analysis.trees.leaning import leaning_to_safety
from mdpspec.analysis.trees.lessons import Lessons
from mdpspec.analysis.trees.tree import Tree
from mdpspec.analysis.trees.trials import Course, Trial, Trials
from mdpspec.ir.program import Quantity
from mdpspec.results.result import Figure
from mdpspec.results.stored_result import StoredResult
from mdpspec.support import progress
from mdpspec.support.wording import count
from mdpspec.tensors.graph import Floats

MOST_LEAVES = 10_000
PATIENCE = 6  # rounds that may pass with no better tree, once one is good enough or as large as is allowed
ROUNDS_UNTIL_STUCK = 2
MOST_ROUNDS = 200
FIRST_LEAVES, GROWTH = 16, 3  # A tree grows in stages, so that its visits are known before it is large.
MOST_REPAIRS = 3  # how often a tree that lacks an available action is refitted, before it is tried as it is
FRESH_LEAVES = 100  # Up to this size, each round also grows a tree from nothing.
SLIGHT = 0.02  # An improvement in loss or size by no more than this share does not reset the count of idle rounds.
CAUTION = 0.9  # the share of the allowed loss that a tree is fitted to
SMALLEST_TOLERANCE = 1e-300


class Found(NamedTuple):
    tree: Tree
    value: Figure  # the tree's value, with a proved bound
    loss: float  # absolute; 0 where the bounds cannot tell it from 0
    is_good_enough: bool


class TreeSearch:
    """The search for a small tree.

    The optimal value must be finite, and the model's criterion must have no horizon, so a model with a horizon is
    time-expanded first.
    """

    def __init__(self, optimum: StoredResult, quantities: Sequence[Quantity]) -> None:
        self.features = Features(optimum.model, quantities)
        self._model, self._trials = optimum.model, Trials(optimum, self.features)
        self.optimum = self._trials.optimum
        self._tolerance = max(optimum.options.tol * abs(self.optimum.value), self.optimum.error, SMALLEST_TOLERANCE)

    def best(self, most_leaves: int, allowed: float) -> Found | None:
        """Return the smallest tree found that loses at most `allowed`, or else the best with at most `most_leaves`.

        Return None if every tree that was tried lacks an action in some state that it reaches.
        """
        allowed = max(allowed, self._tolerance)
        found = self._searched(most_leaves, allowed)
        gridded = {variable.name for variable in self._model.states.variables if variable.gridded}
        return found and found._replace(tree=leaning_to_safety(found.tree, self.features, self._trials, gridded))

    def losses(self, tree: Tree, sizes: Sequence[int]) -> dict[int, float]:
        """Return the losses of smaller trees, each pruned from the one before. `sizes` must be in falling order."""
        lessons, losses = self._lessons(), {}
        lessons.learn(trial := self._trials.trial(self._trials.course(tree)))
        for size in sizes:
            progress.report(f"trying a tree with {count(size, 'leaf')}")
            lessons.learn(trial := self._trials.trial(self._next_course(lessons, trial, size, 0.0)))
            if not trial.course.lacking.any():
                losses[trial.course.tree.size] = trial.loss
        return losses

    def _lessons(self) -> Lessons:
        return Lessons(self._model, self.features, self._trials, self._tolerance)

    def _searched(self, ceiling: int, allowed: float) -> Found | None:
        """Run the rounds of the search.

        Each tree that is good enough lowers the `ceiling` on the size of later trees.
        """
        lessons, best = self._lessons(), None
        size, idle_rounds = min(ceiling, FIRST_LEAVES), 0
        course = self._next_course(lessons, None, size, allowed)
        for _ in range(MOST_ROUNDS):
            lessons.learn(trial := self._trials.trial(course))
            leaves, is_valid = course.tree.size, not course.lacking.any()
            progress.report(f"a tree with {count(leaves, 'leaf')} loses {trial.loss:.3g}")
            is_progress = leaves == size < ceiling and trial.loss > allowed  # It is still growing.
            if is_valid and _beats(trial.loss, best, allowed):
                value = self._trials.proved(course)
                trial = replace(trial, loss=self._trials.loss(value))
                if _beats(trial.loss, best, allowed):
                    found = Found(course.tree, value, trial.loss, trial.loss <= allowed)
                    is_progress |= _is_clearly_better(found, best)
                    best, ceiling = found, leaves - 1 if found.is_good_enough else ceiling
            idle_rounds = 0 if is_progress else idle_rounds + 1
            size, is_stuck = min(ceiling, max(size, GROWTH * leaves)), idle_rounds >= ROUNDS_UNTIL_STUCK
            has_success = best is not None and best.is_good_enough
            may_stop = has_success or size == ceiling
            if not ceiling or (may_stop and idle_rounds >= (PATIENCE if best else 3 * PATIENCE)):
                break
            if has_success and trial.loss > allowed and leaves < ceiling:  # The smallest good size lies in between.
                course = self._next_course(lessons, trial, math.ceil(math.sqrt(leaves * ceiling)), 0.0)
            elif is_stuck and is_valid and leaves == ceiling and trial.loss < math.inf:
                # The optimal Q-values assume that no later mistake is made. The tree's own Q-values allow for its
                # mistakes.
                course = self._next_course(lessons, trial, size, 0.0, self._trials.own_regrets(course))
            elif is_stuck and not has_success:
                lessons.imitate_more(trial.loss)
                course = self._next_course(lessons, trial, size, 0.0)
            else:
                course = self._next_course(lessons, trial, size, allowed)
        return best

    def _next_course(
        self, lessons: Lessons, trial: Trial | None, size: int, allowed: float, regrets: Floats | None = None
    ) -> Course:
        """Fit the smallest tree that seems to lose at most `allowed`, or else the cheapest of at most that `size`."""
        last, aim = trial.course if trial else None, allowed
        for repairs in range(1 + MOST_REPAIRS):
            table = lessons.table(last, self._trials.regrets if regrets is None else regrets)
            if trial and allowed and not repairs:
                aim = _cost_to_aim_at(table, trial, allowed)
            origins = [last.tree] if last else []
            if last is None or last.tree.size <= FRESH_LEAVES:
                origins.append(table.best_leaf)
            fitted = (_fitted(table, origin, size, aim) for origin in origins)
            _, tree = min(fitted, key=lambda pair: (max(pair[0], aim), pair[1].size, pair[0]))
            last = self._trials.course(tree)
            if not last.lacking.any():
                break
            lessons.learn_reach(last)
        assert last
        return last


def _beats(loss: float, best: Found | None, allowed: float) -> bool:
    """Tell whether a tree with this loss improves on `best`.

    Sizes need no comparing, since a tree that is tried after a good enough one is always smaller.
    """
    return best is None or loss <= allowed or loss < best.loss


def _is_clearly_better(found: Found, best: Found | None) -> bool:
    if best is None or found.is_good_enough != best.is_good_enough:
        return True
    return (
        found.tree.size < (1 - SLIGHT) * best.tree.size
        if best.is_good_enough
        else found.loss < (1 - SLIGHT) * best.loss
    )


def _cost_to_aim_at(table: CostTable, trial: Trial, allowed: float) -> float:
    """Convert the allowed loss into a cost to fit to.

    A cost only estimates a loss, so the last tree, for which both are known, is used to calibrate it.
    """
    if trial.course.lacking.any() or math.isinf(trial.loss):
        return allowed
    cost = table.cost(trial.course.tree)
    return CAUTION * (cost * allowed / trial.loss if trial.loss > allowed else cost + allowed - trial.loss)


def _fitted(table: CostTable, tree: Tree, size: int, aim: float) -> tuple[float, Tree]:
    """Grow a tree well past `size` and prune it back, since a split may pay off only through the splits under it."""
    tree = table.grown(table.retuned(tree)[1], size + size // 2 + 3, aim / 2)
    cost, tree = table.retuned(table.pruned(table.retuned(tree)[1], size, aim))
    while cost < aim and (smaller := table.pruned(tree, size, aim)).size < tree.size:
        cost, tree = table.retuned(smaller)
    return cost, tree
