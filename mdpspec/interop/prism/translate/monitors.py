"""Monitors are variables that a property adds to the spec, to remember what it needs to know about the path so far.

A monitor describes the path before the current state. It therefore has the same first value in every initial state,
and its next value depends only on the state that is being left and on the label of the move.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from mdpspec.interop.prism.frontend.ast import Type
from mdpspec.interop.prism.frontend.resolve import System, Variable
from mdpspec.interop.prism.frontend.scope import Scope
from mdpspec.interop.prism.frontend.typed_expressions import Term, leaves
from mdpspec.interop.prism.translate.expressions import Writer, new
from mdpspec.support.caching import cached_property
from mdpspec.syntax.ast import expressions as e
from mdpspec.syntax.ast.spec import Rule
from mdpspec.syntax.ast.statements import Assign


class Monitor(NamedTuple):
    variable: Variable  # It starts at its lowest value.
    next: Term
    next_by_label: Mapping[str, Term] = {}  # These replace `next` in the moves that have these labels.
    counts_self_loops: bool = False  # Even a move that stays in a deadlock can change the answer.


class Monitors:
    """Collects the monitors of one property."""

    def __init__(self, scope: Scope) -> None:
        self._terms, self._names = scope.terms, scope.names
        self._added: list[Monitor] = []
        self._flags: dict[Term, Term] = {}  # by the condition that raises them
        self._step_limits: list[Term] = []
        self.frozen: set[Term] = set()  # the params whose values are built into the monitors

    def variable(self, name: str, kind: Type, high: Term) -> Variable:
        """Make a variable with a free name, which runs from 0 or `false` to `high`."""
        term = self._terms.make("variable", kind, (), self._names.claim(name))
        return Variable(term, self._terms.literal(False if kind == "bool" else 0), high, True, None)

    def add(self, monitor: Monitor) -> None:
        self._added.append(monitor)

    def freeze(self, terms: Iterable[Term]) -> None:
        """Note that the present values of these terms were used, so that `--set` must not change them later."""
        self.frozen.update(leaves(terms, "param"))

    def has_held(self, condition: Term) -> Term:
        """Return a flag that says whether the condition held in an earlier state."""
        if condition not in self._flags:
            name = f"seen_{condition.detail}" if condition.kind == "let" else "seen"
            flag = self.variable(name, "bool", self._terms.true)
            self.add(Monitor(flag, self._terms.some([flag.term, condition])))
            self._flags[condition] = flag.term
        return self._flags[condition]

    def steps_taken(self, relation: str, number: Term) -> Term:
        """Compare the number of steps so far with a constant. The counter stops once no comparison can change."""
        self._step_limits.append(number if relation == ">=" else self._terms.sum([number, self._terms.literal(1)]))
        return self._terms.comparison(relation, self._steps, number)

    @cached_property
    def _steps(self) -> Term:
        return self._terms.make("variable", "int", (), self._names.claim("steps"))

    def collected(self) -> list[Monitor]:
        terms, limits = self._terms, list(dict.fromkeys(self._step_limits))
        if not limits:
            return self._added
        most = terms.make("call", "int", limits, "max") if len(limits) > 1 else limits[0]
        counted = terms.make("call", "int", [terms.sum([self._steps, terms.literal(1)]), most], "min")
        return [*self._added, Monitor(Variable(self._steps, terms.literal(0), most, True, None), counted)]


class MonitorUpdates:
    """Writes the statements that advance the monitors.

    One rule does so where it can. In continuous time a rule would run before the wait, and so the monitors would be a
    state ahead while time passes. There, and where the label matters, each move advances the monitors itself.
    """

    def __init__(self, system: System, monitors: Sequence[Monitor], write: Writer) -> None:
        self._write = write
        self._in_moves = [each for each in monitors if system.has_time or each.next_by_label]
        self._in_rule = [each for each in monitors if not (system.has_time or each.next_by_label)]
        self.counts_self_loops = any(each.counts_self_loops for each in monitors)

    def of_label(self, label: str | None) -> tuple[Assign, ...]:
        """Return the updates that a move with this label makes. A deadlock has the label `None`."""
        return tuple(self._updates(self._in_moves, label))

    def rules(self) -> Iterator[Rule]:
        if body := tuple(self._updates(self._in_rule, None)):
            yield new(Rule, body=body)

    def _updates(self, monitors: Sequence[Monitor], label: str | None) -> Iterator[Assign]:
        for monitor in monitors:
            value = monitor.next if label is None else monitor.next_by_label.get(label, monitor.next)
            if value is not monitor.variable.term:
                target = new(e.Name, name=monitor.variable.term.detail, primed=True)
                yield new(Assign, kind="set", target=target, value=self._write(value))
