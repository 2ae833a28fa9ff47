"""Checks that no variable is compared with a symbol that is outside its domain."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from mdpspec.check.diagnose import static_errors
from mdpspec.check.lower.state_variables import Declared, Layout
from mdpspec.check.partial_eval.values import Symbol
from mdpspec.syntax.ast import expressions as syntax


def check_domains(
    operator: str, one: Any, other: Any, layout: Layout, symbol_of: Callable[[Any], Symbol | None]
) -> None:
    for pair in _compared(operator, one, other):
        for variable, node in (pair, pair[::-1]):
            state = _variable_of_symbols(variable, layout)
            if state and (symbol := symbol_of(node)) is not None and symbol.code not in state.domain:
                raise static_errors.outside_domain(state.name, symbol, state.members, node.span)


def _variable_of_symbols(node: Any, layout: Layout) -> Declared | None:
    indices = 0
    while node.kind == "index":
        node, indices = node.target, indices + len(node.indices)
    state = layout.states.get(node.name) if node.kind == "name" else None
    # With more indices than the array has, the expression is a character of the symbol.
    return state if state and state.kind == "symbol" and indices == len(state.axes) else None


def _compared(operator: str, one: Any, other: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the pairs of expressions that a comparison tests for equality."""
    if operator in ("in", "not in"):
        for item in other.items if isinstance(other, syntax.Items) else ():
            yield from _compared("==", one, item)
    elif one.kind == other.kind == "tuple":
        for pair in zip(one.items, other.items, strict=False):
            yield from _compared(operator, *pair)
    else:
        yield one, other
