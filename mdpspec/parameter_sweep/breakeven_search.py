"""Finds the values of a parameter at which the best action of some state changes.

The search moves up the range. For each state, it carries along the actions that have been best ever since the state's
last change. It skips an interval if, in every state, one of those actions is still best at the far end. Otherwise it
splits the interval.

If the parameter enters only the rewards, and linearly, a skipped interval is proved to hold no change. Each condition
for a policy to be optimal is then a linear inequality in the parameter, so a policy that is optimal at both ends is
optimal between them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdpspec.parameter_sweep.named_choices import NamedChoices, picked
from mdpspec.results.state_names import StateNames
from mdpspec.tensors.graph import Flags, Floats, Offsets

GUESSES = 5  # One split in this many halves the interval, so that poor guesses cannot slow the search for long.


@dataclass(frozen=True, eq=False)
class Probe:
    """The answer at one value of the parameter."""

    at: float
    names: StateNames  # the reported states, which come first among the states in `choices`
    choices: NamedChoices
    best: Flags
    q: Floats  # the Q-value of each choice, signed so that greater is better


class Switch(NamedTuple):
    """A value of the parameter at which none of a state's carried actions is best any longer."""

    at: float
    width: float  # the width of the interval that encloses the switch
    state: dict[str, Any]
    before: tuple[str, ...]
    after: tuple[str, ...]


class _Step(NamedTuple):
    """How the carried actions change from one probe to another. The arrays follow the second probe's numbering."""

    states: Offsets  # the index of each state in the first probe, or -1
    choices: Offsets
    carried: Flags
    changed: Offsets  # the states in which no carried action is still best


class Search:
    """The search along the parameter's range.

    `last` is the last probe that the search has passed, and `carried` flags the choices of that probe which have been
    best since their state's last change.
    """

    def __init__(self, probe: Callable[[float], Probe], width_at: Callable[[float], float], start: float) -> None:
        """`width_at` says how closely a change near some value must be enclosed."""
        self._probe = probe
        self._width_at = width_at
        self.last = probe(start)
        self.carried = self.last.best
        self._foreseen = math.inf  # where the last two probes suggest that the next change lies

    def carried_labels(self, state: int) -> tuple[str, ...]:
        return self.last.choices.labels_of(self.carried, state)

    def switches_up_to(self, end: float) -> Iterator[Switch]:
        """Move on to `end`, and yield the changes of the reported states on the way."""
        ahead, guesses = [self._probe(end)], 0
        while ahead:
            step, left, right = self._step_to(ahead[-1]), self.last.at, ahead[-1].at
            width = self._width_at(max(abs(left), abs(right)))
            crossings = self._crossings(ahead[-1], step)
            if len(step.changed) and right - left > width:
                guesses += 1
                split = self._foreseen - width / 4 if self._foreseen < right else crossings.min()
                if guesses % GUESSES == 0:
                    split = left / 2 + right / 2
                ahead.append(self._probe(min(max(float(split), left + width / 2), right - width / 2)))
                continue
            probe = ahead.pop()
            for state, at in zip(step.changed.tolist(), crossings.tolist(), strict=True):
                if state < len(probe.names.table):
                    before, after = self.carried_labels(step.states[state]), probe.choices.labels_of(probe.best, state)
                    yield Switch(at, right - left, probe.names.state(state), before, after)
            self._foreseen = math.inf if len(step.changed) else self._next_crossing(probe, step)
            self.last, self.carried = probe, step.carried
            guesses = 0 if len(step.changed) else guesses

    def _step_to(self, probe: Probe) -> _Step:
        ours, theirs = self.last.choices, probe.choices
        states, choices = theirs.places_in(ours)
        common = probe.best & picked(self.carried, choices)
        keeps = theirs.states_with(common)
        acts_in_both = theirs.states_with(probe.best) & picked(ours.states_with(self.carried), states)
        carried = np.where(keeps[theirs.owners], common, probe.best)
        return _Step(states, choices, carried, np.flatnonzero(acts_in_both & ~keeps))

    @np.errstate(all="ignore")
    def _crossings(self, probe: Probe, step: _Step) -> Floats:
        """Estimate where each changed state's old and new actions are worth the same, as if Q-values were linear."""
        earlier_q = np.append(self.last.q, np.nan)[step.choices]
        old, new = (
            _first_flagged(probe.choices, flags)[step.changed]
            for flags in (picked(self.carried, step.choices), probe.best)
        )
        lead_before, lead_after = (np.append(q, np.nan)[old] - q[new] for q in (earlier_q, probe.q))
        share = lead_before / (lead_before - lead_after)
        share = np.where(np.isfinite(lead_before - lead_after) & np.isfinite(share), np.clip(share, 0, 1), 0.5)
        return self.last.at + share * (probe.at - self.last.at)

    @np.errstate(all="ignore")
    def _next_crossing(self, probe: Probe, step: _Step) -> float:
        """Extrapolate to where another action first catches up with a carried one. That is exact for linear rewards."""
        leaders = _first_flagged(probe.choices, step.carried)[probe.choices.owners]
        lead_before, lead = (q[leaders] - q for q in (np.append(self.last.q, np.nan)[step.choices], probe.q))
        distances = lead / (lead_before - lead) * (probe.at - self.last.at)
        return probe.at + float(distances.min(initial=math.inf, where=~probe.best & (distances > 0)))


def _first_flagged(choices: NamedChoices, flags: Flags) -> Offsets:
    """Return each state's first flagged choice, or -1 if it has none."""
    first = np.full(len(choices.offered), -1)
    flagged = np.flatnonzero(flags)[::-1]
    first[choices.owners[flagged]] = flagged
    return first
