"""The one storage form: a sparse graph of states and draw nodes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Offsets = NDArray[np.int64]
Flags = NDArray[np.bool_]


class Graph(NamedTuple):
    """Plain, contiguous arrays that a kernel takes as one argument.

    Node `n` owns the choices `first[n]:first[n + 1]`. Choice `c` leads to node `base[c] + column[k]` with
    `probability[k]`, for each `k` in `row_start[row[c]]:row_start[row[c] + 1]`. Choices may share a row. A row's
    targets differ, in any order; its probabilities are positive, and sum to 1 but for rounding.
    """

    first: Indices  # (nodes + 1,)
    row: Indices  # (choices,)
    base: Indices  # (choices,)
    row_start: Offsets  # (rows + 1,)
    column: Indices  # (entries,)
    probability: Floats  # (entries,)


@dataclass(frozen=True)
class Criterion:
    """What the value of a state is. Values are in the units of `Tensors.reward`.

    "safety" is the chance of never being in a terminal state that is worth 0. It is a total in which every other end
    is worth 1, as is never stopping; since the sink is worth 0, a choice's reward is its chance of `end`.
    """

    kind: Literal["total", "until", "probability", "safety", "average"]
    maximize: bool
    discount: float = 1.0  # below 1 only for "total"
    horizon: int | None = None  # only for "total", "probability" and "safety"
    missed: float = np.inf  # for "until": the value, `inf` or `-inf`, of a policy that may miss the goal
    complement: float | None = None  # `1 - discount`, where the discount is too near 1 to show it
    logit: float | None = None  # only for "total"; each step also earns the entropy of its action, times this scale

    @property
    def stopping(self) -> float:
        """`1 - discount`, as accurately as it is known."""
        return self.complement if self.complement and self.discount < 1 else 1 - float(self.discount)

    @property
    def sign(self) -> float:
        """Turns values into ones that are to be maximised, and back."""
        return 1.0 if self.maximize else -1.0

    @property
    def is_chance(self) -> bool:
        return self.kind in ("probability", "safety")


class Expiry(NamedTuple):
    """In a model whose steps are split, where a state goes if its wait runs out before any event."""

    target: Indices  # (states,); a state or the sink, or -1 where nothing runs out
    length: Floats  # (states,); of a fixed duration, or 0 where it is the phase that runs out


class PhaseTable(NamedTuple):
    """The stretches of time into which the clock cuts a model whose steps wait for events."""

    of_state: Indices
    begins: Floats
    ends: Floats  # The last is infinite if there is no horizon.


class Timing(NamedTuple):
    """For a model with time, whose graph is its jump chain.

    Without a horizon, the rewards are already discounted over each step, and the share of the future that the discount
    takes is a chance of going to the sink. An average is per unit of time.
    """

    duration: Floats  # (the states' choices,); expected, and perhaps 0
    discount: float = 1.0  # for a unit of time
    horizon: float | None = None
    at_once: Floats | None = None  # (the states' choices,); with a horizon, the part of `reward` paid as a step begins
    final: Floats | None = None  # (the states' choices,); with a horizon, in place of `final_value` during that step
    lost: Floats | None = None  # (the states' choices,); without a horizon, the share that a discount takes
    for_ever: Floats | None = None  # (the states' choices,); 1 where a loop stands for a wait that never ends
    complement: float | None = None  # as in `Criterion`
    expiry: Expiry | None = None
    # With phases, the rewards and durations of the waits that can expire are not discounted, as under a horizon.
    phases: PhaseTable | None = None

    @property
    def has_deadline(self) -> bool:
        """Whether the values depend on the clock, continuously."""
        return self.horizon is not None or self.phases is not None

    @property
    def discount_rate(self) -> float:
        return rate_of(self.discount, self.complement)


def rate_of(discount: float, complement: float | None) -> float:
    """`-log(discount)`, from `1 - discount` where that is known better."""
    return -math.log1p(-complement) if complement and discount < 1 else -math.log(discount)


@dataclass(frozen=True, eq=False)
class Tensors:
    """The nodes are the states, in order; then one sink, where `end` leads; then the draw nodes, layer by layer.

    A state without choices is terminal. The sink has none and is worth 0. A draw node has one, which is neither
    rewarded nor discounted, and leads only to states, the sink and earlier layers: taken in order, draw nodes find
    their targets done. Choice `c` of a state is worth `reward[c] + discount * (the mean over its targets)`.
    """

    graph: Graph
    states: int
    layers: tuple[int, ...]  # layer `i` is the nodes `layers[i]:layers[i + 1]`; a flat model has `(states + 1,)`
    reward: Floats  # (the states' choices,)
    terminal_value: Floats  # (states,); 0 where not terminal; for "probability", 1 in the goal and 0 elsewhere
    criterion: Criterion
    goal: Flags | None = None  # (states,); for "until" and "probability"
    final_value: Floats | None = None  # (states,); with a horizon, the value once it has run out, terminal or not
    # (states,); with a horizon, states that are first reached as it runs out, and so have no choices though they are
    # not terminal. Their value before then is unknown, and so is any value that depends on it.
    unexplored: Flags | None = None
    timing: Timing | None = None
    # (2, the states' choices); for an undiscounted total or an average. The sink may stand for a wait that never ends.
    # These are the means of the positive part and of the negative part of the rate at which reward accrues in it.
    endless: Floats | None = None

    @property
    def nodes(self) -> int:
        return self.layers[-1]

    @property
    def choices(self) -> int:
        return len(self.reward)

    @property
    def is_terminal(self) -> Flags:
        """Flags the states that have no choices."""
        first = self.graph.first
        return first[: self.states] == first[1 : self.states + 1]

    @property
    def payments(self) -> list[Floats]:
        """Every array that adds to a value."""
        return [paid for paid in (self.reward, self.terminal_value, self.final_value) if paid is not None]

    @property
    def has_horizon(self) -> bool:
        """In steps or in real time."""
        return self.criterion.horizon is not None or (self.timing is not None and self.timing.has_deadline)

    def on_nodes(self, of_states: Flags | None) -> Flags:
        """Leaves the sink and the draw nodes unflagged."""
        assert of_states is not None
        return np.concatenate([of_states, np.zeros(self.nodes - self.states, np.bool_)])

    def without_ignored_rewards(self) -> Tensors:
        is_ignored = self.criterion.kind == "probability" and self.reward.any()
        return replace(self, reward=np.zeros(self.choices)) if is_ignored else self
