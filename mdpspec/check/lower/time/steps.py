"""Completes each action's body with the passing of time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

from mdpspec.check.clocks import ClockReadings
from mdpspec.check.diagnose import time_errors
from mdpspec.check.lower.objectives import Timing
from mdpspec.check.lower.rewards import RewardTerm, reward_term
from mdpspec.check.lower.time.events import Events
from mdpspec.check.lower.time.ledger import Ledger
from mdpspec.check.lower.time.obstacles import obstacle_terms
from mdpspec.check.lower.time.phases import common_unit, phases_of, unit_of
from mdpspec.check.lower.time.split import Bodies, Splitter, WholeStep
from mdpspec.check.lower.time.wait import Wait, forbid, hidden, totals
from mdpspec.check.lower.time.waiting_states import WaitingStates
from mdpspec.check.partial_eval.dynamic_select import branch
from mdpspec.check.partial_eval.evaluator import Evaluator
from mdpspec.check.partial_eval.scalars import (
    add,
    all_of,
    any_of,
    compare,
    expression_of,
    multiply,
    negate,
)
from mdpspec.check.partial_eval.values import Scope, Value
from mdpspec.ir import time
from mdpspec.ir.expressions import Expr, Local
from mdpspec.ir.operators import constant
from mdpspec.ir.program import TIME, Action, Program, Time
from mdpspec.ir.splitting import EXPIRY, Splitting
from mdpspec.ir.statements import After, Draw, End, If, Let, Pay, Set, Statement
from mdpspec.ir.substitution import rewritten
from mdpspec.ir.traversal import statements_in
from mdpspec.syntax.ast import spec as declarations
from mdpspec.syntax.ast.statements import Payment
from mdpspec.tensors.graph import rate_of


class _Instant(NamedTuple):
    """What an action, its rules and its `after` blocks do before any time passes."""

    action: Action
    ledger: Ledger
    changed: Sequence[int]
    is_predictable: bool  # it draws nothing, so it leads to one waiting state


class TimedSteps:
    def __init__(
        self, spec: declarations.Spec, objective: declarations.Objective, timing: Timing, evaluator: Evaluator
    ) -> None:
        nodes = spec.declarations
        self._evaluator = evaluator
        self._context = evaluator.context
        self._objective = objective
        self._timing = timing
        self._counts_rewards = objective.noun != "probability"
        self._events = Events(evaluator)
        self._event_names = tuple(node.name.text for node in nodes if node.kind == "event")
        self._rates = [node for node in nodes if node.kind == "payment" and node.per_time]
        self._finals = [node.payment for node in nodes if node.kind == "final"]
        self._stops = [node.condition for node in nodes if node.kind == "terminal"]
        self._stops += filter(None, (objective.until, objective.reach, objective.avoid))
        self._obstacles = [node for node in nodes if node.kind == "obstacle"]
        self._has_bodies = any(
            node.body
            for node in nodes
            if isinstance(node, declarations.Action | declarations.Rule | declarations.After)
        )
        if self._event_names:
            each_step = (node for node in nodes if node.kind == "payment" and not node.per_time)
            self._context.report(*(time_errors.needs_per_time(node.noun, node.span) for node in each_step))
        self._steps: list[WholeStep] = []
        self._may_split = False  # whether a search of the states has to tell
        self._must_split = not self._event_names and timing.real_horizon is not None

    def ledger(self) -> Ledger:
        return Ledger(self._counts_rewards, keeps_lump_sums=bool(self._event_names))

    def complete(
        self, action: Action, body: list[Statement], ledger: Ledger, nodes: Sequence[declarations.Event], scope: Scope
    ) -> tuple[list[Statement], list[Statement]]:
        """The whole step, for the jump chain and for `Time.paths`."""
        instant = self._instant(action, body, ledger)
        notes = self._note_obstacles(instant)
        wait, checks = self._wait(instant, nodes, scope)
        self._may_split |= bool(checks)
        self._must_split |= self._timing.real_horizon is not None and not instant.is_predictable
        at_horizon = [] if self._timing.real_horizon is None else list(self._at_horizon(wait))

        def unsplit(before: list[Statement], rest: Wait, checks: Sequence[Statement] = ()) -> Bodies:
            return self._unsplit(instant, [*before, After(constant(1), (), settles=True), *checks], rest, at_horizon)

        self._steps.append(WholeStep(action, [*body, *notes], ledger.endings, wait, unsplit))
        return unsplit([*body, *notes], wait, checks)

    def with_time(self, program: Program, for_paths: Sequence[Action], clock: Local) -> Program:
        """`clock` is the local through which the program reads `time`."""
        readers = self._context.names.clock_readers
        reads_clock = any(each.kind != "objective" or each is self._objective for each in readers)
        if reads_clock or self._must_split:
            return self._split(program, clock, reads_clock)
        paths = self._timed(replace(program, actions=tuple(for_paths)), None)
        return self._timed(
            program, paths, split_form=partial(self._split, program, clock, False) if self._may_split else None
        )

    def _unsplit(
        self, instant: _Instant, settled: list[Statement], wait: Wait, at_horizon: Sequence[Statement]
    ) -> Bodies:
        lump_sums = totals(instant.ledger.lump_sums, self._counts_rewards)
        at_once = [pay for name, amount in lump_sums.items() for pay in hidden(time.at_once_term(name), amount)]
        if self._timing.real_horizon is not None:
            settled += [*at_once, *at_horizon]
            return self._undiscounted(instant, settled, wait), [*settled, *wait.sampled()]
        sampled = [*settled, *at_once, *wait.sampled()]
        if self._timing.discount < 1:
            return [*settled, *wait.discounted(self._discount_rate)], sampled
        return self._undiscounted(instant, settled, wait), sampled

    @property
    def _discount_rate(self) -> float:
        return rate_of(self._timing.discount, self._timing.complement)

    def _split(self, program: Program, clock: Local, reads_clock: bool) -> Program:
        horizon, readings = self._timing.real_horizon, self._context.clocks[TIME] if reads_clock else ClockReadings()
        is_timed = reads_clock or horizon is not None
        unit = (common_unit(self._unit_of(step, program) for step in self._steps) or None) if is_timed else None
        if reads_clock and not unit:
            refused = {"an `average`": program.objective.average, "`logit`": program.objective.logit}
            if feature := next((name for name, is_used in refused.items() if is_used), None):
                raise time_errors.not_with_the_clock(program.objective.span, feature)
        phases = phases_of(readings, horizon, unit, self._context.budget.limits) if is_timed else []
        states = WaitingStates(program, phases, unit, shows_clock=reads_clock or bool(unit))
        both = Splitter(program, states, horizon is not None, self._discount_rate).programs(self._steps)
        now = {clock: expression_of(states.of_phase(each.reading for each in phases))} if phases else {}
        chain, paths = (rewritten(each, dict(now)) for each in both)  # type: ignore[arg-type]
        splitting = Splitting(states.doing.variable, states.described, is_fixed=bool(unit) or not phases)
        return self._timed(chain, self._timed(paths, None, splitting=splitting), splitting=splitting)

    def _unit_of(self, step: WholeStep, program: Program) -> Fraction:
        defined: dict[Expr, Expr] = {
            each.local: each.value for each in statements_in(step.body) if isinstance(each, Let)
        }
        for argument in step.action.arguments:
            defined |= zip(argument.cells, argument.values, strict=True)
        duration = expression_of(step.wait.duration, real=True)
        return unit_of(duration, defined, program.variables, step.action.span or program.objective.span)

    def _timed(self, program: Program, paths: Program | None, **how_split: Any) -> Program:
        statements = statements_in(statement for action in program.actions for statement in action.body)
        paid = [each.name for each in statements if isinstance(each, Pay) and each.name]
        always = [time.DURATION, *[EXPIRY] * ("splitting" in how_split), *map(time.event_term, self._event_names)]
        named = set(program.measures)
        terms = tuple(name for name in dict.fromkeys([*always, *paid]) if name not in named)
        timing = self._timing
        facts = Time(
            timing.discount, timing.real_horizon, self._event_names, terms, paths, timing.complement, **how_split
        )
        return replace(program, time=facts)

    def _instant(self, action: Action, body: Sequence[Statement], ledger: Ledger) -> _Instant:
        statements = list(statements_in(body))
        changed = list(dict.fromkeys(each.variable for each in statements if isinstance(each, Set)))
        owners = self._evaluator.environment.layout.owners
        draws = any(isinstance(each, Draw) for each in statements) or any(owners[each].gridded for each in changed)
        return _Instant(action, ledger, changed, not draws)

    def _note_obstacles(self, instant: _Instant) -> list[Statement]:
        owners = self._evaluator.environment.layout.owners
        if not self._event_names or not instant.changed or not any(node.payment for node in self._obstacles):
            return []
        if any(owners[variable].gridded for variable in instant.changed):
            return []  # the point that meets the obstacle is not drawn yet
        terms = obstacle_terms(self._obstacles, instant.changed, self._evaluator)
        notes = [note for term in terms for note in instant.ledger.note_term(term, per_time=False, certain=False)]
        return [After(constant(1), tuple(notes))]

    def _wait(
        self, instant: _Instant, nodes: Sequence[declarations.Event], scope: Scope
    ) -> tuple[Wait, list[Statement]]:
        """The wait, and statements that fault where the step has to be split."""
        environment, ledger = self._evaluator.environment, instant.ledger
        if ledger.endings:
            environment.rebase()  # after `end` the results need not lie in the domains
        else:
            environment.begin({})
        rates = [*ledger.rates, *self._terms(self._rates)]
        is_fixed = any_of(duration.ran for duration in ledger.durations)
        length = add([duration.amount for duration in ledger.durations] or [0.0])
        if not self._event_names:
            return Wait(True, branch([is_fixed], [length, 1.0]), False, (), rates, self._counts_rewards), []
        environment.begin({})
        stops = [self._evaluator.condition(node, {}) for node in self._stops] if instant.changed else []
        goes_on = negate(any_of([*ledger.endings, *stops]))
        events = [event for node in nodes for event in self._events.lower(node, scope)]
        environment.begin({})
        wait = Wait(is_fixed, length, all_of([negate(is_fixed), goes_on]), events, rates, self._counts_rewards)
        return wait, self._duration_checks(wait, goes_on)

    def _terms(self, nodes: Sequence[Payment]) -> list[RewardTerm]:
        terms = (reward_term(node, self._evaluator, {}) for node in nodes)
        return [term for term in terms if term and (self._counts_rewards or term.name)]

    def _duration_checks(self, wait: Wait, goes_on: Value) -> list[Statement]:
        lasts = compare("lt", 0.0, wait.duration)
        may_be_cut = self._timing.real_horizon is not None or all_of([goes_on, wait.can_occur])
        return forbid(all_of([lasts, may_be_cut]), partial(time_errors.needs_splitting, self._objective.span))

    def _at_horizon(self, wait: Wait) -> Iterator[Statement]:
        """The time runs out in the waiting state, so that is where `final` is paid."""
        finals = totals(self._terms(self._finals), self._counts_rewards) if self._has_bodies else {}
        for name, amount in finals.items():
            yield from hidden(time.final_term(name), amount, wait.is_racing)

    def _undiscounted(self, instant: _Instant, settled: list[Statement], wait: Wait) -> list[Statement]:
        """A wait for ever in which something accrues is a loop, where a loop changes no value.

        Any other wait for ever ends the episode, and leaves its rates in hidden terms.
        """
        if wait.is_stuck is False:
            return [*settled, *wait.undiscounted(False, [End(None)])]
        rates = self._counted(wait.rates)
        accrues, is_exact = self._looping(instant, rates)
        ending = (*(() if is_exact is True else _endless_rates(rates)), End(None))
        is_looping = is_exact is not False and all_of([accrues, is_exact])
        if is_looping is False:
            return [*settled, *wait.undiscounted(False, ending)]
        keeping, restoring = self._restoring(instant.changed)
        paying_back = [
            Pay(expression_of(multiply([-1.0, term.amount]), real=True), term.sign, term.name, term.span, constant(1))
            for term in instant.ledger.lump_sums
        ]
        marking = hidden(time.FOR_EVER, 1.0) if self._context.names.actions else []
        loop = (*marking, *paying_back, *restoring)
        when_stuck = loop if is_looping is True else [If(((expression_of(is_looping), loop),), ending)]
        return [*keeping, *settled, *wait.undiscounted(is_looping, when_stuck)]

    def _counted(self, terms: Sequence[RewardTerm]) -> dict[str | None, Value]:
        """Sum the terms that matter in a wait for ever. Under `until` it misses the goal, whatever the reward is."""
        return totals(terms, self._counts_rewards and not self._objective.until)

    def _looping(self, instant: _Instant, rates: Mapping[str | None, Value]) -> tuple[Value, Value]:
        """Find where the wait for ever needs a loop, and where a loop would change no value."""
        if self._timing.real_horizon is not None or not (self._has_bodies or self._context.names.actions):
            return True, True
        accrues = any_of(compare("ne", rate, 0.0) for rate in rates.values())
        # A lump sum matters to no average, and to no total that is infinite.
        ignorable = (
            any_of([compare("eq", amount, 0.0), compare("ne", rates.get(name, 0.0), 0.0)])
            for name, amount in self._counted(instant.ledger.lump_sums).items()
        )
        return accrues, instant.is_predictable and (self._objective.average or all_of(ignorable))

    def _restoring(self, variables: Sequence[int]) -> tuple[list[Statement], list[Statement]]:
        """Statements that keep the state before the step, and later ones that lead back to it."""
        keeping: list[Statement] = []
        restoring: list[Statement] = []
        for variable in variables:
            before = self._evaluator.environment.layout.current(variable)
            local = Local(before.real, before.low, before.high, "before")
            keeping.append(Let(local, before))
            restoring.append(Set(variable, local, None))
        return keeping, restoring


def _endless_rates(rates: Mapping[str | None, Value]) -> Iterator[Pay]:
    """Gains and losses are noted apart, since infinite totals of opposite signs do not cancel."""
    for name, rate in rates.items():
        for term, amount in zip(time.endless_terms(name), (rate, multiply([-1.0, rate])), strict=True):
            yield from hidden(term, amount, compare("lt", 0.0, amount))
