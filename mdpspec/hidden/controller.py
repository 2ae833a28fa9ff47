"""A policy with a finite memory, and the Markov chain that it forms with the model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdpspec.hidden.pomdp import Pomdp, Steps
from mdpspec.runtime.arrays import growing_zeros
from mdpspec.runtime.kernels import kernel
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve import PreparedModel
from mdpspec.support.caching import cached_property
from mdpspec.tensors.csr import SparseRows, offsets_of
from mdpspec.tensors.graph import Flags, Floats, Graph, Indices, Offsets, Tensors
from mdpspec.tensors.mixing import add_to_row
from mdpspec.tensors.policy import Stationary
from mdpspec.tensors.successors import spans

ENTRY_BYTES, PAIR_BYTES = 24, 200  # including what the solver needs


class Controller(NamedTuple):
    """A finite-state controller.

    Each node belongs to one view. A move is an offer of that view, with a next node for each of the offer's edges. A
    node has one move, unless the policy is random. A given policy may lack the moves and next nodes that it never
    needs.
    """

    view: Indices  # (nodes,)
    first_move: Offsets  # (nodes + 1,)
    offer: Indices  # (moves,)
    weight: Floats  # (moves,)
    first_child: Offsets  # (moves + 1,)
    child: Indices  # the next node for each edge of each move, or -1
    start: Indices  # the first node for each view that the start can show

    @staticmethod
    def deterministic(pomdp: Pomdp, offer: np.ndarray, child: np.ndarray, start: np.ndarray) -> Controller:
        return Controller(
            pomdp.offer_group[offer].astype(np.int32),
            np.arange(len(offer) + 1),
            offer.astype(np.int32),
            np.ones(len(offer)),
            offsets_of(np.diff(pomdp.steps.first_edge)[offer]),
            child.astype(np.int32),
            start.astype(np.int32),
        )

    @property
    def is_random(self) -> bool:
        return bool((self.weight < 1).any())

    def edges(self, steps: Steps) -> Offsets:
        """Return the edge of the model that each child follows."""
        return spans(steps.first_edge[self.offer], np.diff(self.first_child))


class Visits(NamedTuple):
    """The pairs of a node and a state that can be reached, in the order in which they were found."""

    first_cell: Offsets  # (nodes + 1,); a node has a cell for each state of its view
    pair: Indices  # (cells,); the number of the cell's pair plus 1, or 0 if it is not reached
    node: Indices  # (pairs,)
    place: Indices  # (pairs,); the state's position within its view
    is_used: Flags  # (children,); whether the edge is taken with positive probability


def visits_of(pomdp: Pomdp, controller: Controller, budget: MemoryBudget) -> Visits:
    first_cell = offsets_of(np.diff(pomdp.steps.first_member)[controller.view])
    budget.require_more(12 * first_cell[-1], f"following a controller of {len(controller.view):,} nodes")
    pair, node, place = (growing_zeros(first_cell[-1], np.int32) for _ in range(3))
    count = 0
    for group, first in zip(pomdp.start_groups.tolist(), controller.start.tolist(), strict=True):
        places = np.flatnonzero(pomdp.start_in(group))
        pair[first_cell[first] + places] = count + 1 + np.arange(len(places))
        node[count : count + len(places)], place[count : count + len(places)] = first, places
        count += len(places)
    found = Visits(first_cell, pair, node, place, np.zeros(len(controller.child), np.bool_))
    count = _explore(pomdp.steps, controller, found, count)
    return found._replace(node=node[:count], place=place[:count])


@dataclass(frozen=True, eq=False)
class Chain:
    """The Markov chain of a controller in a model.

    Its states are the visited pairs, followed by one state in which episodes finish. The choices of a pair are the
    moves of its node.
    """

    pomdp: Pomdp
    controller: Controller
    visits: Visits

    @cached_property
    def states(self) -> Indices:
        """The model's state in each pair."""
        first = self.pomdp.steps.first_member[self.controller.view[self.visits.node]]
        return self.pomdp.members[first + self.visits.place]

    @cached_property
    def first_choice(self) -> Offsets:
        return offsets_of(np.diff(self.controller.first_move)[self.visits.node])

    @cached_property
    def moves(self) -> Offsets:
        """The move of each choice."""
        return spans(self.controller.first_move[self.visits.node], np.diff(self.first_choice))

    @cached_property
    def rows(self) -> Offsets:
        """The model's row for each choice."""
        places = np.repeat(self.visits.place, np.diff(self.first_choice))
        return self.pomdp.steps.first_row[self.controller.offer[self.moves]] + places

    @cached_property
    def entries(self) -> int:
        """An upper bound on the number of the chain's transitions."""
        return int(np.diff(self.pomdp.steps.first_entry)[self.rows].sum()) + 2 * len(self.rows)

    @property
    def bytes(self) -> int:
        return ENTRY_BYTES * self.entries + PAIR_BYTES * len(self.visits.node)

    def tensors(self) -> Tensors:
        pomdp, pairs, choices = self.pomdp, len(self.visits.node), len(self.rows)
        rows = SparseRows(
            np.zeros(choices + 1, np.int64), *(growing_zeros(self.entries, kind) for kind in (np.int32, np.float64))
        )
        stops = pomdp.stops[0], pomdp.stops[1]
        _write(pomdp.steps, self.controller, self.visits, self.moves, self.rows, stops, rows, np.full(pairs + 2, -1))
        first, end = np.append(self.first_choice, [choices, choices]).astype(np.int32), rows.starts[-1]
        numbers, bases = np.arange(choices, dtype=np.int32), np.zeros(choices, np.int32)
        graph = Graph(first, numbers, bases, rows.starts, rows.column[:end], rows.weight[:end])
        return pomdp.as_model(graph, pomdp.rewards[self.rows], pairs + 1)

    def prepared(self, tensors: Tensors) -> PreparedModel:
        weights = Stationary(self.controller.weight[self.moves]) if self.controller.is_random else None
        return PreparedModel(tensors, weights)

    def pairs_of(self, nodes: np.ndarray, states: np.ndarray) -> Indices:
        return self.visits.pair[self.visits.first_cell[nodes] + self._places[states]] - 1

    @cached_property
    def start_pairs(self) -> Indices:
        """For each of the model's start states, its pair, or -1 if the state is terminal."""
        pomdp = self.pomdp
        assert pomdp.compiled.start
        states = pomdp.compiled.start[0]
        views = pomdp.paths.view[states]
        pairs, acts = np.full(len(states), -1, np.int32), views >= 0
        pairs[acts] = self.pairs_of(self.controller.start[pomdp.start_groups.searchsorted(views[acts])], states[acts])
        return pairs

    @cached_property
    def _places(self) -> Offsets:
        """The position of each state within its view."""
        first, members = self.pomdp.steps.first_member, self.pomdp.members
        places = np.zeros(len(self.pomdp.paths.view), np.int64)
        places[members] = np.arange(len(members)) - np.repeat(first[:-1], np.diff(first))
        return places


@kernel
def _explore(steps: Steps, controller: Controller, visits: Visits, count: int) -> int:
    done = 0
    while done < count:
        node = visits.node[done]
        for move in range(controller.first_move[node], controller.first_move[node + 1]):
            offer = controller.offer[move]
            row, shift = (
                steps.first_row[offer] + visits.place[done],
                controller.first_child[move] - steps.first_edge[offer],
            )
            for entry in range(steps.first_entry[row], steps.first_entry[row + 1]):
                edge = steps.entry_edge[entry]
                child, place = controller.child[shift + edge], steps.entry_place[entry] - steps.edge_place[edge]
                visits.is_used[shift + edge] = True
                if child >= 0 and not visits.pair[visits.first_cell[child] + place]:
                    visits.pair[visits.first_cell[child] + place] = count + 1
                    visits.node[count], visits.place[count] = child, place
                    count += 1
        done += 1
    return count


@kernel
def _write(
    steps: Steps,
    controller: Controller,
    visits: Visits,
    moves: Offsets,
    of_choices: Offsets,
    stops: tuple[Floats, Floats],
    rows: SparseRows,
    slots: Offsets,
) -> None:
    end = 0
    for choice in range(len(moves)):
        begin, move, row = end, moves[choice], of_choices[choice]
        shift = controller.first_child[move] - steps.first_edge[controller.offer[move]]
        for entry in range(steps.first_entry[row], steps.first_entry[row + 1]):
            edge = steps.entry_edge[entry]
            cell = visits.first_cell[controller.child[shift + edge]] + steps.entry_place[entry] - steps.edge_place[edge]
            end = add_to_row(rows, slots, begin, end, visits.pair[cell] - 1, steps.entry_chance[entry])
        if stops[0][row] > 0:
            end = add_to_row(rows, slots, begin, end, len(visits.node), stops[0][row])
        if stops[1][row] > 0:
            end = add_to_row(rows, slots, begin, end, len(visits.node) + 1, stops[1][row])
        rows.starts[choice + 1] = end
