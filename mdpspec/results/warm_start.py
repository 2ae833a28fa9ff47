"""Carries the last optimal values from one model to the next, when only their numbers differ."""

from __future__ import annotations

import numpy as np

from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.packing import Keys


class WarmStart:
    """Holds the last solve's values as a guess for the next. A guess only saves time: the answer is still proved."""

    def __init__(self) -> None:
        self._last: tuple[Keys, Floats] | None = None

    def guess(self, states: Keys) -> Floats | None:
        """Return the last values, or the last bias of an average, if they were found for exactly these states."""
        last = self._last
        return last[1] if last and np.array_equal(last[0], states) else None

    def remember(self, states: Keys, answer: Answer) -> None:
        self._last = states, answer.values if answer.bias is None else answer.bias
