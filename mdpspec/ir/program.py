"""A checked spec, with its parameters fixed and one objective chosen."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.ir.counts import Count, Payoffs
from mdpspec.ir.expressions import Expr, Local
from mdpspec.ir.observations import Observed
from mdpspec.ir.parameter_laws import ParameterLaw
from mdpspec.ir.splitting import Splitting
from mdpspec.ir.statements import Pay, Statement
from mdpspec.tensors.names import Kind, Shape, Variable

TIME = "time"  # the name of the clock
SO_FAR = "so_far"  # the name of the total that an episode has been paid


@dataclass(frozen=True, eq=False)
class Argument:
    """For each `place` from 0 to below `count` where `keep` is 1, the `cells` take the `values`."""

    name: str
    shape: Shape
    place: Local
    count: Expr
    keep: Expr
    cells: tuple[Local, ...]  # one for each scalar of the shape; guards and bodies read these, never `place`
    values: tuple[Expr, ...]
    cell_names: tuple[str, ...]  # as in `kept[1]`; the parts of a tuple are numbered from 1


@dataclass(frozen=True, eq=False)
class Action:
    name: str  # empty for the one step of a Markov chain
    arguments: tuple[Argument, ...]
    guard: Expr
    body: tuple[Statement, ...]  # with the rules that apply, in file order
    span: Span | None
    is_internal: bool = False  # It goes on with a step that has been split, and is no decision. These come last.


@dataclass(frozen=True, eq=False)
class Region:
    """The states that one `terminal`, `obstacle` or `opponent` names."""

    condition: Expr
    pay: Pay | None
    span: Span | None


@dataclass(frozen=True, eq=False)
class Condition:
    """One part of `subject to`: the sum of the named terms, each times its coefficient, is at most `bound`."""

    text: str  # as written
    coefficients: Mapping[str, float]
    bound: float
    at_least: bool  # it is written with `>=`, so both sides are negated here
    span: Span | None


@dataclass(frozen=True, eq=False)
class Objective:
    text: str  # as written
    sense: Literal["maximize", "minimize", "expect"]
    noun: Literal["reward", "cost", "probability"]
    average: bool
    discount: float
    horizon: int | None
    goal: Expr | None  # the condition of `until` or `reach`
    avoid: Expr | None
    span: Span | None
    conditions: tuple[Condition, ...] = ()
    complement: float | None = None  # `1 - discount`, where the discount is too near 1 to show it
    cvar: float | None = None  # the share of worst outcomes whose mean counts
    logit: float | None = None  # the scale of each action's shock

    @property
    def attitude(self) -> Literal["cvar", "logit"] | None:
        """The clause that makes the aim something other than the plain mean, if there is one."""
        return "cvar" if self.cvar else "logit" if self.logit else None

    @property
    def is_safety(self) -> bool:
        """Whether it is the chance of never meeting `avoid`."""
        return self.noun == "probability" and self.goal is None


@dataclass(frozen=True, eq=False)
class Option:
    """An action that is meant with a real `weight`. Its arguments are evaluated only where that is not 0."""

    weight: Expr
    action: int
    arguments: tuple[Expr, ...]  # one for each cell


@dataclass(frozen=True, eq=False)
class Policy:
    options: tuple[Option, ...]  # in each state their weights sum to 1, or evaluating one of them faults
    span: Span | None


@dataclass(frozen=True, eq=False)
class Query:
    """`value(...)`, `q(...)`, `best(...)` or `expected(...)`. A claim reads its answer as `result`."""

    result: Local
    kind: Literal["value", "q", "best", "expected"]
    policy: str | None
    action: tuple[Option, ...]  # of which one has weight 1; empty for `value`
    changes: tuple[tuple[int, Expr], ...]  # variables, and their values in the state that is asked about
    span: Span | None
    term: str | None = None  # whose amount in one step `expected` gives


@dataclass(frozen=True, eq=False)
class Property:
    claim: Expr
    when: Expr
    queries: tuple[Query, ...]  # each reads only the results of earlier ones
    span: Span | None


@dataclass(frozen=True, eq=False)
class Shown:
    """A `show`: a figure for each state where `when` is 1."""

    value: Expr
    kind: Kind
    when: Expr
    queries: tuple[Query, ...]  # as in a property
    span: Span | None


@dataclass(frozen=True, eq=False)
class Quantity:
    """A scalar that a policy can read: a state variable, `step`, or a `let` that reads only those."""

    name: str  # as in a policy file's header
    text: str  # as a spec writes it
    kind: Kind
    value: Expr


@dataclass(frozen=True, eq=False)
class Report:
    """A real figure that is worked out from the totals of named terms and the counts of events."""

    value: Expr
    terms: Mapping[str, Local]  # through which it reads each total
    span: Span | None


@dataclass(frozen=True, eq=False)
class Time:
    """What is left of a spec's time once its steps are lowered to the jump chain. `ir.time` has the details."""

    discount: float  # for each unit of time
    horizon: float | None  # in real time
    events: tuple[str, ...]
    terms: tuple[str, ...]  # the hidden terms that the actions pay
    paths: Program | None  # the same steps with nothing averaged over time, for simulating; it has no `paths` itself
    complement: float | None = None  # as in `Objective`
    splitting: Splitting | None = None  # Without one, each step of the spec is one step of the program.
    # If an event may occur during a duration, only the states can tell. This then gives the program that allows for it.
    split_form: Callable[[], Program] | None = None


@dataclass(frozen=True, eq=False)
class Tally:
    """Sets a variable from the reward of a step, once the step has been paid in full. `ir.totals` adds one."""

    reward: Local  # the step's reward, in the objective's noun
    units: Local  # the same, as a whole number of the count's unit
    variable: int
    value: Expr  # It reads those two and the state before the step, as do the `payments`.
    count: Count  # the values of the variable, as amounts
    payments: tuple[Pay, ...] = ()  # to hidden terms
    payoffs: Payoffs | None = None  # They are known for the `so_far` of `cvar`.
    # If there is such a variable, `end` sets it to 1 and keeps the other variables, so that the tally is not lost.
    ended: int | None = None


@dataclass(frozen=True)
class Parameter:
    """A `param` in plain Python values; a symbol is its text."""

    value: Any
    choices: range | tuple[Any, ...] | None = None  # what `verify` explores, or
    interval: tuple[float, float] | None = None  # the same for a range of reals
    law: ParameterLaw | None = None  # of one that is uncertain, and has not been set
    # If its value is left open, the locals through which the program reads its numbers: see `ir.open_parameters`.
    cells: tuple[Local, ...] = ()


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    parameters: Mapping[str, Parameter]
    symbols: tuple[str, ...]
    variables: tuple[Variable, ...]
    variable_spans: tuple[Span | None, ...]
    start: tuple[Statement, ...] | None
    start_span: Span | None
    actions: tuple[Action, ...]
    terminals: tuple[Region, ...]
    outside: Region | None  # `obstacle outside`; its condition is not read
    obstacles: tuple[Region, ...]
    payments: tuple[Pay, ...]  # on every step; `Next` is the state that is reached
    finals: tuple[Pay, ...]
    measures: tuple[str, ...]  # the names of rewards, costs and measures, in file order
    objective: Objective
    step: Local  # from 0 to the horizon
    time_expanded: bool  # whether anything but `final`, a policy or a property reads `step`
    policies: Mapping[str, Policy]
    properties: Mapping[str, Property]
    so_far: Local  # what the spec's `so_far` reads, until a variable is added that counts the total
    warnings: tuple[Diagnostic, ...] = ()
    shown: Mapping[str, Shown] = field(default_factory=dict)
    reports: Mapping[str, Report] = field(default_factory=dict)
    time: Time | None = None
    opponent: Region | None = None  # where the opponent picks the action; it pays nothing
    has_intervals: bool = False  # whether nature picks the distribution of some draw
    nature_helps: bool = False
    hidden: frozenset[int] = frozenset()  # the places of the variables that a policy cannot see
    observed: tuple[Observed, ...] = ()  # There are none if nothing is hidden.
    tally: Tally | None = None

    @property
    def is_game(self) -> bool:
        """Whether anyone else has a choice: an opponent, or nature."""
        return self.opponent is not None or self.has_intervals

    @property
    def splitting(self) -> Splitting | None:
        return self.time.splitting if self.time else None

    @property
    def has_grid(self) -> bool:
        """Whether some variable is declared with `on`."""
        return any(variable.gridded for variable in self.variables)

    @property
    def terms(self) -> tuple[str, ...]:
        """Every name that is paid to, with the hidden ones."""
        tallied = [each.name for each in self.tally.payments if each.name] if self.tally else []
        return (*self.measures, *(self.time.terms if self.time else ()), *tallied)
