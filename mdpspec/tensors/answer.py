"""What a solver is asked, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from mdpspec.limits import Limits
from mdpspec.tensors.graph import Flags, Floats, Indices, Offsets, Tensors, Timing
from mdpspec.tensors.policy import ByTime, certain

Method = Literal["auto", "value-iteration", "policy-iteration", "modified-policy-iteration", "linear-solve"]

SEARCH_TOLERANCE = 1e-3  # the default `tol` of a model with hidden variables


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
    values_only: bool = False  # in a large model, close decisions and the bias are then left rough
    least_size: float = 0.0  # a smaller value need be no more accurate than one of this size
    time: float | None = None  # with a deadline, the time that the answer is for; by default, each state's earliest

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

    def counted_in(self, tensors: Tensors) -> Tensors:
        """Return the same model under these rewards. A goal is then only a place to stop."""
        is_average = tensors.criterion.kind == "average"
        criterion = replace(tensors.criterion, kind="average" if is_average else "total", logit=None)
        paid = self._replace(timing=self.timing or tensors.timing)
        return replace(tensors, criterion=criterion, goal=None, **paid._asdict())


class Bounded(NamedTuple):
    values: Floats
    errors: Floats


class Choices(NamedTuple):
    """The available actions of some states. State `i` has the choices `first[i]:first[i + 1]`, in declared order."""

    first: Offsets
    action: Indices
    best: Flags  # not told from the optimum by the bounds, or taken by a given policy
    chosen: Offsets  # (states,); the choice that is reported, or -1
    chances: Floats | None = None  # with which each choice is taken, if the policy draws

    @staticmethod
    def only(actions: Indices) -> Choices:
        """Give each state the one choice that it takes, or none for the action -1."""
        acts = actions >= 0
        first = np.append(0, np.cumsum(acts))
        return Choices(first, actions[acts], np.ones(first[-1], np.bool_), np.where(acts, first[:-1], -1))

    def counts(self, flags: Flags) -> Offsets:
        """Count each state's flagged choices."""
        return np.diff(np.append(0, np.cumsum(flags))[self.first])

    @property
    def owners(self) -> Offsets:
        return np.repeat(np.arange(len(self.chosen)), np.diff(self.first))

    @property
    def weights(self) -> Floats:
        """The chance of each choice, whether or not the policy draws."""
        return certain(self.chosen, len(self.action)) if self.chances is None else self.chances

    @property
    def taken(self) -> Offsets:
        """The action of each state, or -1."""
        return np.append(self.action, -1)[self.chosen]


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
    undecided: Flags | None = None  # like `best`; after `values_only`, the choices that a closer solve might rule out
    chances: Floats | None = None  # in a game with intervals, those that nature gives its edges
    weights: Floats | None = None  # like `best`; under `logit`, the chance with which the optimum takes each choice
    by_time: ByTime | None = None  # with a deadline, the whole optimal policy
    given_up: frozenset[str] = frozenset()  # the solvers that proved too slow, which that solve need not try again
