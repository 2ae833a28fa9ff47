"""Lets real time pass in the steps of an environment."""

from __future__ import annotations

import math

import numpy as np

from mdpspec.interop.gymnasium.misses import has_until
from mdpspec.ir.interpreter.interpreter import Interpreter, Outcome, State, Stop
from mdpspec.ir.program import Program
from mdpspec.ir.time import FOR_EVER, elapse, final_term
from mdpspec.limits import Limits


class Clock:
    def __init__(self, program: Program, limits: Limits) -> None:
        assert program.time and program.time.paths
        self._program = program
        self._interpreter = Interpreter(program, limits)
        self._hidden_terms = program.time.paths.terms
        self._horizon = math.inf if program.time.horizon is None else program.time.horizon
        self._left = self._horizon

    @property
    def may_wait_for_ever(self) -> bool:
        return FOR_EVER in self._hidden_terms

    def reset(self) -> None:
        self._left = self._horizon

    def advance(self, state: State, outcome: Outcome, rng: np.random.Generator) -> tuple[Outcome, float, Stop | None]:
        """Draw the duration of a sampled step.

        Return the outcome with what it pays over that duration, the duration, and a `Stop` if the horizon or an endless
        wait keeps the step from finishing.
        """
        # For a wait that misses the goal, `miss_cost` is paid instead.
        is_miss = has_until(self._program) and outcome.terms.get(FOR_EVER, 0.0) > 0
        elapsed = elapse(self._program, outcome.reward, outcome.terms, rng, 0.0 if is_miss else self._left)
        terms = {name: float(elapsed.terms[name]) for name in self._program.measures}
        paid = outcome._replace(reward=float(elapsed.reward), terms=terms)
        duration = float(elapsed.duration)
        if duration > self._left:
            return paid, self._left, self._final(state, outcome)
        if duration == math.inf:
            return paid, duration, Stop("terminal", 0.0, {})
        self._left -= duration
        return paid, duration, None

    def _final(self, state: State, outcome: Outcome) -> Stop:
        """Return what `final` pays when the horizon comes during a wait.

        It is paid in the waiting state. Where that may differ from `state`, the step's hidden terms hold the amounts.
        """
        names = (None, *self._program.measures)
        if not any(final_term(name) in self._hidden_terms for name in names):
            return self._interpreter.final(state)
        reward, *amounts = (outcome.terms.get(final_term(name), 0.0) for name in names)
        return Stop("final", reward, dict(zip(self._program.measures, amounts, strict=True)))
