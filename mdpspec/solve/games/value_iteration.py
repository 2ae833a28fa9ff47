"""Guesses a game's values by Gauss-Seidel sweeps, one SCC after another. Nothing here is trusted."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpspec.runtime.kernels import inline, kernel
from mdpspec.solve.bellman import RewardModel, q_value
from mdpspec.solve.games.arena import THEM, US, Arena, other
from mdpspec.solve.games.nature import Response, respond
from mdpspec.solve.graph.scc import Sccs, find_sccs
from mdpspec.support import progress
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.game import Draws
from mdpspec.tensors.graph import Flags, Floats, Indices
from mdpspec.tensors.rows import choices_of, expectation

SETTLED = 1e-11  # an SCC is done once a sweep changes no value by more than this share
# An SCC gets about `BACKUPS` backups of single nodes, but no fewer sweeps than `FEWEST_SWEEPS` and no more than
# `MOST_SWEEPS`. After that, strategy iteration is quicker.
BACKUPS, FEWEST_SWEEPS, MOST_SWEEPS = 200_000, 5, 300
MOST_PRUNINGS = 20
CALL_WORK = 2_000_000  # nodes that one native call backs up, so that Ctrl-C works


class _Rules(NamedTuple):
    model: RewardModel  # its choices are the paths, if there are intervals
    first: Indices  # each state's first choice
    mover: NDArray[np.int8]
    weights: Floats
    nature_side: float  # the side that nature plays for, or 0 without intervals


class _Scratch(NamedTuple):
    worths: Floats
    response: Response


def guessed(arena: Arena) -> Answer:
    """Return rough values. Their errors are not bounds, and only decide which choices count as tied."""
    nature, criterion, states = arena.nature, arena.criterion, arena.tensors.states
    nowhere, zeros = (np.zeros(0, np.int32), np.zeros(0, np.bool_)), np.zeros(states)
    if criterion.kind == "average":  # Each step of strategy iteration gains more than sweeps do.
        return Answer(zeros, zeros, *nowhere, "", 0, bias=zeros, bias_errors=zeros)
    tensors = nature.paths.without_ignored_rewards() if nature else arena.tensors
    values = np.zeros(tensors.nodes)
    values[:states] = np.where(tensors.is_terminal, tensors.terminal_value, criterion.kind == "safety")
    if criterion.kind == "until":
        values[: states + 1][np.append(tensors.is_terminal, True) & ~tensors.on_nodes(tensors.goal)[: states + 1]] = (
            criterion.missed
        )
    values *= criterion.sign
    draws = nature.draws if nature else _no_draws()
    model = RewardModel(tensors.graph, tensors.reward, criterion.sign, float(criterion.discount))
    rules = _Rules(
        model, arena.tensors.graph.first, arena.mover, arena.fixed_weights, float(arena.nature_side if nature else 0)
    )
    scratch = _Scratch(np.zeros(draws.paths + draws.nodes), Response.unsorted(draws))
    with progress.timed("guessing the values of the game"):
        sccs, done, sweeps = find_sccs(tensors.graph, np.ones(len(tensors.graph.row), np.bool_)), 0, 0
        while done < len(sccs.starts) - 1:
            progress.report(f"solving: {sccs.starts[done]:,} of {len(sccs.order):,} states")
            done, sweeps = _sweep(rules, draws, sccs, values, scratch, done, sweeps)
    found = criterion.sign * np.where(np.isnan(values[:states]), 0.0, values[:states])
    is_cut_short = np.diff(sccs.starts).max(initial=0) * MOST_SWEEPS > BACKUPS
    if is_cut_short and criterion.is_chance and arena.has_loops and arena.has_states(US) and arena.has_states(THEM):
        found[_surely_reached(arena)] = criterion.kind == "probability"
    return Answer(found, np.where(np.isfinite(found), SETTLED * np.abs(found), 0.0), *nowhere, "", 0)


def _surely_reached(arena: Arena) -> Flags:
    """Flag the states from which the side that seeks the goal, or the states to avoid, can surely reach them.

    Sweeps approach a probability of 1 only slowly, and so would the strategy iteration that follows them.
    """
    tensors, analysis, is_goal = arena.tensors, arena.analysis, arena.criterion.kind == "probability"
    seeker = US if arena.criterion.maximize == is_goal else THEM
    targets = tensors.on_nodes(tensors.is_terminal & (tensors.terminal_value == is_goal))
    seekers, rivals = (tensors.on_nodes(arena.mover == side) for side in (seeker, other(seeker)))
    everything = allowed = np.ones(analysis.choices, np.bool_)
    lost = np.zeros(len(targets), np.bool_)
    for _ in range(MOST_PRUNINGS):
        if not (hopeless := ~analysis.can_force(targets, allowed, rivals).nodes & ~lost).any():
            return ~lost[: tensors.states]
        risky = analysis.can_force(lost | hopeless, everything, seekers)
        lost, allowed = risky.nodes, ~risky.hit
    return np.zeros(tensors.states, np.bool_)


def _no_draws() -> Draws:
    indices, floats = np.zeros(0, np.int32), np.zeros(0)
    return Draws(0, indices, indices, np.zeros(1, np.int64), indices, floats, floats, floats, floats)


@inline
def _backed_up(rules: _Rules, draws: Draws, values: Floats, scratch: _Scratch, state: int) -> float:
    model, side = rules.model, rules.mover[state]
    if rules.nature_side:
        for path in choices_of(model.graph, state):
            scratch.worths[path] = rules.nature_side * q_value(model, path, values)
        for node in range(draws.of_state[state], draws.of_state[state + 1]):
            respond(draws, scratch.worths, scratch.response, node)
    found = -np.inf if side else 0.0
    for choice in range(rules.first[state], rules.first[state + 1]):
        q = (
            rules.nature_side * scratch.worths[draws.root[choice]]
            if rules.nature_side
            else q_value(model, choice, values)
        )
        if side:
            found = side * q if side * q > found else found
        elif rules.weights[choice] > 0:
            found += rules.weights[choice] * q
    return side * found if side else found


@kernel
def _sweep(
    rules: _Rules, draws: Draws, sccs: Sccs, values: Floats, scratch: _Scratch, scc: int, sweeps: int
) -> tuple[int, int]:
    """Continue sweeping from `scc`, which has had `sweeps` sweeps. Return those two numbers for the next call."""
    graph, work = rules.model.graph, 0
    while scc < len(sccs.starts) - 1 and work < CALL_WORK:
        is_settled = True
        for place in range(sccs.starts[scc], sccs.starts[scc + 1]):
            node = sccs.order[place]
            if node < len(rules.mover):
                value = _backed_up(rules, draws, values, scratch, node)
            else:
                value = expectation(graph, graph.first[node], values)
            is_settled = is_settled and not abs(value - values[node]) > SETTLED * abs(value)
            values[node] = value
        size = sccs.starts[scc + 1] - sccs.starts[scc]
        work, sweeps = work + size, sweeps + 1
        if is_settled or sweeps >= max(FEWEST_SWEEPS, min(BACKUPS // size, MOST_SWEEPS)):
            scc, sweeps = scc + 1, 0
    return scc, sweeps
