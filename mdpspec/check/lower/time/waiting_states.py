"""The internal variables of a program whose steps are split, and what can be read from them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

import numpy as np

from mdpspec.check.lower.time.phases import Phase
from mdpspec.check.partial_eval.scalars import compare, expression_of
from mdpspec.check.partial_eval.values import Residual, Value
from mdpspec.ir.expressions import Current, Expr, Local, Lookup, Snap
from mdpspec.ir.operators import constant, make
from mdpspec.ir.program import TIME, Program
from mdpspec.ir.splitting import UNUSED_START, Phases
from mdpspec.ir.statements import Let, Set
from mdpspec.support.spreadsheet_quoting import unused
from mdpspec.tensors.names import Variable

RACING, ARRIVING, ENDING = range(3)  # A step that has reached a terminal, or run `end`, only lasts out its duration.
_ANY_REAL = (-1e300, 1e300)


class WaitingStates:
    """Adds the clock, and then the internal variables, after those of a program."""

    def __init__(self, program: Program, phases: Sequence[Phase], unit: Fraction | None, shows_clock: bool) -> None:
        """There are no `phases` if nothing depends on the clock. Steps begin at multiples of the `unit`, if any."""
        self.variables, self._own = list(program.variables), len(program.variables)
        self.phases, self.unit = phases, unit
        self._slots: dict[Local, Current] = {}
        self._clock: Current | None = None
        self.phase: Expr = constant(0)
        if phases:
            name = unused(TIME, [each.name for each in self.variables])
            labels = tuple(each.label for each in phases)
            self._clock = self._added(clock := Variable(name, "real", labels, internal=not shows_clock))
            self.phase = make("max", False, [Snap(False, -1, len(phases) - 1, clock, self._clock), constant(0)])
        self.doing = self._integer("doing", UNUSED_START, len(program.actions))  # 1 more than the action's place
        self.fate = self._integer("fate", RACING, ENDING)
        # A fixed duration ends at a multiple of the unit if the clock still runs, and otherwise has a length.
        self.until = self._integer("until", 0, 2**62 if unit else 0)
        self.length = self._real("length")

    @property
    def described(self) -> Phases | None:
        if self._clock is None:
            return None
        labels, begins = tuple(each.label for each in self.phases), tuple(float(each.begin) for each in self.phases)
        ends = tuple(math.inf if each.end is None else float(each.end) for each in self.phases)
        return Phases(self._clock.variable, labels, begins, ends)

    @property
    def is_deciding(self) -> Value:
        return compare("eq", read(self.doing), 0)

    @property
    def is_last_phase(self) -> Value:
        return compare("eq", read(self.phase), len(self.phases) - 1) if self.phases[1:] else True

    def of_phase(self, figures: Iterable[float]) -> Value:
        """Look up the current phase's entry among one figure for each phase."""
        column = np.array(list(figures))
        if column.min() == column.max():
            return column[0].item()
        return read(Lookup(column.dtype.kind == "f", column.min().item(), column.max().item(), column, self.phase))

    def setting(self, values: Mapping[Current, Value]) -> list[Set]:
        return [Set(each.variable, expression_of(value, each.real), None) for each, value in values.items()]

    def remembering(self, given: Iterable[Local]) -> dict[Current, Value]:
        """Give each local a variable, which keeps its value while the step waits."""
        for local in given:
            if local not in self._slots:
                low, high = min(local.low, 0), max(local.high, 0)
                self._slots[local] = (
                    self._real(local.name) if local.real else self._integer(local.name, int(low), int(high))
                )
        return {self._slots[local]: read(local) for local in given}

    def recalling(self, given: Iterable[Local]) -> list[Let]:
        return [Let(local, self._slots[local]) for local in given]

    def clearing(self, given: Iterable[Local] | None = None) -> list[Set]:
        """Make a decision due. By default that clears the variables of every action's locals."""
        slots = self._slots.values() if given is None else [self._slots[local] for local in given]
        return self.setting(dict.fromkeys([self.doing, self.fate, self.until, self.length, *slots], 0))

    def next_phase(self) -> list[Set]:
        later = [each.label for each in (*self.phases[1:], *self.phases[-1:])]
        return [] if self._clock is None else self.setting({self._clock: self.of_phase(later)})

    def starting(self) -> list[Set]:
        return [
            Set(place, constant(0.0 if each.kind == "real" else 0), None)
            for place, each in enumerate(self.variables)
            if place >= self._own
        ]

    def _integer(self, name: str, low: int, high: int) -> Current:
        return self._added(Variable(f"({name} {len(self.variables)})", "int", range(low, high + 1), internal=True))

    def _real(self, name: str) -> Current:
        return self._added(Variable(f"({name} {len(self.variables)})", "real", _ANY_REAL, exact=True, internal=True))

    def _added(self, variable: Variable) -> Current:
        self.variables.append(variable)
        return Current(variable.kind == "real", variable.domain[0], variable.domain[-1], len(self.variables) - 1)


def read(expression: Expr) -> Value:
    return Residual("real" if expression.real else "int", expression)
