"""Lowers `observe` and `seen`, and checks that a policy has no other way to learn about a hidden variable."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mdpspec.check.context import Context
from mdpspec.check.diagnose import hidden_errors, static_errors
from mdpspec.check.partial_eval.dynamic_select import branch
from mdpspec.check.partial_eval.scalars import expression_of
from mdpspec.check.partial_eval.values import SCALARS, Faulting, Residual, Value, fits, sort_of, sorts_in
from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.ir.expressions import Current, Expr, Local
from mdpspec.ir.observations import Observed
from mdpspec.ir.program import Program
from mdpspec.ir.statements import Pay
from mdpspec.ir.traversal import inputs_of
from mdpspec.syntax.ast.statements import Observe


def lower_observation(node: Observe, value: Value, context: Context) -> list[Pay]:
    """Lower an `observe` to payments to its terms.

    If no state is hidden, an observation gives no information. It then only defines a local name, and pays nothing.
    """
    name, shape = node.name.text, sort_of(value)
    if not all(sort in SCALARS for sort in sorts_in(shape)):
        raise static_errors.wrong_sort("what is observed", "scalar", shape, node.value.span)
    if not context.names.has_hidden:
        return []
    sort: Any = shape
    earlier = context.observed.get(name)
    if earlier and not fits(sort, earlier.shape):
        if not fits(earlier.shape, sort):
            raise static_errors.wrong_sort(f"the observation `{name}`", earlier.shape, sort, node.value.span)
    elif earlier:
        sort = earlier.shape
    scalars = [expression_of(part) for part in _scalars(value)]
    cells = [
        Local(kind == "real", each.low, each.high, name) for kind, each in zip(sorts_in(sort), scalars, strict=True)
    ]
    if earlier:
        pairs = zip(cells, earlier.cells, strict=True)
        cells = [replace(new, low=min(new.low, old.low), high=max(new.high, old.high)) for new, old in pairs]
    observed = context.observed[name] = Observed(name, sort, node.span, Local(False, 0, 1, name), tuple(cells))
    amounts = [expression_of(1.0, real=True), *(expression_of(part, real=True) for part in _scalars(value))]
    return [Pay(amount, 0, term, node.span) for amount, term in zip(amounts, observed.terms, strict=True)]


def latest(name: str, default: Value, span: Span | None, context: Context) -> Value:
    """Return what `seen(name, default)` stands for."""
    if not context.names.has_hidden:
        raise hidden_errors.nothing_hidden(span)
    if (observed := context.observed.get(name)) is None or isinstance(default, Faulting):
        return default  # The name's `observe` never runs, or there is an error.
    if not (fits(sort_of(default), observed.shape) or fits(observed.shape, sort_of(default))):
        raise static_errors.wrong_sort("the default of `seen`", observed.shape, sort_of(default), span)
    return branch(
        [Residual("bool", observed.is_seen)], [_in_shape(observed.shape, iter(observed.cells), context), default]
    )


def mistakes_with_hidden(program: Program, spans: Mapping[str, Span | None]) -> Iterator[Diagnostic]:
    """Yield the errors that are specific to a program with a hidden state.

    `spans` maps each kind of declaration in the spec to the span of the first one of that kind.
    """
    objective = program.objective
    if program.start is None:
        yield hidden_errors.no_start(program.variable_spans[min(program.hidden)])
    for action in program.actions:
        domains = [part for each in action.arguments for part in (each.count, each.keep, *each.values)]
        if variable := _hidden_in(program, [action.guard, *domains]):
            what = "the guard" if _hidden_in(program, [action.guard]) else "an argument's domain"
            yield hidden_errors.peeks(action.span, f"{what} of `{action.name}`", variable, is_policy=False)
    for name, policy in program.policies.items():
        if variable := _hidden_in(
            program, [part for each in policy.options for part in (each.weight, *each.arguments)]
        ):
            yield hidden_errors.peeks(policy.span, f"the policy `{name}`", variable, is_policy=True)
    for kind in ("property", "show"):
        if kind in spans:
            yield hidden_errors.not_with_hidden(spans[kind], f"`{kind}`", "values belong to beliefs, and not to states")
    is_open_ended = objective.discount == 1 and objective.horizon is None
    wants_a_miss = (
        objective.noun != "probability"
        and objective.sense != "expect"
        and (objective.sense == "maximize") == (objective.noun == "cost")
    )
    refused = {
        "an opponent or an interval": program.is_game,
        "continuous time": "time" in spans,
        "`subject to`": bool(objective.conditions),
        f"`{objective.attitude}`": objective.attitude is not None,
        "an average": objective.average,
        "`avoid` alone (PRISM's `G`), with no `horizon`,": is_open_ended and objective.is_safety,
        "an objective that has no `discount`, `horizon`, `reach` or `until`": is_open_ended and not objective.goal,
        "an `until` that maximizes a cost or minimizes a reward": wants_a_miss and objective.goal is not None,
    }
    for feature in [feature for feature, is_used in refused.items() if is_used][:1]:
        yield hidden_errors.not_with_hidden(objective.span, feature)


def _hidden_in(program: Program, expressions: Sequence[Expr]) -> str | None:
    read = {each.variable for each in inputs_of(expressions) if isinstance(each, Current)} & program.hidden
    return program.variables[min(read)].name if read else None


def _scalars(value: Value) -> list[Value]:
    return [scalar for part in value for scalar in _scalars(part)] if isinstance(value, tuple) else [value]


def _in_shape(shape: Any, cells: Iterator[Local], context: Context) -> Value:
    if isinstance(shape, tuple):
        return tuple(_in_shape(part, cells, context) for part in shape)
    return Residual(shape, next(cells), context.symbols if shape == "symbol" else None)
