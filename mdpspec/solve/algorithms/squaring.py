"""A stiff chain at a real horizon, by squaring the dense matrix of one short interval again and again."""

from __future__ import annotations

import numpy as np

from mdpspec.solve.certificate.rounding import UNDERFLOW
from mdpspec.solve.certificate.squaring import SquaringErrors
from mdpspec.solve.certificate.uniformisation import UniformisedChain
from mdpspec.solve.reductions.waiting_chain import WaitingChain
from mdpspec.support import progress
from mdpspec.tensors.exponential import TAIL, Matrix, flow_over, halvings_of
from mdpspec.tensors.graph import Floats, Timing

MOST_STATES = 5_000
LEAST_WORK = 2e7  # entries of a series, below which its time does not matter
PRODUCTS_FOR_AN_ENTRY = 20  # A dense product does this many multiplications in the time that a series reads one entry.


def is_quicker_squared(chain: UniformisedChain) -> bool:
    size, work = len(chain.ticks.stay), chain.mean * chain.work
    return size <= MOST_STATES and work > max(LEAST_WORK, size**3 * halvings_of(chain.mean) / PRODUCTS_FOR_AN_ENTRY)


def squared(waiting: WaitingChain, timing: Timing, final: Floats) -> tuple[Floats, Floats, int]:
    """Return the gains and the losses of each wait, with their errors, and the number of squarings."""
    from scipy import sparse

    assert timing.horizon is not None
    count, waits = len(final), timing.horizon / timing.duration[waiting.choices]
    ending = waits * waiting.endings.sum(axis=1) + timing.discount_rate * timing.horizon
    # One more state takes all that has stopped, so that every row sums to 1.
    rates = sparse.hstack([sparse.diags_array(waits) @ waiting.jumps, ending[:, None]], format="csr")
    rates.resize(count + 1, count + 1)
    mean = 2 * float(rates.sum(axis=1).max())
    tick = (rates / mean + sparse.diags_array(1 - rates.sum(axis=1) / mean)).tocsr()
    paid, final = (np.pad(each, ((0, 1), (0, 0))) for each in (waiting.paid * (waits / mean)[:, None], final))
    errors = SquaringErrors(halvings_of(mean), 3 * waiting.rounding, int(np.diff(tick.indptr).max()))

    def watch(matrix: Matrix) -> None:
        progress.report(f"solving: squaring {errors.squarings + 1} of {halvings_of(mean)}")
        errors.note_squaring(int(np.count_nonzero(matrix, axis=1).max()))

    flow = flow_over(tick, paid, mean, watch, np.eye(count + 1))
    totals, most = flow.earned + flow.chances @ final, mean * paid.max(axis=0) + final.max(axis=0)
    found = errors.of(totals, most) + 4 * (errors.squarings + 1) * (TAIL * most + UNDERFLOW * mean)
    for column in range(2):  # A total of 0 is exact if no tick leads from it to a payment.
        is_zero = totals[:, column] == 0
        if not (tick @ (~is_zero).astype(float) + paid[:, column] + final[:, column])[is_zero].any():
            found[is_zero, column] = 0.0
    return totals[:count], found[:count], errors.squarings
