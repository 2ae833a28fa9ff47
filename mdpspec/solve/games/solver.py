"""Solves a game by strategy iteration for one side, and proves it by each side's best reply to the other."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpspec.diagnostics import Diagnostic, MdpError, SpecError, ToleranceError, amending
from mdpspec.solve import errors
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.dispatch import within_tolerance
from mdpspec.solve.games.arena import THEM, US, Arena, Side, other
from mdpspec.solve.games.horizon import game_stages
from mdpspec.solve.games.replies import ReplyWithNature, Restriction, reply_without_nature
from mdpspec.solve.games.strategies import Ranking
from mdpspec.solve.games.value_iteration import guessed
from mdpspec.solve.graph.mec import choices_in_mecs
from mdpspec.solve.reductions.induced_chain import as_followed
from mdpspec.support import progress
from mdpspec.support.caching import cached_property
from mdpspec.tensors.answer import Answer, Options
from mdpspec.tensors.game import Game
from mdpspec.tensors.graph import Flags, Indices, Tensors

METHOD = "strategy-iteration"
MOST_ROUNDS = 200
# The shares of the tolerance that the replies are solved to, tried in turn. A choice that is wrong by less than their
# errors may be taken many times, and then the two replies' values do not agree.
SHARES = (1 / 4, 1e-3, 1e-6)
FINEST = 1e-13
# An improvement below this share of the tolerance is not worth another round, unless the proof then fails.
TELLING = 1e-3


class _Reply(NamedTuple):
    answer: Answer
    is_exact: bool  # whether its values can be earned, and are not only a bound


@np.errstate(all="ignore")
def solve_game(tensors: Tensors, game: Game, options: Options) -> Answer:
    """Find what we can guarantee, with both sides' choices and nature's distributions."""
    if tensors.criterion.horizon is not None:
        return next(game_stages(tensors, game, options, options.step))
    arena = Arena(tensors, game)
    _expect_fixed_supports(arena)
    solver, failures = _Solver(arena), []
    for share in SHARES:
        inner = replace(options, tol=max(share * options.tol, min(FINEST, options.tol / 4)), values_only=False)
        try:
            with amending(partial(_with_tolerance, inner.tol, options.tol)):
                answer = solver.solved(inner)
            return within_tolerance(tensors, answer, Tolerance.of(tensors, options.tol, options.least_size))
        except (ToleranceError, SpecError) as error:
            failures.append(error)
    raise solver.explained(failures[0])


def _with_tolerance(inner: float, asked: float, found: Diagnostic) -> Diagnostic:
    """Make an error quote the tolerance that the user asked for, and not the tighter one of a reply."""
    return replace(found, message=found.message.replace(f"tolerance {inner:g}", f"tolerance {asked:g}"))


def _expect_fixed_supports(arena: Arena) -> None:
    """Raise an error if nature can remove a transition in a model without a discount or a horizon.

    The proof for such a model depends on which transitions exist.
    """
    if arena.nature and arena.criterion.discount == 1 and not arena.game.has_clock:
        draws = arena.nature.draws
        if len(removable := np.flatnonzero((draws.low == 0) & (draws.width > 0))):
            item = draws.child[removable[0]]
            while item >= draws.paths:
                item = draws.child[draws.first[item - draws.paths]]
            choice = int(arena.nature.first_path.searchsorted(item, "right")) - 1
            raise errors.removable_transition(int(arena.nature.first.searchsorted(choice, "right")) - 1, choice)


class _Solver:
    """The `leader` improves its strategy step by step, and the other side replies to each."""

    def __init__(self, arena: Arena) -> None:
        self._arena, self._leader, self._solves = arena, US, 0
        self._leader = self._leading_side()
        is_plain = arena.nature is None and not self._has_choices(self._leader)
        self._latest = _blank(arena) if is_plain else guessed(arena)
        self._ranking = Ranking(arena, self._latest)
        self._strategy = self._ranking.progressing(self._leader, self._ranking.first_ties)[0]

    def solved(self, options: Options) -> Answer:
        arena, leader = self._arena, self._leader
        reply = self._improved_until_stable(options)
        answer, ranking = reply.answer, self._ranking
        preferred = np.where(arena.mover == leader, self._strategy, answer.policy)
        strategies = np.where(arena.mover == 0, -1, ranking.progressing(other(leader), preferred)[0])
        if self._has_choices(leader) or not reply.is_exact:
            answer = _between(answer, self._reply(leader, strategies, options).answer, options)
            ranking.rank_by(answer)  # The answer's errors have grown, so more choices may now tie.
        weights = arena.weights(strategies)
        return replace(
            as_followed(arena.tensors, weights, answer),
            best=ranking.ties | (weights > 0),
            method=METHOD,
            iterations=self._solves,
            chances=ranking.chances if arena.nature else None,
        )

    def explained(self, error: MdpError) -> MdpError:
        """Return a clearer error if some loop's rewards have the wrong sign, and otherwise `error` itself."""
        arena = self._arena
        if not arena.has_loops or arena.criterion.is_chance:
            return error
        gaining, losing = self._paying_loops
        wrong = (
            (losing if arena.criterion.missed > 0 else gaining)
            if arena.criterion.kind == "until"
            else losing & gaining.any()
        )
        if not wrong.any():
            return error
        choice = int(wrong.argmax())
        return errors.needs_memory(int(arena.tensors.graph.first.searchsorted(choice, "right")) - 1, choice)

    def _improved_until_stable(self, options: Options) -> _Reply:
        reply, rounds = self._reply(other(self._leader), self._strategy, options), 0
        while rounds < MOST_ROUNDS and self._improves_on(reply.answer, options):
            reply, rounds = self._reply(other(self._leader), self._strategy, options), rounds + 1
        return self._with_declared_order(reply, options) if rounds else reply

    def _improves_on(self, answer: Answer, options: Options) -> bool:
        """Rank the choices by the latest reply, let the leader take better ones, and tell whether there were any."""
        arena, leader, before = self._arena, self._leader, self._ranking.tensors
        self._latest, own = answer, arena.mover == leader
        self._ranking = ranking = Ranking(arena, answer, TELLING * options.tol)
        is_outdone = own & ~np.append(ranking.near_best, True)[self._strategy]
        better = np.where(is_outdone, ranking.first_ties, self._strategy)
        taken = np.where(own, self._strategy, answer.policy)
        if arena.has_states(leader) and not is_outdone.any():  # No Q-value shows that stalling for ever would pay.
            stalling = ranking.progressing(other(leader), taken)[1]
            better = np.where(stalling >= 0, stalling, better)
        has_changed, self._strategy = not np.array_equal(better, self._strategy), better
        return has_changed or (arena.has_nature(leader) and ranking.helps_nature(before, arena.weights(taken)))

    def _with_declared_order(self, reply: _Reply, options: Options) -> _Reply:
        """Take the first of the leader's tied choices, if that guarantees as much."""
        arena, leader, answer = self._arena, self._leader, reply.answer
        is_open = (arena.mover == leader) & np.isfinite(answer.values)
        declared = self._ranking.progressing(leader, np.where(is_open, self._ranking.first_ties, self._strategy))[0]
        if np.array_equal(declared[is_open], self._strategy[is_open]):
            return reply
        found = self._reply(other(leader), declared, options)
        if (
            arena.direction(leader) * (answer.values - found.answer.values) > answer.errors + found.answer.errors
        ).any():
            return reply
        self._strategy = declared
        return reply._replace(answer=_between(answer, found.answer, options))

    def _reply(self, side: Side, strategy: Indices, options: Options) -> _Reply:
        """Solve for one side, while the other follows the `strategy` and the latest ranking's distributions."""
        arena, self._solves = self._arena, self._solves + 1
        restriction = Restriction.of(arena, side, arena.weights(strategy))
        with progress.timed("finding %s best reply", "our" if side == US else "the other side's"):
            if arena.nature and arena.has_nature(side):
                with_nature = ReplyWithNature(arena, arena.nature, restriction, options)
                return _Reply(with_nature.answer(self._latest), with_nature.is_exact)
            return _Reply(reply_without_nature(self._ranking.tensors, restriction, side, options, self._latest), True)

    def _has_choices(self, side: Side) -> bool:
        return self._arena.has_states(side) or self._arena.has_nature(side)

    def _leading_side(self) -> Side:
        """Choose the side that improves its strategy step by step.

        Improving one choice at a time cannot escape an infinite loss, so the side that benefits from endless play
        leads.
        """
        arena, criterion = self._arena, self._arena.criterion
        if idle := [side for side in (THEM, US) if not self._has_choices(side)]:
            return idle[0]
        if not arena.has_loops or not (arena.has_states(US) and arena.has_states(THEM)):
            return arena.nature_side if arena.nature and not arena.has_states(arena.nature_side) else US
        if criterion.kind == "until":
            wants_more = criterion.missed > 0
        else:
            wants_more = criterion.kind == "probability" or (
                criterion.kind == "total" and not self._paying_loops[1].any()
            )
        return US if criterion.maximize == wants_more else THEM

    @cached_property
    def _paying_loops(self) -> tuple[Flags, Flags]:
        """Two sets of flags for the choices that can recur for ever: those with positive and with negative rewards."""
        tensors = self._arena.tensors
        recurs = choices_in_mecs(tensors) if tensors.reward.any() else np.zeros(tensors.choices, np.bool_)
        if nature := self._arena.nature:
            least, most = (
                each.reduceat(nature.paths.reward, nature.first_path[:-1]) for each in (np.minimum, np.maximum)
            )
            return recurs & (most > 0), recurs & (least < 0)
        return recurs & (tensors.reward > 0), recurs & (tensors.reward < 0)


def _blank(arena: Arena) -> Answer:
    zeros = np.zeros(arena.tensors.states)
    return Answer(zeros, zeros, np.zeros(0, np.int32), np.zeros(0, np.bool_), "", 0)


def _between(one: Answer, another: Answer, options: Options) -> Answer:
    """Return the first answer, with its errors widened to cover the other answer's bounds too."""
    gaps = np.abs(
        np.subtract(one.values, another.values, out=np.zeros(len(one.values)), where=one.values != another.values)
    )
    if not np.isfinite(gaps).all():
        raise errors.tolerance_missed(int(np.isfinite(gaps).argmin()), np.nan, np.inf, options.tol)
    return replace(one, errors=np.maximum(one.errors, gaps + another.errors))
