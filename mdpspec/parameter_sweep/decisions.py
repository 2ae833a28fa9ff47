"""Stores each point's best actions compactly, and finds where they change from one point to the next."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from mdpspec.parameter_sweep.named_choices import NamedChoices, picked
from mdpspec.results.result import Result
from mdpspec.results.solving import stages_of_model
from mdpspec.results.stored_result import StoredResult
from mdpspec.tensors.graph import Flags, Offsets
from mdpspec.tensors.names import show_state
from mdpspec.tensors.policy import certain
from mdpspec.tensors.segments import per_choice
from mdpspec.tensors.visits import visited, visited_next


@dataclass(frozen=True)
class Decisions:
    """The best actions at one point.

    They are compressed, so that they are cheap to send and store, and they are compared by their bytes.
    """

    choices: bytes  # a `NamedChoices`, which most points of a sweep share
    flags: bytes  # for each step, flags for the best choices and for the states in which a change counts

    @staticmethod
    def in_states(result: Result, states: Offsets) -> Decisions:
        """Keep the decisions of some states, at the result's step."""
        choices = result.choices(states)
        flags = [_bits(choices.best, np.ones(len(states), bool))]
        return Decisions(_packed(NamedChoices.of(result, states, choices)), _packed(flags))

    @staticmethod
    def where_visited(result: StoredResult) -> Decisions:
        """Keep the decisions of all states and steps. If the model has a start, only the visited states count."""
        every = np.arange(result.model.compiled.tensors.states)
        return Decisions(
            _packed(NamedChoices.of(result, every, result.choices(every))), _packed(list(_visited_flags(result)))
        )


@dataclass(frozen=True)
class Change:
    """A change between two points: in some states, none of the actions that were best is still best."""

    state: dict[str, Any]
    """The first such state."""
    before: tuple[str, ...]
    """The best actions of that state before the change."""
    after: tuple[str, ...]
    """The best actions of that state after the change."""
    count: int
    """The number of such states. With a horizon, a state counts once for each step."""

    def __str__(self) -> str:
        others = f", and {self.count - 1:,} more" if self.count > 1 else ""
        where = f"{show_state(self.state)}: " if self.state else ""
        return f"{where}{self.before[0]} to {self.after[0]}{others}"


def changes(line: Sequence[Decisions]) -> Iterator[Change | None]:
    """Yield the change from each point to the next, or None where there is none.

    At a tie, only the actions that have been best all along are carried on to the next point.
    """
    carried = _Carried.of(line[0])
    for before, after in pairwise(line):
        change = None
        if after != before:
            carried, change = carried.meeting(_Carried.of(after), is_same_model=after.choices == before.choices)
        yield change


@dataclass(frozen=True, eq=False)
class _Carried:
    choices: NamedChoices
    steps: list[bytes]

    @staticmethod
    def of(decisions: Decisions) -> _Carried:
        return _Carried(_unpacked(decisions.choices), _unpacked(decisions.flags))

    def meeting(self, new: _Carried, is_same_model: bool) -> tuple[_Carried, Change | None]:
        """Compare with the next point. Return the actions that are still best, and what has changed."""
        ours, theirs = self.choices, new.choices
        states, choices = theirs.places_in(ours)
        steps, change, count = list(new.steps), None, 0
        for step in range(min(len(self.steps), len(new.steps))):
            if is_same_model and self.steps[step] == new.steps[step]:
                continue
            stood, counted = self._flags(step)
            best, counts = new._flags(step)
            common = best & picked(stood, choices)
            keeps = theirs.states_with(common)
            steps[step] = _bits(np.where(keeps[theirs.owners], common, best), counts)
            acts_in_both = theirs.states_with(best) & picked(ours.states_with(stood), states)
            changed = np.flatnonzero(acts_in_both & ~keeps & (counts | picked(counted, states)))
            if len(changed) and not count:
                state = changed[0]
                named = ({"step": step} if len(steps) > 1 else {}) | theirs.states.state(state)
                change = Change(named, ours.labels_of(stood, states[state]), theirs.labels_of(best, state), 0)
            count += len(changed)
        return _Carried(theirs, steps), change and replace(change, count=count)

    def _flags(self, step: int) -> tuple[Flags, Flags]:
        choices, states = len(self.choices.actions), len(self.choices.offered)
        flags = np.unpackbits(np.frombuffer(self.steps[step], np.uint8), count=choices + states).view(np.bool_)
        return flags[:choices], flags[choices:]


def _visited_flags(result: StoredResult) -> Iterator[bytes]:
    tensors, start = result.model.compiled.tensors, result.model.compiled.start
    first = start[0] if start else np.arange(tensors.states)
    if tensors.criterion.horizon is None:
        yield _bits(result.answer.best, visited(tensors, result.step_weights > 0, first))
        return
    backwards = [
        (np.packbits(answer.best), np.packbits(certain(answer.policy, tensors.choices) > 0))
        for answer in stages_of_model(result.model, result.options, result.given)
    ]
    now = np.bincount(first, minlength=tensors.states) > 0
    for packed in reversed(backwards):
        best, chosen = (np.unpackbits(bits, count=tensors.choices).view(np.bool_) for bits in packed)
        yield _bits(best, now)
        is_fixed = per_choice(tensors.graph, result.is_fixed(range(tensors.states)))
        now = visited_next(tensors, np.where(is_fixed, best, chosen), now)


def _bits(best: Flags, counts: Flags) -> bytes:
    return np.packbits(np.concatenate([best, counts])).tobytes()


def _packed(value: Any) -> bytes:
    return zlib.compress(pickle.dumps(value), level=1)


def _unpacked(data: bytes) -> Any:
    return pickle.loads(zlib.decompress(data))
