"""Solves a generated model under a discount.

Modified policy iteration proves one error for all states. Where that would swamp some values, those are either proved
to be exactly 0 or given bounds of their own.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mdpspec.diagnostics import ToleranceError
from mdpspec.runtime.arrays import slices
from mdpspec.solve.algorithms.interval_iteration import Enclosure, enclose, small_values_are_zero
from mdpspec.solve.algorithms.modified_policy_iteration import METHOD
from mdpspec.solve.certificate.enclosure import BELOW, guessed_bound
from mdpspec.solve.certificate.rounding import UNDERFLOW
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.generated.answer import GeneratedAnswer, Ranking, Where
from mdpspec.solve.generated.checkpoint import Checkpoint
from mdpspec.solve.generated.fixpoint import Fixpoint, Iteration, not_closed
from mdpspec.solve.generated.operator import Fixed
from mdpspec.support.caching import cached_property
from mdpspec.tensors.answer import Bounded, Choices
from mdpspec.tensors.generated import GivenPolicy
from mdpspec.tensors.graph import Flags, Floats, Indices, Offsets

Ranked = tuple[Ranking, Flags, Flags, Bounded]  # the choices that may be best, those that may be taken, and Q-values
ENCLOSING_VECTORS = 8


class DiscountedAnswer(GeneratedAnswer):
    method = METHOD

    def __init__(self, iteration: Iteration, given: GivenPolicy | None, checkpoint: Checkpoint | None) -> None:
        super().__init__(iteration.generated, given)
        fixpoint = iteration.run(checkpoint)
        self.iterations = fixpoint.converged.rounds
        self._iteration = iteration
        self._held = fixpoint.nbytes
        self._proof = _sharpened(fixpoint)

    def values(self, where: Where, step: int = 0) -> Floats:
        return self._in_noun(self._proof.read(where).values)

    def errors(self, where: Where, step: int = 0) -> Floats:
        return self._proof.read(where).errors

    def error_bound(self, step: int = 0) -> float:
        return self._proof.error_bound

    def choices(self, indices: Offsets, step: int = 0) -> tuple[Choices, Bounded]:
        return self._decided(*self._proof.ranked(indices), indices)

    def policy(self, step: int = 0) -> Indices:
        return self._given.at(0) if self._given else self._proof.policy

    def measures(self, terms: Sequence[str], where: Where, step: int = 0) -> list[Bounded | None]:
        return [self._measure(term, where) for term in terms]

    def _measure(self, term: str, where: Where) -> Bounded | None:
        try:
            return _sharpened(self._iteration.for_term(Fixed(self.policy(), term), self._held).run()).read(where)
        except ToleranceError:
            return None


def _sharpened(fixpoint: Fixpoint) -> _OneError | _OwnErrors:
    if proof := _with_one_error(fixpoint) or _with_one_error(fixpoint.refined):
        return proof
    iteration, fixpoint = fixpoint.iteration, fixpoint.refined
    if iteration.is_last_resort:
        fixpoint.budget().require_more(ENCLOSING_VECTORS * fixpoint.values.nbytes, "bounding the smallest values")
        values, stopping = _estimates(fixpoint), iteration.generated.criterion.stopping
        enclosure = enclose(iteration.operator, values, fixpoint.converged.error, stopping)
        if enclosure and fixpoint.tolerance.is_met(enclosure.values, enclosure.errors):
            return _OwnErrors(iteration, enclosure)
    raise not_closed("some are far smaller than the others")


def _with_one_error(fixpoint: Fixpoint) -> _OneError | None:
    """Return a proof in which all states share one error, or None if that error is too large for some value.

    Each value must be large beside the error, be proved to be 0, or be small only because its terms cancel.
    """
    iteration, (shift, error) = fixpoint.iteration, (fixpoint.converged.shift, fixpoint.converged.error)
    mask, tolerance, has_zeros = iteration.generated.mask, Tolerance(iteration.options.tol, 0.0), False
    swamped = []
    for part in slices(len(fixpoint.values)):
        values = fixpoint.backed_up[part] + shift
        small = np.flatnonzero((tolerance.excess(values, error) > 1) & (True if mask is None else mask[part]))
        is_zero = np.abs(values[small]) <= error
        has_zeros |= bool(is_zero.any())
        if not is_zero.all():
            if iteration.generated.has_one_sign or not fixpoint.is_exact:
                return None
            swamped.append(part.start + small[~is_zero])
    if swamped and not _have_cancelled(fixpoint, np.concatenate(swamped)):
        return None
    if has_zeros:
        fixpoint.budget().require_more(4 * fixpoint.values.nbytes, "proving that some values are 0")
        if not small_values_are_zero(iteration.operator, _estimates(fixpoint), error):
            return None
    return _OneError(fixpoint, has_zeros)


def _have_cancelled(fixpoint: Fixpoint, indices: Offsets) -> bool:
    """Tell whether these states' immediate rewards are so large that the error is within their tolerance.

    Among millions of values of both signs, some lie close to 0 by chance. They need no bounds of their own.
    """
    fixpoint.budget().require_more(2 * fixpoint.values.nbytes, "checking the smallest values")
    rewards = np.abs(fixpoint.greedy_rewards()[indices])
    return fixpoint.converged.error <= fixpoint.tolerance.relative * min(fixpoint.tolerance.floor, rewards.min())


def _estimates(fixpoint: Fixpoint) -> Floats:
    values, mask = fixpoint.backed_up + fixpoint.converged.shift, fixpoint.iteration.generated.mask
    return values if mask is None else np.multiply(values, mask, out=values)


class _OneError:
    """All states share an error, apart from any that are worth exactly 0."""

    def __init__(self, fixpoint: Fixpoint, has_zeros: bool) -> None:
        self.error_bound = fixpoint.converged.error
        self._fixpoint, self._has_zeros = fixpoint, has_zeros
        self._generated, self._operator = fixpoint.iteration.generated, fixpoint.iteration.operator

    def read(self, where: Where) -> Bounded:
        values = self._fixpoint.backed_up[where] + self._fixpoint.converged.shift
        is_zero = self._has_zeros & (np.abs(values) <= self.error_bound)
        values[is_zero] = 0.0
        return Bounded(values, np.where(is_zero, UNDERFLOW / self._generated.criterion.stopping, self.error_bound))

    def ranked(self, indices: Offsets) -> Ranked:
        fixpoint = self._fixpoint
        ranking = Ranking.of(self._generated, fixpoint.values, indices)
        is_open = ranking.within(fixpoint.converged.tie) > ranking.within(fixpoint.converged.exact_tie)
        if is_open.any() and not fixpoint.iteration.fixed:
            fixpoint = fixpoint.refined
            ranking = Ranking.of(self._generated, fixpoint.values, indices)
        converged = fixpoint.converged
        best, taken = ranking.within(converged.tie), ranking.within(converged.allowance)
        if self._has_zeros and (at_zero := (self.read(indices).values == 0)[ranking.owner]).any():
            best[at_zero] = taken[at_zero] = Ranking.of(self._generated, self._lower, indices).q[at_zero] >= 0
        return ranking, best, taken, Bounded(ranking.q + converged.shift, np.full(len(best), converged.error))

    @cached_property
    def policy(self) -> Indices:
        fixpoint = self._fixpoint
        policy, has_ties = fixpoint.greedy()
        if has_ties and fixpoint.refined is not fixpoint:
            policy, _ = fixpoint.refined.greedy()
        if self._has_zeros and (at_zero := (self._lower == 0) & (policy >= 0)).any():
            policy[at_zero] = self._operator.first_reaching(self._lower, self._lower).policy[at_zero]
        return policy

    @cached_property
    def _lower(self) -> Floats:
        return guessed_bound(_estimates(self._fixpoint), self.error_bound, BELOW)


class _OwnErrors:
    def __init__(self, iteration: Iteration, enclosure: Enclosure) -> None:
        self.error_bound = float(enclosure.errors.max())
        self.policy = enclosure.policy
        self._iteration, self._enclosure = iteration, enclosure

    def read(self, where: Where) -> Bounded:
        return Bounded(self._enclosure.values[where], self._enclosure.errors[where])

    def ranked(self, indices: Offsets) -> Ranked:
        values, errors, policy = self._enclosure
        ranking = Ranking.of(self._iteration.generated, values, indices)
        taken = ranking.action == policy[indices][ranking.owner]
        return ranking, ranking.within(2 * errors[indices]), taken, Bounded(ranking.q, errors[indices][ranking.owner])
