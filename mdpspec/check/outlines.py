"""What an editor shows of a spec: its mistakes, and where each name is declared and used."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from mdpspec.check.context import Context
from mdpspec.check.diagnose.descriptions import describe
from mdpspec.check.resolve.free_names import Binding, Uses
from mdpspec.check.resolve.names import Names
from mdpspec.check.resolve.symbol_table import WithActions
from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.syntax.ast import spec as declarations
from mdpspec.syntax.ast.expressions import Name, Word


@dataclass(eq=False)
class Definition:
    name: str
    role: str  # as messages call it: "parameter", "state variable", "draw", ...
    # Every place where the name is written. The first is its declaration.
    places: list[Span] = field(default_factory=list)
    within: Span | None = None  # the declaration that a local name belongs to
    description: str | None = None  # its type, domain or value


@dataclass(frozen=True)
class Outline:
    diagnostics: tuple[Diagnostic, ...]
    definitions: tuple[Definition, ...]


def definitions_of(spec: declarations.Spec, context: Context) -> tuple[Definition, ...]:
    """List the spec's definitions, each with a description of its value.

    The spec must already have been lowered, as far as possible, in a context that keeps the values of names.
    """
    definitions = _Collector(spec, context.names).definitions()
    for definition in definitions:
        declared, *used = (context.values_seen(place) for place in definition.places)
        definition.description = describe(declared or [value for values in used for value in values])
    return definitions


class _Collector:
    def __init__(self, spec: declarations.Spec, names: Names) -> None:
        self._names = names
        self._found: dict[tuple[str, str], Definition] = {}  # by name space and name
        self._locals: list[Definition] = []
        self._arguments: dict[tuple[str, str], Definition] = {}  # by action and name
        for node in spec.declarations:
            word = getattr(node, "name", None)
            if word and node.kind != "payment":
                is_shared = names.declared.get(word.text) is node
                self._note("" if is_shared else node.kind, word, names.role(word.text) if is_shared else node.kind)

    def definitions(self) -> tuple[Definition, ...]:
        for _, uses in self._names.uses:
            self._declare(uses)
        for node, uses in sorted(self._names.uses, key=lambda pair: pair[0].kind != "action"):
            self._bind(node, uses)
            self._refer(node, uses)
        found = (*self._found.values(), *self._locals)
        return tuple(definition for definition in found if definition.places)

    def _declare(self, uses: Uses) -> None:
        for symbol in uses.symbols:
            self._note("", symbol, "symbol")
        for term in uses.terms:
            self._note("term", term, "named term")

    def _refer(self, node: declarations.Declaration, uses: Uses) -> None:
        written: list[Name | Word] = [*getattr(node, "actions", ()), *uses.changed]
        written += [target for target, *_ in uses.assigned]
        for use in uses.free:
            if use.node.kind == "name":
                written.append(use.node)
            elif self._names.callees.get(id(use.node)) not in ("builtin", "query"):
                written.append(use.node.function)
        for name in written:
            self._note("", name)
        for space, name in uses.apart:
            self._note("" if space == "policy" and self._names.role(name.name) == "policy" else space, name)

    def _bind(self, node: declarations.Declaration, uses: Uses) -> None:
        for binding in uses.bindings:
            definition = Definition(binding.name, binding.role, _places(binding), node.span)
            self._locals.append(definition)
            if node.kind == "action" and binding.role == "argument":
                self._arguments[node.name.text, binding.name] = definition
        if isinstance(node, WithActions):
            for binding in (each for each in uses.given if each.references):
                self._join([(action.name.text, binding.name) for action in self._names.actions_of(node)], binding)

    def _join(self, arguments: list[tuple[str, str]], binding: Binding) -> None:
        """Merge the arguments of several actions that one rule reads, since none of them can be renamed alone."""
        parts = list(dict.fromkeys(self._arguments[key] for key in arguments if key in self._arguments))
        for other in parts[1:]:
            parts[0].places += other.places
            other.places = []
            self._arguments = {key: parts[0] if each is other else each for key, each in self._arguments.items()}
        if parts:
            parts[0].places += _places(binding)

    def _note(self, space: str, written: Name | Word, role: str | None = None) -> None:
        """Record an occurrence of a name. If `role` is given and the name is new, this also declares it."""
        name = written.text if isinstance(written, Word) else written.name
        if role:
            self._found.setdefault((space, name), Definition(name, role))
        if definition := self._found.get((space, name)):
            definition.places += _spans(name, [written.span])


def _places(binding: Binding) -> list[Span]:
    return _spans(binding.name, [binding.span, *binding.references])


def _spans(name: str, spans: Iterable[Span | None]) -> list[Span]:
    """Trim each span to the name alone, without its prime."""
    return [Span(span.line, span.column, span.line, span.column + len(name)) for span in spans if span]
