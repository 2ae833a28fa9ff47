"""A result's actions and Q-values as arrays, with the actions numbered as `Model.tensors()` does."""

from __future__ import annotations

import numpy as np

from mdpspec.diagnostics import Diagnostic, LimitError
from mdpspec.results.result import Result
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.tensors.graph import Floats, Offsets

MOST_Q_VALUES = 2**28


def action_numbers(result: Result, actions: np.ndarray) -> Offsets:
    """Renumber actions by their position among the actions that some state offers. An entry of -1 stays -1."""
    return np.where(actions < 0, -1, result.model.offered_actions().searchsorted(actions))


def q_table(result: Result) -> Floats:
    """Return the Q-values, with a row for each known state and a column for each action.

    An action that is not available gets the worst infinity.
    """
    model, offered = result.model, result.model.offered_actions()
    size, choices = len(result.known) * len(offered), model.sizes[1]
    if choices is not None and size > max(MOST_Q_VALUES, 8 * choices):
        message = f"the table of Q-values would have {size:,} entries, nearly all for unavailable actions"
        raise LimitError(Diagnostic("too-many-q-values", None, message, "`explain(state)` gives those of a state"))
    MemoryBudget(model.limits).require_more(8 * size, f"a table of {size:,} Q-values")
    table, done = np.full((len(result.known), len(offered)), -model.criterion.sign * np.inf), 0
    for ids in result.pages(result.known):
        listed = result.choices(ids)
        table[done + listed.owners, offered.searchsorted(listed.action)] = result.q_values(ids).values
        done += len(ids)
    return table
