"""Answers queries about the exact states of a gridded program. Each query is compiled when it is first needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import NoReturn

import numpy as np

from mdpspec.builder.codegen.batch_evaluation import compile_on_keys, term_columns
from mdpspec.builder.diagnose.replay import Witness
from mdpspec.builder.exact.actions import ActionWords, action_words
from mdpspec.builder.exact.corners import corners_of
from mdpspec.builder.exact.lookahead import ChoiceLister, ExactChoices, FaultyState, GridVector
from mdpspec.builder.exact.sampling import ExactSampler, Sampled, sample_starts
from mdpspec.builder.explore.terminal_values import TerminalValues, compile_terminal_values
from mdpspec.builder.policy_weights import option_expressions, refuse_policy
from mdpspec.builder.symbolic.transition_function import TransitionFunction, variables_of
from mdpspec.ir.grids import with_exact_states
from mdpspec.ir.program import Program
from mdpspec.limits import Limits
from mdpspec.support.caching import cached_property
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.packing import Keys
from mdpspec.tensors.tables import StateTable

Meant = list[tuple[Floats, ActionWords]]  # for each option of a policy: its weight and its action in each state


class ExactDynamics:
    """The dynamics of a gridded program on exact states, each of which is a key over `variables`.

    A method that meets a fault raises an error that names the state.
    """

    def __init__(self, gridded: Program, limits: Limits) -> None:
        self.program = with_exact_states(gridded)
        self.variables = variables_of(self.program)
        self._limits = limits

    def table(self, keys: Keys) -> StateTable:
        return StateTable(self.variables, self.program.symbols, keys)

    def starts(self, count: int, rng: np.random.Generator) -> Keys:
        return sample_starts(self.program, self._limits, count, rng)

    def stops(self, keys: Keys) -> TerminalValues:
        found = self._terminal_values(keys)
        if found.faulted.any():
            raise self._witness(keys, int(found.faulted.argmax())).fault_at_rest()
        return found

    def corners(self, keys: Keys) -> tuple[Offsets, Floats]:
        """Return the grid points around each state and their weights, both with the shape (corners, states)."""
        grids = sum(variable.exact for variable in self.variables)
        found = [self._corner(keys, sides) for sides in product((0, 1), repeat=grids)]
        return np.array([point for point, *_ in found]), np.array([np.prod(shares, axis=0) for _, *shares in found])

    def available(self, keys: Keys) -> ExactChoices:
        with self._wording_faults(keys):
            return self._available.choices(keys)

    def look_ahead(self, keys: Keys, ahead: GridVector) -> ExactChoices:
        with self._wording_faults(keys):
            return self._lookahead.choices(keys, ahead)

    def step(self, keys: Keys, actions: ActionWords, rng: np.random.Generator) -> Sampled:
        """Sample one step. It reports the terms of `Time.paths` in a model with time, and otherwise the named terms."""
        with self._wording_faults(keys):
            return self._sampler.step(keys, actions, rng)

    def policy(self, name: str) -> Callable[[Keys], Meant]:
        """Compile a policy of the spec. Its actions need not be available."""
        program, options = self.program, self.program.policies[name].options
        columns_of = compile_on_keys(program, option_expressions(options), program.time_expanded)

        def meant(keys: Keys) -> Meant:
            columns, faulted = columns_of(keys, {})
            if faulted.any():
                self.refuse(name, keys, int(faulted.argmax()))
            remaining, found = iter(columns), []
            for option in options:
                weight, cells = next(remaining), [next(remaining) for _ in option.arguments]
                found.append((weight, action_words(program, option.action, cells, len(keys))))
            return found

        return meant

    def refuse(self, name: str, keys: Keys, row: int) -> NoReturn:
        """Raise the error of a policy that faults in a state, or takes an action that is not available there."""
        refuse_policy(self.program, self.table(keys), name, self.program.policies[name].options, row, 0)

    @cached_property
    def _terminal_values(self) -> Callable[[Keys], TerminalValues]:
        return compile_terminal_values(TransitionFunction(self.program, self._limits))

    @cached_property
    def _corner(self) -> Callable[[Keys, Sequence[int]], list[np.ndarray]]:
        dynamics = TransitionFunction(self.program, self._limits)
        sides, point = corners_of(dynamics, dynamics.keys.leaves)
        outputs = [point, *(side.probability for side in sides)]
        return term_columns(dynamics, outputs, [], [side.place for side in sides])

    @cached_property
    def _available(self) -> ChoiceLister:
        return ChoiceLister(self.program, self._limits, looks_ahead=False)

    @cached_property
    def _lookahead(self) -> ChoiceLister:
        return ChoiceLister(self.program, self._limits, looks_ahead=True)

    @cached_property
    def _sampler(self) -> ExactSampler:
        program = self.program.time.paths if self.program.time else self.program
        assert program
        return ExactSampler(program, self._limits, program.terms)

    @contextmanager
    def _wording_faults(self, keys: Keys) -> Iterator[None]:
        try:
            yield
        except FaultyState as fault:
            raise self._witness(keys, fault.row).fault_in_step() from None

    def _witness(self, keys: Keys, row: int) -> Witness:
        return Witness(self.program, self._limits, self.table(keys), row)
