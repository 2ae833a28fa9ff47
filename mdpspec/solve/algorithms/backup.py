"""The Bellman backup as the algorithms see it, whichever engine works it out."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from mdpspec.solve.certificate.macqueen import Change
from mdpspec.tensors.graph import Flags, Floats, Indices


class Backup(Protocol):
    """The state of modified policy iteration: maximised values `v`, their last backup, and its greedy policy.

    A backup owns its vectors, so its methods take and return only scalars.
    """

    can_terminate: bool
    margin: float  # the last backup's Q-values are exact where they are this close to the best

    def improve(self, margin: float) -> Change:
        """Back up `v`. Q-values more than `margin` below the best need not be worked out."""

    def evaluate(self, residual: float, effort: int) -> None:
        """Move `v` towards the policy's values. It is enough to get the change below `residual`.

        Where the model cannot terminate, the part of a change that is common to all states is left out.
        """

    def least_size(self, shift: float) -> float:
        """Return a lower bound on `abs(value + shift)` over the non-terminal states."""


class Choice(NamedTuple):
    policy: Indices  # -1 where no action is taken
    rival: Floats  # the greatest Q-value among the state's other actions, or `-inf`


class Operator(Protocol):
    """The backup as a function of maximised values. Each method returns new vectors."""

    rounding: float  # the rounding error of a Q-value, relative to the sizes of its terms
    states: Flags | slice  # the entries of a vector that stand for states; the others back up to 0

    def backup(self, values: Floats) -> Floats: ...

    def following(self, policy: Indices) -> Callable[[Floats], Floats]:
        """Return the backup of a policy."""

    def first_reaching(self, values: Floats, least: Floats) -> Choice:
        """Choose in each state the first action whose Q-value is at least `least`."""
