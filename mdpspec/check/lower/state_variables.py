"""State variables, and what their names stand for at one point of a step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from mdpspec.check.diagnose import static_errors
from mdpspec.check.partial_eval.arrays import cell_names, size_of
from mdpspec.check.partial_eval.scalars import bounds_of
from mdpspec.check.partial_eval.values import (
    Array,
    Axis,
    Faulting,
    Pool,
    Residual,
    Stored,
    Symbol,
    Symbols,
    Value,
)
from mdpspec.diagnostics import Span
from mdpspec.ir.expressions import Current, Next
from mdpspec.ir.interval_analysis import ANY_REAL, LARGEST, SMALLEST, Bounds
from mdpspec.support.caching import cached_property
from mdpspec.tensors.names import Kind, Variable

# A real variable's rounding error is assumed to be at most this share of the smallest gap in its domain.
_ERROR_PER_GAP = 1e-6


@dataclass(eq=False)
class Declared:
    """One `state` declaration."""

    name: str
    kind: Kind
    members: range | tuple[Any, ...]
    axes: tuple[Axis, ...]
    span: Span | None
    gridded: bool = False
    # The members of a real domain as the spec computed them, from which their rounding errors are worked out.
    computed: Sequence[Value] = ()

    @cached_property
    def size(self) -> int:
        return size_of(self.axes)

    @cached_property
    def domain(self) -> range | tuple[int, ...] | tuple[float, ...]:
        if isinstance(self.members, range) or self.kind == "real":
            return self.members
        codes = tuple(each.code if isinstance(each, Symbol) else int(each) for each in self.members)
        run = range(codes[0], codes[0] + len(codes))
        return run if codes == tuple(run) else codes

    @cached_property
    def bounds(self) -> Bounds:
        domain = self.domain
        return (domain[0], domain[-1]) if isinstance(domain, range) else (min(domain), max(domain))

    @cached_property
    def origin(self) -> Stored:
        """The origin of a real variable that holds a member of its domain."""
        gap = min((above - below for below, above in pairwise(sorted(self.members))), default=1.0)
        return Stored(self.computed, None, _ERROR_PER_GAP * gap)

    @cached_property
    def cell_names(self) -> list[str]:
        return cell_names(self.name, self.axes)

    def variables(self) -> Iterator[Variable]:
        return (Variable(name, self.kind, self.domain, self.gridded) for name in self.cell_names)


class Layout:
    """Numbers the scalar state variables. Each declaration owns a consecutive run of them."""

    def __init__(self, states: Sequence[Declared] = ()) -> None:
        self.states: dict[str, Declared] = {}
        self.first: dict[str, int] = {}
        self.owners: list[Declared] = []  # the declaration of each variable
        for state in states:
            self.add(state)

    def add(self, state: Declared) -> None:
        self.states[state.name] = state
        self.first[state.name] = len(self.owners)
        self.owners += [state] * state.size

    def current(self, variable: int) -> Current:
        """Return the expression that reads a variable in a state of the model, bounded by the variable's domain."""
        state = self.owners[variable]
        return Current(state.kind == "real", *state.bounds, variable)


class StateEnvironment:
    """The state as expressions see it: before a step, during a step, or as the step's attempted result."""

    def __init__(
        self, layout: Layout, symbols: Symbols, implicit: Mapping[str, Value], attempted: bool = False
    ) -> None:
        self.layout = layout
        self.implicit = implicit  # the values of the names that need no declaration, such as `step`
        self.lasting: dict[Any, Value] = {}  # the cached values of variables and lets that read no primes
        # The cached values that read primes or a solution. This is emptied whenever they may change.
        self.passing: dict[Any, Value] = {}
        self.reach: dict[int, Bounds] = {}  # bounds on the variables that may have been set outside their domains
        self._reach_before: dict[int, Bounds] = {}  # `reach` as it was when this phase of the step began
        self._origins: dict[int, Stored] = {}  # the origins of the real variables that may have been set
        self._origins_before: dict[int, Stored] = {}  # `_origins` as it was when this phase of the step began
        self._within_domains = self.lasting
        self._symbols = symbols
        self._attempted = attempted
        self._nexts: dict[int, Residual] = {}

    def memo(self, reads: Mapping[str, Any]) -> dict[Any, Value]:
        return self.passing if "prime" in reads or "query" in reads or "expected" in reads else self.lasting

    def begin(self, reach: Mapping[int, Bounds]) -> None:
        """Start a new step. `reach` gives bounds for the primed variables that may lie outside their domains."""
        for variable in (*self.reach, *reach, *self._origins):
            self._nexts.pop(variable, None)
        self.reach = dict(reach)
        self.passing = {}
        self._reach_before = {}
        self._origins, self._origins_before = {}, {}
        self.lasting = self._within_domains

    def rebase(self) -> None:
        """Start a new phase of the step, in which names without primes stand for the results so far."""
        if (self.reach, self._origins) != (self._reach_before, self._origins_before):
            self._reach_before, self._origins_before = dict(self.reach), dict(self._origins)
            self.lasting = {}
            self.passing = {}

    def note_set(self, variable: int, value: Value) -> None:
        if isinstance(value, Faulting):
            return
        state = self.layout.owners[variable]
        if state.kind == "real":
            self._origins[variable] = Stored([self._next(variable), value], None, state.origin.most_error)
        low, high = known = self.reach.get(variable, state.bounds)
        least, most = bounds_of(value)
        if (widened := (min(low, least), max(high, most))) != known:
            self.reach[variable] = widened
        if widened != known or state.kind == "real":
            self._nexts.pop(variable, None)
            self.passing = {}

    def read(self, name: str, primed: bool, span: Span | None) -> Value:
        memo = self.passing if primed else self.lasting
        if (name, primed) not in memo:
            memo[name, primed] = self._whole(name, primed, span)
        return memo[name, primed]

    def _whole(self, name: str, primed: bool, span: Span | None) -> Value:
        state, first = self.layout.states[name], self.layout.first[name]
        cells = [self.cell(variable, primed, span) for variable in range(first, first + state.size)]
        return Array(name, state.axes, Pool(cells)) if state.axes else cells[0]

    def cell(self, variable: int, primed: bool = False, span: Span | None = None) -> Value:
        state = self.layout.owners[variable]
        if primed:
            return self._next(variable)
        current = Current(state.kind == "real", *self._current_bounds(variable), variable)
        return self._scalar(state, current, self._origins_before)

    def _next(self, variable: int) -> Residual:
        if variable not in self._nexts:
            state = self.layout.owners[variable]
            primed = Next(state.kind == "real", *self.reach.get(variable, state.bounds), variable)
            self._nexts[variable] = self._scalar(state, primed, self._origins)
        return self._nexts[variable]

    def _current_bounds(self, variable: int) -> Bounds:
        state = self.layout.owners[variable]
        if not self._attempted or state.kind == "bool":
            return self._reach_before.get(variable, state.bounds)
        if state.kind == "symbol":
            return 0, len(self._symbols.coded) - 1
        return ANY_REAL if state.kind == "real" else (SMALLEST, LARGEST)

    def _scalar(self, state: Declared, expression: Current | Next, origins: Mapping[int, Stored]) -> Residual:
        origin = origins.get(expression.variable, state.origin) if state.kind == "real" else None
        return Residual(state.kind, expression, self._symbols if state.kind == "symbol" else None, origin=origin)


class StartEnvironment(StateEnvironment):
    """The state while `start` sets it."""

    def __init__(self, layout: Layout, symbols: Symbols) -> None:
        super().__init__(layout, symbols, {"step": 0, "time": 0.0})
        self.assigned: set[int] = set()

    def memo(self, reads: Mapping[str, Any]) -> dict[Any, Value]:
        return self.passing

    def note_set(self, variable: int, value: Value) -> None:
        super().note_set(variable, value)
        self.assigned.add(variable)
        self.passing = {}

    def read(self, name: str, primed: bool, span: Span | None) -> Value:
        return super().read(name, True, span)

    def cell(self, variable: int, primed: bool = False, span: Span | None = None) -> Value:
        if variable in self.assigned:
            return super().cell(variable, primed, span)
        state = self.layout.owners[variable]
        return Faulting(static_errors.read_before_set(state.cell_names[variable - self.layout.first[state.name]], span))
