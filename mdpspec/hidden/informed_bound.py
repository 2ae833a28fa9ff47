"""The fast informed bound: what could be earned if each state were revealed one step late.

That is the value of an ordinary MDP. Its states are the beliefs that are certain of one state, and the beliefs that
follow from those in one step.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdpspec.hidden.pomdp import Pomdp
from mdpspec.solve import action_values, solve
from mdpspec.tensors.answer import Options
from mdpspec.tensors.csr import offsets_of
from mdpspec.tensors.graph import Floats, Graph
from mdpspec.tensors.successors import spans


class InformedBound(NamedTuple):
    # (rows,); no policy that begins with an offer earns more than the mean of its rows under the belief.
    q_values: Floats
    is_sharp: bool  # whether a known state stays known, so that the bound is exact for it


def informed_bound(pomdp: Pomdp, options: Options) -> InformedBound:
    steps, corners, rows = pomdp.steps, len(pomdp.members), len(pomdp.row_choice)
    entry_row = np.repeat(np.arange(rows), np.diff(steps.first_entry))
    entry_state = steps.entry_place - steps.edge_place[steps.entry_edge]
    # A run is the entries of one row that have the same edge. A run of several entries is an uncertain belief.
    runs = np.flatnonzero((np.diff(entry_row, prepend=-1) != 0) | (np.diff(steps.entry_edge, prepend=-1) != 0))
    lengths, groups = np.diff(runs, append=len(entry_row)), steps.edge_group[steps.entry_edge[runs]]
    chances = np.add.reduceat(steps.entry_chance, runs) if len(runs) else np.zeros(0)
    is_unsure = lengths > 1
    unsure = int(is_unsure.sum())
    finished = corners + unsure
    targets = np.where(is_unsure, corners + np.cumsum(is_unsure) - 1, steps.first_member[groups] + entry_state[runs])

    stop_kind, stop_row = np.nonzero(pomdp.stops)
    owners = np.concatenate([entry_row[runs], stop_row])
    order = np.argsort(owners, kind="stable")
    in_beliefs = np.repeat(is_unsure, lengths)
    beliefs = (steps.entry_chance / np.repeat(chances, lengths))[in_beliefs]
    row_start = offsets_of(np.append(np.bincount(owners, minlength=rows), lengths[is_unsure]))
    column = np.concatenate([np.append(targets, finished + stop_kind)[order], entry_state[in_beliefs]], dtype=np.int32)
    probability = np.append(np.append(chances, pomdp.stops[stop_kind, stop_row])[order], beliefs)

    # Each row has a draw node. So all the offers of an uncertain belief share one matrix row, with different bases.
    offers, sizes = np.diff(steps.first_offer), np.diff(steps.first_member)
    node_group = np.concatenate([np.repeat(np.arange(pomdp.groups), sizes), groups[is_unsure]], dtype=np.int64)
    counts = offers[node_group]
    first_rows = steps.first_row[spans(steps.first_offer[node_group], counts)]
    node, own = np.repeat(np.arange(finished), counts), int(counts[:corners].sum())
    of_corners = first_rows[:own] + (np.arange(corners) - steps.first_member[node_group[:corners]])[node[:own]]
    of_beliefs, draws = rows + node[own:] - corners, np.arange(rows if unsure else 0)
    graph = Graph(
        offsets_of(np.concatenate([counts, [0, 0], np.ones(len(draws), np.int64)]), np.int32),
        np.concatenate([of_corners, of_beliefs, draws], dtype=np.int32),
        np.concatenate([np.zeros(own, np.int64), finished + 2 + first_rows[own:], 0 * draws], dtype=np.int32),
        row_start,
        column,
        probability,
    )
    held = np.diff(row_start)[of_beliefs]
    entries = spans(row_start[of_beliefs], held)
    terms = probability[entries] * pomdp.rewards[np.repeat(first_rows[own:], held) + column[entries]]
    means = np.add.reduceat(terms, offsets_of(held)[:-1]) if unsure else terms
    tensors = pomdp.as_model(graph, np.append(pomdp.rewards[of_corners], means), finished + 1)
    values, errors = action_values(tensors, solve(tensors, options))
    q_values = np.empty(rows)
    q_values[of_corners] = (values + errors)[:own]
    return InformedBound(q_values, not unsure)
