"""Reads a policy from an array with an entry for each state, which is how other libraries give one."""

from __future__ import annotations

from numbers import Real
from typing import Any, Literal

import numpy as np

from mdpspec.policy.from_python import hashable, mixture_of
from mdpspec.policy.listed import Decisions, Mixture
from mdpspec.results.stored_model import StoredModel
from mdpspec.support.wording import count, wrong_call
from mdpspec.tensors.graph import Offsets

Form = Literal["[state]", "[state, action]", "[step, state]", "[state, step]"]


def of_array(model: StoredModel, given: Any) -> Decisions:
    """List the decisions in an array.

    States and actions are numbered as in `Model.tensors()`, and the array may also have an entry for the absorbing
    state that is added there.
    """
    array = _regular(given)
    states, size = model.states, len(model.compiled.states)
    indices, steps = np.arange(size), states.steps if model.compiled.time_expanded else None
    match _form_of(model, array):
        case "[state]":
            codes, mixtures = _actions(model, array[:size])
        case "[state, action]":
            codes, mixtures = _probabilities(model, array[:size])
        case form:
            by_step = (array if form == "[step, state]" else array.T)[:, :size]
            steps, indices = np.divmod(np.arange(by_step.size), size)
            codes, mixtures = _actions(model, by_step.ravel())
    return Decisions([states.column(place, indices) for place in range(len(states.names))], steps, codes, mixtures)


def _regular(given: Any) -> np.ndarray:
    """Convert the policy to a NumPy array.

    Ragged entries, or tuples that hold text, are kept as one object for each state, since a tuple may be an action.
    """
    try:
        array = np.asarray(given)
    except ValueError:
        return np.fromiter(given, object)
    if array.dtype.kind in "OU" and array.ndim == 2 and isinstance(given[0], tuple):
        return np.fromiter(given, object)
    return array


def _form_of(model: StoredModel, array: np.ndarray) -> Form:
    size, actions = len(model.compiled.states), len(model.compiled.actions)
    horizon = model.criterion.horizon
    fitting: list[Form] = []
    if array.ndim == 1 and len(array) in (size, size + 1):
        return "[state]"
    if array.ndim == 2:
        rows, columns = array.shape
        if rows in (size, size + 1) and columns == actions and array.dtype.kind in "biuf":
            fitting.append("[state, action]")
        if rows == horizon and columns in (size, size + 1):
            fitting.append("[step, state]")
        if rows in (size, size + 1) and columns == horizon:
            fitting.append("[state, step]")
    if len(fitting) > 1 and "[state, action]" in fitting:
        if (array % 1).any():
            return "[state, action]"
        if (array.sum(axis=1) > 1).any() or not array[:size][~model.states.terminal].any(axis=1).all():
            fitting.remove("[state, action]")
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        message = f"the policy has the shape {array.shape}, which may be {' or '.join(fitting)}"
        raise wrong_call("bad-policy", message, "give a function of the state, which may read `state.step`")
    message = f"the policy has the shape {array.shape}, and the model has {count(size, 'state')}"
    hint = f"give an action for each state, or a probability for each state and each of {count(actions, 'action')}"
    raise wrong_call("bad-policy", message, hint)


def _actions(model: StoredModel, entries: np.ndarray) -> tuple[Offsets, list[Mixture]]:
    if entries.dtype != object:
        distinct, codes = np.unique(entries, return_inverse=True)
        return codes, [mixture_of(model, _named(model, entry)) for entry in distinct.tolist()]
    known: dict[Any, int] = {}
    codes = np.array([known.setdefault(hashable(_named(model, entry)), len(known)) for entry in entries])
    return codes, [mixture_of(model, decision) for decision in known]


def _named(model: StoredModel, entry: Any) -> Any:
    """Replace an action's number by its label, and -1 or NaN by None. Any other entry is returned unchanged."""
    if not isinstance(entry, Real):
        return entry
    actions = model.compiled.actions
    if entry == -1 or entry != entry:
        return None
    if entry % 1 or not 0 <= float(entry) < len(actions):
        message = f"the policy holds {entry}, and the actions are numbered from 0 to {len(actions) - 1}"
        raise wrong_call("bad-policy", message, "`model.tensors().actions` lists them")
    return actions.label(int(float(entry)))


def _probabilities(model: StoredModel, table: np.ndarray) -> tuple[Offsets, list[Mixture]]:
    """Read a table with a probability for each state and action.

    The rows of terminal states are ignored. A row whose sum is 1 to the precision of the array's type is normalised.
    """
    shares = np.where(model.states.terminal[:, None], 0.0, table.astype(float))
    if table.dtype.kind == "f":
        totals = shares.sum(axis=1, keepdims=True)
        is_rounded = np.abs(totals - 1) <= table.shape[1] * np.finfo(table.dtype).eps
        shares /= np.where(is_rounded, totals, 1.0)
    rows, codes = np.unique(shares, axis=0, return_inverse=True)
    labels = list(map(model.compiled.actions.label, range(table.shape[1])))
    return codes.ravel(), [{labels[action]: float(row[action]) for action in np.flatnonzero(row)} for row in rows]
