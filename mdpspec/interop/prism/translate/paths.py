"""Rewrites a path formula as a condition to reach, over the model's variables and any monitors that it needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mdpspec.interop.prism.frontend.ast import TEMPORAL, Node
from mdpspec.interop.prism.frontend.resolve import System
from mdpspec.interop.prism.frontend.typed_expressions import Term
from mdpspec.interop.prism.translate.automaton import automaton_of
from mdpspec.interop.prism.translate.automaton_monitor import follow
from mdpspec.interop.prism.translate.bounds import Window, window_of
from mdpspec.interop.prism.translate.ltl import FormulaReader, temporal_nodes
from mdpspec.interop.prism.translate.monitors import Monitors
from mdpspec.interop.prism.translate.reward_bounds import count_reward


class Reach(NamedTuple):
    """A path meets `target` within the window, and does not meet `failed` before that."""

    target: Term
    failed: Term | None = None
    window: Window = Window()
    is_negated: bool = False  # The formula says that this does not happen.


def as_reach(system: System, path: Node, monitors: Monitors) -> Reach:
    """A single temporal operator is rewritten directly, so that the spec reads like it and its bounds stay params."""
    inner, is_negated = path, False
    while inner.operator == "!":
        inner, is_negated = inner.operands[0], not is_negated
    sides = inner.operands if inner.operator in TEMPORAL else [inner]
    if any(map(temporal_nodes, sides)) or (inner.operator == "X" and system.has_time):
        return by_automaton(system, path, monitors)
    terms = system.scope.terms
    hold, target = _as_until(system, inner.operator, sides)
    failures = [terms.negation(hold)]
    for bound in inner.bounds:
        if bound.structure and inner.operator != "X":
            is_within, is_beyond = count_reward(system, bound, inner.place, monitors)
            target = terms.every([target, is_within])
            failures.append(is_beyond)
    failed = terms.some(failures)
    is_negated ^= inner.operator in ("G", "W", "R")
    return Reach(target, None if failed is terms.false else failed, _window(system, inner), is_negated)


def by_automaton(system: System, path: Node, monitors: Monitors, must_be_co_safe: bool = False) -> Reach:
    """Follow the automaton of the formula if that is co-safe, or else the automaton of its negation."""
    reader = FormulaReader(system, path)
    holds, fails = reader.read()
    if must_be_co_safe and not holds.is_co_safe:
        hint = "a reward is summed until the formula is known to hold, which `G`, `W` and `R` without a bound never are"
        raise path.place.unsupported("expected rewards over an LTL formula that is not co-safe", hint)
    if not (holds.is_co_safe or fails.is_co_safe):
        hint = "the formula or its negation must be co-safe: with each `!` moved inwards, only `X`, `F` and `U` remain"
        raise path.place.unsupported("full LTL", hint)
    monitors.freeze(reader.step_bounds)
    formula = holds if holds.is_co_safe else fails
    accepts, rejects = follow(system.scope, automaton_of(formula, path.place), monitors, formula.has_next)
    return Reach(accepts, None if rejects is system.scope.terms.false else rejects, is_negated=formula is not holds)


def _as_until(system: System, operator: str, operands: Sequence[Node]) -> tuple[Term, Term]:
    """Return the two sides of the `U` that the operator stands for. `G`, `W` and `R` stand for a negated one."""
    terms, deny = system.scope.terms, system.scope.terms.negation
    sides = [system.scope.typed(each, "bool", "a condition on states") for each in operands]
    match operator:
        case "U":
            return sides[0], sides[1]
        case "G":
            return terms.true, deny(sides[0])
        case "W":
            return deny(sides[1]), terms.every(map(deny, sides))
        case "R":
            return deny(sides[0]), deny(sides[1])
    return terms.true, sides[0]


def _window(system: System, path: Node) -> Window:
    terms = system.scope.terms
    if path.operator not in TEMPORAL:
        return Window(None, terms.literal(0))
    if path.operator != "X":
        return window_of(system, path)
    if path.bounds:
        raise path.place.unsupported("`X` with a bound")
    return Window(terms.literal(1), terms.literal(1))
