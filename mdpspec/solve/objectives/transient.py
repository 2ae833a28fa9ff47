"""A horizon in real time, for a chain whose waits are exponential."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpspec.diagnostics import LimitError
from mdpspec.solve.algorithms.squaring import is_quicker_squared, squared
from mdpspec.solve.algorithms.uniformisation import advancing, uniformised
from mdpspec.solve.certificate.uniformisation import Series, UniformisedChain
from mdpspec.solve.reductions.induced_chain import as_followed
from mdpspec.solve.reductions.waiting_chain import WaitingChain, final_of, gains_and_losses, waiting_chain
from mdpspec.solve.request import Request
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Floats, Tensors, Timing

METHOD = "uniformisation"
# An expected downtime is often far below any reward. Values so small get their digits too, for so many more ticks.
SMALL_VALUES, OVERTIME = 1e-4, 0.25


class _Part(NamedTuple):
    sign: float
    series: Series


def refusal(tensors: Tensors, request: Request) -> str | None:
    return None if tensors.timing and tensors.timing.horizon is not None else "there is no horizon in real time"


def solve_transient(tensors: Tensors, request: Request) -> Answer:
    """What accrues and what is paid at the horizon are two series, and each is split into gains and losses."""
    assert tensors.timing
    weights = request.weights_at(0) if request.weights_at else np.ones(tensors.choices)
    waiting = waiting_chain(tensors, weights, request.limits)
    chain, waits_per_tick = uniformised(waiting, tensors.timing, request.tolerance.relative)
    final = gains_and_losses(final_of(tensors)[waiting.choices])
    by_series = partial(_by_series, waiting, chain, waiting.paid * waits_per_tick[:, None], final, request)
    found = _by_squaring(waiting, tensors.timing, final, request) if is_quicker_squared(chain) else None
    if found is None:
        found = by_series()
    elif not request.tolerance.is_met(*found[:2]):
        # The rounding of squaring grows with the horizon, whereas the series stops once the chain has settled.
        with suppress(LimitError):
            found = by_series()
    values, errors, ticks = found
    if tensors.criterion.is_chance:
        np.clip(values, 0.0, 1.0, out=values)
    errors[tensors.is_terminal] = 0.0
    no_policy = np.empty(0, np.int32), np.empty(0, np.bool_)
    return as_followed(tensors, weights, Answer(values, errors, *no_policy, METHOD, ticks))


def _by_series(
    waiting: WaitingChain, chain: UniformisedChain, accruing: Floats, final: Floats, request: Request
) -> tuple[Floats, Floats, int]:
    parts = [
        _Part(sign, Series(chain, start, accumulates))
        for accumulates, both in ((True, accruing), (False, final))
        for sign, start in zip((1.0, -1.0), both.T, strict=True)
        if start.any()
    ]
    values, errors = _on_entry(waiting, chain.rounding, [])
    ticks = 0
    closer = replace(request.tolerance, floor=request.tolerance.floor * SMALL_VALUES)
    enough = np.inf  # ticks
    for ticks in advancing(chain, [part.series for part in parts], request.limits):
        values, errors = _on_entry(waiting, chain.rounding, [(sign, *series.estimate()) for sign, series in parts])
        if request.tolerance.is_met(values, errors):
            enough = min(enough, ticks * (1 + OVERTIME))
            if ticks >= enough or closer.is_met(values, errors):
                break
    return values, errors, ticks


def _by_squaring(waiting: WaitingChain, timing: Timing, final: Floats, request: Request) -> tuple[Floats, Floats, int]:
    request.budget.require_more(24 * len(final) ** 2, f"squaring a matrix of {len(final):,} states")
    totals, errors, squarings = squared(waiting, timing, final)
    parts = zip((1.0, -1.0), totals.T, errors.T, strict=True)
    return (*_on_entry(waiting, waiting.rounding, parts), squarings)


def _on_entry(
    waiting: WaitingChain, rounding: float, parts: Iterable[tuple[float, Floats, Floats]]
) -> tuple[Floats, Floats]:
    """Return the values of the states, and their errors. Each part is a sign, values of the waits, and their errors."""
    gains, losses = waiting.lump_sums.T
    values = gains - losses
    sizes = gains + losses
    errors = np.zeros(len(values))
    for sign, *of_waits in parts:
        total, error = (waiting.entry @ each for each in of_waits)
        values += sign * total
        sizes += total
        errors += error
    return values, errors + 4 * rounding * (sizes + errors)
