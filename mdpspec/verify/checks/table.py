"""The list of checks, and running them on one model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import partial

import numpy as np

from mdpspec.api.model import Model
from mdpspec.builder import can_be_generated
from mdpspec.diagnostics import SpecError
from mdpspec.ir.program import Program
from mdpspec.support import progress
from mdpspec.verify.checks.bellman import backup_is_lawful, residual_is_within_bound
from mdpspec.verify.checks.conditions import conditions_are_met, duality_gap_is_closed
from mdpspec.verify.checks.cross_solve import no_policy_is_better, policy_earns_value, second_method_agrees
from mdpspec.verify.checks.engines import engines_agree
from mdpspec.verify.checks.episodes import episodes_agree
from mdpspec.verify.checks.interpreter_agreement import tensors_match_interpreter
from mdpspec.verify.checks.nature import nature_cannot_do_better
from mdpspec.verify.checks.risk import cvar_matches_totals
from mdpspec.verify.checks.simulation import simulation_agrees
from mdpspec.verify.checks.stochastic_rows import rows_are_distributions
from mdpspec.verify.findings import Coverage, Failure
from mdpspec.verify.plan import Effort, Plan
from mdpspec.verify.properties.check import property_holds
from mdpspec.verify.subject import Subject

Verdict = Coverage | Failure | SpecError
Check = Callable[[Subject], Coverage]


def _solves(subject: Subject) -> Coverage:
    subject.follow_nature()
    return Coverage(len(subject.optimum.answer.values))


BUILDS, ROWS, SOLVES = "spec-builds", "rows-are-distributions", "spec-solves"

# A hyphen keeps these apart from the names of properties.
_ALWAYS: dict[str, Check] = {
    BUILDS: lambda subject: Coverage(subject.tensors.states),
    ROWS: rows_are_distributions,
    "tensors-match-interpreter": tensors_match_interpreter,
    "backup-is-lawful": backup_is_lawful,
    SOLVES: _solves,
    "bellman-residual": residual_is_within_bound,
    "simulation-agrees": simulation_agrees,
}
_OF_POLICIES = _ALWAYS | {"policy-earns-value": policy_earns_value, "no-policy-is-better": no_policy_is_better}
BUILT_IN = _OF_POLICIES | {"second-method-agrees": second_method_agrees}
_WITH_CONDITIONS = _ALWAYS | {"conditions-are-met": conditions_are_met, "no-duality-gap": duality_gap_is_closed}
_NEEDED_BY_THE_REST = (BUILDS, ROWS, SOLVES)


def checks_of(program: Program) -> dict[str, Check]:
    built_in = _WITH_CONDITIONS if program.objective.conditions else _OF_POLICIES if program.is_game else BUILT_IN
    if program.objective.attitude:  # The other checks compare policies by their plain means.
        built_in = _ALWAYS | ({"cvar-is-that-of-the-totals": cvar_matches_totals} if program.objective.cvar else {})
    if program.splitting:  # The interpreter takes one event at a time, but the tensors cross a whole duration.
        by_events = (tensors_match_interpreter, simulation_agrees)
        built_in = {name: check for name, check in built_in.items() if check not in by_events}
    if program.splitting or (program.time and program.time.horizon is not None):
        built_in = built_in | {"episodes-agree": episodes_agree}
    if program.has_intervals:  # The interpreter draws by a plain law, and not as nature does.
        built_in = {name: check for name, check in built_in.items() if check is not simulation_agrees}
        built_in["nature-cannot-do-better"] = nature_cannot_do_better
    built_in = built_in | ({"engines-agree": engines_agree} if can_be_generated(program) else {})
    return built_in | {name: partial(property_holds, name) for name in program.properties}


def run_checks(
    make_model: Callable[[], Model], names: Collection[str], plan: Plan, effort: Effort
) -> Iterator[tuple[str, Verdict]]:
    """The verdicts of the named checks, for as far as the model can be taken."""
    try:
        subject = Subject(make_model(), plan, effort)
    except SpecError as error:
        yield BUILDS, error
        return
    checks = checks_of(subject.program)
    order = list(checks)
    for name in order[: max((order.index(name) + 1 for name in names if name in checks), default=0)]:
        if name in names or name in _NEEDED_BY_THE_REST:
            progress.report(f"checking {name}")
            verdict = _verdict(checks[name], subject)
            yield name, verdict
            if name in _NEEDED_BY_THE_REST and not isinstance(verdict, Coverage):
                return


def _verdict(check: Check, subject: Subject) -> Verdict:
    try:
        with np.errstate(invalid="ignore", over="ignore"), subject.model.locating():
            return check(subject)
    except SpecError as error:
        return error
    except Failure as failure:
        if failure.index is not None:
            failure.state = subject.model.states.state(failure.index)
            failure.step = subject.state(failure.index)[1] if subject.compiled.time_expanded else failure.step
        return failure
