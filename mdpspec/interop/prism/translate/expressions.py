"""Writes terms as the expressions of a spec, and declares only the params and lets that they need."""

from __future__ import annotations

from collections.abc import Container
from typing import Any, TypeVar

from mdpspec.diagnostics import Span, SpecError
from mdpspec.interop.prism.frontend.ast import Constant
from mdpspec.interop.prism.frontend.typed_expressions import Term
from mdpspec.interop.prism.names import Names
from mdpspec.support.dag import fold
from mdpspec.syntax.ast import expressions as e
from mdpspec.syntax.ast.spec import Let, Param

_DEEPEST = 20  # A deeper part becomes a let, since a spec may nest only 50 levels, including its blocks.

AnyNode = TypeVar("AnyNode", bound=e.Node)


def new(kind: type[AnyNode], /, **fields: Any) -> AnyNode:
    """Make a node without validation, which would build a validator for each class and copy the shared parts."""
    return kind.model_construct(**fields)


def word(text: str) -> e.Word:
    return new(e.Word, text=text)


def call(function: str, *arguments: e.Expression, span: Span | None = None) -> e.Call:
    return new(e.Call, function=word(function), arguments=arguments, span=span)


class Writer:
    """Writes terms as expressions. The params in `frozen` become lets, so that `--set` cannot change them."""

    def __init__(self, names: Names, frozen: Container[Term]) -> None:
        self._frozen = frozen
        self.params: list[Param] = []
        self.lets: list[Let] = []
        self._names = names
        self._undefined: list[Constant] = []
        self._written: dict[Term, tuple[e.Expression, int]] = {}  # with its depth

    def __call__(self, term: Term) -> e.Expression:
        return fold(term, lambda each: each.operands, self._write, self._written)[0]

    def require_defined(self) -> None:
        if self._undefined:
            in_order = sorted(self._undefined, key=lambda constant: constant.place.offset)
            raise SpecError(*(constant.undefined().diagnostics[0] for constant in in_order))

    def _write(self, term: Term, parts: list[tuple[e.Expression, int]]) -> tuple[e.Expression, int]:
        if term.kind == "literal":
            return new(e.Constant, value=term.detail), 2
        operands = tuple(part for part, _ in parts)
        if term.kind == "let" or (parts and term in self._frozen):
            return self._let(term.detail, operands[0]), 1
        if term.kind == "param" and term.missing and not parts:
            self._undefined.append(term.missing)
        elif term.kind == "param":
            self.params.append(new(Param, name=word(term.detail), value=operands[0]))
        if term.kind in ("param", "variable"):
            return new(e.Name, name=term.detail), 1
        expression, depth = _expression(term, operands), 1 + max((depth for _, depth in parts), default=1)
        return (expression, depth) if depth < _DEEPEST else (self._let(self._names.claim("part"), expression), 1)

    def _let(self, name: str, value: e.Expression) -> e.Name:
        self.lets.append(new(Let, name=word(name), value=value))
        return new(e.Name, name=name)


def _as_doubles(term: Term, operands: tuple[e.Expression, ...]) -> tuple[e.Expression, ...]:
    """PRISM compares and rounds doubles with no allowance for rounding errors, which a spec says by `double`."""
    pairs = zip(term.operands, operands, strict=True)
    return tuple(call("double", written) if part.type == "double" else written for part, written in pairs)


def _expression(term: Term, operands: tuple[e.Expression, ...]) -> e.Expression:
    span = term.place.span() if term.place else None
    match term.kind:
        case "arithmetic":
            return new(e.Arithmetic, operators=term.detail, operands=operands, span=span)
        case "comparison":
            return new(e.Comparison, operators=(term.detail,), operands=_as_doubles(term, operands))
        case "call" if term.detail in ("floor", "ceil"):
            return call(term.detail, *_as_doubles(term, operands), span=span)
        case "call":
            return call(term.detail, *operands, span=span)
        case "if":
            arms = tuple(zip(operands[::2], operands[1::2], strict=False))
            return new(e.Conditional, branches=arms, otherwise=operands[-1])
        case "and" | "or":
            return new(e.Logic, operator=term.kind, operands=operands)
        case "tuple" | "list":
            return new(e.Items, kind=term.kind, items=operands)
        case "map":
            return new(e.Map, entries=tuple(zip(operands[::2], operands[1::2], strict=True)))
        case "index":
            return new(e.Index, target=operands[0], indices=operands[1:])
        case "in":
            return new(e.Comparison, operators=("in",), operands=operands)
    return new(e.Unary, operator="not" if term.kind == "not" else "-", operand=operands[0])
