"""A model whose transitions are stored. The id of a state is its index in the tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from mdpspec.diagnostics import Diagnostic
from mdpspec.results.built_model import BuiltModel, Ids, as_array
from mdpspec.results.state_names import Pattern, StateNames
from mdpspec.results.states import States
from mdpspec.results.warm_start import WarmStart
from mdpspec.support.caching import cached_property
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.graph import Criterion, Floats, Offsets


@dataclass(frozen=True, eq=False)
class StoredModel(BuiltModel):
    compiled: Compiled
    warm_start: WarmStart | None = None  # shared with the models of other parameter values

    @cached_property
    def states(self) -> States:
        compiled = self.compiled
        return States(compiled.states, compiled.actions, compiled.time_expanded, compiled=compiled)

    @property
    def criterion(self) -> Criterion:
        return self.compiled.tensors.criterion

    @property
    def sizes(self) -> tuple[int, int]:
        tensors, is_seen = self.compiled.tensors, ~self.compiled.states.is_internal
        choices = (
            np.diff(tensors.graph.first[: tensors.states + 1]).sum(where=is_seen) if self.is_split else tensors.choices
        )
        return self.states.count, int(choices)

    @property
    def start(self) -> tuple[Offsets, Floats] | None:
        return self.compiled.start

    @property
    def state_warnings(self) -> tuple[Diagnostic, ...]:
        return self.compiled.warnings

    @property
    def measures(self) -> tuple[str, ...]:
        return self.program.measures if self.program else tuple(self.compiled.measures)

    @cached_property
    def so_far(self) -> Floats:
        """Under `cvar`, the total that has been paid on the way to each state."""
        assert self.program and self.program.tally
        return self.states.column(self.program.tally.variable).astype(np.float64)

    def with_so_far(self, values: Floats, ids: Ids) -> Floats:
        """Under `cvar`, add what has been paid already, since a state's value there is its expected final total."""
        return values + self.so_far[as_array(ids)] if self.attitude == "cvar" else values

    def at_time(self, time: float) -> Offsets:
        """List the states in which a decision may fall at a time."""
        states = self.of_step(0)
        if not (clock := self.clock):
            return states
        labels, phase = self.states.column(clock.variable, states), clock.at(time)
        # A decision that follows an event never falls on a given moment, so it is shown as it is just afterwards.
        is_moment = self.has_deadline and clock.begins[phase] == clock.ends[phase] and phase + 1 < len(clock.labels)
        is_empty = self.states.terminal[states[labels == clock.labels[phase]]].all()
        return states[labels == clock.labels[phase + (is_moment and bool(is_empty))]]

    def named(self, ids: Ids) -> StateNames:
        return self.states.take(as_array(ids))

    def of_step(self, step: int) -> Offsets:
        return self.states.of_step(step)

    def matching(self, pattern: Pattern, step: int = 0) -> Offsets:
        return self.states.matching(pattern, step)

    def find(self, columns: Sequence[np.ndarray], step: int | Offsets = 0) -> Offsets:
        return self.states.find(columns, step)

    def offered_actions(self) -> Offsets:
        declared = sum(not each.is_internal for each in self.program.actions) if self.program else -1
        return np.arange(self.actions.first[declared])

    def label(self, choice: int) -> str | None:
        """Name the action of a choice. The step of a Markov chain has no name."""
        return self.actions.label(int(self.actions.of_choice[choice])) or None

    def located(self, diagnostic: Diagnostic) -> Diagnostic:
        if diagnostic.choice is not None:
            label = self.label(diagnostic.choice)
            message = diagnostic.message.replace("{action}", f"`{label}`" if label else "a step")
            diagnostic = replace(diagnostic, message=message, choice=None)
        return super().located(diagnostic)

    def _solvers_state(self, index: int) -> dict[str, Any]:
        return self.compiled.states.state(index)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the program out of the pickle, since it holds closures. The spec is checked again on loading."""
        return {field.name: getattr(self, field.name) for field in fields(self)} | {"program": None, "warm_start": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, program=state["builds"] and state["builds"].program)
