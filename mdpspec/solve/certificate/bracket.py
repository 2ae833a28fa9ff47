"""Proves a bound for a `ShortestPathProblem` in decimal arithmetic, at the current context's precision."""

from __future__ import annotations

from decimal import Decimal, getcontext
from typing import NamedTuple

import numpy as np

from mdpspec.solve.certificate.rounding import EPSILON, UNDERFLOW
from mdpspec.solve.problem import Bounds, ShortestPathProblem
from mdpspec.tensors.csr import choice_rows

GUARD_DIGITS = 10  # the margin must be this many digits above the last digit of any value, to cover all rounding

Values = dict[int, Decimal]  # for each node that has an allowed choice


class Choice(NamedTuple):
    number: int
    reward: Decimal
    reward_error: Decimal
    moves: Values  # the discounted probability of each target that has choices
    stop: Decimal  # the remaining probability; what it pays is included in `reward`

    def q_value(self, values: Values, side: int) -> Decimal:
        """Return the Q-value with the reward at the high end of its error or, for `side` -1, at the low end."""
        return sum((p * values[node] for node, p in self.moves.items()), self.reward + side * self.reward_error)


Choices = dict[int, list[Choice]]


def decimal_choices(problem: ShortestPathProblem) -> Choices:
    """Convert the allowed choices of each node to decimals."""
    has_choices = problem.analysis.nodes_with(problem.allowed).tolist()
    boundary_value = problem.boundary_value.tolist()
    discount = Decimal(problem.discount) if problem.discount < 0.5 else 1 - Decimal(problem.stopping)
    numbers = np.flatnonzero(problem.allowed)
    starts, targets, probabilities = (part.tolist() for part in choice_rows(problem.graph, numbers))
    choices: Choices = {}
    for number, begin, end in zip(numbers.tolist(), starts, starts[1:], strict=False):
        node = int(problem.analysis.owner[number])
        kept = discount if node < problem.states else Decimal(1)
        paid = Decimal(1)
        stop = 1 - kept
        if problem.stopping and len(problem.duration):
            odds = Decimal(problem.stopping) * Decimal(problem.duration[number])
            kept = paid = 1 / (1 + odds)
            stop = odds * kept
        chances = list(map(Decimal, probabilities[begin:end]))
        scale = kept / sum(chances)
        reward = paid * Decimal(problem.reward[number])
        moves = {}
        size = abs(reward)
        for target, chance in zip(targets[begin:end], chances, strict=True):
            if has_choices[target]:
                moves[target] = scale * chance
            else:
                term = scale * chance * Decimal(boundary_value[target])
                reward += term
                size += abs(term)
                stop += scale * chance
        reward_error = Decimal(problem.reward_error[number] if len(problem.reward_error) else 0)
        reward_error += size.scaleb(1 - getcontext().prec) * 2 * (end - begin + 4)  # its terms may cancel
        choices.setdefault(node, []).append(Choice(number, reward, reward_error, moves, stop))
    return choices


def check_bracket(
    problem: ShortestPathProblem, choices: Choices, low: Values, high: Values, margin: Decimal
) -> Bounds | None:
    """Prove that `low` and `high` bracket the values, or return None.

    At each node, every choice's backup must lower `high` by `margin`, and some choice's must raise `low` by `margin`.
    """
    if not margin > 0 or max(map(abs, [*high.values(), *low.values()])) > margin.scaleb(
        getcontext().prec - GUARD_DIGITS
    ):
        return None
    values = problem.boundary_value.astype(np.float64)
    errors = np.zeros(len(values))
    best = np.zeros_like(problem.allowed)
    certified = np.zeros_like(problem.allowed)
    for node, own in choices.items():
        for choice in own:
            most = choice.q_value(high, 1)
            if most > high[node] - margin:
                return None
            certified[choice.number] = choice.q_value(low, -1) >= low[node] + margin
            best[choice.number] = most >= low[node]
        if not any(certified[choice.number] for choice in own):
            return None
        values[node] = (high[node] + low[node]) / 2
        half_width = float((high[node] - low[node]) / 2)
        errors[node] = half_width + EPSILON * (abs(values[node]) + half_width) + UNDERFLOW
    return Bounds(values, errors, best | certified, certified) if np.isfinite(values).all() else None
