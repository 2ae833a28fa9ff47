"""Describes a program whose steps are split into a decision, which takes no time, and a wait.

That is needed where events occur during a fixed duration, where the clock changes something during a wait, and where an
action draws under a real horizon. The wait then has states of its own. They have the variables of the waiting state,
and internal ones that remember the action. The first choice of such a state is the race of its events. If the wait can
expire, the last choice says where that leads, and pays its length to the hidden term `EXPIRY`.
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass

EXPIRY = "(expiry)"
NEEDS_SPLITTING = "needs-splitting"  # the code of the fault by which a search shows that the steps must be split
UNUSED_START = -1  # a value of `doing` that only stands for an obstacle among the first states


@dataclass(frozen=True)
class Phases:
    """The stretches of time within which nothing that the spec reads of the clock changes."""

    variable: int  # It holds a label for the phase, which is the time at which that begins, or just after it.
    labels: tuple[float, ...]
    begins: tuple[float, ...]
    ends: tuple[float, ...]  # A phase may be a single moment. Without a horizon, the last one ends at infinity.

    def at(self, time: float) -> int:
        """Return the phase in which a time lies."""
        return bisect_right(self.labels, time * (1 + 1e-12)) - 1


@dataclass(frozen=True)
class Splitting:
    doing: int  # the variable that is 0 in a state where a decision is due
    phases: Phases | None
    is_fixed: bool  # whether the waits that expire are fixed durations, and not waits for the next event
