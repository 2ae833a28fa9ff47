"""The native code of a stored build. If its program leaves parameters open, the code serves all their values."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from mdpspec.builder.codegen.batch_evaluation import term_columns
from mdpspec.builder.codegen.successors import SuccessorFunctions
from mdpspec.builder.explore.terminal_values import TerminalValues, compile_terminal_values
from mdpspec.builder.factor.plan import Plan, plan, shares_rows
from mdpspec.builder.symbolic.paths import dynamics_of
from mdpspec.builder.tuning import Tuning
from mdpspec.ir.program import Program
from mdpspec.limits import Limits
from mdpspec.support import progress
from mdpspec.support.caching import cached_property
from mdpspec.tensors.packing import Keys


class SharedCode:
    """The compiled functions of one program. Each is planned and compiled when it is first needed."""

    def __init__(self, program: Program, limits: Limits, tuning: Tuning | None = None) -> None:
        self.dynamics = dynamics_of(program, limits)
        self._limits = limits
        self._tuning = tuning or Tuning()
        self._plans: dict[bool, list[Plan]] = {}
        self._functions: dict[tuple[int, frozenset[str | None]], SuccessorFunctions] = {}
        self._lock = threading.RLock()

    @contextmanager
    def running(self, program: Program) -> Iterator[None]:
        """Lock the code for this thread, and set its open parameters to the values that `program` gives them."""
        with self._lock:
            self.dynamics.open_numbers.fill(program)
            for functions in self._functions.values():
                functions.probes.clear()
            yield

    def plans(self, dense_numbering: bool) -> list[Plan]:
        if dense_numbering not in self._plans:
            with progress.timed("running the actions on symbols, and planning their stages"):
                plans = self._plans[dense_numbering] = plan(self.dynamics, self._tuning, dense_numbering)
            stages = max(map(len, plans), default=1)
            progress.logger.info(
                "steps are %s%s%s",
                "flat" if stages == 1 else f"factored in up to {stages} stages",
                ", with dense numbering" * dense_numbering,
                ", and share rows" * shares_rows(plans),
            )
        return self._plans[dense_numbering]

    def successors(self, plans: Sequence[Plan], names: Collection[str | None]) -> SuccessorFunctions:
        """Return the successor functions that keep totals of the terms `names`. `plans` must come from `self.plans`."""
        key = id(plans), frozenset(names)
        if key not in self._functions:
            with progress.timed("generating code"):
                self._functions[key] = SuccessorFunctions(self.dynamics, plans, names, self._limits, self._tuning)
        return self._functions[key]

    @cached_property
    def terminal_values(self) -> Callable[[Keys], TerminalValues]:
        return compile_terminal_values(self.dynamics)

    @cached_property
    def opponent(self) -> Callable[[Keys], list[np.ndarray]]:
        """A function that flags the keys at which the opponent moves, and those at which the test faults."""
        assert self.dynamics.program.opponent
        test = self.dynamics.checked(self.dynamics.program.opponent.condition)
        return term_columns(self.dynamics, [], [test.value, test.fault])

    @cached_property
    def obstacles(self) -> Callable[[Keys], list[np.ndarray]]:
        """A function that flags the keys that are obstacles, and those at which the test faults."""
        obstacle = self.dynamics.is_obstacle()
        return term_columns(self.dynamics, [], [obstacle.value, obstacle.fault])
