"""A policy that is listed state by state, wherever the list came from, checked against a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, NoReturn

import numpy as np

from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.results.stored_model import StoredModel
from mdpspec.support.accents import composed
from mdpspec.support.caching import cached_property
from mdpspec.support.wording import count, suggest
from mdpspec.tensors.graph import Flags, Floats, Offsets
from mdpspec.tensors.names import show_state
from mdpspec.tensors.partial_policy import Draft, PartialPolicy, completed
from mdpspec.tensors.policy import ByTime, Policy
from mdpspec.tensors.successors import spans
from mdpspec.tensors.tables import ActionTable

Mixture = Mapping[str, float]  # the probability of each action, by its label; empty where none is given
SUM_TOLERANCE = 1e-9
_REPEATS = "give each state one row; a column for a variable that this model lacks is not read"
LOTTERY_COLUMNS = ("ticket", "ticket_chance")  # of a policy file


@dataclass(frozen=True, eq=False)
class Decisions:
    """Rows for states that the model lacks, or in which it has no choice, do not count."""

    columns: Sequence[np.ndarray]  # the scalars of each variable
    steps: Offsets | None  # `None` where every step is alike
    codes: Offsets  # places in `mixtures`
    mixtures: Sequence[Mixture]
    # Points an error at a row, or at the whole list.
    place: Callable[[Diagnostic, int | None], Diagnostic] = lambda error, _: error
    switches: Mapping[int, Sequence[tuple[float, Mixture]]] = field(
        default_factory=dict
    )  # the later changes of some rows

    def only(self, rows: Offsets) -> Decisions:
        def place(error: Diagnostic, row: int | None) -> Diagnostic:
            return self.place(error, None if row is None else int(rows[row]))

        used, codes = np.unique(self.codes[rows], return_inverse=True)
        steps = None if self.steps is None else self.steps[rows]
        switches = {
            new: self.switches[old]
            for new, old in enumerate(rows.tolist() if self.switches else ())
            if old in self.switches
        }
        columns, mixtures = [column[rows] for column in self.columns], [self.mixtures[code] for code in used]
        return Decisions(columns, steps, codes, mixtures, place, switches)


def policy_from(model: StoredModel, decisions: Decisions) -> Policy:
    decisions = _for_every_added_value(model, decisions) if model.has_added_variable else decisions
    policy = _Matcher(model, decisions).policy()
    return _with_switches(model, policy, decisions) if decisions.switches else policy


def _with_switches(model: StoredModel, first: Policy, decisions: Decisions) -> Policy:
    """Each later action is matched like a row of its own, and replaces all the chances of its state."""
    if not model.has_deadline:
        message = "the policy switches at given times, which needs a deadline and steps that wait for events"
        raise SpecError(decisions.place(Diagnostic("policy-header", None, message), None))
    if isinstance(first, PartialPolicy):
        message = "a policy that switches over time needs an action in every state"
        raise SpecError(decisions.place(Diagnostic("policy-incomplete", None, message), None))
    graph, action_of = model.compiled.tensors.graph, action_finder(model.actions)
    rows = np.array(list(decisions.switches))
    states = np.broadcast_to(model.states.find([column[rows] for column in decisions.columns]), len(rows))
    changes = []
    for row, state in zip(rows[states >= 0].tolist(), states[states >= 0].tolist(), strict=True):
        choices = range(graph.first[state], graph.first[state + 1])
        for time, mixture in decisions.switches[row] if choices else ():
            shares = {action_of(label): share for label, share in mixture.items()}
            weights = [shares.get(model.actions.of_choice[choice], 0.0) for choice in choices]
            if not (abs(sum(weights) - 1) <= SUM_TOLERANCE and min(weights) >= 0):
                message = (
                    f"from time {time:g} the policy takes `{', '.join(mixture)}`, which is not available in this state"
                )
                raise SpecError(decisions.place(Diagnostic("policy-unavailable", None, message), row))
            changes += [(time, choice, weight) for choice, weight in zip(choices, weights, strict=True)]
    times, changed, chances = np.array(sorted(changes, key=lambda change: change[0])).reshape(-1, 3).T
    return ByTime(first.at(), times.copy(), changed.astype(np.int64), chances.copy())


def _for_every_added_value(model: StoredModel, decisions: Decisions) -> Decisions:
    """Repeat rows for the values of `so_far` or `time` that they stand for.

    A list without that variable stands for all of them. Under `cvar` and `until`, its furthest total stands for those
    beyond.
    """
    place, every_row = len(model.states.names) - 1, np.arange(len(decisions.codes))
    totals = np.unique(model.states.column(place))
    if len(decisions.columns) == place:
        kept, repeated, own = every_row[:0], every_row, totals[:0]
    elif model.horizon is None and not model.clock:
        kept, own = every_row, decisions.columns[place]
        furthest = np.abs(own).max(initial=0)
        repeated, totals = np.flatnonzero(np.abs(own) == furthest), totals[np.abs(totals) > furthest * (1 + 1e-9)]
    else:
        return decisions
    spread = decisions.only(np.append(kept, np.repeat(repeated, len(totals))))
    return replace(spread, columns=[*spread.columns[:place], np.append(own, np.tile(totals, len(repeated)))])


class _Chosen(NamedTuple):
    """What the rows of one step come to."""

    step: int | None
    choices: Offsets
    shares: Floats
    unlisted: Offsets  # the states that need a row and have none
    wrong_states: Offsets  # those whose row names an action that is not available
    wrong_rows: Offsets


@dataclass(frozen=True, eq=False)
class _Matcher:
    model: StoredModel
    decisions: Decisions

    def policy(self) -> Policy:
        steps = self._steps()
        reads_step = steps[0].step is not None

        def refuse(lacking: Flags, step: int) -> NoReturn:
            raise self._lacking(steps[step if reads_step else 0], lacking)

        return completed(self.model.compiled, lambda step: self._draft(steps[step]), reads_step, refuse)

    def _steps(self) -> list[_Chosen]:
        """Match the rows of each step, or all rows at once if the policy does not depend on the step."""
        states, decisions, horizon = self.model.states, self.decisions, self.model.horizon
        rows = np.arange(len(decisions.codes))
        if states.compiled.time_expanded and decisions.steps is None:
            found = [states.find(decisions.columns, np.full(len(rows), step)) for step in range((horizon or 0) + 1)]
            return [self._chosen(np.concatenate(found), np.tile(rows, len(found)))]
        found_once = states.find(decisions.columns, np.zeros_like(rows) if decisions.steps is None else decisions.steps)
        indices = np.broadcast_to(found_once, len(rows))
        if states.compiled.time_expanded or decisions.steps is None or not horizon:
            return [self._chosen(indices, rows)]
        order = np.argsort(decisions.steps, kind="stable")
        groups = np.split(order, decisions.steps[order].searchsorted(range(horizon + 1)))[1:-1]
        return [self._chosen(indices[group], group, step) for step, group in enumerate(groups)]

    def _draft(self, chosen: _Chosen) -> Draft:
        tensors = self.model.compiled.tensors
        lacking = np.zeros(tensors.states, np.bool_)
        lacking[chosen.unlisted] = lacking[chosen.wrong_states] = True
        return Draft(np.bincount(chosen.choices, chosen.shares, tensors.choices).astype(float), lacking)

    def _chosen(self, indices: Offsets, rows: Offsets, step: int | None = None) -> _Chosen:
        starts, actions, shares = self._mixtures
        counts = np.diff(starts)[self.decisions.codes[rows]]
        kept = (indices >= 0) & ~self.model.states.terminal[indices] & (counts > 0)
        indices, rows, counts = indices[kept], rows[kept], counts[kept]
        excused, unlisted = self._unlisted(indices, rows, step)
        entries = spans(starts[self.decisions.codes[rows]], counts)
        keys, choices = self._choices
        wanted = np.repeat(indices, counts) * len(self.model.compiled.actions) + actions[entries]
        found = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
        is_wrong = (keys[found] != wanted) | (actions[entries] < 0)
        culprits = np.repeat(np.arange(len(rows)), counts)[is_wrong]
        taken = np.append(choices[found[~is_wrong]], self.model.compiled.tensors.graph.first[excused])
        chances = np.append(shares[entries[~is_wrong]], np.ones(len(excused)))
        return _Chosen(step, taken, chances, unlisted, indices[culprits], rows[culprits])

    def _unlisted(self, indices: Offsets, rows: Offsets, step: int | None) -> tuple[Offsets, Offsets]:
        """List the states that have no row: those that need none, and the others.

        A state needs none if it has one action, or if the step cannot find the model there.
        """
        tensors = self.model.compiled.tensors
        listed = np.bincount(indices, minlength=tensors.states)
        if (listed > 1).any():
            state = int(np.argmax(listed > 1))
            raise self._error(
                "policy-repeats", "has a second row for {state}", state, step, rows[indices == state][1], _REPEATS
            )
        offered = np.diff(tensors.graph.first[: tensors.states + 1])
        lacking = (listed == 0) & (offered > 1)
        if lacking.any() and step is not None:
            lacking &= self.model.states.known_from <= step
        return np.flatnonzero((listed == 0) & (offered > 0) & ~lacking), np.flatnonzero(lacking)

    def _lacking(self, chosen: _Chosen, lacking: Flags) -> SpecError:
        """Word the error for the first of the `lacking` states."""
        if len(unlisted := chosen.unlisted[lacking[chosen.unlisted]]):
            others = f", nor for {count(len(unlisted) - 1, 'more state')}" if len(unlisted) > 1 else ""
            return self._error("policy-incomplete", f"has no action for {{state}}{others}", unlisted[0], chosen.step)
        culprit = lacking[chosen.wrong_states].argmax()
        return self._unavailable(chosen.wrong_states[culprit], chosen.wrong_rows[culprit], chosen.step)

    @cached_property
    def _choices(self) -> tuple[Offsets, Offsets]:
        """Sorted keys of state and action, and the choice of each."""
        tensors, actions = self.model.compiled.tensors, self.model.compiled.actions
        owners = np.repeat(np.arange(tensors.states), np.diff(tensors.graph.first[: tensors.states + 1]))
        keys = owners * len(actions) + actions.of_choice
        order = np.argsort(keys, kind="stable")
        return keys[order], order

    @cached_property
    def _mixtures(self) -> tuple[Offsets, Offsets, Floats]:
        """Where each mixture begins, its actions (-1 for an unknown one) and their probabilities."""
        action_of = action_finder(self.model.compiled.actions)
        starts, actions, shares = [0], [], []
        for code, mixture in enumerate(self.decisions.mixtures):
            total = sum(mixture.values())
            if mixture and not (min(mixture.values()) >= 0 and abs(total - 1) <= SUM_TOLERANCE):
                message = (
                    f"the policy's probabilities must not be negative and must sum to 1, and are {[*mixture.values()]}"
                )
                row = int(np.argmax(self.decisions.codes == code))
                raise SpecError(self.decisions.place(Diagnostic("policy-bad-total", None, message), row))
            actions += [action_of(label) for label in mixture if mixture[label]]
            shares += [share / total for share in mixture.values() if share]
            starts.append(len(actions))
        return np.array(starts), np.array(actions, np.int64), np.array(shares, float)

    def _unavailable(self, state: int, row: int, step: int | None) -> SpecError:
        actions, first = self.model.compiled.actions, self.model.compiled.tensors.graph.first
        offered = [actions.label(action) for action in actions.of_choice[first[state] : first[state + 1]]]
        mixture, tight = self.decisions.mixtures[self.decisions.codes[row]], set(map(_tight, offered))
        label = next(label for label in mixture if mixture[label] and _tight(label) not in tight)
        complaint = f"takes `{label}` in {{state}}, where that is not available"
        return self._error("policy-unavailable", complaint, state, step, row, suggest(label, offered))

    def _error(
        self, code: str, complaint: str, index: int, step: int | None, row: int | None = None, hint: str | None = None
    ) -> SpecError:
        state = ({} if step is None else {"step": step}) | self.model.compiled.states.state(index)
        error = Diagnostic(code, None, "the policy " + complaint.replace("{state}", show_state(state)), hint)
        return SpecError(self.decisions.place(replace(error, witness={"state": state}), row))


def action_finder(table: ActionTable) -> Callable[[str], int]:
    """Return a function from an action's label, however it is spaced, to its number, or to -1 for an unknown one."""
    labels = [table.label(action) for action in range(len(table))]
    known = {_tight(label): action for action, label in enumerate(labels)} | {s: a for a, s in enumerate(labels)}
    return lambda label: known.get(label, known.get(_tight(label), -1))


def _tight(label: str) -> str:
    return composed("".join(label.split()))
