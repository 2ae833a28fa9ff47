"""Counts the iterations of nested loops before unrolling them, so that loops that are too large are refused at once."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence

from mdpspec.check.partial_eval.destructuring import bind
from mdpspec.check.partial_eval.integer_ranges import members_of, most_members
from mdpspec.check.partial_eval.loop_narrowing import may_narrow
from mdpspec.check.partial_eval.table_passes import is_long_table
from mdpspec.check.partial_eval.values import UNKNOWN, Entries, Faulting, Interval, Scope, Value
from mdpspec.check.unroll_budget import Budget
from mdpspec.syntax.ast.expressions import Comprehension, Expression, Loop
from mdpspec.syntax.ast.statements import For, Statement

_AGGREGATES = ("sum", "product", "min", "max", "all")  # These functions charge the budget once more for each entry.

Part = Expression | Statement


class LoopCosts:
    """Estimates the cost of unrolling a loop.

    The estimate never exceeds what the budget would be charged, so it refuses nothing that would have fitted.
    """

    def __init__(self, evaluate: Callable[[Expression, Scope], Value], states: Container[str], budget: Budget) -> None:
        self._evaluate = evaluate
        self._states = states
        self._budget = budget
        self._is_counting = False
        self._unknown_sources = 0

    def foresee(self, node: Comprehension | For, scope: Scope, reader: str = "") -> None:
        """Refuse a loop that is certain to exceed the budget. `reader` is the built-in function that takes the list."""
        if self._is_counting or self._budget.rounds > 1:
            return  # the outermost loop has counted it
        self._is_counting = True
        try:
            self._budget.foresee(self._cost(node, dict(scope), reader), node.span)
        finally:
            self._is_counting = False

    def _cost(self, node: Part, scope: Scope, reader: str = "") -> int:
        match node.kind:
            case "comprehension" if reader != "any":  # `any` may skip iterations.
                return self._loops(node.loops, [node.value], reader in _AGGREGATES, scope)
            case "for":
                return self._loops([node], node.body, len(node.body), scope)
            case "call":
                return sum(self._cost(argument, scope, node.function.text) for argument in node.arguments)
            case "arithmetic" | "comparison":
                reads_state = any(each.kind == "name" and each.name in self._states for each in node.operands)
                return reads_state + sum(self._cost(operand, scope) for operand in node.operands)
            case "set" | "draw" | "local":
                return self._cost(node.value, scope)
            case "payment":
                return self._cost(node.amount, scope)
        return 0

    def _loops(self, loops: Sequence[Loop | For], body: Sequence[Part], each_round: int, scope: Scope) -> int:
        if not loops:
            return each_round + sum(self._cost(part, scope) for part in body)
        loop = loops[0]
        rounds, members = self._rounds(self._evaluate(loop.source, scope))
        if isinstance(loop, Loop) and loop.conditions:
            return 0 if may_narrow(loop.conditions) else rounds

        def cost_of(member: Value) -> int:
            bind(loop.target, member, scope)
            return 1 + self._loops(loops[1:], body, each_round, scope)

        unknown = self._unknown_sources
        total = rounds * cost_of(UNKNOWN)
        if self._unknown_sources == unknown or not members or total > self._budget.left:
            return total
        total = 0  # An inner loop's length depends on this loop's variable, so count each iteration separately.
        for member in members:
            if (total := total + cost_of(member)) > self._budget.left:
                break
        return total

    def _rounds(self, source: Value) -> tuple[int, Sequence[Value]]:
        """Return the number of iterations over `source`, and its members if they are known.

        A range that is too long counts as 0, since it gets an error of its own.
        """
        self._unknown_sources += isinstance(source, Faulting)
        if is_long_table(source):
            return 0, ()  # A long table may be evaluated in one native pass, without unrolling.
        if isinstance(source, Entries) and not source.masks:
            return len(source.keys), source.keys.items
        if isinstance(source, Interval) and (rounds := most_members(source)) <= self._budget.limits.collection:
            return rounds, members_of(source) or ()
        return 0, ()
