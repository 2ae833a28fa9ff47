"""The `Operator` of a generated model. A policy holds the numbers of actions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpspec.solve.algorithms.backup import Choice
from mdpspec.solve.certificate.rounding import nested_rounding
from mdpspec.tensors.generated import Generated
from mdpspec.tensors.graph import Flags, Floats, Indices


class Fixed(NamedTuple):
    """A policy to follow in place of the best actions, perhaps for a named term in place of the objective."""

    policy: Indices
    term: str | None = None


class GeneratedOperator:
    def __init__(self, generated: Generated, fixed: Fixed | None = None, step: int = 0) -> None:
        self.rounding = nested_rounding(generated.row_lengths)
        self.states: Flags | slice = slice(None) if generated.mask is None else generated.mask
        self._bellman, self._fixed, self._step = generated.bellman, fixed, step

    def backup(self, values: Floats, out: Floats | None = None) -> Floats:
        if self._fixed:
            return self._follow(self._fixed.policy, values, out)
        out = np.empty(len(values)) if out is None else out
        self._bellman.backup(values, out, None, self._step)
        return out

    def following(self, policy: Indices) -> Callable[[Floats], Floats]:
        return partial(self._follow, policy)

    def first_reaching(self, values: Floats, least: Floats) -> Choice:
        if self._fixed:
            return Choice(self._fixed.policy, np.full(len(values), -np.inf))
        policy, rival = np.empty(len(values), np.int32), least.copy()
        self._bellman.first_reaching(values, rival, policy, self._step)
        rival[policy < 0] = -np.inf
        return Choice(policy, rival)

    def _follow(self, policy: Indices, values: Floats, out: Floats | None = None) -> Floats:
        out = np.empty(len(values)) if out is None else out
        self._bellman.follow(values, out, policy, self._fixed and self._fixed.term, self._step)
        return out
