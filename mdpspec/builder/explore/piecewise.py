"""Expands a known set of states in all threads, where no step has draw nodes.

Each thread fills a small store of its own with one piece, and deduplicates its rows while they are in the cache.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpspec.builder.codegen.loops import FAULT
from mdpspec.builder.codegen.successors import SuccessorFunctions
from mdpspec.builder.explore import bfs, buffers, hash_table
from mdpspec.builder.explore.buffers import ENDED, Choices, Sizes, Store, first_rows
from mdpspec.builder.explore.driver import Exploration
from mdpspec.builder.explore.hash_table import MOST, counter
from mdpspec.builder.explore.row_deduplication import deduplicated
from mdpspec.builder.tuning import Tuning
from mdpspec.limits import Limits
from mdpspec.runtime.threads import parallel_map, thread_count
from mdpspec.tensors.csr import SparseRows
from mdpspec.tensors.graph import Indices
from mdpspec.tensors.packing import Keys


class _Piece(NamedTuple):
    """The expansion of a range of states.

    The arrays belong to the worker that made the piece, and count from 0. The targets have their final numbers.
    """

    states: range
    choices: Choices
    rows: SparseRows
    labels: Keys


class _Worker(Exploration):
    """One thread's search. It shares the table of states, and their `first` choices, with the whole search."""

    def __init__(self, functions: SuccessorFunctions, limits: Limits, tuning: Tuning, whole: Store) -> None:
        super().__init__(functions, limits, replace(tuning, wide_frontier=MOST), whole.states.found[:0])
        self.store = self.store._replace(states=whole.states._replace(size=counter()), first=whole.first)

    def expand(self, states: range) -> _Piece | None:
        """Expand a range of states. Return None if one of them faults."""
        self._forget_graph()
        self._frontier.batch.of_states[0] = True
        self.store.counters.states_expanded[0] = self._frontier.batch.end[0] = states.start
        self.store.states.size[0] = self._frontier.depth_end[0] = states.stop
        if self.run(-1) == FAULT:
            return None
        store, sizes = self.store, self.sizes
        choices = Choices._make(each[..., : sizes.choices] for each in store.choices)
        rows = first_rows(store.rows, sizes.rows)
        if self.functions.can_end:
            for targets in (rows.column, choices.base):
                targets[targets == ENDED] = len(store.states.keys)
        rows = deduplicated(rows, [(choices.row, choices.base)], self._tuning)
        return _Piece(states, choices, rows, store.labels.found)

    def _report(self) -> None:
        """Report nothing, since one worker's counts would mean nothing to a user."""


class PiecewiseExploration(Exploration):
    def __init__(self, functions: SuccessorFunctions, limits: Limits, tuning: Tuning, all_keys: Keys) -> None:
        super().__init__(functions, limits, tuning, all_keys)
        self._workers: list[_Worker] = []
        self._length = max(tuning.piece_entries >> 12, 1)  # states in a piece; a guess until their size is known

    def run(self, depth: int, is_enough: Callable[[Sizes], bool] = lambda _: False) -> int:
        threads = thread_count() if self.functions.jit.is_thread_safe else 1
        while (sizes := self.sizes).states_expanded < sizes.states:
            rest = range(sizes.states_expanded, sizes.states)
            parts = [rest[at : at + self._length] for at in range(0, len(rest), self._length)[:threads]]
            while len(self._workers) < len(parts):
                self._workers.append(_Worker(self.functions, self._limits, self._tuning, self.store))
            pieces = parallel_map(lambda job: job[0].expand(job[1]), zip(self._workers, parts, strict=False))
            if any(piece is None for piece in pieces):
                return FAULT
            self._append([piece for piece in pieces if piece])
            made = max(worker.sizes.choices + worker.sizes.entries for worker in self._workers)
            self._length = max(min(self._length * self._tuning.piece_entries // made, 8 * self._length), 1)
            self._check_limits()
            self._report()
            if is_enough(self.sizes):
                return bfs.PAUSED
        self._workers.clear()
        return bfs.DONE

    def _append(self, pieces: list[_Piece]) -> None:
        """Append the pieces to the store. Row 0 is the same in every piece, so it is not copied."""
        counts = np.array([[len(p.choices.row), len(p.rows.starts) - 2, len(p.rows.column) - 1] for p in pieces])
        counters = self.store.counters
        totals = counters.choices, counters.rows, counters.entries
        offsets = np.concatenate(totals) + counts.cumsum(0) - counts
        self.store = buffers.with_room(self.store, *counts.sum(0).tolist())
        labels = [self._label_numbers(piece.labels) for piece in pieces]
        parallel_map(lambda job: self._copy(*job), zip(pieces, labels, offsets.tolist(), strict=True))
        for total, added in zip(totals, counts.sum(0), strict=True):
            total += added
        counters.states_expanded[0] = pieces[-1].states.stop

    def _label_numbers(self, keys: Keys) -> Indices:
        table = self._grown(self.store.labels, len(keys), self.functions.labels.box)
        self.store = self.store._replace(labels=table)
        return hash_table.insert_all(table, keys)

    def _copy(self, piece: _Piece, labels: Indices, offsets: list[int]) -> None:
        store, own = self.store, piece.choices
        choice, row, entry = offsets
        choices = slice(choice, choice + len(own.row))
        store.first[piece.states.start + 1 : piece.states.stop + 1] += choice
        np.add(own.row, row - 1, out=store.choices.row[choices], where=own.row > 0)
        store.choices.base[choices] = own.base
        labels.take(own.label, out=store.choices.label[choices], mode="clip")
        store.choices.rewards[:, choices] = own.rewards
        starts, column, weight = piece.rows
        store.rows.starts[row + 1 :][: len(starts) - 2] = starts[2:] + (entry - 1)
        store.rows.column[entry:][: len(column) - 1] = column[1:]
        store.rows.weight[entry:][: len(weight) - 1] = weight[1:]
