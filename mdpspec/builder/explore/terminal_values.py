"""Computes each state's terminal value, and its value at the horizon."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from mdpspec.builder.codegen.batch_evaluation import term_columns
from mdpspec.builder.symbolic.stopping import stopping
from mdpspec.builder.symbolic.transition_function import TransitionFunction
from mdpspec.tensors.graph import Flags, Floats
from mdpspec.tensors.packing import Keys


@dataclass(frozen=True)
class TerminalValues:
    stopped: Flags
    goal: Flags
    terminal_value: Mapping[str | None, Floats]  # of the objective, and of each measure
    final_value: Mapping[str | None, Floats]  # empty unless the tensors have a horizon
    reached: list[bool]  # for each `terminal`, whether some state matches it
    faulted: Flags


def terminal_values(dynamics: TransitionFunction, keys: Keys) -> TerminalValues:
    return compile_terminal_values(dynamics)(keys)


def compile_terminal_values(dynamics: TransitionFunction) -> Callable[[Keys], TerminalValues]:
    rest = stopping(dynamics)
    names = list(rest.final.values)
    outputs = list(rest.final.values.values())
    if dynamics.has_horizon and not dynamics.program.time_expanded:
        outputs = [*rest.terminal.values.values(), *outputs]
    evaluate = term_columns(dynamics, outputs, [rest.stopped, rest.goal, rest.final.fault, *rest.matches])

    def run(keys: Keys) -> TerminalValues:
        columns = evaluate(keys)
        values = columns[: len(outputs)]
        is_stopped, is_goal, faulted, *matched = columns[len(outputs) :]
        for term, column in zip(outputs, values, strict=True):
            if not np.isfinite(term.bounds).all():
                faulted |= ~np.isfinite(column)
        terminal_value = dict(zip(names, values, strict=False))
        final_value = dict(zip(names, values[len(names) :], strict=False))
        reached = [bool(each.any()) for each in matched]
        return TerminalValues(is_stopped, is_goal, terminal_value, final_value, reached, faulted)

    return run
