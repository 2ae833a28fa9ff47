"""Turns a lottery among policies into one stationary policy that draws its action in few states.

The stationary policy that takes each choice as often as the lottery does has the same figures, unless its chain falls
apart into different closed classes. Its flow lies in a polytope. At a corner of that polytope, the policy makes at most
one random draw for each binding condition.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mdpspec.constraints.flows import Flow
from mdpspec.constraints.generation import Optimum
from mdpspec.constraints.oracle import Oracle
from mdpspec.constraints.policies import Drawing, Support
from mdpspec.constraints.programme import best_mixture, maximum
from mdpspec.tensors.graph import Flags, Floats, Offsets

SPENT = 0.8  # the share of the tolerance that mixing may use; the rest is left for the proof
NOTHING = 1e-9  # a share of a cell's visits that is so small that it is only rounding in a linear programme
LEAST_LINK = 1e-3  # a policy that joins its closed classes more rarely than this would take ages to settle
FAR = 1e3  # A bound on each step that is never reached. Without a bound, the simplex method may stop short of a corner.
GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True, eq=False)
class _Blend:
    """A policy within a support, described by how often it takes each entry."""

    taken: Floats
    recurs: Flags  # (cells,); in these cells `taken` is a rate per step, and in the others it is a total
    figures: Floats


def stationary_policies(oracle: Oracle, optimum: Optimum) -> Iterator[Drawing]:
    """Yield stationary policies for the solver to check, with the most preferred first."""
    mixer = _Mixer(oracle, optimum)
    for blend in mixer.blends():
        if (thinned := mixer.thinned(blend)) is not blend:
            yield mixer.policy(thinned)
        yield mixer.policy(blend)


class _Mixer:
    def __init__(self, oracle: Oracle, optimum: Optimum) -> None:
        self._oracle = oracle
        self._optimum = optimum
        self._mixture = optimum.mixture
        self._support = Support.of([column.policy for column in self._mixture.columns])
        self._units = np.array([axis.unit for axis in oracle.axes])
        self._units[0] = oracle.units(self._mixture.figures)[0]
        self._window = 2 * len(oracle.axes)  # How many cells are settled at once. At least half of them stop drawing.

    def policy(self, blend: _Blend) -> Drawing:
        return self._support.policy(self._shares(blend.taken))

    def blends(self) -> Iterator[_Blend]:
        """Yield the lottery's own blend, then one with as much as possible of a policy that links its columns."""
        columns, support = self._mixture.columns, self._support
        policies = [support.shares_of(place) for place in range(len(columns))]
        flows = [
            _as_passing(flow, column.figures) if column.is_ray else flow
            for column, flow in zip(columns, map(self._flow, policies), strict=True)
        ]
        yield self._blend(policies, flows, self._mixture.shares)
        policies.append(np.mean(policies, axis=0))
        flows.append(self._flow(policies[-1]))
        if not np.isfinite(flows[-1].figures).all():
            return
        is_ray = np.array([*(column.is_ray for column in columns), False])
        least = np.append(self._optimum.bound - SPENT / 2 * self._oracle.tol * self._units[0], self._least_slacks)
        rows = (np.array([flow.figures for flow in flows]) - np.outer(~is_ray, least)).T / self._units[:, None]
        found = best_mixture(np.eye(len(flows))[-1], rows, np.zeros(len(rows)), is_ray)
        if found and found.point[-1] > (0.0 if is_ray.any() else LEAST_LINK):  # no lottery can stand in for a ray
            yield self._blend(policies, flows, found.point)

    def thinned(self, blend: _Blend) -> _Blend:
        """Return a blend that draws in fewer cells.

        First round most of the cells that draw, as long as the rest can make up for it, and then settle a few cells at
        a time.
        """
        for ratio in (math.inf, 8, 2):
            while len(drawing := self._drawing(blend)) > self._window:
                kept = max(self._window, int(len(drawing) / ratio))
                if (found := self._corner(self._rounded(blend, drawing[kept:]), drawing[:kept])) is None:
                    break
                blend = found
        while self._needless_draws(blend) > 0:
            found = self._corner(self._shares(blend.taken), self._drawing(blend)[: self._window])
            if found is None or self._needless_draws(found) >= self._needless_draws(blend):
                break
            blend = found
        return blend

    @property
    def _least_slacks(self) -> Floats:
        return np.minimum(self._optimum.least_slacks, self._mixture.figures[1:])

    def _flow(self, shares: Floats) -> Flow:
        return self._oracle.meter.flow(self._support.policy(shares), self._support.cells)

    def _blend(self, policies: list[Floats], flows: list[Flow], shares: Floats) -> _Blend:
        recurs = shares @ np.array([flow.recurring for flow in flows]) > 0
        taken = shares @ np.array([self._taken(*pair, recurs) for pair in zip(policies, flows, strict=True)])
        return _Blend(taken, recurs, shares @ np.array([flow.figures for flow in flows]))

    def _taken(self, shares: Floats, flow: Flow, recurs: Flags) -> Floats:
        return shares * np.where(recurs, flow.recurring, flow.passing)[self._support.owner]

    def _shares(self, taken: Floats) -> Floats:
        """Return the chance of each action. In a state that is never visited, follow the likeliest column."""
        visits = self._support.totals(taken)[self._support.owner]
        return np.divide(taken, visits, out=self._support.shares_of(0), where=visits > 0)

    def _needless_draws(self, blend: _Blend) -> int:
        """Count the blend's choices beyond one in each cell, and subtract one for each binding condition."""
        draws = np.count_nonzero(blend.taken) - np.count_nonzero(self._support.totals(blend.taken))
        return int(draws - (blend.figures[1:] - self._least_slacks <= self._oracle.tol * self._units[1:]).sum())

    def _drawing(self, blend: _Blend) -> Offsets:
        """Return the cells that draw.

        Recurrent cells come first, and then those that take their less likely choices most often.
        """
        support = self._support
        lesser = blend.taken.copy()
        lesser[support.largest(lesser)] = 0.0
        weight = support.totals(lesser)
        cells = np.flatnonzero(weight)
        return cells[np.lexsort((-weight[cells], ~blend.recurs[cells]))]

    def _rounded(self, blend: _Blend, cells: Offsets) -> Floats:
        """Return shares in which each of these cells takes a single entry.

        The rounding thresholds are a golden ratio apart, so they spread evenly and most rounding errors cancel.
        """
        owner, shares = self._support.owner, self._shares(blend.taken)
        thresholds = np.full(len(self._support.cells), np.nan)
        thresholds[cells] = (0.5 + GOLDEN * np.arange(len(cells))) % 1
        reached = np.cumsum(shares) - owner  # each cell's shares sum to 1
        picked = self._support.largest(1.0 * ((shares > 0) & (reached > thresholds[owner])))
        shares[~np.isnan(thresholds[owner])] = 0.0
        shares[picked[cells]] = 1.0
        return shares

    def _corner(self, shares: Floats, cells: Offsets) -> _Blend | None:
        """Return the best blend that differs from `shares` only in these cells, or None if it is not good enough.

        Each search direction moves a group of the cells halfway to one of their less likely choices. That keeps the
        chain's structure, so flows and figures are linear along the direction.
        """
        origin = self._blend_of(shares)
        if not np.isfinite(origin.figures).all():
            return None
        ends = [self._blend_of(self._halfway(shares, group)) for group in self._groups(origin.taken, cells)]
        found = self._best_combination(origin, ends) if ends else origin
        if found is None or not self._is_good(found.figures):
            return None
        return replace(found, taken=self._kept_where_unvisited(found.taken, shares))

    def _blend_of(self, shares: Floats) -> _Blend:
        return self._blend([shares], [self._flow(shares)], np.ones(1))

    def _best_combination(self, origin: _Blend, ends: list[_Blend]) -> _Blend | None:
        """Find the best combination of steps towards or away from `ends`.

        It must meet the conditions, and leave no flow negative.
        """
        more_taken = np.array([end.taken - origin.taken for end in ends])
        more_figures = np.array([end.figures - origin.figures for end in ends])
        visits = self._support.totals(origin.taken)[self._support.owner]
        drawn = np.flatnonzero((origin.taken > 0) & (origin.taken < visits))
        sizes = np.append(self._units[1:], visits[drawn])
        rows = np.hstack([more_figures[:, 1:], more_taken[:, drawn]]).T / sizes[:, None]
        limits = np.append(self._least_slacks - origin.figures[1:], -origin.taken[drawn]) / sizes
        if (found := maximum(more_figures[:, 0] / self._units[0], rows, limits, (-FAR, FAR))) is None:
            return None
        taken = origin.taken + found.point @ more_taken
        taken[taken <= NOTHING * visits] = 0.0
        return _Blend(taken, origin.recurs, origin.figures + found.point @ more_figures)

    def _kept_where_unvisited(self, taken: Floats, shares: Floats) -> Floats:
        """Give its likeliest choice back to each cell that looks unvisited because of rounding in the flows."""
        lost = self._support.largest(shares)[self._support.totals(taken) == 0]
        taken[lost] = np.finfo(float).tiny
        return taken

    def _groups(self, taken: Floats, cells: Offsets) -> list[Offsets]:
        """Group the less likely entries of these cells.

        If there are many cells, entries that come from the same column share a group, since they move together.
        """
        support = self._support
        is_lesser = (taken > 0) & np.isin(support.owner, cells)
        is_lesser[support.largest(taken)] = False
        lesser = np.flatnonzero(is_lesser)
        count = len(lesser) if len(cells) <= self._window else min(len(lesser), self._window)
        return np.array_split(lesser[np.argsort(support.origin[lesser], kind="stable")], count) if count else []

    def _halfway(self, shares: Floats, entries: Offsets) -> Floats:
        return self._shares(shares + np.bincount(entries, minlength=len(shares)))

    def _is_good(self, figures: Floats) -> bool:
        shortfall = np.append(self._optimum.bound - figures[0], self._least_slacks - figures[1:])
        return bool((shortfall <= SPENT * self._oracle.tol * self._units).all())


def _as_passing(flow: Flow, figures: Floats) -> Flow:
    """Treat a ray's recurring visits as passing ones, since a mixture goes round its loop a finite number of times."""
    return Flow(figures, flow.recurring, np.zeros(len(flow.recurring)))
