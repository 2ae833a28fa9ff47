"""One walk over a spec, which finds what each declaration binds and which other names it uses."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, assert_never

from mdpspec.check.diagnose import static_errors
from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.syntax.ast import expressions as syntax
from mdpspec.syntax.ast import spec as declarations
from mdpspec.syntax.ast import statements

# A slot is the kind of place in which an expression stands. It decides what the expression may read.
Slot = Literal[
    "let", "constant", "start", "state", "waiting", "obstacle", "step", "final", "policy", "property", "show", "figure"
]


class Use(NamedTuple):
    node: syntax.Name | syntax.Call
    slot: Slot
    after_slashes: bool = False  # the right operand of `//`, which may be meant as a comment
    key: bool = False  # a map's key, which may be meant to declare a symbol


@dataclass
class Binding:
    name: str
    span: Span | None
    role: str
    references: list[Span | None] = field(default_factory=list)


@dataclass
class Uses:
    """What one declaration mentions."""

    free: list[Use] = field(default_factory=list)
    bindings: list[Binding] = field(default_factory=list)
    given: list[Binding] = field(default_factory=list)  # the arguments of the actions that it applies to
    changed: list[syntax.Name] = field(default_factory=list)  # the variables on the left of `=`, as in `value(age = 0)`
    # These names belong to a separate name space. Each is paired with that space: "policy" or "term".
    apart: list[tuple[str, syntax.Name]] = field(default_factory=list)
    symbols: list[syntax.Name] = field(default_factory=list)
    assigned: list[tuple[syntax.Name, statements.Assign | statements.DrawArray, Slot]] = field(default_factory=list)
    mistakes: list[Diagnostic] = field(default_factory=list)
    terms: list[syntax.Word] = field(default_factory=list)  # the names of its rewards, costs and measures
    observed: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # the columns that it reads of any table, as in `row.cost`
    texts: list[str] = field(default_factory=list)  # the texts that it writes in quotes
    has_time: bool = False


def root_of(target: syntax.Expression) -> syntax.Expression:
    """Return the name at the root of a target such as `board'[i][j]`."""
    while target.kind == "index":
        target = target.target
    return target


def parts_of(target: syntax.Expression) -> Iterator[syntax.Expression]:
    """Yield the names and cells in a target, which may be a tuple."""
    if target.kind == "tuple":
        for item in target.items:
            yield from parts_of(item)
    else:
        yield target


def arguments_of_law(law: syntax.Expression | None) -> list[syntax.Expression]:
    """List the arguments of a parameter's distribution.

    The name of the distribution and its keywords are left out, since they do not refer to names in the spec.
    """
    return [*law.arguments, *(value for _, value in law.changes)] if law and law.kind == "call" else []


class Walker:
    def __init__(self, states: Container[str], given: Iterable[str] = ()) -> None:
        self.uses = Uses()
        self._states = states
        self._scope = {name: Binding(name, None, "argument") for name in given}
        self.uses.given += self._scope.values()
        self._slot: Slot = "let"

    def declaration(self, node: declarations.Declaration) -> Uses:
        match node.kind:
            case "param":
                self._in("constant", node.value, node.explored, *arguments_of_law(node.law))
            case "table" | "nature":
                pass
            case "state":
                self._in("constant", *node.indices, node.domain)
            case "let":
                for parameter in node.parameters or ():
                    self._bind(parameter.text, parameter.span, "argument")
                self._in("let", node.value)
            case "start":
                self._body("start", node.body)
            case "action":
                self._arguments(node.arguments, "state")
                self._in("state", node.when)
                self._body("step", node.body)
            case "rule" | "after":
                self._in("state", node.when)
                self._body("step", node.body)
            case "event":
                self.uses.has_time = True
                self._arguments(node.arguments, "waiting")
                self._in("waiting", node.rate, node.when)
                self._body("step", node.body)
            case "terminal":
                self._in("state", node.condition, *self._paid(node.payment))
            case "opponent":
                self._in("state", node.condition)
            case "obstacle":
                self._in("obstacle", node.condition, *self._paid(node.payment))
            case "final":
                self._in("final", *self._paid(node.payment))
            case "payment":
                self._in("waiting" if node.per_time else "step", *self._paid(node))
            case "policy":
                self._in("policy", node.value)
            case "property":
                self._in("property", node.claim, node.when)
            case "show":
                self._in("show", node.value, node.when)
            case "report":
                self._in("figure", node.value)
            case "objective":
                self._in("constant", node.discount, node.horizon, node.cvar, node.logit)
                self._in("state", node.until, node.reach, node.avoid)
                self._in("figure", *node.subject_to)
            case _:
                assert_never(node)
        return self.uses

    def expression(self, node: syntax.Expression) -> Uses:
        self._expression(node)
        return self.uses

    def _arguments(self, arguments: Sequence[declarations.Argument], slot: Slot) -> None:
        for argument in arguments:
            self._in("constant", *argument.indices)
            with self._nested():
                for word in argument.index_names:
                    self._bind(word.text, word.span, "loop variable")
                self._in(slot, argument.domain)
            self._bind(argument.name.text, argument.name.span, "argument")

    def _body(self, slot: Slot, body: Sequence[statements.Statement]) -> None:
        self._slot = slot
        self._block(body)

    def _paid(self, payment: statements.Payment | None) -> tuple[syntax.Expression | None, ...]:
        """Record a payment's name and whether it is paid per time, and return its expressions."""
        if payment is None:
            return ()
        self.uses.terms += [payment.name] if payment.name else []
        self.uses.has_time |= payment.per_time
        return payment.amount, payment.when

    def _in(self, slot: Slot, *nodes: syntax.Expression | None) -> None:
        self._slot = slot
        self._each(nodes)

    def _each(self, nodes: Iterable[syntax.Expression | None]) -> None:
        for node in nodes:
            if node is not None:
                self._expression(node)

    def _bind(self, name: str, span: Span | None, role: str) -> None:
        if name == "_":
            return
        if name in self._scope:
            earlier = self._scope[name]
            self.uses.mistakes.append(static_errors.declared_twice(name, span, earlier.role, earlier.span))
            return
        self._scope[name] = Binding(name, span, role)
        self.uses.bindings.append(self._scope[name])

    def _bind_target(self, target: syntax.Expression, role: str) -> None:
        for part in parts_of(target):
            if part.kind == "name" and not part.primed:
                self._bind(part.name, part.span, role)
            else:
                self.uses.mistakes.append(static_errors.bad_target(part.span))

    @contextmanager
    def _nested(self) -> Iterator[None]:
        size = len(self._scope)
        yield
        while len(self._scope) > size:
            self._scope.popitem()

    def _block(self, body: Sequence[statements.Statement]) -> None:
        with self._nested():
            for statement in body:
                self._statement(statement)

    def _statement(self, node: statements.Statement) -> None:
        match node.kind:
            case "local" | "set" | "draw":
                self._expression(node.value)
                if node.kind == "local":
                    self._bind_target(node.target, "local name")
                for part in () if node.kind == "local" else parts_of(node.target):
                    self._assign(part, node)
            case "draw_array":
                self._each(loop.source for loop in node.loops)
                with self._nested():
                    for loop in node.loops:
                        self._bind_target(loop.target, "loop variable")
                    self._expression(node.value)
                self._assign(node.target, node)
            case "observe":
                self._expression(node.value)
                self._bind(node.name.text, node.name.span, "observation")
                self.uses.observed.append(node.name.text)
            case "payment":
                self._each(self._paid(node))
            case "duration":
                self.uses.has_time = True
                self._expression(node.amount)
            case "if" | "chance":
                for branch in node.branches:
                    self._each([branch.head])
                    self._block(branch.body)
            case "for":
                self._expression(node.source)
                with self._nested():
                    self._bind_target(node.target, "loop variable")
                    self._block(node.body)
            case "end":
                pass
            case _:
                assert_never(node)

    def _assign(self, target: syntax.Expression, statement: statements.Assign | statements.DrawArray) -> None:
        if statement.kind != "set" and target.kind == "name" and not target.primed and target.name not in self._states:
            self._bind(target.name, target.span, "draw")
        elif (root := self._cell(target)) is not None:
            self.uses.assigned.append((root, statement, self._slot))
            if root.name not in self._states and not root.primed and root.name not in self._scope:
                # The assignment will be reported as an error. Binding the name spares its later uses errors of their
                # own.
                self._scope[root.name] = Binding(root.name, root.span, "local name")

    def _cell(self, target: syntax.Expression) -> syntax.Name | None:
        while target.kind == "index":
            self._each(target.indices)
            target = target.target
        if target.kind != "name":
            self.uses.mistakes.append(static_errors.bad_target(target.span))
            return None
        return target

    def _name(self, node: syntax.Name, after_slashes: bool = False, key: bool = False) -> None:
        binding = self._scope.get(node.name)
        if binding is None:
            self.uses.free.append(Use(node, self._slot, after_slashes, key))
            return
        binding.references.append(node.span)
        if node.primed:
            self.uses.mistakes.append(static_errors.prime_on(node.name, binding.role, node.span))

    def _expression(self, node: syntax.Expression) -> None:
        match node.kind:
            case "constant":
                if isinstance(node.value, str):
                    self.uses.texts.append(node.value)
            case "bool":
                pass
            case "name":
                self._name(node)
            case "arithmetic":
                for operator, operand in zip(("", *node.operators), node.operands, strict=True):
                    if operator == "//" and operand.kind == "name":
                        self._name(operand, after_slashes=True)
                    else:
                        self._expression(operand)
            case "comparison" | "logic":
                self._each(node.operands)
            case "unary":
                self._expression(node.operand)
            case "conditional":
                self._each([*(each for pair in node.branches for each in pair), node.otherwise])
            case "range":
                self._each([node.low, node.high, node.by])
            case "tuple" | "list" | "braces":
                self._items(node)
            case "index":
                self._each([node.target, *node.indices])
            case "column":
                self.uses.columns.append(node.name.text)
                self._expression(node.target)
            case "map":
                self._map(node)
            case "comprehension":
                self._comprehension(node)
            case "call":
                self._call(node)
            case _:
                assert_never(node)

    def _items(self, node: syntax.Items) -> None:
        for item in node.items:
            if node.kind == "braces" and item.kind == "name" and not item.primed:
                self.uses.symbols.append(item)
            else:
                self._expression(item)

    def _map(self, node: syntax.Map) -> None:
        for key, value in node.entries:
            if key.kind == "name":
                self._name(key, key=True)
            else:
                self._expression(key)
            self._expression(value)

    def _comprehension(self, node: syntax.Comprehension) -> None:
        with self._nested():
            for loop in node.loops:
                self._expression(loop.source)
                self._bind_target(loop.target, "loop variable")
                self._each(loop.conditions)
            self._each([node.key, node.value])

    def _call(self, node: syntax.Call) -> None:
        self.uses.free.append(Use(node, self._slot))
        self._each(node.arguments)
        for target, value in node.changes:
            self.uses.changed += filter(None, map(self._cell, parts_of(target)))
            self._expression(value)


def declared_symbols(node: syntax.Expression) -> tuple[syntax.Name, ...]:
    """List the symbols that lists in braces declare within an expression."""
    return tuple(Walker(()).expression(node).symbols)
