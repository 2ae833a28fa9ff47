"""Writes a model with hidden variables in the `.pomdp` format. The visible variables become part of the observation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from mdpspec.diagnostics import printable
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.views import Views
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.names import show_state

Signals = tuple[tuple[int, float], ...]  # observations with their chances
_DIGITS = 13  # two distributions of the observation count as one if they agree to this many digits


def pomdp_text(model: StoredModel) -> str:
    if not model.compiled.observed:
        _refuse("nothing in this model is hidden")
    views = Views(model)
    if model.horizon is not None or model.criterion.kind != "total":
        _refuse("the format has only a discounted total, and no horizon or goal")
    if (np.diff(views.pomdp.steps.first_offer) != len(model.actions)).any():
        _refuse("the format has no guards, and some action of this model is not available everywhere")
    assert model.start
    if len(views.pomdp.start_groups) != 1 or (views.pomdp.paths.view[model.start[0]] < 0).any():
        _refuse("the format shows nothing before the first action, and this model's start can show several things")
    return "\n".join(_Export(views).lines()) + "\n"


def _refuse(reason: str) -> NoReturn:
    raise wrong_call("no-export", f"the `.pomdp` format cannot hold this model: {reason}")


class _Export:
    """The tables of a `.pomdp` file, in which an observation depends only on the action and the next state.

    So a state gets a copy for each distinct distribution of the observation with which one action can enter it.
    """

    def __init__(self, views: Views) -> None:
        self._views, pomdp, steps = views, views.pomdp, views.pomdp.steps
        # The state that each exported state is a copy of. The extra state after the members stands for the end.
        self._originals: list[int] = list(range(len(pomdp.members) + 1))
        self._copies: dict[int, list[int]] = {state: [state] for state in self._originals}
        # For each action and original state, the copy that is entered with each distribution of the observation.
        self._entered: dict[tuple[int, int], dict[Signals, int]] = defaultdict(dict)
        # The number of each pair of a view and an observation. The number 0 stands for the end of the episode.
        self._signals: dict[tuple[int, int], int] = {(-1, -1): 0}
        self._rows: dict[tuple[int, int], dict[int, float]] = {}
        self._rewards: dict[tuple[int, int], float] = {}
        self._end = len(pomdp.members)
        for offer, (group, action) in enumerate(
            zip(pomdp.offer_group.tolist(), pomdp.offer_action.tolist(), strict=True)
        ):
            for state, row in enumerate(range(*steps.first_row[offer : offer + 2]), int(steps.first_member[group])):
                self._rows[action, state] = self._row(action, row)
                self._rewards[action, state] = float(views.model.criterion.sign * pomdp.rewards[row])

    def lines(self) -> Iterator[str]:
        views, model, pomdp = self._views, self._views.model, self._views.pomdp
        actions, start, group = range(len(model.actions)), np.zeros(len(self._originals)), pomdp.start_groups[0]
        start[slice(*pomdp.steps.first_member[group : group + 2])] = pomdp.start_in(group)
        states = [show_state(model.states.state(member)) for member in pomdp.members.tolist()] + ["the episode is over"]
        notes = [
            f"{model.name}: {model.objective}",
            *(f"action {each}: {model.actions.label(each)}" for each in actions),
        ]
        notes += [f"state {each}: {states[original]}" for each, original in enumerate(self._originals)]
        for (view, seen), number in self._signals.items():
            news = show_state(views.states[view] | views.observations[seen]) if number else states[-1]
            notes.append(f"observation {number}: {news}")
        yield from (f"# {printable(note)}" for note in notes)
        yield f"discount: {_plain(model.criterion.discount)}"
        yield f"values: {'reward' if model.criterion.maximize else 'cost'}"
        yield f"states: {len(self._originals)}\nactions: {len(actions)}\nobservations: {len(self._signals)}"
        yield f"start: {' '.join(map(_plain, start))}"
        for action in actions:
            for state, original in enumerate(self._originals):
                row = self._rows.get((action, original), {self._end: 1.0})
                yield from (f"T: {action} : {state} : {target} {_plain(chance)}" for target, chance in row.items())
                entered = {copy: signals for signals, copy in self._entered[action, original].items()}
                yield from (
                    f"O: {action} : {state} : {seen} {_plain(chance)}"
                    for seen, chance in entered.get(state, ((0, 1.0),))
                )
                if reward := self._rewards.get((action, original)):
                    yield f"R: {action} : {state} : * : * {_plain(reward)}"

    def _row(self, action: int, row: int) -> dict[int, float]:
        pomdp, steps = self._views.pomdp, self._views.pomdp.steps
        joint: dict[int, dict[int, float]] = defaultdict(dict)
        for entry in range(steps.first_entry[row], steps.first_entry[row + 1]):
            edge = steps.entry_edge[entry]
            view, place = int(steps.edge_group[edge]), int(steps.entry_place[entry] - steps.edge_place[edge])
            signal = self._signals.setdefault((view, int(pomdp.edge_observation[edge])), len(self._signals))
            joint[int(steps.first_member[view]) + place][signal] = float(steps.entry_chance[entry])
        found = {self._end: float(pomdp.stops[0][row])} if pomdp.stops[0][row] else {}
        for target, chances in joint.items():
            total, entered, copies = sum(chances.values()), self._entered[action, target], self._copies[target]
            signals = tuple(
                (signal, float(f"{chance / total:.{_DIGITS}g}")) for signal, chance in sorted(chances.items())
            )
            if signals not in entered and len(entered) == len(copies):
                copies.append(len(self._originals))
                self._originals.append(target)
            if signals not in entered:
                entered[signals] = copies[len(entered)]
            found[entered[signals]] = total
        return found


def _plain(number: float) -> str:
    """Format a number without an exponent, since not every reader of the format accepts one."""
    return np.format_float_positional(number, trim="0")
