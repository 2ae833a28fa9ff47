"""Lowers each action, with the rules and `after` blocks that apply to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from mdpspec.check.lower.arguments import loops_within, lower_argument
from mdpspec.check.lower.statements import Bodies
from mdpspec.check.lower.time.steps import TimedSteps
from mdpspec.check.partial_eval.evaluator import Evaluator
from mdpspec.check.partial_eval.scalars import expression_of
from mdpspec.check.partial_eval.values import UNKNOWN, Scope
from mdpspec.ir.interval_analysis import Bounds
from mdpspec.ir.operators import constant
from mdpspec.ir.program import Action
from mdpspec.ir.statements import After, Statement
from mdpspec.syntax.ast import spec as declarations

Part = declarations.Action | declarations.Rule | declarations.After | declarations.Event


class Actions:
    def __init__(self, evaluator: Evaluator, time: TimedSteps | None) -> None:
        # Bounds on the primed variables that declared rewards may read after `end`, which skips the domain check.
        self.reach: dict[int, Bounds] = {}
        self.lowered: list[Action] = []
        self.for_paths: list[Action] = []  # the versions of the actions for `Time.paths`
        self._evaluator = evaluator
        self._context = evaluator.context
        self._time = time

    def lower(self, nodes: Sequence[declarations.Declaration]) -> tuple[Action, ...]:
        names = self._context.names
        parts: dict[str, list[Part]] = {name: [] for name in names.actions}
        shared = [node for node in nodes if isinstance(node, Part)]
        for node in shared:
            if not isinstance(node, declarations.Action):
                for each in names.actions_of(node):
                    parts[each.name.text].append(node)
            elif names.declared[node.name.text] is node:
                parts[node.name.text].append(node)
        for name, action in names.actions.items():
            self._action(action, parts[name])
        if not parts:
            self._add(Action("", (), constant(1), (), None), [node for node in shared if node.kind != "action"], {})
        return tuple(self.lowered)

    def _action(self, node: declarations.Action, parts: Sequence[Part]) -> None:
        scope: Scope = {}
        arguments = []
        for argument in node.arguments:
            scope[argument.name.text] = UNKNOWN
            guards = [node.when] if node.when and argument is node.arguments[-1] else []
            with self._context.reporting(argument.domain.span):
                arguments.append(lower_argument(argument, self._evaluator, scope, guards))
                scope[argument.name.text] = arguments[-1].value
                self._context.see(argument.name.span, scope[argument.name.text])
        guard = expression_of(self._evaluator.condition(node.when, scope))
        self._add(Action(node.name.text, tuple(loops_within(guard, arguments)), guard, (), node.span), parts, scope)

    def _add(self, head: Action, parts: Sequence[Part], scope: Scope) -> None:
        ledger = self._time.ledger() if self._time else None
        body = self._body(Bodies(self._evaluator, ledger), parts, scope)
        if self._time and ledger:
            events = [part for part in parts if part.kind == "event"]
            body, sampled = self._time.complete(head, body, ledger, events, scope)
            self.for_paths.append(replace(head, body=tuple(sampled)))
        self.lowered.append(replace(head, body=tuple(body)))
        self._evaluator.environment.begin({})

    def _body(self, bodies: Bodies, parts: Sequence[Part], scope: Scope) -> list[Statement]:
        environment, body = self._evaluator.environment, []
        for part in parts:
            if part.kind in ("action", "rule"):
                when = self._evaluator.condition(part.when, scope) if part.kind == "rule" else True
                body += bodies.body(part.body, scope, when)
        for part in parts:
            if part.kind == "after":
                environment.rebase()
                later = bodies.body(part.body, scope, self._evaluator.condition(part.when, scope), after=True)
                body += [After(constant(1), tuple(later))] if later else []
        for variable, (low, high) in environment.reach.items() if bodies.has_end else ():
            known = self.reach.get(variable, (low, high))
            self.reach[variable] = min(known[0], low), max(known[1], high)
        return body
