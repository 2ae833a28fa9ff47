"""Solves every strategy under every draw."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from mdpspec.api.engines import engine_for
from mdpspec.api.model import Model
from mdpspec.comparison.results import Comparison
from mdpspec.diagnostics import Diagnostic, LimitError, SpecError, noting
from mdpspec.parameter_sweep.draws import draws_of
from mdpspec.parameter_sweep.draws_table import DrawsTable
from mdpspec.parameter_sweep.grid import ends_of, levels_of, listed_levels, shown_value
from mdpspec.parameter_sweep.point import Outcome, Task
from mdpspec.parameter_sweep.run import validate
from mdpspec.parameter_sweep.workers import solve_points
from mdpspec.results.state_names import At, patterns
from mdpspec.support import progress
from mdpspec.support.accents import composed
from mdpspec.support.files import PathLike
from mdpspec.support.wording import count, suggest, wrong_call
from mdpspec.tensors.generated import Engine
from mdpspec.tensors.names import show, show_state

THRESHOLDS = 21  # how many amounts are taken from a range of willingness to pay that gives no count

_THOUSANDS = re.compile(r"(?<![\d.])[1-9]\d{0,2},\d{3}(?!\d)|\d,0\d\d")


def compare(
    model: Model,
    *,
    cost: str,
    effect: str,
    over: str | Mapping[str, Any] | None = None,
    policies: str | Sequence[str] | None = None,
    wtp: str | float | Iterable[float] | None = None,
    samples: int | None = None,
    draw: Mapping[str, str] | None = None,
    draws: DrawsTable | None = None,
    seed: int | None = None,
    at: At = None,
    tol: float | None = None,
    engine: Engine = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    keep: PathLike | None = None,
) -> Comparison:
    """Compare strategies by their cost and their effect, and return a `Comparison`.

    Give either `over` or `policies`. The keywords that are not listed here are those of `sweep`. All strategies get the
    same draws.

    Args:
        model: The model, as `load` returns it.
        cost: The named term of which less is better.
        effect: The named term of which more is better.
        over: The parameter whose values are the strategies. To pick only some of its values, write
            `over={"CARE": ["usual", "tablets"]}`.
        policies: The names of the spec's policies that are the strategies.
        wtp: The amounts that one is willing to pay for a unit of effect: a number, a list, or a text such as
            "0..50000".
        keep: A CSV file in which the finished rows are saved if a draw fails or the run is interrupted.
    """
    over, strategies = _strategies(model, over, policies)
    cost, effect = _term(model, "cost", cost), _term(model, "effect", effect)
    for strategy in strategies:
        validate(model, at, False, strategy.policy, jobs, scheduler)
    drawn = draws_of(model, [over] if over else [], draw, draws, samples, seed)
    found = Comparison(model, over, [each.name for each in strategies], cost, effect, _amounts(model, wtp), drawn)
    assert model.model_source
    options = {"step": 0, "tol": tol, "method": "auto", "engine": engine_for(engine, None)}
    shared = Task(model.model_source, tuple(patterns(at)), options, gives_actions=False)
    with _keeping(found, keep):
        for row, strategy in enumerate(strategies):
            task = replace(shared, options=options | {"policy": strategy.policy})
            _solve(found, row, strategy, task, jobs, scheduler)
    return found


@contextmanager
def _keeping(found: Comparison, path: PathLike | None) -> Iterator[None]:
    """Save the finished rows if the block fails.

    Only a CSV file is written, since the tables in a JSON file cannot be computed from part of the rows.
    """
    try:
        yield
    except BaseException:
        if not (path and Path(path).suffix.lower() == ".csv" and found.solved):
            raise
        found.save(path)
        with noting(f"`{path}` has the {count(found.solved, 'row')} that had been finished"):
            raise


class _Alternative(NamedTuple):
    name: str
    parameters: Mapping[str, Any]
    policy: str | None


def _strategies(
    model: Model, over: str | Mapping[str, Any] | None, policies: str | Sequence[str] | None
) -> tuple[str | None, list[_Alternative]]:
    """Return the parameter whose values are the strategies, if there is one, and the strategies."""
    if bool(over) == bool(policies):
        hint = "give either `--over PARAMETER` or `--policies a,b,c`"
        raise wrong_call("bad-comparison", "the strategies are the values of one parameter, or named policies", hint)
    parameter = None
    if over:
        parameter, values = _parameter_and_values(over)
        levels = levels_of(model, {parameter: values})[parameter]
        found = [_Alternative(_name(level.shown), {parameter: level.given}, None) for level in levels]
    else:
        names = policies.split(",") if isinstance(policies, str) else policies or ()
        found = [_Alternative(name, {}, name) for name in dict.fromkeys(composed(str(name)).strip() for name in names)]
    if len(found) < 2:
        raise wrong_call("bad-comparison", f"a comparison needs two strategies, and `{found[0].name}` is the only one")
    return parameter, found


def _parameter_and_values(over: object) -> tuple[str, Any]:
    """Read `CARE`, `CARE=usual,tablets` or `{"CARE": [...]}`. The values are None if they are left to the spec."""
    if isinstance(over, str):
        parameter, _, values = map(str.strip, composed(over).partition("="))
        return parameter, values or None
    if isinstance(over, Mapping) and len(over) == 1:
        return next((composed(parameter), values) for parameter, values in over.items())
    hint = 'write `over="CARE"` or `over={"CARE": ["usual", "tablets"]}`'
    raise wrong_call("bad-comparison", "`over` must name one parameter", hint)


def _name(value: Any) -> str:
    return value if isinstance(value, str) else show(value)


def _term(model: Model, role: str, given: str) -> str:
    name, terms = composed(str(given)), model.program.measures
    if name not in terms:
        hint = suggest(name, terms) or "name a term in the spec, as in `cost drugs: 100` or `measure qalys: 0.8`"
        raise wrong_call(
            "unknown-term", f"the {role} must be a named term, and the spec has none called `{name}`", hint
        )
    return name


def _amounts(model: Model, wtp: Any) -> list[float]:
    if wtp is None:
        return []
    if isinstance(wtp, str) and _THOUSANDS.search(wtp):
        hint = "write 12500 for one amount, or put a space after the comma for two"
        raise wrong_call("bad-option", f"in the `wtp` `{wtp}`, a comma may mark thousands or separate amounts", hint)
    if isinstance(wtp, str) and ends_of(wtp):
        wtp = f"{wtp}:{THRESHOLDS}"
    amounts: list[Any] = [level.shown for level in listed_levels(model, "wtp", [wtp] if isinstance(wtp, Real) else wtp)]
    for amount in amounts:
        if type(amount) not in (int, float) or not 0 <= amount < math.inf:
            raise wrong_call("bad-option", f"a willingness to pay must be a number from 0, and `{amount}` is not")
    return sorted(amounts)


def _solve(
    found: Comparison, row: int, strategy: _Alternative, task: Task, jobs: int | None, scheduler: str | None
) -> None:
    columns = found.draws.columns(strategy.parameters) if found.draws else {}
    found.drawn.append(columns)
    fixed, samples = dict(strategy.parameters), zip(*columns.values(), strict=True) if columns else [()]
    points = {draw: fixed | dict(zip(columns, sample, strict=True)) for draw, sample in enumerate(samples)}
    with closing(solve_points(task, points, jobs, scheduler)) as run:
        for done, (draw, (outcome, _)) in enumerate(run):
            cost, effect = outcome.measures.get(found.cost), outcome.measures.get(found.effect)
            if cost is None or effect is None or not math.isfinite(cost + effect):
                _fail(found, strategy, draw, points[draw], task, outcome)
            found.costs.errors[row, draw] = outcome.measure_error_bounds[found.cost]
            found.effects.errors[row, draw] = outcome.measure_error_bounds[found.effect]
            found.effects.values[row, draw], found.costs.values[row, draw] = effect, cost
            found.warnings.update(dict.fromkeys(outcome.warnings))
            if not outcome.is_feasible:
                broken = next(status.text for status in outcome.constraints if not status.met)
                found.warnings[f"warning: the strategy `{strategy.name}` breaks `{broken}`"] = None
            progress.report(f"solving `{strategy.name}`: {done + 1:,} of {len(points):,}")


def _fail(
    found: Comparison, strategy: _Alternative, draw: int, point: Mapping[str, Any], task: Task, outcome: Outcome
) -> NoReturn:
    """Raise the error of one draw, with its parameters. Leaving the draw out would bias every mean."""
    drawn = show_state({name: shown_value(value) for name, value in point.items() if name not in strategy.parameters})
    note = f"for the strategy `{strategy.name}`" + (f", in draw {draw + 1:,}: {drawn}" if drawn else "")
    with noting(note):
        if outcome.failure and outcome.failure.code not in ("point-lost", "out-of-memory"):
            # Solve again to raise the error, since only its text has come back, perhaps from another process.
            task.solve_or_raise(point)
        if outcome.failure:
            raise LimitError(Diagnostic(outcome.failure.code, None, outcome.failure.message))
        figure = outcome.measures.get(found.cost)
        term = found.effect if figure is not None and math.isfinite(figure) else found.cost
        hint = "give the objective a `discount` or a `horizon`"
        raise SpecError(Diagnostic("no-figure", None, f"`{term}` has no finite figure to compare", hint))
