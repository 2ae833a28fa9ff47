"""The constants of a property, and the window of steps or time that a bound such as `<=k` or `[a,b]` describes."""

from __future__ import annotations

from typing import NamedTuple

from mdpspec.interop.prism.frontend.ast import Bound, Node, Place, Type
from mdpspec.interop.prism.frontend.resolve import System
from mdpspec.interop.prism.frontend.scope import Scope
from mdpspec.interop.prism.frontend.typed_expressions import Term


class Window(NamedTuple):
    """The first and the last time at which an operator looks. `None` sets no limit."""

    earliest: Term | None = None
    latest: Term | None = None


def window_of(system: System, path: Node) -> Window:
    """Read the operator's bound on steps or time. A strict bound matters only where steps are counted."""
    bounds = [each for each in path.bounds if not each.structure]
    if not bounds:
        return Window()
    if len(bounds) > 1:
        raise path.place.unsupported("several bounds on the time of one operator", "write them as one, such as `[2,5]`")
    bound = bounds[0]
    if bound.counts_steps and system.has_time:
        raise path.place.unsupported("a bound on `steps` in continuous time")
    is_strict = bound.is_strict and not system.has_time
    earliest = _time_of(system, bound.low, "+" if is_strict else "") if bound.low else None
    latest = _time_of(system, bound.high, "-" if is_strict else "") if bound.high else None
    require_not_empty(system.scope, bound, path.place)
    return Window(None if earliest and earliest.kind == "literal" and earliest.detail == 0 else earliest, latest)


def _time_of(system: System, node: Node, shift: str) -> Term:
    """`shift` is the sign with which one step is added, or is empty."""
    scope, terms = system.scope, system.scope.terms
    if system.has_time:
        time = constant(scope, node, "double", "a time bound")
    else:
        time = constant(scope, node, "int", "a step bound")
    time = terms.arithmetic(shift, (time, terms.literal(1)))
    if (terms.value(time) or 0) < 0:
        raise node.place.error("property", "this bound allows fewer than 0 steps or units of time")
    return time


def require_not_empty(scope: Scope, bound: Bound, place: Place) -> None:
    if bound.low and bound.high:
        is_empty = scope.terms.comparison(">", scope.resolve(bound.low), scope.resolve(bound.high))
        if scope.terms.value(is_empty):
            raise place.error("property", "this interval is empty")


def constant(scope: Scope, node: Node, wanted: Type, what: str) -> Term:
    """Resolve an expression that must have a value which does not depend on the state."""
    term = scope.typed(node, wanted, what)
    require_defined([term])
    if term.varies or scope.terms.value(term) is None:
        raise node.place.error("property", f"{what} must be a constant")
    return term


def require_defined(terms: list[Term]) -> None:
    for term in terms:
        if term.missing:
            raise term.missing.undefined()
