"""Follows a tree through the model, to see where it goes and what it loses."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mdpspec.analysis.grouping import ranks
from mdpspec.analysis.trees.features import Features
from mdpspec.analysis.trees.routing import Router
from mdpspec.analysis.trees.tree import Leaf, Tree
from mdpspec.diagnostics import MdpError
from mdpspec.results.result import Figure
from mdpspec.results.stored_result import StoredResult
from mdpspec.solve import VisitCounter
from mdpspec.tensors.graph import Flags, Floats, Indices, Offsets
from mdpspec.tensors.policy import Stationary, certain
from mdpspec.tensors.segments import greatest, per_choice
from mdpspec.tensors.visits import visited

VISIT_ACCURACY = 1e-8


@dataclass(frozen=True, eq=False)
class Course:
    """The choice that a tree makes in each row of the features.

    Where the tree's action is not available, the optimal choice stands in for it.
    """

    tree: Tree
    choices: Offsets
    reached: Flags  # where the tree needs an available action
    lacking: Flags  # where it needs one and has none


@dataclass(frozen=True, eq=False)
class Trial:
    course: Course
    visits: Floats  # the expected visits to each row; under an average, the long-run shares
    trapped: Floats  # the loss in each row from looping for ever, which no Q-value shows
    loss: float  # absolute; at first it is only an estimate


class Trials:
    """Evaluates trees in one model.

    The model's criterion must have no horizon, so a model with a horizon is time-expanded first.
    """

    def __init__(self, optimum: StoredResult, features: Features) -> None:
        self._optimum, self._features, self._states = optimum, features, features.states
        compiled = optimum.model.compiled
        self._tensors, self._actions = compiled.tensors, compiled.actions
        firsts = optimum.model.of_step(0)
        self._origin = compiled.start or (firsts, np.full(len(firsts), 1 / len(firsts)))
        self.optimum = self._mean(optimum)
        self.optimal: Offsets = optimum.chosen[self._states].astype(np.int64)
        self.regrets = _regrets(optimum)
        keys = (
            per_choice(self._tensors.graph, np.arange(self._tensors.states)) * len(self._actions)
            + self._actions.of_choice
        )
        self._order = np.argsort(keys, kind="stable")
        self._keys = keys[self._order]
        self._counter = VisitCounter(self._tensors, self._origin, optimum.model.limits, accuracy=VISIT_ACCURACY)

    def choices(self, leaf: Leaf, rows: Offsets | Indices) -> Offsets:
        """Return the choice that a leaf takes in each row, or -1 where its action is not available."""
        actions = self._actions_of(leaf, rows)
        wanted = self._states[rows] * len(self._actions) + actions
        found = np.minimum(self._keys.searchsorted(wanted), len(self._keys) - 1)
        return np.where((self._keys[found] == wanted) & (actions >= 0), self._order[found], -1)

    def choices_of_tree(self, tree: Tree, rows: Indices) -> Offsets:
        router = Router(tree, self._features.ranks)
        nodes = router.reached(rows)
        groups = np.split(np.argsort(nodes, kind="stable"), np.cumsum(np.bincount(nodes, minlength=len(router.nodes))))
        choices = np.empty(len(rows), np.int64)
        for number, leaf in router.leaves.items():
            if len(places := groups[number]):
                choices[places] = self.choices(leaf, rows[places])
        return choices

    def course(self, tree: Tree) -> Course:
        choices = self.choices_of_tree(tree, np.arange(len(self._states), dtype=np.int32))
        reached = self.reached(filled := np.where(choices < 0, self.optimal, choices))
        return Course(tree, filled, reached, reached & (choices < 0))

    def reached(self, choices: Offsets) -> Flags:
        """Flag the rows that these choices reach. If the model has no start, every row counts as reached."""
        if self._optimum.model.start is None:
            return np.ones(len(choices), np.bool_)
        return visited(self._tensors, self._weights(choices) > 0, self._origin[0])[self._states]

    def visits(self, choices: Offsets) -> tuple[Floats, Floats]:
        """Return the visits that count towards the value, and the long-run shares of the episodes that never stop."""
        passing, recurring = (counts[self._states] for counts in self._counter.count(self._weights(choices)))
        return (
            (recurring, np.zeros(len(choices))) if self._tensors.criterion.kind == "average" else (passing, recurring)
        )

    def trial(self, course: Course) -> Trial:
        """Estimate a tree's visits and its loss.

        The loss is the sum over the states of visits times regret. If some episodes never stop, or a regret is
        infinite, the solver evaluates the tree instead.
        """
        (visits, endless), regrets = self.visits(course.choices), self.regrets[course.choices]
        if not (endless.any() or np.isinf(regrets[course.reached]).any()):
            return Trial(course, visits, endless, float(visits[course.reached] @ regrets[course.reached]))
        try:
            own = self._solved(course)
        except MdpError:  # The tree's loops have no value, or none that can be proved.
            return Trial(course, visits + endless, np.where(endless > 0, np.inf, 0.0), math.inf)
        mine, best = own.values(self._states), self._optimum.values(self._states)
        gaps = np.abs(np.subtract(mine, best, out=np.zeros(len(mine)), where=(mine != best) & (endless > 0)))
        return Trial(course, visits + endless, endless * gaps, self.loss(self._mean(own)))

    def own_regrets(self, course: Course) -> Floats:
        """Return the regret of each choice if the tree is followed afterwards, and not the optimal policy."""
        try:
            return _regrets(self._following(course.choices))
        except MdpError:  # The tree has no value in some state that it never reaches.
            return self.regrets

    def proved(self, course: Course) -> Figure:
        """Return the tree's value with its error bound."""
        return self._mean(self._solved(course))

    def loss(self, value: Figure) -> float:
        """Return the gap between a value and the optimum. A gap within the error bounds counts as 0."""
        gap = abs(value.value - self.optimum.value)
        return math.inf if math.isnan(gap) else gap * (gap > value.error + self.optimum.error)

    def _solved(self, course: Course) -> StoredResult:
        # The states that the tree never reaches act optimally, so that nothing in them can fail the solve.
        return self._following(np.where(course.reached, course.choices, self.optimal))

    def _following(self, choices: Offsets) -> StoredResult:
        policy = Stationary(self._weights(choices))
        return StoredResult.solving(self._optimum.model, self._optimum.plain_options, policy)

    @np.errstate(invalid="ignore")
    def _mean(self, result: StoredResult) -> Figure:
        states, shares = self._origin
        return Figure(float(shares @ result.values(states)), float(shares @ result.errors(states)))

    def _weights(self, choices: Offsets) -> Floats:
        return certain(choices, self._tensors.choices)

    def _actions_of(self, leaf: Leaf, rows: Offsets | Indices) -> Offsets:
        """Look up the leaf's action once for each combination of the quantities that it reads."""
        kinds = np.zeros(len(rows), np.int64)
        for quantity in leaf.quantities:
            kinds = ranks(kinds * len(self._states) + self._features.integers[quantity][rows])[1]
        examples = np.zeros(kinds.max(initial=0) + 1, np.int64)
        examples[kinds] = rows
        values = self._features.values
        arguments = [
            constant + sign * values[q][examples] if sign else np.full(len(examples), constant)
            for constant, sign, q in leaf.arguments
        ]
        return np.broadcast_to(self._actions.find(leaf.family, arguments), len(examples))[kinds]


@np.errstate(invalid="ignore")
def _regrets(result: StoredResult) -> Floats:
    """Return how much worse each choice's Q-value is than the best in its state.

    An extra last entry is infinite, and serves the choice -1.
    """
    tensors = result.model.compiled.tensors
    merits = tensors.criterion.sign * result.all_q_values[0]
    merits[np.isnan(merits)] = -np.inf
    best = per_choice(tensors.graph, greatest(tensors.graph, merits, tensors.states))
    return np.append(np.where(merits == best, 0.0, best - merits), np.inf)
