"""Nested dissection: an order of elimination that makes little fill.

A level of a breadth-first search cuts a connected part in two. Its unknowns form one front, which is eliminated after
both sides, and each side is cut in the same way.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import inline, kernel, unsigned
from mdpspec.tensors.csr import offsets_of
from mdpspec.tensors.graph import Flags, Indices, Offsets

LEAF = 10  # a part with at most this many unknowns is not cut further
SMALLEST_BLOCK = 4
BALANCE = 8  # each side of a cut is smaller than the part by at least 1 / `BALANCE` of its size
HUB_DEGREE, HUB_RATIO = 24, 6  # a hub's degree exceeds `HUB_DEGREE`, and `HUB_RATIO` times the mean
PLACED = 2**31 - 1


class Adjacency(NamedTuple):
    """Unknown `i` reads, or is read by, `neighbour[starts[i]:starts[i + 1]]`."""

    starts: Offsets
    neighbour: Indices


class Dissection(NamedTuple):
    """Front `f` eliminates `order[starts[f]:starts[f + 1]]`."""

    order: Indices
    starts: Indices


class _Search(NamedTuple):
    queue: Indices
    level: Indices  # the level of each entry of the queue
    visit: Indices  # for each unknown, the last search that met it, or `PLACED`


def adjacency_of(starts: Offsets, column: Indices) -> Adjacency:
    size = len(starts) - 1
    counts = np.diff(starts) + np.bincount(column, minlength=size)
    links = Adjacency(offsets_of(counts), np.empty(2 * len(column), np.int32))
    _link_both_ways(starts, column, links, links.starts[:-1].copy(), np.full(size, -1, np.int32))
    return Adjacency(links.starts, links.neighbour[: links.starts[-1]])


def in_blocks(size: int, width: int) -> Dissection:
    """Split a band of this `width` into consecutive blocks, each of which is linked only to its neighbours."""
    starts = np.append(np.arange(0, size, max(width, SMALLEST_BLOCK)), size)
    return Dissection(np.arange(size, dtype=np.int32), starts.astype(np.int32))


def dissect(links: Adjacency, widest: float) -> Dissection | int:
    """Order the unknowns by nested dissection. If a front would exceed `widest`, give up and return its width."""
    degree = np.diff(links.starts)
    size = len(degree)
    # A hub, such as the state that every repair leads to, would put everything within two levels.
    is_hub = degree > max(HUB_DEGREE, HUB_RATIO * degree.mean())
    hubs = np.flatnonzero(is_hub)
    if len(hubs) > widest:
        return len(hubs)
    order = np.concatenate([np.flatnonzero(~is_hub), hubs], dtype=np.int32)
    begins_front = np.zeros(size + 1, np.bool_)
    begins_front[[size - len(hubs), size]] = True
    search = _Search(np.empty(size, np.int32), np.empty(size, np.int32), np.where(is_hub, PLACED, 0).astype(np.int32))
    waiting = np.empty(2 * size + 2, np.int32)
    waiting[:2] = 0, size - len(hubs)
    if too_wide := _dissect(links, order, begins_front, search, order.copy(), waiting, widest):
        return too_wide
    return Dissection(order, np.flatnonzero(begins_front).astype(np.int32))


@kernel
def _link_both_ways(starts: Offsets, column: Indices, links: Adjacency, cursor: Offsets, seen_by: Indices) -> None:
    """Fill the space that `links.starts` lays out with links in both directions, and then remove duplicates."""
    neighbour = links.neighbour
    for i in range(len(cursor)):
        for j in column[starts[i] : starts[i + 1]]:
            neighbour[cursor[i]] = j
            cursor[i] += 1
            neighbour[cursor[j]] = i
            cursor[j] += 1
    kept = 0
    for i in range(len(cursor)):
        begin = links.starts[i]
        links.starts[i] = kept
        seen_by[i] = i
        for j in neighbour[begin : cursor[i]]:
            if seen_by[j] != i:
                seen_by[j] = i
                neighbour[kept] = j
                kept += 1
    links.starts[len(cursor)] = kept


@kernel
def bandwidth(starts: Offsets, column: Indices) -> int:
    """Return the greatest distance between two linked unknowns."""
    widest = 0
    for i in range(len(starts) - 1):
        k = starts[i]
        while k < starts[i + 1]:
            widest = max(widest, abs(column[unsigned(k)] - i))
            k += 1
    return widest


@inline
def _breadth_first(links: Adjacency, search: _Search, root: int, begin: int, number: int) -> int:
    """Queue the unknowns that `root` reaches, from position `begin` on, and return the queue's new end.

    Unknowns that a search numbered `number` or later has visited are skipped.
    """
    queue, level, visit = search
    queue[begin] = root
    level[begin] = 0
    visit[root] = number
    done, end = begin, begin + 1
    while done < end:
        node = unsigned(queue[unsigned(done)])
        k = links.starts[node]
        while k < links.starts[node + 1]:
            other = unsigned(links.neighbour[unsigned(k)])
            if visit[other] < number:
                visit[other] = number
                queue[unsigned(end)] = other
                level[unsigned(end)] = level[unsigned(done)] + 1
                end += 1
            k += 1
        done += 1
    return end


@inline
def _best_level(level: Indices, begin: int, end: int) -> tuple[int, int]:
    """Return the queue range of the best level to cut at: the smallest, relative to the parts that it separates."""
    least = (end - begin) // BALANCE
    best_low, best_high = begin, end
    best = -1.0
    low = begin
    for high in range(begin + 1, end + 1):
        if high == end or level[high] != level[low]:
            parted = (low - begin) * float(end - high) / (high - low)
            if parted > best and high - begin > least and end - low > least:
                best_low, best_high = low, high
                best = parted
            low = high
    return best_low, best_high


@kernel
def _dissect(
    links: Adjacency,
    order: Indices,
    begins_front: Flags,
    search: _Search,
    seeds: Indices,
    waiting: Indices,
    widest: float,
) -> int:
    """Cut the ranges of `order` on the stack `waiting`. Return 0, or the width of a front that exceeds `widest`."""
    queue = search.queue
    top = 2
    searches = 0
    while top:
        top -= 2
        low, high = waiting[top], waiting[top + 1]
        for i in range(low, high):
            seeds[i] = order[i]
        first_search = searches = searches + 1
        end = low
        for seed in seeds[low:high]:
            if search.visit[seed] >= first_search:
                continue
            begin = end
            end = _breadth_first(links, search, seed, begin, first_search)
            cut_low, cut_high = begin, end
            if end - begin > LEAF:  # search again from the rim, which gives the narrowest levels
                searches += 1
                _breadth_first(links, search, queue[end - 1], begin, searches)
                cut_low, cut_high = _best_level(search.level, begin, end)
            width = cut_high - cut_low
            if width > widest:
                return width
            for i in range(begin, end):
                order[i if i < cut_low else i - width if i >= cut_high else i + end - cut_high] = queue[i]
            for node in queue[cut_low:cut_high]:
                search.visit[node] = PLACED
            begins_front[end - width] = True
            if begin < end - width:
                waiting[top], waiting[top + 1] = begin, end - width
                top += 2
    return 0
