"""Writes a model's moves as the actions of an MDP, as the steps of a chain, or as events in continuous time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

from mdpspec.interop.prism.frontend.resolve import System
from mdpspec.interop.prism.frontend.typed_expressions import Term
from mdpspec.interop.prism.translate.commands import Bodies, Body
from mdpspec.interop.prism.translate.expressions import Writer, call, new, word
from mdpspec.interop.prism.translate.monitors import MonitorUpdates
from mdpspec.interop.prism.translate.rewards import Payments
from mdpspec.interop.prism.translate.synchronisation import LARGE, Layer, Move, Moves, Part, size
from mdpspec.syntax.ast import expressions as e
from mdpspec.syntax.ast.spec import Action, Argument, Event, Rule
from mdpspec.syntax.ast.statements import Assign, Duration


class Dynamics:
    def __init__(
        self, system: System, moves: Moves, payments: Payments, updates: MonitorUpdates, write: Writer
    ) -> None:
        self._updates = updates
        self._system, self._moves, self._payments, self._write = system, moves, payments, write
        self._terms, self._names = system.scope.terms, system.scope.names
        self._bodies = Bodies(self._terms, write)
        self._local = cache(self._names.claim)  # Different blocks may use the same local name.

    def declarations(self) -> Sequence[Action | Rule | Event]:
        moves = [move for move in self._moves.all if move.enabled is not self._terms.false]
        if self._system.has_time:
            return self._in_time(moves)
        if not self._system.is_chain:
            return [*map(self._choice, moves), *self._deadlock()]
        found = self._moves.overlaps.components([move.enabled for move in moves])
        groups = [[moves[place] for place in places] for places in found]
        steps = [(self._terms.some(move.enabled for move in group), self._any_of(group)) for group in groups]
        if len(groups) < 2 or size(self._system.commands) <= LARGE:
            if (in_deadlock := self._updates.of_label(None)) and self._moves.deadlock() is not self._terms.false:
                return [new(Rule, body=self._bodies.one_of([*steps, (self._moves.deadlock(), in_deadlock)]))]
            return [new(Rule, body=self._bodies.one_of(steps, one_holds=False))]
        # A large chain gets one action in each state, so that building a state evaluates only that action's body.
        return [*(self._action(group[0], *step) for group, step in zip(groups, steps, strict=True)), *self._deadlock()]

    def by_label(self) -> list[tuple[str, Term, Body, Term]]:
        """In a `pomdp`, an action is a label, whichever commands carry it out.

        List each with where it is enabled, its body, and the number of ways to carry it out, which must not exceed 1.
        """
        terms, of_label = self._terms, defaultdict(list)
        for move in self._moves.all:
            of_label[move.label or "step"].append(move)
        found = []
        for label, moves in of_label.items():
            body = self._bodies.one_of([(move.enabled, self._unambiguous_body(move)) for move in moves])
            is_sure = len(self._moves.overlaps.layers([move.enabled for move in moves])) == 1 and not any(
                part.layers[1:] for move in moves for part in move.parts
            )
            ways = (
                terms.literal(1)
                if is_sure
                else terms.arithmetic("+" * (len(moves) - 1), [*map(self._combinations, moves)])
            )
            found.append((label, terms.some(move.enabled for move in moves), body, ways))
        return [*found, ("deadlock", self._moves.deadlock(), self._updates.of_label(None), terms.literal(1))]

    def _unambiguous_body(self, move: Move) -> Body:
        changes = (statement for part in move.parts for statement in self._bodies.enabled_layer(part))
        return (*changes, *self._updates.of_label(move.label), *self._payments.of_label(move.label))

    def _in_time(self, moves: Sequence[Move]) -> list[Action | Event]:
        """Time passes only where no move without a rate is enabled."""
        events = [self._event(move) for move in moves if move.is_timed]
        if self._updates.counts_self_loops:
            events.append(self._self_loop(moves))
        if not events:  # In a spec without events, every step would last 1.
            events = [new(Event, name=word(self._names.claim("never")), rate=self._write(self._terms.literal(0)))]
        instant = [move for move in moves if not move.is_timed]
        if not instant:
            return [*events]
        idle = self._terms.negation(self._terms.some(move.enabled for move in instant))
        wait = new(Action, name=word(self._names.claim("wait")), when=self._write(idle))
        return [*map(self._choice, instant), wait, *events]

    def _self_loop(self, moves: Sequence[Move]) -> Event:
        """PRISM gives a deadlock a self-loop of rate 1. That matters only to a formula with `X`, which counts moves."""
        terms, possible = self._terms, []
        for move in moves:
            factors = [terms.sum([self._rate(layer, False) for layer in part.layers]) for part in move.parts]
            has_rate = terms.comparison(">", terms.product(factors), terms.literal(0))
            possible.append(terms.every([move.enabled, has_rate]) if move.is_timed else move.enabled)
        when, rate = self._write(terms.negation(terms.some(possible))), self._write(terms.literal(1))
        name = word(self._names.claim("deadlock"))
        return new(Event, name=name, when=when, rate=rate, body=self._updates.of_label(None))

    def _event(self, move: Move) -> Event:
        """The rates of the modules multiply. Each module then picks among its commands by their rates."""
        terms, draws, factors = self._terms, [], []
        for part in move.parts:
            chosen = self._chosen(part)
            rates = [self._rate(layer, is_enabled=not chosen) for layer in part.layers]
            draws += [self._draw(chosen, rates)] if chosen else []
            factors.append(terms.sum(rates))
        rate = self._write(terms.product(factors))
        return new(Event, **self._heading(move, move.enabled), rate=rate, body=(*draws, *self._body(move)))

    def _rate(self, layer: Layer, is_enabled: bool) -> Term:
        rates = [command.updates[0].probability for command in layer.commands]
        if len(set(rates)) == 1:
            arms = [layer.enabled, rates[0]]
        else:
            arms = [term for command, rate in zip(layer.commands, rates, strict=True) for term in (command.guard, rate)]
        arms = [*arms[:-2], arms[-1]] if is_enabled else [*arms, self._terms.literal(0)]
        return self._terms.conditional(*arms) if len(arms) > 1 else arms[0]

    def _heading(self, move: Move, enabled: Term) -> dict[str, Any]:
        return {
            "name": word(self._names.claim(move.name)),
            "when": None if enabled is self._terms.true else self._write(enabled),
            "span": move.commands[0].place.span(),
        }

    def _action(self, move: Move, enabled: Term, body: Body, arguments: Sequence[Argument] = ()) -> Action:
        return new(Action, **self._heading(move, enabled), arguments=tuple(arguments), body=body)

    def _deadlock(self) -> list[Action]:
        if (stuck := self._moves.deadlock()) is self._terms.false:
            return []
        name = word(self._names.claim("deadlock"))
        return [new(Action, name=name, when=self._write(stuck), body=self._updates.of_label(None))]

    def _chosen(self, part: Part) -> str | None:
        return self._local(part.module) if len(part.layers) > 1 else None

    def _choice(self, move: Move) -> Action:
        arguments = [self._argument(name, part) for part in move.parts if (name := self._chosen(part))]
        at_once = [new(Duration, amount=self._write(self._terms.literal(0)))] if self._system.has_time else []
        return self._action(move, move.enabled, (*self._body(move), *at_once), arguments)

    def _body(self, move: Move) -> Body:
        changes = (statement for part in move.parts for statement in self._bodies.part(part, self._chosen(part)))
        return (*changes, *self._updates.of_label(move.label), *self._payments.of_label(move.label))

    def _argument(self, name: str, part: Part) -> Argument:
        """Write the argument that picks an enabled layer: `name in [i for i in 1..n if [first, ...][i - 1]]`."""
        terms, write = self._terms, self._write
        number, one = terms.make("variable", "int", (), self._local("i")), terms.literal(1)
        tests = new(e.Items, kind="list", items=tuple(write(layer.enabled) for layer in part.layers))
        test = new(e.Index, target=tests, indices=(write(terms.arithmetic("-", (number, one))),))
        numbers = new(e.Range, low=write(one), high=write(terms.literal(len(part.layers))))
        loop = new(e.Loop, target=write(number), source=numbers, conditions=(test,))
        return new(Argument, name=word(name), domain=new(e.Comprehension, value=write(number), loops=(loop,)))

    def _any_of(self, moves: Sequence[Move]) -> Body:
        """A chain takes each enabled combination of commands with the same probability."""
        bodies = [(*self._layer_draws(move), *self._body(move)) for move in moves]
        if len(moves) == 1:
            return bodies[0]
        name = self._local("move")
        return (self._draw(name, [self._combinations(move) for move in moves]), *self._bodies.numbered(name, bodies))

    def _layer_draws(self, move: Move) -> Body:
        open_parts = [(name, part) for part in move.parts if (name := self._chosen(part))]
        return tuple(self._draw(name, [layer.enabled for layer in part.layers]) for name, part in open_parts)

    def _combinations(self, move: Move) -> Term:
        """Count the move's enabled combinations of commands. A Boolean counts as 0 or 1."""
        terms = self._terms
        counts = [[layer.enabled for layer in part.layers] for part in move.parts if len(part.layers) > 1]
        sums = [terms.arithmetic("+" * (len(layers) - 1), layers) for layers in counts]
        return terms.arithmetic("*" * len(sums), [move.enabled, *sums])

    def _draw(self, name: str, weights: Sequence[Term]) -> Assign:
        numbers = (self._write(self._terms.literal(number + 1)) for number in range(len(weights)))
        table = new(e.Map, entries=tuple(zip(numbers, map(self._write, weights), strict=True)))
        return new(Assign, kind="draw", target=new(e.Name, name=name), value=call("weighted", table))
