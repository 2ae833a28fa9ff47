"""Writes the code for what a choice is worth: a mean over the outcomes of each stage of its step.

The processor and a GPU share this arithmetic. They differ only in how they come by the nodes of the later stages.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from mdpspec.builder.codegen.llvm_ir import Function, Module, real_literal
from mdpspec.builder.codegen.loops import Loops
from mdpspec.builder.codegen.successor_buffer import Probes
from mdpspec.builder.generated.plan import BackupPlan, Cache, FamilyPlan
from mdpspec.builder.symbolic.reward_structures import named_totals
from mdpspec.builder.symbolic.step import Step
from mdpspec.builder.symbolic.term import Term
from mdpspec.builder.symbolic.transition_function import TransitionFunction

NAN = real_literal(math.nan)


class Source(NamedTuple):
    """All that sweeps are written from."""

    dynamics: TransitionFunction
    step: Term
    plan: BackupPlan
    is_masked: bool
    most_outcomes: int
    reads_step: bool
    probes: Probes | None = None  # only for a survey
    look_ups: Mapping[Term, Term] = {}  # which replace calls of the C library, only on a GPU


class Objective(NamedTuple):
    """What is summed: a named term or the objective's reward, times a sign."""

    name: str | None
    sign: float
    discount: float


class Means(ABC):
    def __init__(self, module: Module, source: Source, objective: Objective) -> None:
        self.source = source
        self.objective = objective
        self._module = module
        self._terms = source.dynamics.terms

    def open(self, name: str, *parameters: str) -> Loops:
        """Begin a function. A subclass puts its context before the parameters, with `values` and `step` in it."""
        code = self._module.function(name, *parameters)
        code.bind(self.source.step, "%step")
        code.define(self.source.look_ups)
        return Loops(code, self._terms, self.source.most_outcomes)

    def amount(self, plan: FamilyPlan, number: int) -> Term:
        (amount,) = named_totals(self._terms, [self.objective.name], plan.stages[number].step.results.payments)
        return self._terms.times(self._terms.constant(self.objective.sign), amount)

    def q_value(self, loops: Loops, plan: FamilyPlan) -> str:
        """Write the code for the Q-value of the state and arguments that are currently bound."""
        code = loops.code
        reward, value = self._scalar_mean(loops, plan, 0)
        discounted = code.compute(f"fmul double {value}, {real_literal(self.objective.discount)}")
        return code.compute(f"fadd double {reward}, {discounted}")

    @abstractmethod
    def _node(self, code: Function, cache: Cache, live: tuple[Term, ...]) -> tuple[str, str]:
        """Return a pointer to the expected values of the node with these inputs, and its expected reward."""

    def _successor(self, code: Function, plan: FamilyPlan, number: int) -> tuple[str, str | None]:
        """A pointer to the values that an outcome of a stage leads to, and what is still to be paid on the way."""
        targets = plan.stages[number].step.results.targets
        if number == len(plan.caches):
            return code.word("%values", code.value(targets[0])), None
        return self._node(code, plan.caches[number], targets)

    def _onward(self, loops: Loops, plan: FamilyPlan, number: int) -> tuple[str, str | None]:
        """Return the value that an outcome leads to in the lane of the choice, and what is still to be paid."""
        code = loops.code
        values, later = self._successor(code, plan, number)
        return code.load("double", code.after(values, code.value(plan.lane))), later

    def _scalar_mean(self, loops: Loops, plan: FamilyPlan, number: int) -> tuple[str, str]:
        """The expected reward from a stage on, and the expected value of the state that it reaches."""
        code, step, amount = loops.code, plan.stages[number].step, self.amount(plan, number)
        paid, value = code.variable("double", "-0.0"), code.variable("double", "-0.0")  # adding to that costs nothing
        with self._outcomes(loops, step, amount) as probability:
            self._add(code, paid, probability, amount)
            with code.where(code.flag(self._terms.negate(step.results.ended or self._terms.false))):
                reached, later = self._onward(loops, plan, number)
                self._add(code, paid, probability, later)
                self._add(code, value, probability, reached)
        return code.load("double", paid), code.load("double", value)

    def _mean_of_lanes(self, loops: Loops, plan: FamilyPlan, number: int, add: Callable[[str, str], None]) -> str:
        """Return the expected reward. `add` is given a weight, and the address of values to add to the lanes' sums.

        Outcomes in a row that lead to one place are added up first.
        """
        code, step, amount = loops.code, plan.stages[number].step, self.amount(plan, number)
        key = step.results.targets[0] if number == len(plan.caches) else plan.caches[number].key
        paid = code.variable("double", "0.0")
        # The run of outcomes in hand: where they lead, the values and reward there, and their probability so far.
        last_key = code.variable("i64", "-1")
        last_values = code.variable("i64", "0")
        later = code.variable("double", "0.0")
        weight = code.variable("double", "0.0")

        def flush() -> None:
            with code.where(code.compute(f"icmp sge i64 {code.load('i64', last_key)}, 0")):
                total = code.load("double", weight)
                self._add(code, paid, total, code.load("double", later))
                add(total, code.load("i64", last_values))

        with self._outcomes(loops, step, amount) as probability:
            self._add(code, paid, probability, amount)
            with code.where(code.flag(self._terms.negate(step.results.ended or self._terms.false))):
                with code.where(code.compute(f"icmp ne i64 {code.value(key)}, {code.load('i64', last_key)}")):
                    flush()  # first, since the next node may take the line of the last
                    values, still_paid = self._successor(code, plan, number)
                    code.store("i64", code.value(key), last_key)
                    code.store("i64", code.address(values), last_values)
                    code.store("double", still_paid or "0.0", later)
                    code.store("double", "0.0", weight)
                code.update(weight, "fadd double", probability)
        flush()
        return code.load("double", paid)

    @contextmanager
    def _outcomes(self, loops: Loops, step: Step, amount: Term) -> Iterator[str]:
        with loops.outcomes(step.without_probes(), [amount]) as probability:
            if self.source.probes:
                self.source.probes.raise_flags(loops.code, step.results.probes)
            yield probability

    def _add(self, code: Function, total: str, probability: str, amount: Term | str | None) -> None:
        if amount is not None and amount is not self._terms.zero:
            value = amount if isinstance(amount, str) else code.value(amount)
            code.update(total, "fadd double", code.compute(f"fmul double {probability}, {value}"))
