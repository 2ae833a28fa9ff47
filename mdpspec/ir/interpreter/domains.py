"""Checks values against the domains of variables, and words the error for a value that is outside its domain."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.ir.expressions import Number
from mdpspec.ir.program import Program
from mdpspec.tensors.names import Variable, decode, show

_MOST_LISTED = 8


class Domains:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._members: list[Container[Number]] = [
            variable.domain if isinstance(variable.domain, range) else frozenset(variable.domain)
            for variable in program.variables
        ]

    def admits(self, place: int, value: Number) -> bool:
        variable = self._program.variables[place]
        if variable.kind != "real":
            return value in self._members[place]
        return (variable.split(value) if variable.gridded or variable.exact else variable.snap(value)) is not None

    def decode(self, variable: Variable, value: Number) -> Any:
        return decode(variable.kind, iter([value]), self._program.symbols)

    def left(self, place: int, value: Number, span: Span | None, starting: bool) -> Diagnostic:
        variable = self._program.variables[place]
        written = show(self.decode(variable, value))
        message = f"`{variable.name}` would be {written}, which is outside its domain {self._show(variable)}"
        return Diagnostic("out-of-domain", span, message, _remedy(variable, value, starting))

    def _show(self, variable: Variable) -> str:
        domain = variable.domain
        if variable.gridded:
            return f"{show(domain[0])}..{show(domain[-1])}"
        if isinstance(domain, range) and variable.kind == "int":
            return f"{domain[0]}..{domain[-1]}" + (f" by {domain.step}" if domain.step != 1 else "")
        first = [show(self.decode(variable, value)) for value in domain[:_MOST_LISTED]]
        listed = ", ".join([*first, "..."] if len(domain) > _MOST_LISTED else first)
        return f"{{{listed}}}" if variable.kind == "symbol" else f"[{listed}]"


def _remedy(variable: Variable, value: Number, starting: bool) -> str:
    domain = variable.domain
    low, high = (domain[0], domain[-1]) if isinstance(domain, range) else (min(domain), max(domain))
    if variable.kind == "real" and low < value < high:
        return "to split such a value between the two nearest, declare the variable with `on` for `in`"
    if starting:
        return "start with a value in the domain, or widen it"
    first = f"stop at the edge with `clamp(..., {show(low)}, {show(high)})`"
    if variable.kind == "symbol" or low < value < high:
        first = "add the value to the domain"
    return f"{first}, guard the step with `when`, or declare `obstacle outside` to undo the whole step"
