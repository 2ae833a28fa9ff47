"""The names that a spec declares at its top level."""

from __future__ import annotations

from typing import Any, TypeGuard

from mdpspec.check.diagnose import static_errors
from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.syntax.ast import spec as declarations

# These declarations share one name space. A policy joins it too, if its name is not already taken there.
Named = (
    declarations.Param
    | declarations.Let
    | declarations.Table
    | declarations.State
    | declarations.Action
    | declarations.Policy
)
WithActions = declarations.Rule | declarations.After | declarations.Event

_ROLES = {"param": "parameter", "let": "`let`", "state": "state variable", "show": "`show`", "report": "`report`"}


class SymbolTable:
    def __init__(self, spec: declarations.Spec) -> None:
        self.mistakes: list[Diagnostic] = []
        self.declared: dict[str, Named] = {}
        self.policies: dict[str, declarations.Policy] = {}
        # These names are declared within expressions and bodies, so they are filled in once those have been walked.
        self.symbols: dict[str, Span | None] = {}
        self.observed: tuple[str, ...] = ()
        self.terms: tuple[str, ...] = ()
        self._declare(spec)
        self.actions = {name: node for name, node in self.declared.items() if node.kind == "action"}
        self.states = {name: node for name, node in self.declared.items() if node.kind == "state"}

    def role(self, name: str) -> str:
        """Return the word that messages use for what a name is, such as "parameter"."""
        node = self.declared.get(name)
        if node is None:
            return "symbol"
        return "function" if is_function(node) else _ROLES.get(node.kind, node.kind)

    def actions_of(self, node: WithActions) -> list[declarations.Action]:
        names = dict.fromkeys(word.text for word in node.actions) or self.actions
        return [self.actions[name] for name in names if name in self.actions]

    def _declare(self, spec: declarations.Spec) -> None:
        apart: dict[str, dict[str, Any]] = {kind: {} for kind in ("property", "objective", "event", "show", "report")}
        apart["policy"] = self.policies
        for node in spec.declarations:
            word = getattr(node, "name", None)
            if word is None or node.kind == "payment":
                continue
            space: dict[str, Any] = apart.get(node.kind, self.declared)
            earlier = space.setdefault(word.text, node)
            if earlier is not node:
                role = self.role(word.text) if space is self.declared else _ROLES.get(node.kind, node.kind)
                self.mistakes.append(static_errors.declared_twice(word.text, word.span, role, earlier.name.span))
        if taken := self.policies.get("uniform"):
            self.mistakes.append(static_errors.declared_twice("uniform", taken.name.span, "built-in policy", None))


def is_function(node: Named) -> TypeGuard[declarations.Let]:
    return node.kind == "let" and node.parameters is not None


def parameters_of(node: Named) -> tuple[str, ...]:
    """Return the parameter names of a function or an action. Any other declaration has none."""
    if node.kind == "action":
        return tuple(argument.name.text for argument in node.arguments)
    return tuple(word.text for word in node.parameters or ()) if node.kind == "let" else ()
