"""What a policy that was chosen for the worst distributions earns under the best ones."""

from __future__ import annotations

from dataclasses import replace

from mdpspec.analysis.measures import Estimate
from mdpspec.diagnostics import MdpError
from mdpspec.results.games import with_game
from mdpspec.results.result import Result
from mdpspec.results.stored_result import StoredResult, as_stored
from mdpspec.support import progress


def best_case(result: Result) -> Estimate | None:
    """Return the value of the start if nature helps, or None if the model has no intervals or no start."""
    game, start = result.game, result.bounded_start
    if not (game and game.nature and start):
        return None
    if game.nature_helps:
        return Estimate(*start)
    stored = as_stored(result)
    helped, options = with_game(stored.model, nature_helps=True), replace(stored.plain_options, step=0)
    try:
        with progress.timed("finding the best case"):
            found = StoredResult.solving(helped, options, game.ours or stored.followed).bounded_start
    except MdpError as error:  # The worst-case value is still valid.
        return Estimate(None, failure=error.diagnostics[0].message)
    assert found
    return Estimate(*found)
