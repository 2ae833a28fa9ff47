"""Goes back in time piece by piece, with a fixed policy for as long as it stays best.

The policy's own value is one side of the bound. The other side adds what any policy could gain from the advantages that
are left within the pieces.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mdpspec.solve.certificate.rounding import EPSILON, UNDERFLOW, largest
from mdpspec.solve.deadlines.phases import Layout, Phase
from mdpspec.solve.deadlines.series import Advantages, Sums, bound_gains, follow, poisson_weights
from mdpspec.solve.deadlines.switching import CHANGED, GOOD, Allowance, judge, take_the_best
from mdpspec.support import progress
from mdpspec.tensors.answer import Bounded
from mdpspec.tensors.graph import Flags, Floats, Offsets, Tensors
from mdpspec.tensors.policy import ByTime, certain

LONGEST_PIECE = 200.0  # in ticks
MOST_CHANGES = 50  # of the policy for one piece, before that is shortened
MOST_LENIENCE = 1e4
AT_ONCE = 1e-12  # the share of its phase after which a decision gives way, if it is best only at that very moment
_NOTHING = np.empty(0)


class Aim(NamedTuple):
    relative: float  # what one piece may lose, as a share of a value
    floor: float  # A smaller value need be no more accurate than one of this size.


class Integration:
    """Holds maximised values. Those of `settled` are known beforehand: terminal states, and a phase without an end."""

    def __init__(self, tensors: Tensors, layout: Layout, settled: Bounded, given: ByTime | None, aim: Aim) -> None:
        self._tensors, self._layout, self._given, self._aim = tensors, layout, given, aim
        choices, states, first = tensors.choices, tensors.states, tensors.graph.first
        self.policy = (
            given.at_time(math.inf) if given else certain(np.where(tensors.is_terminal, -1, first[:states]), choices)
        )
        self._values, self._gains = (
            Sums(np.zeros(choices), np.zeros(choices), np.append(each, 0.0)) for each in settled
        )
        self._waits, self._wait_gains = np.zeros((2, choices))
        sizes = (0, 0, 0, 0) if given else (choices, choices, choices, states)
        self._found = Advantages(*map(np.zeros, sizes))
        self._q = _NOTHING if given else np.zeros(np.diff(first[: states + 1]).max(initial=1))
        self._has_one_sign = layout.has_one_sign and (settled.values.min() >= 0 or settled.values.max() <= 0)
        self._peak, self._drift, self._absolute = largest(settled.values), 0.0, 0.0
        self._is_zero = np.append((settled.values == 0) & (settled.errors == 0), True)
        self._ends_with_nothing = np.zeros(0, np.bool_)  # for each choice of the phase that is being worked on
        self._changes: list[tuple[float, Offsets, Floats]] = []
        self.values, self.errors = settled.values.copy(), settled.errors.copy()
        self.best, self.ticks = np.zeros(choices, np.bool_), 0

    def run(self, time: float | None) -> None:
        """Each state gets its value at the `time` if that lies within its phase, and otherwise as its phase begins."""
        for phase in self._layout.phases(tail=1e-9 * self._aim.relative * self._aim.floor / max(self._peak, 1.0)):
            self._enter(phase)
            is_within = time is not None and phase.begin < time and (time < phase.end or not self._has_phases)
            now, later = phase.end, None
            for stop in [time, phase.begin] if time is not None and is_within else [phase.begin]:
                now, later = stop, self._go_back(phase, now, stop, later)
                self._piece(phase, 0.0)
                later = self._note_changes(phase, later, stop + AT_ONCE * (phase.end - phase.begin))
                if stop == time or not is_within:
                    self._report(phase)
            self._mark_exact_zeros(phase)
        self.errors[self._is_zero[:-1]] = 0.0

    def as_policy(self) -> ByTime:
        changes = sorted(self._changes, key=lambda change: change[0])
        times = np.repeat([time for time, _, _ in changes], [len(choices) for _, choices, _ in changes]).astype(float)
        choices = np.concatenate([np.zeros(0, np.int64), *(each for _, each, _ in changes)])
        return ByTime(self.policy, times, choices, np.concatenate([_NOTHING, *(each for _, _, each in changes)]))

    @property
    def _has_phases(self) -> bool:
        return bool(self._tensors.timing and self._tensors.timing.phases)

    def _enter(self, phase: Phase) -> None:
        """A wait that lasts to the end of its phase goes on in the next one, or is paid what the horizon pays."""
        timing = self._tensors.timing
        assert timing
        self._waits[phase.choices] = self._layout.final[phase.choices]
        self._ends_with_nothing = self._waits[phase.choices] == 0
        if timing.expiry:
            targets = np.repeat(timing.expiry.target[phase.states], np.diff(self._layout.graph.first)[phase.states])
            self._waits[phase.choices], self._wait_gains[phase.choices] = (
                self._values.states[targets],
                self._gains.states[targets],
            )
            self._ends_with_nothing = self._is_zero[targets]
        self._peak = max(self._peak, largest(self._waits[phase.choices]))

    def _go_back(self, phase: Phase, now: float, stop: float, later: Floats | None) -> Floats | None:
        """`later` is the policy of the piece after `now`. Return that of the piece which begins at `stop`."""
        length = LONGEST_PIECE / phase.speed
        while now > stop:
            progress.report(f"solving: time {now:.6g}, going back to 0")
            begin = max(stop, now - length)
            if self._given:
                place = self._given.times.searchsorted(now) - 1
                begin = max(begin, self._given.times[place]) if place >= 0 else begin
                self.policy = self._given.at_time(begin)
            taken = self._piece(phase, now - begin)
            later = self._note_changes(phase, later, now)
            if not self._given:
                take_the_best(phase.ticks, self._found, self._allowance(phase, taken), self.policy)
                length = min(4 * taken, LONGEST_PIECE / phase.speed)
            now = begin if taken == now - begin else now - taken
        if self._given:
            self.policy = self._given.at_time(stop)
        return later

    def _piece(self, phase: Phase, length: float) -> float:
        """Go back by `length`, or by less if no one policy is good enough for so long. Return how far it went."""
        choices, changes = phase.choices, 0
        while True:
            mean = phase.speed * length
            # This covers the size of the terms that are left out, and what decisions could gain in them.
            reach = 4 * (self._peak + phase.most_paid) * (mean + 2) * phase.depth + UNDERFLOW
            tail = max(1e-5 * self._aim.relative * self._aim.floor / reach, 1e-305)
            poisson = poisson_weights(mean, min(tail, EPSILON))
            self._values.waits[choices] = self._waits[choices]
            follow(phase.ticks, self.policy, poisson, self._values, self._q, self._found)
            self.ticks += len(poisson)
            allowance, may_change = self._allowance(phase, length), changes < MOST_CHANGES or not length
            verdict = GOOD if self._given else judge(phase.ticks, self._found, allowance, may_change, self.policy)
            if (
                verdict == GOOD
                or changes > MOST_CHANGES + phase.depth
                or (verdict != CHANGED and length < 1e-13 * phase.end)
            ):
                break
            changes = changes + 1 if verdict == CHANGED else 0
            length *= 1.0 if verdict == CHANGED else min(max(verdict, 0.01), 0.9)
        self._waits[choices] = self._values.summed[choices]
        self._peak = max(self._peak, largest(self._waits[choices]), largest(self._values.states[phase.states]))
        self._drift += len(poisson) * phase.rounding
        self._absolute += reach * (tail * bool(length) + phase.leak * len(poisson)) + len(poisson) * UNDERFLOW
        gains = self._found.most if len(self._q) else np.zeros(len(self.policy))
        if not length or self._wait_gains[choices].any() or gains[choices].max(initial=0.0) > 0:
            self._gains.waits[choices] = self._wait_gains[choices]
            bound_gains(phase.ticks, gains, poisson, self._gains)
            self._wait_gains[choices] = self._gains.summed[choices]
        return length

    def _allowance(self, phase: Phase, length: float) -> Allowance:
        lenience = min(1 / (phase.speed * length), MOST_LENIENCE) if length else 1.0
        rounding = UNDERFLOW + (0.0 if self._has_one_sign else phase.rounding * (self._peak + phase.most_paid))
        return Allowance(*self._aim, rounding, max(lenience, 1.0))

    def _note_changes(self, phase: Phase, later: Floats | None, time: float) -> Floats:
        """Record that the `later` policy takes over at this time. Return the present one, over the phase's choices."""
        present = self.policy[phase.choices]
        if later is not None and not self._given and len(changed := np.flatnonzero(present != later)):
            self._changes.append((time, phase.choices[changed], later[changed]))
        return present

    def _report(self, phase: Phase) -> None:
        states = phase.states
        values, gains = self._values.states[states], self._gains.states[states]
        drift = math.expm1(min(self._drift, 700.0))
        sizes = np.abs(values) if self._has_one_sign else self._peak + phase.most_paid
        self.values[states], self.errors[states] = values, gains + drift * (sizes + gains) + 2 * self._absolute
        self.best[phase.choices] = self._ties(phase)

    def _ties(self, phase: Phase) -> Flags:
        if self._given:
            return self.policy[phase.choices] > 0
        errors = np.repeat(self.errors[phase.states], np.diff(self._layout.graph.first)[phase.states])
        return self._found.at_end[phase.choices] >= -2 * errors

    def _mark_exact_zeros(self, phase: Phase) -> None:
        """A value of 0 has no error if no step leads from it to a payment, or to a value that is not 0."""
        states, choices, ticks = phase.states, phase.choices, phase.ticks
        self._is_zero[states] = False
        if not self._has_one_sign or self._values.states[states].all():
            return
        # Where everything is a cost, no policy can beat one that pays nothing. Otherwise every choice must be looked
        # at.
        is_costs = not self._given and min(self._values.states.min(), self._layout.paid.min(initial=0)) < 0
        flags = Sums(np.zeros(len(self.policy)), np.zeros(len(self.policy)), 1.0 - self._is_zero)
        flags.states[states] = 0.0
        flags.waits[choices] = may_pay = (self._waits[choices] != 0) | ~self._ends_with_nothing
        unsigned = ticks._replace(paid=np.abs(ticks.paid), accrual=np.abs(ticks.accrual))
        weights = self.policy if is_costs else np.ones(len(self.policy))
        follow(unsigned, weights, np.ones(1), flags, _NOTHING, self._found)
        if not flags.waits[choices][~may_pay & (ticks.jump[choices] >= 0)].any():
            self._is_zero[states] = (flags.states[states] == 0) & (self._values.states[states] == 0)
