"""What checks find."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mdpspec.api.marking import Mistake
from mdpspec.diagnostics import Diagnostic

Parameters = Mapping[str, Any]


class Failure(Exception):
    """A check found something wrong, perhaps in the compiled state `index` and at a `step` of the horizon."""

    def __init__(self, message: str, index: int | None = None, step: int | None = None, *notes: str) -> None:
        super().__init__(message)
        self.message, self.index, self.step, self.notes = message, index, step, notes
        self.state: dict[str, Any] | None = None  # the same state by name


@dataclass
class Coverage:
    """What a check that found nothing wrong looked at. With a horizon, a state counts once for each step."""

    states: int = 0
    models: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # how many of what, such as "states: too many outcomes"

    def skip(self, what: str, count: int = 1) -> None:
        if count:
            self.skipped[what] += int(count)

    def include(self, model: Coverage) -> None:
        self.states += int(model.states)
        self.models += bool(model.states)
        self.skipped += model.skipped


@dataclass(frozen=True)
class Counterexample:
    parameters: Parameters  # those that are explored or pinned
    diagnostic: Diagnostic
    state: dict[str, Any] | None = None
    step: int | None = None
    command: str | None = None  # reproduces it
    shrunk: bool = True  # False where the time ran out first


@dataclass
class Result:
    name: str
    is_property: bool
    coverage: Coverage = field(default_factory=Coverage)
    counterexample: Counterexample | None = None

    @property
    def ok(self) -> bool:
        return self.counterexample is None

    def to_json(self) -> dict[str, Any]:
        found = self.counterexample
        return {
            "name": self.name,
            "kind": "property" if self.is_property else "built-in",
            "ok": self.ok,
            "models": self.coverage.models,
            "states": self.coverage.states,
            "skipped": dict(self.coverage.skipped),
            "params": found and dict(found.parameters),
            "state": found and found.state,
            "step": found and found.step,
            "message": found and found.diagnostic.message,
            "notes": list(found.diagnostic.notes) if found else [],
            "reproduce": found and found.command,
        }


@dataclass(frozen=True)
class Judgement:
    """A policy from elsewhere, against the optimum."""

    name: str
    start: float | None  # its value from the start
    optimum: float | None
    lowest: float  # of its values
    highest: float
    error_bound: float
    states: int
    losing_states: int
    loss: float  # the largest; the rest is about the first state that has it
    state: dict[str, Any] | None
    action: str | None
    best: list[str]
    mistakes: list[Mistake]  # The wrong actions. One in the state with the largest loss comes first.
    command: str | None  # It explains the first of the mistakes.
