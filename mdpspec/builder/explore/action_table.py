"""Names the choices that a search found."""

from __future__ import annotations

import numpy as np

from mdpspec.builder.symbolic.transition_function import TransitionFunction
from mdpspec.ir.program import Action
from mdpspec.runtime import arrays
from mdpspec.tensors.graph import Indices
from mdpspec.tensors.packing import Keys, sortable
from mdpspec.tensors.tables import ActionTable, Family


def action_table(dynamics: TransitionFunction, labels: Keys, of_choice: Indices) -> ActionTable:
    """Build the action table from the `labels` that the search found. `of_choice` is renumbered in place to match."""
    order = np.argsort(sortable(labels))
    if (np.diff(order) < 0).any():
        ranks = np.argsort(order).astype(np.int32)
        for part in arrays.slices(len(of_choice)):
            of_choice[part] = ranks.take(of_choice[part])
    labels = labels[order]
    ends = np.searchsorted(labels[:, 0], np.array(dynamics.labels.offsets, np.uint64)).tolist()
    families = []
    for number, action in enumerate(dynamics.program.actions):
        own = labels[ends[number] : ends[number + 1]]
        columns = zip(dynamics.families[number].cells, dynamics.labels.columns(number, own), strict=True)
        cells = tuple(cell.decoded(column) for cell, column in columns)
        families.append(family_of(action, len(own), cells))
    return ActionTable(tuple(families), dynamics.program.symbols, of_choice)


def family_of(action: Action, count: int, cells: tuple[np.ndarray, ...]) -> Family:
    names = tuple(argument.name for argument in action.arguments)
    shapes = tuple(argument.shape for argument in action.arguments)
    cell_names = tuple(name for argument in action.arguments for name in argument.cell_names)
    return Family(action.name, names, shapes, count, cells, cell_names)
