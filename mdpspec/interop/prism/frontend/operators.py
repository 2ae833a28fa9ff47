"""Defines the meaning of PRISM's operators and functions, and the types that they take."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mdpspec.interop.prism.frontend.ast import Node, Place, Type
from mdpspec.interop.prism.frontend.typed_expressions import Term, Terms, unnamed, widest

_RUNS = {"+": "+-", "-": "+-", "*": "*/", "/": "*/"}
_ARGUMENTS = {"min": None, "max": None, "floor": 1, "ceil": 1, "round": 1, "pow": 2, "mod": 2, "log": 2}
_WORDS = {"bool": "a Boolean", "int": "an integer", "double": "a number"}
_MIRRORED = {"<": ">", "<=": ">=", "==": "==", "!=": "!=", ">=": "<=", ">": "<"}


def require(wanted: Type, term: Term, what: str, place: Place) -> Term:
    if term.type == wanted or (wanted, term.type) == ("double", "int"):
        return term
    hint = (
        "`/` always gives a `double`; `floor` makes it an `int`" if (wanted, term.type) == ("int", "double") else None
    )
    raise place.error("type", f"{what} must be {_WORDS[wanted]}, but has the type `{term.type}`", hint)


def operands_of(node: Node) -> Sequence[Node]:
    """List the operands of `node`, flattening a run of like operators such as `a + b - c` or `a & (b & c)`."""
    if node.operator in _RUNS:
        links = _left_spine(node)
        return [links[0].operands[0], *(link.operands[1] for link in links)]
    found: list[Node] = []
    if node.operator == "?":
        while node.operator == "?":
            found += node.operands[:2]
            node = node.operands[2]
        return [*found, node]
    if node.operator not in ("&", "|"):
        return node.operands
    pending = [node]
    while pending:
        part = pending.pop()
        if part.operator == node.operator:
            pending += reversed(part.operands)
        else:
            found.append(part)
    return found


def _left_spine(node: Node) -> list[Node]:
    links = [node]
    while _RUNS.get(links[-1].operands[0].operator) == _RUNS[node.operator]:
        links.append(links[-1].operands[0])
    return links[::-1]


def literal(terms: Terms, node: Node) -> Term:
    if node.text in ("true", "false"):
        return terms.literal(node.text == "true")
    whole, size = node.text.isdigit(), float(node.text)
    if size >= (2**63 if whole else math.inf):
        raise node.place.error("number", "this number is too large")
    return terms.literal(int(node.text.lstrip("0") or 0) if whole else size)


def operation(terms: Terms, node: Node, operands: list[Term]) -> Term:
    """Make the term for `node`, given the terms for `operands_of(node)`."""
    sign = node.operator
    if sign == "?":
        return _conditional(terms, node.place, operands)
    logical = sign in ("!", "&", "|", "=>", "<=>") or (sign in ("=", "!=") and operands[0].type == "bool")
    for operand in operands:
        require("bool" if logical else "double", operand, f"an operand of `{sign.replace('negate', '-')}`", node.place)
    match sign:
        case "&":
            return terms.every(operands)
        case "|":
            return terms.some(operands)
        case "!":
            return terms.negation(operands[0])
        case "=>":
            return terms.some([terms.negation(operands[0]), operands[1]])
        case "negate" if operands[0].kind == "literal":
            return terms.literal(-operands[0].detail)
        case "negate":
            return terms.make("negate", operands[0].type, operands)
        case "^" | "%":
            return call(terms, "pow" if sign == "^" else "mod", operands, node.place)
        case "+" | "-" | "*" | "/":
            return terms.arithmetic([link.operator for link in _left_spine(node)], operands)
    return _comparison(terms, "==" if sign in ("=", "<=>") else sign, *operands)


def _conditional(terms: Terms, place: Place, operands: list[Term]) -> Term:
    for condition in operands[:-1:2]:
        require("bool", condition, "the condition of `?`", place)
    for value in operands[1::2]:
        require("bool" if operands[-1].type == "bool" else "double", value, "like the last, each value of `?`", place)
    return terms.conditional(*operands)


def _comparison(terms: Terms, relation: str, left: Term, right: Term) -> Term:
    """Compare as PRISM does: a division by 0 gives an infinity, and 0/0 gives NaN, which equals no number."""
    plain = terms.comparison(relation, left, right)
    if not plain.risky:
        return plain
    for side, facing in ((unnamed(left), relation), (unnamed(right), _MIRRORED[relation])):
        if side.kind == "arithmetic" and side.detail[-1] == "/" and side.operands[-1].varies:
            zero, dividend = terms.literal(0), terms.arithmetic(side.detail[:-1], side.operands[:-1])
            infinite = (
                terms.comparison(facing[0], dividend, zero) if facing[0] in "<>" else terms.literal(facing == "!=")
            )
            return terms.conditional(terms.comparison("!=", side.operands[-1], zero), plain, infinite)
    return plain


def call(terms: Terms, function: str, arguments: list[Term], place: Place) -> Term:
    if function not in _ARGUMENTS:
        raise place.error("unknown", f"there is no function `{function}`", f"PRISM has {', '.join(_ARGUMENTS)}")
    count = _ARGUMENTS[function]
    if count and len(arguments) != count:
        raise place.error("type", f"`{function}` takes {count} argument{'s' * (count != 1)}")
    for argument in arguments:
        require("int" if function == "mod" else "double", argument, f"an argument of `{function}`", place)
    match function:
        case "min" | "max" if len(arguments) == 1:
            return arguments[0]
        case "min" | "max":
            return terms.make("call", widest(arguments), arguments, function)
        case "floor" | "ceil":
            return terms.make("call", "int", arguments, function)
        case "round":
            return _rounded(terms, arguments[0])
        case "log":
            return terms.arithmetic("/", [terms.make("call", "double", [each], "log") for each in arguments])
        case "mod" if (divisor := terms.value(arguments[1])) is not None and divisor < 0:
            raise place.error("number", "the divisor of `mod` must be positive")
    return terms.arithmetic(["%" if function == "mod" else "**"], arguments)


def _rounded(terms: Terms, number: Term) -> Term:
    """PRISM takes halves up, and a spec's `round` away from zero. Adding a half first would round twice."""
    if number.type == "int":
        return number
    below = terms.make("call", "int", [number], "floor")
    goes_up = terms.comparison(">=", terms.arithmetic("-", [number, below]), terms.literal(0.5))
    return terms.arithmetic("+", [below, terms.conditional(goes_up, terms.literal(1), terms.literal(0))])
