"""Declarations whose parts must be constant: parameters, tables and state variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from mdpspec.check.builtins import grids, signatures
from mdpspec.check.context import Context
from mdpspec.check.diagnose import static_errors
from mdpspec.check.lower.domains import axes_of, grid_of, members_of, plain, sound_source
from mdpspec.check.lower.state_variables import Declared, Layout, StateEnvironment
from mdpspec.check.lower.tables import ReadTable, Tables
from mdpspec.check.partial_eval.dynamic_select import unroll
from mdpspec.check.partial_eval.evaluator import Evaluator
from mdpspec.check.partial_eval.integer_ranges import as_range
from mdpspec.check.partial_eval.values import (
    UNKNOWN,
    Entries,
    Residual,
    Scope,
    Value,
)
from mdpspec.check.resolve.free_names import Walker
from mdpspec.check.resolve.symbol_table import Named
from mdpspec.diagnostics import UsageError
from mdpspec.ir.expressions import Local
from mdpspec.ir.program import Parameter
from mdpspec.syntax.ast import expressions as syntax
from mdpspec.syntax.ast import spec as declarations
from mdpspec.tensors.names import Kind


class Constants:
    """Evaluates before the variables have their numbers, when only the state's shape may be read."""

    def __init__(self, context: Context, overrides: Mapping[str, syntax.Expression], read_table: ReadTable) -> None:
        self.values: dict[Any, Value] = {}
        self.tables = Tables(read_table, context.symbols, context.budget)
        self._context = context
        self._overrides = overrides
        self._parameters: dict[str, Parameter] = {}
        self._layout = Layout()
        step = Residual("int", Local(False, 0, 0, "step"))
        self._evaluator = Evaluator(context, StateEnvironment(self._layout, context.symbols, step), self.values)
        self._evaluator.declare = self._declare

    def settle(self) -> tuple[dict[str, Parameter], Layout]:
        """The parameters and the state variables, in file order."""
        declared = self._context.names.declared
        known = [name for name, node in declared.items() if node.kind == "param"]
        if unknown := [name for name in self._overrides if name not in known]:
            raise UsageError(*(static_errors.no_such_parameter(name, known, name in declared) for name in unknown))
        for name, node in declared.items():
            if node.kind in ("param", "table", "state"):
                self._evaluator.defined(name)
        parameters = {name: self._parameters[name] for name in known if name in self._parameters}
        return parameters, Layout([self._layout.states[name] for name in declared if name in self._layout.states])

    def number(self, node: syntax.Expression, wanted: str, role: str) -> Any:
        return plain(self.value(node, wanted, role), role, node.span)

    def value(self, node: syntax.Expression, wanted: str, role: str) -> Value:
        return self._evaluator.typed(node, {}, wanted, role)

    def _declare(self, node: Named) -> Value:
        if node.kind == "param":
            return self._parameter(node)
        if node.kind == "table":
            return self.tables.load(node)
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

    def _parameter(self, node: declarations.Param) -> Value:
        name, role = node.name.text, f"the parameter `{node.name.text}`"
        if name in self._overrides:
            value, written = self._override(name)
        else:
            value = self._evaluator.value(node.value, {})
            written = plain(value, role, node.value.span)
        choices = interval = None
        if isinstance(node.explored, syntax.Range):
            choices, interval = self._explored_range(node.explored, isinstance(written, float))
        elif node.explored:
            source = sound_source(node.explored, self._evaluator, {}, f"what follows `in` for `{name}`")
            keys = Entries(unroll(source).keys)
            choices = tuple(plain(keys, f"the values of `{name}`", node.explored.span))
            if keys.keys.sort == "symbol" and written not in choices:
                raise static_errors.not_among(name, written, choices, name in self._overrides, node.explored.span)
        self._parameters[name] = Parameter(written, choices, interval)
        return value

    def _explored_range(self, node: syntax.Range, real: bool) -> tuple[Any, tuple[float, float] | None]:
        low, high = (self.number(end, "real", "each end of a range") for end in (node.low, node.high))
        by = self.number(node.by, "real", "what follows `by`") if node.by else 1
        if by == 0 or (high - low) / by < 0:
            return None, None  # other parameters may make the range empty
        if not (real and not node.by) and all(isinstance(each, int) for each in (low, high, by)):
            return as_range(low, high, by), None
        if not node.by:
            return None, (float(low), float(high))
        size = grids.steps_within(low, high, by)
        self._context.budget.check_size(size, node.span)
        return tuple(grids.stepped(float(low), float(by), size)), None

    def _override(self, name: str) -> tuple[Value, Any]:
        """In an override a bare name is a symbol, and only built-in functions can be called."""
        node, context = self._overrides[name], self._context
        uses = Walker(()).expression(node)
        scope: Scope = {symbol.name: context.symbols[symbol.name] for symbol in uses.symbols}
        for use, *_ in uses.free:
            if isinstance(use, syntax.Name):
                is_number = use.name in signatures.CONSTANTS and use.name not in context.symbols
                scope[use.name] = signatures.CONSTANTS[use.name] if is_number else context.symbols[use.name]
            elif use.function.text in signatures.FUNCTIONS and signatures.takes(use.function.text, len(use.arguments)):
                context.names.callees[id(use)] = "builtin"
            else:
                raise static_errors.bad_override(name, f"`{use.function.text}` cannot be called like this")
        earlier, context.mistakes = context.mistakes, {}
        with context.reporting(None):
            value = self._evaluator.value(node, scope)
            written = plain(value, "it", None)
        mistakes, context.mistakes = [*uses.mistakes, *context.mistakes.values()], earlier
        if mistakes:
            raise static_errors.bad_override(name, mistakes[0].message)
        return value, written
