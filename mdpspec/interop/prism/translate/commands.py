"""Writes commands as the statements of a spec."""

from __future__ import annotations

from collections.abc import Sequence

from mdpspec.diagnostics import Span
from mdpspec.interop.prism.frontend.resolve import Command, Draw, Update
from mdpspec.interop.prism.frontend.typed_expressions import Term, Terms
from mdpspec.interop.prism.translate.expressions import Writer, call, new
from mdpspec.interop.prism.translate.synchronisation import Layer, Part
from mdpspec.syntax.ast import expressions as e
from mdpspec.syntax.ast.statements import Assign, Branch, Branching, Statement

Body = tuple[Statement, ...]


class Bodies:
    def __init__(self, terms: Terms, write: Writer) -> None:
        self._terms, self._write = terms, write
        self._primed: dict[Term, e.Name] = {}

    def part(self, part: Part, chosen: str | None) -> Body:
        """Write a module's part of an enabled move. If it has several layers, the local `chosen` picks one."""
        bodies = [self._layer(layer) for layer in part.layers]
        return self.numbered(chosen, bodies) if chosen else bodies[0]

    def enabled_layer(self, part: Part) -> Body:
        """Write a module's part of a move in which exactly one of its commands is enabled."""
        return self.one_of([(layer.enabled, self._layer(layer)) for layer in part.layers])

    def numbered(self, name: str, bodies: Sequence[Body]) -> Body:
        """Write a branch that runs the body whose number, counted from 1, is in the local `name`."""
        local = self._terms.make("variable", "int", (), name)
        tests = [self._terms.comparison("==", local, self._terms.literal(i + 1)) for i in range(len(bodies))]
        return self.one_of(list(zip(tests, bodies, strict=True)))

    def one_of(self, cases: Sequence[tuple[Term, Body]], one_holds: bool = True) -> Body:
        """Write a branch that runs the body of the case that holds. No two cases may hold together."""
        busy = [(test, body) for test, body in cases if body]
        needs_no_test = one_holds and len(busy) == len(cases)
        if not busy or (len(busy) == 1 and (needs_no_test or busy[0][0] is self._terms.true)):
            return busy[0][1] if busy else ()
        heads = [self._write(test) for test, _ in busy[: len(busy) - needs_no_test]] + [None] * needs_no_test
        branches = tuple(new(Branch, head=head, body=body) for head, (_, body) in zip(heads, busy, strict=True))
        return (new(Branching, kind="if", branches=branches),)

    def _layer(self, layer: Layer) -> Body:
        return self.one_of([(command.guard, self._command(command)) for command in layer.commands])

    def _command(self, command: Command) -> Body:
        span, updates = command.place.span(), command.updates
        if command.draw:
            return (*self._assignments(updates[0].assignments, span), self._table_draw(command, command.draw))
        is_sure = updates[0].probability.kind == "literal" and updates[0].probability.detail == 1
        if command.is_timed or (len(updates) == 1 and is_sure):
            return self._assignments(updates[0].assignments, span)
        shared = set(updates[0].assignments).intersection(*(update.assignments for update in updates))
        rest = [
            each._replace(assignments=tuple(pair for pair in each.assignments if pair not in shared))
            for each in updates
        ]
        certain = self._assignments([each for each in updates[0].assignments if each in shared], span)
        return (*certain, self._draw(rest, span) or self._chance(rest, span))

    def _table_draw(self, command: Command, draw: Draw) -> Assign:
        target = _together([self._target(variable) for variable in draw.variables])
        row = self._write(draw.distribution)
        value = call("weighted", row) if command.is_timed else row
        return new(Assign, kind="draw", target=target, value=value, span=command.place.span())

    def _assignments(self, assignments: Sequence[tuple[Term, Term]], span: Span) -> Body:
        return tuple(
            new(Assign, kind="set", target=self._target(variable), value=self._write(value), span=span)
            for variable, value in assignments
        )

    def _target(self, variable: Term) -> e.Name:
        if variable not in self._primed:
            self._primed[variable] = new(e.Name, name=variable.detail, primed=True)
        return self._primed[variable]

    def _draw(self, updates: Sequence[Update], span: Span) -> Assign | None:
        """Write `x' ~ {...}` or `(x', y', z') ~ {...}`, if every update sets the same variables to literals."""
        rows = [dict(update.assignments) for update in updates]
        variables = rows[0].keys()
        if len(variables) in (0, 2) or any(update.upper_end for update in updates):  # These read better as `chance`.
            return None
        if any(row.keys() != variables or any(value.kind != "literal" for value in row.values()) for row in rows):
            return None
        entries = tuple(
            (_together([self._write(row[variable]) for variable in variables]), self._write(update.probability))
            for row, update in zip(rows, updates, strict=True)
        )
        target = _together([self._target(variable) for variable in variables])
        return new(Assign, kind="draw", target=target, value=new(e.Map, entries=entries, span=span), span=span)

    def _chance(self, updates: Sequence[Update], span: Span) -> Branching:
        branches = tuple(
            new(Branch, head=self._probability(update), body=self._assignments(update.assignments, span), span=span)
            for update in updates
        )
        return new(Branching, kind="chance", branches=branches, span=span)

    def _probability(self, update: Update) -> e.Expression:
        low = self._write(update.probability)
        return new(e.Range, low=low, high=self._write(update.upper_end)) if update.upper_end else low


def _together(parts: Sequence[e.Expression]) -> e.Expression:
    return new(e.Items, kind="tuple", items=tuple(parts)) if parts[1:] else parts[0]
