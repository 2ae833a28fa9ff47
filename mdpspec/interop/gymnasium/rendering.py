"""Shows an environment's state as text or pixels: a small grid world as its map, and anything else as gauges."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mdpspec.diagnostics import MdpError, Source, printable
from mdpspec.ir.interpreter.interpreter import State
from mdpspec.ir.program import Program
from mdpspec.limits import Limits
from mdpspec.report.grid import Grid, grid_of
from mdpspec.results.stored_model import StoredModel
from mdpspec.support.caching import cached_property
from mdpspec.tensors.names import decode, show_state

LONGEST_SIDE = 40
MOST_STATES = 50_000  # the most combinations of values for which the model is built to find its map
SIDE = 480  # the approximate width of a picture, in pixels

AGENT, FREE, OBSTACLE, UNREACHED, GOOD_END, BAD_END, PLAIN_END = range(7)
_LETTERS = "@.# +-o"
_COLOURS = np.array(
    [(0, 114, 178), (245, 247, 249), (31, 41, 51), (217, 221, 225), (0, 158, 115), (213, 94, 0), (230, 159, 0)],
    np.uint8,
)


@dataclass(frozen=True, eq=False)
class Renderer:
    program: Program
    source: Source
    limits: Limits

    def text(self, state: State) -> str:
        variables, scalars = self.program.variables, iter(state)
        named = {variable.name: decode(variable.kind, scalars, self.program.symbols) for variable in variables}
        rows = [] if (cells := self._cells(state)) is None else cells.tolist()
        return "\n".join([printable(show_state(named)), *(" ".join(_LETTERS[c] for c in row) for row in rows), ""])

    def pixels(self, state: State, places: Sequence[int], sizes: Sequence[int]) -> np.ndarray:
        """Draw the state as an RGB image. Each gauge is filled up to its variable's position in its domain."""
        if (cells := self._cells(state)) is not None:
            height = width = SIDE // max(cells.shape)
        else:
            filled = [SIDE * (place + 1) // size for place, size in zip(places, sizes, strict=True)] or [0]
            cells = np.where(np.arange(SIDE) < np.array(filled)[:, None], AGENT, FREE)
            height, width = max(4, min(32, SIDE // len(cells))), 1
        picture = _COLOURS[cells].repeat(height, axis=0).repeat(width, axis=1)
        picture[::height] = _COLOURS[UNREACHED]
        if width > 1:
            picture[:, ::width] = _COLOURS[UNREACHED]
        return picture

    def _cells(self, state: State) -> np.ndarray | None:
        if self._map is None:
            return None
        grid, cells = self._map
        return np.where(np.outer(grid.rows == state[grid.down], grid.columns == state[grid.across]), AGENT, cells)

    @cached_property
    def _map(self) -> tuple[Grid, np.ndarray] | None:
        """The grid world's map, laid out as in the model's plot, or None if there is none. This builds the model."""
        from mdpspec.builder import build

        variables = self.program.variables
        steps = (self.program.objective.horizon or 0) + 1 if self.program.time_expanded else 1
        if len(variables) == 2 and steps * math.prod(variable.size for variable in variables) <= MOST_STATES:
            with suppress(MdpError):  # the step that meets a fault reports it
                model = StoredModel(
                    build(self.program, self.limits),
                    name="",
                    limits=self.limits,
                    program=self.program,
                    source=self.source,
                )
                grid = grid_of(model, model.states.of_step(0), LONGEST_SIDE)
                if grid and grid.is_place:
                    return grid, _kinds_of_cells(grid)
        return None


def _kinds_of_cells(grid: Grid) -> np.ndarray:
    tensors = grid.model.compiled.tensors
    worth = tensors.criterion.sign * tensors.terminal_value + (0 if tensors.goal is None else tensors.goal)
    ends = np.select([worth > 0, worth < 0], [GOOD_END, BAD_END], PLAIN_END)
    kinds = np.append(np.where(tensors.is_terminal, ends, FREE), UNREACHED)[grid.cells]
    return np.where(grid.is_obstacle(), OBSTACLE, kinds)
