"""Runs the checks on the default parameters and then on others, and shrinks what fails."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from mdpspec.api.model import Model
from mdpspec.diagnostics import Diagnostic, LimitError, SpecError, ToleranceError
from mdpspec.support import progress, refusals
from mdpspec.verify.checks.table import BUILDS, SOLVES, Verdict, checks_of, run_checks
from mdpspec.verify.findings import Counterexample, Coverage, Failure, Parameters, Result
from mdpspec.verify.parameters import Space
from mdpspec.verify.plan import BRISK, THOROUGH, Clock, Effort, OutOfTime, Plan
from mdpspec.verify.report import Report
from mdpspec.verify.reproduce import command_line

_TOO_HARD = (LimitError, ToleranceError)


def verify(model: Model, plan: Plan | None = None) -> Report:
    """Run the checks, keeping any overridden parameters fixed. Raise only if the given model itself exceeds a limit."""
    if model.program.hidden:
        raise refusals.HIDDEN.of("`verify`")
    return _Search(model, plan or Plan()).run()


class _Search:
    def __init__(self, model: Model, plan: Plan) -> None:
        self.model, self.plan, self.space = model, plan, Space(model)
        checks = [Result(name, name in model.program.properties) for name in checks_of(model.program)]
        self.report = Report(model.source.name, tuple(self.space.axes), checks)
        self.failed: dict[str, tuple[Parameters, Effort, Failure | SpecError]] = {}

    def run(self) -> Report:
        self._examine(self.space.defaults, THOROUGH)
        points = self.space.points(self.plan.examples, self.plan.seed) if self.plan.examples else []
        clock = Clock(self.plan.budget)
        for done, point in enumerate(points):
            try:
                with clock.watching():
                    progress.report(f"verifying model {done + 2} of {len(points) + 1}")
                    self._examine(point, BRISK)
            except _TOO_HARD as error:
                self.report.skipped[f"models that gave no answer ({error.diagnostics[0].code})"] += 1
            except OutOfTime:
                self.report.skipped["models for which the time ran out"] = len(points) - done
                self.report.out_of_time = True
                break
        clock = Clock(self.plan.budget)
        for name in self.failed:
            self.report[name].counterexample = self._shrunk(name, clock)
        self._fail_unchecked_properties()
        return self.report

    def _verdicts(self, point: Parameters, names: Collection[str], effort: Effort) -> Iterator[tuple[str, Verdict]]:
        def make_model() -> Model:
            return self.model if point is self.space.defaults else self.model.with_parameters(point)

        return run_checks(make_model, names, self.plan, effort)

    def _examine(self, point: Parameters, effort: Effort) -> None:
        names = [check.name for check in self.report.checks if check.name not in self.failed]
        for name, verdict in self._verdicts(point, names, effort):
            if isinstance(verdict, Coverage):
                self.report[name].coverage.include(verdict)
            else:
                self.failed.setdefault(name, (point, effort, verdict))
        self.report.models += 1

    def _shrunk(self, name: str, clock: Clock) -> Counterexample:
        smallest, effort, found = self.failed[name]

        def fails(point: Parameters) -> bool:
            nonlocal smallest, found
            with suppress(*_TOO_HARD), clock.watching():
                progress.report(f"shrinking the failure of {name}")
                verdict = dict(self._verdicts(point, [name], effort)).get(name)
                if isinstance(verdict, Failure | SpecError):
                    smallest, found = point, verdict
                    return True
            return False

        try:
            self.space.shrink(smallest, fails)
        except OutOfTime:
            return replace(self._counterexample(name, smallest, found), shrunk=False)
        return self._counterexample(name, smallest, found)

    def _counterexample(self, name: str, point: Parameters, found: Failure | SpecError) -> Counterexample:
        parameters = {**point, **self.space.pinned}
        if isinstance(found, SpecError):
            diagnostic, verb = found.diagnostics[0], "check" if name == BUILDS else "solve"
            command = command_line(verb, self.model, point, self.plan) if name in (BUILDS, SOLVES) else None
            return Counterexample(parameters, diagnostic, diagnostic.witness.get("state"), command=command)
        verb = "solve" if found.state is None else "explain"
        command = command_line(verb, self.model, point, self.plan, found.state, found.step)
        diagnostic = self._diagnostic(name, found.message, found.notes)
        return Counterexample(parameters, diagnostic, found.state, found.step, command)

    def _diagnostic(self, name: str, message: str, notes: tuple[str, ...]) -> Diagnostic:
        declared = self.model.program.properties.get(name)
        span = declared.span if declared else None
        return Diagnostic(f"failed-{'property' if declared else 'check'}", span, message, None, notes)

    def _fail_unchecked_properties(self) -> None:
        for check in self.report.checks:
            if check.is_property and check.ok and not check.coverage.states:
                reason = "its `when` holds in no non-terminal state where it can be decided"
                notes = (reason if self.report[SOLVES].coverage.models else "no model could be solved",)
                diagnostic = self._diagnostic(check.name, "it was checked nowhere", notes)
                check.counterexample = Counterexample({**self.space.defaults, **self.space.pinned}, diagnostic)
