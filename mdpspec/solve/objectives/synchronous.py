"""Synchronous backups in threads, for large models that mix quickly.

It gives up when progress is slow, which leaves the model to the next solver.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.solve.algorithms.modified_policy_iteration import METHOD, MIXING_STEPS, ModifiedPolicyIteration
from mdpspec.solve.algorithms.stored_backup import StoredBackup
from mdpspec.solve.graph.termination import can_terminate
from mdpspec.solve.problem import Bounds
from mdpspec.solve.request import Request
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Tensors
from mdpspec.tensors.partition import entries_per_choice, has_at_most

STATE_BYTES, NODE_BYTES = 128, 24  # of its vectors


def refusal(tensors: Tensors, request: Request) -> str | None:
    criterion, tuning = tensors.criterion, request.tuning
    is_average = criterion.kind == "average"
    if not (is_average or criterion.discount < 1) or tensors.has_horizon or tensors.timing:
        return "it needs a discount or an average, by steps and with no horizon"
    if request.method == "policy-iteration" or (request.method == "value-iteration" and not is_average):
        return "another method was asked for"
    is_small = (
        has_at_most(tuning.exact_transitions, tensors.graph) if is_average else tensors.nodes <= tuning.small_nodes
    )
    return "the model is small" if is_small or not tensors.choices else None


def solve_synchronously(tensors: Tensors, request: Request) -> Answer | None:
    criterion, tuning = tensors.criterion, request.tuning
    is_average = criterion.kind == "average"
    if (stops := can_terminate(tensors)) and is_average:  # the gains may then differ
        return None
    if not request.budget.allows(STATE_BYTES * tensors.states + NODE_BYTES * tensors.nodes + 10 * tensors.choices):
        return None
    start = criterion.sign * tensors.terminal_value
    if request.guess is not None:
        start = np.where(tensors.is_terminal, start, request.guess[: tensors.states])
    backup = StoredBackup(tensors, start, stops, tuning)
    has_short_rows = entries_per_choice(tensors.graph, 0, tensors.states) <= tuning.short_row
    patience = tuning.rounds_with_short_rows if has_short_rows else tuning.rounds_with_long_rows
    if len(tensors.layers) > 1:
        patience = tuning.rounds_with_draw_nodes
    is_exact = request.is_proved and has_at_most(tuning.exact_transitions, tensors.graph)
    iteration = ModifiedPolicyIteration(backup, criterion, request.tolerance, patience, is_exact)
    if not (converged := iteration.run()):
        return None

    request.log.note(METHOD, converged.rounds)
    greedy = backup.greedy(converged.tie, converged.allowance)
    shift, error = iteration.bound(converged.change, greedy.loss)
    values = np.full(tensors.states, shift) if is_average else backup.backed_up + shift
    bounds = Bounds(values, np.where(tensors.is_terminal, 0.0, error), greedy.best, greedy.certified)
    answer = request.answer(tensors, bounds, greedy.policy)
    if not is_average:
        return answer
    bias = criterion.sign * (backup.values - backup.values[0]) + 0.0
    bias_error = MIXING_STEPS * iteration.bound(converged.change, 0.0).error
    return replace(answer, bias=bias, bias_errors=np.full(tensors.states, bias_error), certified=None)
