"""Writes the backup for a GPU, in which each thread works out one state, or a few lanes of one node.

Threads cannot fill caches on demand, as the processor's do. So the nodes that the states lead to are first marked,
stage by stage, and listed. A backup then fills a table for each stage, from the last to the first, and ends with a
sweep over the states. The last parameter of every function is the number of its thread.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, NamedTuple, TypeVar

from mdpspec.builder.codegen.llvm_ir import Function, Module
from mdpspec.builder.codegen.loops import Loops
from mdpspec.builder.generated.means import NAN, Means, Objective, Source
from mdpspec.builder.generated.plan import BackupPlan, Cache, FamilyPlan
from mdpspec.builder.generated.sweeps import Kind, SweepWriter
from mdpspec.builder.symbolic.term import Term
from mdpspec.tensors.packing import Digit

# What every function is given: the values that are backed up, the step's number, and the address of a list that holds
# the addresses in the `Table` of each later stage.
CONTEXT = ("values", "step", "tables")

LANES_PER_THREAD = 8  # which share the work of going through a node's outcomes (two products)
_NEIGHBOURS = 4  # threads that read adjacent lanes, since the GPU reads memory 32 bytes at a time

Part = TypeVar("Part")


class Table(NamedTuple, Generic[Part]):
    """The arrays of one stage. Only nodes that are listed have a row."""

    marks: Part  # a byte for each key
    rows: Part  # 32 bits for each key
    rewards: Part  # for each row, the expected reward
    means: Part  # for each row, the expected value in each lane


class LaterStage(NamedTuple):
    family: FamilyPlan
    number: int

    @property
    def cache(self) -> Cache:
        return self.family.caches[self.number - 1]

    @property
    def threads_per_node(self) -> int:
        width = self.cache.width
        return max(-(-width // LANES_PER_THREAD), min(width, _NEIGHBOURS))

    def is_skipped(self, kind: Kind, plan: BackupPlan) -> bool:
        """A state that follows a policy reads one entry of this stage. Where the table is larger, it is not filled."""
        is_read_once = kind == "follow" and self.number == 1 and not self.family.stages[0].step.draws
        return is_read_once and self.cache.nodes * self.cache.width > plan.box.size


def later_stages(plan: BackupPlan) -> list[LaterStage]:
    """List the stages that have tables. Each comes before those that it leads to."""
    return [LaterStage(family, number) for family in plan.families for number in range(1, len(family.stages))]


def write_marking(module: Module, source: Source) -> None:
    """Write `sweep`, which marks the nodes that states lead to, and `stage_N`, which does so for the nodes of a stage.

    The last stage of a step leads to no nodes, and so has no function.
    """
    marks = _Marks(module, source, Objective(None, 1.0, 1.0))
    _StateWriter(marks, source.plan.families).visit()
    for place, stage in enumerate(later_stages(source.plan)):
        if stage.number < len(stage.family.caches):
            marks.write_stage(f"stage_{place}", stage)


def write_filling(module: Module, source: Source, objective: Objective) -> None:
    """Write `stage_N` for each later stage, which fills the rows of the nodes whose `keys` it is given."""
    means = _TableMeans(module, source, objective)
    for place, stage in enumerate(later_stages(source.plan)):
        means.write_stage(f"stage_{place}", stage)


def write_state_sweep(module: Module, source: Source, kind: Kind, objective: Objective) -> None:
    """Write `sweep`, for the states from `begin` on. It reads tables that have been filled."""
    skipped = [stage.cache for stage in later_stages(source.plan) if stage.is_skipped(kind, source.plan)]
    _StateWriter(_TableMeans(module, source, objective, skipped), source.plan.families).write(kind)


class _StateWriter(SweepWriter):
    PARAMETERS = ("out", "policy", "mask", "begin", "thread")

    def visit(self) -> None:
        """Go through the choices of a state, and keep nothing."""
        code = self._code
        acts = self._terms.negate(self._terms.any([self._stopping.stopped, self._stopping.terminal.fault]))
        with self._states() as index, code.where(self._is_in_mask(index)), code.where(code.flag(acts)):
            for _ in self._choices():
                pass
        code.finish(0)

    @contextmanager
    def _states(self) -> Iterator[str]:
        index = self._code.compute("add i64 %begin, %thread")
        self._decode(self._source.plan.box.order, index)
        yield index


class _TableMeans(Means):
    def __init__(self, module: Module, source: Source, objective: Objective, skipped: Sequence[Cache] = ()) -> None:
        super().__init__(module, source, objective)
        self._skipped = skipped
        self._tables: dict[Cache, Table[str]] = {}  # as the function that is being written names them

    def open(self, name: str, *parameters: str) -> Loops:
        """The addresses are loaded at once, since LLVM cannot tell that no store in a loop changes them."""
        loops = super().open(name, *CONTEXT, *parameters)
        code, fields = loops.code, len(Table._fields)
        for place, stage in enumerate(later_stages(self.source.plan)):
            words = range(fields * place, fields * (place + 1))
            self._tables[stage.cache] = Table(*(code.load("i64", code.word("%tables", word)) for word in words))
        return loops

    def write_stage(self, name: str, stage: LaterStage) -> None:
        """A thread takes every so-manieth lane, so that neighbours read adjacent values. A fault leaves a NaN."""
        loops = self.open(name, "keys", "thread")
        code, table, width, threads = loops.code, self._tables[stage.cache], stage.cache.width, stage.threads_per_node
        row, first = code.compute(f"udiv i64 %thread, {threads}"), code.compute(f"urem i64 %thread, {threads}")
        key = self._bind_inputs(code, stage, row)
        lanes = [code.compute(f"add i64 {first}, {offset}") for offset in range(0, width, threads)]
        lanes[-1] = code.extreme("min", False, lanes[-1], str(width - 1))  # any spare threads repeat the last lane
        paid = code.variable("double", NAN)
        with code.skipped_on_exit():
            reward, means = self._node_means(loops, stage, lanes)
            code.store("double", reward, paid)
            line = code.word(table.means, code.compute(f"mul i64 {row}, {width}"))
            for lane, mean in zip(lanes, means, strict=True):
                code.store("double", mean, code.after(line, lane))
        with code.where(code.compute(f"icmp eq i64 {first}, 0")):
            code.store("double", code.load("double", paid), code.word(table.rewards, row))
            code.store("i32", code.compute(f"trunc i64 {row} to i32"), code.element("i32", table.rows, key))
        code.finish(0)

    def _bind_inputs(self, code: Function, stage: LaterStage, row: str) -> str:
        """Decode the key of a listed node, and return it."""
        key = code.load("i64", code.word("%keys", row))
        for leaf, stride in zip(stage.family.stages[stage.number].inputs, stage.cache.strides, strict=True):
            code.bind(leaf, code.compute(f"add i64 {code.digit(key, Digit(0, stride, leaf.size))}, {int(leaf.low)}"))
        return key

    def _node_means(self, loops: Loops, stage: LaterStage, lanes: Sequence[str]) -> tuple[str, list[str]]:
        """Return the expected reward of the node whose inputs are bound, and its expected values in some lanes."""
        if stage.cache.width == 1:
            reward, value = self._scalar_mean(loops, *stage)
            return reward, [value]
        code = loops.code
        sums = [code.variable("double", "0.0") for _ in lanes]

        def add(weight: str, values: str) -> None:
            for total, lane in zip(sums, lanes, strict=True):
                self._add(code, total, weight, code.load("double", code.word(values, lane)))

        return self._mean_of_lanes(loops, *stage, add), [code.load("double", total) for total in sums]

    def _node(self, code: Function, cache: Cache, live: tuple[Term, ...]) -> tuple[str, str]:
        table = self._tables[cache]
        row = code.compute(
            f"zext i32 {code.load('i32', code.element('i32', table.rows, code.value(cache.key)))} to i64"
        )
        means = code.word(table.means, code.compute(f"mul i64 {row}, {cache.width}"))
        return means, code.load("double", code.word(table.rewards, row))

    def _onward(self, loops: Loops, plan: FamilyPlan, number: int) -> tuple[str, str | None]:
        """Where the first table is skipped, a state works out its one entry itself."""
        if number or not plan.caches or plan.caches[0] not in self._skipped:
            return super()._onward(loops, plan, number)
        code = loops.code
        for leaf, live in zip(plan.stages[1].inputs, plan.stages[0].step.results.targets, strict=True):
            code.bind(leaf, code.value(live))
        reward, (value,) = self._node_means(loops, LaterStage(plan, 1), [code.value(plan.lane)])
        return value, reward


class _Marks(_TableMeans):
    """Goes through the outcomes as the means do, and marks each node in place of reading it."""

    def q_value(self, loops: Loops, plan: FamilyPlan) -> str:
        if plan.caches:
            with loops.code.skipped_on_exit():  # a policy may take a later action of a state in which this one faults
                self._scalar_mean(loops, plan, 0)
        return "0.0"

    def write_stage(self, name: str, stage: LaterStage) -> None:
        loops = self.open(name, "keys", "thread")
        self._bind_inputs(loops.code, stage, "%thread")
        self._scalar_mean(loops, *stage)
        loops.code.finish(0)

    def _onward(self, loops: Loops, plan: FamilyPlan, number: int) -> tuple[str, str | None]:
        code, cache = loops.code, plan.caches[number]
        code.store("i8", 1, code.element("i8", self._tables[cache].marks, code.value(cache.key)))
        return "0.0", None
