"""The chain of a policy that randomises in most states, for a search that needs no proof."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.runtime.kernels import kernel, unsigned
from mdpspec.solve.reductions.induced_chain import InducedChain
from mdpspec.solve.tuning import Tuning
from mdpspec.tensors.csr import SparseRows, offsets_of
from mdpspec.tensors.graph import Floats, Graph, Indices, Offsets, Tensors
from mdpspec.tensors.partition import entries_per_choice
from mdpspec.tensors.rows import choices_of, entries_of, target_of


class MixedChains:
    """Builds policies' chains by adding up the rows of each state's choices, which mostly have the same targets.

    `InducedChain` adds a draw node for each choice instead. That is slower to sweep, but it keeps long rows shared.
    """

    def __init__(self, tensors: Tensors, tuning: Tuning) -> None:
        graph, states = tensors.graph, tensors.states
        self._tensors, self._rows = tensors, None
        if entries_per_choice(graph, 0, states) > tuning.short_row:
            return
        self._places = np.empty(tensors.nodes, np.int64)
        self._acting = np.flatnonzero(~tensors.is_terminal).astype(np.int32)
        # The model's own rows come first, if draw nodes use them. One row for each state that acts follows.
        kept = self._kept = len(graph.row_start) - 1 if tensors.nodes > states + 1 else 0
        size = int(graph.row_start[kept] + np.diff(graph.row_start)[graph.row[: tensors.choices]].sum())
        self._rows = SparseRows(
            np.empty(kept + len(self._acting) + 1, np.int64), np.empty(size, np.int32), np.empty(size)
        )
        self._rows.starts[: kept + 1] = graph.row_start[: kept + 1]
        self._rows.column[: graph.row_start[kept]] = graph.column[: graph.row_start[kept]]
        self._rows.weight[: graph.row_start[kept]] = graph.probability[: graph.row_start[kept]]
        self._first = offsets_of(np.minimum(np.diff(graph.first), 1), np.int32)
        self._row = np.concatenate([kept + np.arange(len(self._acting), dtype=np.int32), graph.row[tensors.choices :]])
        self._base = np.concatenate([np.zeros(len(self._acting), np.int32), graph.base[tensors.choices :]])

    def of(self, weights: Floats, least: float) -> Tensors:
        """Return the chain of a policy, with rewards of 0. It is valid until the next call.

        A choice whose chance is less than `least` times that of the likeliest may be left out.
        """
        tensors, rows = self._tensors, self._rows
        if rows is None:
            return InducedChain(tensors, weights).tensors
        self._places[:] = -1
        _mix_rows(
            tensors.graph, self._acting, weights, least, self._places, rows._replace(starts=rows.starts[self._kept :])
        )
        end = rows.starts[-1]
        graph = Graph(self._first, self._row, self._base, rows.starts, rows.column[:end], rows.weight[:end])
        return replace(tensors, graph=graph, reward=np.zeros(len(self._acting)), timing=None)


@kernel
def _mix_rows(graph: Graph, acting: Indices, weights: Floats, least: float, places: Offsets, rows: SparseRows) -> None:
    """Write each acting state's mixed row.

    `places` holds each target's latest entry, which belongs to the current row if it is not before `begin`.
    """
    size = rows.starts[0]
    for row in range(len(acting)):
        begin, top, total = size, 0.0, 0.0
        for choice in choices_of(graph, acting[row]):
            top = max(top, weights[choice])
        for choice in choices_of(graph, acting[row]):
            total += weights[choice] if weights[choice] >= least * top else 0.0
        for choice in choices_of(graph, acting[row]):
            entry, end = entries_of(graph, choice)
            while weights[choice] >= least * top and entry < end:
                target = target_of(graph, choice, entry)
                if places[target] < begin:
                    places[target] = size
                    rows.column[unsigned(size)], rows.weight[unsigned(size)] = target, 0.0
                    size += 1
                rows.weight[unsigned(places[target])] += weights[choice] / total * graph.probability[entry]
                entry += 1
        rows.starts[row + 1] = size
