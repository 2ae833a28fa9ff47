"""Synchronous backups in threads, for large models that mix quickly.

This solver gives up when progress is slow, or when a long period shows that it will be. The model then goes to the next
solver.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.solve.algorithms.bias_iteration import optimal_bias, shortfall
from mdpspec.solve.algorithms.interval_iteration import small_values_are_zero
from mdpspec.solve.algorithms.modified_policy_iteration import METHOD, Converged, ModifiedPolicyIteration
from mdpspec.solve.algorithms.stored_backup import StoredBackup
from mdpspec.solve.algorithms.stored_operator import StoredOperator
from mdpspec.solve.certificate.enclosure import BELOW, guessed_bound
from mdpspec.solve.certificate.rounding import UNDERFLOW
from mdpspec.solve.graph.period import cyclic_order
from mdpspec.solve.graph.termination import can_terminate
from mdpspec.solve.problem import Bounds
from mdpspec.solve.request import Request
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Tensors
from mdpspec.tensors.partition import entries_per_choice, has_at_most, work_of
from mdpspec.tensors.segments import first_flagged, flags_of, per_choice

STATE_BYTES, NODE_BYTES = 128, 24  # the memory of this solver's vectors, for each state and node
COPY_BYTES = 64  # the most memory that solving by components takes, for each entry that a sweep reads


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
    if _is_better_swept_in_cycles(tensors, request):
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
    converged = iteration.run()
    if converged and request.needs_decisions and _has_open_decisions(backup, converged, is_average):
        converged = iteration.refine()
    if not converged:
        return None
    if is_average:
        return _with_bias(tensors, backup, converged, request)
    bounds = _sharp_bounds(tensors, backup, converged, request)
    if not bounds and (converged := iteration.refine()):
        bounds = _sharp_bounds(tensors, backup, converged, request)
    if not (bounds and converged):
        return None
    request.log.note(METHOD, converged.rounds)
    answer = request.answer(tensors, bounds, first_flagged(tensors.graph, bounds.certified, tensors.states))
    if np.count_nonzero(answer.best) == np.count_nonzero(answer.policy >= 0):
        return answer
    return request.leaving_open(answer, answer.best > backup.near_best(converged.exact_tie))


def _is_better_swept_in_cycles(tensors: Tensors, request: Request) -> bool:
    """Tell whether most of the model has a long period, and the next solver has room for its copy of the model."""
    graph, least_period = tensors.graph, request.tuning.long_period
    if not tensors.criterion.stopping * least_period < 1:  # the discount shrinks an error within one period
        return False
    nodes = np.flatnonzero(graph.first[:-1] < graph.first[1:]).astype(np.int32)
    allowed, depth = np.ones(len(graph.row), np.bool_), np.zeros(tensors.nodes, np.int32)
    order = cyclic_order(graph, tensors.states, allowed, nodes, depth, least_period)
    if order is None or 2 * len(order) < len(nodes):
        return False
    return request.budget.allows(COPY_BYTES * work_of(graph, 0, tensors.nodes))


def _has_open_decisions(backup: StoredBackup, converged: Converged, is_average: bool) -> bool:
    """Tell whether more rounds might separate two actions. Under an average, even an exact tie has to be ranked."""
    candidates = np.count_nonzero(backup.near_best(converged.tie))
    settled = len(backup.values) if is_average else np.count_nonzero(backup.near_best(converged.exact_tie))
    return bool(candidates > settled)


def _sharp_bounds(tensors: Tensors, backup: StoredBackup, converged: Converged, request: Request) -> Bounds | None:
    """Return bounds that share one error, or None if some value other than an exact 0 is too small for that error."""
    values = backup.backed_up + converged.shift
    errors = np.where(tensors.is_terminal, 0.0, converged.error)
    if not request.is_proved or request.tolerance.sharp.is_met(values, errors):
        return Bounds(values, errors, backup.near_best(converged.tie), backup.near_best(converged.allowance))
    is_zero = (np.abs(values) <= converged.error) & ~tensors.is_terminal
    errors[is_zero] = UNDERFLOW / tensors.criterion.stopping
    operator = StoredOperator(tensors)
    if not (
        request.tolerance.sharp.is_met(values, errors) and small_values_are_zero(operator, values, converged.error)
    ):
        return None
    values[is_zero] = 0.0
    earns_zero = operator.near_best(guessed_bound(values, converged.error, BELOW), 0.0)
    best, certified = (
        np.where(per_choice(tensors.graph, is_zero), earns_zero, backup.near_best(margin))
        for margin in (converged.tie, converged.allowance)
    )
    return Bounds(values, errors, best, certified)


def _with_bias(tensors: Tensors, backup: StoredBackup, converged: Converged, request: Request) -> Answer | None:
    gains, errors = np.full(tensors.states, converged.shift), np.full(tensors.states, converged.error)
    if request.is_proved and not request.tolerance.sharp.is_met(gains[:1], errors[:1]):
        return None
    if request.needs_decisions:
        operator = StoredOperator(tensors)
        bias, policy, tie = optimal_bias(operator, backup.values, converged, request.budget)
        if tie > converged.tie:
            return None
        best = operator.near_best(bias, converged.tie) | flags_of(policy, tensors.choices)
        lost = min(shortfall(operator, policy, each, converged.shift) for each in (backup.values, bias))
        errors[:] = max(converged.error, lost)
        if not request.tolerance.sharp.is_met(gains[:1], errors[:1]):
            return None
    else:
        bias, best = backup.values, backup.near_best(converged.tie)
        policy = first_flagged(tensors.graph, backup.near_best(converged.allowance), tensors.states)
    request.log.note(METHOD, converged.rounds)
    answer = request.leaving_open(request.answer(tensors, Bounds(gains, errors, best, best), policy), best)
    bias_errors = np.full(tensors.states, converged.tie / 2)
    return replace(answer, bias=tensors.criterion.sign * bias + 0.0, bias_errors=bias_errors, certified=None)
