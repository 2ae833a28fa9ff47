"""Solves `x = constant + matrix @ x` for a sparse matrix without negative entries, by sweeps or by elimination."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpspec.kernels import INDEX, OFFSET, kernel, prefetch
from mdpspec.tensors.graph import Floats, Indices, Offsets

DENSE = 700  # unknowns that NumPy solves in less time than SciPy takes to load
WIDEST = 4_000  # a separator beyond which the factors may not fit in memory
# Added to the diagonal, so that a policy that never stops gets a huge value and not a singular matrix.
STIFFENING = 1e-14
CACHED = 100_000  # values that are read without a wait, however scattered


class System(NamedTuple):
    starts: Offsets
    column: Indices
    weight: Floats
    constant: Floats


@kernel
def relax(system: System, x: Floats, out: Floats, times: int) -> None:
    """Gauss-Seidel sweeps if `out` is `x`."""
    starts, column, weight, constant = system
    for _ in range(times):
        for i in range(len(x)):
            total = constant[i]
            prefetch(weight, starts[i] + 256)
            prefetch(column, starts[i] + 256)
            k, end = starts[i], starts[i + 1]
            while k < end:
                if len(x) > CACHED:
                    prefetch(x, column[min(k + 48, len(column) - 1) & OFFSET])
                total += weight[k & OFFSET] * x[column[k & OFFSET] & INDEX]
                k += 1
            out[i] = total


def relaxed(system: System, times: int, x: Floats) -> Floats:
    x = x.copy()
    relax(system, x, x, times)
    return x


@kernel
def _separator(system: System, earliest: Indices, latest: Indices, opened: Offsets) -> int:
    """The most unknowns that are used on the other side of any cut through their order."""
    for i in range(len(earliest)):
        for k in range(system.starts[i], system.starts[i + 1]):
            j = system.column[k]
            earliest[j], latest[j] = min(earliest[j], i), max(latest[j], i)
    for j in range(len(earliest)):
        opened[earliest[j]] += 1
        opened[latest[j]] -= 1
    width = widest = 0
    for change in opened:
        width += change
        widest = max(widest, width)
    return widest


def elimination_work(system: System) -> float:
    """A guess at the cost of `eliminate`, counted in entries of a sweep."""
    size = len(system.constant)
    if size <= DENSE:
        return size**3 / 50
    place = np.arange(size, dtype=np.int32)
    width = _separator(system, place, place.copy(), np.zeros(size, np.int64))
    return np.inf if width > WIDEST else 400.0 * size + min(5.0 * width**3, size**3 / 5)


def eliminate(system: System, x: Floats) -> Floats:
    """The solution, refined from the guess `x`; not finite if there is none."""
    solve, image = _factor(system), np.empty_like(x)
    x = solve(system.constant + STIFFENING * x)
    for _ in range(2):
        relax(system, x, image, 1)
        x = x + solve(image - x)
    return x


def _factor(system: System) -> Callable[[Floats], Floats]:
    """Factors the transpose, which needs no pivoting, so that small values stay as accurate as large ones."""
    size = len(system.constant)
    try:
        if size <= DENSE:
            transposed = np.diag(np.full(size, 1 + STIFFENING))
            transposed[system.column, np.repeat(np.arange(size), np.diff(system.starts))] -= system.weight
            inverse = np.linalg.inv(transposed)
            return lambda right: right @ inverse
        from scipy import sparse
        from scipy.sparse.linalg import splu

        matrix = sparse.csc_array((system.weight, system.column, system.starts), shape=(size, size))
        # The default panels take more time to set up than a chain takes to factor.
        matrix = (1 + STIFFENING) * sparse.eye_array(size, format="csc") - matrix
        factors = splu(matrix, diag_pivot_thresh=0.0, panel_size=4, relax=1)
        return lambda right: factors.solve(right, "T")
    except (np.linalg.LinAlgError, RuntimeError):  # singular
        return lambda right: np.full(size, np.nan)
