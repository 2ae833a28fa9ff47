"""Gives the waits that never end states of their own, so that every solver sees what accrues in them.

The model's graph leads such a wait to the sink, and `Tensors.endless` holds the rates. Two absorbing states are added:
one gains at a fixed rate, and the other loses at that rate. Each choice moves just enough of its chance of ending to
these states to keep its expected rates. This preserves every average, and every total that is infinite.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.limits import Limits
from mdpspec.solve.reductions.flatten import flatten, matrix_of
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Graph, Tensors, Timing

ADDED = 2  # the number of added states; each has one choice, and they follow the model's own


def with_absorbing_waits(tensors: Tensors, limits: Limits) -> Tensors:
    """Build the equivalent model that has no `endless` rates. Its own states and choices keep their numbers."""
    from scipy import sparse

    assert tensors.endless is not None and tensors.timing
    states, choices, graph = tensors.states, tensors.choices, flatten(tensors, limits).graph
    moves = matrix_of(graph, np.arange(choices))
    ending = moves[:, [states]].toarray().ravel()
    # With twice the largest rate that is needed, at least half of each chance of ending is left, so no subtraction
    # cancels.
    rate = 2 * float(np.max(tensors.endless.sum(axis=0)[ending > 0] / ending[ending > 0]))
    absorbed = tensors.endless.T / rate
    exits = sparse.csr_array(np.column_stack([absorbed, ending - absorbed.sum(axis=1)]))
    loops = sparse.eye_array(ADDED, states + ADDED + 1, k=states)
    rows = sparse.vstack([sparse.hstack([moves[:, :states], exits]), loops], format="csr")
    rows.eliminate_zeros()
    extended = Graph(
        np.append(graph.first[: states + 1], [choices + 1, choices + ADDED, choices + ADDED]).astype(np.int32),
        np.arange(choices + ADDED, dtype=np.int32),
        np.zeros(choices + ADDED, np.int32),
        rows.indptr.astype(np.int64),
        rows.indices.astype(np.int32),
        rows.data,
    )
    return Tensors(
        extended,
        states + ADDED,
        (states + ADDED + 1,),
        np.append(tensors.reward, [rate, -rate]),
        np.append(tensors.terminal_value, np.zeros(ADDED)),
        tensors.criterion,
        timing=Timing(np.append(tensors.timing.duration, np.ones(ADDED))),
    )


def without_absorbing_waits(answer: Answer) -> Answer:
    """Drop the added states and their choices from an answer."""
    arrays = {name: array[:-ADDED] for name, array in vars(answer).items() if isinstance(array, np.ndarray)}
    return replace(answer, **arrays, trace=())  # type: ignore[arg-type]
