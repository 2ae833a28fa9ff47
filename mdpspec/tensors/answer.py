"""What a solver is asked, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from mdpspec.limits import Limits
from mdpspec.tensors.graph import Flags, Floats, Indices, Timing

Method = Literal["auto", "value-iteration", "policy-iteration", "modified-policy-iteration", "linear-solve"]

# The probability of each of the states' choices; with a horizon, perhaps as a function of the step.
Weights = Floats | Callable[[int], Floats]


@dataclass(frozen=True, eq=False)
class Options:
    tol: float = 1e-6
    method: Method = "auto"
    step: int = 0  # with a horizon, the step that the answer is for
    in_place: bool = False
    stop_delta: float | None = None
    stop_norm: Literal["max", "sum"] = "max"
    sweeps: int | None = None
    from_policy: Floats | None = None  # weights
    trace: bool = False
    limits: Limits = field(default_factory=Limits)

    @property
    def stops_early(self) -> bool:
        """Whether the user's own rule ends the iteration, and not the bound."""
        return self.stop_delta is not None or self.sweeps is not None

    @property
    def is_textbook(self) -> bool:
        return self.stops_early or self.in_place or self.trace or self.from_policy is not None


class Rewards(NamedTuple):
    """What a model pays, with the shapes that `Tensors` gives."""

    reward: Floats
    terminal_value: Floats
    final_value: Floats | None = None
    timing: Timing | None = None  # by default the model's own
    endless: Floats | None = None


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The values after one sweep, or one policy with its values."""

    values: Floats
    policy: Indices | None = None


@dataclass(frozen=True, eq=False)
class Answer:
    values: Floats  # (states,); NaN where it depends on an unexplored state
    errors: Floats  # (states,); each value's proved absolute error; 0 for an infinite value, `inf` where none is known
    policy: Indices  # (states,); the choice that is taken, or a given policy's likeliest; -1 where there is none
    best: Flags  # (the states' choices,); not told from the optimum by the bounds, or taken by a given policy
    method: str
    iterations: int
    bias: Floats | None = None  # (states,); for "average"
    bias_errors: Floats | None = None
    trace: tuple[Snapshot, ...] = ()
    certified: Flags | None = None  # like `best`; a policy of these choices that is sure to stop earns the values
