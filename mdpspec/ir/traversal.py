"""Walks over the parts of expressions and statements."""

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
    """Return the operands that an expression's value is computed from.

    Parts that only a fault's message shows are left out.
    """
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
    """Collect the given expressions and all their subexpressions."""
    return set(post_order(roots, parts))


def inputs_of(roots: Iterable[Expr]) -> set[Expr]:
    """Collect the variables and locals that the given expressions read."""
    return {each for each in reachable(roots) if isinstance(each, Current | Next | Local)}


def statements_in(body: Iterable[Statement]) -> Iterator[Statement]:
    """Yield every statement of a body, each one before the statements nested in it."""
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
    """Tell whether `part` is a program, or one of the declarations, statements and laws that a program is made of."""
    return type(part).__module__ in (Program.__module__, If.__module__) and not isinstance(part, Parameter)


def expressions_in(part: object, holder: object = None, field: str = "") -> Iterator[tuple[object, str, Expr]]:
    """Yield `(holder, field name, expression)` for each outermost expression in a program, or in a part of one."""
    if isinstance(part, Scalar):
        yield holder, field, cast(Expr, part)
    elif type(part) is tuple or isinstance(part, dict):
        for item in part.values() if isinstance(part, dict) else part:
            yield from expressions_in(item, holder, field)
    elif holds_expressions(part):
        for name, item in vars(part).items():
            yield from expressions_in(item, part, name)
