"""Writes the `opponent` and `nature` of an imported game or interval model."""

from __future__ import annotations

from collections.abc import Iterator

from mdpspec.interop.prism.frontend.resolve import System
from mdpspec.interop.prism.frontend.typed_expressions import Term
from mdpspec.interop.prism.translate.expressions import Writer, new
from mdpspec.interop.prism.translate.objectives import Sides
from mdpspec.interop.prism.translate.state_checks import never
from mdpspec.interop.prism.translate.synchronisation import Moves
from mdpspec.syntax.ast import spec


def declarations_of(sides: Sides, system: System, moves: Moves, write: Writer) -> Iterator[spec.Declaration]:
    if sides.opponents:
        yield new(spec.Opponent, condition=write(_opponent_moves(sides.opponents, system, moves)))
    if sides.nature_helps:
        yield new(spec.Nature, aim="best")
    if system.is_chain and system.has_intervals and (clash := _intervals_clash(system, moves)):
        yield new(spec.Terminal, condition=write(clash))


def _opponent_moves(opponents: frozenset[str], system: System, moves: Moves) -> Term:
    """Return the condition under which the opponent moves. As in PRISM, both sides may not move in one state."""
    terms = system.scope.terms
    owned = [move for move in moves.all if move.commands[0].player]
    theirs = terms.some(move.enabled for move in owned if move.commands[0].player in opponents)
    groups = [[owned[place] for place in places] for places in moves.overlaps.components([m.enabled for m in owned])]
    contested = [group for group in groups if any(move.commands[0].player in opponents for move in group)]
    ours = [move for group in contested for move in group if move.commands[0].player not in opponents]
    if not ours:
        return theirs
    players = [" or ".join(f"`{each}`" for each in system.players if (each in opponents) == side) for side in (0, 1)]
    message = f"both {players[0]} and the opponent {players[1]} can move in one state"
    hint = "each state of an `smg` belongs to one player; add a test of whose turn it is to the guards"
    error = ours[0].commands[0].place.error("game", message, hint)
    clash = never(system, "both_sides_can_move", terms.some(move.enabled for move in ours), error)
    return terms.every([theirs, terms.negation(clash)])


def _intervals_clash(system: System, moves: Moves) -> Term | None:
    """PRISM merges the commands that a chain has in a state, so that nature can shift chances from one to another.

    A spec draws from each by itself, so a state with two such commands is refused.
    """
    terms = system.scope.terms
    uncertain = [(move, each) for move in moves.all for each in move.commands if each.has_intervals]
    enabled = [terms.every([move.enabled, command.guard]) for move, command in uncertain]
    doubtful = [place for places in moves.overlaps.components(enabled) if places[1:] for place in places]
    if not doubtful:
        return None
    count = terms.arithmetic("+" * (len(doubtful) - 1), [enabled[place] for place in doubtful])
    error = uncertain[doubtful[0]][1].place.unsupported(
        "a `dtmc` in which two commands with intervals are enabled in one state", "write them as one command"
    )
    return never(
        system, "two_commands_with_intervals_are_enabled", terms.comparison(">", count, terms.literal(1)), error
    )
