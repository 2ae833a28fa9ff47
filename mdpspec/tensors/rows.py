"""How kernels read a choice's row."""

from __future__ import annotations

from mdpspec.runtime.kernels import inline, prefetch, unsigned
from mdpspec.tensors.graph import Floats, Graph, Indices

AHEAD = 24  # how many choices ahead a row is prefetched
CACHED = 30_000  # a matrix with at most this many entries stays in the cache without prefetching


@inline
def choices_of(graph: Graph, node: int) -> range:
    return range(unsigned(graph.first[unsigned(node)]), graph.first[unsigned(node) + 1])


@inline
def entries_of(graph: Graph, choice: int) -> tuple[int, int]:
    """Return where the choice's entries begin and end.

    Loop over them with `while`: a `range` would be unrolled, which slows short rows.
    """
    row = unsigned(graph.row[choice])
    return unsigned(graph.row_start[row]), graph.row_start[row + 1]


@inline
def target_of(graph: Graph, choice: int, entry: int) -> int:
    return unsigned(graph.base[choice] + graph.column[unsigned(entry)])


@inline
def fetch_row(graph: Graph, choice: int, length: int) -> None:
    """Prefetch the row of a later choice, during a pass in the order of the choices.

    Scattered reads of values keep the processor from doing this by itself.
    """
    if len(graph.column) > CACHED:
        later = graph.row_start[unsigned(graph.row[unsigned(min(choice + AHEAD, len(graph.row) - 1))])]
        prefetch(graph.probability, later)
        prefetch(graph.column, later)
        if length > 8:
            prefetch(graph.probability, later + 8)
            prefetch(graph.probability, later + 16)
            prefetch(graph.column, later + 16)


@inline
def weighted_sum(column: Indices, weight: Floats, k: int, end: int, base: int, x: Floats) -> float:
    """Return the sum of `weight[i] * x[base + column[i]]` over the entries `i` in `k:end`."""
    total = 0.0
    while k < end:
        total += weight[unsigned(k)] * x[unsigned(base + column[unsigned(k)])]
        k += 1
    return total


@inline
def expectation(graph: Graph, choice: int, values: Floats) -> float:
    """Return the mean of `values` over the choice's targets."""
    if graph.row[choice] == 0 and graph.row_start[1] == 1:  # the deterministic row, which is by far the commonest
        return values[target_of(graph, choice, 0)]
    k, end = entries_of(graph, choice)
    if end - k == 1:
        return graph.probability[k] * values[target_of(graph, choice, k)]
    fetch_row(graph, choice, end - k)
    return weighted_sum(graph.column, graph.probability, k, end, graph.base[choice], values)


@inline
def better_of(best: float, taken: int, q: float, choice: int) -> tuple[float, int]:
    """Update the best Q-value and choice so far. This avoids a branch, which the processor could not predict."""
    return q if q > best else best, taken + (choice - taken) * (q > best)
