"""Converts exact solutions to the tables that a learning agent keeps, and an agent's table to a policy."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpspec.interop.arrays.precision import epsilon_of, sum_tolerance
from mdpspec.interop.gymnasium.observations import Observations
from mdpspec.ir.program import Program
from mdpspec.limits import Limits
from mdpspec.results.stored_result import StoredResult
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve import action_values
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.names import Variable
from mdpspec.tensors.successors import spans


@dataclass(frozen=True, eq=False)
class Tables:
    """Builds tables that are indexed by observation.

    NaN stands for a state that the solution lacks, because it is an obstacle or is never reached.
    """

    program: Program
    limits: Limits
    observations: Observations
    actions: Sequence[str]
    sign: int  # turns a value into what the environment pays

    def values(self, result: StoredResult) -> Floats:
        table = self._empty(1)
        for stage, indices in self._stages(result):
            table[indices, 0] = self.sign * stage.answer.values[stage.known] + 0.0
        return table.reshape(self.observations.shape)

    def q_values(self, result: StoredResult) -> Floats:
        compiled, table = result.model.compiled, self._empty(len(self.actions))
        numbers = {label: number for number, label in enumerate(self.actions)}
        labels = list(map(compiled.actions.label, range(len(compiled.actions))))
        if not numbers.keys() >= set(labels):
            raise _of_another_model()
        action = np.array([numbers[label] for label in labels], np.int64)[compiled.actions.of_choice]
        first, stages = compiled.tensors.graph.first, list(self._stages(result))
        for place, (stage, indices) in enumerate(stages):
            table[indices] = -np.inf
            if stage.step != result.model.horizon:
                later, _ = stages[place + (compiled.tensors.criterion.horizon is not None)]
                offered = first[stage.known + 1] - first[stage.known]
                choices = spans(first[stage.known], offered)
                values, _ = action_values(compiled.tensors, later.answer)
                table[np.repeat(indices, offered), action[choices]] = self.sign * values[choices] + 0.0
        return table.reshape(*self.observations.shape, len(self.actions))

    def decider(self, given: Any) -> Callable[[int], dict[int, float]]:
        """Return a function from an observation's index to the action probabilities in an agent's table."""
        table, count = np.asarray(given), len(self.actions)
        shapes = {self.observations.shape, tuple(self.observations.sizes), (math.prod(self.observations.sizes),)}
        if table.shape in shapes and table.dtype.kind in "iuf":
            greedy = table.ravel()
            return lambda index: {_action(greedy[index], count): 1.0}
        if table.shape[:-1] in shapes and table.shape[-1] == count and table.dtype.kind in "biuf":
            rows, tolerance = table.reshape(-1, count), sum_tolerance(count, epsilon_of([table.dtype]))
            return lambda index: _probabilities(rows[index].astype(float), tolerance)
        shape = self.observations.shape
        hint = f"give an action for each observation, as {shape}, or probabilities, as {(*shape, count)}"
        raise wrong_call("bad-policy", f"the table has the shape {table.shape} and the type {table.dtype}", hint)

    def _empty(self, columns: int) -> Floats:
        rows = math.prod(self.observations.sizes)
        MemoryBudget(self.limits).require_more(8 * rows * columns, f"a table for {rows:,} observations")
        return np.full((rows, columns), np.nan)

    def _stages(self, result: StoredResult) -> Iterator[tuple[StoredResult, Offsets]]:
        """Yield the result of each step, with the observation index of each of its known states."""
        model, program = result.model, self.program
        theirs = [_outline(variable, model.compiled.states.symbols) for variable in model.states.variables]
        ours = [_outline(variable, program.symbols) for variable in program.variables]
        if theirs != ours or model.horizon != program.objective.horizon:
            raise _of_another_model()
        table, sizes = model.compiled.states, [variable.size for variable in program.variables]
        for stage in [*result.every_step(), *([result.at_step(model.horizon)] if model.horizon else [])]:
            indices = np.full(len(stage.known), stage.step)
            for place, size in enumerate(sizes, start=model.compiled.time_expanded):
                indices = indices * size + table.packing.unpack(table.keys[stage.known], place).astype(np.int64)
            yield stage, indices


def _outline(variable: Variable, symbols: Sequence[str]) -> tuple[str, Sequence[Any]]:
    is_symbol = variable.kind == "symbol"
    return variable.name, [symbols[int(symbol)] for symbol in variable.domain] if is_symbol else variable.domain


def _of_another_model() -> Exception:
    return wrong_call("bad-solution", "the solution has other variables, actions or steps than the environment")


def _action(entry: Any, count: int) -> int:
    if not (0 <= entry < count and entry % 1 == 0):
        raise wrong_call("bad-policy", f"the table holds {entry}, and an action is a number from 0 to {count - 1}")
    return int(entry)


def _probabilities(row: Floats, tolerance: float) -> dict[int, float]:
    if not ((row >= 0).all() and abs(row.sum() - 1) <= tolerance):
        hint = "for a table of Q-values, give its greedy actions: `q.argmax(-1)`"
        raise wrong_call("bad-policy", f"the table has the row {row.tolist()}, which is no distribution", hint)
    return {int(action): float(row[action] / row.sum()) for action in np.flatnonzero(row)}
