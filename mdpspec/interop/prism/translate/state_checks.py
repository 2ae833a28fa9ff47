"""Checks for mistakes in a model that only its reachable states can show."""

from __future__ import annotations

from mdpspec.diagnostics import SpecError
from mdpspec.interop.prism.frontend.resolve import System
from mdpspec.interop.prism.frontend.typed_expressions import Term


def never(system: System, name: str, condition: Term, error: SpecError | None = None) -> Term:
    """Return a term that is false where the condition is false, and faults where it holds.

    A spec has no assertions, so the term looks the condition up in a map whose name says what is wrong. If the importer
    comes across the fault itself, it reports `error` instead.
    """
    terms, spelled = system.scope.terms, system.scope.names.claim(f"error_if_{name}")
    if error:
        system.state_errors[spelled] = error.diagnostics[0]
    return terms.make("index", "bool", (terms.named(spelled, terms.map({terms.false: terms.false})), condition))
