"""Finds one side's best reply to the other's strategy, by solving an ordinary model with the usual solver."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpspec.solve import errors
from mdpspec.solve.certificate.covering import FULL, TIED, Offers, Worths, uncovered
from mdpspec.solve.certificate.rounding import backup_rounding, largest
from mdpspec.solve.games import nature as natures
from mdpspec.solve.games.arena import Arena, Side
from mdpspec.solve.graph.mec import choices_in_mecs
from mdpspec.solve.prepared import solve
from mdpspec.tensors.answer import Answer, Options
from mdpspec.tensors.csr import SparseRows, offsets_of
from mdpspec.tensors.game import Draws, Nature
from mdpspec.tensors.graph import Flags, Floats, Indices, Tensors
from mdpspec.tensors.mixing import mixed, mixed_amounts, stacked
from mdpspec.tensors.segments import count_flagged
from mdpspec.tensors.successors import spans

MOST_OFFERS = 40  # rounds of new distributions for nature
# After `PATIENT_OFFERS` rounds, the margin within which outcomes tie doubles in each round, so that the rounds end.
PATIENT_OFFERS, MARGIN = 10, 3.0


class Restriction(NamedTuple):
    """The choices that remain once some states are fixed to their weights, in the form that `mixed` takes."""

    first: Indices
    recipe: Indices
    mixtures: SparseRows

    @staticmethod
    def of(arena: Arena, side: Side, weights: Floats) -> Restriction:
        graph, is_free = arena.tensors.graph, arena.mover == side
        is_kept = arena.choices_of(is_free) | (weights > 0)
        counts = count_flagged(graph, np.pad(is_kept, (0, len(graph.row) - len(is_kept))))[: len(is_free)]
        mixes, kept = (counts > 1) & ~is_free, np.flatnonzero(is_kept).astype(np.int32)
        is_mixed = np.repeat(mixes, counts)
        first = offsets_of(np.where(mixes, 1, counts), np.int32)
        recipe = np.zeros(first[-1], np.int32)
        recipe[first[:-1][mixes]] = ~np.arange(mixes.sum())
        recipe[recipe >= 0] = kept[~is_mixed]
        return Restriction(
            first, recipe, SparseRows(offsets_of(counts[mixes]), kept[is_mixed], weights[kept[is_mixed]])
        )

    def choices(self, flags: Flags, count: int) -> Flags:
        """Flag the original choices that the flagged remaining choices use."""
        taken = np.zeros(count, np.bool_)
        taken[self.recipe[flags & (self.recipe >= 0)]] = True
        taken[self.mixtures.column[np.repeat(flags[self.recipe < 0], np.diff(self.mixtures.starts))]] = True
        return taken


def reply_without_nature(
    tensors: Tensors, restriction: Restriction, side: Side, options: Options, guess: Answer
) -> Answer:
    """Solve for one side, with nature's distributions fixed as in `tensors`. The policy is -1 where a state mixes."""
    answer = _solved(mixed(tensors, *restriction), side, options, guess)
    return replace(answer, policy=_original(restriction.recipe, answer.policy))


class ReplyWithNature:
    """The reply of the side that also controls nature. Each draw offers a few distributions, proved to be enough."""

    def __init__(self, arena: Arena, nature: Nature, restriction: Restriction, options: Options) -> None:
        self._arena, self._nature, self._restriction, self._options = arena, nature, restriction, options
        self._draws, self._direction = nature.draws, arena.direction(arena.nature_side)
        self._offers = natures.no_offers(nature.draws)

    def answer(self, guess: Answer) -> Answer:
        """Return values that nature cannot beat by more than their errors."""
        everything = np.ones(len(self._restriction.recipe), np.bool_)
        ranked = partial(natures.path_worths, self._nature, direction=self._direction)
        answer = self._covered(nodes := self._nodes_of(everything), ranked, guess)
        # If every corner is offered, as it is for two outcomes, the proof does not depend on ranking by the bias.
        is_ranked = self._draws.per_edge(nodes) & (self._draws.width > 0) & (self._offers.roles != TIED)
        return self._with_gain_proved(answer) if answer.bias is not None and is_ranked.any() else answer

    @property
    def is_exact(self) -> bool:
        """Whether every distribution that was offered fits the intervals."""
        draws, offers = self._draws, self._offers
        return not ((offers.roles == TIED) & (draws.per_edge(offers.left - draws.dust) > draws.width)).any()

    def _covered(self, nodes: Flags, ranked: Callable[[Answer], Worths], answer: Answer) -> Answer:
        """Alternately offer new distributions at the flagged nodes and solve, until the offers are proved enough."""
        draws, offers, worths, failed = self._draws, self._offers, ranked(answer), nodes
        natures.best_response(draws, worths.values)
        for made in range(MOST_OFFERS):
            natures.mend_offers(draws, offers, worths, failed, MARGIN * 2 ** max(0, made - PATIENT_OFFERS))
            answer = self._solved(answer)
            failed = uncovered(draws, offers, worths := ranked(answer)) & nodes
            if not failed.any():
                return answer
        state = int(draws.of_state.searchsorted(failed.argmax(), "right")) - 1
        raise errors.tolerance_missed(state, np.nan, np.inf, self._options.tol)

    def _with_gain_proved(self, answer: Answer) -> Answer:
        """Widen the errors of a gain, so that they hold for every distribution in the intervals.

        A bias has no proved bound that could justify the offers, but Odoni's bound in each MEC holds for any bias.
        Outside the MECs only the gains matter, so the offers there are ranked by gain.
        """
        nature, restriction, proof = self._nature, self._restriction, answer
        is_inside = choices_in_mecs(mixed(self._arena.tensors, *restriction))

        def by_gain(found: Answer) -> Worths:
            gains, doubts = natures.later_gains(nature, found)
            return natures.with_room(self._draws, self._direction * gains, doubts)

        if natures.has_one_gain(answer):  # Each state's gain is then a mean of almost equal numbers.
            spread = float(np.ptp(answer.values)) + largest(answer.errors)
        else:
            proof = self._covered(self._nodes_of(~is_inside), by_gain, answer)
            spread = 0.0
        assert proof.bias is not None
        worths = natures.with_room(
            self._draws, self._direction * natures.relative_values(nature, proof).values, np.zeros(0)
        )
        natures.best_response(self._draws, worths.values)
        backed_up = mixed_amounts(worths.values[self._draws.root], restriction.recipe, restriction.mixtures)
        excess = backed_up - np.repeat(self._direction * (proof.bias + proof.values), np.diff(restriction.first))
        longest = int(np.diff(self._draws.first).max()) + int(np.diff(self._arena.tensors.graph.first).max())
        rounding = backup_rounding(nature.paths) * (len(nature.outcomes) + 2) * longest
        beyond = excess[is_inside].max(initial=0.0) + rounding * (
            largest(nature.paths.reward) + 2 * largest(proof.bias)
        )
        doubt = np.abs(proof.values - answer.values) + proof.errors + spread + beyond
        return replace(answer, errors=np.where(self._arena.tensors.is_terminal, 0.0, np.maximum(answer.errors, doubt)))

    def _nodes_of(self, remaining: Flags) -> Flags:
        """Flag the nodes in the trees of the flagged choices, among those that the restriction leaves."""
        draws = self._draws
        flags = np.zeros(draws.paths + draws.nodes, np.bool_)
        flags[draws.root[self._restriction.choices(remaining, len(draws.root))]] = True
        for _ in range(len(self._nature.outcomes) - 1):
            flags[draws.child[draws.per_edge(flags[draws.paths :])]] = True
        return flags[draws.paths :]

    def _solved(self, guess: Answer) -> Answer:
        """Build and solve the model in which nature picks among its offers.

        Each offer at a choice's root node becomes a choice of its state. Every other node becomes an extra state.
        """
        draws, (first, recipe, mixtures) = self._draws, self._restriction
        items = np.where(recipe >= 0, draws.root[np.maximum(recipe, 0)], -1)
        is_drawn = items >= draws.paths
        is_extra = (is_offered := self._nodes_of(np.ones(len(recipe), np.bool_))).copy()
        is_extra[items[is_drawn] - draws.paths] = False
        columns = np.concatenate([np.arange(draws.paths), draws.paths + np.cumsum(is_extra) - 1], dtype=np.int32)
        offered, counts = _offered_rows(draws, self._offers, is_offered, columns)
        rows, repeats = offsets_of(counts), np.ones(len(recipe), np.int32)
        repeats[is_drawn] = counts[items[is_drawn] - draws.paths]
        of_states = np.repeat(np.where(recipe < 0, recipe - rows[-1], items), repeats)
        of_states[np.repeat(is_drawn, repeats)] = ~spans(rows[items[is_drawn] - draws.paths], repeats[is_drawn])
        of_extras = ~spans(rows[:-1][is_extra], counts[is_extra])
        tensors = mixed(
            self._nature.paths.without_ignored_rewards(),
            np.concatenate(
                [offsets_of(counts[is_extra])[:-1], len(of_extras) + offsets_of(repeats)[first]], dtype=np.int32
            ),
            np.concatenate([of_extras, of_states], dtype=np.int32),
            stacked(offered, mixtures._replace(column=columns[draws.root[mixtures.column]])),
        )
        found, own = _solved(tensors, self._arena.nature_side, self._options, guess), slice(int(is_extra.sum()), None)
        choices = np.concatenate([np.full(len(of_extras), -1), np.repeat(recipe, repeats)])
        bias, bias_errors = (None if each is None else each[own] for each in (found.bias, found.bias_errors))
        policy = _original(choices, found.policy[own])
        return replace(
            found, values=found.values[own], errors=found.errors[own], policy=policy, bias=bias, bias_errors=bias_errors
        )


def _offered_rows(draws: Draws, offers: Offers, nodes: Flags, columns: Indices) -> tuple[SparseRows, np.ndarray]:
    """Return the distributions that some nodes offer, over the `columns` of their children, and how many each has."""
    node_of_edge = draws.per_edge(np.arange(draws.nodes, dtype=np.int32))
    tied = np.flatnonzero((offers.roles == TIED) & nodes[node_of_edge])
    owners = node_of_edge[tied]
    lengths = np.diff(draws.first)[owners]
    starts, edges = offsets_of(lengths), spans(draws.first[owners], lengths)
    chances = (draws.low + draws.width * (offers.roles == FULL))[edges]
    left, width = offers.left[owners], draws.width[tied]
    chances[starts[:-1] + tied - draws.first[owners]] += np.where(
        np.abs(left - width) <= draws.dust[owners], width, left
    )
    return SparseRows(starts, columns[draws.child[edges]], chances), np.bincount(owners, minlength=draws.nodes)


def _solved(tensors: Tensors, side: Side, options: Options, guess: Answer) -> Answer:
    criterion = replace(tensors.criterion, maximize=tensors.criterion.sign * side > 0)
    start = guess.values if guess.bias is None else guess.bias
    with errors.without_extra_states(extra := tensors.states - len(start)):
        return solve(replace(tensors, criterion=criterion), options, guess=np.pad(start, (extra, 0)))


def _original(recipe: np.ndarray, policy: Indices) -> Indices:
    return np.maximum(np.append(recipe, -1)[policy], -1).astype(np.int32)
