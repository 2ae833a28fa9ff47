"""Finds end components with zero gain on which the expected total oscillates for ever."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mdpspec.solve.certificate.rounding import largest
from mdpspec.solve.graph.mec import EndComponents
from mdpspec.solve.markov_chain.stationary import BalanceSolver, closed_classes
from mdpspec.solve.problem import Bounds, ShortestPathProblem
from mdpspec.solve.reductions.flatten import CsrArray, multiplied_out
from mdpspec.solve.request import Request
from mdpspec.tensors.csr import offsets_of
from mdpspec.tensors.graph import Flags, Floats, Indices, Offsets
from mdpspec.tensors.segments import count_flagged

SWING = 1e-9  # relative to the potential; less than this is taken for rounding
MOST_POLICIES = 256
MOST_WORK = 5_000_000  # choices, over all the policies that are tried


def swinging_state(
    problem: ShortestPathProblem,
    mecs: EndComponents,
    potential: Floats,
    bounds: Bounds,
    policy: Indices,
    request: Request,
) -> int | None:
    """Return a state on a periodic loop where the expected total keeps rising above the value, or None.

    After many steps, the total exceeds the value by the mean of `-value` over the chain's current distribution. This
    tries `policy` and, as far as is affordable, every other policy of each component.
    """
    states = problem.states
    ahead = -bounds.values - bounds.errors - SWING * largest(potential)
    suspect = mecs.inside & problem.analysis.choices_of(mecs.per_node(mecs.greatest(ahead) > 0, False))
    if not suspect.any():
        return None
    for tried in (np.where(suspect[policy], policy, -1)[:states], *_policies(problem, mecs, suspect)):
        matrix = multiplied_out(problem.graph, problem.layers, tried)[:, :states]
        above = np.flatnonzero(_phase_means(matrix, ahead[:states], request) > 0)
        if len(above):
            return int(above[0])
    return None


def _policies(problem: ShortestPathProblem, mecs: EndComponents, inside: Flags) -> Iterator[Offsets]:
    """Enumerate the policies of all the components side by side, up to a limit."""
    counts = count_flagged(problem.graph, inside)[: problem.states]
    choices = np.flatnonzero(inside)
    starts = offsets_of(counts)[:-1]
    stride = np.ones(len(counts), np.int64)
    combinations = np.ones(mecs.size, np.int64)
    for state in np.flatnonzero(counts > 1).tolist():
        mec = mecs.label[state]
        stride[state] = combinations[mec] if combinations[mec] < MOST_POLICIES else 1
        combinations[mec] = min(MOST_POLICIES, combinations[mec] * counts[state])
    for number in range(min(combinations.max(), 2 + MOST_WORK // len(inside))):
        picked = starts + number // stride % np.maximum(counts, 1)
        yield np.where(counts > 0, choices[np.minimum(picked, len(choices) - 1)], -1)


def _phase_means(matrix: CsrArray, height: Floats, request: Request) -> Floats:
    """Return, for each state of a periodic class, the limit of the mean `height` after whole periods from it."""
    from scipy.sparse.csgraph import dijkstra

    label = closed_classes(matrix)
    means = np.full(len(height), -np.inf)
    members = np.flatnonzero(label >= 0)
    if not len(members):
        return means
    roots = members[np.unique(label[members], return_index=True)[1]]
    depth = dijkstra(matrix, indices=roots, unweighted=True, min_only=True)
    depth = np.where(label >= 0, depth, 0).astype(np.int64)
    source, target = matrix[members].tocoo().coords
    periods = np.zeros(len(roots), np.int64)
    np.gcd.at(periods, label[members[source]], depth[members[source]] + 1 - depth[target])
    period = periods[label[members]]
    if period.max() > 1:
        phase = offsets_of(periods)[label[members]] + depth[members] % period
        shares = BalanceSolver(request.budget, request.tuning).stationary(matrix, label)[members]
        means[members] = np.where(period > 1, period * np.bincount(phase, shares * height[members])[phase], -np.inf)
    return means
