"""Lowers expressions over the totals of named terms: `report`, and the conditions of `subject to`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from mdpspec.check.diagnose import figure_errors
from mdpspec.check.partial_eval.evaluator import Evaluator
from mdpspec.check.partial_eval.scalars import expression_of
from mdpspec.check.partial_eval.values import Residual
from mdpspec.diagnostics import Span
from mdpspec.ir.expressions import Apply, Const, Expr, Local
from mdpspec.ir.interpreter.expressions import value_of
from mdpspec.ir.interval_analysis import ANY_REAL
from mdpspec.ir.program import Condition, Report
from mdpspec.ir.traversal import inputs_of, operands_of
from mdpspec.support.dag import fold
from mdpspec.syntax.ast import spec as declarations
from mdpspec.syntax.ast.expressions import Comparison, Expression
from mdpspec.syntax.printer import expression_text


class _Linear(NamedTuple):
    coefficients: dict[str, float]
    constant: float


class Figures:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        names = evaluator.context.names
        self._totals = {name: Local(True, *ANY_REAL, name) for name in names.terms}
        self._counts = {name: Local(True, *ANY_REAL, name) for name in names.counted_events}

    def report(self, node: declarations.Report) -> Report:
        totals = self._totals | self._counts
        value = self._figure(node.value, "a report", totals)
        read = inputs_of([value])
        return Report(value, {name: total for name, total in totals.items() if total in read}, node.span)

    def conditions(self, node: Expression) -> Iterator[Condition]:
        """Lower a comparison to linear conditions. A chain such as `1 <= stock <= 2` gives two conditions."""
        if node.kind != "comparison" or not {"<=", ">="}.issuperset(node.operators):
            raise figure_errors.not_a_bound(node.operators if node.kind == "comparison" else (), node.span)
        earlier = len(self._evaluator.context.mistakes)
        sides = [self._figure(side, "each side of a condition", self._totals) for side in node.operands]
        if len(self._evaluator.context.mistakes) > earlier or self._evaluator.context.names.mistakes:
            return
        pairs = pairwise(zip(node.operands, sides, strict=True))
        for operator, ((left, lower), (right, upper)) in zip(node.operators, pairs, strict=True):
            sign = -1.0 if operator == ">=" else 1.0
            excess = _sum([_linear(lower, left.span), _linear(upper, right.span)], [sign, -sign])
            if not excess.coefficients:
                raise figure_errors.no_term(list(self._totals), node.span)
            if not all(map(math.isfinite, (excess.constant, *excess.coefficients.values()))):
                raise figure_errors.not_finite(node.span)
            text = expression_text(Comparison(operators=(operator,), operands=(left, right)))
            yield Condition(text, excess.coefficients, 0.0 - excess.constant, operator == ">=", node.span)

    def _figure(self, node: Expression, role: str, totals: Mapping[str, Local]) -> Expr:
        scope = {name: Residual("real", total) for name, total in totals.items()}
        value = expression_of(self._evaluator.typed(node, dict(scope), "real", role), real=True)
        if not inputs_of([value]).issubset(totals.values()):
            raise figure_errors.reads_state(role, node.span)
        return value


def _linear(root: Expr, span: Span | None) -> _Linear:
    if not inputs_of([root]):
        return _Linear({}, value_of(root))  # `value_of` raises any fault in the constant.

    def combine(expression: Expr, parts: list[_Linear]) -> _Linear:
        if isinstance(expression, Local):
            return _Linear({expression.name: 1.0}, 0.0)
        if isinstance(expression, Const) or not any(part.coefficients for part in parts):
            return _Linear({}, value_of(expression))
        varying = [part for part in parts if part.coefficients]
        factors = [part.constant for part in parts if not part.coefficients]
        match expression.operator if isinstance(expression, Apply) else None:
            case "add" | "net":
                return _sum(parts, [1.0] * len(parts))
            case "sub":
                return _sum(parts, [1.0, -1.0])
            case "neg":
                return _sum(parts, [-1.0])
            case "mul" if len(varying) == 1:
                return _sum(varying, [math.prod(factors)])
            case "div" if not parts[1].coefficients:
                return _sum(varying, [1 / factors[0] if factors[0] else math.inf])
        raise figure_errors.not_linear(span)

    return fold(root, operands_of, combine, {})


def _sum(parts: Sequence[_Linear], factors: Sequence[float]) -> _Linear:
    coefficients: dict[str, float] = {}
    for part, factor in zip(parts, factors, strict=True):
        for name, coefficient in part.coefficients.items():
            coefficients[name] = coefficients.get(name, 0.0) + factor * coefficient
    return _Linear(coefficients, sum(factor * part.constant for part, factor in zip(parts, factors, strict=True)))
