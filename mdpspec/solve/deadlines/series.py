"""The Poisson series that carry values back over one piece of time, under a policy that is fixed for that piece.

A choice that waits has a value of its own, since its action holds until the next event. So a tick of the uniformised
clock moves only the values of the waits, and is no decision. A state's value follows from those of its choices.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import inline, kernel, unsigned
from mdpspec.solve.certificate.rounding import UNDERFLOW
from mdpspec.tensors.graph import Floats, Graph, Indices
from mdpspec.tensors.rows import choices_of, entries_of, expectation, target_of

INSTANT = -1.0


class Ticks(NamedTuple):
    """One phase of a flat model, with maximised rewards. The arrays are over the choices of the whole model."""

    graph: Graph
    order: Indices  # Each state follows those that it can reach in no time. If they form cycles, the list is repeated.
    last: int  # the place in `order` at which its last repetition begins
    paid: Floats  # as the step begins
    jump: Floats  # the chance that a tick brings an event, or `INSTANT` for a step of no time
    stay: Floats  # the chance that a tick leaves the wait as it is
    accrual: Floats  # what a wait earns for each tick
    noise: float  # An advantage below this share of the values is only rounding.


class Sums(NamedTuple):
    """Where a series works, and what it leaves."""

    waits: Floats  # (choices,); the values as the piece ends, which the series overwrites
    summed: Floats  # (choices,); the values as the piece begins
    states: Floats  # (states + 1,); those of the latest term. Terminal states and other phases are only read.


class Advantages(NamedTuple):
    """What each choice would gain over the policy's. The arrays are empty if the policy is given."""

    at_end: Floats
    at_begin: Floats
    most: Floats  # It bounds the advantage over the whole piece.
    size: Floats  # (states,); of the state's value as the piece begins


@inline
def _worth(ticks: Ticks, choice: int, sums: Sums) -> float:
    return expectation(ticks.graph, choice, sums.states) if ticks.jump[choice] < 0 else sums.waits[choice]


@inline
def _tick(ticks: Ticks, weight: float, accrues: float, is_first: bool, sums: Sums) -> None:
    for state in ticks.order[ticks.last :]:
        for choice in choices_of(ticks.graph, state):
            if ticks.jump[choice] >= 0:
                value = sums.waits[choice]
                sums.summed[choice] = weight * value + (0.0 if is_first else sums.summed[choice])
                value = ticks.stay[choice] * value + accrues * ticks.accrual[choice]
                if ticks.jump[choice] > 0:
                    value += ticks.jump[choice] * expectation(ticks.graph, choice, sums.states)
                sums.waits[choice] = 0.0 if abs(value) < UNDERFLOW else value  # Subnormal numbers are slow.


@kernel
def follow(ticks: Ticks, policy: Floats, poisson: Floats, sums: Sums, q: Floats, found: Advantages) -> None:
    """Sum the policy's series, and the advantages with it.

    An advantage at any time within the piece is a mean of its terms, with weights that fall off faster than the Poisson
    weights of the whole piece. By Abel's inequality it is therefore at most the greatest of the running means here.
    """
    graph, covered = ticks.graph, 0.0
    for term in range(len(poisson)):
        covered += poisson[term]
        share = poisson[term] / covered
        for place in range(len(ticks.order)):
            state = unsigned(ticks.order[place])
            begin, end = unsigned(graph.first[state]), unsigned(graph.first[state + 1])
            if end - begin == 1:
                sums.states[state] = ticks.paid[begin] + _worth(ticks, begin, sums)
                continue
            value = 0.0
            for choice in range(begin, end):
                if len(q) or policy[choice] > 0:
                    own = ticks.paid[choice] + _worth(ticks, choice, sums)
                    value += policy[choice] * own
                    if len(q):
                        q[choice - begin] = own
            sums.states[state] = value
            if len(q) and place >= ticks.last:
                found.size[state] = poisson[term] * abs(value) + (found.size[state] if term else 0.0)
                for choice in range(begin, end):
                    gain = q[choice - begin] - value
                    gain = 0.0 if abs(gain) <= ticks.noise * abs(value) else gain
                    if term:
                        found.at_begin[choice] += share * (gain - found.at_begin[choice])
                        found.most[choice] = max(found.most[choice], found.at_begin[choice])
                    else:
                        found.at_end[choice] = found.at_begin[choice] = found.most[choice] = gain
        _tick(ticks, poisson[term], 1.0, term == 0, sums)


@kernel
def bound_gains(ticks: Ticks, gains: Floats, poisson: Floats, sums: Sums) -> None:
    """Bound what any policy can gain in all, if each decision gains at most what `gains` holds for its choice.

    Each term takes its own best choices, which no policy can beat, since a mean of maxima is at least the maximum of
    the means.
    """
    for term in range(len(poisson)):
        for state in ticks.order:
            top = 0.0
            for choice in choices_of(ticks.graph, state):
                top = max(top, gains[choice] + _worth(ticks, choice, sums))
            sums.states[unsigned(state)] = top
        _tick(ticks, poisson[term], 0.0, term == 0, sums)


@kernel
def longest_instant_path(graph: Graph, order: Indices, jump: Floats, lengths: Indices) -> int:
    """Count the decisions that can follow each other in no time. Each place in `order` extends the paths once."""
    longest = 1
    for state in order:
        own = 1
        for choice in choices_of(graph, state):
            entry, end = entries_of(graph, choice)
            while jump[choice] < 0 and entry < end:
                own = max(own, 1 + lengths[target_of(graph, choice, entry)])
                entry += 1
        lengths[unsigned(state)] = own
        longest = max(longest, own)
    return longest


def poisson_weights(mean: float, tail: float) -> Floats:
    """List the weights from 0 on.

    Those that are left out sum to less than `tail`, even if each counts for its place.
    """
    weights = [np.exp(-mean)]
    while mean and (len(weights) < 2 * mean + 1 or 4 * weights[-1] * len(weights) > tail):
        weights.append(weights[-1] * mean / len(weights))
    return np.array(weights)
