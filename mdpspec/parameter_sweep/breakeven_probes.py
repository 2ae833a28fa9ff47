"""Solves a model at the values of a parameter that a search for break-even values asks about."""

from __future__ import annotations

from contextlib import AbstractContextManager

import numpy as np

from mdpspec.diagnostics import Diagnostic, LimitError, noting
from mdpspec.ir.dependence import is_linear_in_rewards
from mdpspec.parameter_sweep.breakeven_search import Probe
from mdpspec.parameter_sweep.grid import MOST_POINTS
from mdpspec.parameter_sweep.named_choices import NamedChoices
from mdpspec.parameter_sweep.point import Task
from mdpspec.results.stored_result import StoredResult, as_stored
from mdpspec.support import progress
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.graph import Offsets


class Probes:
    def __init__(self, task: Task, parameter: str, low: float, high: float) -> None:
        """Solve both ends at once, since a range that the model does not allow is likeliest to fail there."""
        self._task = task
        self._parameter = parameter
        self.solves = 0
        self.warnings: dict[str, None] = {}
        self._ends = {value: self._solved(value) for value in (low, high)}
        self.is_linear = self._enters_linearly(low) and all(map(_is_finite, self._ends.values()))
        self.fullest: Probe | None = None  # the first probe with the most reported states

    def at(self, value: float) -> Probe:
        result = self._ends.pop(value, None) or self._solved(value)
        with self._noting(value):
            reported = result.select(self._task.at)
            # The proof that no change is missed needs a whole optimal policy, and not just the reported part of it.
            parts = [(result, reported), *(_other_decisions(result, reported) if self.is_linear else ())]
            choices = [each.choices(ids) for each, ids in parts]
            q = np.concatenate([each.q_values(ids).values for each, ids in parts]) * result.model.criterion.sign
        named = NamedChoices.of(result, reported, choices[0]).followed_by(choices[1:])
        probe = Probe(value, result.model.named(reported), named, np.concatenate([each.best for each in choices]), q)
        if self.fullest is None or len(reported) > len(self.fullest.names.table):
            self.fullest = probe
        return probe

    def _solved(self, value: float) -> StoredResult:
        if self.solves >= MOST_POINTS:
            message = f"the search has taken {MOST_POINTS:,} solves, which is the limit"
            raise LimitError(Diagnostic("limit-points", None, message, "search a narrower range"))
        self.solves += 1
        progress.report(f"solving at {self._parameter}={value:.6g}")
        with self._noting(value):
            solution = self._task.model_at({self._parameter: value}).solve(**self._task.options)
        result = as_stored(solution.result)
        if not result.model.has_actions:
            hint = "to see how the value moves, use `--vary`"
            raise wrong_call("bad-sweep", "`--breakeven` looks for a change of action, and the model has none", hint)
        self.warnings.update(dict.fromkeys(each.render() for each in result.model.warnings))
        return result

    def _enters_linearly(self, value: float) -> bool:
        point = {self._parameter: value}
        reused, _ = self._task.variants.opened(self._task.model_source.given(point), point)
        return reused is not None and is_linear_in_rewards(reused.program, self._parameter)

    def _noting(self, value: float) -> AbstractContextManager[None]:
        return noting(f"with {self._parameter}={value!r}")


def _is_finite(result: StoredResult) -> bool:
    """Check that no value is infinite, except where the goal of `until` may be missed.

    All actions tie at an infinite value, which says nothing about how they compare where the value is finite. Where the
    goal may be missed, the value is infinite whatever the rewards are, so that case does no harm.
    """
    criterion, values = result.model.criterion, result.rough.values
    infinite = values[np.isinf(values)]
    return not len(infinite) or (criterion.kind == "until" and bool((infinite == criterion.missed).all()))


def _other_decisions(result: StoredResult, reported: Offsets) -> list[tuple[StoredResult, Offsets]]:
    """List the states that are not reported and, if each step has its own result, all states at the later steps."""
    every = np.arange(result.model.compiled.tensors.states)
    steps = result.every_step() if result.model.criterion.horizon else ()
    later = [(each, every) for each in steps if each.step > result.step]
    return [(result, np.setdiff1d(every, reported, assume_unique=True)), *later]
