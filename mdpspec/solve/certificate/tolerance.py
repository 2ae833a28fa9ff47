"""Says how large the error of a value may be."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mdpspec.runtime.arrays import slices
from mdpspec.solve.certificate.rounding import largest
from mdpspec.tensors.graph import Floats, Tensors

NEGLIGIBLE = 1e-280  # an error this small meets any tolerance, since doubles underflow soon after


@dataclass(frozen=True)
class Tolerance:
    """An error may be `relative` times the size of its value, or times `floor` if that is more.

    Solvers aim at the `sharp` tolerance, which has no floor, so that a small value is as accurate as a large one. The
    floor only decides whether to fail when gains and losses cancel, so that rounding puts that aim out of reach.
    """

    relative: float
    floor: float
    aimed_floor: float = 0.0  # a floor for the aim too, if the caller does not need small values to be accurate

    @classmethod
    def of(cls, tensors: Tensors, relative: float, aimed_floor: float = 0.0) -> Tolerance:
        """Return a model's tolerance. Its floor is the largest reward, capped at 1, or `aimed_floor` if higher."""
        if tensors.criterion.is_chance:
            return cls(relative, 0.0)
        paid = [tensors.reward] if tensors.criterion.kind == "average" else tensors.payments
        return cls(relative, max(aimed_floor, min(1.0, max(map(largest, paid)))), aimed_floor)

    @property
    def sharp(self) -> Tolerance:
        return replace(self, floor=min(self.floor, self.aimed_floor))

    @property
    def least_scale(self) -> float:
        return max(self.floor, NEGLIGIBLE / self.relative)

    def scale(self, values: Floats) -> Floats:
        return np.maximum(np.abs(values), self.least_scale)

    def excess(self, values: Floats, errors: Floats | float) -> Floats:
        """Return each error divided by the error that is allowed. A value that is infinite or unknown has 0."""
        least_size = np.fmax(0.0, np.abs(values) - errors)
        return np.where(np.isfinite(values), errors / (self.relative * self.scale(least_size)), 0.0)

    def worst_excess(self, values: Floats, errors: Floats) -> float:
        return float(np.max([self.excess(values[part], errors[part]).max() for part in slices(len(values))], initial=0))

    def is_met(self, values: Floats, errors: Floats) -> bool:
        return self.worst_excess(values, errors) <= 1
