"""LTL formulas in negation normal form, in which `!` stands only inside conditions on states."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from mdpspec.interop.prism.frontend.ast import TEMPORAL, Node
from mdpspec.interop.prism.frontend.operators import operands_of
from mdpspec.interop.prism.frontend.resolve import System
from mdpspec.interop.prism.frontend.typed_expressions import Term
from mdpspec.interop.prism.translate.bounds import require_defined, window_of
from mdpspec.support.dag import fold, post_order

Kind = Literal["condition", "and", "or", "next", "until", "release"]


@dataclass(frozen=True, eq=False)
class Formula:
    """Equal formulas are one object."""

    kind: Kind
    operands: tuple[Formula, ...]
    condition: Term | None
    earliest: int  # `until` and `release` look at the steps from `earliest` to `latest`.
    latest: int | None
    is_co_safe: bool  # Every path that satisfies the formula shows so after finitely many steps.
    has_next: bool


class Polarities(NamedTuple):
    """A formula and its negation."""

    holds: Formula
    fails: Formula

    def negated(self) -> Polarities:
        return Polarities(self.fails, self.holds)


def temporal_nodes(path: Node) -> set[Node]:
    """Find the parts of a path formula that contain a temporal operator."""
    found: set[Node] = set()
    for node in post_order([path], lambda each: each.operands):
        if node.operator in TEMPORAL or not found.isdisjoint(node.operands):
            found.add(node)
    return found


class FormulaReader:
    """Reads one path formula."""

    def __init__(self, system: System, path: Node) -> None:
        self._system, self._terms, self._path = system, system.scope.terms, path
        self._temporal = temporal_nodes(path)
        self._made: dict[Any, Formula] = {}
        self.step_bounds: list[Term] = []  # Their present values are built into the formula.

    def read(self) -> Polarities:
        return fold(self._path, self._parts, self._combine, {})

    def _parts(self, node: Node) -> Sequence[Node]:
        if node not in self._temporal:
            return ()
        if node.operator not in (*TEMPORAL, "!", "&", "|", "=>", "<=>", "?"):
            name = node.text or node.operator.replace("negate", "-")
            raise node.place.error("type", f"`{name}` cannot take a path formula", "is a pair of brackets missing?")
        return operands_of(node) if node.operator in ("&", "|") else node.operands

    def _combine(self, node: Node, parts: list[Polarities]) -> Polarities:
        if node not in self._temporal:
            return self._condition(self._system.scope.typed(node, "bool", "a condition on states"))
        match node.operator:
            case "!":
                return parts[0].negated()
            case "&":
                return self._all(*parts)
            case "|":
                return self._any(*parts)
            case "=>":
                return self._any(parts[0].negated(), parts[1])
            case "<=>":
                return self._any(self._all(*parts), self._all(*(part.negated() for part in parts)))
            case "?":
                return self._any(self._all(parts[0], parts[1]), self._all(parts[0].negated(), parts[2]))
            case "X":
                if node.bounds:
                    raise node.place.unsupported("`X` with a bound")
                return Polarities(self._make("next", [parts[0].holds]), self._make("next", [parts[0].fails]))
            case "F":
                return self._until(node, self._condition(self._terms.true), parts[0])
            case "G":
                return self._until(node, self._condition(self._terms.true), parts[0].negated()).negated()
            case "U":
                return self._until(node, *parts)
            case "W":
                return self._until(node, parts[1].negated(), self._any(*parts).negated()).negated()
        return self._until(node, parts[0].negated(), parts[1].negated()).negated()  # Only `R` is left.

    def _condition(self, term: Term) -> Polarities:
        require_defined([term])
        return Polarities(*(self._make("condition", (), each) for each in (term, self._terms.negation(term))))

    def _all(self, *parts: Polarities) -> Polarities:
        holds, fails = zip(*parts, strict=True)
        return Polarities(self._make("and", holds), self._make("or", fails))

    def _any(self, *parts: Polarities) -> Polarities:
        return self._all(*(part.negated() for part in parts)).negated()

    def _until(self, node: Node, hold: Polarities, target: Polarities) -> Polarities:
        if any(bound.structure for bound in node.bounds):
            raise node.place.unsupported("reward bounds in an LTL formula")
        if node.bounds and self._system.has_time:
            raise node.place.unsupported("bounds on real time in an LTL formula")
        window = window_of(self._system, node)
        self.step_bounds += filter(None, window)
        earliest, latest = (int(self._terms.value(each) or 0) if each else None for each in window)
        holds, fails = zip(hold, target, strict=True)
        return Polarities(
            self._make("until", holds, None, earliest or 0, latest),
            self._make("release", fails, None, earliest or 0, latest),
        )

    def _make(
        self,
        kind: Kind,
        operands: Sequence[Formula],
        condition: Term | None = None,
        earliest: int = 0,
        latest: int | None = None,
    ) -> Formula:
        key = (kind, tuple(operands), condition, earliest, latest)
        if key not in self._made:
            is_co_safe = all(each.is_co_safe for each in operands) and (kind != "release" or latest is not None)
            has_next = kind == "next" or any(each.has_next for each in operands)
            self._made[key] = Formula(*key, is_co_safe, has_next)
        return self._made[key]
