"""Lists all the later changes of a state's action, for a model in which each phase of the clock has its own states."""

from __future__ import annotations

import numpy as np

from mdpspec.results.built_model import Ids, as_array
from mdpspec.results.result import Result, Switch
from mdpspec.results.stored_result import as_stored
from mdpspec.tensors.graph import Offsets


def switches_ahead(result: Result, ids: Ids) -> dict[int, list[Switch]]:
    """Extend `Result.switches`, which ends with a state's own phase, through the later phases.

    If the result has the rows of every phase, each row keeps only its own switches.
    """
    found, clock = result.switches(ids), result.model.clock
    if not (clock and result.model.has_deadline and len(ids)) or result.options.time is None:
        return found
    states = result.model.named(ids)
    columns = [states.column(place) for place in range(len(states.names))]
    present = _chances(result, as_array(ids))
    for label, begin, end in zip(clock.labels, clock.begins, clock.ends, strict=True):
        if begin == end:  # No decision falls on a single moment.
            continue
        same = result.model.find([*columns[: clock.variable], np.full(len(ids), label)])
        places = np.flatnonzero((same >= 0) & (columns[clock.variable] < label))
        places = places[np.argsort(same[places])]
        within = result.switches(same[places])
        for row, (place, chances) in enumerate(zip(places.tolist(), _chances(result, same[places]), strict=True)):
            before = found[place][-1].chances if found.get(place) else present[place]
            changes = [Switch(begin, chances)] * bool(chances and before and chances != before) + within.get(row, [])
            if changes and before:
                found.setdefault(place, []).extend(changes)
    return found


def _chances(result: Result, ids: Offsets) -> list[dict[str, float]]:
    """Return the chance of each action that the policy may take in each state. A terminal state has none."""
    stored = as_stored(result)
    model, weights = stored.model, stored.step_weights
    first = model.compiled.tensors.graph.first
    return [
        {
            model.label(choice) or "": float(weights[choice])
            for choice in range(*first[state : state + 2])
            if weights[choice]
        }
        if acts
        else {}
        for state, acts in zip(ids.tolist(), result.actions(ids) >= 0, strict=True)
    ]
