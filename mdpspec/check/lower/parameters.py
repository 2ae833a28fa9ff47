"""A `param` declaration: its value, its distribution and the values to explore."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mdpspec.check.builtins import grids, signatures
from mdpspec.check.diagnose import static_errors
from mdpspec.check.lower.domains import plain, sound_source
from mdpspec.check.lower.parameter_laws import lower_law
from mdpspec.check.partial_eval.dynamic_select import unroll
from mdpspec.check.partial_eval.evaluator import Evaluator
from mdpspec.check.partial_eval.integer_ranges import as_range
from mdpspec.check.partial_eval.scalars import as_real, expect
from mdpspec.check.partial_eval.values import Entries, Pool, Residual, Scope, Symbols, Value, sort_of
from mdpspec.check.resolve.free_names import Walker, arguments_of_law
from mdpspec.diagnostics import SpecError
from mdpspec.ir.expressions import Local
from mdpspec.ir.interval_analysis import ANY_REAL, LARGEST, SMALLEST
from mdpspec.ir.parameter_laws import DIRICHLET, ParameterLaw
from mdpspec.ir.program import Parameter
from mdpspec.syntax.ast import expressions as syntax
from mdpspec.syntax.ast.spec import Param

Overrides = Mapping[str, syntax.Expression]


class Parameters:
    def __init__(self, evaluator: Evaluator, overrides: Overrides, opened: Container[str]) -> None:
        self.declared: dict[str, Parameter] = {}
        self._evaluator = evaluator
        self._context = evaluator.context
        self._overrides = overrides
        self._opened = opened

    def declare(self, node: Param) -> Value:
        name = node.name.text
        law = None if node.law is None or name in self._overrides else self._law(node.law)
        value, written = self._value(node, law)
        parameter = Parameter(written, *self._explored(node, written), law)
        if name in self._opened:
            cells = tuple(_cell(name, number) for number in _numbers_in(value))
            self._context.open_numbers.update(cells)
            value = _with_numbers(value, [Residual("real" if cell.real else "int", cell) for cell in cells])
            parameter = replace(parameter, cells=cells)
        self.declared[name] = parameter
        return value

    def _value(self, node: Param, law: ParameterLaw | None) -> tuple[Value, Any]:
        """Return the parameter's value twice: as the checker's `Value`, and as a plain Python value."""
        name, role = node.name.text, f"the parameter `{node.name.text}`"
        if name in self._overrides:
            value, written = self._override(name)
        elif node.value:
            value = self._evaluator.value(node.value, {})
            written = plain(value, role, node.value.span)
        else:
            assert law
            value, written = _as_value(law.mean, self._context.symbols), law.mean
        if node.law is None:
            return value, written
        try:
            value = _as_reals(value, node.law, role)
        except SpecError as error:
            if name in self._overrides:
                raise static_errors.bad_override(name, error.diagnostics[0].message) from None
            raise
        return value, plain(value, role, node.span)

    def _law(self, node: syntax.Expression) -> ParameterLaw:
        def constant(argument: syntax.Expression) -> Any:
            return plain(self._evaluator.value(argument, {}), "an argument of a parameter's law", argument.span)

        return lower_law(node, constant, self._context.names.parameters_behind(arguments_of_law(node)))

    def _explored(self, node: Param, written: Any) -> tuple[Any, tuple[float, float] | None]:
        """Return what follows `in`, as a list of values or else as the ends of a range of reals."""
        name = node.name.text
        if isinstance(node.explored, syntax.Range):
            return self._explored_range(node.explored, isinstance(written, float))
        if node.explored is None:
            return None, None
        source = sound_source(node.explored, self._evaluator, {}, f"what follows `in` for `{name}`")
        keys = Entries(unroll(source).keys)
        choices = tuple(plain(keys, f"the values of `{name}`", node.explored.span))
        if keys.keys.sort == "symbol" and written not in choices:
            raise static_errors.not_among(name, written, choices, name in self._overrides, node.explored.span)
        return choices, None

    def _explored_range(self, node: syntax.Range, real: bool) -> tuple[Any, tuple[float, float] | None]:
        low, high = (self._number(end, "real", "each end of a range") for end in (node.low, node.high))
        by = self._number(node.by, "real", "what follows `by`") if node.by else 1
        if by == 0 or (high - low) / by < 0:
            return None, None  # other parameters may make the range empty
        if not (real and not node.by) and all(isinstance(each, int) for each in (low, high, by)):
            return as_range(low, high, by), None
        if not node.by:
            return None, (float(low), float(high))
        size = grids.steps_within(low, high, by)
        self._context.budget.check_size(size, node.span)
        return tuple(grids.stepped(float(low), float(by), size)), None

    def _number(self, node: syntax.Expression, wanted: str, role: str) -> Any:
        return plain(self._evaluator.typed(node, {}, wanted, role), role, node.span)

    def _override(self, name: str) -> tuple[Value, Any]:
        """Evaluate the override of a parameter.

        A bare name in it is a symbol, and it can call only built-in functions.
        """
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
        with context.trying() as mistakes:
            value = self._evaluator.value(node, scope)
            written = plain(value, "it", None)
        if mistakes := [*uses.mistakes, *mistakes]:
            raise static_errors.bad_override(name, mistakes[0].message)
        return value, written


def _cell(name: str, number: Value) -> Local:
    """Make the local for one number of an open parameter.

    Its bounds allow any number of its type, so anything whose size depends on it is refused at once.
    """
    return Local(True, *ANY_REAL, name) if sort_of(number) == "real" else Local(False, SMALLEST, LARGEST, name)


def _numbers_in(value: Value) -> Sequence[Value]:
    """List the items of a list, the values of a map, or a scalar by itself."""
    return (value.values or value.keys).items if isinstance(value, Entries) else [value]


def _with_numbers(value: Value, numbers: Sequence[Value]) -> Value:
    if not isinstance(value, Entries):
        return numbers[0]
    return replace(value, values=Pool(numbers)) if value.values else replace(value, keys=Pool(numbers))


def _as_reals(value: Value, law: syntax.Expression, role: str) -> Value:
    """Convert the value of an uncertain parameter to reals, the type of its draws, even if it was given integers."""
    is_collection = law.kind == "call" and law.function.text == DIRICHLET
    expect(value, "collection" if is_collection else "real", role)
    numbers = (expect(number, "real", f"each entry of {role}") for number in _numbers_in(value))
    return _with_numbers(value, list(map(as_real, numbers)))


def _as_value(constant: Any, symbols: Symbols) -> Value:
    """Convert a plain Python constant to the checker's `Value`."""
    if isinstance(constant, dict):
        return Entries(Pool([_as_value(key, symbols) for key in constant]), Pool(list(constant.values())))
    if isinstance(constant, tuple):
        return tuple(_as_value(part, symbols) for part in constant)
    if isinstance(constant, list):
        return Entries(Pool(constant))
    return symbols[constant] if isinstance(constant, str) else constant
