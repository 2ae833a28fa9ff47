"""Typed expressions with their names resolved. Equal terms are one object."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

from mdpspec.interop.prism.frontend.ast import Constant, Place, Type, Value
from mdpspec.support.dag import fold, post_order

Kind = Literal[
    "literal",  # `detail` is the value
    "variable",  # `detail` is the name in the spec
    "param",  # `detail` is the name in the spec; its operand, unless it is undefined, is its value
    "let",  # `detail` is the name in the spec, and its operand is its value
    "arithmetic",  # `detail` holds the operators between the operands, which are of one precedence
    "comparison",  # `detail` is the operator, as a spec writes it
    "call",  # `detail` is min, max, floor, ceil, or log for the natural logarithm
    "if",  # condition, value, condition, value, ..., otherwise
    "negate",
    "not",
    "and",
    "or",
    "tuple",
    "list",
    "map",  # key, value, key, value, ...; its type is that of the values
    "index",  # a map and a key
    "in",  # a key, and a map or list
]

_SHORT = 24  # A term with more nodes than this is given a name where it is used twice.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "%": operator.mod, "**": math.pow,
    "<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne, ">=": operator.ge, ">": operator.gt,
    "min": min, "max": max, "floor": math.floor, "ceil": math.ceil, "log": math.log,
    "negate": operator.neg, "not": operator.not_, "in": lambda key, keys: key in keys,
}  # fmt: skip


@dataclass(eq=False, slots=True)
class Term:
    kind: Kind
    type: Type
    operands: tuple[Term, ...]
    detail: Any
    serial: int
    size: int  # in nodes, as it is written
    varies: bool  # whether it depends on the state
    risky: bool  # whether it may fault in some states
    missing: Constant | None  # an undefined constant that it needs
    place: Place | None = None  # where a calculation first stands in the model, for its faults to point at


class Terms:
    """Makes the terms of one model."""

    def __init__(self) -> None:
        self._made: dict[Any, Term] = {}
        self._values: dict[Term, Value | None] = {}
        self.true, self.false = self.literal(True), self.literal(False)

    def make(self, kind: Kind, type: Type, operands: Iterable[Term] = (), detail: Any = None) -> Term:
        operands = tuple(operands)
        key = (kind, type, operands, detail)
        if (term := self._made.get(key)) is None:
            size, varies, risky, missing = 1, kind == "variable", False, None
            for part in operands:
                size += part.size
                varies, risky, missing = varies or part.varies, risky or part.risky, missing or part.missing
            risky = risky or (varies and _may_fault(kind, operands, detail))
            size = 1 if kind in ("let", "param") else size
            term = self._made[key] = Term(kind, type, operands, detail, len(self._made), size, varies, risky, missing)
        return term

    def literal(self, value: Value) -> Term:
        return self.make("literal", type_of(value), (), value)

    def named(self, name: str, term: Term) -> Term:
        return self.make("let", term.type, (term,), name)

    def brief(self, term: Term, name: Callable[[], str]) -> Term:
        """Return the term, or a `let` for it if it is too long to repeat."""
        return term if term.size <= _SHORT else self.named(name(), term)

    def every(self, terms: Iterable[Term]) -> Term:
        return self._logic("and", terms, self.true)

    def some(self, terms: Iterable[Term]) -> Term:
        return self._logic("or", terms, self.false)

    def _logic(self, kind: Kind, terms: Iterable[Term], neutral: Term) -> Term:
        parts = dict.fromkeys(part for term in terms for part in _spliced(kind, term) if part is not neutral)
        if self.negation(neutral) in parts:
            return self.negation(neutral)
        if len(parts) < 2:
            return next(iter(parts), neutral)
        # PRISM divides by zero without complaint, so its models may test a divisor after the division.
        return self.make(kind, "bool", sorted(parts, key=lambda part: part.risky))

    def negation(self, term: Term) -> Term:
        if term.kind == "literal":
            return self.false if term.detail else self.true
        return term.operands[0] if term.kind == "not" else self.make("not", "bool", (term,))

    def arithmetic(self, operators: Sequence[str], operands: Sequence[Term]) -> Term:
        if not operators:
            return operands[0]
        return self.make("arithmetic", "double" if "/" in operators else widest(operands), operands, tuple(operators))

    def comparison(self, relation: str, left: Term, right: Term) -> Term:
        return self.make("comparison", "bool", (left, right), relation)

    def conditional(self, *operands: Term) -> Term:
        return self.make("if", widest([*operands[1::2], operands[-1]]), operands)

    def sum(self, parts: Sequence[Term]) -> Term:
        if all(part.kind == "literal" for part in parts):
            return self.literal(sum(part.detail for part in parts))
        return self.arithmetic("+" * (len(parts) - 1), parts)

    def product(self, parts: Sequence[Term]) -> Term:
        factors = [part for part in parts if part.kind != "literal" or part.detail != 1] or parts[:1]
        return self.arithmetic("*" * (len(factors) - 1), factors)

    def together(self, parts: Sequence[Term]) -> Term:
        """Make a tuple of the parts, or return the part itself if there is only one."""
        return self.make("tuple", "int", parts) if len(parts) > 1 else parts[0]

    def map(self, entries: Mapping[Term, Term]) -> Term:
        return self.make("map", widest(list(entries.values())), chain.from_iterable(entries.items()))

    def real(self, term: Term) -> Term:
        if term.kind == "literal":
            return self.literal(float(term.detail))
        return term if term.type == "double" else self.arithmetic("*", (self.literal(1.0), term))

    def value(self, term: Term, state: Mapping[Term, Value] | None = None) -> Value | None:
        """Evaluate the term. Return `None` if it faults, or reads a variable or constant that has no value."""
        if term.kind == "literal":
            return term.detail
        values: dict[Term, Value | None] = self._values if state is None else dict(state)
        return fold(term, lambda each: each.operands, _evaluate, values)


def type_of(value: Value) -> Type:
    return "bool" if isinstance(value, bool) else "int" if isinstance(value, int) else "double"


def widest(terms: Sequence[Term]) -> Type:
    return "double" if any(term.type == "double" for term in terms) else terms[0].type


def unnamed(term: Term) -> Term:
    while term.kind == "let":
        term = term.operands[0]
    return term


def leaves(roots: Iterable[Term], kind: Kind) -> list[Term]:
    """List the variables or params that the terms read, directly or through lets and params."""
    return [term for term in post_order(roots, lambda each: each.operands) if term.kind == kind]


def _spliced(kind: Kind, term: Term) -> tuple[Term, ...]:
    # Splicing long runs at every level of a deep expression would take quadratic time.
    return term.operands if term.kind == kind and len(term.operands) <= _SHORT else (term,)


def _may_fault(kind: Kind, operands: Sequence[Term], detail: Any) -> bool:
    if kind == "arithmetic":
        divides = any(sign in "/%" and part.varies for sign, part in zip(detail, operands[1:], strict=True))
        return divides or "**" in detail
    return kind == "call" and detail == "log"


def _evaluate(term: Term, values: list[Any]) -> Any:
    match term.kind:
        case "literal":
            return term.detail
        case "variable" | "param" | "let":
            return values[0] if values else None
        case "tuple" | "list":
            return None if None in values else tuple(values)
        case "map" | "index":
            return None
        case "and" | "or":
            decisive = term.kind == "or"
            return decisive if decisive in values else None if None in values else not decisive
        case "if":
            arms = zip(values[::2], values[1::2], strict=False)
            return next((test and value for test, value in arms if test is not False), values[-1])
    try:
        return None if None in values else _calculate(term, values)
    except (ArithmeticError, ValueError):
        return None


def _calculate(term: Term, values: list[Any]) -> Value | None:
    if term.kind != "arithmetic":
        return _OPERATORS[term.detail or term.kind](*values)
    result = values[0]
    for sign, value in zip(term.detail, values[1:], strict=True):
        result = _OPERATORS[sign](result, value)
    if term.type == "int":
        return int(result) if abs(result) < 2**63 else None
    return result
