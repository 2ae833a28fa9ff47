"""Resolves every name, before any is evaluated: unknown and repeated names, cycles, and what may be read where."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TypeGuard

from mdpspec.check.builtins import signatures
from mdpspec.check.diagnose import figure_errors, hidden_errors, static_errors
from mdpspec.check.resolve.calls import Callee, callee_of, mistake_in, subject_of
from mdpspec.check.resolve.dependencies import Dependencies
from mdpspec.check.resolve.free_names import Slot, Use, Uses, Walker
from mdpspec.check.resolve.symbol_table import Named, SymbolTable, WithActions, is_function
from mdpspec.diagnostics import Diagnostic, Span, did_you_mean
from mdpspec.ir.program import SO_FAR, TIME
from mdpspec.syntax.ast import expressions as syntax
from mdpspec.syntax.ast import spec as declarations
from mdpspec.syntax.ast.spec import Declaration
from mdpspec.syntax.ast.statements import Assign, DrawArray

# What each kind of place may read besides the state. "query" stands for `value`, `q` and `best`.
_ALLOWED: dict[Slot, tuple[str, ...]] = {
    "let": ("prime", "step", "query", "expected", "seen", SO_FAR),
    "constant": (),
    "figure": (),
    "obstacle": (),
    "step": ("prime", "step"),
    "property": ("step", "query", SO_FAR),
    "show": ("step", "query", "expected", SO_FAR),
    "waiting": ("step",),
    "start": ("step",),
    "state": ("step",),
    "final": ("step",),
    "policy": ("step", "seen", SO_FAR),
}
_DISCOUNT = re.compile(r"gamma|beta|delta|[γβδ]|disc|.*discount.*", re.IGNORECASE)  # the usual names
Mention = syntax.Name | syntax.Call
Reads = dict[str, Mention | None]  # for each kind of thing that is read, the first node that reads it


class Names(SymbolTable):
    def __init__(self, spec: declarations.Spec) -> None:
        super().__init__(spec)
        self.dependencies = Dependencies()
        self.reads: dict[str, Reads] = {}
        self.broken: set[str] = set()  # in a cycle, or also declared as symbols
        self.callees: dict[int, Callee] = {}  # by the `id` of each legal call
        self.steps: list[tuple[Declaration, Slot, Span | None]] = []  # each declaration that reads `step`, and where
        self.clock_readers: list[Declaration] = []  # each declaration that reads `time`, other than a `let`
        self.used: set[str] = set()
        self._shared_by_events: dict[int, list[str]] = {}
        self.uses = [(node, Walker(self.states, self._shared(node)).declaration(node)) for node in spec.declarations]
        self.terms = tuple(dict.fromkeys(word.text for _, uses in self.uses for word in uses.terms))
        self.columns = tuple(dict.fromkeys(name for _, uses in self.uses for name in uses.columns))
        self.observed = tuple(dict.fromkeys(name for _, uses in self.uses for name in uses.observed))
        self.has_hidden = any(node.kind == "state" and node.hidden for node in spec.declarations)
        self.has_time = any(uses.has_time for _, uses in self.uses)
        has_cvar = any(node.kind == "objective" and node.cvar for node in spec.declarations)
        # These names need no declaration. A spec that declares one of them keeps its own.
        self.implicit = ("step", *[TIME] * self.has_time, *[SO_FAR] * has_cvar)
        self._declare_symbols()
        self.texts = {*self.symbols, *(text for _, uses in self.uses for text in uses.texts)}
        # A `report` reads the count of each event whose name means nothing else there.
        events = dict.fromkeys(node.name.text for node in spec.declarations if node.kind == "event")
        self.counted_events = tuple(name for name in events if not self._is_constant_or_term(name))
        for node, uses in self.uses:
            self._resolve(node, uses)
        self._find_reads()
        for node, uses in self.uses:
            self._check_reads(node, uses)
        self._check_terms()

    def shared_arguments(self, event: declarations.Event) -> list[str]:
        """Those of its actions' arguments that an event reads."""
        return self._shared_by_events[id(event)]

    def parameters_behind(self, expressions: Iterable[syntax.Expression]) -> frozenset[str]:
        """Find the parameters that some constant expressions read, directly or through other definitions."""
        mentioned = {_written(use.node) for each in expressions for use in Walker(()).expression(each).free}
        needed = {each for name in mentioned for each in self.dependencies.in_order(name, lambda _: False)}
        return frozenset(name for name in needed if name in self.declared and self.declared[name].kind == "param")

    def unused(self) -> Iterator[Diagnostic]:
        objectives = (node for node, _ in self.uses if node.kind == "objective")
        may_discount = any(not (node.average or node.until or node.noun == "probability") for node in objectives)
        for name, node in self.declared.items():
            if node.kind in ("param", "let", "table", "state") and name not in self.used and name[0] != "_":
                if may_discount and node.kind in ("param", "let") and _DISCOUNT.fullmatch(name):
                    yield static_errors.unused_discount(name, self.role(name), node.name.span, "rate" in name.lower())
                else:
                    yield static_errors.unused(name, self.role(name), node.name.span)
        for _, uses in self.uses:
            for binding in uses.bindings:
                if binding.role in ("local name", "draw") and not binding.references and binding.name[0] != "_":
                    yield static_errors.unused(binding.name, binding.role, binding.span)

    def _shared(self, node: Declaration) -> list[str]:
        """The arguments that a rule, an `after` block or an event sees."""
        if not isinstance(node, WithActions):
            return []
        for word in node.actions:
            if word.text not in self.actions:
                self.mistakes.append(static_errors.unknown("action", word.text, word.span, self.actions))
        each = [{argument.name.text for argument in action.arguments} for action in self.actions_of(node)]
        shared = sorted(set.intersection(*each)) if each else []
        if node.kind == "event":
            # An event's own argument may have the name of one of theirs, as `i` often will.
            free = {_written(use.node) for use in Walker(self.states).declaration(node).free} if shared else set()
            shared = self._shared_by_events[id(node)] = [name for name in shared if name in free]
        return shared

    def _declare_symbols(self) -> None:
        # Those of the state's domains come first, so that each domain's codes are consecutive if they can be.
        for _, uses in sorted(self.uses, key=lambda pair: pair[0].kind != "state"):
            for symbol in uses.symbols:
                if (earlier := self.declared.get(symbol.name)) is None:
                    self.symbols.setdefault(symbol.name, symbol.span)
                else:
                    self.broken.add(symbol.name)
                    role = self.role(symbol.name)
                    self.mistakes.append(static_errors.symbol_taken(symbol.name, symbol.span, role, earlier.name.span))
        for name, policy in self.policies.items():
            if name not in self.symbols and name not in self.implicit:
                self.declared.setdefault(name, policy)

    def _resolve(self, node: Declaration, uses: Uses) -> None:
        self.mistakes += uses.mistakes
        for binding in uses.bindings:
            name, earlier = binding.name, self.declared.get(binding.name)
            if name in self.symbols or (earlier and earlier.kind != "policy"):
                first = earlier.name.span if earlier else self.symbols[name]
                self.mistakes.append(static_errors.declared_twice(name, binding.span, self.role(name), first))
        uses.apart += self._names_apart(uses.free, node.kind == "report")
        apart = {id(name) for _, name in uses.apart}
        uses.free = [use for use in uses.free if id(use.node) not in apart]
        needs: dict[str, None] = {}
        for use in uses.free:
            used = self._name(use.node, use, node, uses) if use.node.kind == "name" else self._call(use.node, use.slot)
            if used and used not in self.actions:
                needs[used] = None
        self.used.update(needs)
        if self._defines(node):
            self.dependencies.needs[node.name.text] = needs
        for target, statement, slot in uses.assigned:
            self._assignment(target, statement, slot, uses)

    def _defines(self, node: Declaration) -> TypeGuard[Named]:
        return (
            isinstance(node, Named)
            and node.kind not in ("table", "action")
            and self.declared.get(node.name.text) is node
        )

    def _names_apart(self, free: Iterable[Use], in_report: bool) -> Iterator[tuple[str, syntax.Name]]:
        """Those that are not looked up among the declared names, each after what it means."""
        for node, slot, *_ in free:
            if node.kind == "call" and (subject := subject_of(node, self)):
                yield {"value": "policy", "seen": "observation"}.get(node.function.text, "term"), subject
            elif node.kind == "name" and slot == "figure" and not node.primed and node.name in self.terms:
                yield "term", node
            elif node.kind == "name" and in_report and not node.primed and node.name in self.counted_events:
                yield "event", node

    def _is_constant_or_term(self, name: str) -> bool:
        is_declared = name in self.declared and self.declared[name].kind in ("param", "let", "table")
        return is_declared or name in self.terms or name in self.symbols or name in signatures.CONSTANTS

    def _check_terms(self) -> None:
        figures = (uses for declaration, uses in self.uses if declaration.kind in ("report", "objective"))
        for node in (name for uses in figures for _, name in uses.apart):
            other = self.declared.get(node.name)
            if other and other.kind in ("param", "let", "table") and not self.reads.get(node.name):
                mistake = figure_errors.ambiguous_term(node.name, self.role(node.name), other.name.span, node.span)
                self.mistakes.append(mistake)

    def _name(self, node: syntax.Name, use: Use, declaration: Declaration, uses: Uses) -> str | None:
        """The declared name that is meant, if it is one."""
        name, earlier = node.name, self.declared.get(node.name)
        if earlier is None and name not in self.symbols and name not in (*self.implicit, *signatures.CONSTANTS):
            self.mistakes.append(self._unknown(node, use, declaration, uses))
        elif node.primed and (earlier is None or earlier.kind != "state"):
            role = "built-in name" if earlier is None and name not in self.symbols else self.role(name)
            self.mistakes.append(static_errors.prime_on(name, role, node.span))
        return name if earlier else None

    def _unknown(self, node: syntax.Name, use: Use, declaration: Declaration, uses: Uses) -> Diagnostic:
        if node.name in self.terms:
            return figure_errors.term_out_of_place(node.name, use.slot == "show", node.span)
        if use.slot == "figure" and node.name in self.counted_events:
            return figure_errors.event_in_condition(node.name, node.span)
        events = self.counted_events if declaration.kind == "report" else ()
        is_near = did_you_mean(node.name, [*self.terms, *events]) if use.slot == "figure" else None
        if use.slot == "figure" and (is_near or not did_you_mean(node.name, self.declared)):
            return figure_errors.unknown_term(node.name, self.terms, node.span, events)
        actions = self.actions_of(declaration) if isinstance(declaration, WithActions) else self.actions.values()
        owner = next((each for each in actions for one in each.arguments if one.name.text == node.name), None)
        nearby = {binding.name: binding.span for binding in uses.bindings}
        return static_errors.unknown_name(
            node.name,
            node.span,
            self._candidates(nearby),
            after_slashes=use.after_slashes,
            key=use.key,
            in_show=use.slot == "show",
            elsewhere=nearby.get(node.name),
            action=owner.name.text if owner else None,
            function=signatures.FUNCTIONS.get(node.name),
        )

    def _candidates(self, nearby: dict[str, Span | None]) -> list[str]:
        # Looking for the nearest name is slow, and nobody reads so many errors.
        return [*nearby, *self.declared, *self.symbols] if len(self.mistakes) < static_errors.MOST_SHOWN else []

    def _call(self, call: syntax.Call, slot: Slot) -> str | None:
        """The declared name that is called, if it is one."""
        name, callee = call.function.text, callee_of(call, slot, self)
        if mistake := mistake_in(call, callee, self):
            self.mistakes.append(mistake)
        elif callee:
            self.callees[id(call)] = callee
        return name if callee in ("function", None) and name in self.declared else None

    def _assignment(self, target: syntax.Name, statement: Assign | DrawArray, slot: Slot, uses: Uses) -> None:
        name, sign = target.name, "=" if statement.kind == "set" else "~"
        self.used.add(name)
        if name not in self.declared or self.declared[name].kind != "state":
            role = next((binding.role for binding in uses.bindings if binding.name == name), None)
            role = self.role(name) if name in self.declared or name in self.symbols else role
            drawn = statement.value.kind == "call" and statement.value.function.text in signatures.DISTRIBUTIONS
            self.mistakes.append(static_errors.not_settable(name, target.span, role, target.primed, drawn, self.states))
        elif slot == "start" and target.primed:
            self.mistakes.append(static_errors.misplaced("prime", slot, name, target.span))
        elif slot != "start" and not target.primed:
            self.mistakes.append(static_errors.missing_prime(name, sign, target.span))

    def _find_reads(self) -> None:
        own = {node.name.text: uses for node, uses in self.uses if self._defines(node)}
        for start in own:
            for name in () if start in self.reads else self.dependencies.in_order(start, self.reads.__contains__):
                self._read_definition(name, own.get(name, Uses()))

    def _read_definition(self, name: str, uses: Uses) -> None:
        if any(needed not in self.reads for needed in self.dependencies.of(name)):
            self._note_cycle(name)
        kind = self.declared[name].kind
        reads: Reads = {"state": None} if kind == "state" else {}
        for use in uses.free if kind in ("let", "policy") else ():
            reads = self._reads_of(use.node) | reads
        self.reads[name] = reads

    def _note_cycle(self, name: str) -> None:
        """`name` needs a definition that is waiting for it. Cycles that overlap get one error."""
        is_told = name not in self.broken and len(self.mistakes) < static_errors.MOST_SHOWN
        cycle = self.dependencies.shortest_cycle(name) if is_told else [name]
        if not self.broken.intersection(cycle):
            spans = {each: self.declared[each].name.span for each in cycle}
            self.mistakes.append(static_errors.cycle(spans, is_function(self.declared[name])))
        self.broken.update(cycle)

    def _reads_of(self, node: Mention) -> Reads:
        if node.kind == "call":
            callee = self.callees.get(id(node))
            if callee == "query":
                return {
                    "state": None,
                    node.function.text if node.function.text in ("expected", "seen") else "query": node,
                }
            return self.reads.get(node.function.text, {}) if callee == "function" else {}
        if node.name not in self.declared:
            return {node.name: node} if node.name in self.implicit and node.name not in self.symbols else {}
        reads = self.reads.get(node.name, {})
        return reads | {"prime": node} if node.primed and self.declared[node.name].kind == "state" else reads

    def _check_reads(self, declaration: Declaration, uses: Uses) -> None:
        for node, slot, *_ in uses.free:
            for what, origin in self._reads_of(node).items():
                if origin is None:
                    continue
                if what == "step" and slot != "let" and what in _ALLOWED[slot]:
                    self.steps.append((declaration, slot, origin.span))
                elif what == TIME and "step" in _ALLOWED[slot]:  # The clock can be read wherever the step can.
                    self.clock_readers += [declaration] * (slot != "let")
                elif what == "seen" and what not in _ALLOWED[slot]:
                    self.mistakes.append(hidden_errors.seen_out_of_place(node.span))
                elif what not in _ALLOWED[slot]:
                    through = None if origin is node else (_written(node), origin.span)
                    self.mistakes.append(static_errors.misplaced(what, slot, _written(origin), node.span, through))


def _written(node: Mention) -> str:
    return node.name if node.kind == "name" else node.function.text
