"""Runs `mdpspec verify` from a test, and draws values for a spec's parameters."""

from __future__ import annotations

from typing import Any

from hypothesis.strategies import SearchStrategy

from mdpspec.api.model import Model, load
from mdpspec.support.files import PathLike
from mdpspec.verify import Plan, Report, verify
from mdpspec.verify.parameters import Space


def assert_verified(
    spec: PathLike | Model,
    /,
    *,
    examples: int = Plan.examples,
    seed: int = Plan.seed,
    budget: float = Plan.budget,
    tol: float = Plan.tol,
    objective: str | None = None,
    **pinned: Any,
) -> Report:
    """Verify a spec, and raise `AssertionError` with the summary unless every check passes.

    Any other keyword argument pins the parameter of that name.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    report = verify(_model(spec, objective, pinned), Plan(examples, seed, budget, tol))
    if not report.ok:
        raise AssertionError(str(report))
    return report


def parameters(spec: PathLike | Model, /, **pinned: Any) -> SearchStrategy[dict[str, Any]]:
    """Return a strategy that generates keyword arguments for `mdpspec.load`.

    Each example has a value from each parameter's declared range, together with the `pinned` values.
    """
    return Space(_model(spec, None, pinned)).strategy().map(lambda point: point | pinned)


def _model(spec: PathLike | Model, objective: str | None, pinned: dict[str, Any]) -> Model:
    if isinstance(spec, Model):
        return spec.with_parameters(pinned, objective)
    return load(spec, objective=objective, **pinned)
