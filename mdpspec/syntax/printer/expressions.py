"""Prints expressions, with only the parentheses that are needed to preserve their structure."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import assert_never

from mdpspec.syntax.ast import expressions as e
from mdpspec.syntax.printer.layout import Piece, Run, tight

Level = IntEnum("Level", "CONDITIONAL OR AND NOT COMPARISON RANGE SUM PRODUCT SIGNED POWER PRIMARY")

# A comprehension that is the only argument of one of these functions is printed without `[...]`.
_FOLDS = {"min", "max", "sum", "product", "any", "all", "argmin", "argmax", "tally"}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": r"\u{a}", "\r": r"\u{d}"})
_BRACKETS = {"tuple": "()", "list": "[]", "braces": "{}"}


def printed(node: e.Expression, loosest: int = Level.CONDITIONAL) -> Piece:
    """Print an expression, in parentheses if its precedence is lower than `loosest`."""
    # Most of a long table is constants, so this case is tried first.
    if type(node) is e.Constant and loosest <= Level.SIGNED:
        return _constant(node.value)
    piece = _bare(node)
    return piece if _level(node) >= loosest else tight("(", piece, ")")


def listed(brackets: Sequence[str], pieces: Iterable[Piece]) -> Piece:
    items = list(pieces)
    return tight(brackets[0], Run("fill", [*(tight(item, ",") for item in items[:-1]), *items[-1:]]), brackets[1])


def quoted(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def shows_in(node: e.Expression) -> bool:
    """Tell whether the printed expression may have an `in` outside all brackets, which a `param` would misread."""
    match node:
        case e.Comparison():
            return "in" in node.operators
        case e.Logic():
            return any(map(shows_in, node.operands))
        case e.Unary():
            return shows_in(node.operand)
        case e.Conditional():
            return shows_in(node.otherwise)
    return False


def _level(node: e.Expression) -> int:
    match node:
        case e.Name():
            return Level.PRIMARY
        case e.Constant():
            return Level.SIGNED if repr(node.value).startswith("-") else Level.PRIMARY
        case e.Arithmetic(operators=(first, *_)):
            return Level.POWER if first == "**" else Level.SUM if first in "+-" else Level.PRODUCT
        case e.Comparison():
            return Level.COMPARISON
        case e.Logic():
            return Level.OR if node.operator == "or" else Level.AND
        case e.Unary():
            return Level.NOT if node.operator == "not" else Level.SIGNED
        case e.Conditional():
            return Level.CONDITIONAL
        case e.Range():
            return Level.RANGE
    return Level.PRIMARY


def _bare(node: e.Expression) -> Piece:
    match node:
        case e.Name():
            return node.name + "'" * node.primed
        case e.Constant():
            return _constant(node.value)
        case e.Arithmetic(operators=("**",), operands=(base, exponent)):
            return tight(printed(base, Level.PRIMARY), " ** ", printed(exponent, Level.SIGNED))
        case e.Arithmetic() | e.Comparison():
            return _chain(node.operators, node.operands, _level(node))
        case e.Logic():
            return _chain([node.operator] * (len(node.operands) - 1), node.operands, _level(node))
        case e.Unary():
            return tight("not " if node.operator == "not" else node.operator, printed(node.operand, _level(node)))
        case e.Conditional():
            return _conditional(node)
        case e.Range():
            by = [" by ", printed(node.by, Level.SUM)] if node.by else []
            return tight(printed(node.low, Level.SUM), "..", printed(node.high, Level.SUM), *by)
        case e.Items():
            return listed(_BRACKETS[node.kind], map(printed, node.items))
        case e.Map():
            return listed("{}", (_pair(key, ": ", value) for key, value in node.entries))
        case e.Booleans():
            return "bool"
        case e.Comprehension():
            return listed("{}" if node.key else "[]", [_comprehension(node)])
        case e.Call(arguments=(e.Comprehension(key=None) as only,), changes=()) if node.function.text in _FOLDS:
            return tight(node.function.text, "(", _comprehension(only), ")")
        case e.Call():
            changes = [_pair(target, " = ", value) for target, value in node.changes]
            return tight(node.function.text, listed("()", [*map(printed, node.arguments), *changes]))
        case e.Index():
            return tight(printed(node.target, Level.PRIMARY), listed("[]", map(printed, node.indices)))
        case e.Column():
            return tight(printed(node.target, Level.PRIMARY), ".", node.name.text)
        case _:
            assert_never(node)


def _constant(value: object) -> str:
    return quoted(value) if isinstance(value, str) else repr(value).lower()


def _chain(operators: Sequence[str], operands: Sequence[e.Expression], level: int) -> Piece:
    first, *rest = (printed(operand, level + 1) for operand in operands)
    return Run(
        "fill", [first, *(tight(f"{operator} ", piece) for operator, piece in zip(operators, rest, strict=True))]
    )


def _pair(left: e.Expression, sign: str, right: e.Expression) -> Piece:
    return tight(printed(left, Level.OR), sign, printed(right))


def _conditional(node: e.Conditional) -> Piece:
    arms: list[Piece] = []
    for condition, value in node.branches:
        test = tight("else if " if arms else "if ", printed(condition, Level.OR))
        arms.append(Run("fill", [test, tight("then ", printed(value, Level.OR))]))
    return Run("stack", [*arms, tight("else ", printed(node.otherwise, Level.OR))])


def _comprehension(node: e.Comprehension) -> Piece:
    pieces = [_pair(node.key, ": ", node.value) if node.key else printed(node.value)]
    for loop in node.loops:
        pieces.append(tight("for ", printed(loop.target), " in ", printed(loop.source, Level.OR)))
        pieces += [tight("if ", printed(condition, Level.OR)) for condition in loop.conditions]
    return Run("fill", pieces)
