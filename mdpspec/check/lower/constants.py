"""Declarations whose parts must be constant: parameters, tables and state variables."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from mdpspec.check.context import Context
from mdpspec.check.diagnose import static_errors
from mdpspec.check.lower.domains import axes_of, grid_of, members_of, plain, sound_source
from mdpspec.check.lower.parameters import Overrides, Parameters
from mdpspec.check.lower.state_variables import Declared, Layout, StateEnvironment
from mdpspec.check.lower.tables import ReadTable, Tables
from mdpspec.check.partial_eval.dynamic_select import unroll
from mdpspec.check.partial_eval.evaluator import Evaluator
from mdpspec.check.partial_eval.values import (
    UNKNOWN,
    Residual,
    Value,
)
from mdpspec.check.resolve.symbol_table import Named
from mdpspec.diagnostics import UsageError
from mdpspec.ir.expressions import Local
from mdpspec.ir.program import Parameter
from mdpspec.syntax.ast import expressions as syntax
from mdpspec.syntax.ast import spec as declarations
from mdpspec.tensors.names import Kind


class Constants:
    """Evaluates the constant declarations.

    This happens before the state variables are numbered, so only the shape of the state may be read.
    """

    def __init__(self, context: Context, overrides: Overrides, opened: Container[str], read_table: ReadTable) -> None:
        self.values: dict[Any, Value] = {}
        self.tables = Tables(read_table, context.symbols, context.budget, context.names.texts)
        self._context = context
        self._overrides = overrides
        self._layout = Layout()
        step = Residual("int", Local(False, 0, 0, "step"))
        self._evaluator = Evaluator(
            context, StateEnvironment(self._layout, context.symbols, {"step": step}), self.values
        )
        self._evaluator.declare = self._declare
        self._parameters = Parameters(self._evaluator, overrides, opened)

    def settle(self) -> tuple[dict[str, Parameter], Layout]:
        """Evaluate the declarations, and return the parameters and the state variables in file order."""
        declared = self._context.names.declared
        known = [name for name, node in declared.items() if node.kind == "param"]
        if unknown := [name for name in self._overrides if name not in known]:
            raise UsageError(*(static_errors.no_such_parameter(name, known, name in declared) for name in unknown))
        for name, node in declared.items():
            if node.kind in ("param", "table", "state"):
                self._evaluator.defined(name)
        parameters = {name: self._parameters.declared[name] for name in known if name in self._parameters.declared}
        return parameters, Layout([self._layout.states[name] for name in declared if name in self._layout.states])

    def number(self, node: syntax.Expression, wanted: str, role: str) -> Any:
        return plain(self.value(node, wanted, role), role, node.span)

    def value(self, node: syntax.Expression, wanted: str, role: str) -> Value:
        return self._evaluator.typed(node, {}, wanted, role)

    def _declare(self, node: Named) -> Value:
        if node.kind == "param":
            return self._parameters.declare(node)
        if node.kind == "table":
            return self.tables.load(node, self._context.names.columns)
        return self._state(node) if node.kind == "state" else UNKNOWN

    def _state(self, node: declarations.State) -> Value:
        name, span = node.name.text, node.domain.span
        role = f"the {'grid' if node.gridded else 'domain'} of `{name}`"
        axes = axes_of(node.indices, self._evaluator, {}, name)
        source = sound_source(node.domain, self._evaluator, {}, role)
        kind: Kind
        members, kind = (grid_of(source, name, span), "real") if node.gridded else members_of(source, role, span)
        if not members:
            raise static_errors.empty_domain(name, members, span)
        computed = unroll(source).keys.items if kind == "real" else ()
        state = Declared(name, kind, members, axes, node.span, node.gridded, computed)
        self._context.budget.charge(state.size, node.span)
        self._layout.add(state)
        self._context.see(node.name.span, state)
        return UNKNOWN
