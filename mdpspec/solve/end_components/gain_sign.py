"""Sorts the end components of a model without a discount into those that gain, lose and break even."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpspec.solve import errors
from mdpspec.solve.certificate.odoni import Gains
from mdpspec.solve.certificate.rounding import EPSILON
from mdpspec.solve.end_components.gains import best_gains, gains_in_many_digits, is_exact
from mdpspec.solve.graph.attractors import GraphAnalysis
from mdpspec.solve.graph.mec import EndComponents
from mdpspec.solve.problem import ShortestPathProblem
from mdpspec.solve.request import Request
from mdpspec.tensors.graph import Flags, Floats
from mdpspec.tensors.partition import has_at_most
from mdpspec.tensors.segments import greatest

ZERO = 64 * EPSILON  # a gain this small relative to its terms counts as 0


class MecClasses(NamedTuple):
    positive_choices: Flags  # choices that stay in an end component with a positive gain
    positive_nodes: Flags  # a policy of those choices has a positive gain if it keeps returning to these nodes
    zero_choices: Flags  # the end components of these choices have zero gain, and all others gain or lose
    potential: Floats  # (nodes,); in a component with zero gain, each reward equals the expected fall in this


def classify_mecs(problem: ShortestPathProblem, mecs: EndComponents, request: Request) -> MecClasses:
    """Classify the end components. The graph alone decides, unless a component has rewards of both signs."""
    analysis = problem.analysis
    free = mecs.inside & (problem.reward == 0)
    pays = mecs.inside & (problem.reward > 0)
    costless = request.mecs(analysis, free | pays if pays.any() else pays)
    paying = analysis.nodes_with(costless.inside & pays)
    positive = _holding(analysis, costless, paying) & (pays | ~analysis.choices_of(paying))
    undecided = _holding(analysis, mecs, analysis.nodes_with(pays)) & ~_holding(analysis, mecs, paying)
    if not undecided.any():
        return MecClasses(positive, paying, free, np.zeros(analysis.nodes))
    gaining, zero, potential = _classify_mixed(problem, request.mecs(analysis, undecided), request)
    zero |= request.mecs(analysis, free).inside
    return MecClasses(positive | gaining, paying | analysis.nodes_with(gaining), zero, potential)


def _classify_mixed(problem: ShortestPathProblem, mecs: EndComponents, request: Request) -> tuple[Flags, Flags, Floats]:
    """Classify components with mixed rewards. Return the gaining choices, the zero-gain ones, and their potential."""
    analysis = problem.analysis
    size = np.where(mecs.inside, np.abs(problem.reward), 0.0)
    slight = ZERO * mecs.greatest(greatest(problem.graph, size))

    def is_decided(gains: Gains) -> Flags:
        return (gains.low > slight) | (gains.high < -slight) | (gains.high - gains.low < 4 * slight) | is_exact(gains)

    gains, bias = best_gains(problem, mecs, replace(request, guess=None), is_decided)
    is_small = has_at_most(request.tuning.exact_transitions, problem.graph)
    if not is_small and ((gains.low <= slight) & (gains.high >= -slight)).any():  # every zero-gain loop must be found
        gains, bias = best_gains(problem, mecs, replace(request, guess=bias), is_decided, needs_ties=True)
    if not is_decided(gains).all():
        raise errors.unknown_gain(int(mecs.leaders()[np.argmin(is_decided(gains))]))
    gaining = gains.greedy & _inside(analysis, mecs, gains.low > slight)
    near_zero = (gains.low <= slight) & (gains.high >= -slight)
    near = request.mecs(analysis, gains.greedy & _inside(analysis, mecs, near_zero))
    zero = _holding(analysis, near, analysis.nodes_with(near.inside & (problem.reward > 0)))
    if zero.any() and is_small:
        # A reward that is seldom paid gives a gain that is tiny beside the other rewards, but may still exceed its own
        # rounding error.
        near = request.mecs(analysis, zero)
        rounded = problem.with_rewards(problem.reward, ZERO * size)
        if sharp := gains_in_many_digits(rounded, near, lambda _: np.ones(1, np.bool_)):
            gaining |= sharp.greedy & _inside(analysis, near, sharp.low > 0)
            zero = _inside(analysis, near, (sharp.low <= 0) & (sharp.high >= 0))
    return gaining, zero, np.where(analysis.nodes_with(zero), bias, 0.0)


def _holding(analysis: GraphAnalysis, mecs: EndComponents, nodes: Flags) -> Flags:
    """Flag the choices inside the components that contain one of `nodes`."""
    return _inside(analysis, mecs, mecs.greatest(nodes) > 0) if nodes.any() else np.zeros_like(mecs.inside)


def _inside(analysis: GraphAnalysis, mecs: EndComponents, wanted: Flags) -> Flags:
    return mecs.inside & analysis.choices_of(mecs.per_node(wanted, False))
