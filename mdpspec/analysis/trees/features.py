"""What a tree may test in each state that has a decision to make."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from mdpspec.analysis.queries import evaluator
from mdpspec.ir.program import Quantity
from mdpspec.results.stored_model import StoredModel
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.tensors.graph import Offsets

ALIKE = 1e-9  # Reals that differ by this share of their size may differ only by rounding, so no test separates them.
SHORT_DIGITS, SLIVER = 9, 1e-4
BYTES = 24  # for each state and feature


@dataclass(frozen=True, eq=False)
class Feature:
    """Something that a tree can test: a number, or whether a Boolean or a symbol `equals` some value.

    In the second case, the answer yes has the rank 0.
    """

    quantity: int
    ranks: np.ndarray  # the rank of each state's value among the distinct values
    levels: np.ndarray | None = None  # for a number, one value of each rank
    equals: int | None = None

    def threshold(self, cut: int, lean: int) -> tuple[str, int | float]:
        """Return the operator and the number of a test that holds for exactly the ranks up to `cut`."""
        assert self.levels is not None
        low, high = self.levels[cut : cut + 2].tolist()
        if isinstance(low, int):
            return "<=", low
        if not lean:
            return "<", _roundest(low, high)
        operator, end = ("<", high) if lean > 0 else ("<=", low)
        if float(f"{end:.{SHORT_DIGITS}g}") == end:
            return operator, end
        # Another program might round such a point differently, so the threshold keeps just clear of it.
        return "<", _roundest(*sorted([end, end - lean * SLIVER * (high - low)]))


class Features:
    """The features of the non-terminal `states`. A state's row is its position in `states`, and in each array."""

    def __init__(self, model: StoredModel, quantities: Sequence[Quantity]) -> None:
        self.states = np.flatnonzero(~model.states.terminal)
        self.quantities, self.values = _evaluated(model, quantities, self.states)
        self.features: list[Feature] = []
        self.integers: dict[int, np.ndarray] = {}  # the ranks of each integer quantity that varies
        budget, seen = MemoryBudget(model.limits), set()
        for place, (quantity, values) in enumerate(zip(self.quantities, self.values, strict=True)):
            for feature in _features_of(place, quantity, values):
                if quantity.kind == "int" and feature.ranks.any():
                    self.integers[place] = feature.ranks
                if feature.ranks.any() and (key := feature.ranks.tobytes()) not in seen:
                    seen.add(key)
                    self.features.append(feature)
                    budget.require_more(BYTES * len(values) * len(seen), "listing what a tree may test")
        # A model with nothing to test still needs one order of its rows.
        self.ranks = np.array([each.ranks for each in self.features] or [np.zeros(len(self.states))], np.int32)


def _evaluated(
    model: StoredModel, quantities: Sequence[Quantity], states: Offsets
) -> tuple[list[Quantity], list[np.ndarray]]:
    """Work out the quantities, and leave out any `let` that has no value in some state."""
    columns, faulted = evaluator(model, [each.value for each in quantities], [])({}, states)
    if not faulted.any():
        return list(quantities), columns
    if len(quantities) == 1:
        return [], []
    half = len(quantities) // 2
    first, second = (_evaluated(model, part, states) for part in (quantities[:half], quantities[half:]))
    return first[0] + second[0], first[1] + second[1]


def _features_of(place: int, quantity: Quantity, values: np.ndarray) -> Iterator[Feature]:
    levels, ranks = np.unique(values, return_inverse=True)
    if quantity.kind == "real":
        sizes = np.maximum(np.abs(levels[1:]), ALIKE**0.5 * np.abs(levels).max(initial=0.0))
        is_new = np.append(True, np.diff(levels) > ALIKE * sizes)
        yield Feature(place, (np.cumsum(is_new) - 1)[ranks], levels[is_new])
    elif quantity.kind == "int":
        yield Feature(place, ranks, levels)
    else:
        tested = [1] if quantity.kind == "bool" else levels.tolist()[: 1 if len(levels) == 2 else None]
        for value in tested if len(levels) > 1 else ():
            yield Feature(place, (values != value).astype(np.int32), equals=value)


def _roundest(low: float, high: float) -> float:
    """Return the shortest decimal in the middle half of a gap, so that rounding puts no value on the wrong side."""
    middle, reach = low / 2 + high / 2, high / 4 - low / 4
    decimals = (round(middle, digits) for digits in count(-math.ceil(math.log10(max(-low, high)))))
    return next(decimal for decimal in decimals if abs(decimal - middle) <= reach) + 0.0
