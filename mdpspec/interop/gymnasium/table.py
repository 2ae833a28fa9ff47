"""Reads the table `P` in which a Gymnasium environment lists its transitions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpspec.interop.arrays.precision import epsilon_of, is_residue
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.graph import Flags, Floats, Offsets

_FORM = "P[state][action] lists (probability, next state, reward, terminated), as in FrozenLake, Taxi and CliffWalking"


@dataclass(frozen=True, eq=False)
class Table:
    """One entry for each transition that can happen, in the order of states and actions."""

    size: int  # the number of states
    state: Offsets
    action: Offsets
    probability: Floats
    target: Offsets  # the next state, or `size` if the episode terminates without one
    reward: Floats
    ends: Flags
    epsilon: float  # the machine epsilon of the probabilities' type

    def flags(self, states: Offsets) -> Flags:
        return np.bincount(states, minlength=self.size + 1)[: self.size] > 0


def outermost(env: Any, name: str) -> Any:
    """Return the attribute `name` of the outermost layer of an environment that has it, or None if no layer does."""
    return next((getattr(layer, name) for layer in _layers(env) if hasattr(layer, name)), None)


def outcome_lists(P: Any) -> Iterator[tuple[Any, Any, Any]]:
    return ((state, action, listed) for state, actions in _items(P) for action, listed in _items(actions))


def table_of(env: Any) -> Table:
    if (P := outermost(env, "P")) is None:
        name = type(getattr(env, "unwrapped", env)).__name__
        raise wrong_call("no-table", f"{name} has no table `P` of its transitions", _FORM)
    try:
        moves = [(state, action, *move) for state, action, listed in outcome_lists(P) for move in listed]
        rows = np.array(moves, float).reshape(len(moves), 6)  # `None` becomes NaN
    except (TypeError, ValueError):
        raise wrong_call("bad-table", "the table `P` is not in Gymnasium's form", _FORM) from None
    epsilon = epsilon_of({type(move[2]) for move in moves})
    rows = rows[~is_residue(rows[:, 2], epsilon)]
    if not len(rows):
        raise wrong_call("bad-table", "the table `P` has no transitions", _FORM)
    state, action, probability, target, reward, terminated = rows[np.lexsort((rows[:, 1], rows[:, 0]))].T
    size, ends = len(P), terminated != 0
    hint = f"the states must be numbered from 0 to {size - 1}, and the actions from 0"
    if not (_is_below(state, size) & _is_below(action, 2**26)).all():
        raise wrong_call("bad-table", "P has gaps", hint)
    is_state = _is_below(target, size)
    if (lost := ~is_state & ~ends).any():
        place = lost.argmax()
        shown = "None" if np.isnan(target[place]) else f"{target[place]:g}"
        message = f"P[{state[place]:g}][{action[place]:g}] leads to state {shown}, and does not terminate"
        raise wrong_call("bad-table", message, hint)
    target = np.where(is_state, target, size).astype(np.int64)
    return Table(size, state.astype(np.int64), action.astype(np.int64), probability, target, reward, ends, epsilon)


def _layers(env: Any) -> Iterator[Any]:
    yield env
    inner = getattr(env, "env", getattr(env, "unwrapped", env))
    if inner is not env:
        yield from _layers(inner)


def _items(collection: Any) -> Iterable[tuple[Any, Any]]:
    return collection.items() if isinstance(collection, Mapping) else enumerate(collection)


def _is_below(numbers: Floats, end: int) -> Flags:
    return (numbers >= 0) & (numbers < end) & (numbers == np.floor(numbers))
