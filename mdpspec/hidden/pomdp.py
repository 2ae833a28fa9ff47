"""A model with hidden variables, laid out so that a belief is a dense vector over one group of states."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdpspec.runtime.kernels import inline, kernel, unsigned
from mdpspec.support.caching import cached_property
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.csr import offsets_of
from mdpspec.tensors.graph import Criterion, Floats, Graph, Indices, Offsets, Tensors
from mdpspec.tensors.observed import ObservedPaths
from mdpspec.tensors.successors import spans


class Steps(NamedTuple):
    """The transitions of a model with hidden variables, as arrays for kernels.

    An offer is an action of a group. An edge is something that can be seen after an offer. A row is an offer in one
    state. The beliefs after all the edges of an offer lie side by side in one buffer. Terminal states belong to no
    group.
    """

    first_member: Offsets  # (groups + 1,)
    first_offer: Offsets  # (groups + 1,)
    first_edge: Offsets  # (offers + 1,)
    first_row: Offsets  # (offers + 1,)
    width: Offsets  # (offers,); the length of the offer's buffer
    edge_group: Indices  # (edges,); the group that the edge leads to
    edge_place: Indices  # (edges,); where its belief begins in the buffer
    first_entry: Offsets  # (rows + 1,)
    entry_edge: Indices  # (entries,); they are sorted within a row
    entry_place: Indices  # (entries,); the position in the buffer
    entry_chance: Floats  # (entries,)


@inline
def size_of(steps: Steps, group: int) -> int:
    return steps.first_member[group + 1] - steps.first_member[group]


@inline
def push_forward(steps: Steps, offer: int, belief: Floats, buffer: Floats) -> None:
    """Fill the buffer with the belief after each edge, times the chance of that edge."""
    buffer[: steps.width[offer]] = 0.0
    first = steps.first_row[offer]
    for state in range(len(belief)):
        weight = belief[state]
        if weight > 0:
            entry, end = unsigned(steps.first_entry[first + state]), steps.first_entry[first + state + 1]
            while entry < end:
                buffer[unsigned(steps.entry_place[unsigned(entry)])] += weight * steps.entry_chance[unsigned(entry)]
                entry += 1


@dataclass(frozen=True, eq=False)
class Pomdp:
    """A model whose states are partitioned into groups. Rewards and values are signed so that more is better."""

    compiled: Compiled
    steps: Steps
    members: Indices  # the states of each group in turn
    start_groups: Offsets  # the groups that the start can show, in the order of their views
    edge_observation: Indices
    row_choice: Indices  # each row's choice in the model's tensors
    path_edge: Indices  # the edge of each path of each row in turn; -1 where the episode stops

    @property
    def paths(self) -> ObservedPaths:
        assert self.compiled.observed
        return self.compiled.observed

    @property
    def groups(self) -> int:
        return len(self.steps.first_member) - 1

    @cached_property
    def criterion(self) -> Criterion:
        """The criterion as a total to maximise. A probability becomes the total of the chances of entering the goal."""
        own = self.compiled.tensors.criterion
        return replace(own, kind="until" if own.kind == "until" else "total", maximize=True, missed=-np.inf)

    @cached_property
    def group_view(self) -> Indices:
        return self.paths.view[self.members[self.steps.first_member[:-1]]]

    @cached_property
    def offer_group(self) -> Offsets:
        return np.repeat(np.arange(self.groups), np.diff(self.steps.first_offer))

    @cached_property
    def offer_action(self) -> Indices:
        return self.compiled.actions.of_choice[self.row_choice[self.steps.first_row[:-1]]]

    @cached_property
    def rewards(self) -> Floats:
        tensors = self.compiled.tensors.without_ignored_rewards()
        return tensors.criterion.sign * self.folded(tensors.reward, tensors.terminal_value)

    @cached_property
    def stops(self) -> Floats:
        """The probability that each row stops the episode, with the shape (2, rows).

        `stops[1]` is for missing the goal of an `until`, and `stops[0]` is for every other way to stop.
        """
        tensors = self.compiled.tensors
        is_over = np.append(tensors.is_terminal, True)
        is_miss = np.zeros(len(is_over), np.bool_)
        if tensors.criterion.kind == "until" and tensors.goal is not None:
            is_miss = is_over & ~np.append(tensors.goal, False)
        return np.array([self._mean_after(flags) for flags in (is_over & ~is_miss, is_miss)])

    def folded(self, amounts: Floats, on_stopping: Floats) -> Floats:
        """Return what each row pays, including the value of the terminal states that it enters."""
        later = self._mean_after(np.append(on_stopping, 0.0)) if on_stopping.any() else 0.0
        return amounts[self.row_choice] + self.criterion.discount * later

    def members_of(self, group: int) -> Indices:
        return self.members[self.steps.first_member[group] : self.steps.first_member[group + 1]]

    def start_in(self, group: int) -> Floats:
        """Return the chance of starting in each state of one of the `start_groups`."""
        return self._start_chances[self.members_of(group)]

    @cached_property
    def _start_chances(self) -> Floats:
        assert self.compiled.start
        return np.bincount(*self.compiled.start, minlength=self.compiled.tensors.states).astype(float)

    def _mean_after(self, of_nodes: np.ndarray) -> Floats:
        paths = self.paths
        terms = paths.chance * of_nodes[paths.target]
        return np.add.reduceat(terms, paths.first_path[:-1])[self.row_choice] if len(terms) else terms

    def as_model(self, graph: Graph, reward: Floats, states: int, criterion: Criterion | None = None) -> Tensors:
        """Make tensors from a graph whose last state is where episodes finish.

        Under `until`, the sink misses the goal.
        """
        layers = tuple(dict.fromkeys([states + 1, len(graph.first) - 1]))
        criterion = criterion or self.criterion
        goal = np.arange(states) == states - 1 if criterion.kind == "until" else None
        return Tensors(graph, states, layers, reward, np.zeros(states), criterion, goal)


def by_views(compiled: Compiled) -> Pomdp:
    """Group the states by what is visible. Controllers are made for this form."""
    assert compiled.observed
    return _grouped(compiled, compiled.observed.view)


def by_classes(views: Pomdp) -> Pomdp:
    """Split each view into classes of states that no belief after the first one mixes, which makes vectors shorter.

    An imported model, for example, has only one view, though its observations may reveal most of its state.
    """
    steps, slots = views.steps, len(views.members)
    row_sizes = np.diff(steps.first_entry)
    offer_sizes = np.diff(steps.first_row)
    row_slot = spans(steps.first_member[views.offer_group], offer_sizes)
    sources = np.repeat(row_slot, row_sizes)
    targets = (steps.first_member[steps.edge_group] - steps.edge_place)[steps.entry_edge] + steps.entry_place
    assert views.compiled.start
    is_start = np.isin(views.members, views.compiled.start[0])[sources]
    leader = np.arange(slots)
    _unite(leader, steps.entry_edge[is_start].astype(np.int64), targets[is_start], np.full(len(steps.edge_group), -1))
    classes = slots + 1
    while classes > (classes := int(np.count_nonzero(leader == np.arange(slots)))):
        distinct, sets = np.unique(steps.entry_edge * np.int64(slots) + leader[sources], return_inverse=True)
        _unite(leader, sets, targets, np.full(len(distinct), -1))
    group = np.full(len(views.paths.view), -1, np.int32)
    group[views.members] = np.unique(leader, return_inverse=True)[1]
    return _grouped(views.compiled, group)


@kernel
def _unite(leader: Offsets, sets: Offsets, items: Offsets, first_items: Offsets) -> None:
    """Merge the items of each set by union-find. Afterwards every item points directly at its leader."""
    for place in range(len(items)):
        if first_items[sets[place]] < 0:
            first_items[sets[place]] = items[place]
        one, other = items[place], first_items[sets[place]]
        while leader[one] != one:
            leader[one] = leader[leader[one]]
            one = leader[one]
        while leader[other] != other:
            leader[other] = leader[leader[other]]
            other = leader[other]
        leader[max(one, other)] = min(one, other)
    for item in range(len(leader)):
        leader[item] = leader[leader[item]]


def _grouped(compiled: Compiled, group: Indices) -> Pomdp:
    """Lay out the model with each state in its `group`.

    Steps always lead to a state's own group, and a start belief that spans several groups gets an extra group.
    """
    paths, first = compiled.observed, compiled.tensors.graph.first
    assert paths and compiled.start
    members = np.argsort(group, kind="stable")[np.count_nonzero(group < 0) :]
    sizes, place = np.bincount(group[members]), np.zeros(len(group) + 1, np.int64)
    place[members] = np.arange(len(members)) - np.repeat(offsets_of(sizes)[:-1], sizes)
    starts = compiled.start[0][group[compiled.start[0]] >= 0]
    starts = starts[np.argsort(paths.view[starts], kind="stable")]
    _, firsts, start_sizes = np.unique(paths.view[starts], return_index=True, return_counts=True)
    start_groups = group[starts[firsts]].astype(np.int64)
    is_apart = np.isin(
        paths.view[starts[firsts]], paths.view[starts[group[starts] != np.repeat(start_groups, start_sizes)]]
    )
    start_groups[is_apart] = len(sizes) + np.arange(is_apart.sum())
    members, sizes = (
        np.append(members, starts[np.repeat(is_apart, start_sizes)]),
        np.append(sizes, start_sizes[is_apart]),
    )
    first_member = offsets_of(sizes)
    offers = np.diff(first)[members[first_member[:-1]]]
    first_offer, offer_group = offsets_of(offers), np.repeat(np.arange(len(sizes)), offers)
    ranks = np.arange(len(offer_group)) - first_offer[offer_group]
    row_offer = np.repeat(np.arange(len(offer_group)), sizes[offer_group])
    row_choice = first[members[spans(first_member[offer_group], sizes[offer_group])]] + ranks[row_offer]

    counts = np.diff(paths.first_path)[row_choice]
    listed, path_row = spans(paths.first_path[row_choice], counts), np.repeat(np.arange(len(row_choice)), counts)
    reached = np.append(group, -1)[paths.target[listed]].astype(np.int64)
    goes_on = reached >= 0
    listed, path_row, kinds = listed[goes_on], path_row[goes_on], max(len(paths.observations), 1)
    signals, signal = np.unique(reached[goes_on] * kinds + paths.observation[listed], return_inverse=True)
    edges, edge = np.unique(row_offer[path_row] * len(signals) + signal, return_inverse=True)
    edge_offer, edge_signal = np.divmod(edges, max(len(signals), 1))
    edge_group, edge_observation = np.divmod(signals[edge_signal], kinds)
    first_edge, ends = offsets_of(np.bincount(edge_offer, minlength=len(offer_group))), offsets_of(sizes[edge_group])
    edge_place, width = ends[:-1] - ends[first_edge[edge_offer]], np.diff(ends[first_edge])
    widest = int(width.max(initial=1))
    keys = path_row * widest + edge_place[edge] + place[paths.target[listed]]
    entries, examples, entry = np.unique(keys, return_index=True, return_inverse=True)
    path_edge = np.full(len(goes_on), -1, np.int32)
    path_edge[goes_on] = edge
    steps = Steps(
        first_member,
        first_offer,
        first_edge,
        offsets_of(sizes[offer_group]),
        width,
        edge_group.astype(np.int32),
        edge_place.astype(np.int32),
        offsets_of(np.bincount(path_row[examples], minlength=len(row_choice))),
        edge[examples].astype(np.int32),
        (entries % widest).astype(np.int32),
        np.bincount(entry, paths.chance[listed]).astype(float),
    )
    observations, choices = edge_observation.astype(np.int32), row_choice.astype(np.int32)
    return Pomdp(compiled, steps, members.astype(np.int32), start_groups, observations, choices, path_edge)
