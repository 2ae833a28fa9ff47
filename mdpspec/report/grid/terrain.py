"""What the cells of a grid world are, as its dynamics tell: goals, traps, cliffs and teleports."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mdpspec.ir.interpreter.interpreter import Interpreter
from mdpspec.report.grid import Grid
from mdpspec.results.stored_model import StoredModel
from mdpspec.tensors.successors import successors

FAR = 3  # No wind carries a move this many cells from where it was aimed.

Cell = tuple[int, int]  # to the right, and down the page


@dataclass(frozen=True)
class Terrain:
    goals: set[int]  # The terminal states that are better than others.
    traps: set[int]
    walls: set[Cell]
    cliffs: set[Cell]  # a step there ends the episode, or leads back to the start
    teleports: dict[Cell, Cell]


def terrain_of(grid: Grid) -> Terrain:
    model = grid.model
    tensors, moves = model.compiled.tensors, grid.moves()
    cell_of = {int(state): (x, y) for (y, x), state in np.ndenumerate(grid.cells) if state >= 0}
    walls = {(int(x), int(y)) for y, x in np.argwhere(grid.is_obstacle())}
    aimed_at: dict[Cell, list[tuple[int, set[int]]]] = defaultdict(list)  # from where, and with what results
    ways_in: dict[int, tuple[int, int]] = {}  # For each state, a predecessor and its choice that leads there.
    teleports = {}
    for state, (x, y) in cell_of.items():
        results = []
        for choice in range(tensors.graph.first[state], tensors.graph.first[state + 1]):
            reached = set(successors(tensors, choice)[0].tolist())
            ways_in |= dict.fromkeys(reached, (state, choice))
            if heading := moves.get(int(model.compiled.actions.of_choice[choice])):
                aimed_at[x + heading[0], y - heading[1]].append((state, reached))
                results.append(reached)
        if len(results) > 1 and len(ends := set.union(*results)) == 1 and ends <= cell_of.keys() - {state}:
            teleports[x, y] = cell_of[ends.pop()]
    cliffs = set()
    restarts = {tensors.states, *(model.compiled.start[0].tolist() if model.compiled.start else ())}
    for cell in {(int(x), int(y)) for y, x in np.argwhere(grid.cells < 0)} - walls:
        tries = [(state, reached) for state, reached in aimed_at[cell] if cell_of[state] not in teleports]
        always = set.intersection(*(reached for _, reached in tries)) if tries else set()
        if always & restarts and always != {state for state, _ in tries}:
            cliffs.add(cell)
        elif far := [cell_of[end] for end in always & cell_of.keys() if _distance(cell, cell_of[end]) >= FAR]:
            teleports[cell] = far[0]
        elif tries and all(state in reached for state, reached in tries):
            walls.add(cell)
    terminals = [state for state in cell_of if model.states.terminal[state]]
    return Terrain(*_goals_and_traps(model, terminals, ways_in), walls, cliffs, teleports)


def _distance(one: Cell, other: Cell) -> int:
    return max(abs(one[0] - other[0]), abs(one[1] - other[1]))


def _goals_and_traps(
    model: StoredModel, terminals: list[int], ways_in: dict[int, tuple[int, int]]
) -> tuple[set[int], set[int]]:
    tensors = model.compiled.tensors
    if tensors.goal is not None:
        goals = {state for state in terminals if tensors.goal[state]}
        return goals, set(terminals) - goals
    sign = 1 if model.criterion.is_chance else model.criterion.sign
    worth = {state: sign * (tensors.terminal_value[state] + _on_arrival(model, state, ways_in)) for state in terminals}
    best = max(worth.values(), default=0.0)
    traps = {state for state in terminals if worth[state] <= 0 and (worth[state] < best or model.criterion.is_chance)}
    return (set(terminals) - traps if traps else set()), traps


def _on_arrival(model: StoredModel, state: int, ways_in: dict[int, tuple[int, int]]) -> float:
    """Work out what a step into the state pays. The tensors hold only the mean over all of the step's outcomes."""
    if state not in ways_in or not model.program or model.compiled.time_expanded or model.criterion.is_chance:
        return 0.0
    (before, choice), table, actions = ways_in[state], model.compiled.states, model.compiled.actions
    outcomes = Interpreter(model.program, model.limits).outcomes(
        table.scalars(before), actions.locate(int(actions.of_choice[choice]))
    )
    reward = next((outcome.reward for outcome in outcomes if outcome.state == table.scalars(state)), 0.0)
    return -reward if model.noun == "cost" else reward
