"""What every engine's form of a model offers: its names, its objective, and a way to pick states."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mdpspec.diagnostics import Diagnostic, Source, amending
from mdpspec.ir.program import Condition, Program, Time
from mdpspec.ir.splitting import Phases
from mdpspec.limits import Limits
from mdpspec.results.state_names import Pattern, StateNames
from mdpspec.support import refusals
from mdpspec.tensors.generated import Engine
from mdpspec.tensors.graph import Criterion, Floats, Offsets
from mdpspec.tensors.names import show_state
from mdpspec.tensors.tables import ActionTable

# The numbers by which a model knows some of its states, rising. A range stands for very many at no cost.
Ids = Offsets | range


class Builds(Protocol):
    """A checked spec, which can be pickled although its program cannot."""

    program: Program

    def of(self, engine: Engine) -> BuiltModel: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class BuiltModel(ABC):
    name: str
    limits: Limits
    program: Program | None = None  # `None` for a model from arrays, which has no source or builds either
    source: Source | None = None
    builds: Builds | None = None
    overridden: frozenset[str] = frozenset()  # the parameters that the caller set
    inputs: tuple[Path, ...] = ()  # the files that it was made from
    compile_seconds: float = 0.0
    ignored: frozenset[str] = frozenset()  # the codes of warnings that are not wanted

    @property
    @abstractmethod
    def criterion(self) -> Criterion: ...

    @property
    @abstractmethod
    def states(self) -> StateNames:
        """The variables and their domains. Use `named` for particular states."""

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, int | None]:
        """The numbers of states and, if transitions are stored, of choices."""

    @property
    @abstractmethod
    def start(self) -> tuple[Offsets, Floats] | None:
        """The ids of the first states, and their probabilities."""

    @property
    @abstractmethod
    def state_warnings(self) -> tuple[Diagnostic, ...]:
        """The warnings that only the states could show."""

    @abstractmethod
    def named(self, ids: Ids) -> StateNames: ...

    @abstractmethod
    def of_step(self, step: int) -> Ids:
        """Return the states that the model has at a step."""

    @abstractmethod
    def matching(self, pattern: Pattern, step: int = 0) -> Offsets: ...

    @abstractmethod
    def find(self, columns: Sequence[np.ndarray], step: int | Offsets = 0) -> Offsets:
        """Return the ids of the states with these values, one column for each variable; -1 where there is none."""

    @abstractmethod
    def offered_actions(self) -> Offsets:
        """List the actions that some state offers. The user knows an action by its place in this list."""

    @property
    def actions(self) -> ActionTable:
        return self.states.actions

    @property
    def parameters(self) -> Mapping[str, Any]:
        return {name: given.value for name, given in self.program.parameters.items()} if self.program else {}

    @property
    def objective(self) -> str:
        return self.program.objective.text if self.program else _objective_of(self.criterion)

    @property
    def noun(self) -> str:
        """What values are: "reward", "cost" or "probability"."""
        if self.program:
            return self.program.objective.noun
        return "probability" if self.criterion.kind in ("probability", "safety") else "reward"

    @property
    def horizon(self) -> int | None:
        """The number of steps. Where the dynamics read `step`, the criterion has none."""
        return self.program.objective.horizon if self.program else self.criterion.horizon

    @property
    def time(self) -> Time | None:
        """For a model in continuous time."""
        return self.program.time if self.program else None

    @property
    def events(self) -> tuple[str, ...]:
        return self.time.events if self.time else ()

    @property
    def real_horizon(self) -> float | None:
        return self.time.horizon if self.time else None

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return self.program.objective.conditions if self.program else ()

    @property
    def is_split(self) -> bool:
        """Whether the model has internal states, in which a step is still under way."""
        return bool(self.program and self.program.splitting)

    @property
    def clock(self) -> Phases | None:
        """The phases of the variable `time`, if the states that a user sees have one."""
        phases = self.program.splitting.phases if self.program and self.program.splitting else None
        return phases if self.program and phases and not self.program.variables[phases.variable].internal else None

    @property
    def has_added_variable(self) -> bool:
        """Whether the last variable is `so_far` or `time`, which the spec does not declare."""
        return self.attitude == "cvar" or self.clock is not None

    @property
    def has_deadline(self) -> bool:
        """Whether steps wait for events while the clock runs, so that the best action may change at any moment."""
        splitting = self.program.splitting if self.program else None
        return not splitting.is_fixed if splitting else self.real_horizon is not None

    @property
    def attitude(self) -> str | None:
        """The objective's clause `cvar` or `logit`, if it has one."""
        return self.program.objective.attitude if self.program else None

    @property
    def measures(self) -> tuple[str, ...]:
        """The named terms, without the hidden ones that tell of time."""
        return self.program.measures if self.program else ()

    @property
    def has_opponent(self) -> bool:
        return self.program is not None and self.program.opponent is not None

    @property
    def has_grid(self) -> bool:
        return self.program is not None and self.program.has_grid

    @property
    def has_actions(self) -> bool:
        """A Markov chain has none."""
        return any(family.name for family in self.actions.families)

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """The warnings of the spec and of its states."""
        of_spec = self.program.warnings if self.program else ()
        return self.wanted((*of_spec, *self.state_warnings))

    def expect_exportable(self, form: str) -> None:
        """An export would show one ordinary model, and so lose the other sides' choices, or what is hidden."""
        if self.program and self.program.hidden:
            raise refusals.HIDDEN_EXPORT.of(form)
        if self.program and self.program.is_game:
            raise refusals.GAME_EXPORT.of(form)
        if self.is_split:
            raise refusals.SPLIT.of(f"an export as {form}")

    def wanted(self, warnings: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
        return tuple(self.located(warning) for warning in warnings if warning.code not in self.ignored)

    def locating(self) -> AbstractContextManager[None]:
        """Give the errors of a pass their file, and their state by name."""
        return amending(self.located)

    def located(self, diagnostic: Diagnostic) -> Diagnostic:
        if diagnostic.state is not None:
            diagnostic = _name_state(diagnostic, self._solvers_state(diagnostic.state))
            if self.program and not diagnostic.span:
                diagnostic = replace(diagnostic, span=self.program.objective.span)
        return diagnostic.within(self.source)

    @abstractmethod
    def _solvers_state(self, index: int) -> dict[str, Any]:
        """Name the state that a solver's error points at."""


def as_array(ids: Ids) -> Offsets:
    return np.arange(ids.start, ids.stop) if isinstance(ids, range) else np.asarray(ids, np.int64)


def places_among(known: Ids, ids: Ids) -> Offsets:
    return as_array(ids) - known.start if isinstance(known, range) else known.searchsorted(as_array(ids))


def _name_state(diagnostic: Diagnostic, state: dict[str, Any]) -> Diagnostic:
    def named(text: str) -> str:
        return text.replace("{state}", show_state(state))

    return replace(
        diagnostic,
        message=named(diagnostic.message),
        hint=diagnostic.hint and named(diagnostic.hint),
        notes=tuple(map(named, diagnostic.notes)),
        witness={**diagnostic.witness, "state": state},
        state=None,
    )


def _objective_of(criterion: Criterion) -> str:
    words = ["maximize" if criterion.maximize else "minimize"]
    words += [{"average": "average reward", "probability": "probability"}.get(criterion.kind, "reward")]
    words += [f"discount {criterion.discount}"] if criterion.discount < 1 else []
    words += [f"horizon {criterion.horizon}"] if criterion.horizon is not None else []
    return " ".join(words)
