"""Runs generated sweeps on a GPU, and keeps the tables of the later stages there."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mdpspec.builder.codegen.llvm_ir import Module
from mdpspec.builder.generated.entries import Table, later_stages, write_filling, write_marking, write_state_sweep
from mdpspec.builder.generated.library_calls import tabulated_calls
from mdpspec.builder.generated.means import Objective, Source
from mdpspec.builder.generated.sweeps import Kind
from mdpspec.builder.symbolic.term import Column
from mdpspec.runtime.arrays import is_on_host
from mdpspec.runtime.gpu import Gpu, Launch, too_little_memory
from mdpspec.support import progress
from mdpspec.tensors.graph import Flags, Floats, Indices, Offsets

_SHARE_FOR_ROWS = 4  # the tables' rows take one part in so many of the free memory, and the solver's vectors the rest
_MOST_ROW_BYTES = 2**35  # so that the number of a row fits in 32 bits
_MOST_BATCHES = 2**12  # batches smaller than that would leave the GPU idle, or work out the same nodes over and over


class _Batch(NamedTuple):
    """States whose nodes fit the tables together."""

    states: range
    keys: list[Offsets]  # of the nodes that they lead to, in each later stage


class GpuSweeps:
    """Each sweep is compiled when it is first asked for. What a GPU cannot work out is refused at once."""

    def __init__(
        self, gpu: Gpu, source: Source, objective_of: Callable[[str | None], Objective], mask: Flags | None
    ) -> None:
        self._gpu = gpu
        self._source = source._replace(look_ups=tabulated_calls(source))
        self._objective_of = objective_of
        self._mask = None if mask is None else gpu.put(mask)
        self._columns: dict[Column, np.ndarray] = {}
        self._kernels: dict[tuple[str, str | None], dict[str, Launch]] = {}
        self._stages = later_stages(source.plan)
        self._tables = [self._table(stage.cache.nodes) for stage in self._stages]
        self._addresses = self._listed_addresses()
        self._room = min(gpu.free_bytes() // _SHARE_FOR_ROWS, _MOST_ROW_BYTES)
        self._batches: list[_Batch] = []
        self._listed_step: int | None = None

    def run(self, kind: Kind, term: str | None, values: Floats, out: Floats, policy: Indices | None, step: int) -> None:
        """Vectors that are not on the GPU are copied there if the sweep reads them, and back if it writes them."""
        gpu = self._gpu

        def resident(vector: np.ndarray, is_read: bool) -> np.ndarray:
            return gpu.put(vector) if is_read or not is_on_host(vector) else gpu.empty(len(vector), vector.dtype)

        with gpu.reporting():
            out_there = resident(out, is_read=kind == "first")
            policy_there = None if policy is None else resident(policy, is_read=kind == "follow")
            self._sweep(kind, term, gpu.put(values), out_there, policy_there, step)
            if out is not out_there:
                gpu.fetch(out_there, out)
            if policy is not None and policy is not policy_there and kind != "follow":
                gpu.fetch(policy_there, policy)

    def _sweep(
        self, kind: Kind, term: str | None, values: Floats, out: Floats, policy: Indices | None, step: int
    ) -> None:
        objective = self._objective_of(term)
        sweep = self._loaded(kind, term, partial(write_state_sweep, kind=kind, objective=objective))["sweep"]
        batches = self._batches_at(step)  # first, since the tables may move
        context = self._address(values), step, self._address(self._addresses)
        vectors = [self._address(vector) for vector in (out, policy, self._mask)]
        for states, keys in batches:
            for place, stage in reversed(list(enumerate(self._stages))):
                if not stage.is_skipped(kind, self._source.plan):
                    fill = self._loaded("stages", term, partial(write_filling, objective=objective))[f"stage_{place}"]
                    fill([*context, self._address(keys[place])], len(keys[place]) * stage.threads_per_node)
            sweep([*context, *vectors, states.start], len(states))
            self._gpu.wait()  # so that Ctrl-C finds no long queue of launches

    def _batches_at(self, step: int) -> list[_Batch]:
        """The nodes are listed once, unless the dynamics read `step`. Then they are listed again at each step."""
        step = step if self._source.reads_step else 0
        if step != self._listed_step:
            self._listed_step = None  # in case the listing is interrupted
            self._batches = list(self._fitting(range(self._source.plan.box.size), step))
            self._make_room()
            self._listed_step = step
        return self._batches

    def _fitting(self, states: range, step: int) -> Iterator[_Batch]:
        keys = self._nodes_after(states, step)
        needed = sum(8 * len(each) * (1 + stage.cache.width) for each, stage in zip(keys, self._stages, strict=True))
        if needed <= self._room:
            yield _Batch(states, keys)
            return
        if len(states) <= max(self._source.plan.box.size // _MOST_BATCHES, 1):
            raise too_little_memory()
        del keys
        parts = min(needed // max(self._room, 1) + 1, len(states))
        for begin, end in pairwise(len(states) * part // parts for part in range(parts + 1)):
            yield from self._fitting(states[begin:end], step)

    def _nodes_after(self, states: range, step: int) -> list[Offsets]:
        """List the keys of the nodes that some states lead to, in each later stage."""
        if not self._stages:
            return []
        kernels, context = self._loaded("marks", None, write_marking), (0, step, self._address(self._addresses))
        for table in self._tables:
            table.marks.fill(False)
        kernels["sweep"]([*context, 0, 0, self._address(self._mask), states.start], len(states))
        keys = []
        for place, table in enumerate(self._tables):
            keys.append(np.flatnonzero(table.marks))
            if mark := kernels.get(f"stage_{place}"):
                mark([*context, self._address(keys[-1])], len(keys[-1]))
        return keys

    def _make_room(self) -> None:
        """Give each table as many rows as any batch needs."""
        for place, (stage, table) in enumerate(zip(self._stages, self._tables, strict=True)):
            if (rows := max(len(batch.keys[place]) for batch in self._batches)) > len(table.rewards):
                rewards, means = (self._gpu.empty(rows * width, np.float64) for width in (1, stage.cache.width))
                self._tables[place] = table._replace(rewards=rewards, means=means)
                self._addresses = self._listed_addresses()

    def _table(self, nodes: int) -> Table[np.ndarray]:
        empty = self._gpu.empty
        return Table(empty(nodes, np.bool_), empty(nodes, np.int32), empty(0, np.float64), empty(0, np.float64))

    def _listed_addresses(self) -> Offsets:
        return self._gpu.put(np.array([self._address(part) for table in self._tables for part in table], np.int64))

    def _address(self, array: np.ndarray | None) -> int:
        return 0 if array is None else self._gpu.address(array)

    def _column_address(self, column: Column) -> int:
        if column not in self._columns:
            self._columns[column] = self._gpu.put(column.array)
        return self._address(self._columns[column])

    def _loaded(self, name: str, term: str | None, write: Callable[[Module, Source], None]) -> dict[str, Launch]:
        if (name, term) not in self._kernels:
            with progress.timed("generating `%s` for the GPU", name):
                write(module := Module(self._column_address), self._source)
                functions = {function.name: len(function.parameters) for function in module.functions}
                self._kernels[name, term] = self._gpu.load(module.text(), functions)
        return self._kernels[name, term]
