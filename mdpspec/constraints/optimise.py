"""Finds the best policy that meets some conditions, and proves its value."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from mdpspec.constraints import errors
from mdpspec.constraints.answer import Constrained, ConstraintStatus, Deterministic
from mdpspec.constraints.axes import LEAST_CHANCE, condition_axis, objective_axis, size_axes
from mdpspec.constraints.flows import FlowMeter
from mdpspec.constraints.generation import Generation, Optimum
from mdpspec.constraints.oracle import EVALUATION, Column, Oracle
from mdpspec.constraints.policies import Drawing
from mdpspec.constraints.stationary import stationary_policies
from mdpspec.constraints.waits import drawn_wait_for_ever
from mdpspec.diagnostics import SpecError, ToleranceError
from mdpspec.ir.program import Condition
from mdpspec.tensors.answer import Options
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.policy import Ticket

FORGIVEN = 0.5  # the share of the tolerance by which conditions may be loosened if no policy meets them exactly
MOST_RESCALINGS = 6
MOST_ROUNDINGS = 8  # the most roundings of the reported policy that are tried as deterministic policies
# Shares of the widest slack by which conditions are tightened to find deterministic policies.
TIGHTENINGS = (0.1, 0.4, 1.0)


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A policy or a lottery, with its proved figures."""

    tickets: tuple[Ticket, ...]
    figures: Floats
    errors: Floats
    drawing: Drawing | None = None
    column: Column | None = None

    @staticmethod
    def of(column: Column) -> _Candidate:
        return _Candidate((Ticket(1.0, column.policy),), column.figures, column.errors, column=column)


def solve_constrained(
    compiled: Compiled, conditions: Sequence[Condition], options: Options, deterministic: bool = False
) -> Constrained:
    """Optimise the objective subject to the conditions.

    With `deterministic`, return the best deterministic policy that is found on the way.

    Tolerances are relative to totals that are known only once there is an answer. If those totals turn out to be far
    smaller than was guessed, the search is repeated with smaller units.
    """
    sign = compiled.tensors.criterion.sign
    axes = [objective_axis(compiled.tensors, sign), *(condition_axis(compiled, each) for each in conditions)]
    sizing = size_axes(compiled, conditions)
    solves = 0
    for _ in range(MOST_RESCALINGS):
        generation = Generation(Oracle(compiled, axes, options, proves=False))
        optimum, found, error = _optimum(compiled, generation, conditions)
        column = _deterministic(generation, found, insists=deterministic)
        solves += generation.oracle.solves
        units = np.array([axis.unit for axis in axes])
        sizes = generation.oracle.meter.on(sizing)
        totals = _sizes_under(sizes, found)
        needed = _needed_units(totals, units, found, error, options.tol)
        is_close = column is not None and (column.figures[1:] < column.errors[1:]).any()
        if column and not found.column and (deterministic or is_close):
            plain_totals = _sizes_under(sizes, candidate := _Candidate.of(column))
            needed = np.minimum(needed, _needed_units(plain_totals, units, candidate, 0.0, options.tol))
            totals = plain_totals if deterministic else totals
        if (needed == units).all():
            break
        axes = [replace(axis, unit=unit) for axis, unit in zip(axes, needed.tolist(), strict=True)]
    else:
        raise errors.tolerance_missed(sign * found.figures[0], error, options.tol)
    prices: list[float | None] = optimum.prices.tolist()
    plain = None
    if column:
        lost = float(found.figures[0] - column.figures[0])
        loss = lost if lost > error + column.errors[0] else 0.0
        plain = Deterministic(column.policy, float(sign * column.figures[0]) + 0.0, loss)
        if deterministic:
            found, error = _Candidate.of(column), float(column.errors[0])
            prices = [None] * len(prices) if loss else prices  # the prices hold only at the optimum
    is_binding = np.abs(found.figures[1:]) <= options.tol * np.fmin(units, totals)[1:] + found.errors[1:]
    slacks = np.where(is_binding, 0.0, found.figures[1:]).tolist()
    statuses = (ConstraintStatus(each.text, slacks[n], prices[n], met=True) for n, each in enumerate(conditions))
    value = float(sign * found.figures[0]) + 0.0
    return Constrained(found.tickets, value, error, sign * optimum.bound + 0.0, tuple(statuses), plain, solves)


def _sizes_under(sizes: FlowMeter, candidate: _Candidate) -> Floats:
    return np.sum([chance * sizes.flow(policy).figures for chance, policy in candidate.tickets], axis=0)


def _needed_units(totals: Floats, units: Floats, candidate: _Candidate, error: float, tol: float) -> Floats:
    """Return the units, shrinking each that was too large for this candidate. A total of exactly 0 keeps its unit."""
    found = totals.copy()
    if units[0] == LEAST_CHANCE:  # a smaller probability gets the same tolerance as `LEAST_CHANCE`
        found[0] = max(found[0], LEAST_CHANCE)
    misses = np.append(error, (candidate.errors - candidate.figures)[1:])
    return np.where((found > 0) & (misses > tol * found), np.minimum(found / 2, units), units)


def _optimum(
    compiled: Compiled, generation: Generation, conditions: Sequence[Condition]
) -> tuple[Optimum, _Candidate, float]:
    least_slacks = _least_slacks(generation, conditions)
    try:
        optimum = generation.optimum(least_slacks)
        found, error = _proved(compiled, generation, optimum)
    except ToleranceError:
        for condition, counted, unit in zip(conditions, np.eye(len(conditions)), generation.units, strict=True):
            widest = float(generation.widest(counted, enough=1.0)[0] @ counted)
            if widest <= generation.oracle.tol * unit:
                raise errors.barely_met(condition, widest) from None
        raise
    # If the loosening alone is worth more than the tolerance, this is not the optimum of the conditions as written.
    forgiven = -least_slacks * optimum.prices
    if forgiven.sum() > generation.oracle.tol * generation.oracle.units(found.figures)[0]:
        place = int(np.argmax(forgiven))
        raise errors.barely_met(conditions[place], float(least_slacks[place]))
    return optimum, found, error


def _least_slacks(generation: Generation, conditions: Sequence[Condition]) -> Floats:
    """Return the least slack to require of each condition, or raise if the conditions cannot be met.

    It is 0, or a little less if the conditions can be met only within the tolerance.
    """
    slacks, prices = generation.widest(np.ones(len(conditions)), enough=0.0)
    allowed = FORGIVEN * generation.oracle.tol * generation.units
    if (slacks >= -allowed).all():
        return np.minimum(slacks, 0.0)
    blamed = np.flatnonzero(prices > 0)
    alone = np.array([generation.widest(np.eye(len(conditions))[place], 0.0)[0][place] for place in blamed])
    hopeless = alone < -allowed[blamed]
    together = not hopeless.any()
    blamed, slacks = (blamed, slacks[blamed]) if together else (blamed[hopeless], alone[hopeless])
    named = [conditions[place] for place in blamed.tolist()]
    raise errors.cannot_be_met(named, slacks.tolist(), together, generation.passed_over_infinite)


def _proved(compiled: Compiled, generation: Generation, optimum: Optimum) -> tuple[_Candidate, float]:
    """Return the first candidate that meets the conditions and is within the tolerance of the bound, with its error.

    The candidate's value bounds the optimum from one side. If it misses a condition by an amount that the tolerance
    allows, the miss is charged to the error at the condition's price.
    """
    oracle, least = generation.oracle, math.inf
    for candidate in _candidates(compiled, generation, optimum):
        if not _meets(generation, candidate):
            continue
        beyond = optimum.prices @ np.maximum(0.0, (candidate.errors - candidate.figures)[1:] + optimum.least_slacks)
        error = float(max(abs(optimum.bound - candidate.figures[0]), beyond) + candidate.errors[0])
        if error <= oracle.tol * oracle.units(candidate.figures)[0]:
            return candidate, error
        least = min(least, error)
    if any(column.is_ray for column in optimum.mixture.columns):
        raise errors.not_attained(oracle.axes[0].sign * optimum.bound)
    raise errors.tolerance_missed(oracle.axes[0].sign * optimum.mixture.figures[0], least, oracle.tol)


def _candidates(compiled: Compiled, generation: Generation, optimum: Optimum) -> Iterator[_Candidate]:
    """Yield candidates from the simplest on: a deterministic policy, then stationary policies, then a lottery."""
    oracle, mixture = generation.oracle, optimum.mixture
    # The higher a condition's price, the more accurately its figure must be known.
    dearness = optimum.prices @ generation.units / oracle.units(mixture.figures)[0]
    closeness = min(EVALUATION, 0.1 / max(dearness, 1.0))
    for column in _meeting(generation)[:1]:
        if optimum.bound - column.figures[0] <= oracle.tol * oracle.units(column.figures)[0]:
            yield _Candidate.of(oracle.proved(column.policy, closeness))
    for drawing in stationary_policies(oracle, optimum):
        if drawn_wait_for_ever(compiled, drawing) is None:
            with suppress(SpecError):  # mixing has closed a loop whose total has no limit
                yield _Candidate((Ticket(1.0, drawing),), *oracle.evaluate(drawing, closeness), drawing=drawing)
    if not any(column.is_ray for column in mixture.columns):
        figures, bounds = zip(*(oracle.evaluate(each.policy, closeness) for each in mixture.columns), strict=True)
        tickets = map(Ticket, mixture.shares.tolist(), (column.policy for column in mixture.columns))
        yield _Candidate(tuple(tickets), mixture.shares @ figures, mixture.shares @ bounds)


def _meeting(generation: Generation) -> list[Column]:
    """Return the deterministic policies so far that seem to meet the conditions, with the best first."""
    meeting = [column for column in generation.columns if not column.is_ray and _meets(generation, column)]
    return sorted(meeting, key=lambda column: -column.figures[0])


def _meets(generation: Generation, found: Column | _Candidate) -> bool:
    shortfalls = (found.errors - found.figures)[1:]
    return bool(np.isfinite(found.figures).all() and (shortfalls <= generation.oracle.tol * generation.units).all())


def _deterministic(generation: Generation, found: _Candidate, insists: bool) -> Column | None:
    """Return the best deterministic policy that meets the conditions, among the columns and the optimum's roundings."""
    if found.column:
        return found.column
    for policy in islice(found.drawing.roundings(), MOST_ROUNDINGS) if found.drawing else ():
        generation.offer(policy)
    return _proved_deterministic(generation) or (_deterministic_inside(generation) if insists else None)


def _proved_deterministic(generation: Generation) -> Column | None:
    proved = (generation.oracle.proved(column.policy) for column in _meeting(generation))
    return next((column for column in proved if _meets(generation, column)), None)


def _deterministic_inside(generation: Generation) -> Column:
    """Find a deterministic policy by tightening the conditions.

    Tighter conditions generate other policies, which are likelier to meet the original ones.
    """
    widest, _ = generation.widest(np.ones(len(generation.units)), enough=1.0)
    for share in TIGHTENINGS:
        generation.optimum(np.minimum(widest, share * widest))
        if column := _proved_deterministic(generation):
            return column
    raise errors.no_deterministic()
