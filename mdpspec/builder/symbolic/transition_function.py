"""A whole program as terms: where it stops, how it starts, and what each action does."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from mdpspec.builder.codegen.callbacks import HostCalls
from mdpspec.builder.symbolic.if_conversion import SymbolicExecution
from mdpspec.builder.symbolic.lower_expressions import ExpressionLowering
from mdpspec.builder.symbolic.open_numbers import OpenNumbers
from mdpspec.builder.symbolic.operators import Arithmetic
from mdpspec.builder.symbolic.phases import StepExecution
from mdpspec.builder.symbolic.state_encoding import KeySpace, StateKeys
from mdpspec.builder.symbolic.step import ActionFamily, ArgumentLoop, Cell, Step, ValueAndFault
from mdpspec.builder.symbolic.term import Term
from mdpspec.builder.symbolic.terms import Terms
from mdpspec.ir.expressions import Current, Expr, Local
from mdpspec.ir.program import Action, Argument, Program
from mdpspec.ir.traversal import inputs_of
from mdpspec.limits import Limits
from mdpspec.support.caching import cached_property
from mdpspec.tensors.names import Variable

_SIGNS = {"reward": 1, "cost": -1, "probability": 0}


def variables_of(program: Program) -> tuple[Variable, ...]:
    """Return the variables of the model's states, which include `step` if the program is time-expanded."""
    step = Variable("step", "int", range((program.objective.horizon or 0) + 1))
    return (step, *program.variables) if program.time_expanded else program.variables


class TransitionFunction:
    def __init__(self, program: Program, limits: Limits) -> None:
        self.program = program
        self.terms = Terms()
        self.keys = StateKeys(self.terms, variables_of(program))
        self._clock = self.keys.leaves[: program.time_expanded]
        arithmetic = Arithmetic(self.terms, HostCalls(self.terms, limits.outcomes))
        self.lowering = ExpressionLowering(arithmetic, self.keys.values[program.time_expanded :])
        self.lowering.bind(program.step, self._clock[0] if program.time_expanded else self.terms.int_zero)
        self.open_numbers = OpenNumbers(program, self.lowering)
        read = inputs_of(obstacle.condition for obstacle in program.obstacles)
        self._unread_by_obstacles = set(range(len(program.variables)))
        self._unread_by_obstacles -= {each.variable for each in read if isinstance(each, Current)}

    @property
    def has_horizon(self) -> bool:
        """Whether the objective has a horizon, either in steps or in real time."""
        time = self.program.time
        return self.program.objective.horizon is not None or (time is not None and time.horizon is not None)

    def checked(self, expression: Expr) -> ValueAndFault:
        return ValueAndFault(*self.lowering.checked(expression))

    def execution(self) -> SymbolicExecution:
        self.lowering.restart()
        return SymbolicExecution(self.lowering, _SIGNS[self.program.objective.noun])

    def stops(self) -> Term:
        """Return a term for whether the state takes no action. `terminal_values` checks every state for faults."""
        objective = self.program.objective
        conditions = [objective.goal, objective.avoid, *(terminal.condition for terminal in self.program.terminals)]
        tests = [self.checked(condition) for condition in conditions if condition]
        out_of_time = [self.terms.equal(step, self.terms.constant(step.high)) for step in self._clock]
        return self.terms.any([*(test.value for test in tests), *out_of_time])

    def is_obstacle(self) -> ValueAndFault:
        execution = self.execution()
        blocked = self._step(execution).meet_obstacles(self.lowering, self.terms.true, paying=False)
        return ValueAndFault(blocked, self.terms.any(execution.faults))

    @cached_property
    def start(self) -> Step:
        return self._step(self.execution()).start(self.program.start or ())

    @cached_property
    def families(self) -> list[ActionFamily]:
        return [self.family(action) for action in self.program.actions]

    @cached_property
    def labels(self) -> KeySpace:
        """The keys of the actions."""
        return KeySpace([[cell.leaf for cell in family.cells] for family in self.families])

    def family(self, action: Action) -> ActionFamily:
        arguments = tuple(self._argument(number, argument) for number, argument in enumerate(action.arguments))
        return ActionFamily(arguments, self.checked(action.guard), self._step(self.execution()).step(action.body))

    def _step(self, execution: SymbolicExecution) -> StepExecution:
        return StepExecution(self.program, self.keys, execution, self._unread_by_obstacles)

    def _argument(self, number: int, argument: Argument) -> ArgumentLoop:
        count = self.checked(argument.count)
        place = self.terms.leaf(("place", number), (0, max(count.value.high - 1, 0)))
        self.lowering.bind(argument.place, place)
        keep = self.checked(argument.keep)
        pairs = enumerate(zip(argument.cells, argument.values, strict=True))
        cells = tuple(self._cell(("cell", number, index), local, value) for index, (local, value) in pairs)
        return ArgumentLoop(place, count, keep, cells)

    def _cell(self, name: Hashable, local: Local, expression: Expr) -> Cell:
        terms, given = self.terms, self.checked(expression)
        value = given.value
        if value.real and value.op == "load":  # use an index: it makes a far smaller key, and allows tabulation
            points, ranks = np.unique(value.data.array, return_inverse=True)
            leaf = terms.leaf(name, (0, len(points) - 1))
            self.lowering.bind(local, terms.load(points, leaf))
            return Cell(leaf, ValueAndFault(terms.load(ranks, value.parts[0]), given.fault), points)
        low = max(local.low, value.low)
        leaf = terms.leaf(name, (low, max(low, min(local.high, value.high))), local.real)
        self.lowering.bind(local, leaf)
        return Cell(leaf, given)
