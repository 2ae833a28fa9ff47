"""Runs generated sweeps over vectors of values, in all threads."""

from __future__ import annotations

import time
from dataclasses import replace
from itertools import count, islice

import numpy as np

from mdpspec.builder.codegen.jit import TieredJit
from mdpspec.builder.codegen.llvm_ir import Module
from mdpspec.builder.generated.means import Objective
from mdpspec.builder.generated.plan import VECTOR
from mdpspec.builder.generated.sweeps import Kind, Source, write_sweep
from mdpspec.builder.tuning import Tuning
from mdpspec.limits import Limits
from mdpspec.runtime.kernels import Matrix
from mdpspec.runtime.threads import parallel_map, thread_count
from mdpspec.support import progress
from mdpspec.tensors.generated import QValues
from mdpspec.tensors.graph import Criterion, Flags, Floats, Indices, Offsets

_BRIEF = 200e-6  # a sweep that takes fewer seconds than this is not worth waking a thread for
_PIECE = 0.01  # seconds in one native call, so that threads finish together and Ctrl-C works
_FIRST_PIECE = 2**12  # states in one call, until a sweep has been timed
_CACHED = 2**16  # the most values in one call over several steps, so that they stay in the processor's cache
_LISTED = 2**14  # choices in one call


class GeneratedBellman:
    """See `tensors.generated.Bellman`. Each kind of sweep is compiled when it is first asked for."""

    def __init__(
        self, source: Source, criterion: Criterion, mask: Flags | None, tuning: Tuning, limits: Limits
    ) -> None:
        self._source = source
        self._box = source.plan.box
        self._criterion = criterion
        self._mask = mask
        self._tuning = replace(tuning, jit_brief=0.0)  # a sweep is seldom run only once
        # A loop over arguments faults once it exceeds the limit on outcomes, so no family lists more than that.
        self._most_actions = sum(min(plan.family.most_actions, source.most_outcomes) for plan in source.plan.families)
        self._sweeps: dict[tuple[Kind, str | None], Sweep] = {}
        self._is_memory_limited = limits.memory is not None

    def backup(
        self, values: Floats, out: Floats, policy: Indices | None = None, step: int = 0, part: range | None = None
    ) -> None:
        self._run(self._sweep("values" if policy is None else "greedy"), values, out, policy, step, part)

    def backups_per_call(self) -> int:
        sweep = self._sweeps.get(("values", None))
        seconds = sweep.seconds_for(self._box.size // self._box.block) if sweep else None
        if seconds is None or seconds >= _BRIEF:
            return 1
        return max(min(int(_PIECE / max(seconds, 1e-6)), _CACHED // self._box.size), 1)

    def backups(self, values: Floats, step: int, count: int) -> Matrix[np.float64]:
        if not 0 < count <= step + 1 <= self._source.step.high + 1:
            raise ValueError(f"{count} steps back from step {step} leave the horizon")
        sweep, rows = self._sweep("values"), np.empty((count + 1, self._box.size))
        rows[0] = values
        mask, blocks = self._address(self._mask, np.bool_), self._box.size // self._box.block
        sweep.run_steps(rows.ctypes.data, step, mask, count, blocks)
        return rows[1:]

    def first_reaching(self, values: Floats, least: Floats, policy: Indices, step: int = 0) -> None:
        self._run(self._sweep("first"), values, least, policy, step, None)

    def follow(
        self,
        values: Floats,
        out: Floats,
        policy: Indices,
        term: str | None = None,
        step: int = 0,
        part: range | None = None,
    ) -> None:
        self._run(self._sweep("follow", term), values, out, policy, step, part)

    def offers(self, policy: Indices, step: int = 0) -> bool:
        out = np.empty(self._box.size)
        self._run(self._sweep("offered"), None, out, policy, step, None)
        return not np.isnan(out).any()

    def final_values(self, term: str | None = None) -> Floats:
        out = np.empty(self._box.size)
        self._run(self._sweep("final", term), None, out, None, self._criterion.horizon or 0, None)
        return out

    def q_values(self, values: Floats, indices: Offsets, step: int = 0) -> QValues:
        if len(indices) and not 0 <= indices.min() <= indices.max() < self._box.size:
            raise IndexError("a state lies outside the box")
        sweep = self._sweep("list")
        context = self._address(values, np.float64), step, next(sweep.epochs)
        most = self._most_actions
        length = max(_LISTED // most, 1)
        actions, qs = np.empty(length * most, np.int32), np.empty(length * most)
        arrays = qs.ctypes.data, actions.ctypes.data, self._address(self._mask, np.bool_)
        ends, listed = np.array(indices, np.int64), 0
        found_actions, found_qs = [actions[:0]], [qs[:0]]
        for begin in range(0, len(ends), length):
            part = ends[begin : begin + length]
            sweep.call(context, (*arrays, part.ctypes.data, len(part)))
            found_actions.append(actions[: part[-1]].copy())
            found_qs.append(qs[: part[-1]].copy())
            part += listed
            listed = int(part[-1])
        return QValues(np.append(0, ends), np.concatenate(found_actions), np.concatenate(found_qs))

    def _objective(self, term: str | None) -> Objective:
        return Objective(term, self._criterion.sign if term is None else 1.0, self._criterion.discount)

    def _sweep(self, kind: Kind, term: str | None = None) -> Sweep:
        if (kind, term) not in self._sweeps:
            with progress.timed("generating the sweep `%s`", kind):
                module = Module()
                words = write_sweep(module, self._source, kind, self._objective(term))
                tuning = self._tuning if kind in ("values", "greedy", "first", "follow") else Tuning()
                self._sweeps[kind, term] = Sweep(TieredJit(module, tuning), words)
        sweep = self._sweeps[kind, term]
        if self._is_memory_limited:  # each kind's caches may be as large as several vectors
            for other in list(self._sweeps.values()):
                if other is not sweep:
                    other.release()
        return sweep

    def _run(
        self,
        sweep: Sweep,
        values: Floats | None,
        out: Floats,
        policy: Indices | None,
        step: int,
        part: range | None,
    ) -> None:
        box = self._box
        begin, end = (0, box.size) if part is None else (part.start, part.stop)
        if begin % box.block or end % box.block or not 0 <= begin <= end <= box.size:
            raise ValueError(f"{part} is not made of whole blocks")
        if not 0 <= step <= self._source.step.high:
            raise ValueError(f"step {step} is beyond the horizon")
        context = self._address(values, np.float64), step, next(sweep.epochs)
        arrays = self._address(out, np.float64), self._address(policy, np.int32), self._address(self._mask, np.bool_)
        sweep.run(context, arrays, range(begin // box.block, end // box.block), box.block)

    def _address(self, vector: np.ndarray | None, kind: type) -> int:
        """Return a vector's address, after checking its type and shape, which generated code takes on trust."""
        if vector is None:
            return 0
        if vector.dtype != kind or vector.shape != (self._box.size,) or not vector.flags.c_contiguous:
            raise ValueError(f"a vector over the box has {self._box.size} contiguous entries of {kind.__name__}")
        return int(vector.ctypes.data)


class Sweep:
    """One compiled sweep, and the workspaces of the threads that run it."""

    def __init__(self, jit: TieredJit, workspace_words: int) -> None:
        self.epochs = count(1)
        self._jit = jit
        self._words = workspace_words
        self._idle: list[tuple[np.ndarray, int]] = []  # workspaces, each with the address of its first whole cache line
        self._seconds_per_block: float | None = None

    def seconds_for(self, blocks: int) -> float | None:
        """Estimate one thread's time for this many blocks from the last run. Return None before the first run."""
        return None if self._seconds_per_block is None else self._seconds_per_block * blocks

    def run(self, context: tuple[int, ...], parameters: tuple[int, ...], blocks: range, block: int) -> None:
        """Run the sweep over some blocks. Their division among threads changes no result, so timing may decide it."""

        def timed(piece: range) -> float:
            began = time.thread_time()
            self.call(context, (*parameters, piece.start, piece.stop))
            return time.thread_time() - began

        if (seconds := self.seconds_for(len(blocks))) is None:
            pieces = len(blocks) * block // _FIRST_PIECE
        else:
            pieces = 1 if seconds < _BRIEF else max(thread_count(), int(seconds / _PIECE))
        if pieces <= 1:
            seconds = timed(blocks)
        else:
            length = max(-(-len(blocks) // pieces), 1)
            seconds = sum(parallel_map(timed, (blocks[at : at + length] for at in range(0, len(blocks), length))))
        self._seconds_per_block = seconds / max(len(blocks), 1)

    def run_steps(self, rows: int, step: int, mask: int, count: int, blocks: int) -> None:
        """Sweep all the `blocks` for `count` steps in one call. `rows` and `mask` are addresses."""
        first_epoch, *_ = islice(self.epochs, count)
        began = time.thread_time()
        self.call((rows, step, first_epoch), (mask, count), "repeated_sweep")
        self._seconds_per_block = (time.thread_time() - began) / (count * blocks)

    def release(self) -> None:
        """Free the workspaces that no thread is using."""
        self._idle.clear()

    def call(self, context: tuple[int, ...], parameters: tuple[int, ...], name: str = "sweep") -> int:
        """Call a generated function with an idle workspace.

        A workspace is discarded after an interruption, which may have left wrong answers in its caches.
        """
        try:
            workspace = self._idle.pop()
        except IndexError:
            memory = np.zeros(self._words + VECTOR, np.int64)
            workspace = memory, memory.ctypes.data + -memory.ctypes.data % (8 * VECTOR)
        with self._jit.running(name) as (function,):
            result = function(*context, workspace[1], *parameters)
        self._idle.append(workspace)
        return int(result)
