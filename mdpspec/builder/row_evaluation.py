"""Evaluates expressions in every row of a table, in native code. The checker uses this before there is a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpspec.builder.codegen.batch_evaluation import term_columns
from mdpspec.builder.codegen.callbacks import HostCalls
from mdpspec.builder.symbolic.lower_expressions import ExpressionLowering
from mdpspec.builder.symbolic.operators import Arithmetic
from mdpspec.builder.symbolic.state_encoding import StateKeys
from mdpspec.builder.symbolic.terms import Terms
from mdpspec.ir.expressions import Expr, Local
from mdpspec.limits import Limits
from mdpspec.tensors.graph import Flags
from mdpspec.tensors.names import Variable


class _Rows(NamedTuple):
    keys: StateKeys  # its only variable is the row's number


def evaluate_rows(expressions: Sequence[Expr], place: Local, limits: Limits) -> tuple[list[np.ndarray], Flags]:
    """Evaluate the expressions for each `place` from 0 to its upper bound. Also flag the rows where any faults."""
    terms, count = Terms(), int(place.high) + 1
    keys = StateKeys(terms, [Variable(place.name, "int", range(count))])
    lowering = ExpressionLowering(Arithmetic(terms, HostCalls(terms, limits.outcomes)), ())
    lowering.bind(place, keys.values[0])
    values, faults = zip(*map(lowering.checked, expressions), strict=True)
    columns = term_columns(_Rows(keys), values, [terms.any(faults)])
    *found, faulted = columns(np.arange(count, dtype=np.uint64)[:, None])
    return found, faulted
