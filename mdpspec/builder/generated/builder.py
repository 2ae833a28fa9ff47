"""Builds a generated model from a program: plans the backup, and finds which states of the box it applies to."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdpspec.builder.builder import StoredBuilder, criterion_of
from mdpspec.builder.codegen.batch_evaluation import term_columns
from mdpspec.builder.diagnose.lints import lints
from mdpspec.builder.diagnose.replay import Witness
from mdpspec.builder.explore.action_table import action_table
from mdpspec.builder.explore.terminal_values import terminal_values
from mdpspec.builder.generated.bellman import GeneratedBellman
from mdpspec.builder.generated.plan import MOST_NODES, BackupPlan, plan_backup
from mdpspec.builder.generated.survey import Survey, Visit
from mdpspec.builder.generated.sweeps import Source
from mdpspec.builder.symbolic.reward_structures import named_totals
from mdpspec.builder.symbolic.stopping import stopping
from mdpspec.builder.symbolic.term import Term
from mdpspec.builder.symbolic.transition_function import TransitionFunction
from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.ir.program import Program
from mdpspec.runtime.arrays import slices
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.support import progress
from mdpspec.support.caching import cached_property
from mdpspec.tensors.compiled import CompiledGenerated
from mdpspec.tensors.generated import Generated
from mdpspec.tensors.graph import Flags, Floats, Offsets
from mdpspec.tensors.packing import SMALL_BOX, Keys
from mdpspec.tensors.tables import StateTable

_MOST_ACTIONS = 2**22  # combinations of arguments, each of which has a label
_BYTES_OF_A_STATE = 21  # two values, an action and a flag


def can_be_generated(program: Program) -> bool:
    """Tell whether backups alone can prove the values of the program's objective."""
    objective = program.objective
    has_bounds = objective.average or objective.discount < 1 or objective.horizon is not None
    is_plain = not (objective.conditions or objective.attitude or program.is_game or program.hidden)
    return has_bounds and program.time is None and is_plain


class GeneratedBuilder:
    """Builds a generated model. It uses the stored builder to search from the start and report errors found there."""

    def __init__(self, stored: StoredBuilder) -> None:
        self._stored = stored
        self._program = program = stored.program
        self._limits = stored.limits
        self._horizon = program.objective.horizon
        self.size = math.prod(variable.size for variable in program.variables)
        self._dynamics = stored.dynamics
        if program.time_expanded:
            self._dynamics = TransitionFunction(replace(program, time_expanded=False), stored.limits)
        self._step = self._dynamics.terms.leaf("step", (0, self._horizon or 0))
        if program.time_expanded:
            self._dynamics.lowering.bind(program.step, self._step)

    @property
    def suits_objective(self) -> bool:
        return can_be_generated(self._program)

    @cached_property
    def refusal(self) -> str | None:
        """The reason why the generated engine cannot solve this program, or None if it can."""
        if self._program.time:
            return "it has events or durations"
        if self._program.objective.conditions:
            return "its objective has `subject to`"
        if attitude := self._program.objective.attitude:
            return f"its objective has `{attitude}`"
        if self._program.is_game:
            return "it has an opponent or intervals"
        if self._program.hidden:
            return "it has a hidden state"
        if not self.suits_objective:
            return "its objective has no discount or horizon, and is not an average"
        if self.size > SMALL_BOX:
            return f"its variables have more than {SMALL_BOX:,} combinations of values"
        if not (actions := self._dynamics.labels.box) or actions > _MOST_ACTIONS:
            return f"its actions' arguments can take more than {_MOST_ACTIONS:,} combinations of values"
        if any(cache.nodes > MOST_NODES for family in self.plan.families for cache in family.caches):
            return "its draws can have too many outcomes"
        return None

    @property
    def fits_memory(self) -> bool:
        return MemoryBudget(self._limits).allows(self.size * _BYTES_OF_A_STATE)

    @cached_property
    def plan(self) -> BackupPlan:
        with progress.timed("planning a generated backup"):
            return plan_backup(self._dynamics, self._step, self._stored.tuning)

    def build(self) -> CompiledGenerated:
        program, dynamics, plan = self._program, self._dynamics, self.plan
        if self.size > self._limits.states:
            raise self._limits.refusal("states", f"the variables have {self.size:,} combinations of values")
        MemoryBudget(self._limits).require_more(self.size * _BYTES_OF_A_STATE, f"solving {self.size:,} states")
        stages = max(len(family.stages) for family in plan.families)
        progress.logger.info("the backup is generated, with %d lanes and up to %d stages", plan.lanes, stages)
        start = self._start()
        mask = self._mask
        varies_by_step = start is not None and self._horizon is not None
        survey = Survey(self._source._replace(is_masked=varies_by_step or mask is not None), self._visits)
        warnings = tuple(lints(program, survey.observed()))
        self._stored.release()
        amounts = self._amounts()
        rest = stopping(dynamics)
        generated = Generated(
            plan.box,
            self._bellman,
            criterion_of(program.objective, time_expanded=False),
            mask,
            start,
            rest.stopped is not dynamics.terms.false or any(family.step.can_end for family in dynamics.families),
            self._row_lengths(),
            plan.is_mostly_in_lanes,
            self._fault,
            self._unexplored,
            program.time_expanded,
            all(amount.low >= 0 for amount in amounts) or all(amount.high <= 0 for amount in amounts),
            dynamics.labels.offsets[-1] == 1,
        )
        labels = np.arange(dynamics.labels.offsets[-1], dtype=np.uint64)[:, None]
        actions = action_table(dynamics, labels, np.zeros(0, np.int32))
        return CompiledGenerated(
            generated,
            program.variables,
            program.symbols,
            actions,
            survey.available_actions,
            self._keys_at,
            warnings,
        )

    @cached_property
    def _source(self) -> Source:
        return Source(self._dynamics, self._step, self.plan, self._mask is not None, self._limits.outcomes)

    @cached_property
    def _bellman(self) -> GeneratedBellman:
        criterion = criterion_of(self._program.objective, time_expanded=False)
        return GeneratedBellman(self._source, criterion, self._mask, self._stored.tuning, self._limits)

    def _row_lengths(self) -> tuple[int, ...]:
        lengths = [0] * max(len(family.stages) for family in self.plan.families)
        for family in self.plan.families:
            for number, stage in enumerate(family.stages):
                outcomes = min(math.prod(draw.most for draw in stage.step.draws), self._limits.outcomes)
                lengths[number] = max(lengths[number], outcomes)
        return tuple(lengths)

    def _amounts(self) -> list[Term]:
        """List the pieces that are added up to give a value."""
        terms = self._dynamics.terms
        payments = (each for family in self.plan.families for stage in family.stages for each in stage.step.payments())
        amounts = [amount for payment in payments for amount in named_totals(terms, [None], [payment])]
        return [*amounts, stopping(self._dynamics).final.values[None]]

    def _visits(self) -> Iterator[Visit]:
        """Yield the states that the stored engine would build, step by step."""
        program, horizon = self._program, self._horizon
        if horizon is None:
            yield 0, self._mask
        elif program.start is None:
            # Late steps come first, since a reward that reads `step` is often 0 at the beginning.
            yield from (
                (step, self._mask) for step in (range(horizon, -1, -1) if program.time_expanded else (0, horizon))
            )
        elif program.time_expanded:
            for step in range(horizon + 1):
                yield step, self._flags(self._without_step(self._stored.reached_at(step)))
        else:
            acting = np.ones(self.size, np.bool_) if self._mask is None else self._mask.copy()
            acting[self._unexplored] = False
            yield from [(0, acting), (horizon, np.ones(self.size, np.bool_) if self._mask is None else self._mask)]

    def _flags(self, keys: Keys) -> Flags:
        flags = np.zeros(self.plan.box.size, np.bool_)
        for part in slices(len(keys)):
            flags[self.plan.box.indices_of(keys[part, 0])] = True
        return flags

    def _start(self) -> tuple[Offsets, Floats] | None:
        if self._program.start is None:
            return None
        keys, probabilities = self._stored.start()
        return self.plan.box.indices_of(self._without_step(keys)[:, 0]), probabilities

    @cached_property
    def _mask(self) -> Flags | None:
        """Flags for the states of the model, or None if it has the whole box.

        If the dynamics read `step`, the reachable states differ from step to step, so only obstacles are left out.
        """
        if self._program.start is not None and not self._program.time_expanded:
            _ = self._unexplored  # find these first, before the search goes past their depth
            keys = self._stored.reachable()
            return None if len(keys) == self.size else self._flags(keys)
        return self._free_of_obstacles() if self._program.obstacles else None

    @cached_property
    def _unexplored(self) -> Offsets:
        if self._program.start is None or self._program.time_expanded or not self._horizon:
            return np.zeros(0, np.int64)
        self._stored.release()
        explored = len(self._stored.reachable(self._horizon - 1))
        last = self._stored.reachable()[explored:]
        return self.plan.box.indices_of(last[~terminal_values(self._dynamics, last).stopped, 0])

    def _free_of_obstacles(self) -> Flags:
        box, obstacle = self.plan.box, self._dynamics.is_obstacle()
        columns = term_columns(self._dynamics, [], [obstacle.value, obstacle.fault])
        mask = np.empty(box.size, np.bool_)
        for part in slices(box.size):
            states = self._states(np.arange(part.start, part.stop))
            blocked, faulted = columns(states.keys)
            if faulted.any() and self._program.start is None:
                Witness(self._program, self._limits, states, int(faulted.argmax())).replay_obstacles()
            mask[part] = ~(blocked | faulted)
        if not mask.any():
            raise SpecError(Diagnostic("no-states", self._program.obstacles[0].span, "every state is an obstacle"))
        return mask

    def _states(self, indices: Offsets) -> StateTable:
        keys = self.plan.box.keys_of(indices).view(np.uint64)[:, None]
        return StateTable(self._program.variables, self._program.symbols, keys)

    def _without_step(self, keys: Keys) -> Keys:
        if not self._program.time_expanded:
            return keys
        packing = self._stored.dynamics.keys.packing
        digits = [packing.unpack(keys, place) for place in range(1, len(packing.digits))]
        return self._dynamics.keys.packing.pack(digits, len(keys))

    def _keys_at(self, step: int) -> Keys | None:
        if self._program.start is not None and self._program.time_expanded:
            return np.sort(self._without_step(self._stored.reached_at(step)), axis=0)
        in_order = None if self._mask is None else self.plan.box.by_key(self._mask)
        return None if in_order is None else np.flatnonzero(in_order).view(np.uint64)[:, None]

    def _fault(self, index: int, step: int) -> SpecError:
        """Build the error behind a NaN.

        The NaN may have spread from another state, so a vector of zeros is backed up to find where it arises.
        """
        program, size = self._program, self.plan.box.size
        if program.start is not None and self._horizon is not None:
            try:
                StoredBuilder(program, self._limits, self._stored.tuning).build()
            except SpecError as error:
                return error
        zeros, out = np.zeros(size), np.empty(size)
        for earlier in range(self._horizon or 0) if program.time_expanded else [0] * (self._horizon != 0):
            self._bellman.backup(zeros, out, step=earlier)
            if (faulted := np.isnan(out)).any():
                return self._witness(int(faulted.argmax()), earlier).fault_in_step()
        if (faulted := np.isnan(self._bellman.final_values())).any():
            return self._witness(int(faulted.argmax()), self._horizon or 0).fault_at_rest()
        return self._witness(index, step).fault_in_step()

    def _witness(self, index: int, step: int) -> Witness:
        states = self._states(np.array([index]))
        if self._program.time_expanded:
            keys = self._stored.dynamics.keys
            digits = [states.packing.unpack(states.keys, place) for place in range(len(states.variables))]
            states = StateTable(
                tuple(keys.variables), states.symbols, keys.packing.pack([np.array([step]), *digits], 1)
            )
        return Witness(self._program, self._limits, states, 0)
