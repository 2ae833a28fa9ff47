"""Solves the soft Bellman equation of `logit` by policy iteration, which is Newton's method for that equation.

Each round evaluates the logit policy of the current values with the ordinary solvers. The soft backup is monotone and
moves by no more than the discounted values do, so its residual proves the result.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.solve.certificate.induction import ErrorTrackingBackup, Stage
from mdpspec.solve.certificate.rounding import backup_rounding, largest
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.dispatch import refuse_timeless_loops, solve_and_prove, within_tolerance
from mdpspec.solve.reductions.mixed_chain import MixedChains
from mdpspec.solve.request import Memo, Request
from mdpspec.solve.soft_bellman import SoftBellman
from mdpspec.support import progress
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Floats, Tensors
from mdpspec.tensors.partition import has_at_most
from mdpspec.tensors.policy import expected_shocks
from mdpspec.tensors.segments import first_flagged, per_choice

METHOD = "policy-iteration"
MOST_ROUNDS = 10_000
ROUGHEST, FINEST = 0.1, 1e-4  # the relative accuracy of a round's correction


def with_shocks_paid(tensors: Tensors, weights: Floats) -> Tensors:
    """Return a model without `logit` in which a given policy has the same values."""
    criterion = tensors.criterion
    if not criterion.logit:
        return tensors
    reward = tensors.reward + criterion.sign * expected_shocks(weights, criterion.logit)
    return replace(tensors, reward=reward, criterion=replace(criterion, logit=None))


def solve_logit(tensors: Tensors, request: Request) -> Answer:
    refuse_timeless_loops(tensors, request)
    values = tensors.criterion.sign * tensors.terminal_value
    if request.guess is not None:
        values = np.where(tensors.is_terminal, values, request.guess[: tensors.states])
    values, rounds = _search(tensors, values, request)
    return within_tolerance(tensors, _proved(tensors, values, rounds, request), request.tolerance)


def _search(tensors: Tensors, values: Floats, request: Request) -> tuple[Floats, int]:
    """Improve the maximised values until their residual is small or only rounding. Also return the number of rounds."""
    soft, chains = SoftBellman(tensors), MixedChains(tensors, request.tuning)
    backed_up, rounding, last_size = np.empty(tensors.states), backup_rounding(tensors), np.inf
    # A small model is solved far past the tolerance, since that costs next to nothing.
    is_exact, acts = has_at_most(request.tuning.exact_transitions, tensors.graph), ~tensors.is_terminal
    roughest = ROUGHEST
    for rounds in range(1, MOST_ROUNDS):
        progress.report(f"solving: round {rounds}")
        soft.improve(soft.bellman.spread(values), backed_up)
        residual = backed_up - values
        size = largest(residual)
        noise = 4 * rounding * (largest(backed_up) + soft.scale)
        # An error in the values changes the probabilities by about `error / scale`, so the values must also be accurate
        # relative to the scale.
        least_size = np.abs(backed_up).min(where=acts, initial=soft.scale)
        enough = 0.0 if is_exact else request.tolerance.relative * least_size * tensors.criterion.stopping / 2
        if not size > max(noise, enough) or last_size < size < 1e3 * noise:
            break
        # Far from the solution, Newton's method gains little from an accurate evaluation. So the accuracy is raised
        # only as the residual shrinks, or after a round without progress.
        roughest = ROUGHEST if rounds <= 2 or size < last_size else roughest / 3
        accuracy = max(min(roughest, max(size / soft.scale / 10, enough / size)), FINEST)
        aside = replace(request.aside(Tolerance(accuracy, size, size)), is_proved=False, memo=Memo(False))
        chain = chains.of(soft.weights, least=FINEST * tensors.criterion.stopping + 1e-14)
        # The policy's values minus the current ones equal the policy's total when each step pays the residual.
        with progress.timed("round %d, with a residual of %.2g", rounds, size):
            values, last_size = values + _total_of(chain, residual, aside).values, size
    return values, rounds


def _total_of(tensors: Tensors, paid: Floats, request: Request) -> Answer:
    """Find the greatest expected total, if every step pays what `paid` holds for its state."""
    criterion = replace(tensors.criterion, maximize=True, logit=None)
    reward, nothing = per_choice(tensors.graph, paid), np.zeros(tensors.states)
    plain = replace(tensors, criterion=criterion, reward=reward, terminal_value=nothing)
    return solve_and_prove(plain, replace(request, values_only=True))


def _proved(tensors: Tensors, values: Floats, rounds: int, request: Request) -> Answer:
    """Return the answer with proved errors.

    A value's error is at most the expected total of the residuals, under the policy that maximises that total.
    """
    best = np.zeros(tensors.choices, np.bool_)
    backed_up, weights = ErrorTrackingBackup(tensors).soft(Stage(values, np.zeros(len(values))), best)
    residual = np.where(tensors.is_terminal, 0.0, np.abs(backed_up.values - values) + backed_up.errors)
    errors = np.where(tensors.is_terminal, 0.0, np.divide(largest(residual), tensors.criterion.stopping))
    if not request.tolerance.sharp.is_met(values, errors) and np.isfinite(residual).all():
        total = _total_of(tensors, residual, request.aside(Tolerance(0.1, 0.0)))
        errors = total.values + total.errors
    policy = first_flagged(tensors.graph, best, tensors.states)
    return Answer(tensors.criterion.sign * values + 0.0, errors, policy, best, METHOD, rounds, weights=weights)
