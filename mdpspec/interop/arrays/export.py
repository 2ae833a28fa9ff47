"""A model as the plain matrices that other libraries take."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from mdpspec.interop.arrays.precision import DOUBLE
from mdpspec.ir.time import DURATION, LOST
from mdpspec.results.stored_model import StoredModel
from mdpspec.solve import flatten
from mdpspec.support import refusals
from mdpspec.tensors.compiled import Measure, expect_no_endless_rates
from mdpspec.tensors.graph import Flags, Floats, Indices, Offsets, Tensors


@dataclass(frozen=True, eq=False)
class Matrices:
    """A model as plain arrays, with one row for each pair of a state and an action.

    It unpacks as `transitions, rewards, states, actions`. Below, a "column" is a column of `transitions`: there is one
    for each state, and perhaps one more for an absorbing state.

    Other libraries have no terminal states, and only maximize. So a terminal state gets one row, which pays its value
    and leads to an absorbing state. If no terminal state pays anything and no step runs `end`, each terminal state is
    itself absorbing. Otherwise one absorbing state is added after the last, and `end` leads there too.

    If such a library finds the values `v`, the model's values are `offset + sign * v`.
    """

    transitions: sparse.csr_matrix
    """The transition probabilities, as a sparse matrix of shape (pairs, columns)."""
    rewards: Floats
    """The expected reward of each pair, signed so that more is better."""
    states: np.ndarray
    """A record for each state, with a field for each variable."""
    actions: tuple[str, ...]
    """The label of each action."""
    s_indices: Offsets
    """The state of each pair."""
    a_indices: Offsets
    """The action of each pair, as an index into `actions`. It is 0 in a terminal state."""
    terminal: Flags
    """For each column, whether its state is terminal."""
    discount: float
    """The discount factor for one step."""
    sign: int
    """-1 if the objective minimizes, and otherwise 1."""
    offset: float
    """1 if the objective is the probability of never meeting `avoid`, and otherwise 0.

    Under that objective, meeting `avoid` pays -1.
    """
    start: Floats | None
    """The probability of starting in each column, or `None` if the model has no start."""
    final_values: Floats | None
    """With a horizon, the value of each column once the horizon has run out. Otherwise `None`."""
    measures: Mapping[str, Floats]
    """For each named term, its expected amount for each pair. It is signed as in the spec."""
    final_measures: Mapping[str, Floats]
    """With a horizon, each named term's amount for each column once the horizon has run out."""
    durations: Floats | None = None
    """In continuous time, the expected duration of each pair's step. Otherwise `None`."""
    discounts: Floats | None = None
    """In continuous time, the discount factor of each pair. These replace `discount`, which is then 1."""
    needs_time: bool = False
    """Whether the objective depends on `durations` or `discounts`."""
    has_constraints: bool = False
    """Whether the objective has conditions in `subject to`, which the arrays do not show."""
    attitude: str | None = None
    """"cvar" or "logit" if the objective has such a clause, which the arrays do not show."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.transitions, self.rewards, self.states, self.actions))

    def for_quantecon(self) -> tuple[Floats, sparse.csr_matrix, float, Offsets, Offsets]:
        """Return the arguments of `quantecon.markov.DiscreteDP`: `R`, `Q`, `beta`, `s_indices` and `a_indices`."""
        self._expect_plain("QuantEcon")
        return self.rewards, self.transitions, self.discount, self.s_indices, self.a_indices

    def for_mdptoolbox(self) -> tuple[list[sparse.csr_matrix], Floats, float]:
        """Return `P`, `R` and the discount for pymdptoolbox.

        That library needs every action in every state, so an action that is not available becomes a copy of the state's
        first action.
        """
        self._expect_plain("pymdptoolbox")
        size = self.transitions.shape[1]
        rows = np.tile(np.searchsorted(self.s_indices, np.arange(size)), (max(1, len(self.actions)), 1))
        rows[self.a_indices, self.s_indices] = np.arange(len(self.rewards))
        return [self.transitions[taken] for taken in rows], self.rewards[rows].T, self.discount

    def _expect_plain(self, library: str) -> None:
        if self.has_constraints:
            raise refusals.CONSTRAINTS_IN_ARRAYS.of(library)
        if self.needs_time:
            raise refusals.TIME_IN_ARRAYS.of(library)
        refusals.expect_the_mean(self.attitude, library)


def matrices(model: StoredModel) -> Matrices:
    compiled, program = model.compiled, model.program
    model.expect_exportable("arrays")
    expect_no_endless_rates(compiled.tensors, "an export")
    flat = flatten(compiled.tensors, model.limits)
    graph = flat.graph
    moves = sparse.csr_matrix((graph.probability, graph.column, graph.row_start), (flat.choices, flat.states + 1))
    time = program and program.time
    lost = compiled.measures[LOST].reward if LOST in compiled.measures else np.zeros(flat.choices)
    if lost.any():
        moves = _undiscounted(moves, lost)
    objective = _as_total(flat, moves)
    named = {name: compiled.measures[name] for name in (program.measures if program else ())}
    rows = _Rows.of(flat, moves, pays_on_stopping=any(m.terminal_value.any() for m in (objective, *named.values())))
    sign = int(flat.criterion.sign)
    has_horizon = objective.final_value is not None
    found = Matrices(
        transitions=rows.transitions(moves),
        rewards=sign * rows.amounts(objective) + 0.0,
        states=_records(model),
        actions=tuple(map(compiled.actions.label, range(len(compiled.actions)))),
        s_indices=np.repeat(np.arange(len(rows.choices)), np.maximum(rows.choices, 1)),
        a_indices=np.insert(compiled.actions.of_choice.astype(np.int64), rows.before, 0),
        terminal=rows.choices == 0,
        discount=flat.criterion.discount,
        sign=sign,
        offset=float(flat.criterion.kind == "safety"),
        start=np.bincount(*compiled.start, minlength=len(rows.choices)).astype(float) if compiled.start else None,
        final_values=sign * rows.finals(objective) + 0.0 if has_horizon else None,
        measures={name: rows.amounts(measure) for name, measure in named.items()},
        final_measures={name: rows.finals(measure) for name, measure in named.items() if has_horizon},
        has_constraints=bool(model.conditions),
        attitude=model.attitude,
    )
    if not time:
        return found
    durations = compiled.measures[DURATION].reward if DURATION in compiled.measures else np.zeros(flat.choices)
    return replace(
        found,
        durations=np.insert(durations, rows.before, 0.0),
        discounts=np.insert(1 - lost, rows.before, 1.0),
        needs_time=time.discount < 1 or time.horizon is not None or flat.criterion.kind == "average",
    )


@dataclass(frozen=True, eq=False)
class _Rows:
    """Where the rows of terminal states go among the choices."""

    choices: Offsets  # (columns,); how many choices each state has
    before: Indices  # for each terminal state, the choice before which its row goes
    absorbing: int | None

    @staticmethod
    def of(flat: Tensors, moves: sparse.csr_matrix, pays_on_stopping: bool) -> _Rows:
        count, first = flat.states, flat.graph.first
        absorbing = count if pays_on_stopping or (moves.indices == count).any() else None
        choices = np.diff(first[: count + 1], append=first[count])[: count + (absorbing is not None)]
        return _Rows(choices, first[np.flatnonzero(choices == 0)], absorbing)

    def transitions(self, moves: sparse.csr_matrix) -> sparse.csr_matrix:
        targets = np.flatnonzero(self.choices == 0) if self.absorbing is None else self.absorbing
        lengths = np.insert(np.diff(moves.indptr), self.before, 1)
        data = np.insert(moves.data, moves.indptr[self.before], 1.0)
        columns = np.insert(moves.indices, moves.indptr[self.before], targets)
        return sparse.csr_matrix((data, columns, np.append(0, np.cumsum(lengths))), (len(lengths), len(self.choices)))

    def amounts(self, measure: Measure) -> Floats:
        return np.insert(measure.reward, self.before, self._padded(measure.terminal_value)[self.choices == 0])

    def finals(self, measure: Measure) -> Floats:
        return self._padded(measure.terminal_value if measure.final_value is None else measure.final_value)

    def _padded(self, values: Floats) -> Floats:
        return np.append(values, 0.0)[: len(self.choices)]


def _as_total(flat: Tensors, moves: sparse.csr_matrix) -> Measure:
    """Express the objective as a plain sum of rewards, which is all that other libraries support."""
    criterion, reward, stopping, final = flat.criterion, flat.reward, flat.terminal_value, flat.final_value
    if criterion.kind == "safety":
        return Measure(np.zeros(flat.choices), stopping - flat.is_terminal, None if final is None else final - 1)
    if criterion.kind == "until":
        assert flat.goal is not None
        may_end = moves[:, flat.states].toarray().ravel() > 0
        misses = flat.is_terminal & ~flat.goal
        return Measure(np.where(may_end, criterion.missed, reward), np.where(misses, criterion.missed, stopping))
    return Measure(reward, stopping, final)


def _undiscounted(moves: sparse.csr_matrix, lost: Floats) -> sparse.csr_matrix:
    """Remove the discount from the transitions. In continuous time it is stored as a move to the sink."""
    moves = moves.copy()
    row = np.repeat(np.arange(len(lost)), np.diff(moves.indptr))
    leaks = (moves.indices == moves.shape[1] - 1) & (lost[row] < 1)
    ending = moves.data[leaks] - lost[row[leaks]]
    moves.data[leaks] = np.where(ending > 8 * DOUBLE * moves.data[leaks], ending, 0.0)
    moves.data /= np.bincount(row, moves.data)[row]
    moves.eliminate_zeros()
    return moves


def _records(model: StoredModel) -> np.ndarray:
    states = model.states
    fields = {"step": states.steps} if model.compiled.time_expanded else {}
    for place, variable in enumerate(states.variables):
        values = states.values(place)
        fields[variable.name] = values.astype(str) if variable.kind == "symbol" else values
    records = np.empty(len(model.compiled.states), [(name, values.dtype) for name, values in fields.items()])
    for name, values in fields.items():
        records[name] = values
    return records
