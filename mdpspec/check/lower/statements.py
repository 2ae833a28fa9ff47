"""Lowers the statements of `start`, actions and rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import assert_never

from mdpspec.check.builtins import distributions, intervals
from mdpspec.check.diagnose import runtime_errors, static_errors, time_errors
from mdpspec.check.lower import draws
from mdpspec.check.lower.domains import axes_of
from mdpspec.check.lower.observations import lower_observation
from mdpspec.check.lower.rewards import reward_term
from mdpspec.check.lower.state_variables import StartEnvironment
from mdpspec.check.lower.time.ledger import Ledger
from mdpspec.check.partial_eval.arrays import indices_of, size_of
from mdpspec.check.partial_eval.destructuring import Change, bind, changes_of, residual_parts, target_text, unpack
from mdpspec.check.partial_eval.dynamic_select import masked, pool_of
from mdpspec.check.partial_eval.evaluator import Evaluator, is_interval
from mdpspec.check.partial_eval.scalars import add, compare, expect, expression_of
from mdpspec.check.partial_eval.values import (
    UNKNOWN,
    Array,
    Collection,
    Faulting,
    Residual,
    Scope,
    Value,
    first_faulting,
    known,
    sort_of,
)
from mdpspec.check.resolve.free_names import root_of
from mdpspec.diagnostics import LimitError, Span, SpecError
from mdpspec.ir.expressions import Expr
from mdpspec.ir.statements import End, Evaluate, If, Set, Statement
from mdpspec.syntax.ast import statements as syntax
from mdpspec.syntax.ast.expressions import Expression
from mdpspec.syntax.printer import expression_text
from mdpspec.tensors.names import show

Arm = tuple[Value, Sequence[syntax.Statement]]  # a condition, and the statements that run under it
Chances = tuple[list[Value], draws.Drawing]  # the probabilities of a `chance` block's arms, and the draw among them


class Bodies:
    def __init__(self, evaluator: Evaluator, ledger: Ledger | None = None, in_event: bool = False) -> None:
        self.has_end = False
        self._ledger = ledger  # the action's ledger, in a spec with time
        self._in_event = in_event
        self._evaluator = evaluator
        self._context = evaluator.context
        self._budget = evaluator.context.budget
        self._starting = isinstance(evaluator.environment, StartEnvironment)
        self._ended: syntax.End | None = None  # an `end` that may have run before the current statement
        self._dead = False  # whether the current statements never run, and are only checked
        self._certain = True  # whether the current statements run on every path
        self._checked: set[int] = set()

    def body(
        self, statements: Sequence[syntax.Statement], scope: Scope, when: Value = True, after: bool = False
    ) -> list[Statement]:
        """Lower a body that runs when `when` holds.

        Set `after` for the body of an `after` block, which does not run once `end` has run.
        """
        self._ended = None
        self._certain = not (after and self.has_end)
        return self._branches([(when, statements)], scope)

    def _block(self, statements: Sequence[syntax.Statement], scope: Scope) -> list[Statement]:
        scope, lowered = dict(scope), []
        for node in statements:
            self._budget.charge(1, node.span)
            if self._ended and not self._dead:
                self._context.report(static_errors.after_end(node.span, self._ended.span))
                self._ended = None
            try:
                lowered += self._statement(node, scope)
            except SpecError as error:
                self._context.recover(error, node.span)
        return lowered

    def _statement(self, node: syntax.Statement, scope: Scope) -> list[Statement]:
        match node.kind:
            case "local" | "set" | "draw":
                return self._draw(node, scope) if node.kind == "draw" else self._define(node, scope)
            case "draw_array":
                return self._draw_array(node, scope)
            case "if" | "chance":
                return self._chance(node, scope) if node.kind == "chance" else self._conditional(node, scope)
            case "for":
                return self._loop(node, scope)
            case "observe":
                return self._observe(node, scope)
            case "payment":
                return self._pay(node, scope)
            case "duration":
                return self._duration(node, scope)
            case "end":
                return self._end(node)
            case _:
                assert_never(node)

    def _define(self, node: syntax.Assign, scope: Scope) -> list[Statement]:
        before = self._evaluator.primes_read
        value = self._evaluator.value(node.value, scope)
        if node.kind == "local":
            bind(node.target, value, scope)
            return self._pin(value, before)
        if sort_of(value) == "distribution":
            raise static_errors.set_to_distribution(expression_text(node.target), node.value.span)
        pinned = self._pin(value, before) if isinstance(value, tuple | Collection) else []
        return [*pinned, *self._assign(node, value, scope)]

    def _conditional(self, node: syntax.Branching, scope: Scope) -> list[Statement]:
        return self._branches([(self._evaluator.condition(arm.head, scope), arm.body) for arm in node.branches], scope)

    def _pay(self, node: syntax.Payment, scope: Scope) -> list[Statement]:
        self._refuse_in_start(node.noun, node.span)
        if node.per_time and self._in_event:
            raise time_errors.not_in_event("per time", node.span)
        term = reward_term(node, self._evaluator, scope)
        if term is None or self._dead:
            return []
        noted = self._ledger.note_term(term, node.per_time, self._certain) if self._ledger else []
        return noted if node.per_time else [term.lowered(), *noted]

    def _observe(self, node: syntax.Observe, scope: Scope) -> list[Statement]:
        name = node.name.text
        scope[name] = UNKNOWN
        self._refuse_in_start("observe", node.span)
        if node.is_drawn:
            lowered, value = self._draw_from(node.value, name, node.span, scope)
        elif sort_of(value := self._evaluator.value(node.value, scope)) == "distribution":
            raise static_errors.set_to_distribution(f"observe {name}", node.value.span)
        else:
            lowered = [Evaluate(part.expression) for part in residual_parts(value)]
        scope[name] = value
        if faulting := first_faulting(*(value if isinstance(value, tuple) else [value])):
            return [*lowered, *self._fault(faulting)]
        return lowered if self._dead else [*lowered, *lower_observation(node, value, self._context)]

    def _duration(self, node: syntax.Duration, scope: Scope) -> list[Statement]:
        self._refuse_in_start("duration", node.span)
        if self._in_event:
            raise time_errors.not_in_event("duration", node.span)
        amount = self._evaluator.typed(node.amount, scope, "real", "a duration")
        return self._ledger.note_duration(amount, node.span, self._certain) if self._ledger and not self._dead else []

    def _end(self, node: syntax.End) -> list[Statement]:
        self._refuse_in_start("end", node.span)
        if self._dead:
            return []
        self._ended = node
        self.has_end = True
        return [*(self._ledger.note_end(self._certain) if self._ledger else ()), End(node.span)]

    def _refuse_in_start(self, word: str, span: Span | None) -> None:
        if self._starting:
            raise static_errors.not_in_start(word, span)

    def _pin(self, value: Value, primes_read: int) -> list[Statement]:
        """Return statements that read a value's primed variables now, although the value is used later.

        Setting one of those variables in between is then an error.
        """
        if self._evaluator.primes_read == primes_read or self._starting:
            return []
        return [Evaluate(part.expression) for part in residual_parts(value)]

    def _fault(self, faulting: Faulting) -> list[Statement]:
        if self._starting and self._certain and not self._dead and faulting.fault:
            self._context.report(faulting.fault)
        return [Evaluate(expression_of(faulting))]

    def _assign(self, node: syntax.Assign | syntax.DrawArray, value: Value, scope: Scope) -> list[Statement]:
        layout, lowered = self._evaluator.environment.layout, []
        pending: list[Change] = []
        for target, part in unpack(node.target, value):
            if target.kind == "name" and target.name not in self._context.names.states:
                scope[target.name] = part
                continue
            try:
                found = changes_of(target, part, layout, partial(self._evaluator.value, scope=scope))
            except SpecError as error:
                self._context.recover(error, node.value.span)
                found = UNKNOWN
            if isinstance(found, Faulting):
                lowered += self._fault(found)
                self._excuse(target)
            else:
                pending += found
        for change in pending:
            lowered += self._set(change, node.span)
        return lowered

    def _excuse(self, target: Expression) -> None:
        """Count a variable as set although its statement has an error, so that `start` is not reported to omit it."""
        environment, name = self._evaluator.environment, getattr(root_of(target), "name", None)
        if name in environment.layout.states and not self._dead:
            for place in range(environment.layout.states[name].size):
                environment.note_set(environment.layout.first[name] + place, UNKNOWN)

    def _set(self, change: Change, span: Span | None) -> list[Statement]:
        self._budget.charge(len(change.places), span)
        for place in () if self._dead else change.places:
            self._evaluator.environment.note_set(change.first + place, change.value)
        if faulting := first_faulting(change.value):
            return self._fault(faulting)
        value = expression_of(change.value)
        if isinstance(change.place, int):
            return [Set(change.first + change.place, value, span)]
        arms = tuple(
            (expression_of(compare("eq", change.place, place)), (Set(change.first + place, value, span),))
            for place in change.places
        )
        return [If(arms)]

    def _draw(self, node: syntax.Assign, scope: Scope) -> list[Statement]:
        name = target_text(node.target, partial(self._evaluator.value, scope=scope))
        with self._excusing(node, scope):
            drawn, value = self._draw_from(node.value, name, node.span, scope)
        return [*drawn, *self._assign(node, value, scope)]

    def _draw_array(self, node: syntax.DrawArray, scope: Scope) -> list[Statement]:
        name, inner = node.target.name, dict(scope)
        lowered, cells = [], []
        with self._excusing(node, scope):
            axes = axes_of([loop.source for loop in node.loops], self._evaluator, scope, name)
            self._budget.charge(size_of(axes), node.span)
            for indices in indices_of(axes):
                for loop, index in zip(node.loops, indices, strict=True):
                    bind(loop.target, index, inner)
                cell_name = f"{expression_text(node.target)}[{','.join(map(show, indices))}]"
                drawn, cell = self._draw_from(node.value, cell_name, node.span, inner)
                lowered += drawn
                cells.append(cell)
        return [*lowered, *self._assign(node, Array(name, axes, pool_of(cells)), scope)]

    @contextmanager
    def _excusing(self, node: syntax.Assign | syntax.DrawArray, scope: Scope) -> Iterator[None]:
        """If lowering a draw fails, count its targets as set, so that no further errors follow from the first."""
        try:
            yield
        except SpecError:
            self._assign(node, UNKNOWN, scope)
            raise

    def _draw_from(self, node: Expression, name: str, span: Span | None, scope: Scope) -> tuple[list[Statement], Value]:
        before = self._evaluator.primes_read
        written = self._evaluator.value(node, scope)
        distribution = distributions.expect_distribution(
            intervals.of_whole_ranges(written), "what follows `~`", node.span
        )
        drawn, value = draws.draw(distribution, draws.Site(name, span, node.span), self._budget)
        return [*drawn, *(self._fault(value) if isinstance(value, Faulting) else self._pin(value, before))], value

    def _chances(self, node: syntax.Branching, heads: list[Expression], scope: Scope) -> Chances | Faulting:
        weights = [self._evaluator.typed(head, scope, "real", "a probability") for head in heads]
        word = partial(runtime_errors.bad_probabilities, node.span, False)
        if len(heads) < len(node.branches):
            weights, word = distributions.with_remainder(weights), partial(runtime_errors.bad_chances, node.span)
        scaled = distributions.scale(weights, word)
        return scaled if isinstance(scaled, Faulting) else (scaled, draws.listed(scaled, "chance"))

    def _uncertain_chances(self, node: syntax.Branching, heads: list[Expression], scope: Scope) -> Chances | Faulting:
        ends = [
            intervals.Ends(
                *(expect(end, "real", "a probability", head.span) for end in self._evaluator.ends(head, scope))
            )
            for head in heads
        ]
        fitted = intervals.fitted(intervals.with_rest(ends) if len(heads) < len(node.branches) else ends, node.span)
        return fitted if isinstance(fitted, Faulting) else (fitted.probabilities, draws.within(fitted, "chance"))

    def _chance(self, node: syntax.Branching, scope: Scope) -> list[Statement]:
        heads = [arm.head for arm in node.branches if arm.head is not None]
        found = (
            self._uncertain_chances(node, heads, scope)
            if any(map(is_interval, heads))
            else self._chances(node, heads, scope)
        )
        if isinstance(found, Faulting):
            self._branches([(False, arm.body) for arm in node.branches], scope)
            return self._fault(found)
        probabilities, drawing = found
        possible = [place for place, probability in enumerate(probabilities) if probability != 0]
        conditions: list[Value] = [False] * len(probabilities)
        for place in possible:
            conditions[place] = place == possible[-1] or compare("eq", drawing.value, place)
        arms = self._branches([(each, arm.body) for each, arm in zip(conditions, node.branches, strict=True)], scope)
        if len(possible) == 1 and isinstance(probabilities[possible[0]], float):
            return arms
        shown = drawing._replace(value=add([drawing.value, 1]))
        return [shown.statement("chance branch", node.span), *arms]

    def _branches(self, arms: Sequence[Arm], scope: Scope) -> list[Statement]:
        """Lower a list of arms to statements that run the first arm whose condition holds."""
        tested: list[tuple[Expr, tuple[Statement, ...]]] = []
        last: list[Statement] | None = None
        ended = None
        for condition, body in arms:
            self._ended = None
            if condition is False or last is not None:
                self._check_only(body, scope)
            elif type(condition) is Residual:
                tested.append((condition.expression, tuple(self._uncertainly(partial(self._block, body, scope)))))
            elif condition is True:
                last = self._uncertainly(partial(self._block, body, scope)) if tested else self._block(body, scope)
            else:
                # The arm is lowered only to record what it sets and to find its mistakes.
                self._uncertainly(partial(self._block, body, scope))
                last = [Evaluate(expression_of(condition))] if tested else self._fault(known(condition, Faulting))
            ended = ended or self._ended
        self._ended = ended
        return [If(tuple(tested), tuple(last or ()))] if tested else last or []

    def _uncertainly(self, lower: partial[list[Statement]]) -> list[Statement]:
        certain, self._certain = self._certain, False
        try:
            return lower()
        finally:
            self._certain = certain

    def _check_only(self, body: Sequence[syntax.Statement], scope: Scope) -> None:
        """Find the type errors in statements that never run. Each body is checked only once."""
        if id(body) not in self._checked:
            self._checked.add(id(body))
            dead, self._dead = self._dead, True
            with suppress(LimitError):
                self._block(body, scope)
            self._dead = dead

    def _loop(self, node: syntax.For, scope: Scope) -> list[Statement]:
        before = self._evaluator.primes_read
        self._evaluator.costs.foresee(node, scope)
        members, scope, ended = self._evaluator.members(node, scope), dict(scope), None
        if any(type(mask) is Residual for mask, _ in masked(members)):
            self._context.recover(static_errors.dynamic_loop(node.source.span), None)
        lowered = self._pin(members, before)
        with self._budget.repeating(self._budget.rounds * len(members.keys)):
            for mask, member in masked(members) if members.keys.items else [(False, UNKNOWN)]:
                bind(node.target, member, scope)
                statements = self._branches([(mask, node.body)], scope)
                if ended and statements:
                    self._context.report(static_errors.after_end(node.body[0].span, ended.span, in_loop=True))
                lowered += statements
                ended = ended or self._ended
        self._ended = ended
        return lowered
