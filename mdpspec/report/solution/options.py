"""Decides what is reported beside the values: on request, or unasked where it is cheap and cannot fail the answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from mdpspec.analysis.answer_lints import answer_warnings
from mdpspec.analysis.best_case import best_case
from mdpspec.analysis.loss import Loss, loss_of
from mdpspec.analysis.measures import estimates
from mdpspec.analysis.occupancy import SAMPLED, Occupancy, occupancy_of, sampled_occupancy
from mdpspec.analysis.range_ends import ends_of, has_cap
from mdpspec.analysis.simulation.plan import Plan
from mdpspec.diagnostics import MdpError
from mdpspec.report.solution.findings import Findings
from mdpspec.results.result import Result
from mdpspec.results.stored_result import StoredResult, as_stored
from mdpspec.tensors.partition import has_at_most

Found = TypeVar("Found")

CHEAP_STATES = 50_000
EXACT_STATES = 10_000  # beyond that, an exact occupancy can take several times as long as the solve
CHEAP_WORK = 3_000_000  # choices and stored probabilities, times the horizon
MEASURED_WORK = 50_000_000
MOST_SIMULATED_STATES = 20_000_000
SIMULATED = Plan(episodes=100, steps=1_000, seed=0, at=None, traced=0, paths=True, on_grid=True)


@dataclass(frozen=True)
class ReportOptions:
    """What is to be reported. `None` leaves the choice to the model's size."""

    loss: bool | None = None
    occupancy: bool | None = None
    measures: bool | None = None
    events: bool | None = None  # and the best case, which takes a solve of its own as each of those does
    bias: bool = False  # whether the constant in a bias is wanted, whatever it costs
    at_step: bool = False  # whether the occupancy is that of the result's step alone
    grid_error: bool | None = None


def findings_of(result: Result, options: ReportOptions) -> Findings:
    model, measures, events = result.model, options.measures, options.events
    # The bias of a chain ranks no actions, and in a large, stiff one its constant costs several times the gain.
    is_bias_rough = False
    if isinstance(result, StoredResult) and model.time and not (model.has_actions or options.bias):
        is_bias_rough = result.rough.bias is not None and result.rough.undecided is not None
        result = replace(result, rough=replace(result.rough, undecided=None))
    if measures is None:  # following a policy step by step takes many times as long as finding its value
        measures = model.criterion.horizon is None or _work(result) <= MEASURED_WORK
    if events is None:  # a model may have dozens, which nobody asked for by name
        events = not model.events or _are_events_cheap(as_stored(result))
    findings = Findings(
        result,
        estimates(result, events) if measures else None,
        answer_warnings(result),
        _found(options.loss, lambda: loss_of(as_stored(result)), lambda: _cheap_loss(result)),
        _found(
            options.occupancy, lambda: occupancy_of(as_stored(result), options.at_step), lambda: _cheap_ends(result)
        ),
        has_occupancy_column=bool(options.occupancy),
        is_bias_rough=is_bias_rough,
        is_loss_left_out=options.loss is None and _has_a_rival(result) and not is_cheap(result),
        grid_error=_found(options.grid_error, lambda: _grid_error(result), lambda: _cheap_grid_error(result)),
        best_case=None if options.events is False else best_case(result),
    )
    _ = result.start, result.start_action, findings.statuses  # worked out here, while progress is shown
    return findings


def is_cheap(result: Result) -> bool:
    """Tell whether reading all of a model's transitions a few times takes no time to speak of."""
    if not isinstance(result, StoredResult):
        return False
    return result.model.compiled.tensors.states <= CHEAP_STATES and _work(result) <= CHEAP_WORK


def _work(result: Result) -> int:
    steps = result.model.criterion.horizon if result.model.real_horizon is None else result.iterations
    if not isinstance(result, StoredResult):
        return result.model.sizes[0] * (steps or 1)
    graph = result.model.compiled.tensors.graph
    return (len(graph.row) + len(graph.column)) * (steps or 1)


def _are_events_cheap(result: StoredResult) -> bool:
    """Each takes a solve of its own, which reads a shared row once for every choice that has it."""
    model = result.model
    if model.real_horizon is not None:
        return len(model.events) * _work(result) <= MEASURED_WORK
    return has_at_most(CHEAP_WORK / len(model.events), model.compiled.tensors.graph)


def _has_a_rival(result: Result) -> bool:
    return result.policy_name is not None and len(result.model.actions) > 1 and not result.is_textbook


def _cheap_loss(result: Result) -> Loss | None:
    return loss_of(as_stored(result)) if _has_a_rival(result) and is_cheap(result) else None


def _grid_error(result: Result) -> float:
    from mdpspec.analysis.off_grid.grid_error import grid_error

    return grid_error(result)


def _cheap_grid_error(result: Result) -> float | None:
    return _grid_error(result) if result.model.has_grid and is_cheap(result) else None


def _cheap_ends(result: Result) -> Occupancy | None:
    model = result.model
    has_origin = model.start is not None or model.criterion.kind == "average"
    has_walls = model.program is not None and model.program.outside is not None  # then the ends are meant
    if has_walls or model.is_split or result.is_textbook or not (has_origin and has_cap(model)):
        return None
    if not isinstance(result, StoredResult):
        return _simulated_ends(result) if model.horizon is None and model.sizes[0] <= MOST_SIMULATED_STATES else None
    can_sample = not (result.followed.reads_step or result.tickets or model.real_horizon is not None)
    is_small = _work(result) <= CHEAP_WORK and not (can_sample and result.model.compiled.tensors.states > EXACT_STATES)
    return occupancy_of(result) if is_small else sampled_occupancy(result) if can_sample else None


def _simulated_ends(result: Result) -> Occupancy:
    from mdpspec.analysis.simulation.run import simulate

    criterion, paths = result.model.criterion, simulate(result, SIMULATED).paths
    weights = (
        2 * paths.step >= paths.step.max(initial=0) if criterion.kind == "average" else criterion.discount**paths.step
    )
    return Occupancy(SAMPLED, np.zeros(0), ends_of(result.model, paths.state, weights.astype(float)))


def _found(asked: bool | None, in_full: Callable[[], Found], if_cheap: Callable[[], Found | None]) -> Found | None:
    if asked is not None:
        return in_full() if asked else None
    try:
        return if_cheap()
    except (MdpError, MemoryError):
        return None
