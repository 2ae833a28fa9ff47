"""Turns the top of a likelihood into a covariance, or says why the data do not settle the parameters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mdpspec.diagnostics import Diagnostic, SpecError, ToleranceError
from mdpspec.estimation.search import Search, Summit
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.names import show_state

# These are curvatures, on a scale where each parameter alone has a curvature of 1.
UNINFORMED = 1e-8  # of the scores' outer product, in a direction in which no row's chance changes
FLAT = 1e-2  # of the likelihood itself, in such a direction
LEAST_FALL = 0.01  # of the log-likelihood within one standard error, where a parabola falls by 0.5


def covariance_at(summit: Summit, search: Search, names: Sequence[str], counts: Floats) -> Floats:
    """Return the inverse of the negated Hessian, with NaN for a parameter that is held by a bound."""
    found, free = summit.derivatives, np.flatnonzero(summit.is_free)
    if not found.has_effect.all():
        idle = [name for name, has_effect in zip(names, found.has_effect, strict=True) if not has_effect]
        raise _unidentified(
            idle, f"no row's chance changes with {'them' if idle[1:] else 'it'} near {_where(summit, names)}"
        )
    scales = 1 / np.sqrt(found.precisions[free])
    spread, information = (
        each[np.ix_(free, free)] * np.outer(scales, scales) for each in (found.outer_product, found.information)
    )
    values, vectors = np.linalg.eigh(spread)
    for direction in vectors.T[values < UNINFORMED]:
        if abs(direction @ information @ direction) < FLAT:
            tied = [names[place] for place in free[np.abs(direction) > 0.01]]
            raise _unidentified(tied, "a change in one of them can make up for a change in another")
    if not summit.has_converged or (np.linalg.eigvalsh(information) <= 0).any():
        message = f"the search for the likeliest parameters did not converge, and stopped at {_where(summit, names)}"
        hint = (
            "if the model is invalid just beyond, give a range, as in `--free P=0..1`; or start elsewhere with `--set`"
        )
        failure = search.likelihood.last_failure
        notes = (f"the last trial that was skipped failed with: {failure.diagnostics[0].message}",) if failure else ()
        raise ToleranceError(Diagnostic("no-convergence", None, message, hint, notes))
    covariance = np.full((len(names), len(names)), np.nan)
    covariance[np.ix_(free, free)] = np.linalg.inv(information) * np.outer(scales, scales)
    for place in free.tolist():
        move = np.nan_to_num(covariance[place]) / np.sqrt(covariance[place, place])
        for side, word in ((1, "rises"), (-1, "falls")):
            logs = search.logs_at(summit.point + side * move)
            if logs is not None and counts @ logs > summit.log_likelihood - LEAST_FALL:
                raise _unidentified(
                    [names[place]], f"the likelihood does not fall as it {word} from {summit.point[place]:.6g}"
                )
    return covariance


def _where(summit: Summit, names: Sequence[str]) -> str:
    return show_state({name: f"{value:.6g}" for name, value in zip(names, summit.point, strict=True)})


def _unidentified(names: Sequence[str], reason: str) -> SpecError:
    listed = " and ".join(f"`{name}`" for name in names)
    hint = f"leave out the `--free` of {'that parameter' if len(names) == 1 else 'one of them'}, so that it stays fixed"
    return SpecError(Diagnostic("not-identified", None, f"the data cannot identify {listed}: {reason}", hint))
