"""A model whose states hold the total so far. What an episode lacks of a threshold is then an ordinary cost."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mdpspec.ir.counts import Count
from mdpspec.ir.totals import BEYOND, gain_sign, with_count
from mdpspec.results.risk.survey import Survey
from mdpspec.results.stored_model import StoredModel
from mdpspec.tensors.answer import Answer, Bounded
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.graph import Flags, Floats, Offsets, Tensors
from mdpspec.tensors.policy import ByStep, Policy, Stationary
from mdpspec.tensors.successors import spans


@dataclass(frozen=True, eq=False)
class Counted:
    """A *gain* is a total times `sign`, so that the worst outcomes are always the least gains."""

    compiled: Compiled
    count: Count
    sign: float
    place: int  # of the variable that counts, in the table of states
    so_far: Floats  # (states,)

    @staticmethod
    def of(model: StoredModel) -> Counted:
        """Use the `so_far` of a model with `cvar`."""
        assert model.program and model.program.tally
        tally, sign = model.program.tally, gain_sign(model.program.objective)
        return Counted(model.compiled, tally.count, sign, tally.variable + model.compiled.time_expanded, model.so_far)

    @staticmethod
    def built(survey: Survey, count: Count, firsts: Offsets | None = None) -> Counted:
        """Build a model whose count begins at 0, or at each of the `firsts`. It keeps the total after `end` too."""
        from mdpspec.builder import build  # which is slow to import

        program = survey.program
        compiled = build(with_count(program, count, np.zeros(1, np.int64) if firsts is None else firsts), survey.limits)
        place = len(program.variables) + compiled.time_expanded
        so_far = count.amounts(compiled.states.column(place))
        return Counted(compiled, count, gain_sign(program.objective), place, so_far)

    @property
    def has_ended(self) -> Flags:
        """Flag the states that stand for `end`."""
        table = self.compiled.states
        return table.column(self.place + 1) > 0 if table.variables[self.place + 1 :] else np.zeros(len(table), np.bool_)

    @property
    def totals(self) -> Floats:
        """The total of an episode that stops in each state."""
        tensors = self.compiled.tensors
        return self.so_far + (tensors.terminal_value if tensors.final_value is None else tensors.final_value)

    def shortfall(self, threshold: float) -> Tensors:
        """Return the model that minimises the expected amount by which the gain falls short of a threshold."""
        beyond = self.compiled.measures.get(BEYOND)
        tensors = self.paying(lambda gains: np.maximum(threshold - gains, 0.0))
        return tensors if beyond is None else replace(tensors, reward=beyond.reward)

    def paying(self, cost_of: Callable[[Floats], Floats]) -> Tensors:
        """Return the model that minimises a cost which depends only on the gain with which an episode stops."""
        tensors, cost = self.compiled.tensors, cost_of(self.sign * self.totals).astype(np.float64)
        stops = tensors.is_terminal if tensors.unexplored is None else tensors.is_terminal & ~tensors.unexplored
        return replace(
            tensors,
            criterion=replace(tensors.criterion, maximize=False, missed=np.inf),
            reward=np.zeros(tensors.choices),
            terminal_value=np.where(stops, cost, 0.0),
            final_value=None if tensors.final_value is None else cost,
        )

    def at_start(self, figures: Answer | Bounded) -> tuple[float, float]:
        """Return the mean of some values over the start, and its error."""
        assert self.compiled.start
        starts, chances = self.compiled.start
        return float(chances @ figures.values[starts]), float(chances @ figures.errors[starts])

    def following(self, model: StoredModel, policy: Policy) -> Policy:
        """Carry a policy over from a model of the same spec. That one counts the total less far, or not at all."""
        if model.compiled is self.compiled:
            return policy
        tensors, theirs = self.compiled.tensors, model.compiled.states
        acting = np.flatnonzero(~tensors.is_terminal)
        columns = [self.compiled.states.column(place, acting) for place in range(self.place)]
        for variable in theirs.variables[self.place :]:
            so_far = np.clip(self.so_far[acting], variable.domain[0], variable.domain[-1])
            columns.append(so_far if variable.kind == "real" else np.rint(so_far).astype(np.int64))
        origins = np.broadcast_to(theirs.find(columns), len(acting))
        choices = spans(model.compiled.tensors.graph.first[origins], np.diff(tensors.graph.first)[acting])
        if not policy.reads_step:
            return Stationary(policy.at()[choices])
        return ByStep(lambda step: policy.at(step)[choices], tensors.criterion.horizon or 0)
