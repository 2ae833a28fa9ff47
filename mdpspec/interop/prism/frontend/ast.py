"""The syntax tree of a PRISM model and its properties."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from mdpspec.diagnostics import Diagnostic, Source, Span, SpecError

Value = bool | int | float
Type = Literal["bool", "int", "double"]

TEMPORAL = ("X", "F", "G", "U", "W", "R")
REWARD_PATHS = ("C", "I", "S")


class Place(NamedTuple):
    source: Source
    offset: int
    length: int = 1

    def span(self) -> Span:
        starts = _line_starts(self.source.text)
        line = bisect_right(starts, self.offset)
        column = self.offset - starts[line - 1] + 1
        return Span(line, column, line, column + self.length)

    def error(self, code: str, message: str, hint: str | None = None) -> SpecError:
        return SpecError(Diagnostic(f"prism-{code}", self.span(), message, hint, source=self.source))

    def warning(self, code: str, message: str, hint: str | None = None) -> Diagnostic:
        return Diagnostic(f"prism-{code}", self.span(), message, hint, level="warning", source=self.source)

    def unsupported(self, what: str, hint: str | None = None) -> SpecError:
        return self.error("unsupported", f"mdpspec does not read {what}", hint)


@lru_cache(maxsize=2)
def _line_starts(text: str) -> list[int]:
    return [0, *(found.end() for found in re.finditer(r"\r\n?|\n", text))]


@dataclass(eq=False, slots=True)
class Node:
    """An expression. Equal expressions share one object, whose place is that of the first occurrence."""

    operator: str  # as written, or "literal", "name", "label", "call", "negate", "query" or "filter"
    operands: tuple[Node, ...]
    place: Place
    text: str = ""  # of a literal, name, label, function or filter
    bounds: tuple[Bound, ...] = ()  # of a temporal operator
    query: Query | None = None


class Constant(NamedTuple):
    name: str
    type: Type
    value: Node | None
    place: Place

    def undefined(self) -> SpecError:
        hint = f"give it one with `--set {self.name}=VALUE`"
        return self.place.error("undefined", f"the constant `{self.name}` has no value", hint)


class Formula(NamedTuple):
    name: str
    value: Node
    place: Place


class Label(NamedTuple):
    name: str
    value: Node
    place: Place


Definition = Constant | Formula | Label


class Variable(NamedTuple):
    name: str
    type: Type
    range: tuple[Node, Node] | None
    initial: Node | None
    place: Place


class Update(NamedTuple):
    probability: Node | None  # or the lower end of its interval
    assignments: tuple[tuple[str, Node], ...]
    upper_end: Node | None = None


class Command(NamedTuple):
    label: str  # empty in `[]`
    guard: Node
    updates: tuple[Update, ...]
    place: Place
    is_markovian: bool  # written `<label>`


class Module(NamedTuple):
    name: str
    variables: tuple[Variable, ...]
    commands: tuple[Command, ...]
    place: Place


class Copy(NamedTuple):
    """`module NAME = ORIGINAL [old=new, ...] endmodule`."""

    name: str
    original: str
    renaming: dict[str, str]
    place: Place


class Reward(NamedTuple):
    label: str | None  # none for a state's reward
    guard: Node
    amount: Node
    place: Place


class Rewards(NamedTuple):
    name: str
    items: tuple[Reward, ...]


class Keyword(NamedTuple):
    """The model's type, or a whole `system ... endsystem`."""

    kind: Literal["type", "system"]
    text: str
    place: Place


class Initial(NamedTuple):
    condition: Node
    place: Place


class Player(NamedTuple):
    name: str
    owned: tuple[str, ...]  # the names of modules, and actions in their brackets
    place: Place


class Observables(NamedTuple):
    variables: tuple[tuple[str, Place], ...] = ()
    expression: Label | None = None

    @property
    def place(self) -> Place:
        return self.expression.place if self.expression else self.variables[0][1]


Declaration = Observables | Definition | Variable | Module | Copy | Rewards | Keyword | Initial | Player


class Bound(NamedTuple):
    """A bound such as `<=b`, `>a`, `=a` or `[a,b]`, on the time or on the reward so far."""

    low: Node | None
    high: Node | None
    is_strict: bool = False
    structure: Node | None = None  # the name or number of the reward structure, if a reward is bounded
    counts_steps: bool = False  # whether it is written with the unit `steps`


class Threshold(NamedTuple):
    relation: str
    level: Node


class Query(NamedTuple):
    """`Pmax=? [ PATH ]`, `R{"time"}<=5 [ PATH ]` and the like."""

    operator: str  # P, R, S or T
    optimum: str | None  # min or max, and with intervals perhaps another of those, for nature
    structure: Node | None
    threshold: Threshold | None
    path: Node
    place: Place
    coalition: tuple[str, ...] | None = None  # the names or numbers in `<<...>>`, or `*`
