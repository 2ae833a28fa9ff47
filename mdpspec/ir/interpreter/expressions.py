"""Evaluates a single expression."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import assert_never

from mdpspec.diagnostics import MdpError, Span
from mdpspec.ir import distributions
from mdpspec.ir.expressions import (
    Apply,
    Const,
    Current,
    Expr,
    Find,
    Local,
    Lookup,
    Next,
    Number,
    ReadLaw,
    Require,
    Snap,
)
from mdpspec.ir.operators import Fault, apply
from mdpspec.limits import Limits

# A generator that evaluates one expression. It yields each operand that it needs and is sent that operand's value, so a
# deep graph does not need a deep Python stack.
Evaluating = Generator[Expr, Number, Number]

_INPUTS = (Const, Current, Local, Next)


class Scope:
    """Evaluates expressions in one state. A shared subexpression is evaluated only once."""

    def __init__(
        self,
        state: Sequence[Number],
        given: Mapping[Local, Number],
        primed: Callable[[int], Number] | None = None,
        most_outcomes: int = Limits.outcomes,
    ) -> None:
        self._state = state
        self._given = given
        self._primed = primed or state.__getitem__
        self._most_outcomes = most_outcomes
        self._known: dict[Expr, Number] = {}

    def value(self, expression: Expr) -> Number:
        waiting: list[tuple[Expr, Evaluating]] = []
        needed = expression
        while True:
            value = self._at_hand(needed)
            if value is None:
                waiting.append((needed, self._evaluate(needed)))
            while waiting:
                try:
                    needed = waiting[-1][1].send(value)  # type: ignore[arg-type]  # None starts a generator
                    break
                except StopIteration as finished:
                    value = self._known[waiting.pop()[0]] = finished.value
            else:
                assert value is not None
                return value

    def integer(self, expression: Expr) -> int:
        return int(self.value(expression))

    def _at_hand(self, expression: Expr) -> Number | None:
        return self._input(expression) if isinstance(expression, _INPUTS) else self._known.get(expression)

    def _input(self, expression: Const | Current | Local | Next) -> Number:
        if isinstance(expression, Const):
            return expression.value
        if isinstance(expression, Current):
            return self._state[expression.variable]
        return self._given[expression] if isinstance(expression, Local) else self._primed(expression.variable)

    def _evaluate(self, expression: Expr) -> Evaluating:
        match expression:
            case Apply():
                return (yield from _operate(expression))
            case Lookup():
                return expression.column[int((yield expression.place))].item()
            case Find():
                key = yield from _each(expression.key)
                return expression.places.get(tuple(map(int, key)), -1)
            case Snap():
                point = expression.grid.snap((yield expression.value))
                return -1 if point is None else bisect_left(expression.grid.points, point)
            case Require():
                if not (yield expression.condition):
                    raise Fault(expression.complain(*(yield from _each(expression.shown))))
                return (yield expression.value)
            case ReadLaw():
                arguments = yield from _each(expression.arguments)
                at = 0.0 if expression.reading == "mean" else (yield expression.at)
                with placed_at(expression.span):
                    return distributions.read(expression.reading, expression.law, arguments, at, self._most_outcomes)
            case Const() | Current() | Local() | Next():
                return self._input(expression)
            case _:
                assert_never(expression)


def _each(expressions: Sequence[Expr]) -> Generator[Expr, Number, tuple[Number, ...]]:
    values = []
    for expression in expressions:
        values.append((yield expression))
    return tuple(values)


def _operate(expression: Apply) -> Evaluating:
    operands = expression.operands
    match expression.operator:
        case "and" | "or":
            decisive = int(expression.operator == "or")
            for operand in operands:
                if (yield operand) == decisive:
                    return decisive
            return 1 - decisive
        case "if":
            for place in range(0, len(operands) - 1, 2):
                if (yield operands[place]):
                    return (yield operands[place + 1])
            return (yield operands[-1])
        case "pick":
            return (yield operands[1 + int((yield operands[0]))])
    return apply(expression.operator, expression.real, (yield from _each(operands)), expression.span)


@contextmanager
def placed_at(span: Span | None) -> Iterator[None]:
    """Attach `span` to any error that is raised inside the block and has no span yet."""
    try:
        yield
    except MdpError as error:
        raise type(error)(*(replace(each, span=each.span or span) for each in error.diagnostics)) from None


def value_of(expression: Expr, state: Sequence[Number] = (), given: Mapping[Local, Number] | None = None) -> Number:
    """Evaluate an expression in a state. Primed and unprimed variables both read `state`."""
    return Scope(state, given or {}).value(expression)
