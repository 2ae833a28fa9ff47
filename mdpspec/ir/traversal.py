"""The parts of expressions and statements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import assert_never, cast

from mdpspec.ir.expressions import (
    Apply,
    Const,
    Current,
    Expr,
    Find,
    Local,
    Lookup,
    Next,
    ReadLaw,
    Require,
    Scalar,
    Snap,
)
from mdpspec.ir.program import Parameter, Program
from mdpspec.ir.statements import After, If, Race, Statement
from mdpspec.support.dag import post_order


def operands_of(expression: Expr) -> Sequence[Expr]:
    """What its value is computed from. That leaves out what only a fault's message shows."""
    match expression:
        case Apply():
            return expression.operands
        case Const() | Current() | Next() | Local():
            return ()
        case Lookup():
            return (expression.place,)
        case Find():
            return expression.key
        case Snap():
            return (expression.value,)
        case Require():
            return expression.condition, expression.value
        case ReadLaw():
            return expression.arguments if expression.reading == "mean" else (*expression.arguments, expression.at)
        case _:
            assert_never(expression)


def reachable(roots: Iterable[Expr], parts: Callable[[Expr], Iterable[Expr]] = operands_of) -> set[Expr]:
    """The expressions with all their parts, however deep."""
    return set(post_order(roots, parts))


def inputs_of(roots: Iterable[Expr]) -> set[Expr]:
    """The variables and locals that expressions read."""
    return {each for each in reachable(roots) if isinstance(each, Current | Next | Local)}


def statements_in(body: Iterable[Statement]) -> Iterator[Statement]:
    """Each statement, before those within it."""
    for statement in body:
        yield statement
        if isinstance(statement, If | Race):
            for _, branch in statement.branches:
                yield from statements_in(branch)
        if isinstance(statement, If):
            yield from statements_in(statement.otherwise)
        elif isinstance(statement, After):
            yield from statements_in(statement.body)


def holds_expressions(part: object) -> bool:
    """Tell whether it is a program, or one of the declarations, statements and laws that a program is made of."""
    return type(part).__module__ in (Program.__module__, If.__module__) and not isinstance(part, Parameter)


def expressions_in(part: object, holder: object = None, field: str = "") -> Iterator[tuple[object, str, Expr]]:
    """Yield each outermost expression of a program's part, after the object and the name of the field that hold it."""
    if isinstance(part, Scalar):
        yield holder, field, cast(Expr, part)
    elif type(part) is tuple or isinstance(part, dict):
        for item in part.values() if isinstance(part, dict) else part:
            yield from expressions_in(item, holder, field)
    elif holds_expressions(part):
        for name, item in vars(part).items():
            yield from expressions_in(item, part, name)
