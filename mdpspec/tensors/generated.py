"""The form of a model that stores no transitions. Generated code computes each backup from the spec."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from mdpspec.diagnostics import SpecError
from mdpspec.runtime.kernels import Matrix
from mdpspec.support.caching import cached_property
from mdpspec.tensors.graph import Criterion, Flags, Floats, Indices, Offsets

Engine = Literal["auto", "stored", "generated"]


@dataclass(frozen=True)
class Box:
    """A numbering of all combinations of the variables' values, in the order that suits the generated code.

    A vector has one entry for each combination, and an index is a position in such a vector. A key is a position in the
    usual order, in which the first variable changes slowest. It is also the state's key in a `StateTable`. `step` is
    not among the variables.
    """

    sizes: tuple[int, ...]  # the number of values of each variable, in declared order
    order: tuple[int, ...]  # the order of the variables in a vector, slowest-changing first
    block: int  # a range of indices that is backed up begins and ends at multiples of this

    @cached_property
    def size(self) -> int:
        return math.prod(self.sizes)

    def stride(self, variable: int) -> int:
        return math.prod(self.sizes[later] for later in self.order[self.order.index(variable) + 1 :])

    def indices_of(self, keys: np.ndarray) -> Offsets:
        return _renumbered(keys, self.sizes, range(len(self.sizes)), self.order)

    def keys_of(self, indices: np.ndarray) -> Offsets:
        return _renumbered(indices, self.sizes, self.order, range(len(self.sizes)))

    def by_key(self, vector: np.ndarray) -> np.ndarray:
        """Reorder a vector by key. The result is a copy unless the two orders are the same."""
        order = [variable for variable in self.order if self.sizes[variable] > 1]  # NumPy allows only 64 axes
        return vector.reshape([self.sizes[variable] for variable in order]).transpose(np.argsort(order)).ravel()


def _renumbered(
    numbers: np.ndarray, sizes: tuple[int, ...], old: range | tuple[int, ...], new: range | tuple[int, ...]
) -> Offsets:
    rest, result = np.asarray(numbers, np.int64), np.zeros(len(numbers), np.int64)
    for variable in reversed(old):
        rest, digit = np.divmod(rest, sizes[variable])
        result += digit * math.prod(sizes[later] for later in new[new.index(variable) + 1 :])
    return result


class QValues(NamedTuple):
    """The Q-values of some states. The `i`th has the choices `first[i]:first[i + 1]`, in the declared order."""

    first: Offsets
    action: Indices
    q: Floats


class GivenPolicy(NamedTuple):
    at: Callable[[int], Indices]  # for a step, the action number at each index of the box, or -1
    reads_step: bool


class Bellman(Protocol):
    """Generated operators on vectors over the box. They use all threads, and results do not depend on how many.

    Values of the objective are multiplied by `criterion.sign`, so that more is better. Values of a named `term` keep
    their sign. A policy holds action numbers, and -1 where no action is taken. A terminal state backs up to its
    terminal value, and a state outside the mask to 0. A state whose step faults, or that reads a NaN, backs up to NaN.
    """

    def backup(
        self, values: Floats, out: Floats, policy: Indices | None = None, step: int = 0, part: range | None = None
    ) -> None:
        """Write each state's best Q-value to `out`, and its best action to `policy` if that is given.

        `part` restricts the backup to a range of indices. `out` must not be the same array as `values`.
        """

    def backups_per_call(self) -> int:
        """Tell how many backups are worth making in one call of `backups`. It is 1 unless each is very brief."""

    def backups(self, values: Floats, step: int, count: int) -> Matrix[np.float64]:
        """Return the values at `step` and the steps before it, a row for each. `values` are those of the next step."""

    def first_reaching(self, values: Floats, least: Floats, policy: Indices, step: int = 0) -> None:
        """Write to `policy` each state's first action whose Q-value is at least `least`.

        `least` is overwritten with the best Q-value among the other actions.
        """

    def follow(
        self,
        values: Floats,
        out: Floats,
        policy: Indices,
        term: str | None = None,
        step: int = 0,
        part: range | None = None,
    ) -> None:
        """Write the Q-values of the policy's actions, which must be available.

        With lanes, a full backup costs little more than this.
        """

    def offers(self, policy: Indices, step: int = 0) -> bool:
        """Tell whether the policy's action is available in every state that needs one."""

    def final_values(self, term: str | None = None) -> Floats:
        """Return the values once the horizon has run out. With no horizon, only terminal states have any."""

    def q_values(self, values: Floats, indices: Offsets, step: int = 0) -> QValues:
        """Return the Q-value of every choice of some states."""


@dataclass(frozen=True, eq=False)
class Generated:
    """A generated model, as a solver needs it. The objective is discounted, is an average, or has a horizon.

    Without a horizon, a NaN in any state of the mask is a fault of the spec. With a horizon, a NaN is a fault only at
    step 0, in a state of `start` or, if there is no start, anywhere in the mask. Any other NaN is only an unknown
    value, since the start cannot reach that state at that step.
    """

    box: Box
    bellman: Bellman
    criterion: Criterion  # includes the horizon, even if the dynamics read `step`
    mask: Flags | None  # a vector that flags the model's states, which lead only to each other; None for all
    start: tuple[Offsets, Floats] | None  # indices, and their probabilities
    can_terminate: bool  # False only if no state is terminal and no step ends
    row_lengths: tuple[int, ...]  # a Q-value is a nested mean; these bound the number of terms at each level
    has_lanes: bool  # whether most of the work is on vectors that serve many choices at once
    fault: Callable[[int, int], SpecError]  # builds the error for a NaN that is a fault, from its index and step
    unexplored: Offsets  # indices of states that are first reached as the horizon runs out, as in `Tensors`
    reads_step: bool = False  # whether the backup differs from step to step
    has_one_sign: bool = False  # True only if the objective's payments are all at least 0, or all at most 0
    has_one_action: bool = False  # True only for a Markov chain
