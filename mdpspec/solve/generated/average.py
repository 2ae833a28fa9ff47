"""A generated model under an average. Only a gain that all states share can be proved without a graph."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mdpspec.diagnostics import ToleranceError
from mdpspec.solve.algorithms.bias_iteration import Bias, optimal_bias, shortfall
from mdpspec.solve.algorithms.modified_policy_iteration import METHOD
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
        self._fixpoint = _sharpened(iteration.run(checkpoint))
        self.iterations = self._fixpoint.converged.rounds
        # The policy is not known yet, so the error leaves room for the ties that it may break.
        converged = self._fixpoint.converged
        self._error = max(
            converged.error, min(2 * converged.exact_tie, iteration.options.tol * abs(converged.shift) / 2)
        )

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
            converged = _sharpened(self._iteration.for_term(Fixed(self.policy(), term)).run()).converged
        except ToleranceError:
            return None
        return Bounded(self._everywhere(converged.shift, where), self._everywhere(converged.error, where))

    def _everywhere(self, figure: float, where: Where) -> Floats:
        return np.full(self._generated.box.size if isinstance(where, slice) else len(where), figure)

    @cached_property
    def _bias(self) -> tuple[Bias, Fixpoint]:
        fixpoint, operator = self._fixpoint, self._iteration.operator
        _, rival = operator.first_reaching(fixpoint.values, fixpoint.backed_up - fixpoint.converged.allowance)
        if (rival >= fixpoint.backed_up - fixpoint.converged.tie).any():
            fixpoint = fixpoint.refined
        del rival
        bias = optimal_bias(operator, fixpoint.values, fixpoint.converged, fixpoint.budget())
        gain = self._fixpoint.converged.shift
        if all(shortfall(operator, bias.policy, each, gain) > self._error for each in (fixpoint.values, bias.values)):
            raise not_closed("the policy with the best bias is not proved to earn them")
        return bias, fixpoint


def _sharpened(fixpoint: Fixpoint) -> Fixpoint:
    is_sharp = fixpoint.converged.error <= fixpoint.iteration.options.tol * abs(fixpoint.converged.shift)
    fixpoint = fixpoint if is_sharp else fixpoint.refined
    if not fixpoint.tolerance.is_met(np.array([fixpoint.converged.shift]), np.array([fixpoint.converged.error])):
        raise not_closed("the gain is too small beside the rewards")
    return fixpoint
