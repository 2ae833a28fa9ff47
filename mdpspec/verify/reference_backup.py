"""Bellman's backup in plain NumPy and SciPy. It shares no code with the solver, so that it can judge it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from mdpspec.support import progress
from mdpspec.tensors.graph import Flags, Floats, Offsets, Tensors

_ENTRIES = 2**24  # Shared rows are expanded in blocks of this many entries, and one block is cached.


class _Choices:
    """A run of consecutive choices, for which the mean of a vector over their next states can be taken."""

    def __init__(self, tensors: Tensors, rows: csr_array, choices: slice) -> None:
        pairs = tensors.graph.row[choices].astype(np.int64) << 32 | tensors.graph.base[choices].view(np.uint32)
        pairs, self._pair_of_choice = np.unique(pairs, return_inverse=True)
        self._all_rows, self._rows, self._bases = rows, pairs >> 32, pairs.astype(np.int32)
        lengths = np.diff(rows.indptr)[self._rows]
        self.longest = int(lengths.max(initial=0))
        self._cuts = [0, *(np.flatnonzero(np.diff(np.cumsum(lengths) // _ENTRIES)) + 1), len(pairs)]
        self._kept = list(self._blocks()) if len(self._cuts) == 2 else None

    def _blocks(self) -> Iterator[csr_array]:
        for low, high in pairwise(self._cuts):
            progress.report(f"checking a backup: {low:,} of {self._cuts[-1]:,} rows")
            block = self._all_rows[self._rows[low:high]]
            targets = block.indices + np.repeat(self._bases[low:high], np.diff(block.indptr))
            yield csr_array((block.data, targets, block.indptr), shape=block.shape)

    def means(self, nodes: Floats) -> Floats:
        return np.concatenate([block @ nodes for block in self._kept or self._blocks()])[self._pair_of_choice]


class Reference:
    def __init__(self, tensors: Tensors, opponent: Flags | bool = False) -> None:
        graph, self._tensors = tensors.graph, tensors
        self._maximizes = np.not_equal(tensors.criterion.maximize, opponent)  # Whether each state maximises.
        shape = len(graph.row_start) - 1, tensors.nodes
        rows = csr_array((graph.probability, graph.column, graph.row_start), shape=shape)
        self._of_states = _Choices(tensors, rows, slice(0, tensors.choices))
        self._layers = [
            (slice(low, high), _Choices(tensors, rows, slice(graph.first[low], graph.first[high])))
            for low, high in pairwise(tensors.layers)
        ]
        self.counts: Offsets = np.diff(graph.first[: tensors.states + 1])
        self.acting: Flags = self.counts > 0
        self.first = graph.first[: tensors.states][self.acting]
        terms = self._of_states.longest + sum(layer.longest for _, layer in self._layers)
        self.rounding = (terms + 16) * 2.0**-51  # The rounding error of one backup, relative to its terms.

    def means(self, values: Floats, ended: float = 0.0) -> Floats:
        """Return the mean value of the next state for each choice. `ended` is the value after `end`."""
        nodes = np.zeros(self._tensors.nodes)
        nodes[: len(values)], nodes[len(values)] = values, ended
        for place, layer in self._layers:
            nodes[place] = layer.means(nodes)
        return self._of_states.means(nodes)

    def ends(self, values: Floats, errors: Floats, ended: float = 0.0) -> tuple[Floats, Floats]:
        """Return lower and upper bounds on `means`, for any values within the errors."""
        low, high = widened(values, errors, self.rounding)
        return self.means(low, ended), self.means(high, ended)

    def action_values(self, values: Floats, errors: Floats, ended: float = 0.0) -> tuple[Floats, Floats]:
        """Return lower and upper bounds on each choice's Q-value."""
        low, high = self.ends(values, errors, ended)
        least, most = widened(self._tensors.reward, 0.0, self.rounding)
        discount = self._tensors.criterion.discount
        return least + discount * low, most + discount * high

    def best(self, choices: Floats) -> Floats:
        """Return the best of each state's choices for whoever moves there, or NaN if it has none."""
        return np.where(self._maximizes, self._by_state(np.maximum, choices), self._by_state(np.minimum, choices))

    def soft_best(self, choices: Floats, scale: float, outwards: float) -> Floats:
        """Return the soft maximum or minimum of `logit` for each state, moved `outwards` for its rounding."""
        top, sign = self.best(choices), self._tensors.criterion.sign
        odds = np.exp(sign * (choices - np.repeat(top, self.counts)) / scale)
        soft = top + sign * scale * np.log(self._by_state(np.add, odds))
        return soft + outwards * self.rounding * (np.abs(top) + scale * self.counts)

    def taken(self, choices: Floats, weights: Floats | None) -> Floats:
        """Return the mean of each state's choices under a policy. Without a policy, return the best."""
        if weights is None:
            return self.best(choices)
        return self._by_state(np.add, np.multiply(weights, choices, out=np.zeros(len(choices)), where=weights > 0))

    def first_where(self, chosen: Flags) -> Offsets:
        """Return, for each state with choices, the first that is flagged as `chosen`, or else its first of all."""
        places = np.minimum.reduceat(np.where(chosen, np.arange(len(chosen)), len(chosen)), self.first)
        return np.where(places < len(chosen), places, self.first)

    def _by_state(self, combine: np.ufunc, choices: Floats) -> Floats:
        states = np.full(len(self.acting), np.nan)
        states[self.acting] = combine.reduceat(choices, self.first)
        return states


def widened(values: Floats, errors: Floats | float, rounding: float = 2.0**-51) -> tuple[Floats, Floats]:
    """Return the ends of each value's interval, moved outwards for rounding. An infinite value is exact."""
    reach = np.where(np.isfinite(values), errors + rounding * np.abs(values) + 1e-300, 0.0)
    return values - reach, values + reach
