"""A gridded model's solution, extended to exact states.

The optimal policy runs one step of the spec from the exact state, and interpolates the values of the next states. A
policy that the spec declares is evaluated at the exact state. A policy that is listed point by point takes the action
of the nearest point.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from mdpspec.analysis.off_grid.grid_values import GridValues, is_listed
from mdpspec.builder.exact.actions import ActionWords, table_of_words, words_of_table
from mdpspec.builder.exact.dynamics import ExactDynamics, Meant
from mdpspec.builder.exact.lookahead import ExactChoices, GridVector, Means
from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.results.result import Result
from mdpspec.results.stored_model import StoredModel
from mdpspec.support import refusals
from mdpspec.support.caching import cached_property
from mdpspec.tensors.answer import Bounded, Choices
from mdpspec.tensors.compiled import expect_no_endless_rates
from mdpspec.tensors.graph import Criterion, Flags, Floats, Offsets
from mdpspec.tensors.names import show_state
from mdpspec.tensors.packing import Keys
from mdpspec.tensors.successors import spans
from mdpspec.tensors.tables import ActionTable, keys_of

ROUNDING = 1e-12  # the relative rounding error of a sum over one step's outcomes


class Decided(NamedTuple):
    """The available actions of some exact states. State `i` has the choices `first[i]:first[i + 1]`."""

    first: Offsets
    actions: ActionWords
    chances: Floats  # the probability that the policy takes each choice
    best: Flags  # tied with the optimum, or taken by a given policy


class ExactResult:
    """Values and decisions in exact states, which may lie between grid points.

    All the states in one call belong to the same step. A state that is asked for a decision must not be terminal.
    """

    def __init__(self, result: Result, dynamics: ExactDynamics | None = None) -> None:
        if result.game:
            raise refusals.GAME_OFF_GRID.of()
        if result.model.is_split or (result.model.has_deadline and result.model.has_actions and not result.is_given):
            raise refusals.SPLIT_OFF_GRID.of()
        if result.model.attitude == "cvar":
            raise refusals.CVAR_OFF_GRID.of()
        self.result, self.model = result, result.model
        assert self.model.program
        self._program = self.model.program
        self.dynamics = dynamics or ExactDynamics(self._program, self.model.limits)

    @cached_property
    def grid(self) -> GridValues:
        return GridValues(self.result, self._program)

    @property
    def reads_grid(self) -> bool:
        """Whether decisions in exact states depend on the values or actions at the grid points."""
        return self.model.has_actions and (is_listed(self.result) or not self.result.is_given)

    def keys(self, columns: Sequence[np.ndarray], step: int) -> Keys:
        steps = [np.full(len(columns[0]), step)] * self.dynamics.program.time_expanded
        return keys_of(self.dynamics.variables, [*steps, *columns])[0]

    def is_terminal(self, keys: Keys, step: int) -> Flags:
        return self.dynamics.stops(keys).stopped | (step == self.model.horizon)

    def values(self, keys: Keys, step: int) -> Bounded:
        """Return the value of each state. A terminal state has its exact value, and the others are interpolated."""
        criterion, stops = self.model.criterion, self.dynamics.stops(keys)
        values = stops.terminal_value[None] * (criterion.kind != "average")
        if criterion.kind == "until":
            values = np.where(stops.goal, values, criterion.missed)
        errors, goes_on = np.zeros(len(keys)), ~stops.stopped
        if goes_on.any():
            values[goes_on], errors[goes_on] = self._interpolated(self.grid.layer(step).values, keys[goes_on], step)
        return Bounded(values, errors)

    def worths(self, keys: Keys, step: int) -> Bounded:
        """Return the figures that rank states: the values or, under an average, the bias."""
        return self._interpolated(self.grid.layer(step).worths, keys, step)

    def decide(self, keys: Keys, step: int) -> Decided:
        if self.reads_grid and not self.result.is_given:
            return self._by_logit(keys, step) if self.model.criterion.logit else self._greedy(keys, step)
        choices = self.dynamics.available(keys)
        if self.reads_grid:
            chances = self._as_at_nearest_point(choices, keys, step)
        elif self.result.policy_name in self._program.policies:
            chances = self._as_declared(choices, keys)
        else:  # the policy `uniform`, or the one step of a Markov chain
            counts = np.diff(choices.first)
            chances = 1 / np.repeat(counts, counts)
        return Decided(choices.first, choices.actions, chances, chances > 0)

    def choices(self, keys: Keys, step: int) -> tuple[ActionTable, Choices]:
        """Return one state's choices in the form that `Result.choices` has, with a table that names their actions."""
        decided = self.decide(keys, step)
        table, actions = table_of_words(self._program, decided.actions)
        chosen = np.array([decided.chances.argmax()])
        return table, Choices(decided.first, actions.astype(np.int32), decided.best, chosen, decided.chances)

    @np.errstate(invalid="ignore")
    def q_values(self, keys: Keys, step: int) -> tuple[ExactChoices, Floats]:
        """Return the choices and their Q-values. Under an average a Q-value is a bias, and an unknown one is NaN."""
        if isinstance(self.model, StoredModel):
            expect_no_endless_rates(self.model.compiled.tensors, "a decision between grid points")
        criterion = self.model.criterion
        choices, means = self._look_ahead(keys, step, self.grid.layer(step + 1).worths.values)
        q = means.reward + criterion.discount * means.ahead
        if criterion.kind == "average":
            q = self._relative_to_gain(q, choices, means, keys)
        if criterion.kind == "until":
            q[means.ends > 0] = criterion.missed
        return choices, q if criterion.logit else _with_loops_settled(q, choices.first, means, criterion)

    def _look_ahead(self, keys: Keys, step: int, figures: Floats) -> tuple[ExactChoices, Means]:
        ahead = GridVector(figures, self.grid.layer(step + 1).gaps)
        while (choices := self.dynamics.look_ahead(keys, ahead)).has_missed:
            self.grid.fill_missed(step + 1)
        assert choices.means
        return choices, choices.means

    def _relative_to_gain(self, q: Floats, choices: ExactChoices, means: Means, keys: Keys) -> Floats:
        """Subtract from each Q-value the gain over the choice's duration.

        A choice that leads to a worse gain gets the worst infinity.
        """
        duration = means.duration if self.model.time else 1.0
        if self.result.gain:
            return q - self.result.gain.value * duration
        sign, counts = self.model.criterion.sign, np.diff(choices.first)
        gains, errors = self.values(keys, 0)
        later = sign * self._look_ahead(keys, 0, self.grid.layer(0).values.values)[1].ahead
        keeps_gain = _near_best(later, choices.first, errors)
        return np.where(keeps_gain, q - np.repeat(gains, counts) * duration, -sign * np.inf)

    def _greedy(self, keys: Keys, step: int) -> Decided:
        """Pick the best action in each state.

        Ties go to the action of the nearest grid point, which is known to make progress, and otherwise to the first
        action.
        """
        choices, q = self.q_values(keys, step)
        layer, (points, weights) = self.grid.layer(step), self.dynamics.corners(keys)
        errors = (weights * layer.worths.errors[points]).sum(axis=0)
        best = _near_best(self.model.criterion.sign * q, choices.first, errors)
        tied = np.flatnonzero(best)
        places = tied.searchsorted(choices.first)
        taken = tied[places[:-1]]
        if len(rows := np.flatnonzero(np.diff(places) > 1)):
            ids = layer.ids[points[weights[:, rows].argmax(axis=0), rows]]
            rows, actions = rows[ids >= 0], layer.stage.actions(ids[ids >= 0])
            rows, actions = rows[actions >= 0], actions[actions >= 0]
            found = _find(choices, rows, self._grid_actions[actions])
            is_tied = (found >= 0) & best[found]
            taken[rows[is_tied]] = found[is_tied]
        chances = np.zeros(len(q))
        chances[taken] = 1.0
        return Decided(choices.first, choices.actions, chances, best)

    def _by_logit(self, keys: Keys, step: int) -> Decided:
        (choices, q), criterion = self.q_values(keys, step), self.model.criterion
        merits, counts = np.nan_to_num(criterion.sign * q, nan=-np.finfo(float).max), np.diff(choices.first)
        gaps = merits - np.repeat(np.maximum.reduceat(merits, choices.first[:-1]), counts)
        with np.errstate(over="ignore"):
            odds = np.exp(gaps / criterion.logit)
        chances = odds / np.repeat(np.add.reduceat(odds, choices.first[:-1]), counts)
        return Decided(choices.first, choices.actions, chances, gaps == 0)

    def _as_declared(self, choices: ExactChoices, keys: Keys) -> Floats:
        chances = np.zeros(len(choices.actions))
        for weights, actions in self._declared(keys):
            rows = np.flatnonzero(weights)
            found = _find(choices, rows, actions[rows])
            if (found < 0).any():
                self.dynamics.refuse(self.result.policy_name or "", keys, int(rows[found.argmin()]))
            chances[found] += weights[rows]
        return chances

    def _as_at_nearest_point(self, choices: ExactChoices, keys: Keys, step: int) -> Floats:
        """Follow the nearest of the surrounding points whose actions are all available in the exact state."""
        layer, (points, weights) = self.grid.layer(step), self.dynamics.corners(keys)
        chances, is_open = np.zeros(len(choices.actions)), np.diff(choices.first) > 1
        chances[choices.first[:-1][~is_open]] = 1.0
        every_row = np.arange(len(keys))
        for corner in np.argsort(-weights, axis=0, kind="stable"):
            ids = layer.ids[points[corner, every_row]]
            rows = np.flatnonzero(is_open & (ids >= 0) & (weights[corner, every_row] > 0))
            listed = layer.stage.choices(ids[rows])
            shares = listed.weights
            owners = rows[listed.owners[shares > 0]]
            found = _find(choices, owners, self._grid_actions[listed.action[shares > 0]])
            serves = ~np.isin(owners, owners[found < 0])
            chances[found[serves]] = shares[shares > 0][serves]
            is_open[owners[serves]] = False
        if is_open.any():
            self._refuse("no action of the policy that is available there", keys, int(is_open.argmax()))
        return chances

    def _interpolated(self, figures: Bounded, keys: Keys, step: int) -> Bounded:
        found = self.grid.interpolated(figures, step, *self.dynamics.corners(keys))
        if np.isnan(found.values).any():
            self._refuse("no value to interpolate", keys, int(np.isnan(found.values).argmax()))
        return found

    def _refuse(self, lacked: str, keys: Keys, row: int) -> NoReturn:
        state = self.dynamics.table(keys).state(row)
        message = f"the grid points around {show_state(state)} have {lacked}"
        hint = "put a point of the grid nearer to that state"
        if self.result.is_given:
            hint = f"give the policy an available action wherever those points lead, or {hint}"
        raise SpecError(Diagnostic("off-grid", None, message, hint, witness={"state": state}))

    @cached_property
    def _grid_actions(self) -> ActionWords:
        return words_of_table(self._program, self.model.actions)

    @cached_property
    def _declared(self) -> Callable[[Keys], Meant]:
        return self.dynamics.policy(self.result.policy_name or "")


@np.errstate(all="ignore")
def _with_loops_settled(q: Floats, first: Offsets, means: Means, criterion: Criterion) -> Floats:
    """Correct the Q-value of each action that leaves the state unchanged, using the state's own Q-values.

    The state's interpolated value may be more than any of its actions can earn. An action that stays in the state would
    then look best, and would be taken for ever.
    """
    is_loop = (means.moves == 0) & (means.ends < 1) & np.isfinite(q)
    if not is_loop.any():
        return q
    kept, sign = criterion.discount * (1 - means.ends), criterion.sign
    paid = q - criterion.discount * means.ahead
    is_free = (kept == 1) & (np.abs(paid) <= ROUNDING * np.abs(q))
    for_ever = np.where(is_free, float(criterion.kind == "safety"), paid / (1 - kept))
    if criterion.kind == "until":
        for_ever[:] = criterion.missed
    if criterion.kind == "average":
        for_ever = np.where(sign * paid < 0, for_ever, q)
    merits = np.nan_to_num(sign * np.where(is_loop, for_ever, q), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    own_values = sign * np.repeat(np.maximum.reduceat(merits, first[:-1]), np.diff(first))
    # A free loop would tie with the best action, so it is given the value of never leaving.
    return np.where(is_loop, np.where(is_free, for_ever, paid + kept * own_values), q)


def _near_best(merits: Floats, first: Offsets, errors: Floats) -> Flags:
    """Flag the choices whose merit is within the error of their state's best. An unknown merit counts as the worst."""
    merits = np.where(np.isnan(merits), -np.inf, merits)
    top = np.maximum.reduceat(merits, first[:-1])
    slack = np.where(np.isfinite(top + errors), 2 * errors + ROUNDING * np.abs(top), 0.0)
    return merits >= np.repeat(top - slack, np.diff(first))


def _find(choices: ExactChoices, rows: Offsets, wanted: ActionWords) -> Offsets:
    """Return the choice of state `rows[i]` that takes the action `wanted[i]`, or -1 where that is not available."""
    counts = choices.first[rows + 1] - choices.first[rows]
    listed, askers = spans(choices.first[rows], counts), np.repeat(np.arange(len(rows)), counts)
    for word in range(wanted.shape[1]):
        is_equal = choices.actions[listed, word] == wanted[askers, word]
        listed, askers = listed[is_equal], askers[is_equal]
    found = np.full(len(rows), -1)
    found[askers] = listed
    return found
