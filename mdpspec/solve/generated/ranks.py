"""Shares each backup among MPI's ranks.

Rank 0 runs the solver as if it were alone. The others only serve: each builds the same model, and backs up its own
range of states when it is sent the values. So all decisions, messages and files are rank 0's.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mdpspec.diagnostics import Diagnostic, LimitError
from mdpspec.tensors.generated import Box, Generated
from mdpspec.tensors.graph import Floats, Indices

Communicator = Any  # an mpi4py communicator


class _Sweep(NamedTuple):
    follows: bool
    has_policy: bool
    term: str | None
    step: int


def on_ranks(world: Communicator, build: Callable[[], Generated]) -> Generated:
    """Build the model on all ranks at once. Rank 0 calls this, and `build` is pickled and sent to the others."""
    world.bcast(pickle.dumps(build))
    generated = _agreed(world, build)
    bellman: Any = _SharedBellman(world, generated)
    return replace(generated, bellman=bellman)


def dismiss(world: Communicator) -> None:
    world.bcast(None)


def serve(world: Communicator) -> None:
    """Carry out rank 0's requests on another rank, until it is dismissed."""
    worker = None
    while (request := world.bcast(None)) is not None:
        with suppress(_SharedFailure):  # rank 0 reports it
            if isinstance(request, bytes):
                worker = _agreed(world, partial(_Worker, request))
            else:
                assert worker
                _sweep(world, worker.generated, request, worker.values, worker.out, worker.policy)


class _SharedFailure(Exception):
    pass


class _Worker:
    def __init__(self, pickled_build: bytes) -> None:
        self.generated = generated = pickle.loads(pickled_build)()
        self.values = np.empty(generated.box.size)
        self.out = np.empty(generated.box.size)  # only this rank's part is ever written, so only that part takes memory
        self.policy = np.empty(generated.box.size, np.int32)


def _agreed(world: Communicator, work: Callable[[], Any]) -> Any:
    """Run `work` and return its result. If it fails on any rank, all ranks raise, and rank 0 raises the first error."""
    result = None
    failure: Exception | None = None
    try:
        result = work()
    except MemoryError:
        failure = LimitError(Diagnostic("out-of-memory", None, f"the memory of rank {world.rank} ran out"))
    except Exception as error:  # otherwise the other ranks would wait for this one for ever
        failure = error
    if first := next(filter(None, world.allgather(failure)), None):
        raise _SharedFailure if world.rank else first
    return result


def _parts(box: Box, ranks: int) -> list[range]:
    blocks = box.size // box.block
    return [range(*ends) for ends in pairwise(blocks * rank // ranks * box.block for rank in range(ranks + 1))]


def _sweep(
    world: Communicator, generated: Generated, sweep: _Sweep, values: Floats, out: Floats, policy: Indices | None
) -> None:
    """Take part in one shared sweep. Every rank runs this with its own vectors."""
    parts = _parts(generated.box, world.size)
    own = parts[world.rank]
    layout = [len(part) for part in parts], [part.start for part in parts]

    def work() -> None:
        if own and sweep.follows:
            assert policy is not None
            generated.bellman.follow(values, out, policy, sweep.term, sweep.step, own)
        elif own:
            wanted = policy if sweep.has_policy else None
            generated.bellman.backup(values, out, wanted, sweep.step, own)

    def ends(vector: Any) -> tuple[Any, Any]:
        """Return MPI's buffers for this rank's part and for the whole vector. Rank 0's part is already in place."""
        from mpi4py import MPI

        return (vector[own.start : own.stop], None) if world.rank else (MPI.IN_PLACE, (vector, layout))

    world.Bcast(values)
    if sweep.follows:
        world.Scatterv(*reversed(ends(policy)))
    _agreed(world, work)
    world.Gatherv(*ends(out))
    if sweep.has_policy and not sweep.follows:
        world.Gatherv(*ends(policy))


class _SharedBellman:
    def __init__(self, world: Communicator, generated: Generated) -> None:
        self._world = world
        self._generated = generated

    def backup(
        self,
        values: Floats,
        out: Floats,
        policy: Indices | None = None,
        step: int = 0,
        part: range | None = None,
    ) -> None:
        self._share(_Sweep(False, policy is not None, None, step), values, out, policy)

    def follow(
        self,
        values: Floats,
        out: Floats,
        policy: Indices,
        term: str | None = None,
        step: int = 0,
        part: range | None = None,
    ) -> None:
        self._share(_Sweep(True, True, term, step), values, out, policy)

    def __getattr__(self, name: str) -> Any:
        """Delegate every other method to rank 0's own `Bellman`."""
        return getattr(self._generated.bellman, name)

    def _share(self, sweep: _Sweep, values: Floats, out: Floats, policy: Indices | None) -> None:
        self._world.bcast(sweep)
        _sweep(self._world, self._generated, sweep, values, out, policy)
