"""A solved model, as reports and analyses read it. Each engine works out what is asked, for the states that are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from mdpspec.constraints.answer import Constrained
from mdpspec.diagnostics import UsageError
from mdpspec.results.built_model import BuiltModel, Ids, as_array
from mdpspec.results.state_names import At, Pattern, StateNames, is_start, patterns
from mdpspec.support.caching import cached_property
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.answer import Bounded, Choices, Options, Snapshot
from mdpspec.tensors.game import Game
from mdpspec.tensors.graph import Flags, Floats, Offsets
from mdpspec.tensors.names import show_state

PAGE_CHOICES = 2**19  # that are worked out at a time, so that output takes little memory however large the model
UNDERFLOWING = 1e-250  # a model with so small a value very likely has others that are too small for a double


class Figure(NamedTuple):
    value: float
    error: float


class Switch(NamedTuple):
    time: float  # A decision from this time on takes the action below.
    chances: dict[str, float]  # of each action; there is only one, unless the policy draws

    @property
    def action(self) -> str:
        return max(self.chances, key=self.chances.__getitem__)


class Risk(NamedTuple):
    """What `cvar` says of a policy, from the start."""

    value: float  # the mean of the worst share of totals
    error: float
    value_at_risk: float  # the best total within that share


@dataclass(frozen=True, eq=False)
class Rows:
    """The names, values, errors, choices and biases of some states, ready to be printed or saved."""

    ids: Offsets
    states: StateNames
    values: Floats
    errors: Floats  # that limit the printed digits
    choices: Choices
    bias: Bounded | None
    undetermined: Flags | None  # where the values are too small to rank the actions; None if that is nowhere so
    opponent: Flags | None = None  # where the opponent moves, if there is one

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(ABC):
    """The values and actions of the optimal policy, or of a given one. With a horizon, they are those of one step."""

    model: BuiltModel
    options: Options
    policy_name: str | None = None
    policy_files: tuple[Path, ...] = ()
    is_policy_listed: bool = False  # whether the user gave the policy state by state, and not by its name
    constrained: Constrained | None = None  # for the optimum under `subject to`
    seconds: float = 0.0

    @property
    @abstractmethod
    def method(self) -> str:
        """The algorithm that found the values."""

    @property
    @abstractmethod
    def iterations(self) -> int:
        """Its sweeps, or the policies that it evaluated."""

    @property
    @abstractmethod
    def error_bound(self) -> float | None:
        """The largest absolute error of any finite value, or `None` if that is unknown."""

    @property
    @abstractmethod
    def pays_nothing(self) -> bool:
        """Whether every expected reward is 0, whatever the action."""

    @property
    @abstractmethod
    def gain(self) -> Figure | None:
        """The value of an average, where the bounds cannot tell it apart in any two states."""

    @abstractmethod
    def with_transitions(self) -> Result:
        """Solve the same problem on the stored engine, unless this is its result. Call it through `as_stored`."""

    @abstractmethod
    def values(self, ids: Ids) -> Floats:
        """Return the values of some states. One that depends on an unexplored state is NaN."""

    @abstractmethod
    def errors(self, ids: Ids) -> Floats: ...

    @abstractmethod
    def bias(self, ids: Ids) -> Bounded | None: ...

    @abstractmethod
    def actions(self, ids: Ids) -> np.ndarray:
        """Return the action of each state, or -1. For many states, that is quicker than `choices`."""

    @abstractmethod
    def choices(self, ids: Ids) -> Choices: ...

    @abstractmethod
    def q_values(self, ids: Ids) -> Bounded:
        """Return what each of their `choices` is worth, if it is taken once and the policy is followed afterwards."""

    @abstractmethod
    def rewards(self, ids: Ids) -> Floats:
        """Return the expected reward of each of their `choices`."""

    @abstractmethod
    def totals(self, terms: Sequence[str], ids: Ids) -> list[Bounded | str]:
        """Sum or average each named term under the policy, as the objective is. A text says why that failed."""

    @abstractmethod
    def totals_by_step(self, term: str) -> Iterator[Bounded]:
        """With a horizon, yield a term's totals in the `known` states of each step, from the first."""

    @abstractmethod
    def at_step(self, step: int) -> Self:
        """With a horizon, return the result of another step."""

    def at_time(self, time: float | None) -> Self:
        """Return the result whose rows are those of a time. With None, they are those of every phase of the clock."""
        return self

    def switches(self, ids: Ids) -> dict[int, list[Switch]]:
        """Return the later changes of action in some states, by their places among the `ids`. Most states have none."""
        return {}

    @property
    def has_switches(self) -> bool:
        return False

    def every_step(self) -> Iterator[Self]:
        """Yield the result of each step at which an action is taken, in order; itself where there is no horizon."""
        return map(self.at_step, range(self.model.horizon)) if self.model.horizon else iter([self])

    @property
    def is_given(self) -> bool:
        """Whether the actions are those of a given policy, and not simply the best ones."""
        return self.policy_name is not None

    @property
    def game(self) -> Game | None:
        """With an opponent or intervals, who else has a choice, and whose policy is fixed."""
        return None

    @property
    def is_random(self) -> bool:
        """Whether the policy draws its action in some state, at this step."""
        return False

    @property
    def tickets(self) -> list[tuple[float, Self]]:
        """The policies among which one is drawn before the first step, with their chances. Mostly there are none."""
        return []

    @property
    def mixture(self) -> list[tuple[float, Self]]:
        """The tickets, or else this result with a chance of 1."""
        return self.tickets or [(1.0, self)]

    @property
    def trace(self) -> tuple[Snapshot, ...]:
        return ()

    @property
    def step(self) -> int:
        """With a horizon, the step that the values and actions are for."""
        return self.options.step

    @property
    def inputs(self) -> tuple[Path, ...]:
        """Every file that was read for it, and so must not be written over."""
        return (*self.model.inputs, *self.policy_files)

    @property
    def plain_options(self) -> Options:
        """Options with this result's tolerance and step, for solving something else by the default method."""
        return Options(self.options.tol, step=self.step, limits=self.model.limits)

    @property
    def is_textbook(self) -> bool:
        """Whether the iteration was cut off by the user's own rule, and not by the bound."""
        return self.options.stops_early

    @property
    def has_one_gain(self) -> bool:
        return self.gain is not None

    @cached_property
    def known(self) -> Ids:
        """The states whose value is known at this step."""
        return self._known(self._of_this_time(self.model.of_step(self.step)))

    @property
    def start(self) -> float | None:
        """The value of the start distribution, at step 0."""
        return self.bounded_start.value if self.bounded_start else None

    @cached_property
    def bounded_start(self) -> Figure | None:
        if self.constrained:
            return Figure(self.constrained.value, self.constrained.error)
        return Figure(self.risk.value, self.risk.error) if self.risk else self.mean

    @cached_property
    def risk(self) -> Risk | None:
        """Under `cvar`, the figure of the policy. Otherwise it is None."""
        return None

    @property
    def is_optimal_only_at_start(self) -> bool:
        """Tell whether the objective ranks policies only from the start, and not state by state."""
        return self.constrained is not None or self.model.attitude == "cvar"

    @cached_property
    def mean(self) -> Figure | None:
        """The mean of the start's values. Under `cvar` that is not the figure that is optimised."""
        if self.model.start is None:
            return None
        ids, chances = self.model.start
        firsts = [(chance, each.at_step(0)) for chance, each in self.mixture]
        with np.errstate(invalid="ignore"):
            value = sum(chance * float(chances @ each.values(ids)) for chance, each in firsts)
        return Figure(value, sum(chance * float(chances @ each._shown_errors(ids)) for chance, each in firsts))

    @cached_property
    def start_action(self) -> str | None:
        """The first action, where the start is one state and the action is not drawn."""
        start, first = self.model.start, self.at_step(0)
        if start is None or len(start[0]) > 1 or first.is_random or self.tickets:
            return None
        (action,) = first.choices(start[0]).taken
        return self.model.actions.label(action) or None if action >= 0 else None

    def select(self, at: At = None) -> Ids:
        """Return the known states that match any of the patterns, each of which must match some."""
        found = [self._matching(pattern) for pattern in patterns(at)]
        return self.known if not found else found[0] if len(found) == 1 else np.unique(np.concatenate(found))

    @property
    def choices_per_state(self) -> int:
        """On average or, where choices are not counted, at most."""
        _, choices = self.model.sizes
        return len(self.model.actions) if choices is None else choices // len(self.model.states.table)

    def pages(self, ids: Ids) -> Iterator[Ids]:
        """Cut some states into parts whose choices take little memory. There is at least one part."""
        size = max(1, PAGE_CHOICES // max(self.choices_per_state, 4))
        return (ids[first : first + size] for first in range(0, max(len(ids), 1), size))

    def rows(self, ids: Ids) -> Rows:
        values, choices, undetermined = self.values(ids), self.choices(ids), None
        if self._has_underflow:
            undetermined = (np.abs(values) < UNDERFLOWING) & (choices.counts(choices.best) > 1)
        names = self.model.named(ids)
        errors, bias = self._shown_errors(ids), self.bias(ids)
        return Rows(as_array(ids), names, values, errors, choices, bias, undetermined, self.opponent_moves(ids))

    def is_fixed(self, ids: Ids) -> Flags:
        """Flag the states whose action is that of a given policy, be it ours or the opponent's."""
        return self.game.is_fixed[as_array(ids)] if self.game else np.full(len(ids), self.is_given)

    def opponent_moves(self, ids: Ids) -> Flags | None:
        """Flag the states in which the opponent picks the action. Return None if the model has no opponent."""
        return None

    def _shown_errors(self, ids: Ids) -> Floats:
        """A textbook's iterates are shown as they are."""
        return np.zeros(len(ids)) if self.is_textbook else self.errors(ids)

    @cached_property
    def _has_underflow(self) -> bool:
        if self.is_given or not self.model.has_actions:
            return False
        return any(((sizes > 0) & (sizes < UNDERFLOWING)).any() for sizes in map(np.abs, self._all_values()))

    @abstractmethod
    def _all_values(self) -> Iterator[Floats]:
        """Yield the values of this step in parts, in any order."""

    @abstractmethod
    def _known(self, ids: Ids) -> Ids: ...

    def _of_this_time(self, ids: Ids) -> Ids:
        return ids

    def _matching(self, pattern: Pattern) -> Offsets:
        found = as_array(self._known(self.model.matching(pattern, self.step)))
        if (clock := self.model.clock) and not (
            is_start(pattern) or clock.variable in self.model.states.pinned(pattern)
        ):
            found = as_array(self._of_this_time(found))
        if not len(found):
            raise no_such_state(self.model, pattern, self.step, self.is_given)
        return found


def no_such_state(model: BuiltModel, pattern: Pattern, step: int, is_given: bool = False) -> UsageError:
    when = f" at step {step}" if model.horizon is not None else ""
    reason = "is an obstacle"
    if model.start is not None:
        reason += ", or cannot be reached from `start`" + " under this policy" * is_given
    shown = pattern if isinstance(pattern, str) else show_state(pattern)
    return wrong_call("no-such-state", f"no state matches `{shown}`{when}", f"such a state {reason}")
