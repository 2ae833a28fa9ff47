"""The equations of one policy."""

from __future__ import annotations

from typing import NamedTuple

from numpy.typing import NDArray

from mdpspec.runtime.kernels import inline, prefetch, unsigned
from mdpspec.tensors.csr import SparseRows, rows_at
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.rows import weighted_sum


class FixedPointSystem(NamedTuple):
    """`x = constant + rows @ x`, where no weight is negative and each row sums to `1 - stop`."""

    rows: SparseRows
    constant: Floats
    stop: Floats  # stored separately, since it may be too small to show in the row's sum

    def taking(self, rows: NDArray) -> FixedPointSystem:
        return FixedPointSystem(rows_at(self.rows, rows), self.constant.take(rows), self.stop.take(rows))


@inline
def row_value(system: FixedPointSystem, row: int, x: Floats) -> float:
    starts, column, weight = system.rows
    begin = unsigned(starts[row])
    prefetch(weight, begin + 256)
    prefetch(column, begin + 256)
    return system.constant[row] + weighted_sum(column, weight, begin, starts[row + 1], 0, x)
