"""Finds the states in which a policy takes a wrong action. `mark` and `verify --policy` both report them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpspec.analysis.loss import losses
from mdpspec.api.marking.results import Mistake
from mdpspec.results.stored_result import StoredResult
from mdpspec.tensors.graph import Flags, Offsets
from mdpspec.tensors.segments import per_choice
from mdpspec.tensors.successors import spans


def wrong_actions(result: StoredResult, optimum: StoredResult) -> list[Mistake]:
    """List the mistakes of a given policy, over every step of a horizon.

    An action is wrong only if the proved bounds show that another is better, so every tie counts as right. A state
    that loses only because of a mistake further on is not listed.
    """
    return [
        mistake
        for _, ticket in result.mixture
        for own, best in zip(ticket.every_step(), optimum.every_step(), strict=True)
        for mistake in _at_one_step(own, best)
    ]


def named_state(result: StoredResult, state: int) -> dict[str, Any]:
    step = {} if result.model.horizon is None else {"step": result.step}
    return step | result.model.states.state(state)


def _at_one_step(own: StoredResult, optimum: StoredResult) -> Iterator[Mistake]:
    tensors = own.model.compiled.tensors
    is_losing = np.zeros(tensors.states, np.bool_)
    is_losing[own.known] = losses(own, optimum)[own.known] > 0
    is_ours = is_losing & ~own.game.opponent if own.game else is_losing
    is_taken = (own.step_weights > 0) & per_choice(tensors.graph, is_ours)
    is_worse = is_taken & ~optimum.answer.best
    is_wrong = _states_with(own, is_worse)
    for state in np.flatnonzero(is_wrong).tolist():
        given, right = _labels(own, state, is_worse), _labels(own, state, optimum.answer.best)
        yield Mistake("action", named_state(own, state), " and ".join(given), right)
    if own.model.horizon is None and tensors.criterion.discount == 1 and is_losing.any():
        is_astray = is_taken & (optimum.step_weights == 0)
        for state in np.flatnonzero(_in_losing_loops(own, is_losing, is_wrong) & _states_with(own, is_astray)).tolist():
            given, right = _labels(own, state, is_astray), _labels(own, state, optimum.step_weights > 0)
            yield Mistake("loop", named_state(own, state), " and ".join(given), right)


def _in_losing_loops(own: StoredResult, is_losing: Flags, is_wrong: Flags) -> Flags:
    """Flag the closed classes of the policy's chain that lose although they have no wrong action.

    Without a discount, putting off the goal costs nothing. So each action of a loop that never gets there can tie
    with the best one.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    tensors = own.model.compiled.tensors
    tails, heads = _edges(own)
    classes, class_of = connected_components(
        coo_array((np.ones(len(tails), np.bool_), (tails, heads)), (tensors.nodes,) * 2), connection="strong"
    )
    is_cleared = np.zeros(classes, np.bool_)
    is_cleared[class_of[tails[class_of[tails] != class_of[heads]]]] = True
    is_cleared[class_of[: tensors.states][is_wrong]] = True
    return is_losing & ~is_cleared[class_of[: tensors.states]]


def _edges(own: StoredResult) -> tuple[Offsets, Offsets]:
    """List the transitions that the policy can make, including those of the draw nodes."""
    tensors = own.model.compiled.tensors
    graph = tensors.graph
    choices = np.append(np.flatnonzero(own.step_weights > 0), np.arange(tensors.choices, len(graph.row)))
    rows = graph.row[choices]
    counts = graph.row_start[rows + 1] - graph.row_start[rows]
    tails = np.repeat(per_choice(graph, np.arange(tensors.nodes))[choices], counts)
    return tails, np.repeat(graph.base[choices], counts) + graph.column[spans(graph.row_start[rows], counts)]


def _states_with(result: StoredResult, choices: Flags) -> Flags:
    tensors = result.model.compiled.tensors
    owners = per_choice(tensors.graph, np.arange(tensors.states))
    return np.bincount(owners[choices], minlength=tensors.states) > 0


def _labels(result: StoredResult, state: int, choices: Flags) -> list[str]:
    first, end = result.model.compiled.tensors.graph.first[state : state + 2]
    return [result.model.label(choice) or "" for choice in first + np.flatnonzero(choices[first:end])]
