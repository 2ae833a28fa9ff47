"""Replaces subexpressions, in one expression or throughout a program."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar, assert_never, cast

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
from mdpspec.ir.traversal import holds_expressions, operands_of
from mdpspec.support.dag import fold

Part = TypeVar("Part")


def substitute(root: Expr, known: dict[Expr, Expr]) -> Expr:
    """Replace some parts of an expression. `known` holds the replacements, and also serves as the memo."""
    return fold(root, parts_of, with_parts, known)


def parts_of(expression: Expr) -> Sequence[Expr]:
    """Return an expression's operands, followed by the parts that only a fault's message shows."""
    return (*operands_of(expression), *(expression.shown if isinstance(expression, Require) else ()))


def with_parts(expression: Expr, new: Sequence[Expr]) -> Expr:
    if all(part is old for part, old in zip(new, parts_of(expression), strict=True)):
        return expression
    match expression:
        case Const() | Current() | Next() | Local():
            return expression
        case Apply():
            return replace(expression, operands=tuple(new))
        case Lookup():
            return replace(expression, place=new[0])
        case Find():
            return replace(expression, key=tuple(new))
        case Snap():
            return replace(expression, value=new[0])
        case Require():
            return replace(expression, condition=new[0], value=new[1], shown=tuple(new[2:]))
        case ReadLaw():
            return replace(expression, arguments=tuple(new[: len(expression.arguments)]), at=new[-1])
        case _:
            assert_never(expression)


def rewritten(part: Part, known: dict[Expr, Expr]) -> Part:
    """Substitute in every expression of a program, or of any part of one. What does not change is shared."""
    node: Any = part
    if isinstance(node, Scalar):
        return cast(Part, substitute(cast(Expr, node), known))
    if type(node) is tuple:
        items = tuple(rewritten(item, known) for item in node)
        return part if all(map(operator.is_, items, node)) else cast(Part, items)
    if isinstance(node, dict):
        return cast(Part, {name: rewritten(item, known) for name, item in node.items()})
    if not holds_expressions(node):
        return part
    changed = {name: new for name, old in vars(node).items() if (new := rewritten(old, known)) is not old}
    return replace(node, **changed) if changed else part
