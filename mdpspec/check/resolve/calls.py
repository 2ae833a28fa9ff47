"""Resolves the function or action that a call refers to, and checks the call's arguments."""

from __future__ import annotations

from typing import Literal, assert_never

from mdpspec.check.builtins import signatures
from mdpspec.check.diagnose import figure_errors, static_errors
from mdpspec.check.resolve.free_names import Slot, parts_of, root_of
from mdpspec.check.resolve.symbol_table import SymbolTable, is_function, parameters_of
from mdpspec.diagnostics import Diagnostic
from mdpspec.syntax.ast.expressions import Call, Name

Callee = Literal["function", "action", "builtin", "query"]


def callee_of(call: Call, slot: Slot, table: SymbolTable) -> Callee | None:
    name, count = call.function.text, len(call.arguments)
    if name in table.declared and is_function(table.declared[name]):
        return "function"
    builtin: Callee | None = (
        "builtin" if name in signatures.FUNCTIONS else "query" if name in signatures.QUERIES else None
    )
    if name not in table.actions:
        return builtin
    if builtin is None:
        return "action"
    # An action may have the name of a built-in function. A call that fits the action means the action if it does not
    # fit the function, if it stands where actions are values, or if the name is in `signatures.YIELDING`.
    fitting = len(table.actions[name].arguments) == count and not call.changes
    only_fit = builtin == "builtin" and not signatures.takes(name, count)
    wanted = only_fit or slot in ("policy", "property", "show") or name in signatures.YIELDING
    return "action" if fitting and wanted else builtin


def subject_of(call: Call, table: SymbolTable) -> Name | None:
    """Return the name in `value(NAME)`, `expected(NAME)` or `seen(NAME, ...)`, or None for any other call.

    It names a policy, a term or an observation, so it is not looked up among the ordinary declared names.
    """
    first = call.arguments[0] if call.function.text in ("value", "expected", "seen") and call.arguments else None
    return first if first and first.kind == "name" and callee_of(call, "show", table) == "query" else None


def mistake_in(call: Call, callee: Callee | None, table: SymbolTable) -> Diagnostic | None:
    name, count = call.function.text, len(call.arguments)
    match callee:
        case None:
            known = [each for each, node in table.declared.items() if is_function(node) or node.kind == "action"]
            known += [*signatures.FUNCTIONS, *signatures.QUERIES]
            role = table.role(name) if name in table.declared else None
            return static_errors.unknown_function(name, call.function.span, known, role)
        case "query":
            return _mistake_in_changes(call, table) or _mistake_in_query(call, table)
        case "builtin":
            parameters, fits = signatures.FUNCTIONS[name], signatures.takes(name, count)
        case "function" | "action":
            parameters = parameters_of(table.declared[name])
            fits = len(parameters) == count
        case _:
            assert_never(callee)
    if call.changes:
        return static_errors.named_argument(name, call.changes[0][0].span)
    optional = signatures.OPTIONAL.get(name, 0) if callee == "builtin" else 0
    return None if fits else static_errors.argument_count(name, parameters, count, call.span, optional)


def _mistake_in_changes(call: Call, table: SymbolTable) -> Diagnostic | None:
    for target in (root_of(part) for changed, _ in call.changes for part in parts_of(changed)):
        if target.kind != "name" or target.primed:
            return static_errors.bad_target(target.span)
        if target.name not in table.states:
            return static_errors.unknown("state variable", target.name, target.span, table.states)
    return None


def _mistake_in_query(call: Call, table: SymbolTable) -> Diagnostic | None:
    name, count, subject = call.function.text, len(call.arguments), subject_of(call, table)
    if name == "seen":
        if subject is None or subject.primed or count != 2 or call.changes:
            return static_errors.argument_count(name, ("observation", "default"), count, call.span)
        is_known = subject.name in table.observed
        return None if is_known else static_errors.unknown("observation", subject.name, subject.span, table.observed)
    if name == "expected":
        if subject is None or subject.primed or count > 1 or call.changes:
            return figure_errors.expected_arguments(table.terms, call.span)
        is_known = subject.name in table.terms
        return None if is_known else figure_errors.unknown_term(subject.name, table.terms, subject.span)
    if name != "value":
        return None if count == 1 else static_errors.argument_count(name, ("action",), count, call.span)
    if count > bool(subject):
        return static_errors.value_arguments(call.span)
    policies = [*table.policies, "uniform"]
    if subject and subject.name not in policies:
        return static_errors.unknown("policy", subject.name, subject.span, policies)
    return None
