"""The log of the chance that a model gives each observed row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from mdpspec.api.model import Model
from mdpspec.diagnostics import MdpError, ToleranceError
from mdpspec.estimation.observations import Observations
from mdpspec.policy.listed import action_finder
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult
from mdpspec.solve.bellman import Bellman
from mdpspec.solve.certificate.rounding import EPSILON, largest
from mdpspec.solve.reductions.flatten import multiplied_out
from mdpspec.support.wording import suggest
from mdpspec.tensors.answer import Options
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.names import show_state
from mdpspec.tensors.packing import sortable
from mdpspec.tensors.successors import spans
from mdpspec.tensors.tables import keys_of

CLOSE_TOLERANCE = 1e-10  # Derivatives are differences, so they need more digits than a reported value does.


class Likelihood:
    """All trials share the model's compiled code, and each solve begins with the values of the last."""

    def __init__(self, model: Model, names: Sequence[str], observations: Observations) -> None:
        self._model, self._names, self._seen = model, names, observations
        self._tol = CLOSE_TOLERANCE
        self.trials = 0
        self.noise = 4 * EPSILON  # the rounding error of one row's log, at the latest point
        self.last_failure: MdpError | None = None

    def __call__(self, point: Floats) -> Floats | None:
        """Return None where the model is invalid, or makes a row impossible."""
        try:
            return self.at(point)
        except MdpError as error:
            self.last_failure = error
            return None

    def at(self, point: Floats) -> Floats:
        self.trials += 1
        model = self._model.with_parameters(self.values_of(point)).built
        states = self._states(model)
        choices = self._choices(model, states)
        logs, seen = np.zeros(len(states)), self._seen
        if len(acts := np.flatnonzero(choices >= 0)) and model.criterion.logit:
            logs[acts] = self._of_actions(model, acts, states[acts], choices[acts])
        if seen.next_states and not seen.has_ended.any():
            self._expect_no_hidden_endings(model, np.flatnonzero(~seen.has_next & (choices >= 0)), choices)
        if len(moves := np.flatnonzero(seen.has_next)):
            logs[moves] += self._of_next_states(model, moves, choices[moves])
        return logs

    def _expect_no_hidden_endings(self, model: StoredModel, rows: Offsets, choices: Offsets) -> None:
        """Leaving out the rows that ended would bias the estimates, so an empty cell must not stand for `end`."""
        tensors = model.compiled.tensors
        if (
            len(rows)
            and (may_end := Bellman(tensors).expectations(np.zeros(tensors.states), 1.0)[choices[rows]] > 0).any()
        ):
            message = "the next state is empty, and the episode may have ended in this step"
            hint = "write `end` where it did, or remove the rows whose outcome is unknown"
            raise self._seen.mistake(int(rows[may_end.argmax()]), "next state", message, hint)

    def values_of(self, point: Floats) -> Mapping[str, float]:
        return dict(zip(self._names, point.tolist(), strict=True))

    def _states(self, model: StoredModel) -> Offsets:
        seen = self._seen
        if (is_late := (seen.steps < 0) | (seen.steps > (model.horizon or 0))).any():
            raise seen.mistake(
                int(is_late.argmax()), "state", f"the step must be from 0 to the horizon, {model.horizon}"
            )
        states = np.broadcast_to(model.find(seen.states, seen.steps), len(seen.rows))
        if (states < 0).any():
            raise self._unreached(int(states.argmin()), model)
        return states

    def _unreached(self, row: int, model: StoredModel) -> MdpError:
        reason = (
            "it is not among a variable's values or grid points, or is an obstacle"
            + ", or `start` cannot lead there" * bool(model.start)
        )
        return self._seen.mistake(
            row, "state", "the model has no such state" + " at that step" * bool(self._seen.steps.any()), reason
        )

    def _choices(self, model: StoredModel, states: Offsets) -> Offsets:
        """Return the choice of each row, or -1 for a row that records neither an action nor a next state."""
        seen, first = self._seen, model.compiled.tensors.graph.first
        counts = (first[states + 1] - first[states]) * (seen.steps != model.horizon)
        is_blank = np.array([not label for label in seen.labels])[seen.actions]
        wanted = np.array(list(map(action_finder(model.actions), seen.labels)))[seen.actions]
        listed, owners = spans(first[states], counts), np.repeat(np.arange(len(states)), counts)
        is_meant = (model.actions.of_choice[listed] == wanted[owners]) | (is_blank & (counts == 1))[owners]
        choices = np.full(len(states), -1)
        choices[owners[is_meant]] = listed[is_meant]
        if (is_wrong := (choices < 0) & (seen.has_next | ~is_blank)).any():
            row = int(is_wrong.argmax())
            label, state = seen.labels[seen.actions[row]], show_state(model.states.state(int(states[row])))
            offered = [model.label(choice) or "" for choice in listed[owners == row]]
            if not offered:
                raise seen.mistake(row, "state", f"the episode is over in {state}, so no step can follow")
            message = f"`{label}` is not available in {state}" if label else "a row with a next state needs its action"
            raise seen.mistake(row, "action", message, suggest(label, offered))
        return choices

    def _of_actions(self, model: StoredModel, rows: Offsets, states: Offsets, choices: Offsets) -> Floats:
        """An action's chance is `exp((Q - V) / scale)`, whose log stays finite where the chance would underflow."""
        logs, steps = np.zeros(len(rows)), self._seen.steps[rows] * (model.criterion.horizon is not None)
        result = self._solved(model)
        for stage in result.every_step() if model.criterion.horizon else [result]:
            if len(now := np.flatnonzero(steps == stage.step)):
                logs[now] = stage.all_q_values[0][choices[now]] - stage.values(states[now])
        if np.isnan(logs).any():
            raise self._unreached(int(rows[np.isnan(logs).argmax()]), model)
        scale = model.criterion.logit or 1.0
        self.noise = 4 * EPSILON * (1 + largest(result.values(states)) / scale)
        return model.criterion.sign * logs / scale

    def _solved(self, model: StoredModel) -> StoredResult:
        try:
            return StoredResult.solving(model, Options(self._tol))
        except ToleranceError:
            if self._tol == Options.tol:
                raise
        self._tol = min(100 * self._tol, Options.tol)
        return self._solved(model)

    def _of_next_states(self, model: StoredModel, rows: Offsets, choices: Offsets) -> Floats:
        """Add up the chances of the next states that agree with a row in the variables that it records."""
        tensors, table, recorded = model.compiled.tensors, model.compiled.states, self._seen.next_states
        distinct, places = np.unique(choices, return_inverse=True)
        matrix = multiplied_out(tensors.graph, tensors.layers, distinct)
        entries = matrix[:, : tensors.states].tocoo()
        variables = [model.states.variables[place] for place in recorded]
        offset = model.compiled.time_expanded
        theirs, _ = keys_of(variables, [table.column(place + offset, entries.col) for place in recorded])
        ours, is_legal = keys_of(variables, [column[rows] for column in recorded.values()])
        pairs = np.column_stack([np.append(entries.row, places).astype(np.uint64), np.vstack([theirs, ours])])
        _, kinds = np.unique(sortable(pairs), return_inverse=True)
        chances = np.bincount(kinds[: entries.nnz], entries.data, kinds.max() + 1)[kinds[entries.nnz :]] * is_legal
        chances = np.where(self._seen.has_ended[rows], matrix[:, [tensors.states]].toarray()[places, 0], chances)
        if not chances.all():
            raise self._seen.mistake(
                int(rows[chances.argmin()]), "next state", "the model gives this next state no chance"
            )
        return np.log(chances)
