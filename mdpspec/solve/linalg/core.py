"""Sets aside the unknowns that no cycle leads to. They need no factoring, and are often most of a policy's."""

from __future__ import annotations

import numpy as np

from mdpspec.runtime.kernels import kernel, unsigned
from mdpspec.solve.linalg.fronts import Fronts
from mdpspec.solve.linalg.gth import Factors
from mdpspec.solve.linalg.system import FixedPointSystem, row_value
from mdpspec.tensors.csr import SparseRows
from mdpspec.tensors.graph import Floats, Indices


class Core:
    """Splits a system into a core that must be factored, and a `fringe` of unknowns that no cycle leads to.

    Each unknown of the fringe reads only the core, and later unknowns of the fringe.
    """

    def __init__(self, whole: FixedPointSystem, is_trimmed: bool) -> None:
        size = len(whole.stop)
        self.whole = self.system = whole
        self.fringe = np.empty(size if is_trimmed else 0, np.int32)
        if is_trimmed:
            self.fringe = self.fringe[: _list_fringe(whole.rows, np.zeros(size, np.int32), self.fringe)]
        self.kept: slice | np.ndarray = slice(None)
        if len(self.fringe):
            is_kept = np.ones(size, np.bool_)
            is_kept[self.fringe] = False
            self.kept = np.flatnonzero(is_kept)
            self.system = whole.taking(self.kept)
            self.system.rows.column[:] = (np.cumsum(is_kept, dtype=np.int32) - 1)[self.system.rows.column]


class CoreFactors:
    def __init__(self, fronts: Fronts, core: Core) -> None:
        self._factors = Factors(fronts, core.system)
        self._kept = core.kept
        self._fringe = core.fringe
        self._whole = core.whole if len(core.fringe) else None

    def solve(self, constant: Floats, is_transposed: bool = False) -> Floats:
        """Solve the whole system, core and fringe, as `Factors.solve` does."""
        if self._whole is None:
            return self._factors.solve(constant, is_transposed)
        x = constant.copy()
        if is_transposed:
            _pass_on(self._whole.rows, self._fringe, x)
        x[self._kept] = self._factors.solve(x[self._kept], is_transposed)
        if not is_transposed:
            _collect(self._whole._replace(constant=constant), self._fringe, x)
        return x


@kernel
def _list_fringe(rows: SparseRows, readers: Indices, fringe: Indices) -> int:
    """List the fringe by Kahn's topological sort, and return its size. At least one unknown stays in the core."""
    for read in rows.column:
        readers[unsigned(read)] += 1
    done = size = 0
    for i in range(len(readers)):
        if readers[i] == 0:
            fringe[size] = i
            size += 1
    while done < size:
        for read in rows.column[rows.starts[fringe[done]] : rows.starts[fringe[done] + 1]]:
            readers[unsigned(read)] -= 1
            if readers[unsigned(read)] == 0:
                fringe[size] = read
                size += 1
        done += 1
    return min(size, len(readers) - 1)


@kernel
def _collect(system: FixedPointSystem, fringe: Indices, x: Floats) -> None:
    for i in fringe[::-1]:
        x[i] = row_value(system, i, x)


@kernel
def _pass_on(rows: SparseRows, fringe: Indices, x: Floats) -> None:
    for i in fringe:
        for k in range(rows.starts[i], rows.starts[i + 1]):
            x[rows.column[k]] += rows.weight[k] * x[i]
