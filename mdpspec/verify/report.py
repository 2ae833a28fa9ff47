"""What a whole run found, as data and as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mdpspec.diagnostics import printable
from mdpspec.report.numbers import number, table
from mdpspec.support.wording import count
from mdpspec.tensors.names import show_state
from mdpspec.verify.findings import Judgement, Result


@dataclass
class Report:
    spec: str
    explored: tuple[str, ...]
    checks: list[Result]
    models: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # models, by the reason
    out_of_time: bool = False
    policy: Judgement | None = None

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    def __getitem__(self, name: str) -> Result:
        return {check.name: check for check in self.checks}[name]

    def __str__(self) -> str:
        return _summary(self)

    def to_json(self) -> dict[str, Any]:
        return {
            "spec": self.spec,
            "ok": self.ok,
            "models": self.models,
            "explored": list(self.explored),
            "skipped": dict(self.skipped),
            "out_of_time": self.out_of_time,
            "checks": [check.to_json() for check in self.checks],
            "policy": self.policy
            and vars(self.policy) | {"mistakes": [each.to_json() for each in self.policy.mistakes]},
        }


def _summary(report: Report) -> str:
    failed = [check for check in report.checks if not check.ok]
    parts = [_heading(report), _table(report), _skipped(report), *(_failure(report, check) for check in failed)]
    parts += [_judgement(report.policy)] if report.policy else []
    blocks = ["\n".join(map(printable, lines)) for lines in parts]
    return "\n\n".join([*filter(None, blocks), _verdict(report, len(failed))])


def _verdict(report: Report, failed: int) -> str:
    models, policy = count(report.models, "model"), report.policy
    if failed:
        return f"{failed} of {count(len(report.checks), 'check')} failed in {models}"
    if policy is None:
        return f"no check found a fault in {models}"
    if policy.state is None:
        return "the spec passed its checks, and the policy is optimal"
    losses = f"it loses up to {number(policy.loss, policy.error_bound)}, in {count(policy.losing_states, 'state')}"
    return f"the spec passed its checks, but the policy is not optimal: {losses}"


def _heading(report: Report) -> Iterator[str]:
    others = max(report.models - 1, 0)
    explored = f", and {count(others, 'other model')} over {', '.join(report.explored)}" if others else " only"
    yield f"{report.spec}: the given parameters{explored}"
    if report.out_of_time:
        yield "the time ran out before all models were tried; `--budget` gives more"


def _table(report: Report) -> list[str]:
    def row(check: Result) -> list[str]:
        status = "FAILED" if not check.ok else "ok" if check.coverage.models else "skipped"
        name = f"property {check.name}" if check.is_property else check.name
        return [status, name, f"{check.coverage.models:,}", f"{check.coverage.states:,}"]

    return table([["", "check", "models", "states"], *map(row, report.checks)], right=(2, 3))


def _skipped(report: Report) -> list[str]:
    def lines(owner: str, skipped: Mapping[str, int]) -> Iterator[str]:
        return (f"  {owner}: {what}: {number:,}" for what, number in skipped.items())

    listed = [*lines("all checks", report.skipped)]
    listed += [line for check in report.checks for line in lines(check.name, check.coverage.skipped)]
    return ["skipped", *listed] if listed else []


def _failure(report: Report, check: Result) -> Iterator[str]:
    found = check.counterexample
    assert found
    diagnostic = found.diagnostic
    if diagnostic.code.startswith("failed-"):
        place = ":".join([report.spec, *map(str, diagnostic.span[:2] if diagnostic.span else ())])
        yield f"{place}: {'property' if check.is_property else 'check'} `{check.name}` failed: {diagnostic.message}"
        if found.state:
            yield f"  state: {show_state(found.state)}" + (f" at step {found.step}" if found.step is not None else "")
        yield from (f"  {note}" for note in diagnostic.notes)
    else:
        yield from replace(diagnostic, message=f"`{check.name}` failed: {diagnostic.message}").render().split("\n")
    if found.parameters:
        unfinished = "" if found.shrunk else " (the time ran out, so smaller ones may fail too)"
        yield f"  parameters: {show_state(found.parameters)}{unfinished}"
    if found.command:
        yield f"  to see it: {found.command}"


def _either(actions: list[str]) -> str:
    return " or ".join(actions[:5])


def _judgement(policy: Judgement) -> Iterator[str]:
    def shown(value: float) -> str:
        return number(value, policy.error_bound)

    yield f"policy {policy.name}"
    if policy.start is not None and policy.optimum is not None:
        yield f"  value from the start: {shown(policy.start)}, against the optimal {shown(policy.optimum)}"
    yield f"  values: from {shown(policy.lowest)} to {shown(policy.highest)}"
    if policy.state is None:
        yield f"  largest loss: none that the error bounds can show, in {count(policy.states, 'state')}"
        return
    yield f"  loses in {policy.losing_states:,} of {count(policy.states, 'state')}"
    yield f"  largest loss: {shown(policy.loss)} at {show_state(policy.state)}"
    if policy.mistakes and policy.action in policy.best:
        first, *others = policy.mistakes
        assert isinstance(first.right, list)
        fault = "loops for ever with" if first.kind == "loop" else "takes"
        where, best = show_state(first.state), _either(first.right)
        yield f"  a cause: at {where} it {fault} {first.given}, and the best is {best}"
        if others:
            yield f"  `mdpspec mark` lists {count(len(others), 'more wrong action')}"
    elif policy.action in policy.best:
        yield f"  there it takes {policy.action}, which is best, and loses later"
    else:
        yield f"  there it takes {policy.action}, and the best is {_either(policy.best)}"
    yield f"  to see it: {policy.command}"
