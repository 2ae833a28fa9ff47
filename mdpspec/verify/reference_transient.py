"""A chain's values under a horizon in real time, in plain NumPy. It shares no code with the solver."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import pdtr

from mdpspec.support import progress
from mdpspec.tensors.graph import Floats, Tensors
from mdpspec.verify.reference_backup import Reference

_DEVIATIONS = 12  # Beyond this many standard deviations, the Poisson tail is far below the rounding error.


def transient_values(tensors: Tensors, reference: Reference) -> tuple[Floats, float]:
    """Return the values, and a generous estimate of their error. Each state must have at most one choice.

    Euler's method for Kolmogorov's backward equations is exact if its number of steps has a Poisson distribution.
    """
    timing = tensors.timing
    assert timing and timing.horizon is not None and tensors.final_value is not None
    takes_time = timing.duration > 0
    rates = np.divide(1.0, timing.duration, out=np.zeros(tensors.choices), where=takes_time)
    discount_rate = -math.log(timing.discount)
    reward = tensors.without_ignored_rewards().reward
    at_once = np.zeros(tensors.choices) if timing.at_once is None else timing.at_once

    def on_entry(waiting: Floats) -> Floats:
        values = tensors.terminal_value.copy()
        values[reference.acting] = at_once + waiting
        while not takes_time.all():
            progress.report("checking steps of no time")
            before = values.copy()
            values[reference.acting] = np.where(takes_time, at_once + waiting, reward + reference.means(values))
            if np.abs(values - before).max() <= reference.rounding * np.abs(values).max():
                break
        return values

    mean = max((rates.max(initial=0.0) + discount_rate) * timing.horizon, 1.0)
    steps = math.ceil(mean + _DEVIATIONS * (math.sqrt(mean) + 3))
    waiting = tensors.final_value[reference.acting] if timing.final is None else timing.final
    total, peak, chance_so_far = np.zeros(tensors.states), 0.0, 0.0
    for step in range(steps):
        progress.report(f"checking in real time: step {step:,} of {steps:,}")
        values = on_entry(waiting)
        chance = pdtr(step, mean)
        total += (chance - chance_so_far) * values
        chance_so_far = chance
        peak = max(peak, np.abs(values).max(), np.abs(waiting).max(initial=0.0))
        slope = rates * (reward - at_once + reference.means(values) - waiting) - discount_rate * waiting
        waiting = waiting + timing.horizon / mean * slope
    return total, peak * (1e-9 + 4 * steps * reference.rounding)
