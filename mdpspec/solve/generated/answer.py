"""The answer for a generated model. It computes only what it is asked for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mdpspec.tensors.answer import Bounded, Choices
from mdpspec.tensors.generated import Generated, GivenPolicy
from mdpspec.tensors.graph import Floats, Indices, Offsets

Where = Offsets | slice  # indices of the box


class Ranking(NamedTuple):
    """The maximised Q-values of some states' choices. State `i` has the choices `first[i]:first[i + 1]`."""

    first: Offsets
    action: Indices
    q: Floats
    owner: Offsets
    top: Floats  # (states,); `-inf` without choices

    @staticmethod
    def of(generated: Generated, later: Floats, indices: Offsets, step: int = 0) -> Ranking:
        first, action, q = generated.bellman.q_values(later, indices, step)
        top, acts = np.full(len(indices), -np.inf), np.diff(first) > 0
        top[acts] = np.maximum.reduceat(q, first[:-1][acts]) if len(q) else ()
        return Ranking(first, action, q, np.repeat(np.arange(len(indices)), np.diff(first)), top)

    def within(self, margin: Floats | float) -> np.ndarray:
        return self.q >= (self.top - margin)[self.owner]


class GeneratedAnswer(ABC):
    """The base class of answers. Values are rewards or costs, as the objective is written, and NaN where unknown.

    Without a horizon, `step` is ignored.
    """

    method: str
    iterations: int

    def __init__(self, generated: Generated, given: GivenPolicy | None) -> None:
        self._generated = generated
        self._given = given

    @abstractmethod
    def values(self, where: Where, step: int = 0) -> Floats: ...

    @abstractmethod
    def errors(self, where: Where, step: int = 0) -> Floats: ...

    @abstractmethod
    def error_bound(self, step: int = 0) -> float:
        """Return the largest error of any value."""

    def bias(self, where: Where) -> Bounded | None:
        """Return the bias, under an average. Its errors are estimates."""
        return None

    @abstractmethod
    def policy(self, step: int = 0) -> Indices:
        """Return the action number at every index, which takes a backup of the whole box."""

    @abstractmethod
    def measures(self, terms: Sequence[str], where: Where, step: int = 0) -> list[Bounded | None]:
        """Return the total, or the average, of each named term under the policy; None where no bound closes."""

    def measures_by_step(self, terms: Sequence[str], where: Where) -> Iterator[list[Bounded]]:
        """With a horizon, yield the totals from each step on, beginning with the last."""
        return iter(())

    @abstractmethod
    def choices(self, indices: Offsets, step: int = 0) -> tuple[Choices, Bounded]:
        """Return the choices of some states, with their Q-values. Those of an average are biases."""

    def _decided(
        self, ranking: Ranking, best: np.ndarray, taken: np.ndarray, q: Bounded, indices: Offsets, step: int = 0
    ) -> tuple[Choices, Bounded]:
        """Report the first of the choices that may be `taken`, unless a policy was given."""
        if self._given:
            best = taken = ranking.action == self._given.at(step)[indices][ranking.owner]
        chosen = np.full(len(indices), -1)
        acting, places = np.unique(ranking.owner[taken], return_index=True)
        chosen[acting] = np.flatnonzero(taken)[places]
        return Choices(ranking.first, ranking.action, best | taken, chosen), q._replace(values=self._in_noun(q.values))

    def _in_noun(self, maximised: Floats) -> Floats:
        values = self._generated.criterion.sign * maximised + 0.0  # adding 0 turns -0 into 0
        return np.clip(values, 0.0, 1.0) if self._generated.criterion.is_chance else values
