"""Stores constant scalars in an array, so that the model can read one without a chain of tests."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mdpspec.check.partial_eval.scalars import is_unsettled, settle
from mdpspec.check.partial_eval.values import Computed, Faulting, Pool, Residual, Symbols, as_number, symbols_among
from mdpspec.ir.expressions import Number


class Column(NamedTuple):
    """Constant scalars, some of which may be `Faulting`, as an array."""

    numbers: np.ndarray
    low: Number
    high: Number
    stride: int  # the common difference, if the items are evenly spaced integers, and otherwise 0
    usable: Pool | None  # flags the items that are not `Faulting`; None if no item is `Faulting`
    symbols: Symbols | None
    settled: Pool | None


def column_of(pool: Pool) -> Column | None:
    items = usable = filled = pool.items
    if Residual in pool.types:
        return None
    if Faulting in pool.types:
        usable = [item for item in items if type(item) is not Faulting]
        filled = [usable[0] if type(item) is Faulting else item for item in items]
    real = pool.sort == "real"
    numbers = np.array(list(map(as_number, filled)) if pool.sort == "symbol" else filled, float if real else np.int64)
    low, high = numbers.min().item(), numbers.max().item()
    if math.isnan(low):
        low, high = -math.inf, math.inf
    steps = np.diff(numbers) if not real and max(-low, high) < 2**60 else numbers[:0]
    return Column(
        numbers,
        low,
        high,
        int(steps[0]) if len(steps) and (steps == steps[0]).all() else 0,
        Pool([type(item) is not Faulting for item in items]) if len(usable) < len(items) else None,
        symbols_among(usable[:1]),
        Pool([settle(item) for item in items]) if Computed in pool.types and any(map(is_unsettled, items)) else None,
    )
