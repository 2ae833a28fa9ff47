"""The checking pass, which turns a `Spec` into a `Program`.

It resolves names, checks types, folds constants, unrolls loops and inlines functions.
"""

from __future__ import annotations

import sys
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager

from mdpspec.check.context import Context, EvaluateRows
from mdpspec.check.diagnose import runtime_errors
from mdpspec.check.lower.program import ProgramLowering
from mdpspec.check.lower.tables import ReadTable
from mdpspec.check.outlines import Definition, Outline, definitions_of
from mdpspec.check.resolve.free_names import arguments_of_law, declared_symbols
from mdpspec.check.resolve.names import Names
from mdpspec.diagnostics import LimitError, SpecError
from mdpspec.ir.program import Program, Quantity
from mdpspec.limits import Limits
from mdpspec.runtime.gc import gc_paused
from mdpspec.syntax.ast.expressions import Expression
from mdpspec.syntax.ast.spec import Spec

__all__ = ["Definition", "Outline", "arguments_of_law", "check", "check_with_quantities", "declared_symbols", "outline"]

_FRAMES = 10_000  # enough stack frames for a spec's function calls to nest about a thousand deep


def check(
    spec: Spec,
    *,
    overrides: Mapping[str, Expression] | None = None,
    objective: str | None = None,
    read_table: ReadTable,
    limits: Limits | None = None,
    evaluate_rows: EvaluateRows | None = None,
    opened: Container[str] = (),
) -> Program:
    """Check a spec and lower it to a program, with its parameters fixed and one objective chosen.

    In an override, a bare name is a symbol. `read_table` loads a table, given its path as the spec writes it.
    `evaluate_rows` speeds up comprehensions over long tables. The parameters in `opened` are not fixed: the program
    reads their numbers from locals.
    """
    with _checking():
        context = Context(Names(spec), limits or Limits(), evaluate_rows)
        return ProgramLowering(spec, overrides or {}, objective, read_table, context, opened).program()


def check_with_quantities(
    spec: Spec,
    overrides: Mapping[str, Expression],
    objective: str | None,
    read_table: ReadTable,
    limits: Limits,
    evaluate_rows: EvaluateRows,
) -> tuple[Program, tuple[Quantity, ...]]:
    """Check a spec as `check` does, and also list the scalars that a policy of that program can read."""
    with _checking():
        lowering = ProgramLowering(spec, overrides, objective, read_table, Context(Names(spec), limits, evaluate_rows))
        return lowering.program(), lowering.quantities()


def outline(spec: Spec, read_table: ReadTable, limits: Limits, evaluate_rows: EvaluateRows | None = None) -> Outline:
    """Collect the diagnostics and definitions that an editor shows, even if the spec has errors.

    The spec is checked with its default parameters and objective.
    """
    context = Context(Names(spec), limits, evaluate_rows, keeps_values=True)
    try:
        with _checking():
            diagnostics = ProgramLowering(spec, {}, None, read_table, context).program().warnings
    except SpecError as error:
        diagnostics = error.diagnostics
    except LimitError as error:
        diagnostics = (*context.mistakes.values(), *error.diagnostics)
    return Outline(diagnostics, definitions_of(spec, context))


@contextmanager
def _checking() -> Iterator[None]:
    frames = sys.getrecursionlimit()
    sys.setrecursionlimit(max(frames, _FRAMES))
    try:
        with gc_paused():
            yield
    except RecursionError:
        raise runtime_errors.too_deep() from None
    finally:
        sys.setrecursionlimit(frames)
