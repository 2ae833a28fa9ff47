"""Writes the loops over the states, and what each kind of sweep does with a state's choices.

Each module has a function `sweep`. It takes the context, then the parameters below, and works from `begin` to `end`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Literal, NamedTuple, assert_never

from mdpspec.builder.codegen.llvm_ir import Module, real_literal
from mdpspec.builder.codegen.loops import FAULT
from mdpspec.builder.codegen.successor_buffer import Probes
from mdpspec.builder.generated.means import CONTEXT, NAN, Means, Objective
from mdpspec.builder.generated.plan import BackupPlan, FamilyPlan
from mdpspec.builder.symbolic.state_encoding import key_words
from mdpspec.builder.symbolic.stopping import stopping
from mdpspec.builder.symbolic.term import Term, reads_of
from mdpspec.builder.symbolic.transition_function import TransitionFunction
from mdpspec.tensors.generated import Box
from mdpspec.tensors.packing import Digit

# The kinds of sweep:
# - "values" writes the best Q-value of each state in some blocks. "greedy" also writes the best action.
# - "first" reads a threshold from `out`. It writes the first action that reaches it, and the others' best Q-value.
# - "follow" writes the Q-value of the action in `policy`. "offered" writes NaN where that action is not available.
# - "final" writes the states' values at the horizon.
# - "list" writes every action and Q-value of some states. `begin` is the address of their indices, and `end` is their
# count. Each index is overwritten with the number of choices written so far.
# - "survey" sets the source's probes, and sets a flag in `policy` for each action that is available somewhere.
Kind = Literal["values", "greedy", "first", "follow", "offered", "final", "list", "survey"]
PARAMETERS = ("out", "policy", "mask", "begin", "end")
_WORST = real_literal(-math.inf)


class Source(NamedTuple):
    """The inputs from which sweeps are generated."""

    dynamics: TransitionFunction
    step: Term
    plan: BackupPlan
    is_masked: bool
    most_outcomes: int
    probes: Probes | None = None  # only for a survey


def write_sweep(module: Module, source: Source, kind: Kind, objective: Objective) -> int:
    """Write a sweep into the module, and return the number of words of workspace that each thread needs."""
    writer = _SweepWriter(module, source, objective, has_steps=kind not in ("offered", "final"))
    match kind:
        case "values" | "greedy":
            writer.sweep(lambda index: writer.best(index if kind == "greedy" else None), marks_idle=kind == "greedy")
        case "first":
            writer.sweep(writer.first_reaching, marks_idle=True)
        case "survey":
            writer.survey()
        case "follow":
            writer.sweep(writer.followed, marks_idle=False)
        case "offered":
            writer.sweep(writer.offered, marks_idle=False)
        case "final":
            writer.sweep(None, marks_idle=False)
        case "list":
            writer.listing()
        case _:
            assert_never(kind)
    if kind == "values":
        _write_repeated_sweep(module, source.plan.box)
    return writer.means.workspace_words


def _write_repeated_sweep(module: Module, box: Box) -> None:
    """Write `repeated_sweep`, which sweeps `count` times. In memory, each backup follows the vector that it reads."""
    code = module.function("repeated_sweep", *CONTEXT, "mask", "count")
    with code.loop("%count") as turn:
        later = code.compute(f"add i64 %values, {code.compute(f'mul i64 {turn}, {8 * box.size}')}")
        step, epoch = code.compute(f"sub i64 %step, {turn}"), code.compute(f"add i64 %epoch, {turn}")
        out = code.compute(f"add i64 {later}, {8 * box.size}")
        arguments = later, step, epoch, "%workspace", out, "0", "%mask", "0", str(box.size // box.block)
        code.call("i64", "sweep", *(("i64", argument) for argument in arguments))
    code.finish(0)


class _SweepWriter:
    def __init__(self, module: Module, source: Source, objective: Objective, has_steps: bool) -> None:
        self._source = source
        self._objective = objective
        self._keys = source.dynamics.keys
        self._terms = source.dynamics.terms
        self._stopping = stopping(source.dynamics)
        self._families = source.plan.families if has_steps else ()
        self.means = Means(
            module, self._families, self._terms, source.step, objective, source.most_outcomes, source.probes
        )
        self._loops = self.means.open("sweep", *PARAMETERS)
        self._code = self._loops.code
        self._bound = source.step.reads  # the leaves that have been bound to values so far

    def sweep(self, acting: Callable[[str], str] | None, marks_idle: bool) -> None:
        """Emit the loop over the states. `acting` emits the value of a non-terminal state, given its index."""
        code, terms = self._code, self._terms
        worth = self._stopping.terminal if acting else self._stopping.final
        value_at_rest = terms.times(terms.constant(self._objective.sign), worth.values[self._objective.name])
        with self._states() as index:
            result = code.variable("double", "0.0")
            if marks_idle:
                code.store("i32", -1, self._action_at(index))
            with code.where(self._is_in_mask(index)):
                code.store("double", NAN, result)
                with code.skipped_on_exit():
                    code.exit_if(code.flag(worth.fault), FAULT)
                    is_at_rest = self._stopping.stopped if acting else terms.true
                    if is_at_rest is not terms.false:
                        with code.where(code.flag(is_at_rest)):
                            code.store("double", self._if_finite(code.value(value_at_rest)), result)
                    if acting:
                        with code.where(code.flag(terms.negate(is_at_rest))):
                            code.store("double", acting(index), result)
            code.store("double", code.load("double", result), code.word("%out", index))
        code.finish(0)

    def best(self, index: str | None) -> str:
        """Write the code for the best Q-value. With an index, its action is stored there."""
        code = self._code
        best, chosen = code.variable("double", _WORST), code.variable("i64", "-1")
        total = code.variable("double", "0.0")  # a sum propagates a NaN, which `max` may drop
        for action, q in self._choices():
            code.update(total, "fadd double", q)
            if index:
                with code.where(code.compute(f"fcmp ogt double {q}, {code.load('double', best)}")):
                    code.store("i64", code.value(action), chosen)
            code.store("double", code.extreme("max", True, code.load("double", best), q), best)
        if index:
            self._store_action(chosen, index)
        return self._if_finite(code.load("double", best), code.load("double", total))

    def first_reaching(self, index: str) -> str:
        code = self._code
        least = code.variable("double", code.load("double", code.word("%out", index)))
        rival, chosen = code.variable("double", _WORST), code.variable("i64", "-1")
        for action, q in self._choices():
            is_first = code.compute(f"fcmp oge double {q}, {code.load('double', least)}")
            other = code.choose(is_first, "double", _WORST, q)
            code.store("double", code.extreme("max", True, code.load("double", rival), other), rival)
            with code.where(is_first):
                code.store("double", NAN, least)  # so that no later action reaches the threshold
                code.store("i64", code.value(action), chosen)
        self._store_action(chosen, index)
        return code.load("double", rival)

    def survey(self) -> None:
        code, terms, probes = self._code, self._terms, self._source.probes
        assert probes
        horizon = self._source.dynamics.program.objective.horizon
        is_over = terms.false if horizon is None else terms.equal(self._source.step, terms.constant(horizon))
        with self._states() as index, code.where(self._is_in_mask(index)), code.skipped_on_exit():
            probes.raise_flags(code, [(("reached", place), met) for place, met in enumerate(self._stopping.matches)])
            with code.where(code.flag(terms.negate(terms.any([self._stopping.stopped, is_over])))):
                for action, _ in self._choices():
                    flag = self._action_at(code.value(action))
                    with code.where(code.compute(f"icmp eq i32 {code.load('i32', flag)}, 0"), rarely=True):
                        code.store("i32", 1, flag)
        code.finish(0)

    def followed(self, index: str) -> str:
        code, terms, labels = self._code, self._terms, self._source.dynamics.labels
        (action,) = key_words(terms, 1)
        code.bind(action, self._action(index))
        result = code.variable("double", NAN)
        for number, plan in enumerate(self._families):
            with code.where(code.flag(terms.within(action, labels.offsets[number], labels.offsets[number + 1] - 1))):
                for cell, value in zip(plan.family.cells, labels.cells(terms, number), strict=True):
                    code.bind(cell.leaf, code.value(value))
                code.store("double", self._if_finite(self.means.q_value(self._loops, plan)), result)
        return code.load("double", result)

    def offered(self, index: str) -> str:
        code, wanted = self._code, self._action(index)
        result = code.variable("double", NAN)
        for number, plan in enumerate(self._source.plan.families):
            with self._loops.actions(plan.family):
                is_wanted = code.compute(f"icmp eq i64 {code.value(self._label(number, plan))}, {wanted}")
                with code.where(is_wanted):
                    code.store("double", "0.0", result)
        return code.load("double", result)

    def listing(self) -> None:
        code, box = self._code, self._source.plan.box
        count = code.variable("i64", "0")
        with code.loop("%end") as turn:
            index = code.load("i64", job := code.word("%begin", turn))
            self._decode(box.order, index)
            acts = code.flag(self._terms.negate(self._stopping.stopped))
            with code.where(self._is_in_mask(index)), code.where(acts), code.skipped_on_exit():
                listed = code.variable("i64", code.load("i64", count))  # a fault leaves `count` unchanged
                for action, q in self._choices():
                    place = code.load("i64", listed)
                    code.store("double", q, code.word("%out", place))
                    code.store("i32", code.compute(f"trunc i64 {code.value(action)} to i32"), self._action_at(place))
                    code.update(listed, "add i64", "1")
                code.store("i64", code.load("i64", listed), count)
            code.store("i64", code.load("i64", count), job)
        code.finish(0)

    def _choices(self) -> Iterator[tuple[Term, str]]:
        """Yield each family's action and Q-value. Code that the caller emits meanwhile goes inside the action loops."""
        for number, plan in enumerate(self._families):
            with self._loops.actions(plan.family, self._needed_by(plan)):
                yield self._label(number, plan), self.means.q_value(self._loops, plan)

    def _needed_by(self, plan: FamilyPlan) -> list[Term]:
        step = plan.stages[0].step
        drawn = [term for draw in step.draws for term in (draw.count, draw.probability)]
        leads_to = plan.caches[0].key if plan.caches else step.results.targets[0]
        return [self.means.amount(plan, 0), plan.lane, leads_to, *drawn, *step.results.faults]

    @contextmanager
    def _states(self) -> Iterator[str]:
        """Emit the loops over the states of the blocks, and yield the current state's index."""
        code, plan = self._code, self._source.plan
        needed = [term for family in self._families for term in self._needed_by(family)]
        with ExitStack() as loops:
            code.hoist(needed, ~self._bound)
            turn = loops.enter_context(code.loop(code.compute("sub i64 %end, %begin")))
            block = code.compute(f"add i64 %begin, {turn}")
            self._decode(plan.outer, block)
            index = code.compute(f"mul i64 {block}, {plan.box.block}")
            for variable in plan.inner:
                code.hoist(needed, ~self._bound)
                digit = loops.enter_context(code.loop(str(plan.box.sizes[variable])))
                self._bind(variable, digit)
                offset = code.compute(f"mul i64 {digit}, {plan.box.stride(variable)}")
                index = code.compute(f"add i64 {index}, {offset}")
            yield index

    def _decode(self, variables: Sequence[int], number: str) -> None:
        stride = 1
        for variable in reversed(variables):
            size = self._source.plan.box.sizes[variable]
            self._bind(variable, self._code.digit(number, Digit(0, stride, size)))
            stride *= size

    def _bind(self, variable: int, digit: str) -> None:
        leaf = self._terms.leaf(("digit", variable), (0, self._source.plan.box.sizes[variable] - 1))
        self._code.bind(leaf, digit)
        self._code.bind(self._keys.leaves[variable], self._code.value(self._keys.code(variable, leaf)))
        self._bound |= reads_of([self._keys.leaves[variable]])

    def _is_in_mask(self, index: str) -> str:
        if not self._source.is_masked:
            return "true"
        code = self._code
        return code.compute(f"icmp ne i8 {code.load('i8', code.element('i8', '%mask', index))}, 0")

    def _label(self, number: int, plan: FamilyPlan) -> Term:
        return self._source.dynamics.labels.key(self._terms, number, [cell.leaf for cell in plan.family.cells])[0]

    def _action(self, index: str) -> str:
        return self._code.compute(f"sext i32 {self._code.load('i32', self._action_at(index))} to i64")

    def _store_action(self, chosen: str, index: str) -> None:
        code = self._code
        code.store("i32", code.compute(f"trunc i64 {code.load('i64', chosen)} to i32"), self._action_at(index))

    def _action_at(self, index: str) -> str:
        return self._code.element("i32", "%policy", index)

    def _if_finite(self, value: str, other: str = "0.0") -> str:
        """Return `value` if both it and `other` are finite, and otherwise NaN."""
        code = self._code
        both = code.compute(f"fadd double {value}, {other}")
        return code.compute(f"fadd double {value}, {code.compute(f'fsub double {both}, {both}')}")
