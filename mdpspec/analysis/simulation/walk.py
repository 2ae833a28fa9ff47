"""Follows one policy through many episodes, and adds up what each is paid."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.analysis.simulation.moves import NO_EVENT
from mdpspec.analysis.simulation.steppers import Stepper
from mdpspec.support import progress
from mdpspec.support.wording import count
from mdpspec.tensors.graph import Flags, Floats, Offsets

NEGLIGIBLE = 1e-6  # a discounted episode is followed until a reward weighs this little
ENDINGS = ("waits", "end", "goal", "horizon", "terminal", "cut")  # of two that hold, the first is reported
WAITS, END, GOAL, HORIZON, TERMINAL, CUT = range(len(ENDINGS))


class Paths(NamedTuple):
    """Steps of episodes, by episode and then in order. The last axis of each array is over them."""

    episode: Offsets
    step: Offsets
    clock: Floats  # as the step begins
    state: np.ndarray
    action: np.ndarray
    event: Offsets
    paid: Floats  # (amounts, steps); the reward and then each named term


class Episodes(NamedTuple):
    """The last axis of each array is over the episodes."""

    totals: Floats  # (amounts, episodes); the return and then each named term, summed or averaged as the objective is
    corrected: Floats  # the returns; under an average, corrected by the bias of the first and last states
    lengths: Offsets
    clocks: Floats  # as each stopped
    last: np.ndarray
    endings: Offsets  # places in `ENDINGS`


class _Running(NamedTuple):
    """The episodes that still run keep their order, so those whose steps are recorded stay in front."""

    numbers: Offsets
    states: Offsets
    sums: Floats  # (amounts, episodes)
    clocks: Floats
    is_late: Flags  # whether a horizon in real time has come

    def only(self, wanted: Flags) -> _Running:
        return _Running._make(column[..., wanted] for column in self)


class Walk:
    def __init__(self, stepper: Stepper, starts: Offsets, kept: int) -> None:
        """The steps of the first `kept` episodes are recorded."""
        self._stepper, self._model, self._starts, self._kept = stepper, stepper.model, starts, kept
        self._discount = (stepper.model.time or stepper.model.criterion).discount
        episodes = len(starts)
        totals = np.zeros((1 + len(stepper.model.measures), episodes))
        lengths, endings = np.zeros((2, episodes), np.int64)
        self._done = Episodes(totals, totals[0], lengths, np.zeros(episodes), starts.copy(), endings)
        none = np.zeros(0, np.int64)
        self._log = [Paths(none, none, np.zeros(0), starts[:0], np.zeros(0, stepper.action_type), none, totals[:, :0])]

    def run(self, steps: int, rng: np.random.Generator) -> tuple[Episodes, Paths]:
        done = self._done
        numbers, is_late = np.arange(len(done.last)), np.zeros(len(done.last), bool)
        running = _Running(numbers, self._starts, done.totals.copy(), done.clocks.copy(), is_late)
        for step in range(steps + 1):
            if (over := self._is_over(running, step) | (step == steps)).any():
                self._finish(running.only(over), step)
                running = running.only(~over)
            if not len(running.numbers):
                break
            progress.report(f"simulating step {step:,} of {count(len(running.numbers), 'episode')}")
            running = self._advance(running, step, rng)
        by_step = [np.concatenate(column, axis=-1) for column in zip(*self._log, strict=True)]
        order = np.argsort(by_step[0], kind="stable")
        episodes = self._averaged(steps) if self._model.criterion.kind == "average" else done
        return episodes, Paths._make(column[..., order] for column in by_step)

    def _is_over(self, running: _Running, step: int) -> Flags:
        over = self._stepper.has_ended(running.states)
        over[~over] = self._stepper.is_terminal(running.states[~over], step)
        if self._model.time:
            over |= running.is_late | np.isinf(running.clocks)
            if self._model.real_horizon is None:  # before one, no solved value could stand for the rest
                over |= self._discount**running.clocks < NEGLIGIBLE
        return over

    def _advance(self, running: _Running, step: int, rng: np.random.Generator) -> _Running:
        numbers, states, sums, clocks, is_late = running
        actions, moves = self._stepper.move(states, step, clocks, rng)
        if kept := int(numbers.searchsorted(self._kept)):
            events = np.full(kept, NO_EVENT) if moves.event is None else moves.event
            columns = (numbers, np.full(kept, step), clocks, states, actions, events, moves.paid)
            self._log.append(Paths._make(column[..., :kept].copy() for column in columns))
        sums += self._discount ** (clocks if self._model.time else step) * moves.paid
        if moves.rates is not None and self._model.criterion.kind == "average":
            sums = np.where(np.isinf(moves.length), moves.rates, sums)  # an endless wait outweighs all before it
        is_late = is_late if moves.is_late is None else moves.is_late
        return _Running(numbers, moves.reached, sums, clocks + moves.length, is_late)

    def _finish(self, over: _Running, step: int) -> None:
        endings, totals = self._endings(over, step), over.sums
        if self._model.criterion.kind != "average":
            worths = self._worths(over, step, endings)
            totals = totals + self._discount**over.clocks * worths
            totals[0] = worths[0] if self._model.criterion.is_chance else totals[0]
        done, numbers = self._done, over.numbers
        done.totals[:, numbers] = totals
        done.lengths[numbers] = step
        done.clocks[numbers] = over.clocks
        done.last[numbers] = over.states
        done.endings[numbers] = endings

    def _endings(self, over: _Running, step: int) -> Offsets:
        here = ~self._stepper.has_ended(over.states)
        holds = np.zeros((len(ENDINGS), len(here)), bool)
        holds[WAITS] = np.isinf(over.clocks)
        holds[END] = ~here
        holds[GOAL, here] = self._stepper.is_goal(over.states[here])
        holds[HORIZON] = over.is_late | (step == self._model.horizon)
        holds[TERMINAL, here] = self._stepper.is_terminal(over.states[here], step)
        holds[CUT] = True
        return holds.argmax(axis=0)

    def _worths(self, over: _Running, step: int, endings: Offsets) -> Floats:
        """Return the value of each episode's last state. If the episode was cut off, only its return is credited."""
        criterion, worths = self._model.criterion, np.zeros_like(over.sums)
        here, is_cut = endings > END, endings == CUT
        has_run_out = over.is_late | (step == criterion.horizon)
        worths[:, here] = self._stepper.closing(over.states[here], step, has_run_out[here])
        if criterion.kind == "until":
            worths[0, endings != GOAL] = criterion.missed
        if criterion.kind == "safety":
            worths[0, ~here | over.is_late] = 1.0
        if is_cut.any():
            worths[0, is_cut] = self._stepper.values(over.states[is_cut], step)
        return worths

    def _averaged(self, steps: int) -> Episodes:
        """Since gain + bias = reward + the next bias in the mean, the corrected returns have the gain as their mean."""
        done, stepper = self._done, self._stepper
        sums, clocks, here = done.totals, done.clocks, ~stepper.has_ended(done.last)
        corrected = sums[0] - stepper.bias(self._starts)
        corrected[here] += stepper.bias(done.last[here])
        if not self._model.time:
            return done._replace(totals=sums / steps, corrected=corrected / steps)
        goes_on, waits = (done.endings == CUT) & (clocks > 0), done.endings == WAITS
        totals = np.divide(sums, clocks, out=np.zeros_like(sums), where=goes_on)
        totals[:, waits] = sums[:, waits]
        if goes_on.all() and stepper.has_one_gain:
            # A mean of ratios would be biased. These have the ratio of the sums as their mean, and its variance.
            ratio = corrected.sum() / clocks.sum()
            return done._replace(totals=totals, corrected=ratio + (corrected - ratio * clocks) / clocks.mean())
        return done._replace(totals=totals, corrected=np.divide(corrected, clocks, out=totals[0].copy(), where=goes_on))
