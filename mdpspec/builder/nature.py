"""Groups the paths that the search stored into choices, each with the tree of nature's draws."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.csr import offsets_of
from mdpspec.tensors.game import Draws, Nature
from mdpspec.tensors.graph import Flags, Floats, Indices, Offsets
from mdpspec.tensors.successors import spans

DUST = 8 * 2.0**-52  # the rounding error that a sum of probabilities may have


class Level(NamedTuple):
    """For each path, its outcome of one draw, and the interval of that outcome's probability."""

    outcome: Floats
    low: Floats
    high: Floats


def choices_of_paths(by_paths: Compiled) -> tuple[Flags, Indices, Indices]:
    """Flag the paths that begin a choice. Also return each state's first choice, and each choice's first path."""
    paths, labels = by_paths.tensors, by_paths.actions.of_choice
    begins = np.ones(len(labels) + 1, np.bool_)
    begins[1:-1] = labels[1:] != labels[:-1]
    begins[paths.graph.first[: paths.states]] = True
    first = (np.cumsum(begins, dtype=np.int32) - 1)[paths.graph.first[: paths.states + 1]]
    return begins[:-1], first, np.flatnonzero(begins).astype(np.int32)


def with_nature(by_paths: Compiled, levels: Sequence[Level]) -> Compiled:
    """Return the model whose choices are actions, not paths. Until it is solved, nature takes `Draws.middle`."""
    assert by_paths.game
    paths, labels = by_paths.tensors, by_paths.actions.of_choice
    begins, first, path_first = choices_of_paths(by_paths)
    outcomes = np.array(
        [level.outcome.astype(np.min_scalar_type(int(level.outcome.max(initial=0)))) for level in levels]
    )
    draws = _draws(begins, levels, paths.graph.first[: paths.states + 1])
    paid = {name: measure.reward for name, measure in by_paths.measures.items()}
    nature = Nature(paths, paid, first, path_first, outcomes, draws)
    actions = replace(by_paths.actions, of_choice=labels[path_first[:-1]])
    return replace(by_paths, actions=actions, game=replace(by_paths.game, nature=nature)).with_chances(draws.middle())


def _draws(begins_choice: np.ndarray, levels: Sequence[Level], first_path: np.ndarray) -> Draws:
    """Build the trees of draws, from the last draw back to the first. A draw with one possible outcome gets no node."""
    paths = len(begins_choice)
    begins = [begins_choice]  # `begins[k]` flags the first of each group of paths that agree on `k` draws
    for level in levels[:-1]:
        begins.append(begins[-1] | np.append(True, level.outcome[1:] != level.outcome[:-1])[:paths])
    leaders = items = np.arange(paths, dtype=np.int32)  # each group's first path, and its path or node
    none = np.zeros(0, np.int32)
    parts, nodes = [(none, none, none, np.zeros(0), np.zeros(0))], 0
    for level, flags in zip(levels[::-1], begins[::-1], strict=False):
        firsts = np.flatnonzero(flags[leaders])
        sizes = np.diff(firsts, append=len(leaders))
        is_edge, is_node = np.repeat(sizes > 1, sizes), sizes > 1
        edges = leaders[is_edge]
        parts.append((leaders[firsts[is_node]], sizes[is_node], items[is_edge], level.low[edges], level.high[edges]))
        leaders, items = leaders[firsts], items[firsts]
        items[is_node] = paths + nodes + np.arange(is_node.sum())
        nodes += int(is_node.sum())
    leader, sizes, child, low, high = map(np.concatenate, zip(*parts, strict=True))
    # Each state's nodes are put together, and stay in an order in which a node follows its children.
    state = first_path.searchsorted(leader, "right") - 1
    if len(levels) > 1:
        order = np.argsort(state, kind="stable")
        renumbered = np.concatenate([np.arange(paths), paths + np.argsort(order)]).astype(np.int32)
        moved = spans(offsets_of(sizes)[order], sizes[order])
        sizes, low, high = sizes[order], low[moved], high[moved]
        child, items = renumbered[child[moved]], renumbered[items]
    first = offsets_of(sizes)
    of_state = offsets_of(np.bincount(state, minlength=len(first_path) - 1), np.int32)
    return Draws(paths, items, of_state, first, child, *_tightened(first, low, high))


def _tightened(first: Offsets, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Narrow each interval to what some fitting distribution attains. Return the last four fields of `Draws`."""
    if not len(low):
        return low, low, low, low

    def total(of_edges: Floats) -> Floats:
        return np.add.reduceat(of_edges, first[:-1])

    def spread(of_nodes: np.ndarray) -> np.ndarray:
        return np.repeat(of_nodes, np.diff(first))

    low = low / spread(np.maximum(total(low), 1.0))  # The checker lets a sum miss 1 by a little.
    high = np.maximum(high / spread(np.minimum(total(high), 1.0)), low)
    least, most = 1 - (spread(total(high)) - high), 1 - (spread(total(low)) - low)  # what the others leave over
    # An outcome like `otherwise` takes whatever probability the others leave. If the others are rare, its own bounds
    # are so near 1 that rounding hides their difference, so the sum of the others' widths is used instead.
    is_rest = (low <= least + DUST) & (high >= most - DUST)
    rests = np.maximum.reduceat(
        np.where(is_rest & (high == spread(np.maximum.reduceat(high, first[:-1]))), np.arange(len(low)), -1), first[:-1]
    )
    rests = np.where(least[rests] > DUST, rests, -1)
    has_rest = rests >= 0
    low = np.where(least > low + DUST, least, low)
    width = np.maximum(high - low, 0.0)
    width[rests[has_rest]] = 0.0
    free = np.where(has_rest, total(width), 1 - total(low))
    free[~has_rest & (free <= DUST)] = 0.0
    width[rests[has_rest]] = free[has_rest]
    return low, np.minimum(width, spread(free)), free, DUST * np.where(has_rest, free, 1.0)
