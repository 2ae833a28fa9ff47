"""Searches backwards from a set of nodes. States and draw nodes are treated alike."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.runtime import arrays
from mdpspec.runtime.kernels import inline, kernel, prefetch
from mdpspec.support.caching import cached_property
from mdpspec.tensors.graph import Flags, Graph, Indices, Offsets
from mdpspec.tensors.segments import count_flagged, first_flagged, flags_of


class Predecessors(NamedTuple):
    """The choices that may lead to node `n` are `choices[starts[n]:starts[n + 1]]`."""

    starts: Offsets | Indices  # in 32 bits where they fit
    choices: Indices
    owner: Indices  # the node of every choice


class Attractor(NamedTuple):
    nodes: Flags
    order: Indices  # the same nodes, nearest first
    tally: Indices  # where this is negative, `~tally` is the choice that attracted the node
    hit: Flags  # the allowed choices that may lead to one of the nodes

    @property
    def via(self) -> Indices:
        """The choice that attracted each node, or -1."""
        return np.maximum(~self.tally, -1)


class GraphAnalysis:
    """Reachability queries on one graph. Each query considers only the `allowed` choices."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = len(graph.first) - 1
        self.choices = len(graph.row)

    @cached_property
    def all_choices(self) -> Flags:
        return np.full(self.choices, True, np.bool_)

    @property
    def ends(self) -> Flags:
        """The terminal states and the sink."""
        return self.graph.first[:-1] == self.graph.first[1:]

    @cached_property
    def owner(self) -> Indices:
        owner = np.zeros(self.choices, np.int32)
        _list_owners(self.graph.first, owner)
        return owner

    @cached_property
    def predecessors(self) -> Predecessors:
        starts = np.zeros(self.nodes + 2, np.int32)
        _list_predecessors(self.graph, starts[2:], np.empty(0, np.int32))
        if starts.sum(dtype=np.int64) > np.iinfo(np.int32).max:
            starts = starts.astype(np.int64)
        np.cumsum(starts, dtype=starts.dtype, out=starts)
        choices = np.zeros(starts[-1], np.int32)
        _list_predecessors(self.graph, starts[1:], choices)
        return Predecessors(starts, choices, self.owner)

    def forget(self) -> None:
        """Free the arrays that backward searches need. They are recomputed if there is another search."""
        for name in ("owner", "predecessors"):
            vars(self).pop(name, None)

    def nodes_with(self, choices: Flags) -> Flags:
        return count_flagged(self.graph, choices) > 0

    def choices_of(self, nodes: Flags) -> Flags:
        flags = np.zeros(self.choices, np.bool_)
        for part in arrays.slices(self.choices):
            nodes.take(self.owner[part], out=flags[part], mode="clip")
        return flags

    def staying(self, label: Indices | Flags, allowed: Flags) -> Flags:
        """Flag the allowed choices whose targets all have the same label as the choice's own node."""
        staying = allowed.copy()
        _drop_leaving(self.graph, label.astype(np.int32, copy=False), staying)
        return staying

    def can_reach(self, targets: Flags, allowed: Flags) -> Attractor:
        """Find the nodes from which some policy has a chance of reaching `targets`."""
        return self._attractor(targets, allowed, np.full(self.nodes, 1, np.int32))

    def cannot_avoid(self, targets: Flags, allowed: Flags) -> Attractor:
        """Find the nodes from which every policy has a chance of reaching `targets`."""
        return self._attractor(targets, allowed, count_flagged(self.graph, allowed))

    def can_force(self, targets: Flags, allowed: Flags, rivals: Flags) -> Attractor:
        """Find the nodes from which we have a chance of reaching `targets`, whatever the `rivals` nodes choose."""
        return self._attractor(targets, allowed, np.where(rivals, count_flagged(self.graph, allowed), np.int32(1)))

    def proper_policy(self, candidates: Flags, done: Flags, preferred: Indices | None = None) -> Indices:
        """Return a policy that takes each node's first candidate, or its `preferred` choice, and can reach `done`.

        Another candidate is taken only where that choice would never lead to `done`.
        """
        policy = first_flagged(self.graph, candidates) if preferred is None else preferred
        arrives = self.can_reach(done, flags_of(policy, self.choices)).nodes
        if arrives.all():
            return policy
        via = self.can_reach(arrives, candidates).via
        return np.where(via >= 0, via, policy)

    def _attractor(self, targets: Flags, allowed: Flags, need: Indices) -> Attractor:
        unhit = np.array(allowed)
        nodes = np.array(targets)
        queue = np.zeros(self.nodes, np.int32)
        size = _attract(self.predecessors, unhit, need, nodes, queue) if targets.any() else 0
        return Attractor(nodes, queue[:size], need, np.logical_xor(allowed, unhit, out=unhit))


@kernel
def _list_owners(first: Indices, owner: Indices) -> None:
    for node in range(len(first) - 1):
        for choice in range(first[node], first[node + 1]):
            owner[choice] = node


@kernel
def _list_predecessors(graph: Graph, cursor: Offsets | Indices, choices: Indices) -> None:
    """Count the choices that lead to each node. If `choices` is not empty, also list them at the node's cursor."""
    last = len(graph.row) - 1
    for choice in range(len(graph.row)):
        prefetch(graph.row_start, graph.row[min(choice + 48, last)])
        prefetch(graph.column, graph.row_start[graph.row[min(choice + 24, last)]])
        row = graph.row[choice]
        base = graph.base[choice]
        for k in range(graph.row_start[row], graph.row_start[row + 1]):
            target = base + graph.column[k]
            if len(choices):
                choices[cursor[target]] = choice
            cursor[target] += 1


@inline
def _fetch_predecessors(before: Predecessors, unhit: Flags, queue: Indices, done: int) -> None:
    """Prefetch the data of upcoming nodes. Each read depends on the one before, so each has its own lookahead."""
    prefetch(before.starts, queue[done + 24])
    prefetch(before.choices, before.starts[queue[done + 16]])
    for k in range(before.starts[queue[done + 8]], before.starts[queue[done + 8] + 1]):
        prefetch(unhit, before.choices[k])
        prefetch(before.owner, before.choices[k])


@kernel
def _attract(before: Predecessors, unhit: Flags, need: Indices, nodes: Flags, queue: Indices) -> int:
    """Grow the set `nodes` by each node that has `need` choices which may lead into it. Return the set's size."""
    done = size = 0
    for node in range(len(nodes)):
        if nodes[node]:
            need[node] = 0
            queue[size] = node
            size += 1
    while done < size:
        if done + 24 < size:
            _fetch_predecessors(before, unhit, queue, done)
        target = queue[done]
        done += 1
        for k in range(before.starts[target], before.starts[target + 1]):
            choice = before.choices[k]
            if unhit[choice]:
                unhit[choice] = False
                node = before.owner[choice]
                if need[node] > 1:
                    need[node] -= 1
                elif need[node] == 1:
                    need[node] = ~choice
                    nodes[node] = True
                    queue[size] = node
                    size += 1
    return size


@kernel
def _drop_leaving(graph: Graph, label: Indices, staying: Flags) -> None:
    for node in range(len(label)):
        for choice in range(graph.first[node], graph.first[node + 1]):
            if staying[choice]:
                row = graph.row[choice]
                for k in range(graph.row_start[row], graph.row_start[row + 1]):
                    if label[graph.base[choice] + graph.column[k]] != label[node]:
                        staying[choice] = False
                        break
