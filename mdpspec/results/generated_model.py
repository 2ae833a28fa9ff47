"""A model whose backup is generated code.

The id of a state is its key, which is its position among all combinations of the variables' values.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from mdpspec.diagnostics import Diagnostic
from mdpspec.results.built_model import BuiltModel, Ids, as_array
from mdpspec.results.state_names import Pattern, StateNames, is_start, no_start
from mdpspec.support.caching import cached_property
from mdpspec.tensors.compiled import CompiledGenerated
from mdpspec.tensors.generated import Generated
from mdpspec.tensors.graph import Criterion, Floats, Offsets
from mdpspec.tensors.tables import StateTable, keys_of


@dataclass(frozen=True, eq=False)
class GeneratedModel(BuiltModel):
    compiled: CompiledGenerated

    @property
    def generated(self) -> Generated:
        return self.compiled.generated

    @cached_property
    def states(self) -> StateNames:
        return self.named(range(0))

    @property
    def criterion(self) -> Criterion:
        return self.generated.criterion

    @cached_property
    def sizes(self) -> tuple[int, None]:
        mask = self.generated.mask
        return self.generated.box.size if mask is None else int(np.count_nonzero(mask)), None

    @cached_property
    def start(self) -> tuple[Offsets, Floats] | None:
        start = self.generated.start
        return start and (self.generated.box.keys_of(start[0]), start[1])

    @property
    def state_warnings(self) -> tuple[Diagnostic, ...]:
        return self.compiled.warnings

    def named(self, ids: Ids) -> StateNames:
        keys = as_array(ids).view(np.uint64)[:, None]
        return StateNames(StateTable(self.compiled.variables, self.compiled.symbols, keys), self.compiled.actions)

    def of_step(self, step: int) -> Ids:
        keys = self.compiled.keys_at(step)
        return range(self.generated.box.size) if keys is None else keys[:, 0].view(np.int64)

    def matching(self, pattern: Pattern, step: int = 0) -> Offsets:
        if not is_start(pattern):
            keys = self._slice(self.states.pinned(pattern))
        elif self.start:
            keys = self.start[0]
        elif self.states.variables:
            raise no_start(self.states.names)
        else:
            keys = np.zeros(1, np.int64)
        return keys[self._has(keys, step)]

    def find(self, columns: Sequence[np.ndarray], step: int | Offsets = 0) -> Offsets:
        keys, are_legal = keys_of(self.compiled.variables, columns)
        ids = keys[:, 0].view(np.int64) * are_legal
        return np.where(are_legal & self._has(ids, int(np.max(step, initial=0))), ids, -1)

    def offered_actions(self) -> Offsets:
        return np.flatnonzero(self.compiled.available_actions())

    def indices_of(self, ids: Ids) -> Offsets:
        """Return the index of each of these states in a vector over the box."""
        return self.generated.box.indices_of(as_array(ids))

    def gathered(self, read: Callable[[Offsets | slice], np.ndarray], ids: Ids) -> np.ndarray:
        """Read these states' entries of a vector through `read`.

        The whole box is read as a slice, with no list of indices.
        """
        box = self.generated.box
        return (
            box.by_key(read(slice(None)))
            if len(ids) == box.size and isinstance(ids, range)
            else read(self.indices_of(ids))
        )

    def running(self, generated: Generated) -> GeneratedModel:
        """Return a copy of this model whose backups are made by `generated`, which may run them elsewhere."""
        return replace(self, compiled=replace(self.compiled, generated=generated))

    def _has(self, keys: Offsets, step: int) -> np.ndarray:
        if self.generated.reads_step and self.start:
            return np.isin(keys, self.of_step(step))
        return (
            np.ones(len(keys), np.bool_) if self.generated.mask is None else self.generated.mask[self.indices_of(keys)]
        )

    def _slice(self, pinned: dict[int, float]) -> Offsets:
        """List the keys of all states that have the `pinned` values.

        The keys are computed by arithmetic, since the box may be too large to search.
        """
        variables, sizes = self.compiled.variables, self.generated.box.sizes
        corner = [np.array([pinned.get(place, variable.domain[0])]) for place, variable in enumerate(variables)]
        least = keys_of(variables, corner)[0][:, 0].view(np.int64)
        free = [place for place in range(len(sizes)) if place not in pinned]
        offsets = [np.arange(sizes[place]) * math.prod(sizes[place + 1 :]) for place in free]
        return reduce(np.add.outer, offsets, least).ravel()

    def _solvers_state(self, index: int) -> dict[str, Any]:
        return self.named(self.generated.box.keys_of(np.array([index]))).state(0)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the model so that it is generated again when it is loaded, since native code cannot be pickled."""
        assert self.builds
        return self.builds.of, ("generated",)
