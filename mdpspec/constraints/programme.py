"""Solves small linear programmes with HiGHS."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from mdpspec.tensors.graph import Flags, Floats

NUMERICAL_TROUBLE = 4  # a status of `linprog`
_ATTEMPTS = [
    {"primal_feasibility_tolerance": tolerance, "dual_feasibility_tolerance": tolerance, "presolve": presolve}
    for tolerance, presolve in [(1e-10, False), (1e-9, True), (1e-8, False)]  # HiGHS takes nothing below 1e-10
]


class Vertex(NamedTuple):
    value: float
    point: Floats
    prices: Floats  # the dual value of each constraint `row @ x >= limit`


def maximum(
    gains: Floats, rows: Floats, limits: Floats, bounds: object, summing_to_one: Floats | None = None
) -> Vertex | None:
    """Maximise `gains @ x` subject to `rows @ x >= limits` and `bounds`. Return None if there is no optimum."""
    equation = {} if summing_to_one is None else {"A_eq": summing_to_one[None], "b_eq": [1.0]}
    for options in _ATTEMPTS:
        found = linprog(-gains, -rows, -limits, bounds=bounds, method="highs-ds", options=options, **equation)
        if found.status != NUMERICAL_TROUBLE:
            break
    return None if found.status else Vertex(-found.fun, found.x, np.maximum(0.0, -found.ineqlin.marginals))


def best_mixture(gains: Floats, rows: Floats, limits: Floats, is_ray: Flags) -> Vertex | None:
    """Find the shares of some columns that maximise `gains @ shares`, subject to `rows @ shares >= limits`.

    The shares sum to 1, apart from those of rays. A column that is far from the others is scaled down, because
    otherwise a share within rounding of 0 could still matter.
    """
    sizes = np.abs(rows).max(axis=0, initial=0.0)
    sizes = np.where(is_ray & (sizes > 0), sizes, np.maximum(sizes, 1.0))
    found = maximum(gains / sizes, rows / sizes, limits, (0, None), ~is_ray / sizes)
    if found is None:
        return None
    shares = np.maximum(found.point, 0.0) / sizes
    return found._replace(point=shares / shares[~is_ray].sum())
