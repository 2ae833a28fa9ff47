"""Checks a request to fit parameters, and runs it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from mdpspec.api.model import Model
from mdpspec.diagnostics import noting
from mdpspec.estimation.identification import covariance_at
from mdpspec.estimation.likelihood import Likelihood
from mdpspec.estimation.observations import read_observations
from mdpspec.estimation.results import Fit
from mdpspec.estimation.search import Search
from mdpspec.support import refusals
from mdpspec.support.accents import composed
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.names import show_state

Range = tuple[float | None, float | None] | None  # An end that is None is open.


def fit(model: Model, data: Any, free: str | Iterable[str] | Mapping[str, Range]) -> Fit:
    """Estimate parameters by maximum likelihood, starting from their values in the model.

    `data` is the path of a table, or a data frame. `free` names the parameters, or maps each to its range or to `None`.
    """
    _expect_supported(model)
    given = free if isinstance(free, Mapping) else dict.fromkeys([free] if isinstance(free, str) else free)
    if not given:
        raise wrong_call("bad-fit", "no parameter is free", "name one, as in `--free COST` or `--free CHANCE=0..1`")
    names = list(map(composed, given))
    low, start, high = np.array([_span(model, *pair) for pair in zip(names, given.values(), strict=True)]).T
    first = dict(zip(names, start.tolist(), strict=True))
    with noting(f"the search begins at {show_state(first)}, which `--set` can change"):
        built = model.with_parameters(first).built
    observations = read_observations(built, data)
    if not (observations.has_next.any() or built.criterion.logit):
        message = "the data say nothing about the parameters: there is no `logit`, and no row has a next state"
        raise wrong_call(
            "bad-fit", message, "add `logit 1` to the objective, or primed columns such as `x'` to the data"
        )
    likelihood = Likelihood(model, names, observations)
    with noting(f"the search begins at {show_state(first)}, which `--set` can change"):
        logs = likelihood.at(start)
    search = Search(likelihood, observations.counts, low, high)
    summit = search.run(start, logs)
    covariance = covariance_at(summit, search, names, observations.counts)
    estimates = dict(likelihood.values_of(summit.point))
    total = float(observations.counts.sum())
    return Fit(model.with_parameters(estimates), estimates, covariance, summit.log_likelihood, total, likelihood.trials)


def _expect_supported(model: Model) -> None:
    program = model.program
    if program.hidden:
        raise refusals.HIDDEN.of("`fit`")
    if program.is_game:
        raise refusals.GAME.of("`fit`")
    if program.objective.cvar:
        raise refusals.CVAR.of("`fit`")
    if program.time:
        raise refusals.FIT_IN_TIME.of()


def _span(model: Model, name: str, ends: Range) -> tuple[float, float, float]:
    """Return a parameter's lower bound, the value at which the search begins, and its upper bound."""
    if name not in model.parameters:
        raise wrong_call("unknown-parameter", f"there is no parameter `{name}`", suggest(name, model.parameters))
    if type(value := model.parameters[name]) not in (int, float):
        hint = "give each number that is to be estimated a `param` of its own"
        raise wrong_call("bad-fit", f"`{name}` is not a single number, so it cannot be estimated", hint)
    given: Any = (None, None) if ends is None else ends
    is_pair = np.shape(given) == (2,) and all(isinstance(end, Real | None) for end in given)
    pairs = zip(given if is_pair else (0, 0), (-math.inf, math.inf), strict=True)
    low, high = (default if end is None else float(end) for end, default in pairs)
    if not low < high:
        raise wrong_call("bad-fit", f"the range of `{name}` must be two rising numbers, and is {ends}")
    if not low <= value <= high:
        value = (low + high) / 2 if math.isfinite(high - low) else min(max(value, low), high)
    return low, float(value), high
