"""The proof of a bound for a `Problem`. docs/bounds.md gives the argument."""

from __future__ import annotations

import numpy as np

from mdpspec.kernels import INDEX, OFFSET, kernel, prefetch
from mdpspec.solve.accuracy import EPSILON, UNDERFLOW
from mdpspec.solve.chunking import chunks, over, work_of
from mdpspec.solve.problem import Problem
from mdpspec.tensors.graph import Flags, Floats, Graph


@kernel
def _reshape(
    graph: Graph,
    reward: Floats,
    doubt: Floats,
    states: int,
    discount: float,
    leak: float,
    values: Floats,
    advantage: Floats,
    rounding: Floats,
    low: int,
    high: int,
) -> None:
    for node in range(low & OFFSET, high):
        here = values[node]
        kept, lost = (discount, leak * here) if node < states else (1.0, 0.0)
        for choice in range(graph.first[node] & OFFSET, graph.first[node + 1]):
            if reward[choice] == -np.inf:
                advantage[choice], rounding[choice] = -np.inf, 0.0
                continue
            later = graph.row_start[graph.row[min(choice + 24, len(graph.row) - 1)]]
            prefetch(graph.column, later)
            prefetch(graph.probability, later)
            row, base = graph.row[choice] & INDEX, graph.base[choice]
            start, end = graph.row_start[row] & OFFSET, graph.row_start[row + 1]
            rise = size = 0.0
            for k in range(start, end):
                term = graph.probability[k] * (values[(base + graph.column[k]) & INDEX] - here)
                rise += term
                size += abs(term)
            advantage[choice] = reward[choice] + kept * rise - lost
            rounding[choice] = EPSILON * ((end - start + 4) * kept * size + 2 * abs(reward[choice]) + 3 * abs(lost))
            rounding[choice] += UNDERFLOW + (doubt[choice] if len(doubt) else 0.0)


def reshape(problem: Problem, reward: Floats, doubt: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Each choice's worth under `values` less the value of its node, and how far off that may be.

    With these as rewards, the problem's values are what `values` lack. Only differences of values are summed, so the
    rounding stays small where large values are close together.
    """
    graph, nodes = problem.structure.graph, problem.structure.nodes
    advantage, rounding = np.empty(len(reward)), np.empty(len(reward))
    model = graph, reward, doubt, problem.states, problem.discount, problem.leak
    over(chunks(0, nodes, work_of(graph, 0, nodes)), _reshape, *model, values, advantage, rounding)
    return advantage, rounding


def headroom(problem: Problem, stake: Floats, errors: Floats) -> Floats | None:
    """Proves `errors[node] > stake[choice] + discount * mean(errors)` for every choice; returns by how much."""
    shortfall, rounding = reshape(problem, stake, np.empty(0), errors)
    shortfall += rounding
    proved = np.isfinite(errors).all() and shortfall.max(initial=-1.0) < 0
    return np.negative(shortfall, out=shortfall) if proved else None


@kernel
def _stakes(
    graph: Graph, advantage: Floats, rounding: Floats, tie: Floats, stake: Floats, earning: Flags, noise: Floats
) -> None:
    for node in range(len(noise)):
        top, blur = -np.inf, 0.0
        for choice in range(graph.first[node], graph.first[node + 1]):
            if advantage[choice] > top:
                top, blur = advantage[choice], rounding[choice]
        least, noise[node] = top - tie[node] - 2 * (abs(top) + blur), 0.0
        for choice in range(graph.first[node], graph.first[node + 1]):
            # Written so that NaN counts as earning, and goes on to fail the proof.
            earning[choice] = advantage[choice] != -np.inf and not advantage[choice] + rounding[choice] < least
            stake[choice] = (abs(advantage[choice]) if earning[choice] else advantage[choice]) + rounding[choice]
            if earning[choice]:
                noise[node] = max(noise[node], abs(top) + rounding[choice])


def stakes(graph: Graph, advantage: Floats, rounding: Floats, tie: Floats) -> tuple[Floats, Flags, Floats]:
    """What one step of each choice can add to the error, the choices that tie for best, and each node's noise.

    Any choice may show that a value is too low. One that a policy may take may also show that it is too high.
    """
    stake, earning, noise = np.empty(len(advantage)), np.empty(len(advantage), np.bool_), np.empty(len(tie))
    _stakes(graph, advantage, rounding, tie, stake, earning, noise)
    return stake, earning, noise
