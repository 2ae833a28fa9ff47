"""The hidden terms through which a program tells of time. No spec can write their names.

A step with time is lowered to one step of the jump chain. Its rewards are expectations over its length, discounted to
its beginning, and the share of the future that the discount takes is a chance to `end`. So the objective has no
discount and no horizon of its own: `Program.time` holds them. `Time.paths` leaves the averaging to a simulation.

| Term | In the jump chain | In `Time.paths` |
|---|---|---|
| a named term, or the reward | all of it | what is paid at once or by the event, and nothing that accrues |
| `DURATION` | the expected length | the length, unless the step waits for an event |
| `RATE` | | the total rate of the events that the step waits for |
| `FOR_EVER` | 1 where a loop of length 1 stands for waiting for ever | 1 where the step waits for ever |
| `LOST` | with a discount, the share that it takes | |
| `event_term` | how often the event occurs, discounted | 1 where it occurs |
| `rate_term` | | what accrues in each unit of time |
| `at_once_term` | with a horizon, what is paid as the step begins | the same, where there are events |
| `final_term` | with a horizon, what `final` pays in the waiting state | the same |
| `endless_terms` | the positive and the negative part of what accrues in a wait for ever that runs `end` | |

The last four take a named term, or None for the objective's reward, in which a cost is negative. A term that
`Time.terms` lacks is 0 throughout.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mdpspec.ir.program import Program
from mdpspec.tensors.graph import Floats, rate_of

DURATION = "(duration)"
RATE = "(total rate)"
FOR_EVER = "(for ever)"
LOST = "(lost)"


def event_term(name: str) -> str:
    return f"(event {name})"


def rate_term(name: str | None) -> str:
    return f"({name or 'reward'} per time)"


def at_once_term(name: str | None) -> str:
    return f"({name or 'reward'} at once)"


def final_term(name: str | None) -> str:
    return f"({name or 'reward'} at the horizon)"


def endless_terms(name: str | None) -> tuple[str, str]:
    return f"({name or 'reward'} rising for ever)", f"({name or 'reward'} falling for ever)"


class Elapsed(NamedTuple):
    duration: Floats  # of the whole step, even where the time runs out first; infinite in a wait for ever
    reward: Floats  # discounted to the step's beginning, as are the terms
    terms: dict[str, Floats]  # the named ones, and the `event_term` of each event


def elapse(
    program: Program,
    reward: ArrayLike,
    terms: Mapping[str, ArrayLike],
    rng: np.random.Generator,
    time_left: ArrayLike = math.inf,
) -> Elapsed:
    """Lets time pass in sampled steps of `Time.paths`, from what they paid. Nothing is paid after `time_left`."""
    assert program.time is not None
    paid = {name: np.asarray(amount, float) for name, amount in (*terms.items(), (None, reward))}
    nothing = np.zeros_like(paid[None])
    rate = paid.get(RATE, nothing)
    waited = np.divide(rng.standard_exponential(nothing.shape), rate, out=nothing.copy(), where=rate > 0)
    duration = np.where(paid.get(FOR_EVER, nothing) > 0, math.inf, paid.get(DURATION, nothing) + waited)
    spent = np.minimum(duration, time_left)
    discount_rate = rate_of(program.time.discount, program.time.complement)
    length = -np.expm1(-discount_rate * spent) / discount_rate if discount_rate else spent
    at_event = np.where(waited <= time_left, np.exp(-discount_rate * waited), 0.0)

    def worth(name: str | None) -> Floats:
        at_once, accruing = paid.get(at_once_term(name), nothing), paid.get(rate_term(name), nothing)
        accrued = np.multiply(accruing, length, out=nothing.copy(), where=accruing != 0)
        return at_once + (paid.get(name, nothing) - at_once) * at_event + accrued

    names = (*program.measures, *map(event_term, program.time.events))
    return Elapsed(duration, worth(None), {name: worth(name) for name in names})
