"""Writes the code for a choice's Q-value: a mean over the outcomes of each stage, with the later stages cached."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from mdpspec.builder.codegen.llvm_ir import ANSWERS_WORDS, Function, Module, real_literal
from mdpspec.builder.codegen.loops import Loops
from mdpspec.builder.codegen.successor_buffer import Probes
from mdpspec.builder.generated.plan import VECTOR, Cache, FamilyPlan
from mdpspec.builder.symbolic.reward_structures import named_totals
from mdpspec.builder.symbolic.step import Step
from mdpspec.builder.symbolic.term import Term
from mdpspec.builder.symbolic.terms import Terms

NAN = real_literal(math.nan)

# The first parameters of every function: the values to back up, the step's number, a number that is new in each backup,
# and the thread's workspace. The workspace holds the stages' caches, and then the answers to host calls.
CONTEXT = ("values", "step", "epoch", "workspace")

_UNROLLED = 4  # vectors in one iteration of a loop over lanes


class Objective(NamedTuple):
    """What is summed: a named term or the objective's reward, times a sign."""

    name: str | None
    sign: float
    discount: float


class Means:
    def __init__(
        self,
        module: Module,
        families: Sequence[FamilyPlan],
        terms: Terms,
        step: Term,
        objective: Objective,
        most_outcomes: int,
        probes: Probes | None,
    ) -> None:
        self._probes = probes
        self._module = module
        self._terms = terms
        self._step = step
        self._objective = objective
        self._most_outcomes = most_outcomes
        self._functions: dict[Cache, str] = {}  # the name of the function that fills a line of each cache
        self._offsets: dict[Cache, int] = {}
        self._cache_words = 0
        for cache in (cache for family in families for cache in family.caches):
            self._offsets[cache] = self._cache_words
            self._cache_words += -(-cache.lines * cache.line_words // VECTOR) * VECTOR
        if (lanes := max((cache.width for cache in self._offsets), default=1)) > 1:
            _write_add_lanes(module, lanes)
        for family in families:
            for number in reversed(range(1, len(family.stages))):
                self._write_stage(family, number)

    @property
    def workspace_words(self) -> int:
        """The size of a thread's workspace. It is valid only once all the code has been written."""
        return self._cache_words + ANSWERS_WORDS * bool(self._module.host_calls)

    def open(self, name: str, *parameters: str) -> Loops:
        """Begins a function, whose first parameters are the context."""
        code = self._module.function(name, *CONTEXT, *parameters)
        code.bind(self._step, "%step")
        code.answers = code.compute(f"add i64 %workspace, {8 * self._cache_words}")
        return Loops(code, self._terms, self._most_outcomes)

    def amount(self, plan: FamilyPlan, number: int) -> Term:
        (amount,) = named_totals(self._terms, [self._objective.name], plan.stages[number].step.results.payments)
        return self._terms.times(self._terms.constant(self._objective.sign), amount)

    def q_value(self, loops: Loops, plan: FamilyPlan) -> str:
        """Write the code for the Q-value of the state and arguments that are currently bound."""
        code = loops.code
        reward, value = self._scalar_mean(loops, plan, 0)
        discounted = code.compute(f"fmul double {value}, {real_literal(self._objective.discount)}")
        return code.compute(f"fadd double {reward}, {discounted}")

    def _write_stage(self, plan: FamilyPlan, number: int) -> None:
        """Emit the function that fills a node's cache line. The line's reward stays NaN if the stage faults."""
        stage, cache = plan.stages[number], plan.caches[number - 1]
        inputs = [f"live{place}" for place in range(len(stage.inputs))]
        loops = self.open(f"stage_{len(self._functions)}", "line", *inputs)
        code = loops.code
        self._functions[cache] = code.name
        for leaf, name in zip(stage.inputs, inputs, strict=True):
            code.bind(leaf, f"%{name}")
        line = code.word("%line", 0)
        code.store("double", NAN, code.after(line, 1))
        if cache.width == 1:
            reward, value = self._scalar_mean(loops, plan, number)
            code.store("double", value, code.after(line, cache.header))
        else:
            reward = self._mean_of_lanes(loops, plan, number, code.after(line, cache.header))
        code.store("double", reward, code.after(line, 1))
        code.finish(0)

    def _successor(self, code: Function, plan: FamilyPlan, number: int) -> tuple[str, str | None]:
        """Return a pointer to the values that a stage's outcome leads to, and the later stages' expected reward."""
        targets = plan.stages[number].step.results.targets
        if number == len(plan.caches):
            return code.word("%values", code.value(targets[0])), None
        cache = plan.caches[number]
        line = self._line(code, cache, targets)
        return code.after(line, cache.header), code.load("double", code.after(line, 1))

    def _line(self, code: Function, cache: Cache, live: tuple[Term, ...]) -> str:
        """Return a pointer to a node's cache line, and emit the call that fills the line on a miss."""
        function, offset = self._functions[cache], self._offsets[cache]
        key = code.value(cache.key)
        slot = key if cache.lines == cache.nodes else code.compute(f"urem i64 {key}, {cache.lines}")
        line = code.after(code.word("%workspace", offset), code.compute(f"mul i64 {slot}, {cache.line_words}"))
        tag = code.compute(f"add i64 {key}, {code.compute(f'mul i64 %epoch, {cache.nodes}')}")
        with code.where(code.compute(f"icmp ne i64 {code.load('i64', line)}, {tag}"), rarely=True):
            arguments = [*(f"%{name}" for name in CONTEXT), code.address(line), *map(code.value, live)]
            code.call("i64", function, *(("i64", argument) for argument in arguments))
            code.store("i64", tag, line)
        return line

    def _scalar_mean(self, loops: Loops, plan: FamilyPlan, number: int) -> tuple[str, str]:
        """Emit the expected reward from a stage onwards, and the expected value of the next state. Return both."""
        code, step, amount = loops.code, plan.stages[number].step, self.amount(plan, number)
        # Adding to -0.0 is optimised away.
        paid, value = code.variable("double", "-0.0"), code.variable("double", "-0.0")
        with self._outcomes(loops, step, amount) as probability:
            self._add(code, paid, probability, amount)
            with code.where(code.flag(self._terms.negate(step.results.ended or self._terms.false))):
                values, later = self._successor(code, plan, number)
                self._add(code, paid, probability, later)
                self._add(code, value, probability, code.load("double", code.after(values, code.value(plan.lane))))
        return code.load("double", paid), code.load("double", value)

    def _mean_of_lanes(self, loops: Loops, plan: FamilyPlan, number: int, sums: str) -> str:
        """Emit the code that fills `sums` with each lane's expected value, and return the expected reward.

        Consecutive outcomes that have the same successor are merged first.
        """
        code, step, amount = loops.code, plan.stages[number].step, self.amount(plan, number)
        width = plan.caches[0].width
        key = step.results.targets[0] if number == len(plan.caches) else plan.caches[number].key
        _each_vector(code, width, lambda kind, at: code.store_vector(kind, "zeroinitializer", code.after(sums, at)))
        paid = code.variable("double", "0.0")
        # The current run of outcomes: its successor, that successor's values and reward, and its probability so far.
        last_key = code.variable("i64", "-1")
        last_values = code.variable("i64", "0")
        later = code.variable("double", "0.0")
        weight = code.variable("double", "0.0")

        def flush() -> None:
            with code.where(code.compute(f"icmp sge i64 {code.load('i64', last_key)}, 0")):
                total = code.load("double", weight)
                self._add(code, paid, total, code.load("double", later))
                bits = code.compute(f"bitcast double {total} to i64")
                arguments = code.address(sums), code.load("i64", last_values), bits
                code.call("i64", "add_lanes", *(("i64", argument) for argument in arguments))

        with self._outcomes(loops, step, amount) as probability:
            self._add(code, paid, probability, amount)
            with code.where(code.flag(self._terms.negate(step.results.ended or self._terms.false))):
                with code.where(code.compute(f"icmp ne i64 {code.value(key)}, {code.load('i64', last_key)}")):
                    flush()  # flush first, since the next node may evict the last one's line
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
            if self._probes:
                self._probes.raise_flags(loops.code, step.results.probes)
            yield probability

    def _add(self, code: Function, total: str, probability: str, amount: Term | str | None) -> None:
        if amount is not None and amount is not self._terms.zero:
            value = amount if isinstance(amount, str) else code.value(amount)
            code.update(total, "fadd double", code.compute(f"fmul double {probability}, {value}"))


def _write_add_lanes(module: Module, width: int) -> None:
    """Emit `sums += weight * values`. Multiplies and adds are not fused, so every processor gives the same bits."""
    code = module.function("add_lanes", "sums", "values", "weight")
    sums, values = code.word("%sums", 0), code.word("%values", 0)
    weight = code.compute("bitcast i64 %weight to double")

    def add(kind: str, at: str | int) -> None:
        first = code.compute(f"insertelement {kind} poison, double {weight}, i64 0")
        places = kind.replace("double", "i32")
        weights = code.compute(f"shufflevector {kind} {first}, {kind} poison, {places} zeroinitializer")
        share = code.compute(f"fmul {kind} {weights}, {code.load_vector(kind, code.after(values, at))}")
        target = code.after(sums, at)
        code.store_vector(kind, code.compute(f"fadd {kind} {code.load_vector(kind, target)}, {share}"), target)

    _each_vector(code, width, add)
    code.finish(0)


def _each_vector(code: Function, width: int, write: Callable[[str, str | int], None]) -> None:
    """Cover `width` lanes with vectors. `write` is called with the type of each vector and its first lane."""
    turn = _UNROLLED * VECTOR
    if width >= turn:
        with code.loop(str(width // turn)) as index:
            write(f"<{turn} x double>", code.compute(f"mul i64 {index}, {turn}"))
    done = width - width % turn
    while done < width:
        length = 1 << (width - done).bit_length() - 1
        write(f"<{length} x double>", done)
        done += length
