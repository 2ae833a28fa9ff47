"""Finds the ends of ranges at which a condition stops a variable, as in `event arrive rate 3 when n < 30`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mdpspec.ir.expressions import Apply, Const, Current, Expr, Number
from mdpspec.ir.program import Program
from mdpspec.ir.statements import After, If, Let, Race, Set, Statement
from mdpspec.ir.traversal import operands_of, reachable, statements_in


class _Outcome(NamedTuple):
    value: Expr  # a value that a variable may be set to
    conditions: tuple[Expr, ...]  # every condition that decides whether it is set to that value


class GuardedCaps:
    def __init__(self, program: Program) -> None:
        self._outcomes: dict[int, list[_Outcome]] = defaultdict(list)
        self._kept: dict[Expr, list[Expr]] = defaultdict(list)
        for action in program.actions:
            domains = (part for argument in action.arguments for part in (argument.count, argument.keep))
            self._collect(action.body, (action.guard, *domains))
            for statement in statements_in(action.body):
                if isinstance(statement, Let):
                    self._kept[statement.local].append(statement.value)

    def stops(self, variable: int, end: Number) -> bool:
        """Check whether a test against `end` decides if the variable moves any further.

        A calendar has such a test too, but there the test also decides whether the variable starts again, so it is no
        cap.
        """
        outcomes = self._outcomes[variable]
        conditions = reachable({each for outcome in outcomes for each in outcome.conditions}, self._parts)
        tests = {each for each in conditions if self._tests(each, variable, end)}
        tested = [value for value, when in outcomes if tests and tests & reachable(when, self._parts)]
        moves = [value for value in tested if not _is_variable(value, variable) and not _is_number(value, end)]
        return bool(moves) and all(self._reads(value, variable) for value in moves)

    def _collect(self, body: Sequence[Statement], conditions: tuple[Expr, ...]) -> None:
        for statement in body:
            if isinstance(statement, Set):
                self._outcomes[statement.variable] += _alternatives(statement.value, conditions)
            elif isinstance(statement, After):
                self._collect(statement.body, (*conditions, statement.when))
            elif isinstance(statement, Race):
                for chance, branch in statement.branches:
                    self._collect(branch, (*conditions, chance))
            elif isinstance(statement, If):
                deciding = conditions
                for condition, branch in statement.branches:
                    deciding = (*deciding, condition)
                    self._collect(branch, deciding)
                self._collect(statement.otherwise, deciding)

    def _parts(self, expression: Expr) -> Sequence[Expr]:
        """Return the parts of an expression, looking through locals and leaving out divisors.

        An event's chance is divided by the total rate, which contains the conditions of all the other events too.
        """
        if isinstance(expression, Apply) and expression.operator == "div":
            return expression.operands[:1]
        return (*operands_of(expression), *self._kept.get(expression, ()))

    def _reads(self, expression: Expr, variable: int) -> bool:
        return any(_is_variable(part, variable) for part in reachable([expression], self._parts))

    def _tests(self, expression: Expr, variable: int, end: Number) -> bool:
        """Recognise a comparison with `end`, or the room that is left, as in `order(k in 0..40 - stock)`."""
        if not (isinstance(expression, Apply) and expression.operator in ("lt", "le", "eq", "ne", "sub")):
            return False
        has_end = any(_is_number(part, end) for part in reachable([expression], self._parts))
        return has_end and self._reads(expression, variable)


def _alternatives(value: Expr, conditions: tuple[Expr, ...]) -> Iterator[_Outcome]:
    if isinstance(value, Apply) and value.operator == "if":
        deciding = (*conditions, *value.operands[:-1:2])
        yield from (_Outcome(option, deciding) for option in (*value.operands[1::2], value.operands[-1]))
    else:
        yield _Outcome(value, conditions)


def _is_variable(expression: Expr, variable: int) -> bool:
    return isinstance(expression, Current) and expression.variable == variable


def _is_number(expression: Expr, number: Number) -> bool:
    return isinstance(expression, Const) and expression.value == number
