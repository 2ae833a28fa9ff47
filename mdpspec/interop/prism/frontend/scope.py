"""Resolves names in a model, in its renamed modules and in its properties."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from mdpspec.diagnostics import Source, did_you_mean
from mdpspec.interop.prism.frontend import operators
from mdpspec.interop.prism.frontend.ast import TEMPORAL, Constant, Definition, Formula, Label, Node, Type, Variable
from mdpspec.interop.prism.frontend.pins import as_membership
from mdpspec.interop.prism.frontend.typed_expressions import Term, Terms
from mdpspec.interop.prism.names import BUILT_IN, Names
from mdpspec.support.dag import Cycle, fold
from mdpspec.syntax.keywords import RESERVED


class Scope:
    """Resolves expressions to terms."""

    def __init__(self, declarations: Iterable[Definition | Variable], model: Source, has_time: bool) -> None:
        self._model = model
        self.terms = Terms()
        self.names = Names(RESERVED | BUILT_IN | ({"time"} if has_time else set()))
        self.declared: dict[str, Definition | Variable] = {}  # The key of a label includes its quotes.
        self.built_in_labels: dict[str, Callable[[], Term]] = {}
        self.property_names: frozenset[str] = frozenset()
        for each in declarations:
            key = _key(each.name, isinstance(each, Label))
            if key in self.declared or key in ('"init"', '"deadlock"'):
                other = self.declared.get(key, each).place
                is_later = other.source is each.place.source and other.offset > each.place.offset
                raise (other if is_later else each.place).error("duplicate", f"`{key}` is already declared")
            self.declared[key] = each
        # Labels and reserved words are given their names last, so that every other name stays as it is.
        in_turn = sorted(self.declared, key=lambda key: (key.startswith('"'), not self.names.is_free(key)))
        self.spelling = {key: self.names.claim(self.declared[key].name) for key in in_turn}
        self._resolved: dict[Node, Term] = {}

    def resolve(self, node: Node) -> Term:
        if node.operator == "literal" and node not in self._resolved:  # Large models are mostly literals.
            self._resolved[node] = operators.literal(self.terms, node)
        try:
            return fold(node, self._parts, self._combine, self._resolved)
        except Cycle as cycle:
            name = next(each for each in reversed(cycle.args[0]) if each.operator in ("name", "label"))
            raise name.place.error("cycle", f"`{name.text}` is defined in terms of itself") from None

    def typed(self, node: Node, wanted: Type, what: str) -> Term:
        return operators.require(wanted, self.resolve(node), what, node.place)

    def lookup(self, declaration: Definition | Variable) -> Term:
        operator = "label" if isinstance(declaration, Label) else "name"
        return self.resolve(Node(operator, (), declaration.place, declaration.name))

    def placed(self, term: Term, node: Node) -> Term:
        """Note where a calculation is written. A spec has one source, so only places in the model can be kept."""
        if term.kind in ("arithmetic", "call") and not term.place and node.place.source is self._model:
            term.place = node.place
            for operand in term.operands:  # `log` and `round` stand for several calculations
                self.placed(operand, node)
        return term

    def _parts(self, node: Node) -> Sequence[Node]:
        if node.operator in TEMPORAL:
            raise node.place.error("type", f"`{node.operator}` cannot stand in a condition on states")
        if node.operator in ("query", "filter") or (node.operator, node.text) == ("call", "multi"):
            raise node.place.unsupported("nested properties")
        if node.operator not in ("name", "label"):
            return operators.operands_of(node)
        found = self.declared.get(_key(node.text, node.operator == "label"))
        return (found.value,) if isinstance(found, Definition) and found.value else ()

    def _combine(self, node: Node, parts: list[Term]) -> Term:
        match node.operator:
            case "literal":
                return operators.literal(self.terms, node)
            case "call":
                return self.placed(operators.call(self.terms, node.text, parts, node.place), node)
            case "label" if node.text in self.built_in_labels:
                return self.built_in_labels[node.text]()
            case "name" | "label":
                return self._reference(node, parts)
        return self.placed(operators.operation(self.terms, node, parts), node)

    def _reference(self, node: Node, parts: list[Term]) -> Term:
        key = _key(node.text, node.operator == "label")
        if key not in self.declared and node.operator == "label" and node.text in self.property_names:
            raise node.place.unsupported("properties that refer to others by name")
        if key not in self.declared:
            raise node.place.error("unknown", f"`{key}` is not declared", did_you_mean(key, self.declared))
        found, name = self.declared[key], self.spelling[key]
        if isinstance(found, Variable):
            return self.terms.make("variable", found.type, (), name)
        if isinstance(found, Constant):
            return self._constant(found, name, parts)
        if isinstance(found, Label):
            operators.require("bool", parts[0], f"the label {key}", found.place)
            return self.terms.named(name, as_membership(self.terms, parts[0]))
        return self.terms.named(name, parts[0])

    def _constant(self, constant: Constant, name: str, parts: list[Term]) -> Term:
        if not parts:
            undefined = self.terms.make("param", constant.type, (), name)
            undefined.missing = constant
            return undefined
        place = constant.value.place if constant.value else constant.place
        value = operators.require(constant.type, parts[0], f"the constant `{constant.name}`", place)
        if value.varies:
            raise constant.place.error("type", f"the constant `{constant.name}` reads a variable")
        value = self.terms.real(value) if constant.type == "double" else value
        return self.terms.make("param", constant.type, (value,), name)


class Renamed:
    """The scope of a module. PRISM writes formulas out before it renames, so renaming reaches inside them."""

    def __init__(self, scope: Scope, module: str, renaming: Mapping[str, str]) -> None:
        self.scope, self.module, self.renaming = scope, module, renaming
        self._resolved: dict[Node, Term] = {}

    def name(self, name: str) -> str:
        return self.renaming.get(name, name)

    def resolve(self, node: Node) -> Term:
        return fold(node, self._parts, self._combine, self._resolved) if self.renaming else self.scope.resolve(node)

    def _parts(self, node: Node) -> Sequence[Node]:
        found = self.scope.declared.get(node.text) if node.operator == "name" else None
        return (found.value,) if isinstance(found, Formula) else operators.operands_of(node)

    def _combine(self, node: Node, parts: list[Term]) -> Term:
        terms = self.scope.terms
        if node.operator == "call":
            return self.scope.placed(operators.call(terms, self.name(node.text), parts, node.place), node)
        if node.operands:
            return self.scope.placed(operators.operation(terms, node, parts), node)
        if not parts:
            text = self.name(node.text) if node.operator == "name" else node.text
            return self.scope.resolve(Node(node.operator, (), node.place, text))
        formula = self.scope.resolve(node)
        if formula.operands[0] is parts[0]:
            return formula
        return terms.named(self.scope.names.claim(f"{node.text}_{self.module}"), parts[0])


def _key(name: str, is_label: bool) -> str:
    return f'"{name}"' if is_label else name
