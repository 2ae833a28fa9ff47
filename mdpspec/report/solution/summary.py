"""The lines above a solution's table: its size and bound, and each figure that was found."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mdpspec.analysis.occupancy import SAMPLED
from mdpspec.analysis.range_ends import is_floor
from mdpspec.diagnostics import printable
from mdpspec.report.method_names import method_name, method_note
from mdpspec.report.numbers import bound, number, share
from mdpspec.report.solution import conditions
from mdpspec.report.solution.findings import ROUGH_BIAS, Findings
from mdpspec.results.result import Result
from mdpspec.support.wording import ON_ITS_GRID, count
from mdpspec.tensors.names import show_state

MOST_ENDS = 6
MOST_PARAMETERS = 8
TELLING_SHARE = 1e-3
_LEFT_OUT = "left out; `--measures` adds them"


def summary(findings: Findings) -> list[str]:
    result, model = findings.result, findings.result.model
    states, choices = model.sizes
    sizes = f"{count(states, 'state')}, {'no transitions stored' if choices is None else count(choices, 'choice')}"
    error = "no known error bound" if result.error_bound is None else f"error at most {bound(result.error_bound)}"
    error += ON_ITS_GRID * model.has_grid
    return [
        printable(f"{model.name}: {model.objective}"),
        f"{sizes}; {method_name(result)}, {count(result.iterations, 'iteration')}; {error}",
        *(printable(f"{name}: {fact}") for name, fact in facts(findings)),
    ]


def facts(findings: Findings) -> list[tuple[str, str]]:
    """List the named lines that the summary prints after the sizes and the bound."""
    result, horizon = findings.result, findings.result.model.horizon
    policy = [("policy", result.policy_name)] if result.policy_name else []
    step = [("step", f"{result.step} of {horizon}")] if horizon is not None else []
    method = [("method", note)] if (note := method_note(result)) else []
    step += [("time", number(result.options.time))] if result.options.time else []
    figures = [
        *_start(result),
        *_risk(result),
        *_best_case(findings),
        *_grid(findings),
        *figures_of_terms(findings),
        *conditions.facts(result, findings.statuses),
        *_loss(findings),
        *[("bias", ROUGH_BIAS)] * findings.is_bias_rough,
        *_ends(findings),
    ]
    return [*method, *parameters(result), *policy, *_rivals(result), *step, *figures]


def parameters(result: Result) -> Iterator[tuple[str, str]]:
    scalars = [(name, value) for name, value in result.model.parameters.items() if isinstance(value, int | float | str)]
    if scalars:
        yield "params", show_state(dict(scalars[:MOST_PARAMETERS])) + ", ..." * (len(scalars) > MOST_PARAMETERS)


def _rivals(result: Result) -> Iterator[tuple[str, str]]:
    if game := result.game:
        if result.model.has_opponent:
            yield "opponent", game.their_name or "plays its best"
        if game.nature:
            yield "nature", f"picks the {'best' if game.nature_helps else 'worst'} distributions for us"


def _best_case(findings: Findings) -> Iterator[tuple[str, str]]:
    found, game = findings.best_case, findings.result.game
    if found and game and not game.nature_helps:
        if found.figure is None:
            yield "best case", f"unknown: {found.failure}"
        else:
            yield "best case", f"{number(found.figure, found.error)} from the start, if nature helps this policy"


def _start(result: Result) -> Iterator[tuple[str, str]]:
    if result.bounded_start:
        action = f", action {result.model.states.brief(result.start_action)}" if result.start_action else ""
        yield (
            "start",
            f"value {number(*result.bounded_start)}{action}"
            + ", at step 0" * bool(result.step)
            + ", at time 0" * bool(result.options.time),
        )
    elif result.gain and not result.tickets:
        yield "value", f"{number(*result.gain)} in every state"


def _risk(result: Result) -> Iterator[tuple[str, str]]:
    if result.risk and result.mean and result.model.program:
        worst = f"the worst {100 * (result.model.program.objective.cvar or 1):g}%"
        yield "risk", f"that is the mean of {worst} of totals; the best of those is {number(result.risk.value_at_risk)}"
        yield "mean", f"{number(*result.mean)} over all totals; each value below is such a mean"


def _grid(findings: Findings) -> Iterator[tuple[str, str]]:
    if findings.grid_error is not None:
        where = "the start's value by" if findings.result.model.start else "a value by up to"
        change = number(findings.grid_error, findings.result.error_bound or 0.0, digits=2)
        yield "grid", f"halving it changes {where} {change}; `mdpspec simulate` tests the policy off the grid"


def figures_of_terms(findings: Findings) -> Iterator[tuple[str, str]]:
    if findings.estimates is None:
        if names := findings.result.model.measures:
            yield ", ".join(names), _LEFT_OUT
        return
    events = {f"event {name}": estimate for name, estimate in findings.estimates.events.items()}
    for name, estimate in [*findings.estimates.measures.items(), *findings.reports.items(), *events.items()]:
        if estimate.figure is not None:
            yield name, number(estimate.figure, estimate.error)
        elif estimate.failure:
            yield name, f"unknown: {estimate.failure}"
    if findings.result.model.events and not events:
        yield "events", _LEFT_OUT


def _loss(findings: Findings) -> Iterator[tuple[str, str]]:
    if (loss := findings.loss) and loss.optimum.constrained and loss.start is not None:
        gap = number(abs(loss.start), loss.error)
        if loss.start < 0:
            yield "loss", f"none: it beats the optimum by {gap} from the start, but breaks a condition"
        else:
            yield "loss", f"against the best policy that meets the conditions, {gap} from the start"
    elif loss and loss.optimum.risk and loss.start:
        yield "loss", f"against the optimum, {number(loss.start, loss.error)} from the start"
    elif findings.is_loss_left_out:
        yield "loss", "left out; `--loss` adds it"
    elif loss and loss.state is None:
        yield "loss", "none that the bounds can tell: the policy is optimal"
    elif loss and loss.state is not None:
        start = "" if loss.start is None else f"{number(loss.start, loss.error)} from the start, and "
        worst = f"at most {number(loss.largest, loss.error)}" + f", in {show_state(loss.state)}" * bool(loss.state)
        yield "loss", f"against the optimum, {start}{worst}"


class _End(NamedTuple):
    variable: str
    value: float
    share: float
    is_cut: bool
    is_floor: bool


def _ends(findings: Findings) -> Iterator[tuple[str, str]]:
    if not findings.occupancy:
        return
    ends = []
    for both in findings.occupancy.ends:
        ends.append(_End(both.variable, both.low, both.at_low, both.cuts_low, is_floor(both.low)))
        ends.append(_End(both.variable, both.high, both.at_high, both.cuts_high, False))
    ends = sorted((end for end in ends if end.is_cut and end.share), key=lambda end: (end.is_floor, -end.share))
    if not findings.has_occupancy_column:
        ends = [end for end in ends if end.share >= TELLING_SHARE][:MOST_ENDS]
    if not all(end.is_floor for end in ends):
        listed = ", ".join(f"{share(end.share)} at {end.variable}={number(end.value)}" for end in ends)
        yield "time at the ends of ranges", listed + " (in one sampled run)" * (findings.occupancy.kind == SAMPLED)
