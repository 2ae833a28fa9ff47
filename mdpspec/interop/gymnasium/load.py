"""Makes a model from a Gymnasium environment that lists its transitions."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from mdpspec.api.model import Model
from mdpspec.interop.arrays.given import texts_of
from mdpspec.interop.arrays.layouts import Pairs, row_sums
from mdpspec.interop.arrays.load import model_of
from mdpspec.interop.arrays.reading import Reading, StateReader
from mdpspec.interop.gymnasium.agreement import check_agreement
from mdpspec.interop.gymnasium.table import Table, outermost, table_of
from mdpspec.tensors.graph import Flags


def from_gymnasium(env: Any, discount: float = 1.0, *, table_only: bool = False, **keywords: Any) -> Model:
    """Make a `Model` from a Gymnasium environment that lists its transitions in a table `P`.

    The table is taken from the outermost wrapper that has one, or else from the environment itself. The other keywords
    are those of `from_arrays`. A time limit is not read, so give it as `horizon`.

    To check the table, a copy of the environment is stepped, and an environment that differs from its table is refused.
    Pass `table_only=True` to skip that check.
    """
    table = table_of(env)
    own_start = outermost(env, "initial_state_distrib")
    if np.shape(own_start) != (table.size,):  # a wrapper's table may have other states
        own_start = None
    name = getattr(getattr(env, "spec", None), "id", type(getattr(env, "unwrapped", env)).__name__)
    reading = Reading.of({"discount": discount, "name": name, "start": own_start, **keywords})
    states, actions = (None if names is None else texts_of(names) for names in (reading.states, reading.actions))
    reader = StateReader(table.size, states)

    starts = [reader.start(start)[0] for start in (own_start, reading.start) if start is not None]
    may_begin = table.flags(np.concatenate(starts)) if own_start is not None else None
    terminal = _terminal(table, may_begin) | reader.flags("terminal", reading.terminal)
    stops = terminal | reader.flags("until", reading.until) | reader.flags("reach", reading.reach)
    pairs = replace(_pairs(table, stops), state_names=states, action_names=actions)
    model = model_of(pairs, replace(reading, terminal=terminal))
    if not table_only:
        check_agreement(env, table, None if "start" in keywords else own_start)
    return model


def _terminal(table: Table, may_begin: Flags | None) -> Flags:
    """Flag the terminal states: those in which episodes end and never act, or act to no effect.

    A transition that terminates in place, as standing does in blackjack, does not show that its state is terminal. Nor
    does a terminating transition into the state from elsewhere, unless it is known where episodes begin, because some
    tables write 0 where there is no next state.
    """
    in_place = table.target == table.state
    acts = table.flags(table.state[~(table.ends & in_place & (table.reward == 0))])
    is_over = ~acts
    if may_begin is not None:
        is_over |= table.flags(table.target[table.ends & ~in_place]) & ~may_begin
    return is_over & ~table.flags(table.target[~table.ends])


def _pairs(table: Table, stops: Flags) -> Pairs:
    """Convert the table to pairs.

    A transition that terminates leads to its next state only if the model stops there, and otherwise to the end of the
    episode.
    """
    width = table.action.max() + 1
    keys, row = np.unique(table.state * width + table.action, return_inverse=True)
    column = np.where(table.ends & ~np.append(stops, False)[table.target], table.size, table.target)
    transitions = sparse.csr_array((table.probability, (row, column)), (len(keys), table.size + 1))
    rewards = row_sums(row, table.probability * table.reward, len(keys), table.epsilon)
    return Pairs(table.size, transitions, rewards, *np.divmod(keys, width), table.epsilon)
