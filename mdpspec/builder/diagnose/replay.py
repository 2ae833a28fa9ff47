"""Builds the error for a fault that generated code has flagged, by replaying its state in the interpreter."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from mdpspec.diagnostics import Diagnostic, MdpError, SpecError
from mdpspec.ir.interpreter.interpreter import Choice, Interpreter, State
from mdpspec.ir.program import Program
from mdpspec.limits import Limits
from mdpspec.tensors.names import show_state
from mdpspec.tensors.tables import ActionTable, StateTable

_IN_ORDER = 3_000  # each round tries this many outcomes in order, then as many at random, shared among the actions
_ROUNDS = 20
_PATH_ENDS = 4  # steps that are shown at each end of a long path


class Witness:
    """A state that an error refers to, optionally with a path that reaches it."""

    def __init__(self, program: Program, limits: Limits, states: StateTable, index: int) -> None:
        self._program = program
        self.interpreter = Interpreter(program, limits)
        scalars = states.scalars(index)
        self._time_expanded = time_expanded = len(scalars) > len(program.variables)
        self.step = scalars[0] if time_expanded else 0
        self.state: State = scalars[time_expanded:]
        self.shown = states.state(index)
        self.path: list[tuple[dict[str, Any], str]] = []
        self.steps = 0

    def follow(self, path: Sequence[tuple[int, int]], states: StateTable, actions: ActionTable) -> None:
        """Notes the states and choices that lead here from the start."""
        self.steps = len(path)
        kept = path if self.steps <= 2 * _PATH_ENDS + 1 else [*path[:_PATH_ENDS], *path[-_PATH_ENDS:]]
        self.path = [(states.state(state), actions.label(actions.of_choice[choice])) for state, choice in kept]

    def place(self, diagnostic: Diagnostic, action: str | None = None) -> Diagnostic:
        notes = [f"in the state {show_state(self.shown)}"] if self.shown else []
        notes += [f"under the action {action}"] if action else []
        witness = diagnostic.witness | {"state": self.shown} | ({"action": action} if action else {})
        if self.path:
            witness["path"] = [{"state": state, "action": label} for state, label in self.path]
        return replace(diagnostic, notes=(*notes, *diagnostic.notes, *self._path_notes()), witness=witness)

    def _path_notes(self) -> Sequence[str]:
        lines = [f"  {show_state(state)}" + (f", then {label}" if label else "") for state, label in self.path]
        if self.steps > len(lines):
            lines.insert(_PATH_ENDS, f"  ... {self.steps - len(lines):,} more steps")
        return ["a shortest path from the start:", *lines] if lines else []

    @contextmanager
    def placing(self, action: Choice | None = None) -> Iterator[None]:
        """Add this state, the action and the path to any error that the interpreter raises within the block."""
        try:
            yield
        except MdpError as error:
            label = self.interpreter.label(action) if action else None
            family = SpecError if isinstance(error, SpecError) else type(error)
            raise family(*(self.place(each, label) for each in error.diagnostics)) from None

    def replay_obstacles(self) -> None:
        with self.placing():
            self.interpreter.is_obstacle(self.state)

    def replay_stop(self) -> bool:
        """Evaluate the state's terminal value, raising any fault in it. Return whether the state is terminal."""
        horizon = self._program.objective.horizon
        with self.placing():
            stop = self.interpreter.stop(self.state, self.step)
            if stop is None and self._time_expanded and self.step == horizon:
                stop = self.interpreter.final(self.state)
        return stop is not None

    def fault_at_rest(self) -> SpecError:
        """Raise the fault in the state's terminal value, or in its value at the horizon.

        If the replay finds no fault, return an error that says so.
        """
        self.replay_stop()
        with self.placing():
            self.interpreter.final(self.state)
        return self._unfound()

    def fault_in_step(self) -> SpecError:
        interpreter = self.interpreter
        self.replay_stop()
        with self.placing():
            actions = interpreter.actions(self.state, self.step)
        if not actions:
            message = "a state that is not terminal has no available action"
            hint = "declare it `terminal`, or loosen a guard; an action with no body, such as `action wait`, stays put"
            return SpecError(self.place(Diagnostic("dead-end", self._program.actions[0].span, message, hint)))
        pending, rng = (
            {each: interpreter.outcomes(self.state, each, self.step) for each in actions},
            np.random.default_rng(0),
        )
        share = max(_IN_ORDER // len(actions), 50)
        for _ in range(_ROUNDS):
            for action, outcomes in list(pending.items()):
                with self.placing(action):
                    if sum(1 for _ in islice(outcomes, share)) < share:
                        del pending[action]
                        continue
                    for _ in range(share):
                        interpreter.sample(self.state, action, self.step, rng, evenly=True)
        return self._unfound()

    def _unfound(self) -> SpecError:
        message = "a step from this state faults or pays an amount too large for a real, in an outcome too rare to name"
        return SpecError(self.place(Diagnostic("rare-fault", self._program.actions[0].span, message)))


def start_fault(program: Program, limits: Limits) -> SpecError:
    """Replay `start` and raise its fault. If the replay finds none, return an error that says one exists."""
    interpreter, rng = Interpreter(program, limits), np.random.default_rng(0)
    for _ in islice(interpreter.starts(), _IN_ORDER * _ROUNDS):
        interpreter.sample_start(rng, evenly=True)
    return SpecError(Diagnostic("rare-fault", program.start_span, "`start` faults, in an outcome too rare to name"))
