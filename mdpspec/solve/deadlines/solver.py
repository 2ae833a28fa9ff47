"""Runs the integration, and runs it again with a closer aim until the tolerance is proved."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.solve.bellman import Bellman
from mdpspec.solve.certificate.rounding import largest
from mdpspec.solve.certificate.tolerance import NEGLIGIBLE, Tolerance
from mdpspec.solve.deadlines.integration import Aim, Integration
from mdpspec.solve.deadlines.phases import Layout
from mdpspec.solve.dispatch import within_tolerance
from mdpspec.solve.reductions.induced_chain import as_followed
from mdpspec.solve.reductions.restriction import restricted
from mdpspec.support import progress
from mdpspec.tensors.answer import Answer, Bounded, Options
from mdpspec.tensors.graph import Flags, Tensors
from mdpspec.tensors.policy import ByTime, Policy, Stationary
from mdpspec.tensors.segments import per_choice

METHOD = "piecewise-uniformisation"
ATTEMPTS = 5
FIRST_LOSS = 0.01  # of one piece, as a share of the tolerance
FIRST_FLOOR = 1e-12  # as a share of the largest payment

Solve = Callable[[Tensors, Options, Policy | None], Answer]


def depends_on_the_clock(tensors: Tensors, policy: Policy | None) -> bool:
    """Tell whether the policy or the model changes over time. Otherwise one Poisson series serves the whole horizon."""
    timing = tensors.timing
    if timing is None or not timing.has_deadline:
        return False
    has_choice = tensors.choices > np.count_nonzero(~tensors.is_terminal)
    return timing.phases is not None or isinstance(policy, ByTime) or (policy is None and bool(has_choice))


def solve_with_deadline(tensors: Tensors, options: Options, policy: Policy | None, solve: Solve) -> Answer:
    """`solve` is the solver for a last phase that never ends."""
    tolerance, layout = Tolerance.of(tensors, options.tol, options.least_size), Layout(tensors, options.limits)
    given = (
        policy
        if isinstance(policy, ByTime | None)
        else ByTime(policy.at(), np.zeros(0), np.zeros(0, np.int64), np.zeros(0))
    )
    is_endless, endless = _for_ever(tensors, options, given, solve)
    settled = Bounded(tensors.criterion.sign * endless.values, endless.errors)
    aim = Aim(FIRST_LOSS * options.tol, FIRST_FLOOR * (max(map(largest, tensors.payments)) or 1.0))
    for _ in range(ATTEMPTS):
        with progress.timed("going back in time, losing at most %.1g in a piece, above %.1g", *aim):
            (found := Integration(tensors, layout, settled, given, aim)).run(options.time)
        if (closer := _closer_aim(found, tolerance, aim)) is None:
            break
        aim = closer
    if not given:
        found.policy[is_endless] = endless.weights if endless.weights is not None else 0.0
    whole = given or found.as_policy()
    values = tensors.criterion.sign * found.values + 0.0
    answer = Answer(
        np.clip(values, 0, 1) if tensors.criterion.is_chance else values,
        found.errors,
        endless.policy,
        found.best,
        METHOD,
        found.ticks,
    )
    answer = as_followed(tensors, whole.at_time(options.time or 0.0), answer)
    found.best[is_endless] = endless.best
    best = answer.best if given else answer.best | found.best
    return within_tolerance(tensors, replace(answer, best=best, by_time=None if given else whole), tolerance)


def _closer_aim(found: Integration, tolerance: Tolerance, aim: Aim) -> Aim | None:
    """Return None once the tolerance is met. A value far below the floor needs a lower one, and any other less loss."""
    excess = tolerance.excess(found.values, found.errors)
    if not (excess > 1).any():
        return None
    sizes = tolerance.scale(found.values)
    is_small = (excess > 1) & (sizes < aim.floor)
    floor = max(float(sizes[is_small].min()) / 100, NEGLIGIBLE) if is_small.any() else aim.floor
    worst = float(excess.max(where=~is_small, initial=0.0))
    return Aim(aim.relative / min(4 * worst, 1e3) if worst > 1 else aim.relative, floor)


def _for_ever(tensors: Tensors, options: Options, given: ByTime | None, solve: Solve) -> tuple[Flags, Answer]:
    """Solve the phase after the clock's last moment, if there is no horizon. Also flag the choices of that phase.

    The answer has the values of that phase and of the terminal states, and `best` and `weights` over those choices.
    """
    timing, none = tensors.timing, np.zeros(tensors.choices, np.bool_)
    assert timing
    if timing.phases is None or timing.horizon is not None:
        return none, Answer(
            tensors.terminal_value, np.zeros(tensors.states), np.zeros(0, np.int32), none[:0], METHOD, 0
        )
    is_last = timing.phases.of_state == len(timing.phases.begins) - 1
    is_endless = per_choice(tensors.graph, is_last)
    last = restricted(replace(tensors, timing=timing._replace(phases=None, expiry=None)), is_endless)
    policy = given and Stationary(given.at_time(np.inf)[is_endless])
    answer = solve(last, Options(options.tol / 4, limits=options.limits), policy)
    is_settled = is_last | tensors.is_terminal
    values, errors = (np.where(is_settled, each, 0.0) for each in (answer.values, answer.errors))
    may_end = (Bellman(tensors).expectations(np.zeros(tensors.states), at_sink=1.0) > 0) & ~is_endless
    if np.isinf(values).any() or (tensors.criterion.kind == "until" and may_end.any()):
        message = (
            "some state has an infinite value, which is not supported where `time` is read and steps wait for events"
        )
        raise SpecError(Diagnostic("real-horizon", None, message, "add a `discount` or a `horizon`"))
    weights = np.bincount(answer.policy[answer.policy >= 0], minlength=last.choices).astype(float)
    return is_endless, replace(answer, values=values, errors=errors, weights=weights)
