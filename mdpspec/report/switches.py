"""The later changes of a policy that reads the clock, as a column of a table or a file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mdpspec.report.columns import Column
from mdpspec.report.numbers import number
from mdpspec.report.rows import written_mixture
from mdpspec.results.built_model import Ids
from mdpspec.results.result import Result, Switch
from mdpspec.results.switches_ahead import switches_ahead

MOST_SHOWN = 3


def switches_column(result: Result, ids: Ids, word: Callable[[list[Switch]], Any]) -> dict[str, Column]:
    """Return the column `switches`, or nothing for a model in which no action can change over time."""
    if not (result.model.has_deadline and result.model.has_actions):
        return {}
    found, places = switches_ahead(result, ids), np.zeros(len(ids), np.int64)
    places[list(found)] = np.arange(1, len(found) + 1)
    return {"switches": Column(places, [word([]), *map(word, found.values())])}


def with_time_asked(result: Result, variables: dict[str, Column]) -> dict[str, Column]:
    """Show the time of the values in the clock's column, which otherwise holds the time at which the phase began."""
    clock, time = result.model.clock, result.options.time
    if not (clock and time):
        return variables
    name = result.model.states.names[clock.variable]
    return variables | {name: Column(np.full(len(variables[name].values), float(time)))}


def as_data(switches: list[Switch]) -> list[dict[str, Any]]:
    return [{"time": each.time, "action": each.action} for each in switches]


def as_cell(switches: list[Switch]) -> str:
    """Write the switches in full, in the form that a policy file is read back from."""
    return " | ".join(f"{written_mixture(each.chances)} from {each.time!r}" for each in switches)


def as_text(switches: list[Switch]) -> str:
    named = [f"{each.action} from {number(each.time, digits=4)}" for each in switches[:MOST_SHOWN]]
    return ", ".join(named) + f", ... {len(switches)} in all" * (len(switches) > MOST_SHOWN)
