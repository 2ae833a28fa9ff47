"""Makes a model from transition and reward arrays, with the checks that a spec gets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from mdpspec.analysis.grouping import ranks
from mdpspec.api.model import Model
from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.interop.arrays.layouts import Layout, Pairs, pairs_of
from mdpspec.interop.arrays.precision import DOUBLE, is_residue, sum_tolerance
from mdpspec.interop.arrays.reading import Reading, StateReader
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.graph import Flags, Graph, Offsets, Tensors
from mdpspec.tensors.names import Variable
from mdpspec.tensors.tables import ActionTable, Family, StateTable

SLIP = 0.011  # columns of rounded figures whose sums are this near to 1 were probably meant to sum to 1
ROUNDING = 4 * DOUBLE  # a row whose sum is this near to 1 would gain nothing by being scaled


def from_arrays(
    P: Any,
    R: Any,
    discount: float = 1.0,
    *,
    layout: Layout | None = None,
    s_indices: Any = None,
    a_indices: Any = None,
    **keywords: Any,
) -> Model:
    """Make a `Model` from the dense or sparse arrays of pymdptoolbox or QuantEcon.

    `P` holds the transition probabilities, indexed as `[action, state, next]`, as `[state, action, next]`, or as
    `[pair, next]` together with `s_indices` and `a_indices`. If the shape is ambiguous, pass `layout="mdptoolbox"` for
    the first form or `layout="quantecon"` for the second. A CSR matrix that needs no tidying is not copied, so leave it
    unchanged while the model is in use.

    `R` holds the rewards, indexed by state, by `[state, action]`, by pair, or like `P`. A reward that is masked or
    `-inf` (`inf` when minimizing) marks an action that is not available. Data frames, series and dicts are aligned by
    their labels, which name the states and actions.

    The other keywords are listed below. Give a set of states as a list of their numbers or names, or as a Boolean for
    each state.

    - `minimize`: whether `R` is minimized, as a cost is.
    - `horizon`: the number of steps.
    - `final`: each state's value once the horizon has run out.
    - `average`: whether to optimise the long-run average reward.
    - `until`: the goal states, up to which the rewards are summed.
    - `reach`: the states to reach. The objective is then the probability of reaching them.
    - `avoid`: with `reach`, the states that must not be entered first.
    - `terminal`: the states in which the episode is over.
    - `start`: the first state, or a probability for each state.
    - `states`, `actions`: the names of the states and of the actions.
    - `name`: the name of the model.
    """
    reading = Reading.of({"discount": discount, **keywords})
    return model_of(pairs_of(P, R, layout, s_indices, a_indices, reading), reading)


def model_of(pairs: Pairs, reading: Reading) -> Model:
    size, criterion = pairs.size, reading.criterion()
    states = _state_table(size, pairs.state_names)
    reader = StateReader(size, pairs.state_names, are_labels=reading.states is None)
    marked = {name: reader.flags(name, getattr(reading, name)) for name in ("until", "reach", "avoid", "terminal")}
    stops = np.logical_or.reduce(list(marked.values()))
    kept = ~stops[pairs.states] & (pairs.rewards != reading.worst)
    advice = _transposing(pairs)
    pairs = pairs if kept.all() else pairs.only(kept)
    order = _order_of(pairs)
    offered = np.bincount(pairs.states, minlength=size + 1)
    if (dead := (offered[:size] == 0) & ~stops).any():
        message = f"no action is available in state {_name(pairs.state_names, dead.argmax())}, which is not terminal"
        raise SpecError(Diagnostic("dead-end", None, message, "list it in `terminal`, or give it an action"))
    hint = f"mark an action that is not available with {reading.worst}"
    _refuse(pairs, ~np.isfinite(pairs.rewards), "not-finite", "the reward is {}", pairs.rewards, hint)
    matrix = _stochastic(pairs, advice or f"divide the row by its sum, or {hint} in R")
    terminal_value = marked["reach"].astype(float)
    final = 0.0 if reading.final is None else reader.numbers("final", reading.final)
    graph = Graph(
        first=np.append(0, np.cumsum(offered)).astype(np.int32),
        row=order.astype(np.int32),
        base=np.zeros(len(order), np.int32),
        row_start=_plain(matrix.indptr, np.int64),
        column=_plain(matrix.indices, np.int32),
        probability=_plain(matrix.data, np.float64),
    )
    tensors = Tensors(
        graph,
        states=size,
        layers=(size + 1,),
        reward=np.zeros(len(order)) if criterion.kind == "probability" else pairs.rewards[order],
        terminal_value=terminal_value,
        criterion=criterion,
        goal=marked["until"] | marked["reach"] if criterion.kind in ("until", "probability") else None,
        final_value=None if criterion.horizon is None else np.where(stops, terminal_value, final),
    )
    actions = _action_table(pairs.actions[order], pairs.action_names)
    start = None if reading.start is None else reader.start(reading.start)
    return Model(Compiled(tensors, states, actions, start), reading.name)


def _plain(array: np.ndarray, kind: type) -> Any:
    return np.require(array, kind, ["C", "W", "E"])


def _order_of(pairs: Pairs) -> Offsets:
    """Return the order that sorts the pairs by state and then by action. A repeated pair is an error."""
    distinct, actions = ranks(pairs.actions)
    keys = pairs.states * len(distinct) + actions
    order = np.argsort(keys, kind="stable")
    repeats = np.zeros(len(keys), bool)
    repeats[order[1:]] = np.diff(keys[order]) == 0
    _refuse(pairs, repeats, "pair-repeats", "there is a second row", keys)
    return order


def _stochastic(pairs: Pairs, hint: str) -> sparse.csr_array:
    """Return a matrix whose rows have distinct targets, with positive probabilities that sum to 1.

    The caller's matrix is never changed.
    """
    matrix = pairs.transitions
    if (residues := is_residue(matrix.data, pairs.epsilon)).any() or not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.data[residues] = 0.0
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    if (wrong := ~(matrix.data >= 0)).any():
        entry = int(wrong.argmax())
        row = np.arange(matrix.shape[0]) == matrix.indptr.searchsorted(entry, "right") - 1
        complaint = f"the probability of next state {_name(pairs.state_names, matrix.indices[entry])} is "
        _refuse(pairs, row, "bad-distribution", complaint + "{}", np.full(len(row), matrix.data[entry]))
    sums, lengths = matrix.sum(axis=1), np.diff(matrix.indptr)
    off = np.abs(sums - 1)
    is_wrong = off > sum_tolerance(lengths, pairs.epsilon)
    _refuse(pairs, is_wrong, "bad-distribution", "the probabilities sum to {}", sums, hint)
    if off.max(initial=0.0) <= ROUNDING:
        return matrix
    return sparse.csr_array((matrix.data / np.repeat(sums, lengths), matrix.indices, matrix.indptr), matrix.shape)


def _transposing(pairs: Pairs) -> str | None:
    """Return a hint to transpose `P` if each action's columns sum to 1 and its rows do not."""
    matrix, count = pairs.transitions, len(pairs.states)
    if np.allclose(matrix.sum(axis=1), 1, atol=SLIP) or count != (pairs.actions.max() + 1) * pairs.size:
        return None
    by_action = sparse.csr_array((np.ones(count), (pairs.actions, np.arange(count))))
    if not np.allclose((by_action @ matrix).toarray(), 1, atol=SLIP):
        return None
    return "the columns of P sum to 1, so transpose it: the next state is the last index"


def _refuse(pairs: Pairs, wrong: Flags, code: str, complaint: str, shown: np.ndarray, hint: str | None = None) -> None:
    if not wrong.any():
        return
    row, others = int(wrong.argmax()), int(wrong.sum()) - 1
    state = _name(pairs.state_names, pairs.states[row])
    action = _name(pairs.action_names, pairs.actions[row])
    message = f"{complaint.replace('{}', f'{shown[row]:.12g}')} for action {action} in state {state}"
    notes = (f"{others:,} more pairs of a state and an action have this fault",) if others else ()
    raise SpecError(Diagnostic(code, None, message, hint, notes, {"state": {"state": state}, "action": action}))


def _name(names: Sequence[str] | None, number: Any) -> str | int:
    return names[number] if names and number < len(names) else int(number)


def _names(name: str, names: Sequence[str], least: int, most: float) -> tuple[str, ...]:
    if not least <= len(set(names)) == len(names) <= most or "" in names:
        raise wrong_call("bad-names", f"`{name}` must hold {least:,} different names")
    return tuple(names)


def _state_table(size: int, names: Sequence[str] | None) -> StateTable:
    symbols = () if names is None else _names("states", names, size, size)
    variable = Variable("state", "symbol" if symbols else "int", range(size))
    return StateTable((variable,), symbols, np.arange(size, dtype=np.uint64).reshape(size, 1))


def _action_table(of_choice: Offsets, names: Sequence[str] | None) -> ActionTable:
    """Build the table of actions. An action keeps its number even if an earlier action is available nowhere."""
    count = int(of_choice.max(initial=0)) + 1
    if count > 2**26:
        raise wrong_call("bad-array", f"`a_indices` names action {count - 1:,}", "number the actions from 0")
    if names is None:
        families = [Family("action", ("number",), ("int",), count, (np.arange(count),), ("number",))]
    else:
        families = [Family(name, (), (), 1, (), ()) for name in _names("actions", names, count, np.inf)]
    return ActionTable(tuple(families), (), of_choice.astype(np.int32))
