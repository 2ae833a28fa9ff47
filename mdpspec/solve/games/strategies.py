"""Ranks the choices under some values, and picks each side's strategy among the best."""

from __future__ import annotations

import numpy as np

from mdpspec.solve.games.arena import Arena, Side, other
from mdpspec.solve.games.nature import best_response, path_worths
from mdpspec.solve.q_values import action_values
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Flags, Floats, Indices, Tensors
from mdpspec.tensors.segments import first_flagged, flags_of, greatest, per_choice


class Ranking:
    """The choices ranked under an answer. A strategy has an entry for every state, but only its side's are used."""

    def __init__(self, arena: Arena, answer: Answer, share: float = 0.0) -> None:
        self._arena, self._answer = arena, answer
        self.tensors, self.chances = arena.tensors, np.zeros(0)  # with nature's best distributions
        if nature := arena.nature:
            worths = path_worths(nature, answer, arena.direction(arena.nature_side))
            self.chances = best_response(nature.draws, worths.values).chances
            self.tensors = nature.fixed(self.chances).without_ignored_rewards()
        self.rank_by(answer, share)

    def rank_by(self, answer: Answer, share: float = 0.0) -> None:
        """Set `ties` and `near_best` from an answer.

        The `ties` are the choices that a fixed policy takes, or that are within the errors of their mover's best. A
        choice is `near_best` if it misses being a tie by at most `share` of its Q-value's size.
        """
        arena, graph = self._arena, self.tensors.graph
        merits, errors = action_values(self.tensors, answer)
        merits *= per_choice(graph, (arena.criterion.sign * arena.mover).astype(np.int8))
        merits[np.isnan(merits)] = -np.inf
        to_beat = per_choice(graph, greatest(graph, merits - errors, self.tensors.states))
        merits += errors
        self.ties: Flags = merits >= to_beat
        self.near_best: Flags = self.ties | (merits + share * np.abs(merits) >= to_beat)
        if len(arena.fixed_weights):
            self.ties = np.where(arena.choices_of(arena.mover == 0), arena.fixed_weights > 0, self.ties)

    @property
    def first_ties(self) -> Indices:
        return first_flagged(self.tensors.graph, self.ties, self.tensors.states)

    def progressing(self, side: Side, preferred: Indices) -> tuple[Indices, Indices]:
        """Return the side's `preferred` choices, replaced by other ties only where they would let the play stall.

        Also return the other side's stalling choice in each state from which it can force a stall, and -1 elsewhere.
        """
        arena, states = self._arena, self.tensors.states
        nowhere = np.full(states, -1, np.int32)
        if not arena.has_loops or not (must_leave := self._would_rather_stop(side)).any():
            return preferred, nowhere
        analysis, own = self._arena.analysis, arena.mover == side
        rivals, done = (
            self.tensors.on_nodes(arena.mover == other(side)),
            self.tensors.on_nodes(~must_leave) | analysis.ends,
        )
        kept = np.where(arena.choices_of(own), flags_of(preferred, self.tensors.choices), self.ties)
        done = analysis.can_force(done, self._with_draw_nodes(kept), rivals).nodes
        if done[:states].all():
            return preferred, nowhere
        forced = analysis.can_force(done, self._with_draw_nodes(self.ties | kept), rivals)
        via = forced.via[:states]
        stalling = first_flagged(self.tensors.graph, self.ties & ~forced.hit[: self.tensors.choices], states)
        return np.where(own & (via >= 0), via, preferred), np.where((rivals & ~forced.nodes)[:states], stalling, -1)

    def helps_nature(self, before: Tensors, weights: Floats) -> bool:
        """Tell whether nature's new distributions clearly beat those of `before`, at some choice that is taken."""
        (new, new_errors), (old, old_errors) = (action_values(each, self._answer) for each in (self.tensors, before))
        gains = self._arena.direction(self._arena.nature_side) * (new - old)
        return bool(((weights > 0) & (gains > new_errors + old_errors)).any())

    def _would_rather_stop(self, side: Side) -> Flags:
        values, errors = self._answer.values, self._answer.errors
        return np.isfinite(values) & (self._arena.direction(side) * (values - self._arena.loop_value) > errors)

    def _with_draw_nodes(self, choices: Flags) -> Flags:
        return np.pad(choices, (0, self._arena.analysis.choices - len(choices)), constant_values=True)
