"""The long-run behaviour of a Markov chain. These figures have no proved error bound."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.linalg.factoring import Factoriser
from mdpspec.solve.linalg.gauss_seidel import RedBlackStripes
from mdpspec.solve.linalg.rre import DEPTH, Extrapolator
from mdpspec.solve.linalg.system import FixedPointSystem
from mdpspec.solve.reductions.flatten import CsrArray
from mdpspec.solve.tuning import Tuning
from mdpspec.tensors.csr import SparseRows
from mdpspec.tensors.graph import Floats, Indices, Offsets

SLIGHT_STOP = 1e-40  # a chance of stopping far below any rate of mixing; GTH is accurate however small it is
SWEEPS = 4  # sweeps in each step of an extrapolation
HELD = 0.2  # the share of a closed chain's mass that a sweep leaves where it was
MOST_CYCLES = 300
ACCURACY = 1e-12  # the length of the last step, relative to the largest entry

Relax = Callable[[int, Floats], Floats]  # makes a given number of sweeps, in place


def closed_classes(matrix: CsrArray) -> Indices:
    """Label each node with the number of its closed class. Transient nodes, and those where the chain stops, get -1."""
    from scipy.sparse.csgraph import connected_components

    count, label = connected_components(matrix, connection="strong")
    source, target = (label[end] for end in matrix.tocoo().coords)
    is_closed = np.zeros(count, np.bool_)
    is_closed[source] = True
    is_closed[source[source != target]] = False
    return np.where(is_closed, np.cumsum(is_closed) - 1, -1).astype(np.int32)[label]


class BalanceSolver:
    """Solves a chain's balance equations. For a series of similar chains, each solve starts from the last solution."""

    def __init__(self, budget: MemoryBudget, tuning: Tuning, accuracy: float = ACCURACY) -> None:
        self._budget = budget
        self._tuning = tuning
        self._accuracy = accuracy
        self._last = np.zeros(0)
        self._has_factored = False

    def visits(self, matrix: CsrArray, stop: Floats, start: Floats) -> Floats:
        """Solves `x = start + x @ matrix`, for a chain that ends. Each row sums to `1 - stop`."""
        guess = np.maximum(start, self._guess(len(start)))
        self._last = self._solve(matrix, start, stop, np.flatnonzero(start), guess, is_closed=False)
        return self._last

    def stationary(self, matrix: CsrArray, label: Indices) -> Floats:
        """Return the long-run share of each node within its closed class."""
        members = np.flatnonzero(label >= 0)
        member_label = label[members]

        def normalised(x: Floats) -> Floats:
            return x / np.bincount(member_label, x)[member_label]

        even, stop = normalised(np.ones(len(members))), np.full(len(members), SLIGHT_STOP)
        roots = np.unique(member_label, return_index=True)[1]
        guess = normalised(self._guess(len(label))[members] + SLIGHT_STOP)
        self._last = np.zeros(len(label))
        inner = matrix[members][:, members]
        self._last[members] = normalised(self._solve(inner, even, stop, roots, guess, is_closed=True))
        return self._last

    def _guess(self, size: int) -> Floats:
        """Return the last solution, resized. The size varies because a randomised policy adds nodes at the end."""
        return np.pad(self._last[:size], (0, max(0, size - len(self._last))))

    def _solve(
        self, matrix: CsrArray, start: Floats, stop: Floats, roots: Offsets, guess: Floats, is_closed: bool
    ) -> Floats:
        """Solve by sweeps from `guess`, or by factors once those are the cheaper way.

        Only the nodes that `roots` lead to are visited. If the chain `is_closed`, each class is found only up to scale.
        """
        system = FixedPointSystem(_rows_of(matrix), start, stop)
        factoriser = Factoriser(self._budget, thrift=1.0)
        if self._has_factored or len(guess) <= self._tuning.small_nodes:
            factoriser.insist()
        if factors := factoriser.factors(system, None, system.rows[:2]):
            return factors.solve(start, is_transposed=True)

        order = _breadth_first(matrix, roots)
        entering = np.zeros(len(order)) if is_closed else start[order]
        inflow = FixedPointSystem(_rows_of(matrix[order][:, order].T), entering, stop[order])
        relax = partial(RedBlackStripes(*inflow.rows[:2], self._tuning).relax, inflow)
        step = partial(_lazy_sweeps if is_closed else _sweeps, relax)
        x, extrapolator = guess[order], Extrapolator(len(order))
        for _ in range(MOST_CYCLES):
            goal = self._accuracy * x.max(initial=0.0)
            x, length = extrapolator.run(step, x, goal)
            if length <= goal:
                break
            factoriser.count_sweeps(DEPTH * SWEEPS * (len(inflow.rows.column) + 2 * len(x)))
            if factors := factoriser.factors(system, None, system.rows[:2]):
                # If this chain has more transitions than nodes, it reaches far, so later chains are factored at once.
                self._has_factored |= len(system.rows.column) > len(guess)
                return factors.solve(start, is_transposed=True)
        return np.bincount(order, np.maximum(0.0, x), len(guess)).astype(np.float64, copy=False)


def _breadth_first(matrix: CsrArray, roots: Offsets) -> Indices:
    """List the nodes that `roots` lead to, the nearest first.

    A sweep in this order carries the mass once round a periodic chain, however long its period. In the order of the
    nodes' numbers it might take only one step, since all the draw nodes come after all the states.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import breadth_first_order

    source = matrix.shape[0]  # an extra node, which leads to the roots
    starts, column = np.append(matrix.indptr, matrix.nnz + len(roots)), np.append(matrix.indices, roots)
    links = sparse.csr_array((np.ones(len(column)), column, starts), shape=(source + 1, source + 1))
    return breadth_first_order(links, source, return_predecessors=False)[1:]


def _sweeps(relax: Relax, x: Floats) -> Floats:
    return relax(SWEEPS, x)


def _lazy_sweeps(relax: Relax, x: Floats) -> Floats:
    """Hold back a share of each sweep, since the sweeps of a closed chain may themselves go round in a cycle."""
    for _ in range(SWEEPS):
        held = HELD * x
        x = held + (1 - HELD) * relax(1, x)
    return x


def _rows_of(matrix: CsrArray) -> SparseRows:
    rows = matrix.tocsr()
    return SparseRows(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data)
