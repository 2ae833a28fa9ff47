"""The one loop of policy iteration. Its users differ in how they evaluate and improve."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Protocol


class Steps(Protocol):
    def evaluate(self, round_number: int) -> None:
        """Compute or approximate the values of the current policy."""

    def improve(self, round_number: int) -> Hashable | None:
        """Improve the policy. Return None to stop, or else a key for the new state, by which cycles are detected."""


def iterate_policies(steps: Steps, most_rounds: int) -> int:
    """Alternate evaluation and improvement until they stop or cycle, and return the number of rounds."""
    seen = set()
    for round_number in range(1, most_rounds):
        steps.evaluate(round_number)
        state = steps.improve(round_number)
        if state is None or state in seen:
            return round_number
        seen.add(state)
    return most_rounds
