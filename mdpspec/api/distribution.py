"""The distribution of an expression of the state, as a user asks for it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpspec.analysis.distribution import Marginal, long_run_shares, marginal_of
from mdpspec.analysis.occupancy import chances_by_step, expect_whole_steps
from mdpspec.analysis.shown import Derivation, Figures
from mdpspec.analysis.totals import TOTAL, total_marginal
from mdpspec.api.model_source import OBSERVED, ModelSource, blaming_the_call
from mdpspec.ir.program import Shown
from mdpspec.report import marginals
from mdpspec.report.frames import frame_of
from mdpspec.report.solution.derived_columns import NamedResults
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult
from mdpspec.support import refusals
from mdpspec.support.files import PathLike
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.graph import Flags, Floats

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from mdpspec.report.plots.hosts import Ax


@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """Where `steps` has several, the other figures are those of the last."""

    result: StoredResult
    expression: str
    steps: list[Marginal]

    @property
    def outcomes(self) -> dict[Any, float]:
        """The probability of each value that occurs."""
        return dict(zip(self.steps[-1].values, self.steps[-1].probabilities.tolist(), strict=True))

    @property
    def mean(self) -> float | None:
        return self.steps[-1].mean

    @property
    def quantiles(self) -> dict[float, Any]:
        return self.steps[-1].quantiles

    @property
    def missing(self) -> float:
        return self.steps[-1].missing

    def to_frame(self) -> pandas.DataFrame:
        require("frames", "a data frame")
        return frame_of(marginals.as_table(self.steps))

    def plot(self, *, ax: Ax = None) -> Figure:
        """Draw the distribution, on the Matplotlib axes `ax` if they are given."""
        require("plot", "a plot")
        from mdpspec.report.plots.distribution import plot_distribution

        return plot_distribution(self.result, self.expression, self.steps, ax)

    def save(self, path: PathLike) -> None:
        """Writes `.csv` or `.json`."""
        marginals.save(self.result, self.expression, self.steps, path)

    def __repr__(self) -> str:
        return marginals.describe(self.result, self.expression, self.steps)


def of_total(result: StoredResult) -> Distribution:
    return Distribution(result, TOTAL, [total_marginal(result)])


class Observation:
    """An expression that has been checked against a model, which is best done before solving it."""

    def __init__(
        self, model: StoredModel, model_source: ModelSource | None, text: str, step: int | None, long_run: bool
    ) -> None:
        _validate(model, step, long_run)
        self._text, self._step, self._model, self._model_source = text.strip(), step, model, model_source
        self._shown: Shown | None = None  # a variable of a model from arrays has none
        if model.program and model_source:
            program = model.program if self._text in model.program.shown else model_source.observing(self._text)
            self._shown = program.shown.get(self._text) or program.shown[OBSERVED]
            self._model = replace(model, program=program)
            if program.symbols[: len(model.program.symbols)] != model.program.symbols:
                hint = "write it in double quotes"
                raise wrong_call("bad-expression", f"`{text}` declares a symbol that the spec lacks", hint)
            self._derivation, self._named = Derivation(self._model, self._shown), NamedResults()
        elif self._text not in model.states.names:
            message = "a model from arrays has no expressions, only the distribution of a variable"
            raise wrong_call("no-spec", message, suggest(text, model.states.names))

    def distribution(self, result: StoredResult) -> Distribution:
        expect_whole_steps(result, "a distribution")
        program = self._model.program
        symbols = program.symbols if program else self._model.compiled.states.symbols
        with nullcontext() if program is result.model.program else blaming_the_call(self._text):
            steps = [marginal_of(*moment, symbols) for moment in self._moments(result)]
        return Distribution(result, self._text, steps)

    def _moments(self, result: StoredResult) -> Iterator[tuple[int | None, Figures, Floats]]:
        """Each step that is asked for, with the figures then and their chances."""
        model = result.model
        if model.time:
            yield None, *self._in_real_time(result)
        elif model.horizon is None and self._step is None:
            shares = long_run_shares(result, model)
            yield None, self._figures(result, 0, shares > 0), shares
        else:
            steps = range((model.horizon or 0) + 1) if self._step is None else range(self._step, self._step + 1)
            for step, chances in zip(steps, islice(chances_by_step(result), steps[0], None), strict=False):
                yield step, self._figures(result, 0 if model.horizon is None else step, chances > 0), chances

    def _in_real_time(self, result: StoredResult) -> tuple[Figures, Floats]:
        from mdpspec.api import time_shares

        program, model_source, shown = self._model.program, self._model_source, self._shown
        assert program and model_source and shown
        chances = time_shares.chances_of_deciding_states(result, model_source)
        figures = self._figures(result, 0, chances > 0)
        if time_shares.changes_before_waiting(program, shown):
            return time_shares.waiting_shares(result, model_source, program, self._text, shown, figures)
        return figures, chances

    def _figures(self, result: StoredResult, step: int, occupied: Flags) -> Figures:
        if self._shown:
            return self._derivation.figures(
                lambda policy: self._named.under(result.at_step(step), policy), step, np.arange(len(occupied)), occupied
            )
        states = self._model.states
        place = states.names.index(self._text)
        return Figures(states.variables[place].kind, states.column(place), ~occupied, np.zeros(len(occupied)))


def _validate(model: StoredModel, step: int | None, long_run: bool) -> None:
    if step is not None and long_run:
        raise wrong_call("bad-option", "ask for the long run or for one step, not both")
    if step is not None and model.time:
        raise refusals.STEP_IN_TIME.of()
    if long_run and model.real_horizon is not None:
        raise wrong_call("bad-option", f"there is no long run: the horizon is {model.real_horizon:g}")
    if long_run and model.horizon is not None:
        hint = "pick a step, or leave both out for every step"
        raise wrong_call("bad-option", f"there is no long run: the horizon is {model.horizon}", hint)
    if step is not None and not (isinstance(step, Integral) and step >= 0):
        raise wrong_call("bad-option", f"`step` must be a whole number from 0, and is {step}")
    if step is not None and model.horizon is not None and step > model.horizon:
        raise wrong_call("bad-step", f"there is no step {step}: the horizon is {model.horizon}")
