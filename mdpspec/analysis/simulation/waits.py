"""Simulates a step that has been split, event by event, until the next decision is due."""

from __future__ import annotations

import numpy as np

from mdpspec.analysis.simulation.moves import ENDED, NO_EVENT, Mover, Moves, Sample, with_time_passed
from mdpspec.results.stored_model import StoredModel
from mdpspec.tensors.graph import Floats, Offsets


def through_waits(model: StoredModel, sample: Sample) -> Mover:
    tensors, time, program = model.compiled.tensors, model.time, model.program
    assert program and time and tensors.timing and tensors.timing.expiry
    first, (targets, lengths), phases = tensors.graph.first, tensors.timing.expiry, tensors.timing.phases
    acts = ~tensors.is_terminal
    is_forced = np.zeros(tensors.states + 1, np.bool_)  # Its last entry is that of `ENDED`.
    is_forced[:-1][acts] = model.actions.of_choice[first[: tensors.states][acts]] >= len(model.offered_actions())
    is_last = np.zeros(tensors.states, np.bool_)
    if time.horizon is not None and program.splitting and (clock := program.splitting.phases):
        is_last = model.compiled.states.column(clock.variable) == clock.labels[-1]

    def move(states: Offsets, choices: Offsets, clocks: Floats, rng: np.random.Generator) -> Moves:
        count = len(states)
        reached, now, due, choices = states.copy(), clocks.copy(), np.full(count, np.inf), choices.copy()
        paid, rates = np.zeros((2, 1 + len(model.measures), count))
        events, is_late, going = np.full(count, NO_EVENT), np.zeros(count, np.bool_), np.arange(count)
        while len(going):
            here = reached[going]
            ends = now[going] + lengths[here] if phases is None else phases.ends[phases.of_state[here]]
            due[going] = np.where(targets[here] < 0, np.inf, np.where(np.isinf(due[going]), ends, due[going]))
            step = with_time_passed(model, here, sample(here, choices[going], rng), due[going] - now[going], rng)
            assert step.is_late is not None and step.event is not None
            paid[:, going] += time.discount ** (now[going] - clocks[going]) * step.paid
            now[going] += step.length
            rates[:, going] = 0.0 if step.rates is None else step.rates
            events[going] = np.where(step.event == NO_EVENT, events[going], step.event)
            is_late[going] = is_last[here] & (step.reached == ENDED)  # What the horizon pays has been paid.
            after = np.where(step.is_late, targets[here], np.where(is_late[going], here, step.reached))
            reached[going] = np.where(after == tensors.states, ENDED, after)
            due[going[step.is_late]] = np.inf
            going = going[is_forced[reached[going]] & ~is_late[going] & np.isfinite(now[going])]
            choices[going] = first[reached[going]]
        return Moves(reached, paid, now - clocks, events, is_late, rates if np.isinf(now).any() else None)

    return move
