"""The opponent and nature of an imported model, with checks of what only the reachable states can show."""

from __future__ import annotations

from collections.abc import Iterator

from mdpspec.interop.prism.frontend.resolve import System
from mdpspec.interop.prism.frontend.typed_expressions import Term
from mdpspec.interop.prism.translate.expressions import Writer, new
from mdpspec.interop.prism.translate.objectives import Sides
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
    """As in PRISM, a state in which both sides can move is an error."""
    terms = system.scope.terms
    owned = [(move.commands[0].player in opponents, move.enabled) for move in moves.all if move.commands[0].player]
    theirs = terms.some(enabled for is_theirs, enabled in owned if is_theirs)
    groups = [[owned[place] for place in places] for places in moves.overlaps.components([each for _, each in owned])]
    ours = [enabled for group in groups if any(dict(group)) for is_theirs, enabled in group if not is_theirs]
    if not ours:
        return theirs
    return terms.every([theirs, terms.negation(never(system, "both_sides_can_move", terms.some(ours)))])


def _intervals_clash(system: System, moves: Moves) -> Term | None:
    """PRISM merges the commands that a chain has in a state, so that nature can shift chances from one to another.

    A spec draws from each by itself, so a state with two such commands is refused.
    """
    terms = system.scope.terms
    enabled = [
        terms.every([move.enabled, each.guard]) for move in moves.all for each in move.commands if each.has_intervals
    ]
    doubtful = [enabled[place] for places in moves.overlaps.components(enabled) if places[1:] for place in places]
    if not doubtful:
        return None
    several = terms.comparison(">", terms.arithmetic("+" * (len(doubtful) - 1), doubtful), terms.literal(1))
    return never(system, "two_commands_with_intervals_are_enabled", several)


def never(system: System, name: str, condition: Term) -> Term:
    """Return the condition as a lookup that faults where it holds, in a map whose name says what is wrong."""
    terms = system.scope.terms
    only_false = terms.named(system.scope.names.claim(f"error_if_{name}"), terms.map({terms.false: terms.false}))
    return terms.make("index", "bool", (only_false, condition))
