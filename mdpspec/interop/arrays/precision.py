"""Allows for the rounding errors in given probabilities, according to the type in which they were computed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from mdpspec.tensors.graph import Flags, Floats

DOUBLE = float(np.finfo(np.float64).eps)
SINGLE = float(np.finfo(np.float32).eps)
SUM_TOLERANCE = 1e-9  # as in a spec
# Two units in the last place of half precision. A row that sums to 0.99 is a mistake in any type.
WIDEST_TOLERANCE = 2e-3


def epsilon_of(types: Iterable[Any]) -> float:
    """Return the machine epsilon of the coarsest of some NumPy or pandas types, and at least that of a double."""
    plain = (np.dtype(getattr(kind, "type", kind)) for kind in types)
    return max([DOUBLE, *(float(np.finfo(kind).eps) for kind in plain if kind.kind == "f")])


def sum_tolerance(terms: Any, epsilon: float) -> Any:
    """Return how far from 1 a sum of `terms` probabilities may be."""
    return np.clip((terms + 1) * epsilon, SUM_TOLERANCE, WIDEST_TOLERANCE)


def is_residue(probabilities: Floats, epsilon: float) -> Flags:
    """Flag the probabilities that are 0, or that are only what rounding leaves of a difference such as `1 - 0.7 - 0.3`.

    Such a residue is a few units in the last place of the terms. So it has few significant binary digits, which tells
    it apart from a real probability such as 1e-17.
    """
    epsilon = min(epsilon, SINGLE)  # in half precision, a few units in the last place are an ordinary probability
    flags = np.abs(probabilities) <= 4 * epsilon
    small = probabilities[flags]
    grain = 2.0 ** round(1.5 * np.log2(epsilon))
    flags[flags] = (small < 0) | (small % grain == 0)
    return flags
