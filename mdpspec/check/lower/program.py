"""Lowers a spec's declarations, one kind after another, into a Program."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Container, Mapping
from typing import Any, TypeVar

from mdpspec.check.context import Context
from mdpspec.check.diagnose import risk_errors, static_errors, time_errors
from mdpspec.check.lower import objectives
from mdpspec.check.lower.actions import Actions
from mdpspec.check.lower.constants import Constants
from mdpspec.check.lower.figures import Figures
from mdpspec.check.lower.games import lower_rivals
from mdpspec.check.lower.observations import mistakes_with_hidden
from mdpspec.check.lower.policies_and_properties import Claims
from mdpspec.check.lower.quantities import quantities_of
from mdpspec.check.lower.rewards import lower_payment
from mdpspec.check.lower.state_variables import StartEnvironment, StateEnvironment
from mdpspec.check.lower.statements import Bodies
from mdpspec.check.lower.step_count import MOST_STEPS, with_step_count
from mdpspec.check.lower.tables import ReadTable
from mdpspec.check.lower.time.steps import TimedSteps
from mdpspec.check.partial_eval.evaluator import Evaluator
from mdpspec.check.partial_eval.scalars import expression_of
from mdpspec.check.partial_eval.values import UNKNOWN, Faulting, Residual, Value
from mdpspec.check.resolve.symbol_table import is_function, parameters_of
from mdpspec.diagnostics import SpecError
from mdpspec.ir.expressions import Local
from mdpspec.ir.program import SO_FAR, TIME, Objective, Program, Quantity, Region
from mdpspec.ir.statements import Statement
from mdpspec.syntax.ast.expressions import Expression
from mdpspec.syntax.ast.spec import Spec

Lowered = TypeVar("Lowered")


class ProgramLowering:
    def __init__(
        self,
        spec: Spec,
        overrides: Mapping[str, Expression],
        objective: str | None,
        read_table: ReadTable,
        context: Context,
        opened: Container[str] = (),
    ) -> None:
        self._spec = spec
        self._nodes: dict[str, list[Any]] = defaultdict(list)
        for node in spec.declarations:
            self._nodes[node.kind].append(node)
        self._context = context
        self._chosen = objectives.choose(spec, objective, context)
        self._constants = Constants(context, overrides, opened, read_table)
        self._parameters, self._layout = self._constants.settle()
        self._timings = {
            id(each): objectives.timing(each, self._constants, context) for each in self._nodes["objective"]
        }
        self._timing = self._timings.get(id(self._chosen), objectives.Timing())
        self._horizon = self._timing.horizon
        self._counts_steps = self._needs_a_count_of_steps()
        self._step = Local(False, 0, MOST_STEPS if self._counts_steps else self._horizon or 0, "step")
        self._time = Local(True, 0.0, self._timing.real_horizon or math.inf, TIME)
        self._so_far = Local(True, -math.inf, math.inf, SO_FAR)
        implicit = {"step": self._step_value(), SO_FAR: self._so_far_value()}
        implicit |= {TIME: Residual("real", self._time)} if context.names.has_time else {}
        implicit |= {"compared step": Residual("int", self._step)} if self._counts_steps else {}
        self._evaluator = self._at(StateEnvironment(self._layout, context.symbols, implicit))

    def program(self) -> Program:
        context, evaluator = self._context, self._evaluator
        start = self._start()
        chosen = self._chosen
        time = TimedSteps(self._spec, chosen, self._timing, evaluator) if chosen and context.names.has_time else None
        lowering = Actions(evaluator, time)
        actions = lowering.lower(self._spec.declarations)
        evaluator.environment.begin(lowering.reach)
        on_every_step = [lower_payment(node, evaluator) for node in self._nodes["payment"] if not node.per_time]
        terminals = [self._region(node, evaluator) for node in self._nodes["terminal"]]
        obstacles = [self._region(node, evaluator) for node in self._nodes["obstacle"] if node.condition]
        outside = self._outside()
        finals = [lower_payment(node.payment, evaluator) for node in self._nodes["final"]]
        objective, time_expanded = self._objective(), self._is_time_expanded()
        rivals = lower_rivals(self._nodes, evaluator, start or (), actions, objective)
        # Nature picks afresh at each step, and beliefs differ from step to step. So each state must hold its step.
        time_expanded |= (rivals.has_intervals or context.names.has_hidden) and self._horizon is not None
        claims = Claims(evaluator, actions)
        policies = self._by_name("policy", claims.policy)
        properties = self._by_name("property", claims.property)
        shown = self._by_name("show", claims.shown)
        reports = self._by_name("report", Figures(evaluator).report)
        self._check_leftovers()
        if context.mistakes or objective is None:
            mistakes = context.causes.explain(context.mistakes.values())
            raise SpecError(*static_errors.in_order(mistakes, self._constants.tables.doubts))
        states, hidden = self._layout.states.values(), {node.name.text for node in self._nodes["state"] if node.hidden}
        variables = tuple(variable for state in states for variable in state.variables())
        program = Program(
            name=self._spec.name,
            parameters=self._parameters,
            symbols=tuple(map(str, context.symbols.coded)),
            variables=variables,
            variable_spans=tuple(state.span for state in self._layout.owners),
            start=start,
            start_span=self._nodes["start"][0].span if self._nodes["start"] else None,
            actions=actions,
            terminals=tuple(terminals),
            outside=outside,
            obstacles=tuple(obstacles),
            payments=tuple(filter(None, on_every_step)),
            finals=tuple(filter(None, finals)) if chosen and chosen.horizon else (),
            measures=context.names.terms,
            objective=objective,
            step=self._step,
            so_far=self._so_far,
            time_expanded=time_expanded,
            policies=policies,
            properties=properties,
            warnings=tuple(sorted(context.names.unused(), key=lambda warning: warning.span or ())),
            shown=shown,
            reports=reports,
            **rivals._asdict(),
            hidden=frozenset(place for place, state in enumerate(self._layout.owners) if state.name in hidden),
            observed=tuple(context.observed.values()),
        )
        spans = {kind: nodes[0].span for kind, nodes in self._nodes.items() if nodes} | ({"time": None} if time else {})
        if hidden and (leaks := list(mistakes_with_hidden(program, spans))):
            raise SpecError(*leaks)
        if self._counts_steps:
            return with_step_count(program, context.clocks["step"], context.budget.limits)
        return time.with_time(program, lowering.for_paths, self._time) if time else program

    def quantities(self) -> tuple[Quantity, ...]:
        """List what a policy can read. Call it after `program`."""
        return tuple(quantities_of(self._evaluator))

    def _at(self, environment: StateEnvironment) -> Evaluator:
        return Evaluator(self._context, environment, self._constants.values)

    def _step_value(self) -> Value:
        if self._horizon is not None:
            return Residual("int", self._step)
        # A policy or a property may be meant for another objective, one with a horizon.
        return Faulting(static_errors.needs_horizon("step", self._chosen.span if self._chosen else None))

    def _needs_a_count_of_steps(self) -> bool:
        """Without a horizon, `step` can still be compared with constants. A variable then counts it."""
        names = self._context.names
        if self._horizon is not None or names.has_time or not names.steps:
            return False
        in_model = (
            node is self._chosen if node.kind == "objective" else slot in ("state", "step")
            for node, slot, _ in names.steps
        )
        return any(in_model) or not any(node.horizon for node in self._nodes["objective"])

    def _so_far_value(self) -> Value:
        if self._chosen and self._chosen.cvar:
            return Residual("real", self._so_far)
        return Faulting(risk_errors.needs_cvar(self._chosen.span if self._chosen else None))

    def _start(self) -> tuple[Statement, ...] | None:
        if not self._nodes["start"]:
            return None
        node, *others = self._nodes["start"]
        self._context.report(*(static_errors.only_one("start", other.span, node.span) for other in others))
        environment = StartEnvironment(self._layout, self._context.symbols)
        body = Bodies(self._at(environment)).body(node.body, {})
        names = (name for state in self._layout.states.values() for name in state.cell_names)
        if not others and (unset := [name for place, name in enumerate(names) if place not in environment.assigned]):
            self._context.report(static_errors.start_incomplete(unset, node.span))
        return tuple(body)

    def _region(self, node: Any, evaluator: Evaluator) -> Region:
        condition = expression_of(evaluator.condition(node.condition, {}))
        return Region(condition, node.payment and lower_payment(node.payment, evaluator), node.span)

    def _outside(self) -> Region | None:
        nodes = [node for node in self._nodes["obstacle"] if not node.condition]
        self._context.report(
            *(static_errors.only_one("obstacle outside", other.span, nodes[0].span) for other in nodes[1:])
        )
        attempted = StateEnvironment(self._layout, self._context.symbols, {}, attempted=True)
        return self._region(nodes[0], self._at(attempted)) if nodes else None

    def _objective(self) -> Objective | None:
        has_start = bool(self._nodes["start"])
        lowered = {
            id(node): objectives.lower(node, self._timings[id(node)], self._constants, self._evaluator, has_start)
            for node in self._nodes["objective"]
        }
        return lowered.get(id(self._chosen))

    def _is_time_expanded(self) -> bool:
        """Tell whether the model reads `step`. Without a horizon, report that and any `final` as errors."""
        some_horizon = any(node.horizon for node in self._nodes["objective"]) or not self._chosen
        if not some_horizon:
            self._context.report(*(static_errors.needs_horizon("final", node.span) for node in self._nodes["final"]))
        time_expanded = False
        for node, slot, span in self._context.names.steps:
            if self._context.names.has_time:
                self._context.report(time_errors.step_with_time(span))
                continue
            if node.kind == "objective":
                in_model, legal = node is self._chosen, node.horizon is not None
            else:
                in_model = slot in ("state", "step")
                legal = (self._horizon is not None or not self._chosen) if in_model else some_horizon
            time_expanded = time_expanded or in_model
            if not legal and span not in self._context.clocks["step"].compared_at:
                self._context.report(static_errors.needs_horizon("step", span))
        return time_expanded and not self._counts_steps

    def _by_name(self, kind: str, lower: Callable[[Any], Lowered]) -> dict[str, Lowered]:
        lowered = {}
        for node in self._nodes[kind]:
            with self._context.reporting(node.span):
                lowered[node.name.text] = lower(node)
        return lowered

    def _check_leftovers(self) -> None:
        """Finds the type errors of lets and functions that nothing uses."""
        names = self._context.names
        for name, node in names.declared.items():
            if node.kind == "let" and name not in names.used:
                if is_function(node):
                    self._evaluator.apply(name, [UNKNOWN] * len(parameters_of(node)), node.span)
                else:
                    self._evaluator.defined(name)
