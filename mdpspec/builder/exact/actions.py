"""Encodes actions as rows of words, since an exact state may offer an action that no grid point offers.

The first word is the action's family. The others are the scalars of its arguments, a real by its bits, and then zeros.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mdpspec.builder.explore.action_table import family_of
from mdpspec.ir.program import Action, Program
from mdpspec.tensors.graph import Offsets
from mdpspec.tensors.tables import ActionTable

ActionWords = NDArray[np.int64]  # (actions, words)


def action_width(program: Program) -> int:
    return 1 + max(len(_are_real(action)) for action in program.actions)


def action_words(program: Program, family: int, cells: Sequence[np.ndarray], count: int) -> ActionWords:
    """Encode `count` actions of one family, from a column for each scalar of its arguments."""
    words = np.zeros((count, action_width(program)), np.int64)
    words[:, 0] = family
    for place, (is_real, column) in enumerate(zip(_are_real(program.actions[family]), cells, strict=True), 1):
        words[:, place] = (column + 0.0).view(np.int64) if is_real else column
    return words


def words_of_table(program: Program, table: ActionTable) -> ActionWords:
    families = enumerate(table.families)
    return np.vstack([action_words(program, number, family.cells, family.count) for number, family in families])


def table_of_words(program: Program, words: ActionWords) -> tuple[ActionTable, Offsets]:
    """Return a table of the distinct actions, and the number of each row's action in it."""
    distinct, numbers = np.unique(words, axis=0, return_inverse=True)
    families = []
    for number, action in enumerate(program.actions):
        own = distinct[distinct[:, 0] == number]
        cells = (own[:, place].view(float if real else np.int64) for place, real in enumerate(_are_real(action), 1))
        families.append(family_of(action, len(own), tuple(cells)))
    return ActionTable(tuple(families), program.symbols, np.zeros(0, np.int32)), numbers.ravel()


def _are_real(action: Action) -> list[bool]:
    return [cell.real for argument in action.arguments for cell in argument.cells]
