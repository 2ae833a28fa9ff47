"""Runs the search: grows its arrays, reports progress, and stops it at a limit or a fault."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import call

import numpy as np

from mdpspec.builder.codegen.loops import FAULT, TOO_MANY
from mdpspec.builder.codegen.successor_buffer import NO_ROOM
from mdpspec.builder.codegen.successors import SuccessorFunctions
from mdpspec.builder.explore import bfs, buffers, hash_table
from mdpspec.builder.explore.bfs import Budget, Expanders
from mdpspec.builder.explore.buffers import Batch, Frontier, Sizes, Store, empty_batch, empty_store, sizes_of
from mdpspec.builder.explore.hash_table import MOST, Table, counter, empty_table, fixed_table
from mdpspec.builder.tuning import Tuning
from mdpspec.diagnostics import Diagnostic, LimitError
from mdpspec.limits import Limits
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.runtime.threads import parallel_map, thread_count
from mdpspec.support import progress
from mdpspec.tensors.packing import Keys

_FIRST_ROOM = 2**9  # the initial capacity for keys, choices and entries
_FIRST_WORDS = 2**13  # words inserted before the search first returns to Python; later it returns less often
_BATCH_WORDS = 2**17
# The total size of the batches that other threads fill in one round. It is fixed, so that the points at which the
# search pauses do not depend on the number of cores.
_WORDS_AHEAD = 2**21


class Exploration:
    """A search over `all_keys` or, if that is None, from the start. A `traced` search records its paths."""

    def __init__(
        self, functions: SuccessorFunctions, limits: Limits, tuning: Tuning, all_keys: Keys | None, traced: bool = False
    ) -> None:
        self.functions = functions
        self.is_from_start = all_keys is None
        self.keeps_graph = True  # False if only the states are wanted
        self._limits = limits
        self._tuning = tuning
        self._traced = traced
        self._memory = MemoryBudget(limits)
        self._words = _FIRST_WORDS
        states, nodes = empty_table(functions.states.words), empty_table(functions.nodes.words)
        if all_keys is None:
            nodes = _with_start(nodes, traced)
        else:
            states = fixed_table(all_keys, functions.states.box, tuning.direct_slots)
        self.store = empty_store(states, nodes, empty_table(functions.labels.words), len(functions.structures))
        self._filled: list[Batch] = []  # batches that other threads have filled, in order, waiting to be inserted
        self._spare: list[Batch] = []
        seen = np.zeros(_BATCH_WORDS, np.int64)
        self._frontier = Frontier(empty_batch(_BATCH_WORDS), seen, depth=counter(), depth_end=states.size.copy())
        self._make_room(_FIRST_ROOM)

    @property
    def sizes(self) -> Sizes:
        return sizes_of(self.store)

    @property
    def depth(self) -> int:
        """How many levels of states have been begun."""
        return int(self._frontier.depth.item())

    def run(self, depth: int, is_enough: Callable[[Sizes], bool] = lambda _: False) -> int:
        """Expands the states that are fewer than `depth` steps from the start, or all of them for -1.

        Return `DONE`, `FAULT`, or `PAUSED` as soon as `is_enough` accepts the sizes. A paused search may be run again.
        """
        while (status := self._advance(depth)) not in (bfs.DONE, FAULT):
            if status == TOO_MANY:
                raise self._too_many_outcomes()
            if status == NO_ROOM:
                self._widen_batches()
            if not self.keeps_graph:
                self._forget_graph()
            self._report()
            if is_enough(self.sizes):
                return bfs.PAUSED
        sizes = self.sizes
        self.store.first[sizes.states_expanded + 1 : sizes.states + 1] = sizes.choices
        return status

    def take_store(self) -> Store:
        """Return the store and drop all references to it, so that the caller can free each array as early as it can."""
        store = self.store
        del self.store, self._frontier, self._filled, self._spare
        return store

    def faulty_state(self) -> int | None:
        """Return the state whose step made a traced search fault, or None if the fault is in `start`."""
        counters = self.store.counters
        if (state := counters.states_expanded.item()) < self._frontier.depth_end.item():
            return int(state)
        return self._owner(self.store.nodes.origin[counters.nodes_expanded.item()])

    def path_to(self, state: int) -> list[tuple[int, int]]:
        """Return the states and choices on a shortest path from the start. The search must be traced."""
        backwards = []
        origin = self.store.states.origin
        while self.is_from_start and (owner := self._owner(choice := origin[state])) is not None:
            backwards.append((owner, int(choice)))
            state = owner
        return backwards[::-1]

    def _owner(self, choice: int) -> int | None:
        firsts = self.store.first[: self.store.counters.states_expanded.item() + 1]
        return int(firsts.searchsorted(choice, "right")) - 1 if choice >= 0 else None

    def _advance(self, depth: int) -> int:
        jit, tuning = self.functions.jit, self._tuning
        with jit.running("expand_state", "expand_node") as functions:
            expanders = Expanders(*functions)
            may_overlap = thread_count() > 1 and jit.is_thread_safe
            if may_overlap and self._overlap(expanders, depth):
                return bfs.PAUSED
            self._words = min(2 * self._words, tuning.words_between_looks)
            return self._search(expanders, Budget(depth, self._words, tuning.wide_frontier if may_overlap else MOST))

    def _overlap(self, expanders: Expanders, depth: int) -> bool:
        """Insert the filled batches while other threads fill the next ones. Tell whether they filled any."""
        filled, store, shares = self._filled, self.store, self._shares_ahead()
        if not (filled or shares):
            return False
        of_states = bool(self._frontier.batch.of_states.item())
        batches = [self._spare.pop() if self._spare else empty_batch(len(self._frontier.seen)) for _ in shares]
        jobs = [
            partial(bfs.expand_ahead, expanders, store, batch, of_states, share.start, share.stop)
            for batch, share in zip(batches, shares, strict=True)
        ]
        parallel_map(call, [partial(self._insert, filled, expanders, depth), *jobs])
        # States are numbered in the order of insertion, so discard every batch after one that is incomplete.
        self._filled, next_node = [], shares[0].start if shares else 0
        for batch in batches:
            if batch.begin.item() == next_node < batch.end.item():
                self._filled.append(batch)
                next_node = batch.end.item()
            else:
                self._spare.append(batch)
        return bool(self._filled)

    def _shares_ahead(self) -> list[range]:
        """Divide the waiting nodes among several batches, if there are enough of them to be worth using threads."""
        store, last = self.store, (self._filled or [self._frontier.batch])[-1]
        of_states = bool(last.of_states.item())
        expanded = store.counters.states_expanded if of_states else store.counters.nodes_expanded
        begin = max(last.end.item(), expanded.item())
        end = (self._frontier.depth_end if of_states else store.nodes.size).item()
        if end - begin < self._tuning.wide_frontier:
            return []
        # Size each share to fill about half a batch, judging by the last batch, so that it seldom overflows.
        count = last.end.item() - last.begin.item()
        length = max(count * len(last.words) // (2 * max(int(last.ends[count]), 1)), 1)
        length = min(length, len(last.ends) - 1)
        batches = max(_WORDS_AHEAD // len(last.words), 1)
        return [range(at, min(at + length, end)) for at in range(begin, end, length)[:batches]]

    def _insert(self, batches: Sequence[Batch], expanders: Expanders, depth: int) -> None:
        """Insert the rest of the frontier's own batch, and then the given batches."""
        no_expanding = Budget(depth, words=0, waiting=MOST)
        self._search(expanders, no_expanding)
        for batch in batches:
            self._spare.append(self._frontier.batch)
            self._frontier = self._frontier._replace(batch=batch)
            self._search(expanders, no_expanding)

    def _search(self, expanders: Expanders, budget: Budget) -> int:
        while True:
            status = bfs.search(expanders, self.store, self._frontier, budget)
            self._check_limits()
            if status != bfs.FULL:
                return status
            self._make_room(self.store.counters.needed.item())
            budget = budget._replace(words=min(budget.words, _FIRST_WORDS))

    def _make_room(self, needed: int) -> None:
        store, functions = self.store, self.functions
        self.store = store = store._replace(
            states=self._grown(store.states, needed, functions.states.box),
            nodes=self._grown(store.nodes, needed, functions.nodes.box),
            labels=self._grown(store.labels, needed, functions.labels.box),
        )
        self.store = buffers.with_room(store, needed, needed, needed)

    def _grown(self, table: Table, needed: int, box: int | None) -> Table:
        return hash_table.with_room(table, needed, box, self._tuning.direct_slots, self._traced)

    def _report(self) -> None:
        sizes = self.sizes
        progress.report(f"building: {sizes.states_expanded:,} of {sizes.states:,} states found")

    def _forget_graph(self) -> None:
        counters = self.store.counters
        counters.choices[0] = 0
        counters.rows[0] = counters.entries[0] = 1
        self._frontier.seen.fill(0)

    def _widen_batches(self) -> None:
        """Make the batches four times larger. The current batch's contents are dropped, to be expanded again."""
        room = len(self._frontier.seen)
        if room // (1 + max(self.functions.states.words, self.functions.nodes.words)) > self._limits.outcomes:
            raise self._too_many_outcomes()
        # The new batch must still say whether states or draw nodes come next, or threads would take them out of turn.
        batch = empty_batch(4 * room)._replace(of_states=self._frontier.batch.of_states)
        self._frontier = self._frontier._replace(batch=batch, seen=np.zeros(4 * room, np.int64))
        self._spare.clear()

    def _too_many_outcomes(self) -> LimitError:
        hint = "draw from fewer values, or narrow an action's arguments"
        return self._limits.refusal("outcomes", "a state has too many actions and outcomes", hint=hint)

    def _check_limits(self) -> None:
        states, _, nodes, choices, rows, entries = sizes = self.sizes
        if states > self._limits.states:
            raise self._limits.refusal("states", f"the model has at least {states:,} states")
        if max(states + nodes, choices + nodes, rows) > MOST - len(self._frontier.seen):
            raise LimitError(Diagnostic("too-many-choices", None, f"the model has more than {MOST:,} choices"))
        per_state = 48 + 8 * self.functions.states.words
        other_rewards = 8 * (len(self.functions.structures) - 1) * (choices + 2 * nodes)
        used = states * per_state + sizes.graph_bytes + other_rewards
        self._memory.require(used, f"has at least {states:,} states and {entries + choices:,} transitions")


def _with_start(nodes: Table, traced: bool) -> Table:
    """Add the start as the first draw node, with the key 0. Its row is the initial distribution."""
    keys = np.zeros((1, nodes.keys.shape[1]), np.int64)
    return nodes._replace(keys=keys, size=counter(1), origin=np.full(int(traced), -1, np.int32))
