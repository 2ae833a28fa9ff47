"""Finds which events can happen in a generated model, for warnings. A stored model learns this as it is built."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from mdpspec.builder.codegen.jit import TieredJit
from mdpspec.builder.codegen.llvm_ir import Module
from mdpspec.builder.codegen.successor_buffer import Probes
from mdpspec.builder.diagnose.lints import Observed, could_change
from mdpspec.builder.generated.bellman import Sweep
from mdpspec.builder.generated.means import Objective
from mdpspec.builder.generated.sweeps import Source, write_sweep
from mdpspec.builder.tuning import Tuning
from mdpspec.support import progress
from mdpspec.tensors.graph import Flags

Visit = tuple[int, Flags | None]  # a step, and the states that can occur at it; None stands for the whole box
_FIRST_SHARE = 64  # the first visits cover 1 / `_FIRST_SHARE` of the box at each end, which usually shows every event


class Survey:
    """A sweep that records events. It stops once the answer is known, which takes few states in a sound spec."""

    def __init__(self, source: Source, visits: Callable[[], Iterable[Visit]]) -> None:
        self._source, self._visits, self._probes = source, visits, Probes()
        self._available = np.zeros(source.dynamics.labels.offsets[-1], np.int32)
        module = Module()
        words = write_sweep(module, source._replace(probes=self._probes), "survey", Objective(None, 1.0, 1.0))
        self._sweep = Sweep(TieredJit(module, Tuning()), words)

    def observed(self) -> Observed:
        self._run(lambda: not could_change(self._source.dynamics.program, self._observed()))
        return self._observed()

    def available_actions(self) -> Flags:
        """Flag each combination of an action and its arguments that some state offers."""
        self._run(lambda: bool(self._available.all()))
        return self._available != 0

    def _observed(self) -> Observed:
        dynamics, events = self._source.dynamics, self._probes.events()
        offsets = dynamics.labels.offsets
        offered = [bool(self._available[offsets[n] : offsets[n + 1]].any()) for n in range(len(offsets) - 1)]
        return Observed(offered, events, [events["reached", n] for n in range(len(dynamics.program.terminals))])

    def _run(self, is_enough: Callable[[], bool]) -> None:
        box = self._source.plan.box
        blocks, values = box.size // box.block, np.zeros(box.size)  # zeros take no memory while they are only read
        few = max(blocks // _FIRST_SHARE, 1)
        with progress.timed("surveying what can happen"):
            for step, mask in self._visits():
                context = values.ctypes.data, step, next(self._sweep.epochs)
                arrays = 0, self._available.ctypes.data, 0 if mask is None else mask.ctypes.data
                for part in filter(
                    None, [range(blocks - few, blocks), range(blocks - few)[:few], range(few, blocks - few)]
                ):
                    self._sweep.run(context, arrays, part, box.block)
                    if is_enough():
                        return
