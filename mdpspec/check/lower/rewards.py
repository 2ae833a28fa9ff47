"""Rewards, costs and measures."""

from __future__ import annotations

from typing import NamedTuple

from mdpspec.check.partial_eval.evaluator import Evaluator
from mdpspec.check.partial_eval.scalars import as_real, expression_of, settle
from mdpspec.check.partial_eval.values import Scope, Value
from mdpspec.diagnostics import Span
from mdpspec.ir.statements import Pay
from mdpspec.syntax.ast.statements import Payment

_SIGNS = {"reward": 1, "cost": -1, "measure": 0}


class RewardTerm(NamedTuple):
    """A payment before it is lowered to a `Pay`. Its parts are still values that the checker can compute with."""

    amount: Value
    sign: int
    name: str | None
    span: Span | None
    when: Value

    def lowered(self) -> Pay:
        condition = None if self.when is True else expression_of(self.when)
        return Pay(expression_of(self.amount, real=True), self.sign, self.name, self.span, condition)


def reward_term(node: Payment, evaluator: Evaluator, scope: Scope) -> RewardTerm | None:
    """Evaluate a payment, or return None if its condition is the constant false."""
    amount = as_real(settle(evaluator.typed(node.amount, scope, "real", f"a {node.noun}")))
    when = evaluator.condition(node.when, scope)
    name = node.name.text if node.name else None
    return None if when is False else RewardTerm(amount, _SIGNS[node.noun], name, node.span, when)


def lower_payment(node: Payment, evaluator: Evaluator) -> Pay | None:
    term = reward_term(node, evaluator, {})
    return term.lowered() if term else None
