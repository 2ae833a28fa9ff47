"""Sums `weight[k] * P^k x` for a uniformised chain, with a bound on truncation and rounding.

Neither P nor x has a negative entry, so nothing cancels, and every entry keeps its relative accuracy.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mdpspec.solve.certificate.poisson import PoissonWeights
from mdpspec.solve.certificate.rounding import EPSILON, UNDERFLOW
from mdpspec.solve.certificate.ticks import Ticks, tick
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.partition import chunks, over


@dataclass(frozen=True, eq=False)
class UniformisedChain:
    ticks: Ticks
    mean: float  # of the number of ticks within the horizon
    rounding: float  # the relative error of an entry of P
    leaks: bool

    @property
    def work(self) -> int:
        """Of one tick."""
        return self.ticks.jumps + len(self.ticks.stay)


class Series:
    """The mean of `start` at the horizon; or, if it `accumulates`, its expected sum over the ticks until then."""

    def __init__(self, chain: UniformisedChain, start: Floats, accumulates: bool) -> None:
        self.done = 0  # terms
        self._chain = chain
        self._weights = PoissonWeights(chain.mean, accumulates)
        self._term = np.array(start, np.float64)  # P^done x
        self._spare = np.empty(len(start))
        self._total = np.zeros(len(start))
        self._pieces = chunks(0, chain.ticks.slices, chain.work)
        self._tick_rounding = chain.rounding + (chain.ticks.longest_row + 4) * EPSILON
        self._largest_start = float(start.max(initial=0.0))

    @property
    def is_complete(self) -> bool:
        return self.done == self._weights.right

    def advance(self, terms: int) -> None:
        """Adds at most so many more terms."""
        edge = self._weights.left if self.done < self._weights.left else self._weights.right
        weights = self._weights.between(self.done, min(self.done + terms, edge))
        # Threads wait for each other after each tick. One piece needs no such pause.
        for run in [weights] if len(self._pieces) == 1 else weights.reshape(-1, 1):
            over(self._pieces, tick, self._chain.ticks, run, self._term, self._spare, self._total)
            if len(run) % 2:
                self._term, self._spare = self._spare, self._term
        self.done += len(weights)

    def estimate(self) -> tuple[Floats, Floats]:
        """The whole sum, and its error."""
        weights = self._weights
        drift = math.expm1(min((self.done + 1) * self._tick_rounding, 700.0))
        if self.done < weights.left:
            rest, rest_error = self._extrapolated_rest()
        else:
            drift += (1 + drift) * weights.rounding
            rest, rest_error = 0.0, self._where_term_reaches(weights.remaining(self.done) * self._term.max(initial=0))
        values = self._total + rest
        negligible = weights.truncation * self._largest_start + (self.done + 1) * UNDERFLOW * (weights.total + 1)
        return values, drift * values + (1 + drift) * rest_error + 2 * negligible

    def _extrapolated_rest(self) -> tuple[Floats | float, Floats]:
        """Once the chain has settled, each term is the one before it times one factor, and the rest is geometric.

        If P z is within e of `factor * z`, then P^j z is within `j * e` of `factor ** j * z`, since P expands nothing.
        """
        term, weights = self._term, self._weights
        peak = float(term.max(initial=0.0))
        if not peak or not weights.may_decay(self.done, 0.0):
            return 0.0, self._where_term_reaches(weights.total * peak)
        following = self._ticked(term)
        factor = min(following.sum() / term.sum(), 1.0) if self._chain.leaks else 1.0
        if factor < 0.5 or not weights.may_decay(self.done, 1 - factor):  # from a half up, `1 - factor` is exact
            factor = 1.0
        mismatch = np.abs(following - factor * term).max() + 2 * self._tick_rounding * peak + UNDERFLOW
        ticks = weights.right if factor == 1 else min(weights.right, 1 / (1 - factor))
        widest = peak if self._chain.leaks else peak - term.min()  # means of a vector stay within its range
        share, share_error = weights.decaying_sum(self.done, 1 - factor)
        rest = share * term
        return rest, share_error * rest + self._where_term_reaches(weights.total * min(ticks * mismatch, widest))

    def _where_term_reaches(self, error: float) -> Floats:
        """`error` for each state, but 0 in states from which no tick leads to a term that is not 0."""
        errors = np.full(len(self._term), error * (1 + 8 * EPSILON))
        is_zero = self._term == 0
        if is_zero.any() and not self._ticked(np.where(is_zero, 0.0, 1 / UNDERFLOW))[is_zero].any():
            errors[is_zero] = 0.0
        return errors

    def _ticked(self, vector: Floats) -> Floats:
        over(self._pieces, tick, self._chain.ticks, np.zeros(1), vector, self._spare, self._total)
        return self._spare
