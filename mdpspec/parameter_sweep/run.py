"""Runs a sweep."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from numbers import Integral
from typing import Any

from mdpspec.api.engines import engine_for
from mdpspec.api.model import Model
from mdpspec.api.model_source import each_once
from mdpspec.parameter_sweep import plans
from mdpspec.parameter_sweep.grid import expect_parameter, levels_of, shown_value
from mdpspec.parameter_sweep.laws import law_of
from mdpspec.parameter_sweep.point import NAME_A_STATE, Task
from mdpspec.parameter_sweep.results import Sweep
from mdpspec.parameter_sweep.workers import on_cluster, on_this_machine
from mdpspec.results.state_names import At, patterns
from mdpspec.support import progress
from mdpspec.support.accents import composed_name
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.answer import Method, Options
from mdpspec.tensors.generated import Engine

SAMPLES = 200


def sweep(
    model: Model,
    vary: Mapping[str, Any] | None = None,
    *,
    each: bool = False,
    draw: Mapping[str, str] | None = None,
    samples: int | None = None,
    seed: int | None = None,
    rules: bool = False,
    at: At = None,
    policy: str | None = None,
    step: int = 0,
    tol: float = Options.tol,
    method: Method = "auto",
    engine: Engine = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    on_row: Callable[[Sweep], None] | None = None,
) -> Sweep:
    """Solves the model, or evaluates a named policy, for each combination of values, and reports `at` or the start.

    `vary` gives each parameter a list of values, a text such as "0.1..0.9:9", or `None` for what its `param` declares.
    With `each`, they are varied one at a time from the defaults. `draw` gives parameters laws such as "beta(2, 8)".
    A point that fails becomes a row that says why. On Ctrl-C the finished rows are returned, marked as `interrupted`.
    `on_row` is called with the sweep so far whenever a point has finished.
    """
    vary = each_once("--vary", (vary or {}).items())
    draw, policy = each_once("--draw", (draw or {}).items()), composed_name(policy)
    plan = _plan(model, vary, each, draw, samples, seed)
    _validate(model, at, rules, policy, jobs, scheduler)
    assert model.model_source
    options = {"policy": policy, "step": step, "tol": tol, "method": method, "engine": engine_for(engine, None)}
    finds_flips = bool(plan.lines) and policy is None  # a named policy's actions are given
    task = Task(model.model_source, tuple(patterns(at)), options, rules, finds_flips, tuple(plan.names) if each else ())
    points = dict(enumerate({name: level.given for name, level in point.items()} for point in plan.points))
    found = Sweep(model, plan, task.at, policy, step)
    progress.report(f"solving {len(points):,} points")
    try:
        with closing(on_cluster(task, points, scheduler) if scheduler else on_this_machine(task, points, jobs)) as run:
            for place, (outcome, decisions) in run:
                found.record(place, outcome, decisions)
                progress.report(f"solved {len(found.results):,} of {len(points):,} points")
                if on_row:
                    on_row(found)
    except KeyboardInterrupt:
        found.interrupted = True
    return found


def _plan(
    model: Model, vary: Mapping[str, Any], each: bool, draw: Mapping[str, str], samples: int | None, seed: int | None
) -> plans.Plan:
    parameters = model.program.parameters
    if each and not vary:
        vary = dict.fromkeys(name for name, given in parameters.items() if given.choices or given.interval)
    if not (vary or draw):
        hint = "give `--vary NAME=VALUES` or `--draw`; `--each` alone takes each `param` that lists values after `in`"
        raise wrong_call("bad-sweep", "a sweep needs a parameter to vary", hint)
    levels = levels_of(model, vary)
    if not draw:
        if samples is not None or seed is not None:
            raise wrong_call("bad-option", "`samples` and `seed` are for `draw`")
        if each:
            return plans.one_at_a_time(levels, {name: shown_value(parameters[name].value) for name in levels})
        return plans.every_combination(levels)
    if each:
        raise wrong_call("bad-option", "`each` does not go with `draw`")
    for name in draw:
        expect_parameter(model, name)
        if name in vary:
            raise wrong_call("bad-sweep", f"`{name}` is both varied and drawn")
    _expect_whole("samples", samples, 1)
    _expect_whole("seed", seed, 0)
    return plans.drawn(levels, [law_of(model, *item) for item in draw.items()], samples or SAMPLES, seed or 0)


def _validate(model: Model, at: At, rules: bool, policy: str | None, jobs: int | None, scheduler: str | None) -> None:
    """Raise at once any error that every point would meet."""
    program = model.program
    if policy is not None and policy not in (known := [*program.policies, "uniform"]):
        raise wrong_call("unknown-policy", f"the spec has no policy `{policy}`", suggest(str(policy), known))
    if not (at or rules) and program.start is None and not program.objective.average and program.variables:
        raise wrong_call("no-start", "the model has no `start`", NAME_A_STATE)
    _expect_whole("jobs", jobs, 1)
    if jobs and scheduler:
        raise wrong_call("bad-option", "`jobs` counts this machine's processes, and does not go with `scheduler`")


def _expect_whole(name: str, given: int | None, least: int) -> None:
    if given is not None and not (isinstance(given, Integral) and given >= least):
        raise wrong_call("bad-option", f"`{name}` must be a whole number from {least}, and is {given}")
