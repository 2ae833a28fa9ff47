"""Puts one Poisson clock in place of a chain's own waits, and runs series over its ticks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from mdpspec.diagnostics import LimitError
from mdpspec.limits import Limits
from mdpspec.solve.certificate.rounding import EPSILON
from mdpspec.solve.certificate.ticks import ticks_of
from mdpspec.solve.certificate.uniformisation import Series, UniformisedChain
from mdpspec.solve.reductions.waiting_chain import WaitingChain
from mdpspec.support import progress
from mdpspec.tensors.csr import SparseRows
from mdpspec.tensors.graph import Floats, Timing
from mdpspec.tensors.partition import LONGEST_CALL

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LEAST_WORK = 2_000_000  # entries between two looks at the bound, so that a small chain gets all its digits
SETTLING_SHARE = 1e-3  # of the limit on ticks, which a chain that would pass it gets to settle in


def uniformised(
    waiting: WaitingChain, timing: Timing, tolerance: float, forward: bool = False
) -> tuple[UniformisedChain, Floats]:
    """The chain, and how many of each choice's waits one tick stands for. A discount is a rate of leaking.

    A `forward` chain moves probabilities and not values, so the errors of its series are only estimates.
    """
    assert timing.horizon is not None
    waits = timing.horizon / timing.duration[waiting.choices]
    if not waits.max(initial=0.0) < 1e300:
        raise too_long(math.inf, 0, Limits())
    discounting = timing.discount_rate * timing.horizon
    ending = waiting.endings.sum(axis=1)
    departures = waits * (waiting.jumps.sum(axis=1) + ending) + discounting
    busiest = max(float(departures.max(initial=0.0)), 1.0)
    # The chance of staying is a difference. A clock that ticks faster keeps it from cancelling, but costs more ticks.
    headroom = min(max(16 * busiest * waiting.rounding / tolerance, 1 / 32), 1.0)
    mean = busiest * (1 + headroom)
    waits_per_tick = waits / mean
    jumps = waiting.jumps.copy()
    jumps.data *= np.repeat(waits_per_tick, np.diff(jumps.indptr))
    ticks = ticks_of(_rows_of(jumps.T.tocsr() if forward else jumps), 1 - departures / mean)
    rounding = (waiting.rounding + 4 * EPSILON) * (1 + 1 / headroom)
    return UniformisedChain(ticks, mean, rounding, leaks=bool(forward or discounting or ending.any())), waits_per_tick


def _rows_of(matrix: csr_array) -> SparseRows:
    return SparseRows(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data)


def advancing(chain: UniformisedChain, all_series: list[Series], limits: Limits) -> Iterator[int]:
    """Adds terms until there are no more, and gives their number now and then, so that the caller can stop."""
    work = max(chain.work * len(all_series), 1)
    most_ticks = min(limits.horizon, limits.work // work)
    while all_series and not all_series[0].is_complete:
        done = all_series[0].done
        if chain.mean > most_ticks and done > SETTLING_SHARE * most_ticks:
            raise too_long(chain.mean, work, limits)
        progress.report(f"solving: step {done:,} of about {chain.mean:,.0f}")
        ticks = max(min(math.isqrt(int(chain.mean)), done, LONGEST_CALL // work), LEAST_WORK // work, 8)
        for series in all_series:
            series.advance(ticks)
        yield all_series[0].done


def too_long(ticks: float, work: int, limits: Limits) -> LimitError:
    hint = "shorten the horizon, slow the fastest events, or ask for the `average`"
    if ticks > limits.horizon:
        return limits.refusal("horizon", f"the fastest events cut the horizon into {ticks:.2g} steps", hint=hint)
    return limits.refusal("work", f"the horizon's steps visit {ticks * work:.2g} transitions", hint=hint)
