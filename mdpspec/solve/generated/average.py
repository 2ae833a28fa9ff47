"""Solves a generated model under an average. Without a graph, only a gain that all states share can be proved."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mdpspec.diagnostics import ToleranceError
from mdpspec.solve.algorithms.bias_iteration import Bias, optimal_bias, shortfall
from mdpspec.solve.algorithms.modified_policy_iteration import METHOD
from mdpspec.solve.certificate.tolerance import NEGLIGIBLE
from mdpspec.solve.generated.answer import GeneratedAnswer, Ranking, Where
from mdpspec.solve.generated.checkpoint import Checkpoint
from mdpspec.solve.generated.fixpoint import Fixpoint, Iteration, not_closed
from mdpspec.solve.generated.operator import Fixed
from mdpspec.support.caching import cached_property
from mdpspec.tensors.answer import Bounded, Choices
from mdpspec.tensors.generated import GivenPolicy
from mdpspec.tensors.graph import Floats, Indices, Offsets


class AverageAnswer(GeneratedAnswer):
    """The gain is found at once. The bias and the policy are found when they are first asked for."""

    method = METHOD

    def __init__(self, iteration: Iteration, given: GivenPolicy | None, checkpoint: Checkpoint | None) -> None:
        super().__init__(iteration.generated, given)
        if iteration.generated.can_terminate:
            raise not_closed("this model can stop, so its states may differ in their averages")
        self._iteration = iteration
        first = iteration.run(checkpoint)
        self._fixpoint = _sharpened(first)
        self.iterations = self._fixpoint.converged.rounds
        # The policy is not known yet, so the error leaves room for the ties that it may break.
        converged = self._fixpoint.converged
        self._error = max(
            converged.error, min(2 * converged.exact_tie, iteration.options.tol * abs(converged.shift) / 2)
        )
        if self._fixpoint is not first and not iteration.is_last_resort:
            _ = self._bias  # a tiny gain may leave no room for ties; fail now, while the stored engine can take over

    def values(self, where: Where, step: int = 0) -> Floats:
        return self._in_noun(self._everywhere(self._fixpoint.converged.shift, where))

    def errors(self, where: Where, step: int = 0) -> Floats:
        return self._everywhere(self._error, where)

    def error_bound(self, step: int = 0) -> float:
        return self._error

    def bias(self, where: Where) -> Bounded:
        bias, _ = self._bias
        return Bounded(self._in_noun(bias.values[where]), self._everywhere(bias.tie / 2, where))

    def choices(self, indices: Offsets, step: int = 0) -> tuple[Choices, Bounded]:
        bias, fixpoint = self._bias
        ranking, tie = Ranking.of(self._generated, bias.values, indices), bias.tie
        taken = ranking.action == bias.policy[indices][ranking.owner]
        q = Bounded(ranking.q - fixpoint.converged.shift, np.full(len(taken), tie / 2))
        return self._decided(ranking, ranking.within(tie), taken, q, indices)

    def policy(self, step: int = 0) -> Indices:
        return self._given.at(0) if self._given else self._bias[0].policy

    def measures(self, terms: Sequence[str], where: Where, step: int = 0) -> list[Bounded | None]:
        return [self._measure(term, where) for term in terms]

    def _measure(self, term: str, where: Where) -> Bounded | None:
        try:
            iteration = self._iteration.for_term(Fixed(self.policy(), term), self._fixpoint.nbytes)
            converged = _sharpened(iteration.run()).converged
        except ToleranceError:
            return None
        return Bounded(self._everywhere(converged.shift, where), self._everywhere(converged.error, where))

    def _everywhere(self, figure: float, where: Where) -> Floats:
        return np.full(self._generated.box.size if isinstance(where, slice) else len(where), figure)

    @cached_property
    def _bias(self) -> tuple[Bias, Fixpoint]:
        fixpoint, operator = self._fixpoint, self._iteration.operator
        if fixpoint.greedy()[1]:  # some actions tie
            fixpoint = fixpoint.refined
        bias = optimal_bias(operator, fixpoint.values, fixpoint.converged, fixpoint.budget())
        gain = self._fixpoint.converged.shift
        if all(shortfall(operator, bias.policy, each, gain) > self._error for each in (fixpoint.values, bias.values)):
            raise not_closed("the policy with the best bias is not proved to earn them")
        return bias, fixpoint


def _sharpened(fixpoint: Fixpoint) -> Fixpoint:
    """Return a fixpoint whose gain is accurate relative to its own size, or else is too close to 0 to tell."""
    if _is_sharp(fixpoint) or _is_sharp(fixpoint := fixpoint.refined):
        return fixpoint
    iteration, gain, error = fixpoint.iteration, fixpoint.converged.shift, fixpoint.converged.error
    is_measure = iteration.fixed is not None and iteration.fixed.term is not None
    may_be_zero = abs(gain) <= error or not iteration.generated.has_one_sign
    is_met = fixpoint.tolerance.is_met(np.array([gain]), np.array([error]))
    if is_met and (is_measure or (iteration.is_last_resort and may_be_zero and not _hides_rewards(fixpoint))):
        return fixpoint
    raise not_closed("the gain is too small beside the rewards")


def _is_sharp(fixpoint: Fixpoint) -> bool:
    converged = fixpoint.converged
    return converged.error <= max(fixpoint.iteration.options.tol * abs(converged.shift), NEGLIGIBLE)


def _hides_rewards(fixpoint: Fixpoint) -> bool:
    """Tell whether the greedy policy earns rewards so small that the error swamps them and leaves actions in doubt."""
    rewards = np.abs(fixpoint.greedy_rewards()[fixpoint.iteration.operator.states])
    return bool(((rewards > 0) & (fixpoint.iteration.options.tol * rewards < fixpoint.converged.error)).any())
