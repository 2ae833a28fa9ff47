"""The `Operator` of a model whose transitions are stored. A policy holds the numbers of choices."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mdpspec.solve.algorithms.backup import Choice
from mdpspec.solve.bellman import NO_Q_VALUES, Bellman
from mdpspec.solve.certificate.rounding import backup_rounding
from mdpspec.solve.reductions.induced_chain import InducedChain
from mdpspec.tensors.graph import Flags, Floats, Indices, Tensors
from mdpspec.tensors.segments import at_least, first_flagged, flags_of, greatest


class StoredOperator:
    states: Flags | slice = slice(None)

    def __init__(self, tensors: Tensors, rounding: float | None = None) -> None:
        self.rounding = rounding or backup_rounding(tensors)
        self._tensors = tensors
        self._bellman = Bellman(tensors)
        self._terminals = np.flatnonzero(tensors.is_terminal)

    def backup(self, values: Floats, q: Floats = NO_Q_VALUES) -> Floats:
        tensors, out = self._tensors, np.empty(len(values))
        self._bellman.improve(self._bellman.spread(values), out, q)
        out[self._terminals] = tensors.criterion.sign * tensors.terminal_value[self._terminals]
        return out

    def following(self, policy: Indices) -> Callable[[Floats], Floats]:
        chain = InducedChain(self._tensors, flags_of(policy, self._tensors.choices).astype(float))
        return StoredOperator(chain.tensors, self.rounding).backup

    def first_reaching(self, values: Floats, least: Floats) -> Choice:
        graph, q = self._tensors.graph, np.empty(self._tensors.choices)
        self.backup(values, q)
        policy = first_flagged(graph, at_least(graph, q, least), len(values))
        q[policy[policy >= 0]] = -np.inf
        return Choice(policy, greatest(graph, q, len(values)))

    def near_best(self, values: Floats, margin: Floats | float) -> Flags:
        """Flag the choices whose Q-values are within `margin` of the best."""
        q = np.empty(self._tensors.choices)
        top = self.backup(values, q)
        return at_least(self._tensors.graph, q, top - margin)
