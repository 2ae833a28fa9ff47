"""Modified policy iteration in threads, for large models that mix quickly. It needs no graph analysis.

Each function gives up when progress is slow, which leaves the model to the general route.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from mdpspec import pages, progress
from mdpspec.solve.accuracy import UNDERFLOW, backup_rounding, is_cheap, largest
from mdpspec.solve.backup import Bellman
from mdpspec.solve.choices import at_least, first_flagged
from mdpspec.solve.chunking import entries_per_choice
from mdpspec.solve.extrapolation import Extrapolator, norm
from mdpspec.solve.problem import Job
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Flags, Floats, Indices, Tensors

METHOD = "modified-policy-iteration"
DAMPING = 0.85  # the share of a sweep that is taken without a discount, so that cycles die out
MIXING_STEPS = 100  # the guess at the error of a bias, in units of its residual


@dataclass
class Aim:
    """The residual that would do, which is known better after each round."""

    residual: float = 0.0


class Round(NamedTuple):
    number: int
    values: Floats
    improved: Floats  # one backup later
    change: Floats
    q: Floats
    endless: bool  # nothing ever stops, so that a change common to all states tells how they will go on


def _rounds(bellman: Bellman, start: Floats, aim: Aim) -> Iterator[Round]:
    """Backs up, yields, then evaluates the policy until its residual is small beside the last, or below the `aim`.

    In an endless model, the part of a change that is common to the states is left out.
    """
    states, q = bellman.states, pages.zeros(len(bellman.reward))
    values, improved, switched = bellman.spread(start), np.empty(states), 1.0
    endless = bellman.improve_first(values, improved, q)
    extrapolator = Extrapolator(states)
    for number in count(1):
        change = improved - values[:states]
        progress.report(f"solving: round {number}")
        yield Round(number, values[:states], improved, change, q, endless)
        residual = change - change.mean() if endless else change
        share = max(min(0.05, switched), 0.3 * aim.residual / (largest(residual) + UNDERFLOW), 1e-8)
        step = partial(_step, bellman.following(1.0 if bellman.discount < 1 else DAMPING), endless)
        values[:states] = _evaluate(
            extrapolator, step, values[:states] + residual, share * norm(residual), 2 + number // 4
        )
        before = bellman.policy.copy()
        bellman.improve(values, improved, q)
        switched = np.count_nonzero(before != bellman.policy) / states


def _step(follow: Callable[[Floats, int], Floats], endless: bool, x: Floats, times: int) -> Floats:
    """In place. A common change stays common, so it is enough to take it out after the last backup."""
    image = follow(x, times)
    return np.subtract(image, np.subtract(image, x, out=x).mean() if endless else 0.0, out=x)


def _evaluate(extrapolator: Extrapolator, step: Callable[..., Floats], x: Floats, goal: float, cycles: int) -> Floats:
    for cycle in range(cycles):
        x, length = extrapolator.run(partial(step, times=min(2**cycle, 16)), x, goal)
        if length <= goal:
            break
    return x


class _Pace:
    """Watches the residual. Gauss-Seidel has most to offer on flat models with short rows, so those get least time."""

    def __init__(self, tensors: Tensors) -> None:
        local = len(tensors.layers) == 1 and entries_per_choice(tensors.graph, 0, tensors.states) <= 8
        self.window, self.history = 2 if local else 10, [np.inf]

    def is_slow(self, residual: float) -> bool:
        self.history.append(residual)
        return len(self.history) > self.window + 1 and not residual < self.history[-1 - self.window] / 3


def solve_discounted(tensors: Tensors, job: Job) -> Answer | None:
    """MacQueen's bounds: later backups change every value by between the least and greatest change, discounted."""
    bellman, pace, cheap = Bellman(tensors), _Pace(tensors), is_cheap(tensors.graph)
    leak, rounding, aim = 1 - bellman.discount, backup_rounding(tensors), Aim()
    live = np.diff(tensors.graph.first[: tensors.states + 1]) > 0
    for now in _rounds(bellman, bellman.sign * tensors.terminal_value, aim):
        common = (now.change.max() + now.change.min()) / 2 if now.endless else 0.0
        values = now.improved + common * bellman.discount / leak
        blur = 2 * rounding * max(largest(now.values), largest(now.improved)) + UNDERFLOW
        residual = largest(now.change - common) + blur
        least = np.abs(values).min(where=live, initial=np.inf) - residual / leak
        room = job.tolerance.relative * max(least, job.tolerance.floor) * leak
        aim.residual, slow = 2 * blur if cheap else room / 4, pace.is_slow(residual)
        if residual <= room / 4 and (residual <= 2 * aim.residual or slow):
            best, policy, lost = _decide(tensors, now, 2 * residual / leak, room / 2)
            job.note(METHOD, now.number)
            return job.answer(tensors, values, np.where(live, (residual + lost + blur) / leak, 0.0), best, policy)
        if slow or (now.number > 2 and blur > room / 8 and residual < 4 * blur):
            break
    return None


def solve_average(tensors: Tensors, job: Job) -> Answer | None:
    """Odoni's bounds: every gain lies between the least and the greatest change of a backup."""
    bellman, pace, rounding, aim = Bellman(tensors), _Pace(tensors), backup_rounding(tensors), Aim()
    for now in _rounds(bellman, np.zeros(tensors.states), aim):
        blur = 2 * rounding * max(largest(now.values), largest(now.improved)) + UNDERFLOW
        gain, residual = (now.change.max() + now.change.min()) / 2, np.ptp(now.change) / 2 + blur
        room = job.tolerance.relative * max(abs(gain) - residual, job.tolerance.floor)
        aim.residual = room / 4
        if now.endless and residual <= aim.residual:
            best, policy, lost = _decide(tensors, now, 2 * MIXING_STEPS * residual, room / 2)
            job.note(METHOD, now.number)
            same = np.ones(tensors.states)
            answer = job.answer(tensors, gain * same, (residual + lost + blur) * same, best, policy)
            bias = bellman.sign * (now.values - now.values[0]) + 0.0
            return replace(answer, bias=bias, bias_errors=MIXING_STEPS * residual * same)
        if not now.endless or pace.is_slow(residual):
            break
    return None


def _decide(tensors: Tensors, now: Round, margin: float, allowance: float) -> tuple[Flags, Indices, float]:
    """The choices within `margin` of the best, a policy that loses at most `allowance` a step, and what it loses."""
    best = at_least(tensors.graph, now.q, now.improved - margin)
    earning = best if margin <= allowance else at_least(tensors.graph, now.q, now.improved - allowance)
    policy = first_flagged(tensors.graph, earning, tensors.states)
    return best, policy, np.max(now.improved - now.q[policy], where=policy >= 0, initial=0.0)
