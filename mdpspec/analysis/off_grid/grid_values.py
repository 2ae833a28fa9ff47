"""A result's values at every grid point that an interpolation asks for, whether or not the start reaches it."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from mdpspec.analysis.off_grid.solving_again import solved_again
from mdpspec.builder import compile_on_keys
from mdpspec.builder.exact.lookahead import ABSENT, MISSED, UNSEEN
from mdpspec.diagnostics import SpecError, noting
from mdpspec.ir.grids import starting_in
from mdpspec.ir.program import Program
from mdpspec.results.built_model import as_array
from mdpspec.results.result import Result
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.support import progress
from mdpspec.tensors.answer import Bounded
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.packing import SMALL_BOX
from mdpspec.tensors.tables import StateTable, keys_of

POINT_BYTES = 41  # the bytes that one layer takes for each point
KEPT_LAYERS = 2  # a step and the next


class Layer:
    """The figures of one step. Each vector has an entry for each combination of the variables' values."""

    def __init__(self, stage: Result, size: int) -> None:
        self.stage = stage
        self.ids = np.full(size, -1)  # in the result's own model
        self.values = Bounded(np.full(size, np.nan), np.zeros(size))
        is_average = stage.model.criterion.kind == "average"
        # The values or, under an average, the bias.
        self.worths = Bounded(np.full(size, np.nan), np.zeros(size)) if is_average else self.values
        self.gaps = np.full(size, UNSEEN, np.int8)
        self.ids[self.add(stage)] = as_array(stage.known)

    def add(self, stage: Result) -> Offsets:
        """Copy a result's figures to the points that have none yet. Return the points of the result's known states."""
        ids, states = stage.known, stage.model.named(stage.known)
        columns = [states.column(place) for place in range(len(states.names))]
        points = keys_of(states.variables, columns)[0][:, 0].view(np.int64)
        is_new = np.isnan(self.values.values[points])
        for own, found in [(self.values, (stage.values(ids), stage.errors(ids))), (self.worths, stage.bias(ids))]:
            for vector, figures in zip(own, found or (), strict=False):
                vector[points[is_new]] = figures[is_new]
        return points


class GridValues:
    def __init__(self, result: Result, program: Program) -> None:
        self._result, self._program = result, program
        self._size = math.prod(variable.size for variable in program.variables)
        limits, held = result.model.limits, f"the variables have {self._size:,} combinations of values"
        if self._size > SMALL_BOX:
            raise replace(limits, states=SMALL_BOX).refusal("states", f"to interpolate between them, {held}")
        MemoryBudget(limits).require_more(KEPT_LAYERS * POINT_BYTES * self._size, f"interpolating, since {held},")
        self._layers: dict[int, Layer] = {}
        # Results that were solved from missed points, each with the step at which it begins.
        self._extensions: list[tuple[int, Result]] = []

    def keep_every_step(self) -> None:
        """With a horizon, find the values of all steps in one pass, and not in one pass for each."""
        self._result = next(self._result.every_step())

    def layer(self, step: int) -> Layer:
        step = 0 if self._result.model.horizon is None else step
        if step not in self._layers:
            if len(self._layers) == KEPT_LAYERS:
                del self._layers[next(iter(self._layers))]
            layer = Layer(self._result.at_step(step), self._size)
            for first_step, extension in self._extensions:
                if first_step <= step:
                    layer.add(extension.at_step(step - first_step))
            self._layers[step] = layer
        return self._layers[step]

    def fill_missed(self, step: int) -> None:
        """Solve the points that were `MISSED`. Those that cannot have a value become `ABSENT`."""
        layer, program, result = self.layer(step), self._program, self._result
        points = np.flatnonzero(layer.gaps == MISSED)
        layer.gaps[points] = ABSENT
        keys = points.view(np.uint64)[:, None]
        if program.obstacles:
            conditions = [obstacle.condition for obstacle in program.obstacles]
            are_met, _ = compile_on_keys(program, conditions, keys_hold_step=False)(keys, {})
            keys = keys[~np.any(are_met, axis=0)]
        if not len(keys) or is_listed(result):
            return
        progress.report(f"solving {len(keys):,} more points of the grid")
        table = StateTable(program.variables, program.symbols, keys)
        columns = [table.column(place) for place in range(len(program.variables))]
        unconstrained = replace(program, objective=replace(program.objective, conditions=()))
        try:
            with noting("from a grid point that lies beside the exact state, and that `start` does not reach"):
                extension = solved_again(result, starting_in(unconstrained, columns, layer.stage.step))
        except SpecError:
            if result.is_given:  # A given policy need not have an action there, and its decisions read no values.
                return
            raise
        self._extensions.append((layer.stage.step, next(extension.every_step())))
        layer.add(extension)

    def interpolated(self, figures: Bounded, step: int, points: Offsets, weights: Floats) -> Bounded:
        """Interpolate one of a layer's vectors between the corner `points`.

        The result is NaN if no corner has a figure.
        """
        gaps = self.layer(step).gaps
        missed = points[np.isnan(figures.values[points]) & (weights > 0) & (gaps[points] != ABSENT)]
        if len(missed):
            gaps[missed] = MISSED
            self.fill_missed(step)
        weights = np.where(np.isnan(figures.values[points]), 0.0, weights)
        with np.errstate(invalid="ignore"):
            sums = ((weights * np.where(weights > 0, vector[points], 0.0)).sum(axis=0) for vector in figures)
            return Bounded(*(each / weights.sum(axis=0) for each in sums))


def is_listed(result: Result) -> bool:
    """Tell whether the policy is known only at the grid points, like one from a file or from `subject to`."""
    return result.is_given and (result.is_policy_listed or result.policy_name is None)
