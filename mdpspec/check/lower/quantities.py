"""Lists the scalars of a spec that a policy can read."""

from __future__ import annotations

from collections.abc import Iterator

from mdpspec.check.partial_eval.arrays import indices_of
from mdpspec.check.partial_eval.evaluator import Evaluator
from mdpspec.check.partial_eval.values import Residual, Value, kind_of
from mdpspec.check.resolve.symbol_table import is_function
from mdpspec.ir.program import Quantity
from mdpspec.syntax.printer.expressions import quoted
from mdpspec.tensors.names import show


def quantities_of(evaluator: Evaluator) -> Iterator[Quantity]:
    """Yield the state variables, `step` if there is a horizon, and then the `let`s, each in declared order."""
    environment, names = evaluator.environment, evaluator.context.names
    environment.begin({})
    for state in environment.layout.states.values():
        first = environment.layout.first[state.name]
        for variable, (name, index) in enumerate(zip(state.cell_names, indices_of(state.axes), strict=True), first):
            text = f"{state.name}[{', '.join(map(_written, index))}]" if index else name
            yield Quantity(name, text, state.kind, environment.layout.current(variable))
    values = {} if "step" in names.declared or "step" in names.symbols else {"step": environment.implicit["step"]}
    for name, node in names.declared.items():
        if node.kind == "let" and not is_function(node) and set() < names.reads[name].keys() <= {"state", "step"}:
            values[name] = evaluator.defined(name)
    for name, value in values.items():
        if isinstance(value, Residual):
            yield Quantity(name, name, kind_of(value.kind), value.expression)


def _written(index: Value) -> str:
    if isinstance(index, tuple):
        return f"({', '.join(map(_written, index))})"
    return quoted(index) if isinstance(index, str) else show(index)
