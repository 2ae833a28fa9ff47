"""Reads the arrays of pymdptoolbox and QuantEcon into one list of pairs of a state and an action."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from scipy import sparse

from mdpspec.diagnostics import UsageError
from mdpspec.interop.arrays.given import GivenArray, Labels, have_same_names, names_among, texts_of
from mdpspec.interop.arrays.precision import DOUBLE, is_residue
from mdpspec.interop.arrays.reading import Reading
from mdpspec.support.wording import count, suggest, wrong_call
from mdpspec.tensors.graph import Flags, Floats, Offsets

Layout = Literal["mdptoolbox", "quantecon"]

_SHAPES = "P is (actions, states, states), (states, actions, states), or (pairs, states) with s_indices and a_indices"
_STATE_AXIS: dict[Layout, int] = {"mdptoolbox": 1, "quantecon": 0}


@dataclass(frozen=True, eq=False)
class Pairs:
    """The pairs of a state and an action, in any order. A column after the last state stands for the episode's end."""

    size: int  # the number of states
    transitions: sparse.csr_array  # (pairs, states)
    rewards: Floats  # (pairs,)
    states: Offsets
    actions: Offsets
    epsilon: float  # the machine epsilon of the type in which the probabilities came
    state_names: Sequence[str] | None = None
    action_names: Sequence[str] | None = None

    def only(self, kept: Flags) -> Pairs:
        return replace(
            self,
            transitions=self.transitions[kept],
            rewards=self.rewards[kept],
            states=self.states[kept],
            actions=self.actions[kept],
        )


def pairs_of(P: Any, R: Any, layout: Layout | None, s_indices: Any, a_indices: Any, reading: Reading) -> Pairs:
    if layout not in (None, *_STATE_AXIS):
        raise wrong_call("bad-layout", f"there is no layout `{layout}`", suggest(str(layout), get_args(Layout)))
    transitions = GivenArray.of("P", P, masked=0.0)
    rewards = GivenArray.of("R", R, masked=reading.worst)
    if s_indices is None and a_indices is None:
        return _by_axes(transitions, rewards, layout, reading)
    if s_indices is None or a_indices is None:
        raise wrong_call("bad-layout", "`s_indices` and `a_indices` come together")
    indices = GivenArray.of("s_indices", s_indices), GivenArray.of("a_indices", a_indices)
    return _listed(transitions, rewards, *indices, reading)


def row_sums(rows: Offsets, terms: Floats, length: int, epsilon: float = DOUBLE) -> Floats:
    """Sum the terms of each row. As in a spec, a sum within rounding of 0 becomes 0, so that a fair loop stays fair."""
    sums = np.bincount(rows, terms, length)
    sizes = np.bincount(rows, np.abs(terms), length)
    return np.where(np.isfinite(sums) & (np.abs(sums) <= 4 * epsilon * sizes), 0.0, sums)


def _by_axes(P: GivenArray, R: GivenArray, layout: Layout | None, reading: Reading) -> Pairs:
    """Read arrays that are indexed by state and action.

    Each axis of `P` and `R` is given a role: "s" for the state, "a" for the action and "n" for the next state.
    """
    roles = _roles_of_transitions(P, layout)
    size = P.shape[-1]
    choices = P.shape[roles.index("a")] if "a" in roles else 1
    reward_roles = _roles_of_rewards(R, P, roles, size, choices)
    axes = [*zip(roles, P.labels, strict=True), *zip(reward_roles, R.labels, strict=True)]
    states = _names(reading.states, [labels for role, labels in axes if role in "sn"])
    actions = _names(reading.actions, [labels for role, labels in axes if role == "a"])
    orders = {"s": states, "n": states, "a": actions, "1": None}

    matrix = sparse.csr_array(P.rows([orders[role] for role in roles]))
    outer, inner = np.divmod(np.arange(size * choices), size if roles == "asn" else choices)
    state, action = (inner, outer) if roles == "asn" else (outer, inner)
    reward_orders = [orders[role] for role in reward_roles]
    if "n" in reward_roles:
        rewards = _expected(matrix, R.rows(reward_orders), reading.worst, P.epsilon)
    else:
        places: dict[str, Any] = {"s": state, "a": action, "1": 0}
        picked = R.flat(reward_orders).reshape(R.shape)[tuple(places[role] for role in reward_roles)]
        rewards = np.broadcast_to(picked, len(state))
    return Pairs(size, matrix, rewards, state, action, P.epsilon, states, actions)


def _names(asked: Any, found: list[Labels]) -> Sequence[str] | None:
    return names_among(found) if asked is None else texts_of(asked)


def _roles_of_transitions(P: GivenArray, asked: Layout | None) -> str:
    shape = P.shape
    if len(shape) == 2 and shape[0] == shape[1] > 0:
        return "sn"
    fitting = [name for name, axis in _STATE_AXIS.items() if len(shape) == 3 and shape[axis] == shape[2]]
    fitting = [name for name in fitting if asked in (None, name)]
    if not fitting or 0 in shape:
        raise _unknown_layout(P, asked)
    if len(fitting) > 1 and shape[0] > 1 and not P.is_sparse:
        fitting = [name for name in fitting if have_same_names(P.labels[_STATE_AXIS[name]], P.labels[2])]
        if len(fitting) != 1:
            message = f"`P` has the shape {shape}, so its first index may be the action or the state"
            hint = 'give layout="mdptoolbox" for P[action, state, next], or "quantecon" for P[state, action, next]'
            raise wrong_call("ambiguous-layout", message, hint)
    return "asn" if fitting[0] == "mdptoolbox" else "san"


def _unknown_layout(P: GivenArray, asked: Layout | None) -> UsageError:
    hint = f"P comes before R; {_SHAPES}"
    if len(P.shape) == 2 and P.labels[0] and P.labels[1]:
        hint = "give each state a row and a column, as `reindex(index=states, columns=states, fill_value=0)` does"
    elif len(P.shape) == 3 and P.shape[0] == P.shape[1] != P.shape[2]:
        hint = "if it is P[state, next, action], transpose it: `P.transpose(2, 0, 1)`"
    what = f"the layout of {asked}" if asked else "a known layout"
    return wrong_call("bad-layout", f"`P` has the shape {P.shape}, which is not {what}", hint)


def _roles_of_rewards(R: GivenArray, P: GivenArray, roles: str, size: int, choices: int) -> str:
    """Return the role of each axis of `R`. An axis of length 1 may have the role "1"."""
    if len(R.shape) == 2 and R.shape == (choices, size):
        states, actions = P.labels[-1], P.labels[roles.find("a")] if "a" in roles else None
        if have_same_names(R.labels[1], states) or have_same_names(R.labels[0], actions):
            return "as"
    lengths = {"s": size, "n": size, "a": choices, "1": 1}
    of_chain = ["s1", "sn", "1sn"] if roles == "sn" else ["sn"] * (choices == 1)
    for candidate in ["", "s", *of_chain, "sa", roles, "s1", "1s"]:
        if R.shape == tuple(lengths[role] for role in candidate):
            return candidate
    message = f"`R` has the shape {R.shape}, and P has {count(size, 'state')} and {count(choices, 'action')}"
    hint = "transpose it" if R.shape == (choices, size) else f"it may be {(size,)}, {(size, choices)} or {P.shape}"
    raise wrong_call("bad-layout", message, hint)


def _expected(transitions: sparse.csr_array, rewards: Any, worst: float, epsilon: float) -> Floats:
    """Return each pair's expected reward, given a reward for each transition.

    The reward of an impossible transition is ignored, unless the whole row is `worst`, which marks the action as
    unavailable.
    """
    pairs, size = transitions.shape
    rows = np.repeat(np.arange(pairs), np.diff(transitions.indptr))
    happens = ~is_residue(transitions.data, epsilon)
    paid = rewards[rows[happens], transitions.indices[happens]] * transitions.data[happens]
    return np.where((rewards == worst).sum(axis=1) == size, worst, row_sums(rows[happens], paid, pairs, epsilon))


def _listed(P: GivenArray, R: GivenArray, s_indices: GivenArray, a_indices: GivenArray, reading: Reading) -> Pairs:
    if len(P.shape) != 2 or 0 in P.shape:
        raise wrong_call("bad-layout", f"`P` should be a matrix here, and has the shape {P.shape}", _SHAPES)
    pairs, size = P.shape
    for column in (R, s_indices, a_indices):
        if column.shape not in ((pairs,), (pairs, 1)):
            hint = "transpose `P`: it has one row for each pair" if column.shape == (size,) else None
            message = f"`P` has {count(pairs, 'row')}, and `{column.name}` has the shape {column.shape}"
            raise wrong_call("bad-layout", message, hint)
    order = next(filter(None, (given.labels[0] for given in (P, R, s_indices, a_indices))), None)
    states, actions = (_whole_numbers(column.name, column.flat([order])) for column in (s_indices, a_indices))
    if states.max() >= size:
        raise wrong_call("bad-array", f"`s_indices` names state {states.max()}, and `P` has {size:,} columns")
    names = _names(reading.states, [P.labels[1]])
    matrix = sparse.csr_array(P.rows([order, names]))
    return Pairs(size, matrix, R.flat([order]), states, actions, P.epsilon, names, _names(reading.actions, []))


def _whole_numbers(name: str, values: Floats) -> Offsets:
    if not ((values >= 0) & (values < 2**53) & (values == np.floor(values))).all():
        raise wrong_call("bad-array", f"`{name}` must hold whole numbers from 0")
    return values.astype(np.int64)
