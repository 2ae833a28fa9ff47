"""Makes the models of one spec under other parameter values, and checks and compiles it once for all that it can.

A number that enters only probabilities, rates and payments is left open in one program, whose native code then serves
every value of it. A model is built afresh for each value of any other parameter.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable
from contextlib import suppress
from typing import Any

from mdpspec.api.builds import Builds, Reused, ignore
from mdpspec.api.model_source import ModelSource
from mdpspec.diagnostics import MdpError, in_source
from mdpspec.ir.dependence import shapes_the_model
from mdpspec.ir.open_parameters import at_point
from mdpspec.ir.program import Program
from mdpspec.syntax.ast.expressions import Node
from mdpspec.syntax.printer import expression_text

_KEPT = 16  # open programs, which differ in the parameters that are not open


class Variants:
    def __init__(self) -> None:
        self._varied: set[str] = set()
        self._closed: set[str] = set()  # the parameters that have proved to be needed as constants
        self._kept: dict[Hashable, tuple[ModelSource, Reused]] = {}  # the source keeps the `id` of its spec unique

    def __reduce__(self) -> tuple[Any, ...]:
        """Native code cannot be pickled, so another process starts afresh."""
        return Variants, ()

    def builds(self, model_source: ModelSource, changed: Collection[str]) -> Builds:
        """`changed` names the overrides that have just been given, and so are likely to change again."""
        reused, values = self.opened(model_source, changed)
        return Builds(model_source, ignore, at_point(reused.program, values) if reused else None, reused)

    def opened(self, model_source: ModelSource, changed: Collection[str]) -> tuple[Reused | None, dict[str, Any]]:
        """Leave open all varied parameters that can be. Return what is reused, if any is open, and their values."""
        self._varied.update(changed)
        overrides = model_source.overrides
        wanted = (name for name in overrides if name in self._varied and name not in self._closed)
        values = {name: value for name in wanted if (value := numeric_value(overrides[name])) is not None}
        if not values:
            return None, {}
        forms = {
            name: form_of(values[name]) if name in values else expression_text(overrides[name]) for name in overrides
        }
        key = id(model_source.spec), model_source.objective, frozenset(forms.items())
        if (kept := self._kept.get(key)) is None:
            if (program := self._open_program(model_source, values.keys())) is None:
                return self.opened(model_source, ())  # with more parameters in `_closed`, and so fewer values
            kept = model_source, Reused(program, model_source.limits)
            self._kept = dict([*self._kept.items(), (key, kept)][-_KEPT:])
        return kept[1], values

    def _open_program(self, model_source: ModelSource, names: Collection[str]) -> Program | None:
        """Return None after closing at least one of the parameters, if they cannot all be open."""
        if program := _checked(model_source, names):
            self._closed.update(
                structural := [name for name in names if _needs_numbers(program) or shapes_the_model(program, name)]
            )
            return None if structural else program
        with in_source(model_source.source):
            model_source.check()  # the point itself may be at fault
        failing = [name for name in names if len(names) > 1 and not _checked(model_source, [name])]
        self._closed.update(failing or names)
        return None


def _needs_numbers(program: Program) -> bool:
    """Tell whether the program's own variables depend on the values of its parameters."""
    return bool(program.objective.cvar or (program.time and (program.time.splitting or program.time.split_form)))


def _checked(model_source: ModelSource, opened: Collection[str]) -> Program | None:
    with suppress(MdpError):
        return model_source.check(opened)
    return None


def numeric_value(given: Any) -> Any:
    """Return the finite number, or the list or map of finite reals, that a value or a literal stands for, or None."""
    value = _literal(given) if isinstance(given, Node) else given
    if isinstance(value, list | dict):
        numbers = value.values() if isinstance(value, dict) else value
        return value if value and all(type(each) is float and math.isfinite(each) for each in numbers) else None
    return (
        value
        if (type(value) is int and abs(value) < 2**63) or (type(value) is float and math.isfinite(value))
        else None
    )


def form_of(value: Any) -> Hashable:
    """Return the type of a number, the length of a list, or the keys of a map. One open program serves each form."""
    if isinstance(value, dict):
        return dict, *map(repr, value)
    return (list, len(value)) if isinstance(value, list) else type(value).__name__


def _literal(node: Any) -> Any:
    match node.kind:
        case "constant":
            return node.value
        case "unary" if node.operator == "-" and type(number := _literal(node.operand)) in (int, float):
            return -number
        case "list":
            return list(map(_literal, node.items))
        case "map" if all(key.kind == "constant" for key, _ in node.entries):
            entries = {key.value: _literal(value) for key, value in node.entries}
            return entries if len(entries) == len(node.entries) else None
    return None
