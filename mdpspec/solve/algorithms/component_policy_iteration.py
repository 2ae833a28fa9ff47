"""Policy iteration on a `Component`. It evaluates by sweeps until factoring is worthwhile, and exactly from then on."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from mdpspec.solve.algorithms.component import MOST_SWEEPS, Component
from mdpspec.solve.algorithms.gauss_seidel import FINEST
from mdpspec.solve.algorithms.iterative_evaluation import IterativeEvaluation
from mdpspec.solve.algorithms.policy_iteration import iterate_policies
from mdpspec.solve.algorithms.submodel import CHASING_SWEEPS, Reach, chase_switches
from mdpspec.solve.linalg.core import CoreFactors
from mdpspec.solve.linalg.factoring import Factoriser
from mdpspec.solve.linalg.gauss_seidel import TILE
from mdpspec.solve.linalg.system import FixedPointSystem
from mdpspec.support import progress
from mdpspec.tensors.answer import Method
from mdpspec.tensors.graph import Floats, Indices

MOST_ROUNDS = 400
STALE_ROUND = 5  # if exact policy iteration has not settled by this round, it checks the order of its sweeps
DAWDLING = 1e13  # a policy dawdles if it takes more steps than this to stop, on average


def solve_component(
    component: Component, factoriser: Factoriser, method: Method, patience: int, is_guessed: bool
) -> tuple[Method, int]:
    """Solve a component, and return the method that was used and its number of iterations.

    `patience` is the number of plain sweeps to try first. If the values were guessed by the caller, the search starts
    from their greedy policy.
    """
    if method == "value-iteration":
        return method, component.iterate_values(MOST_SWEEPS) or MOST_SWEEPS
    if not factoriser.is_in_use:  # with factors, the current policy is good and quick to evaluate
        if is_guessed and component.has_choices:  # factoring would not have saved the sweeps for earlier rewards
            factoriser.forget_sweeps()
        if method == "auto" and patience and (sweeps := component.iterate_values(patience)):
            return "value-iteration", sweeps
        if component.sweep() <= 1 and component.rule.is_for_errors:
            return "value-iteration", 1
    elif is_guessed:
        component.sweep()
    steps = _Steps(component, factoriser, is_guessed and factoriser.is_in_use)
    rounds = iterate_policies(steps, MOST_ROUNDS)
    return "policy-iteration" if isinstance(steps.phase, _ExactPhase) else "modified-policy-iteration", rounds


class _Steps:
    def __init__(self, component: Component, factoriser: Factoriser, has_guess_and_factors: bool) -> None:
        self._component = component
        self._factoriser = factoriser
        self._has_guess_and_factors = has_guess_and_factors
        self.phase: _RoughPhase | _ExactPhase | None = None

    def evaluate(self, round_number: int) -> None:
        component = self._component
        progress.report(f"solving {component.size:,} nodes: round {round_number}")
        system = component.system(component.model.policy)
        # An order based on the values for earlier rewards can be so poor that an improvement spreads by only one step
        # in each round.
        is_dragging = round_number == STALE_ROUND and isinstance(self.phase, _ExactPhase)
        if is_dragging and component.reorder(system, may_use_values=False):
            self._factoriser.forget_plans()
            self.phase = _ExactPhase(component, self._factoriser)
            system = component.system(component.model.policy)
        factors = self._factors(component.model.policy, system)
        if factors is None:
            if not isinstance(self.phase, _RoughPhase):
                self.phase = _RoughPhase(component, self._factoriser)
            return self.phase.evaluate(system, round_number)

        values = factors.solve(system.constant)
        if not isinstance(self.phase, _ExactPhase):
            is_rough = self._has_guess_and_factors or self.phase is not None
            dawdles = is_rough and not factors.solve(np.ones(component.size)).max() <= DAWDLING
            self.phase = _ExactPhase(component, self._factoriser)
            if dawdles:
                del factors  # free the memory for the next factors
                self._undo_rough_switches(values)
                return self.evaluate(round_number)
        self.phase.take(values)

    def improve(self, round_number: int) -> Hashable | None:
        assert self.phase
        return self.phase.improve(round_number)

    def _factors(self, policy: Indices, system: FixedPointSystem) -> CoreFactors | None:
        key = self._component.stopping, hash(policy.tobytes())
        return self._factoriser.factors(system, key, self._component.pattern)

    def _undo_rough_switches(self, values: Floats) -> None:
        """Restore the first policy wherever it earns at least `values`.

        Rough values can lead to a policy that takes extremely long to stop. Its values are then almost all equal, so
        they do not show how to improve it.
        """
        first = self._component.first_policy
        system = self._component.system(first)
        if factors := self._factors(first, system):
            is_no_worse = factors.solve(system.constant) >= values - FINEST * np.abs(values)
            self._component.model.policy[is_no_worse] = first[is_no_worse]


class _RoughPhase:
    """Modified policy iteration. It tells the factoriser how much work it has done, and how much it expects to do."""

    def __init__(self, component: Component, factoriser: Factoriser) -> None:
        self._component = component
        self._factoriser = factoriser
        self._evaluation = self._new_evaluation()
        self._next_sort = 2  # the next round in which the nodes may be reordered
        self._worst = np.inf  # the last sweep's largest move, divided by the allowed move
        self._greatest_worst = 1.0
        self._round_work = self._total_work = 0.0

    def evaluate(self, system: FixedPointSystem, round_number: int) -> None:
        component = self._component
        if round_number >= self._next_sort and component.reorder(system, may_use_values=True):
            self._factoriser.forget_plans()
            self._evaluation = self._new_evaluation()
            self._next_sort = round_number + 1 + round_number // 4
            system = component.system(component.model.policy)
        weight = 1 / component.rule.allowed_moves(component.values)
        self._round_work = self._evaluation.run(system, component.values, weight) + 4 * len(component.pattern[1])

    def improve(self, round_number: int) -> Hashable | None:
        self._component.sweep()
        before, self._worst = self._worst, self._component.sweep()
        if not 1 < self._worst < np.inf:
            return None
        if self._worst > before / 4:
            self._evaluation.try_harder(round_number)
        self._total_work += self._round_work
        self._greatest_worst = max(self._greatest_worst, self._worst)
        digits_won = np.log(self._greatest_worst / self._worst)
        still_to_come = self._total_work * np.log(self._worst) / digits_won
        self._factoriser.count_sweeps(self._round_work, still_to_come)
        return round_number

    def _new_evaluation(self) -> IterativeEvaluation:
        component = self._component
        return IterativeEvaluation(component.model.choices, component.size, component.stripes, component.is_closed)


class _ExactPhase:
    def __init__(self, component: Component, factoriser: Factoriser) -> None:
        self._component = component
        self._factoriser = factoriser
        self._last: Floats | None = None  # the values of the last policy
        self._rise = np.inf  # their largest rise over the values before, divided by the allowed move
        self._has_stalled = False
        self._reach: Reach | None = None

    def take(self, values: Floats) -> None:
        """Accept a policy's exact values, and note whether the iteration has stalled.

        Policy iteration never lowers a value. So any fall measures the rounding error, and a rise of about the same
        size is not progress.
        """
        rule = self._component.rule
        if not np.isfinite(values).all():
            self._has_stalled = True
            return
        if self._last is not None:
            change = (values - self._last) / rule.allowed_moves(values)
            self._rise = change.max()
            self._has_stalled = self._rise <= -2 * change.min()
        self._has_stalled |= rule.is_hopeless(values)
        self._last = self._component.values[:] = values

    def improve(self, round_number: int) -> Hashable | None:
        """Improve the policy by sweeps, which spread an improvement far at little cost.

        After a few rounds, the sweeps are given as much time as factoring takes.
        """
        if self._has_stalled:
            return None
        component = self._component
        policy = component.model.policy
        evaluated = policy.copy()
        has_settled = component.sweep() <= 1 and (self._rise <= 1 or component.rule.relative <= FINEST)
        if has_settled or np.array_equal(evaluated, policy):
            return None
        self._reach = self._reach or Reach.of(component.model)
        turns = np.ones(len(self._reach.lowest), np.int32)
        turns[np.flatnonzero(evaluated != policy) // TILE] = CHASING_SWEEPS
        work = self._factoriser.work * min(round_number / 4, 1 + round_number // 32)
        chase_switches(component.model, component.values, component.rule, self._reach, turns, work)
        return hash(policy.tobytes())
