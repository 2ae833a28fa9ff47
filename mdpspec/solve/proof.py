"""The proof of a bound for a `Problem`. docs/bounds.md gives the argument."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec import pages
from mdpspec.kernels import OFFSET, callee, kernel
from mdpspec.solve.accuracy import EPSILON, UNDERFLOW
from mdpspec.solve.chunking import over_nodes
from mdpspec.solve.problem import Equations, Problem
from mdpspec.solve.rows import choices_of, entries_of, fetch_row, target_of
from mdpspec.tensors.graph import Flags, Floats

TIE = 256 * EPSILON  # choices this close, relative to the value, count as tied


class Stakes(NamedTuple):
    """Any choice may show that a value is too low. One that a policy may take may also show that it is too high."""

    stake: Floats  # (choices,); what one step can add to the error
    earning: Flags  # the choices that tie for best
    noise: Floats  # (nodes,); the size of the best advantage, with its rounding


@callee
def _advantage(equations: Equations, values: Floats, node: int, choice: int) -> tuple[float, float]:
    """The choice's worth less the value of its node, and how far off that may be.

    Only differences of values are summed, so the rounding stays small where large values are close together.
    """
    graph, here, reward = equations.graph, values[node], equations.reward[choice]
    kept, lost = (equations.discount, equations.leak * here) if node < equations.states else (1.0, 0.0)
    fetch_row(graph, choice)
    k, end = entries_of(graph, choice)
    terms, rise, size = end - k, 0.0, 0.0
    while k < end:
        term = graph.probability[k & OFFSET] * (values[target_of(graph, choice, k)] - here)
        rise += term
        size += abs(term)
        k += 1
    rounding = EPSILON * ((terms + 4) * kept * size + 2 * abs(reward) + 3 * abs(lost))
    doubt = equations.doubt[choice] if len(equations.doubt) else 0.0
    return reward + kept * rise - lost, rounding + (UNDERFLOW + doubt)


@kernel
def _reshape(equations: Equations, values: Floats, advantage: Floats, rounding: Floats, low: int, high: int) -> None:
    for node in range(low & OFFSET, high):
        for choice in choices_of(equations.graph, node):
            worth, blur = _advantage(equations, values, node, choice) if equations.allowed[choice] else (-np.inf, 0.0)
            advantage[choice] = worth
            if len(rounding):
                rounding[choice] = blur


def reshape(problem: Problem, values: Floats) -> Problem:
    """The problem whose rewards are the advantages under `values`. Its values are what `values` lack."""
    advantage, rounding = pages.zeros(problem.structure.choices), pages.zeros(problem.structure.choices)
    over_nodes(problem.structure.graph, _reshape, problem.equations, values, advantage, rounding)
    return problem.paying(advantage, rounding)


def advantages(problem: Problem, values: Floats) -> Floats:
    """`-inf` for a choice that is not allowed."""
    advantage = pages.zeros(problem.structure.choices)
    over_nodes(problem.structure.graph, _reshape, problem.equations, values, advantage, np.empty(0))
    return advantage


@kernel
def _stakes(
    equations: Equations, values: Floats, tie: float, found: Stakes, low: int, high: int
) -> tuple[float, float]:
    largest = share = 0.0
    for node in range(low & OFFSET, high):
        top, blur, leader = -np.inf, 0.0, -1
        for choice in choices_of(equations.graph, node):
            if equations.allowed[choice]:
                advantage, rounding = _advantage(equations, values, node, choice)
                found.stake[choice] = advantage + rounding
                if advantage > top:
                    top, blur, leader = advantage, rounding, choice
        least = top - tie * abs(values[node]) - 2 * (abs(top) + blur)
        for choice in choices_of(equations.graph, node):
            # Written so that NaN counts as earning, and goes on to fail the proof.
            if equations.allowed[choice] and not found.stake[choice] < least:
                advantage, rounding = (top, blur) if choice == leader else _advantage(equations, values, node, choice)
                found.earning[choice], found.stake[choice] = True, abs(advantage) + rounding
                found.noise[node] = max(found.noise[node], abs(top) + rounding)
                largest = max(largest, found.stake[choice])
                share = max(share, found.stake[choice] / abs(equations.reward[choice]))
    return largest, share


def stakes(problem: Problem, values: Floats, tie: float) -> tuple[Stakes, float, float]:
    """Also gives the largest stake, and the largest as a share of its choice's reward."""
    structure = problem.structure
    found = Stakes(pages.zeros(structure.choices), pages.zeros(structure.choices, np.bool_), pages.zeros(len(values)))
    largest, share = np.max(over_nodes(structure.graph, _stakes, problem.equations, values, tie, found), axis=0)
    return found, largest, share


@kernel
def _check(staked: Equations, errors: Floats, values: Floats, earning: Flags, best: Flags, low: int, high: int) -> bool:
    for node in range(low & OFFSET, high):
        for choice in choices_of(staked.graph, node):
            if staked.allowed[choice]:
                shortfall, rounding = _advantage(staked, errors, node, choice)
                if not (shortfall + rounding < 0 and errors[node] < np.inf):
                    return False
                best[choice] = earning[choice] or shortfall + rounding >= -2 * errors[node] - TIE * abs(values[node])
    return True


def check(problem: Problem, found: Stakes, values: Floats, errors: Floats) -> Flags | None:
    """Proves `errors[node] > stake[choice] + discount * mean(errors)` for every choice, or gives None.

    Flags the choices that may be optimal, which are those that pass with little to spare.
    """
    staked, best = problem.paying(found.stake).equations, pages.zeros(problem.structure.choices, np.bool_)
    return best if all(over_nodes(staked.graph, _check, staked, errors, values, found.earning, best)) else None
