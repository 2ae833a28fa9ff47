"""Estimates a large model's occupancy from one seeded walk, at a cost that is small beside building the model."""

from __future__ import annotations

import numpy as np

from mdpspec.runtime.kernels import kernel
from mdpspec.tensors.graph import Floats, Graph, Offsets, Tensors

LEAST_DRAWS = 2**20
DRAWS_PER_STATE = 4  # enough to drift from one end of a single long range to the other
MOST_DRAWS = 2**22
STARTS = 4096


def sampled_visits(tensors: Tensors, weights: Floats, start: tuple[Offsets, Floats]) -> Floats:
    """Count the visits of one walk to each state.

    The walk restarts when an episode stops, and at each step with probability `1 - discount`.
    """
    rng, criterion = np.random.default_rng(0), tensors.criterion
    uniforms = rng.random(min(LEAST_DRAWS + DRAWS_PER_STATE * tensors.states, MOST_DRAWS))
    starts = rng.choice(start[0], STARTS, p=start[1] / start[1].sum()).astype(np.int64)
    visits = np.zeros(tensors.states)
    _walk(
        tensors.graph, weights, float(criterion.discount), criterion.horizon or len(uniforms), starts, uniforms, visits
    )
    return visits


@kernel
def _walk(
    graph: Graph, weights: Floats, discount: float, horizon: int, starts: Offsets, uniforms: Floats, visits: Floats
) -> None:
    """Walk the graph, and add up the `visits`.

    One uniform number serves all the random decisions of a node, because what is left of it after each decision is
    uniform again once it is rescaled.
    """
    node = starts[0]
    steps = 0
    for draw in range(len(uniforms)):
        left = uniforms[draw]
        choice = np.int64(graph.first[node])
        last = graph.first[node + 1] - 1
        is_state = node < len(visits)
        if is_state:
            visits[node] += 1.0
            steps += 1
        if choice > last or (is_state and (left >= discount or steps > horizon)):
            node = starts[draw % len(starts)]
            steps = 0
            continue
        if is_state:
            left /= discount
            while choice < last and left >= weights[choice]:
                left -= weights[choice]
                choice += 1
            left /= max(weights[choice], 1e-300)
        entry = graph.row_start[graph.row[choice]]
        while entry < graph.row_start[graph.row[choice] + 1] - 1 and left >= graph.probability[entry]:
            left -= graph.probability[entry]
            entry += 1
        node = np.int64(graph.base[choice]) + graph.column[entry]
