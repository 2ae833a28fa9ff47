"""The processor's way to the later stages of a step: each thread works out a node when it needs it, and caches it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mdpspec.builder.codegen.llvm_ir import ANSWERS_WORDS, Function, Module
from mdpspec.builder.codegen.loops import Loops
from mdpspec.builder.generated.means import NAN, Means, Objective, Source
from mdpspec.builder.generated.plan import VECTOR, Cache, FamilyPlan
from mdpspec.builder.symbolic.term import Term

# What every function is given: the values that are backed up, the step's number, a number that is new in each backup,
# and the thread's own memory. That holds the caches, and then the answers to host calls.
CONTEXT = ("values", "step", "epoch", "workspace")

_UNROLLED = 4  # vectors in one turn of a loop over lanes


class CachedMeans(Means):
    def __init__(self, module: Module, source: Source, objective: Objective, families: Sequence[FamilyPlan]) -> None:
        """Write a function for each later stage of the `families`."""
        super().__init__(module, source, objective)
        self._functions: dict[Cache, str] = {}  # which fill a line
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
        """Once all code is written."""
        return self._cache_words + ANSWERS_WORDS * bool(self._module.host_calls)

    def open(self, name: str, *parameters: str) -> Loops:
        loops = super().open(name, *CONTEXT, *parameters)
        loops.code.answers = loops.code.compute(f"add i64 %workspace, {8 * self._cache_words}")
        return loops

    def _write_stage(self, plan: FamilyPlan, number: int) -> None:
        """A function that fills a node's line. The reward stays NaN if the stage faults."""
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
            reward = self._fill_lanes(loops, plan, number, code.after(line, cache.header))
        code.store("double", reward, code.after(line, 1))
        code.finish(0)

    def _fill_lanes(self, loops: Loops, plan: FamilyPlan, number: int, sums: str) -> str:
        """Write the mean of every lane to `sums`, and return the expected reward."""
        code, width = loops.code, plan.caches[0].width
        _each_vector(code, width, lambda kind, at: code.store_vector(kind, "zeroinitializer", code.after(sums, at)))

        def add(weight: str, values: str) -> None:
            arguments = code.address(sums), values, code.compute(f"bitcast double {weight} to i64")
            code.call("i64", "add_lanes", *(("i64", argument) for argument in arguments))

        return self._mean_of_lanes(loops, plan, number, add)

    def _node(self, code: Function, cache: Cache, live: tuple[Term, ...]) -> tuple[str, str]:
        """Read the node's line, and work it out first unless it is there already."""
        function, offset = self._functions[cache], self._offsets[cache]
        key = code.value(cache.key)
        slot = key if cache.lines == cache.nodes else code.compute(f"urem i64 {key}, {cache.lines}")
        line = code.after(code.word("%workspace", offset), code.compute(f"mul i64 {slot}, {cache.line_words}"))
        tag = code.compute(f"add i64 {key}, {code.compute(f'mul i64 %epoch, {cache.nodes}')}")
        with code.where(code.compute(f"icmp ne i64 {code.load('i64', line)}, {tag}"), rarely=True):
            arguments = [*(f"%{name}" for name in CONTEXT), code.address(line), *map(code.value, live)]
            code.call("i64", function, *(("i64", argument) for argument in arguments))
            code.store("i64", tag, line)
        return code.after(line, cache.header), code.load("double", code.after(line, 1))


def _write_add_lanes(module: Module, width: int) -> None:
    """`sums += weight * values`. Nothing is fused, so that every processor gives the same bits."""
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
    """Covers so many lanes with vectors. `write` is given the type of each, and its first lane."""
    turn = _UNROLLED * VECTOR
    if width >= turn:
        with code.loop(str(width // turn)) as index:
            write(f"<{turn} x double>", code.compute(f"mul i64 {index}, {turn}"))
    done = width - width % turn
    while done < width:
        length = 1 << (width - done).bit_length() - 1
        write(f"<{length} x double>", done)
        done += length
