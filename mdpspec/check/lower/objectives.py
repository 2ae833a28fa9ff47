"""Chooses the objective, and checks each one's clauses."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from mdpspec.check.context import Context
from mdpspec.check.diagnose import figure_errors, risk_errors, static_errors, time_errors
from mdpspec.check.lower.constants import Constants
from mdpspec.check.lower.domains import plain
from mdpspec.check.lower.figures import Figures
from mdpspec.check.partial_eval.evaluator import Evaluator
from mdpspec.check.partial_eval.many_digits import complement
from mdpspec.check.partial_eval.scalars import expression_of
from mdpspec.diagnostics import Diagnostic, SpecError, UsageError
from mdpspec.ir import program
from mdpspec.syntax.ast.expressions import Expression
from mdpspec.syntax.ast.spec import Objective, Spec
from mdpspec.syntax.printer import objective_text

_NEAR_ONE = 0.01  # further from 1, rounding a discount changes a value by less than 1e-14 of itself


class Timing(NamedTuple):
    discount: float = 1.0
    horizon: int | None = None  # in steps
    real_horizon: float | None = None  # in a spec with time
    complement: float | None = None  # `1 - discount`, where the discount is too near 1 to show it


def choose(spec: Spec, name: str | None, context: Context) -> Objective | None:
    objectives = [node for node in spec.declarations if isinstance(node, Objective)]
    if not objectives:
        last = spec.declarations[-1].span if spec.declarations else None
        context.report(static_errors.no_objective(bool(context.names.actions), last))
        return None
    if objectives[1:] and not all(each.name for each in objectives):
        second = next((each for each in objectives[1:] if not each.name), objectives[1])
        context.report(static_errors.several_objectives(second.span, objectives[0].span))
    named = {each.name.text: each for each in objectives if each.name}
    if name is not None and name not in named:
        raise UsageError(static_errors.no_such_objective(name, list(named)))
    return objectives[0] if name is None else named[name]


def timing(node: Objective, constants: Constants, context: Context) -> Timing:
    """A discount or horizon that is wrong is reported, and replaced by one that leads to no further errors."""
    discounting, horizon, has_time = Timing(), 1 if node.horizon else None, context.names.has_time
    with context.reporting(node.span):
        discounting = _discounting(node.discount, constants, has_time) if node.discount else discounting
    with context.reporting(node.span):
        horizon = _horizon(node.horizon, constants, has_time) if node.horizon else None
    if horizon is None:
        return discounting
    return discounting._replace(real_horizon=float(horizon)) if has_time else discounting._replace(horizon=int(horizon))


def _discounting(node: Expression, constants: Constants, has_time: bool) -> Timing:
    value = constants.value(node, "real", "the discount")
    discount = float(plain(value, "the discount", node.span))
    if abs(1 - discount) < _NEAR_ONE and 0 <= (stopping := complement(value)) < 1:
        # Any discount at all must show as one below 1.
        return Timing(min(1 - stopping, math.nextafter(1, 0)), complement=stopping) if stopping else Timing()
    if not 0 <= discount <= 1:
        raise SpecError(static_errors.bad_discount(discount, node.span))
    if has_time and not discount:
        raise SpecError(time_errors.discount_of_zero(node.span))
    return Timing(discount)


def _horizon(node: Expression, constants: Constants, has_time: bool) -> Any:
    horizon = constants.number(node, "real" if has_time else "int", "the horizon")
    if not 0 <= horizon < math.inf:
        raise SpecError(static_errors.bad_horizon(horizon, node.span))
    return horizon


def lower(
    node: Objective, timing: Timing, constants: Constants, evaluator: Evaluator, has_start: bool
) -> program.Objective:
    context = evaluator.context
    context.report(*_mistakes(node, bool(context.names.actions)))
    goal, avoid = (
        expression_of(evaluator.condition(each, {})) if each else None
        for each in (node.until or node.reach, node.avoid)
    )
    conditions: list[program.Condition] = []
    for condition in node.subject_to:
        with context.reporting(condition.span):
            conditions += Figures(evaluator).conditions(condition)
    if node.subject_to and not has_start:
        context.recover(figure_errors.needs_start(node.subject_to[0].span), None)
    context.report(*_mistakes_with_risk(node, timing, has_start, context.names.has_time))
    share = scale = None
    with context.reporting(node.span):
        share = _worst_share(node.cvar, constants) if node.cvar else None
        scale = _logit_scale(node.logit, constants) if node.logit else None
    return program.Objective(
        text=objective_text(node),
        sense=node.sense,
        noun=node.noun,
        average=node.average,
        discount=1.0 if context.names.has_time else timing.discount,
        horizon=timing.horizon,
        goal=goal,
        avoid=avoid,
        span=node.span,
        conditions=tuple(conditions),
        complement=None if context.names.has_time else timing.complement,
        cvar=share,
        logit=scale,
    )


def _worst_share(node: Expression, constants: Constants) -> float:
    share = float(constants.number(node, "real", "the share of `cvar`"))
    if not 0 < share <= 1:
        raise SpecError(risk_errors.bad_share(share, node.span))
    return share


def _logit_scale(node: Expression, constants: Constants) -> float:
    scale = float(constants.number(node, "real", "the scale of `logit`"))
    if not 0 < scale < math.inf:
        raise SpecError(risk_errors.bad_scale(scale, node.span))
    return scale


def _mistakes_with_risk(node: Objective, timing: Timing, has_start: bool, has_time: bool) -> Iterator[Diagnostic]:
    """Check what `cvar` and `logit` need of the rest of the objective."""
    clause, value = ("cvar", node.cvar) if node.cvar else ("logit", node.logit)
    if value is None:
        return
    conflicts = {
        "`logit`": bool(node.cvar and node.logit),
        "`probability`": node.noun == "probability",
        "`subject to`": bool(node.subject_to),
        "a `discount`": bool(node.cvar) and timing.discount < 1,
        "continuous time": bool(node.cvar) and has_time,
        "a horizon in real time": timing.real_horizon is not None,
    }
    if conflict := next((name for name, is_used in conflicts.items() if is_used), None):
        yield risk_errors.conflict(clause, conflict, value.span)
    elif node.logit and not (timing.discount < 1 or node.horizon):
        yield risk_errors.logit_for_ever(value.span)
    elif node.cvar and not (node.horizon or node.until):
        yield risk_errors.cvar_for_ever(value.span)
    elif node.cvar and not has_start:
        yield risk_errors.cvar_needs_start(value.span)


def _mistakes(node: Objective, has_actions: bool) -> Iterator[Diagnostic]:
    allowed: tuple[str, ...]
    if node.noun == "probability":
        form, allowed = "probability", ("reach", "avoid", "horizon")
    elif node.average or node.until:
        form, allowed = ("average", ("average",)) if node.average else ("until", ("until",))
    else:
        form, allowed = node.noun, ("discount", "horizon")
    for clause in ("average", "discount", "horizon", "until", "reach", "avoid"):
        if (part := getattr(node, clause)) and clause not in allowed:
            yield static_errors.clause_conflict(form, clause, getattr(part, "span", node.span))
    if node.noun == "probability" and not (node.reach or node.avoid):
        yield static_errors.no_reach(node.span)
    if node.sense == "expect" and has_actions:
        yield static_errors.expect_with_actions(node.span)
