"""Makes a model whose choices are mixtures of the choices of another."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.runtime.kernels import inline, kernel
from mdpspec.tensors.csr import SparseRows, offsets_of, with_rows
from mdpspec.tensors.graph import Floats, Graph, Indices, Offsets, Tensors, Timing
from mdpspec.tensors.rows import entries_of, target_of

CANCELLED = 2.0**-51  # a sum of `n` terms counts as 0 if it is within `n` times this share of their total size


def mixed(source: Tensors, first: Indices, recipe: Indices, mixtures: SparseRows) -> Tensors:
    """Build the model in which state `s` has the choices `first[s]:first[s + 1]`.

    Choice `c` is the source's choice `recipe[c]` or, if that is negative, row `~recipe[c]` of the `mixtures`. `first`
    may begin with some extra states, which take no time and are not discounted. A column of a mixture is either a
    choice of the source, or `source.choices + e`, which leads to the extra state `e`.
    """
    graph, criterion, extra = source.graph, source.criterion, len(first) - 1 - source.states
    kept, stopping = 1.0, 0.0
    if extra and criterion.discount < 1:  # Turn the discount into a chance of stopping, which extra states lack.
        kept, stopping, criterion = (
            criterion.discount,
            criterion.stopping,
            replace(criterion, discount=1.0, complement=None),
        )
        recipe, mixtures = _all_mixed(recipe, mixtures)
    is_mixed = recipe < 0
    taken = np.where(is_mixed, 0, recipe)
    row, base = graph.row[taken], graph.base[taken] + np.int32(extra)
    row[is_mixed], base[is_mixed] = len(graph.row_start) - 1 + ~recipe[is_mixed], 0
    lengths = np.append(np.diff(graph.row_start), 1)[
        np.append(graph.row[: source.choices], np.full(extra, -1))[mixtures.column]
    ]
    room = int(lengths.sum()) + len(mixtures.starts) * bool(stopping)
    rows = SparseRows(np.zeros(len(mixtures.starts), np.int64), np.empty(room, np.int32), np.empty(room))
    slots = np.full(source.nodes + extra, -1, np.int64)
    _mix(graph, (source.choices, extra, source.states), (float(kept), float(stopping)), mixtures, rows, slots)
    if len(rows.starts) > 1:
        graph = with_rows(graph, np.diff(rows.starts), rows.column[: rows.starts[-1]], rows.weight[: rows.starts[-1]])
    of_draws = slice(source.choices, None)
    graph = graph._replace(
        first=np.concatenate([first, graph.first[source.states + 1 :] + (first[-1] - source.choices)], dtype=np.int32),
        row=np.concatenate([row, graph.row[of_draws]]),
        base=np.concatenate([base, graph.base[of_draws] + np.int32(extra)]),
    )
    tensors = replace(source, graph=graph, reward=mixed_amounts(source.reward, recipe, mixtures), criterion=criterion)
    if not extra:
        return tensors
    is_step = np.arange(len(recipe)) >= first[extra]
    return replace(
        tensors,
        states=source.states + extra,
        layers=tuple(layer + extra for layer in source.layers),
        terminal_value=np.pad(source.terminal_value, (extra, 0)),
        goal=None if source.goal is None else np.pad(source.goal, (extra, 0)),
        timing=Timing(is_step.astype(float)) if criterion.kind == "average" else None,
    )


def mixed_amounts(amounts: Floats, recipe: Indices, mixtures: SparseRows) -> Floats:
    """Return what each new choice pays. Amounts that cancel up to rounding error give exactly 0."""
    if not amounts.any():
        return np.zeros(len(recipe))
    result = amounts[np.maximum(recipe, 0)]
    if len(mixtures.column):
        terms = mixtures.weight * np.append(amounts, 0.0).take(mixtures.column, mode="clip")
        sums, sizes = (np.add.reduceat(each, mixtures.starts[:-1]) for each in (terms, np.abs(terms)))
        sums[np.abs(sums) <= CANCELLED * np.diff(mixtures.starts) * sizes] = 0.0
        result[recipe < 0] = sums[~recipe[recipe < 0]]
    return result


def stacked(upper: SparseRows, lower: SparseRows) -> SparseRows:
    starts = np.concatenate([upper.starts, upper.starts[-1] + lower.starts[1:]])
    return SparseRows(
        starts,
        np.concatenate([upper.column, lower.column], dtype=np.int32),
        np.concatenate([upper.weight, lower.weight]),
    )


def _all_mixed(recipe: Indices, mixtures: SparseRows) -> tuple[Indices, SparseRows]:
    plain = np.flatnonzero(recipe >= 0)
    alone = SparseRows(offsets_of(np.ones(len(plain))), recipe[plain], np.ones(len(plain)))
    recipe = recipe.copy()
    recipe[plain] = ~(len(mixtures.starts) - 1 + np.arange(len(plain)))
    return recipe, stacked(mixtures, alone)


@inline
def add_to_row(rows: SparseRows, slots: Offsets, begin: int, end: int, target: int, probability: float) -> int:
    """Add probability for `target` to the row at entries `begin:end`, and return the row's new end.

    `slots` holds each target's latest entry, so that equal targets are merged.
    """
    if slots[target] >= begin:
        rows.weight[slots[target]] += probability
        return end
    slots[target], rows.column[end], rows.weight[end] = end, target, max(probability, 2.3e-308)
    return end + 1


@kernel
def _mix(
    graph: Graph,
    sizes: tuple[int, int, int],
    shares: tuple[float, float],
    mixtures: SparseRows,
    rows: SparseRows,
    slots: Offsets,
) -> None:
    (choices, extra, sink), (kept, stopping) = sizes, shares
    end = 0
    for row in range(len(mixtures.starts) - 1):
        begin = end
        for part in range(mixtures.starts[row], mixtures.starts[row + 1]):
            choice, weight = mixtures.column[part], mixtures.weight[part]
            if weight > 0 and choice >= choices:
                end = add_to_row(rows, slots, begin, end, choice - choices, weight)
            elif weight > 0:
                entry, last = entries_of(graph, choice)
                while entry < last and kept > 0:
                    target = extra + target_of(graph, choice, entry)
                    end = add_to_row(rows, slots, begin, end, target, weight * kept * graph.probability[entry])
                    entry += 1
                if stopping > 0:
                    end = add_to_row(rows, slots, begin, end, extra + sink, weight * stopping)
        rows.starts[row + 1] = end
