"""Lowers policies, properties and `show`, in which actions are values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from mdpspec.check.builtins import distributions
from mdpspec.check.diagnose import static_errors
from mdpspec.check.lower.observations import latest
from mdpspec.check.partial_eval.arrays import spread
from mdpspec.check.partial_eval.destructuring import changes_of, unpack
from mdpspec.check.partial_eval.dynamic_select import branch
from mdpspec.check.partial_eval.evaluator import Evaluator
from mdpspec.check.partial_eval.scalars import all_of, as_real, compare, expect, expression_of, expressions_of
from mdpspec.check.partial_eval.values import (
    SCALARS,
    SOLVED,
    Act,
    Faulting,
    Mixture,
    Origin,
    Residual,
    Scope,
    Value,
    fits,
    kind_of,
    known,
    sort_of,
)
from mdpspec.diagnostics import Span
from mdpspec.ir.expressions import Expr, Local
from mdpspec.ir.interval_analysis import ANY_REAL
from mdpspec.ir.operators import constant
from mdpspec.ir.program import Action, Option, Policy, Property, Query, Shown
from mdpspec.ir.traversal import operands_of, reachable
from mdpspec.syntax.ast import expressions as syntax
from mdpspec.syntax.ast import spec as declarations
from mdpspec.tensors.names import Array, Shape


class Claims:
    def __init__(self, evaluator: Evaluator, actions: Sequence[Action]) -> None:
        self._evaluator = evaluator
        self._actions = actions
        self._places = {action.name: place for place, action in enumerate(actions)}
        self._queries: list[Query] = []
        evaluator.ask = self._ask

    def policy(self, node: declarations.Policy) -> Policy:
        value, span = self._evaluator.value(node.value, {}), node.value.span
        if node.random:
            return Policy(
                tuple(self._at_random(distributions.expect_distribution(value, "what follows `~`", span), True, span)),
                node.span,
            )
        if sort_of(value) in ("distribution", "collection"):
            raise static_errors.set_to_distribution(f"policy {node.name.text}", span)
        return Policy(tuple(self._options(value, True, 1.0, "a policy", span)), node.span)

    def property(self, node: declarations.Property) -> Property:
        when = self._begin(node.when)
        claim = expression_of(self._evaluator.typed(node.claim, {}, "bool", "a property"))
        return Property(claim, when, _needed(self._queries, [claim, when]), node.span)

    def shown(self, node: declarations.Show) -> Shown:
        when = self._begin(node.when)
        value = self._evaluator.value(node.value, {})
        if sort_of(value) not in (*SCALARS, None):
            raise static_errors.wrong_sort("what is shown", "scalar", sort_of(value), node.value.span)
        figure = expression_of(value)
        return Shown(figure, kind_of(sort_of(value)), when, _needed(self._queries, [figure, when]), node.span)

    def _begin(self, when: syntax.Expression | None) -> Expr:
        """Start a new property or `show`: forget the earlier queries, and lower its `when` condition."""
        self._evaluator.environment.begin({})
        self._queries = []
        return expression_of(self._evaluator.condition(when, {}))

    def _at_random(self, distribution: Value, where: Value, span: Span | None) -> list[Option]:
        if isinstance(distribution, Mixture):
            return [
                option
                for place, each in enumerate(distribution.options)
                for option in self._at_random(each, all_of([where, compare("eq", distribution.place, place)]), span)
            ]
        if distributions.is_named(distribution):
            raise static_errors.wrong_sort("each outcome of a policy", "action", "int", span)
        found = (
            distribution
            if isinstance(distribution, Faulting)
            else distributions.outcomes(distribution, span, self._evaluator.context.budget)
        )
        if isinstance(found, Faulting):
            return self._options(found, where, 1.0, "", span)
        return [
            option
            for act, weight in zip(found[0].items, found[1], strict=True)
            for option in self._options(act, where, weight, "each outcome of a policy", span)
        ]

    def _options(self, act: Value, where: Value, weight: Value, role: str, span: Span | None) -> list[Option]:
        """Lower an action value to options, which have the given weight when the condition `where` holds."""

        def weight_where(when: Value) -> Expr:
            meant = all_of([where, compare("lt", 0.0, weight), when])
            return expression_of(branch([meant], [as_real(weight), 0.0]), real=True)

        if isinstance(expect(act, "action", role, span), Faulting):
            cells = (cell for argument in self._actions[0].arguments for cell in argument.cells)
            return [Option(weight_where(act), 0, tuple(constant(0.0 if cell.real else 0) for cell in cells))]
        options = []
        for move in known(act, Act).moves:
            place = self._places[move.action]
            arguments: list[Expr] = []
            for argument, value in zip(self._actions[place].arguments, move.arguments, strict=False):
                value = _in_shape(value, argument.shape)
                if not fits(sort_of(value), argument.shape):
                    role = f"the argument `{argument.name}` of `{move.action}`"
                    raise static_errors.wrong_sort(role, argument.shape, sort_of(value), move.span)
                arguments += expressions_of(value, argument.shape)
            options.append(Option(weight_where(move.when), place, tuple(arguments)))
        return options

    def _ask(self, node: syntax.Call, scope: Scope) -> Value:
        kind: Any = node.function.text
        policy, action = None, []
        first: Any = node.arguments[0] if node.arguments else None
        if kind == "seen":
            return latest(
                first.name, self._evaluator.value(node.arguments[1], scope), node.span, self._evaluator.context
            )
        if kind == "expected":
            result = Local(True, *ANY_REAL, kind)
            self._queries.append(Query(result, kind, None, (), (), node.span, first.name))
            return Residual("real", result, origin=Origin((), SOLVED))
        if kind == "value" and first:
            policy = first.name
        elif first:
            act = self._evaluator.value(first, scope)
            action = self._options(act, True, 1.0, f"the argument of `{kind}`", first.span)
        changed = self._changes(node, scope)
        if isinstance(changed, Faulting):
            return changed
        result = Local(False, 0, 1, kind) if kind == "best" else Local(True, *ANY_REAL, kind)
        self._queries.append(Query(result, kind, policy, tuple(action), changed, node.span))
        return Residual("bool", result) if kind == "best" else Residual("real", result, origin=Origin((), SOLVED))

    def _changes(self, node: syntax.Call, scope: Scope) -> tuple[tuple[int, Expr], ...] | Faulting:
        layout, evaluate = self._evaluator.environment.layout, partial(self._evaluator.value, scope=scope)
        values: dict[int, Value] = {}
        for target, part in (pair for changed, value in node.changes for pair in unpack(changed, evaluate(value))):
            changes = changes_of(target, part, layout, evaluate)
            if isinstance(changes, Faulting):
                return changes
            for change, place in ((each, place) for each in changes for place in each.places):
                variable = change.first + place
                before = values.get(variable, Residual(layout.owners[variable].kind, layout.current(variable)))
                values[variable] = branch([compare("eq", change.place, place)], [change.value, before])
        return tuple(
            (variable, expression_of(value, layout.current(variable).real)) for variable, value in values.items()
        )


def _in_shape(value: Value, shape: Shape) -> Value:
    """Convert a list that is given for an array of arguments to a tuple."""
    if isinstance(shape, Array) and (items := spread(value, len(shape))) is not None:
        return tuple(map(_in_shape, items, shape))
    return value


def _needed(queries: Sequence[Query], roots: Iterable[Expr]) -> tuple[Query, ...]:
    """Keep only the queries that `roots` depend on.

    This drops the queries in branches that constants rule out, which might name states that are not in the model.
    """
    behind: dict[Expr, list[Expr]] = {query.result: _query_parts(query) for query in queries}
    seen = reachable(roots, lambda expression: behind.get(expression) or operands_of(expression))
    return tuple(query for query in queries if query.result in seen)


def _query_parts(query: Query) -> list[Expr]:
    parts = [part for option in query.action for part in (option.weight, *option.arguments)]
    return [*parts, *(value for _, value in query.changes)]
