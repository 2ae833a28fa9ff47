"""The figures of a spec's named terms and events under a policy."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from mdpspec.constraints.answer import Standing, judge
from mdpspec.diagnostics import MdpError
from mdpspec.ir.time import event_term
from mdpspec.results.result import Result
from mdpspec.solve import PreparedModel, solve, stages
from mdpspec.support import progress
from mdpspec.support.accents import ByName
from mdpspec.tensors.answer import Answer, Rewards
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.graph import Floats, Tensors

if TYPE_CHECKING:
    from mdpspec.results.box_result import BoxResult


@dataclass(frozen=True, eq=False)
class Estimate:
    """One named term, summed or averaged as the objective is."""

    figure: float | None  # from the start; with no start, the one on which all states agree
    error: float = 0.0
    answer: Answer | None = None  # for each state; at step 0 where there is a start
    failure: str | None = None  # why there is no figure


@dataclass(frozen=True, eq=False)
class Estimates:
    measures: dict[str, Estimate]
    events: dict[str, Estimate]  # how often each occurs

    @property
    def by_name(self) -> dict[str, Estimate]:
        """What each name means in a `report`. A named term hides an event of the same name."""
        return self.events | self.measures


def estimates(result: Result, with_events: bool = True) -> Estimates:
    """All terms share one analysis of the policy's chain, and its factors."""
    model = result.model
    reports = model.program.reports.values() if model.program else ()
    with_events = with_events or any(name not in model.measures for report in reports for name in report.terms)
    events = {name: event_term(name) for name in model.events if with_events}
    found = _estimates(result, [*model.measures, *events.values()])
    return Estimates({name: found[name] for name in model.measures}, {name: found[events[name]] for name in events})


def box_estimates(whole: BoxResult) -> Estimates:
    """The same on the generated route. With no start, an answer is over the whole box, and for step 0."""
    generated, names = whole.model.compiled.generated, whole.model.names.measures
    if not names:
        return Estimates({}, {})
    where, shares = generated.start or (slice(None), None)
    if generated.criterion.kind == "average":  # the route proves only averages that all states share
        where, shares = np.array([0 if generated.mask is None else generated.mask.argmax()]), np.ones(1)
    progress.report(f"measuring {', '.join(names)}")
    with whole.model.locating():
        found = whole.answer.measures(names, where)
    return Estimates({name: _box_estimate(whole, each, shares) for name, each in zip(names, found, strict=True)}, {})


def standings(result: Result, measures: Callable[[], Mapping[str, Estimate]]) -> tuple[Standing, ...]:
    """How the policy stands to each condition of `subject to`."""
    if result.constrained:
        return result.constrained.conditions
    model = result.model
    return (
        judge(model.compiled, model.conditions, figures_of(measures()), result.options.tol) if model.conditions else ()
    )


def figures_of(found: Mapping[str, Estimate]) -> dict[str, float | None]:
    return ByName({name: estimate.figure for name, estimate in found.items()})


def counting(tensors: Tensors, rewards: Rewards) -> Tensors:
    """The same model under other rewards. A goal is then only a place to stop."""
    criterion = replace(tensors.criterion, kind="average" if tensors.criterion.kind == "average" else "total")
    paid = rewards._replace(timing=rewards.timing or tensors.timing)
    return replace(tensors, criterion=criterion, goal=None, **paid._asdict())


def answers_by_step(result: Result, name: str) -> Iterator[Answer]:
    """With a horizon, a term's answer at each step from the first."""
    compiled, options = result.model.compiled, replace(result.plain_options, step=0)
    counted = counting(compiled.tensors, _rewards(compiled, name))
    with result.model.locating():
        if compiled.timed:
            return repeat(solve(counted, options, result.weights))
        return reversed(list(stages(counted, options, result.weights)))


def _estimates(result: Result, names: Iterable[str]) -> dict[str, Estimate]:
    compiled = result.model.compiled
    if result.constrained and result.constrained.lottery:
        return {name: Estimate(result.constrained.measures[name], result.constrained.errors[name]) for name in names}
    options = replace(result.plain_options, step=0 if compiled.start else result.solver_options.step)
    prepared, found = None, {}
    for name in names:
        progress.report(f"measuring {name}")
        rewards = _rewards(compiled, name)
        try:
            with result.model.locating():
                prepared = prepared or PreparedModel(counting(compiled.tensors, rewards), result.weights)
                found[name] = _estimate(result, prepared.solve(options, rewards))
        except MdpError as error:  # the objective's own answer stands
            found[name] = Estimate(None, failure=error.diagnostics[0].message)
    return found


def _rewards(compiled: Compiled, name: str) -> Rewards:
    measure = compiled.measures[name]
    final = measure.final_value
    if final is None and compiled.tensors.criterion.horizon is not None:
        final = measure.terminal_value
    return Rewards(measure.reward, measure.terminal_value, final, measure.timing, measure.endless)


def _estimate(result: Result, answer: Answer) -> Estimate:
    states = result.model.states
    if result.model.compiled.start:
        figure = states.mean_at_start(answer.values)
        if math.isnan(figure):
            return Estimate(None, answer=answer, failure="both infinities are risked")
        return Estimate(figure, states.mean_at_start(answer.errors), answer)
    return _shared(answer, result.rows)


def _box_estimate(whole: BoxResult, found: tuple[Floats, Floats] | None, shares: Floats | None) -> Estimate:
    if found is None:
        return Estimate(None, failure="its bound does not close on the generated route; try `--engine stored`")
    if shares is not None:
        return Estimate(float(shares @ found[0]), float(shares @ found[1]))
    if whole.step:
        return Estimate(None, failure="with no `start`, the generated route gives it only for step 0")
    mask = whole.model.compiled.generated.mask
    no_policy = np.zeros(0, np.int32), np.zeros(0, bool)
    return _shared(Answer(*found, *no_policy, whole.answer.method, 0), slice(None) if mask is None else mask)


def _shared(answer: Answer, rows: np.ndarray | slice) -> Estimate:
    values, errors = answer.values[rows], answer.errors[rows]
    agree = np.max(values - errors) <= np.min(values + errors)
    return Estimate(float(values[0]) if agree else None, float(errors.max()), answer)
