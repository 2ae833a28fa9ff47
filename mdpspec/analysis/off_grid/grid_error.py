"""How much a value changes when every second point of each grid is dropped. This is a hint, and not a bound."""

from __future__ import annotations

import numpy as np

from mdpspec.analysis.off_grid.solving_again import solved_again
from mdpspec.diagnostics import noting
from mdpspec.ir.grids import with_halved_grids
from mdpspec.results.result import Result
from mdpspec.support import progress
from mdpspec.support.wording import wrong_call


def grid_error(result: Result) -> float:
    """Return the absolute change at the start. With no start, return the largest change at any point that is kept."""
    program = result.model.program
    if not (program and any(variable.gridded and variable.size > 2 for variable in program.variables)):
        hint = "it needs a variable that is declared with `on`, over three points or more"
        raise wrong_call("no-grid", "the model has no grid to halve", hint)
    if result.is_policy_listed or result.is_textbook:
        hint = "it is found for the optimum and for the spec's own policies, by the usual solver"
        raise wrong_call("bad-option", "the change from halving the grid cannot be found for this solve", hint)
    progress.report("solving with half the grid")
    with noting("in the model with every second point of the grid"):
        halved = solved_again(result, with_halved_grids(program))
    if result.start is not None:
        fine, coarse = np.array([result.start]), np.array([halved.start])
    else:
        states = halved.model.named(halved.known)
        ids = result.model.find([states.column(place) for place in range(len(states.names))])
        fine, coarse = result.at_step(0).values(ids), halved.values(halved.known)
    return float(np.abs(np.subtract(fine, coarse, out=np.zeros(len(fine)), where=fine != coarse)).max())
