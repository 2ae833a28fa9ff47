"""The best mean reward per step inside each end component."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpspec.solve import mixing, precise
from mdpspec.solve.accuracy import EPSILON, UNDERFLOW, Tolerance
from mdpspec.solve.backup import NOTHING, Bellman
from mdpspec.solve.choices import greatest
from mdpspec.solve.problem import Job, Problem
from mdpspec.solve.proof import reshape
from mdpspec.solve.search import Search
from mdpspec.solve.structure import Loops
from mdpspec.solve.sweeps import Rule
from mdpspec.tensors.graph import Criterion, Flags, Floats, Tensors

# A problem with a slight discount has nearly the bias as its values. Each solve corrects what the last one left.
LEAKS = (1e-6, 1e-8, 1e-10, 1e-11, 1e-12, 1e-12, *[1e-13] * 6)
PRECISE_LEAKS = (1e-60, 1e-250)
QUICK_ELIMINATION = 2e7
MOST_ROUNDS = 2_000


class Gains(NamedTuple):
    low: Floats  # (loops,); any policy of tight choices earns this much
    high: Floats  # (loops,); no policy earns more
    rounding: Floats  # (loops,); the part of that gap which is rounding
    bias: Floats  # (nodes,)
    tight: Flags

    @property
    def middle(self) -> Floats:
        return (self.high + self.low) / 2

    @property
    def error(self) -> Floats:
        return (self.high - self.low) / 2 + EPSILON * np.abs(self.middle)

    @property
    def is_exact(self) -> Flags:
        """As close as doubles allow."""
        return self.high - self.low <= 24 * self.rounding


Enough = Callable[[Gains], Flags]


def best_gains(problem: Problem, loops: Loops, job: Job, enough: Enough, start: Floats = NOTHING) -> Gains:
    """Works until each loop's bounds are `enough`, or no more can be done. A cheap model gets them exact."""
    if not loops.size:
        return Gains(NOTHING, NOTHING, NOTHING, np.zeros(len(loops.label)), loops.inside)
    problem = _inside(problem, loops)
    search = Search(replace(problem, discount=1 - LEAKS[0], leak=LEAKS[0]))
    bias, work = np.zeros(len(loops.label)), search.elimination_work()

    def done(gains: Gains) -> bool:
        return bool((gains.is_exact if search.cheap else gains.is_exact | enough(gains)).all())

    if work > QUICK_ELIMINATION:
        bias = _by_sweeps(problem, loops, job, done, start, 3 * work)
    left = reshape(problem, bias)
    gains = _odoni(left, loops, bias)
    timed = problem.structure.owner < problem.states
    spare = int(search.cheap and work <= QUICK_ELIMINATION)
    for leak in LEAKS if work < np.inf else ():
        # A bias settles after its gain does, so a cheap model gets one more solve.
        spare -= done(gains)
        if spare < 0:
            break
        centred = left.reward - timed * loops.per_node(gains.middle, 0.0)[problem.structure.owner]
        lacking = np.zeros(len(bias))
        slightly_discounted = replace(problem, reward=centred, discount=1 - leak, leak=leak)
        search.run(slightly_discounted, lacking, Rule(), "policy-iteration", job.note)
        lacking -= loops.per_node(lacking[loops.leaders()], 0.0)
        if not np.isfinite(lacking).all():
            break
        left = reshape(left, lacking)
        gains = _odoni(left, loops, gains.bias + lacking)
    return gains if enough(gains).all() else precise_gains(problem, loops, gains, enough)


def _inside(problem: Problem, loops: Loops) -> Problem:
    return replace(problem, allowed=loops.inside, known=np.zeros(len(loops.label)))


def _odoni(problem: Problem, loops: Loops, bias: Floats) -> Gains:
    """`problem` is reshaped by `bias`. Along any endless path, that leaves the mean of the rewards as it was."""
    advantage, rounding = problem.reward, problem.doubt
    graph, owner = problem.structure.graph, problem.structure.owner
    timed = owner < problem.states

    def most(of_choices: Floats, among: Flags) -> Floats:
        return loops.greatest(greatest(graph, np.where(among, of_choices, -np.inf)))

    top = greatest(graph, advantage)[owner]
    blur = most(rounding, loops.inside & (advantage + 2 * rounding >= top))
    high = most(advantage + rounding, timed)
    spread = loops.per_node(2 * blur, 0.0)[owner]
    tight = loops.inside & (advantage >= top - 4 * spread)
    low = -most(rounding - advantage, tight & timed)
    depth = len(problem.layers) - 1  # a step passes at most this many draw nodes
    drawn = depth * np.maximum(0.0, most(np.abs(advantage) + rounding, tight & ~timed))
    return Gains(low - drawn, high + drawn, (depth + 1) * blur, bias, tight)


def _by_sweeps(
    problem: Problem, loops: Loops, job: Job, done: Callable[[Gains], bool], start: Floats, budget: float
) -> Floats:
    """Relative value iteration, until it is `done`, stalls, or has cost `budget`."""
    graph, states = problem.structure.graph, problem.states
    reward = np.where(problem.allowed, problem.reward, -np.inf)[: graph.first[states]]
    bellman = Bellman(Tensors(graph, states, problem.layers, reward, np.zeros(states), Criterion("average", True)))
    group = loops.label[:states] + 1
    sizes = np.maximum(1, np.bincount(group))

    def level(change: Floats) -> Floats | float:
        return float(change.mean()) if sizes[1] == states else (np.bincount(group, change) / sizes)[group]

    record, stalled = np.inf, 0
    for now in mixing.rounds(bellman, start if len(start) else np.zeros(states), mixing.Aim(), level):
        bias = bellman.spread(now.values)
        bellman.draw(bias)
        bias = np.where(loops.label >= 0, bias - loops.per_node(bias[loops.leaders()], 0.0), 0.0)
        gains = _odoni(reshape(problem, bias), loops, bias)
        gap, count = (gains.high - gains.low).max(), now.number
        record, stalled = (gap, 0) if gap < 0.99 * record else (record, stalled + 1)
        patience = 2 if gap < 1e-12 * np.abs(bias).max() else 50
        if done(gains) or stalled > patience or count == MOST_ROUNDS or bellman.spent > budget:
            break
    job.note(mixing.METHOD, count)
    return bias


def precise_gains(problem: Problem, loops: Loops, rough: Gains, enough: Enough) -> Gains:
    """Under any discount, a loop's gain lies between its least and its greatest value times `1 - discount`."""
    problem, gains = _inside(problem, loops), rough
    is_state = np.arange(len(loops.label)) < problem.states
    for leak in PRECISE_LEAKS:
        bounds = precise.solve_problem(replace(problem, leak=leak), Tolerance(1e-12, 1.0))
        if bounds is None:
            break
        low = -leak * loops.greatest(np.where(is_state, bounds.errors - bounds.values, -np.inf))
        high = leak * loops.greatest(np.where(is_state, bounds.errors + bounds.values, -np.inf))
        blur = 2 * EPSILON * np.maximum(np.abs(low), np.abs(high)) + UNDERFLOW
        gains = Gains(low - blur, high + blur, blur, rough.bias, bounds.earning)
        if enough(gains).all():
            break
    return gains
