"""Turns a condition on initial states, such as `init ... endinit`, into the start of a spec."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mdpspec.interop.prism.frontend.ast import Constant, Place, Value
from mdpspec.interop.prism.frontend.pins import conjuncts, pinned
from mdpspec.interop.prism.frontend.resolve import System, Variable
from mdpspec.interop.prism.frontend.typed_expressions import Term, Terms, leaves
from mdpspec.interop.prism.translate.bounds import require_defined

_MOST_TRIED = 300_000  # The search for initial states tries at most this many partial states.


@dataclass
class Start:
    """A set of initial states. All combinations of its independent parts are equally likely."""

    fixed: dict[Term, Term] = field(default_factory=dict)
    free: list[Variable] = field(default_factory=list)  # Each of these takes all its values.
    listed: dict[tuple[Term, ...], list[tuple[Term, ...]]] = field(default_factory=dict)
    frozen: set[Term] = field(default_factory=set)  # The search for the states used the values of these params.

    @property
    def is_single(self) -> bool:
        return not self.free and not self.listed

    def first(self) -> Start:
        fixed = self.fixed | {variable.term: variable.low for variable in self.free}
        for variables, rows in self.listed.items():
            fixed.update(zip(variables, rows[0], strict=True))
        return Start(fixed, frozen=self.frozen)


def initial_condition(system: System) -> Term:
    terms = system.scope.terms
    if system.initial is None:
        return terms.every(terms.comparison("==", *pair) for pair in declared_start(system).fixed.items())
    if any(variable.initial for variable in system.variables):
        message = "with `init ... endinit`, no variable may have an `init` of its own"
        raise system.initial.place.error("initial", message)
    return system.scope.typed(system.initial.condition, "bool", "`init ... endinit`")


def declared_start(system: System) -> Start:
    if system.initial is None:
        zero = system.scope.terms.literal(0)
        return Start({each.term: each.initial or (each.low if each.bounded else zero) for each in system.variables})
    if start := start_where(system, initial_condition(system), system.initial.place):
        return start
    raise system.initial.place.error("initial", "no state meets `init ... endinit`")


def start_at(system: System, state: Mapping[str, Value]) -> Start:
    """Start in a state that was chosen by solving. Any param could change that choice, so all are frozen."""
    scope = system.scope
    constants = [scope.lookup(each) for each in scope.declared.values() if isinstance(each, Constant)]
    fixed = {each.term: scope.terms.literal(state[each.term.detail]) for each in system.variables}
    return Start(fixed, frozen=set(constants))


def start_where(system: System, condition: Term, place: Place) -> Start | None:
    """Start in the states that meet the condition. Return `None` if there are none."""
    terms, parts = system.scope.terms, conjuncts(condition)
    require_defined([condition, *(end for variable in system.variables for end in (variable.low, variable.high))])
    start = Start()
    for variables, tests in _independent(system.variables, parts):
        first = variables[0] if variables else None
        pin = pinned(terms, tests[0]) if len(tests) == 1 else None
        if first and not tests and first.low is not first.high:
            start.free.append(first)
            continue
        if not (found := _search(terms, variables, tests, place)):
            return None
        if pin:  # The variable's value can still follow the params.
            start.fixed[pin[0]] = pin[1]
            continue
        names = tuple(variable.term for variable in variables)
        rows = [tuple(map(terms.literal, values)) for values in found]
        if len(rows) == 1:
            start.fixed.update(zip(names, rows[0], strict=True))
        else:
            start.listed[names] = rows
        start.frozen.update(leaves([*tests, *(end for each in variables for end in (each.low, each.high))], "param"))
    return start


def _independent(variables: Sequence[Variable], tests: Iterable[Term]) -> list[tuple[list[Variable], list[Term]]]:
    """Group the variables so that each test reads only one group, and return each group with its tests."""
    group_of = {variable.term: variable.term for variable in variables}
    reads = {test: leaves([test], "variable") for test in tests}
    for read in reads.values():
        joined = {group_of[variable] for variable in read}
        if len(joined) > 1:
            group_of.update({name: read[0] for name, group in group_of.items() if group in joined})
    groups: dict[Term | None, tuple[list[Variable], list[Term]]] = defaultdict(lambda: ([], []))
    for variable in variables:
        groups[group_of[variable.term]][0].append(variable)
    for test, read in reads.items():
        groups[group_of[read[0]] if read else None][1].append(test)
    return list(groups.values())


def _search(terms: Terms, variables: Sequence[Variable], tests: Sequence[Term], place: Place) -> list[list[Value]]:
    """List the states that pass the tests. A partial state is dropped as soon as a test fails."""
    condition = terms.every(tests)
    pins = dict(filter(None, (pinned(terms, test) for test in tests)))
    states: list[dict[Term, Value]] = [{}]
    budget = _MOST_TRIED
    for variable in variables:
        values = _values(terms, variable, pins.get(variable.term))
        if (budget := budget - len(states) * len(values)) < 0:
            hint = "give more of the variables their values"
            raise place.unsupported(f"a set of initial states that takes over {_MOST_TRIED:,} tries to list", hint)
        longer = (state | {variable.term: value} for state in states for value in values)
        states = [state for state in longer if terms.value(condition, state) is not False]
    return [list(state.values()) for state in states if terms.value(condition, state)]


def _values(terms: Terms, variable: Variable, pin: Term | None) -> Sequence[Value]:
    low, high = terms.value(variable.low), terms.value(variable.high)
    if low is None or high is None:
        return []
    if pin:
        return [value for value in [terms.value(pin)] if value is not None and low <= value <= high]
    return (False, True) if variable.term.type == "bool" else range(int(low), int(high) + 1)
