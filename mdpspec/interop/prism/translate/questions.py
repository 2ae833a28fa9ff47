"""Reads a whole property: its goal, the states that it asks about, and its threshold."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

from mdpspec.diagnostics import Diagnostic
from mdpspec.interop.prism.frontend.ast import Node, Place
from mdpspec.interop.prism.frontend.pins import conjuncts, pinned
from mdpspec.interop.prism.frontend.resolve import System
from mdpspec.interop.prism.frontend.typed_expressions import Term
from mdpspec.interop.prism.translate.initial_states import Start, declared_start, initial_condition, start_where
from mdpspec.interop.prism.translate.monitors import Monitor, Monitors
from mdpspec.interop.prism.translate.multi import (
    Measure,
    objective_and_measures,
    strict_bound_warnings,
    tradeoff_advice,
)
from mdpspec.interop.prism.translate.objectives import Claim, Goal, Goals
from mdpspec.interop.prism.translate.synchronisation import Moves
from mdpspec.support.dag import post_order

_FILTERS_THAT_PRINT = ("print", "printall", "store")
_FILTERS_OF_NUMBERS = ("state", "first", "min", "max", "avg", "sum", "range")
_FILTERS_OF_TRUTHS = ("state", "first", "forall", "exists")

Extreme = Literal["min", "max"]


class Question(NamedTuple):
    goal: Goal
    start: Start | None = None  # `None` stands for the model's only initial state.
    extreme: Extreme | None = None  # The question asks for this extreme of the values of the start's states.
    claim: Claim | None = None
    measures: Sequence[Measure] = ()
    monitors: Sequence[Monitor] = ()
    frozen: frozenset[Term] = frozenset()  # the params whose values are built into the monitors
    warnings: Sequence[Diagnostic] = ()

    @property
    def needs_own_spec(self) -> bool:
        """Tell whether the question adds something to the spec that would change the answers to other questions."""
        return bool(self.start or self.claim or self.goal.stop or self.measures or self.monitors or self.frozen)


class Questions:
    """Reads the properties of one model. The constructor also defines the built-in labels "init" and "deadlock"."""

    def __init__(self, system: System, moves: Moves) -> None:
        self._system, self._goals, scope = system, Goals(system), system.scope
        self._initial = initial_condition(system)
        self.start = declared_start(system)
        scope.built_in_labels["init"] = cache(lambda: self._label("initial", self._initial))
        scope.built_in_labels["deadlock"] = cache(lambda: self._label("deadlocked", moves.deadlock()))

    def _label(self, name: str, term: Term) -> Term:
        return self._system.scope.terms.named(self._system.scope.names.claim(name), term)

    def question(self, formula: Node) -> Question:
        is_filtered = formula.operator == "filter"
        inner = formula.operands[0] if is_filtered else formula
        states = formula.operands[1] if is_filtered and len(formula.operands) > 1 else None
        if inner.operator == "=>" and _is_init(inner.operands[0]) and inner.operands[1].query and not states:
            states, inner = inner.operands  # This was the way to ask about the initial states before PRISM 4.
        monitors = Monitors(self._system.scope)
        question = self._unfiltered(inner, monitors)
        question = question._replace(monitors=monitors.collected(), frozen=frozenset(monitors.frozen))
        if not is_filtered or formula.text in _FILTERS_THAT_PRINT:  # `solve` prints every state's value anyway.
            kind = "forall" if question.claim else "avg" if is_filtered else "state"
            return self._filtered(question, self.start, kind, formula.place)
        if formula.text not in (_FILTERS_OF_TRUTHS if question.claim else _FILTERS_OF_NUMBERS):
            raise formula.place.unsupported(f"`filter({formula.text}, ...)` of this property")
        return self._filtered(question, self._start(states, formula.place), formula.text, formula.place)

    def _unfiltered(self, formula: Node, monitors: Monitors) -> Question:
        if (formula.operator, formula.text) == ("call", "multi"):
            if self._system.players or self._system.has_intervals:
                raise formula.place.unsupported("`multi(...)` in a game or with intervals")
            goal, measures = objective_and_measures(self._goals, formula, monitors)
            warnings = [*strict_bound_warnings(formula), *tradeoff_advice(goal, measures, formula.place)]
            return Question(goal, measures=measures, warnings=warnings)
        if not (query := formula.query):
            parts = post_order([formula], lambda each: each.operands)
            has_query = any(part.query for part in parts)
            raise formula.place.unsupported(
                "expressions over properties" if has_query else "properties without `P`, `R`, `S` or `T`"
            )
        goal = self._goals.goal(query, monitors)
        if not query.threshold:
            return Question(goal)
        level = self._goals.level(query, query.threshold)
        if goal.average or self._system.hidden:
            what = "a long-run average" if goal.average else "the value of a belief"
            message = f"the spec gives the number alone, since its properties cannot read {what}"
            self._system.warnings.append(query.place.warning("threshold", message))
        return Question(goal, claim=Claim(query.threshold.relation, level))

    def _start(self, states: Node | None, place: Place) -> Start:
        """Start in a filter's states. They must be reachable, which is known in advance only for initial states."""
        scope = self._system.scope
        condition = scope.typed(states, "bool", "the states of a `filter`") if states else scope.terms.true
        wanted, initial = set(conjuncts(condition)), set(conjuncts(self._initial))
        if wanted == initial:
            return self.start
        if wanted > initial or self._pins_all(condition):
            if start := start_where(self._system, condition, place):
                return start
            raise place.error("property", "no state meets this `filter`")
        hint = "import the property without it: `mdpspec solve` gives the value of every state"
        raise place.unsupported("a `filter` over other states than initial ones, unless it pins each variable", hint)

    def _pins_all(self, condition: Term) -> bool:
        pins = filter(None, (pinned(self._system.scope.terms, each) for each in conjuncts(condition)))
        return len(dict(pins)) == len(self._system.variables)

    def _filtered(self, question: Question, start: Start, kind: str, place: Place) -> Question:
        if start.is_single:
            return question if start is self.start else question._replace(start=start)
        if question.measures:
            raise place.unsupported("`multi(...)` from several initial states")
        if kind == "state":
            hint = 'say which value you want, as in `filter(max, ..., "init")`; `min` and `avg` work too'
            raise place.error("property", "there are several initial states, each with its own value", hint)
        if kind in ("sum", "range"):
            raise place.unsupported(f"`filter({kind}, ...)` over several states", "`min`, `max` and `avg` are read")
        if kind == "first":
            return question._replace(start=start.first())
        extreme: Extreme | None = "min" if kind == "min" else "max" if kind == "max" else None
        if question.claim:
            extreme = "min" if (">" in question.claim.relation) != (kind == "exists") else "max"
        return question._replace(start=start, extreme=extreme)


def _is_init(node: Node) -> bool:
    return (node.operator, node.text) == ("label", "init")
