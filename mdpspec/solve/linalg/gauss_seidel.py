"""Gauss-Seidel sweeps over a `FixedPointSystem`."""

from __future__ import annotations

from itertools import pairwise

from mdpspec.runtime.kernels import kernel, unsigned
from mdpspec.solve.linalg.system import FixedPointSystem, row_value
from mdpspec.solve.tuning import Tuning
from mdpspec.tensors.graph import Floats, Indices, Offsets
from mdpspec.tensors.partition import over

TILE = 64  # unknowns that are swept, or skipped, together
STRIPES = 8


class RedBlackStripes:
    """Cuts the unknowns into stripes. If each reads only its neighbours, alternate stripes are swept in parallel."""

    def __init__(self, starts: Offsets, column: Indices, tuning: Tuning) -> None:
        """Unknown `i` reads `column[starts[i]:starts[i + 1]]`."""
        size = len(starts) - 1
        self.turns = [[(0, size)]]
        if len(column) < tuning.striped_entries or size < STRIPES * TILE:
            return
        cuts = [*(size * i // STRIPES // TILE * TILE for i in range(STRIPES)), size]
        stripes = list(pairwise(cuts))
        for i, (low, high) in enumerate(stripes):
            read = column[starts[low] : starts[high]]
            if read.min(initial=low) < cuts[max(i - 1, 0)] or read.max(initial=low) >= cuts[min(i + 2, STRIPES)]:
                return
        self.turns = [stripes[::2], stripes[1::2]]

    def relax(self, system: FixedPointSystem, times: int, x: Floats) -> Floats:
        """Sweeps in place. Each stripe gets all its sweeps at once, while it is in the cache."""
        for pieces in self.turns:
            over(pieces, _relax, system, x, times)
        return x


@kernel
def _relax(system: FixedPointSystem, x: Floats, times: int, low: int, high: int) -> None:
    for _ in range(times):
        for i in range(unsigned(low), high):
            x[i] = row_value(system, i, x)
