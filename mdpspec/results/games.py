"""Helpers for models with an opponent or intervals, such as fixing one side's policy."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mdpspec.results.result import Result
from mdpspec.results.stored_model import StoredModel
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.game import PLAYERS
from mdpspec.tensors.graph import Offsets


def with_game(model: StoredModel, **changes: Any) -> StoredModel:
    """Return the model with some fields of its `Game` changed."""
    assert model.compiled.game
    return replace(model, compiled=replace(model.compiled, game=replace(model.compiled.game, **changes)))


def opponents_view(model: StoredModel) -> StoredModel:
    """Return the model with the two sides swapped, so that the opponent's policy can be read as if it were ours."""
    if not (model.has_opponent and model.compiled.game):
        raise wrong_call("no-opponent", "the spec has no opponent", "declare one with `opponent when CONDITION`")
    return replace(model, compiled=replace(model.compiled, game=model.compiled.game.swapped))


def as_played(model: StoredModel, answer: Answer) -> StoredModel:
    """Return the model with the distributions that nature picks in `answer`, if it picks any."""
    return model if answer.chances is None else replace(model, compiled=model.compiled.with_chances(answer.chances))


def player_of(result: Result, ids: Offsets) -> str | None:
    """Return the name of the player who moves in the one state of `ids`, or None if that state has no action."""
    if result.actions(ids)[0] < 0:
        return None
    moves = result.opponent_moves(ids)
    return PLAYERS[moves is not None and bool(moves[0])]
