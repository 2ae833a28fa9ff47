"""Runs a sweep."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from mdpspec.api.engines import engine_for
from mdpspec.api.model import Model
from mdpspec.api.model_source import each_once
from mdpspec.parameter_sweep import plans
from mdpspec.parameter_sweep.draws import Draws, draws_of, expect_whole
from mdpspec.parameter_sweep.draws_table import DrawsTable
from mdpspec.parameter_sweep.grid import levels_of, shown_value
from mdpspec.parameter_sweep.point import NAME_A_STATE, Task
from mdpspec.parameter_sweep.results import Sweep
from mdpspec.parameter_sweep.workers import solve_points
from mdpspec.results.state_names import At, patterns
from mdpspec.support import progress, refusals
from mdpspec.support.accents import composed_name
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.answer import Method
from mdpspec.tensors.generated import Engine


def sweep(
    model: Model,
    vary: Mapping[str, Any] | None = None,
    *,
    each: bool = False,
    draw: Mapping[str, str] | None = None,
    draws: DrawsTable | None = None,
    samples: int | None = None,
    seed: int | None = None,
    rules: bool = False,
    at: At = None,
    policy: str | None = None,
    opponent: str | None = None,
    step: int = 0,
    tol: float | None = None,
    seconds: float | None = None,
    method: Method = "auto",
    engine: Engine = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    on_row: Callable[[Sweep], None] | None = None,
) -> Sweep:
    """Solve a model for many values of its parameters, and return a `Sweep` with a row for each point.

    A point that fails becomes a row that says why. On Ctrl-C, the finished rows are returned, and `interrupted` is set.

    Args:
        model: The model, as `load` returns it.
        vary: The values of each parameter to vary: a list, a text such as "0.1..0.9:9", or `None` for the values that
            its `param` declares. Every combination of the values is solved.
        each: Vary the parameters one at a time instead, while the others keep their defaults.
        draw: A law for each parameter to draw at random, as in `{"P": "beta(2, 8)"}`. The laws that the spec declares
            are then drawn too.
        draws: A table of values that were drawn elsewhere, with a column for each parameter. It may be the path of a
            file, a data frame or a dict of columns.
        samples: How many times to draw the uncertain parameters. With `draw`, the default is 200.
        seed: The seed of the draws. The default is 0.
        rules: Also describe each point's policy by rules.
        at: The state or states to report. The default is the start.
        policy: The name of a policy to evaluate in place of the optimal one.
        opponent: The name of a policy for the opponent to follow.
        step: With a horizon, the step to report.
        tol: The tolerance of each solve, as in `Model.solve`.
        seconds: With hidden variables, the time allowed for each search, as in `Model.solve`.
        method: The algorithm, as in `Model.solve`.
        engine: The engine, as in `Model.solve`.
        jobs: The number of processes to use. By default, processes are started only if they will save time.
        scheduler: The address of a Dask scheduler, to solve the points on its cluster.
        on_row: A function that is called with the sweep so far whenever a point has finished.
    """
    vary = each_once("--vary", (vary or {}).items())
    policy = composed_name(policy)
    plan = _plan(model, vary, each, draws_of(model, vary, draw, draws, samples, seed))
    validate(model, at, rules, policy, jobs, scheduler)
    assert model.model_source
    options = {"policy": policy, "step": step, "tol": tol, "method": method, "engine": engine_for(engine, None)}
    options |= {"seconds": seconds, "opponent": composed_name(opponent)}
    if model.program.hidden and (rules or patterns(at) not in ((), [], ["start"], ("start",))):
        raise refusals.HIDDEN.of("`--rules`" if rules else "`--at`")
    # A named policy's actions are given, so they have no flips.
    finds_flips = bool(plan.lines) and policy is None and not model.program.hidden
    echoed = tuple(plan.names) if each else ()
    task = Task(model.model_source, tuple(patterns(at)), options, rules, finds_flips, echoed=echoed)
    points = dict(enumerate({name: level.given for name, level in point.items()} for point in plan.points))
    found = Sweep(model, plan, task.at, policy, step)
    progress.report(f"solving {len(points):,} points")
    try:
        with closing(solve_points(task, points, jobs, scheduler)) as run:
            for place, (outcome, decisions) in run:
                found.record(place, outcome, decisions)
                progress.report(f"solved {len(found.results):,} of {len(points):,} points")
                if on_row:
                    on_row(found)
    except KeyboardInterrupt:
        found.interrupted = True
    return found


def _plan(model: Model, vary: Mapping[str, Any], each: bool, draws: Draws | None) -> plans.Plan:
    parameters = model.program.parameters
    if each and draws:
        raise wrong_call("bad-option", "`each` does not go with `draw`, `draws` or `samples`")
    if each and not vary:
        vary = dict.fromkeys(name for name, given in parameters.items() if given.choices or given.interval)
    if not (vary or draws):
        hint = "give `--vary NAME=VALUES`, `--samples` or `--draw`; `--each` alone takes what `param`s list after `in`"
        raise wrong_call("bad-sweep", "a sweep needs a parameter to vary", hint)
    levels = levels_of(model, vary)
    if draws:
        return plans.drawn(levels, draws)
    if each:
        return plans.one_at_a_time(levels, {name: shown_value(parameters[name].value) for name in levels})
    return plans.every_combination(levels)


def validate(model: Model, at: At, rules: bool, policy: str | None, jobs: int | None, scheduler: str | None) -> None:
    """Raise at once any error that every point would meet."""
    program = model.program
    if policy is not None and policy not in (known := [*program.policies, "uniform"]):
        raise wrong_call("unknown-policy", f"the spec has no policy `{policy}`", suggest(str(policy), known))
    if not (at or rules) and program.start is None and not program.objective.average and program.variables:
        raise wrong_call("no-start", "the model has no `start`", NAME_A_STATE)
    expect_whole("jobs", jobs, 1)
    if jobs and scheduler:
        raise wrong_call("bad-option", "`jobs` counts this machine's processes, and does not go with `scheduler`")
