"""A spec's declarations, as written and in file order."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from mdpspec.syntax.ast.expressions import Expression, FilePath, Node, Text, Word, require
from mdpspec.syntax.ast.statements import Payment, Statement


def _paid_at_once(payment: Payment) -> Payment:
    require(not payment.per_time, "this is paid at once, and has no `per time`")
    return payment


def _unconditional(payment: Payment) -> Payment:
    require(payment.noun != "measure" and not payment.when, "this takes a reward or a cost, with no `when`")
    return payment


LumpSum = Annotated[Payment, AfterValidator(_paid_at_once)]
UnconditionalSum = Annotated[LumpSum, AfterValidator(_unconditional)]


class Param(Node):
    kind: Literal["param"] = "param"
    name: Word
    value: Expression | None = None  # If this is None, the default is the mean of `law`.
    explored: Expression | None = None
    law: Expression | None = None  # what follows `~`

    @model_validator(mode="after")
    def _check_default(self) -> Self:
        require(bool(self.value or self.law), "a parameter needs a default or a distribution")
        return self


class Let(Node):
    kind: Literal["let"] = "let"
    name: Word
    parameters: tuple[Word, ...] | None = None  # None unless the `let` defines a function
    value: Expression


class Table(Node):
    kind: Literal["table"] = "table"
    name: Word
    keys: tuple[Word, ...] = ()  # A table with no keys is a list of rows.
    path: FilePath
    sheet: Text | None = None  # the worksheet, if the file is a workbook


class State(Node):
    kind: Literal["state"] = "state"
    name: Word
    indices: tuple[Expression, ...] = ()
    domain: Expression
    gridded: bool = False  # written with `on`
    hidden: bool = False


class Start(Node):
    kind: Literal["start"] = "start"
    body: tuple[Statement, ...]


class Argument(Node):
    name: Word
    indices: tuple[Expression, ...] = ()
    index_names: tuple[Word, ...] = ()  # the `i` of `k[i in 1..6]`, which the domain can read
    domain: Expression

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        require(len(self.index_names) in (0, len(self.indices)), "either each index has a name, or none has")
        return self


class Action(Node):
    """The declaration of one action. `action a, b, c` is parsed as three separate declarations."""

    kind: Literal["action"] = "action"
    name: Word
    arguments: tuple[Argument, ...] = ()
    when: Expression | None = None
    body: tuple[Statement, ...] = ()


class Rule(Node):
    kind: Literal["rule"] = "rule"
    actions: tuple[Word, ...] = ()
    when: Expression | None = None
    body: tuple[Statement, ...]


class After(Node):
    kind: Literal["after"] = "after"
    actions: tuple[Word, ...] = ()
    when: Expression | None = None
    body: tuple[Statement, ...]


class Event(Node):
    kind: Literal["event"] = "event"
    name: Word
    arguments: tuple[Argument, ...] = ()
    actions: tuple[Word, ...] = ()  # the actions listed after `during`
    rate: Expression
    when: Expression | None = None
    body: tuple[Statement, ...] = ()


class Terminal(Node):
    kind: Literal["terminal"] = "terminal"
    condition: Expression
    payment: UnconditionalSum | None = None


class Obstacle(Node):
    kind: Literal["obstacle"] = "obstacle"
    condition: Expression | None = None  # none for `obstacle outside`
    payment: UnconditionalSum | None = None


class Opponent(Node):
    kind: Literal["opponent"] = "opponent"
    condition: Expression


class Nature(Node):
    kind: Literal["nature"] = "nature"
    aim: Literal["best", "worst"]


class Final(Node):
    kind: Literal["final"] = "final"
    payment: LumpSum


class Policy(Node):
    kind: Literal["policy"] = "policy"
    name: Word
    random: bool = False  # written with `~`
    value: Expression


class Property(Node):
    kind: Literal["property"] = "property"
    name: Word
    claim: Expression
    when: Expression | None = None


class Show(Node):
    kind: Literal["show"] = "show"
    name: Word
    value: Expression
    when: Expression | None = None


class Report(Node):
    kind: Literal["report"] = "report"
    name: Word
    value: Expression


class Objective(Node):
    kind: Literal["objective"] = "objective"
    name: Word | None = None
    sense: Literal["maximize", "minimize", "expect"]
    noun: Literal["reward", "cost", "probability"]
    average: bool = False
    discount: Expression | None = None
    horizon: Expression | None = None
    until: Expression | None = None
    reach: Expression | None = None
    avoid: Expression | None = None
    cvar: Expression | None = None
    logit: Expression | None = None
    subject_to: tuple[Expression, ...] = ()


Declaration = Annotated[
    Param
    | Let
    | Table
    | State
    | Start
    | Action
    | Rule
    | After
    | Event
    | Terminal
    | Obstacle
    | Opponent
    | Nature
    | Payment
    | Final
    | Policy
    | Property
    | Show
    | Report
    | Objective,
    Field(discriminator="kind"),
]


class Spec(Node):
    format: Literal[1] = 1  # the version of the JSON format that `compile` writes
    name: Text
    declarations: tuple[Declaration, ...]
