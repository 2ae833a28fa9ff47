"""The thresholds that choose among the builder's routes. They change the cost of a model, and never its answer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Tuning:
    """The builder's thresholds. Each comment names, in brackets, the model on which the threshold was tuned."""

    # Forces or forbids draw nodes and shared rows.
    factoring: Literal["auto", "always", "never"] = "auto"
    # A step with at most this many outcomes stays flat (slippery grids).
    few_outcomes: int = 6
    # With more actions than this in a state, even a step with few outcomes may be worth a draw node (the savings
    # problem).
    few_actions: int = 32
    # Draw nodes are used only if they are estimated to be this many times cheaper (perishable stock).
    least_saving: int = 2

    # A search from `start` switches to building the whole box, so that it can share rows, once it has found this share
    # of the box, this many entries, and rows of this length (lost sales).
    found_share_of_box: float = 0.25
    many_entries: int = 500_000
    long_row: int = 8

    # Rows are deduplicated if they have more entries than fit in the cache, and if deduplicating a sample leaves at
    # most this share of it (large grids).
    cached_entries: int = 50_000
    distinct_share: float = 0.5

    # A table is indexed directly by its keys if that takes at most this many slots per key of capacity (large grids).
    direct_slots: int = 64
    # The search uses more threads once this many nodes are waiting (PRISM's protocols).
    wide_frontier: int = 512
    # With at least this many known states, flat steps are expanded in pieces. Each piece has about `piece_entries`
    # choices and entries (queues).
    many_states: int = 2**14
    piece_entries: int = 2**21
    # The search returns to Python after inserting about this many words of successors.
    words_between_looks: int = 10_000_000

    # `auto` prefers the generated backup for a model that fills at least `least_share_of_box` (seat sales), if:
    # - the dynamics read `step`, and there are over `many_timed_choices` in all steps (the battery's year); or
    # - over `many_choices_in_lanes` can be computed in lanes (two products); or
    # - the stored graph exceeds both `many_bytes` in all and `many_bytes_of_a_state` for each state.
    least_share_of_box: float = 1 / 16
    many_timed_choices: int = 2_000_000
    many_choices_in_lanes: int = 1_000_000
    many_bytes: int = 2**27
    many_bytes_of_a_state: int = 1000
    # The fewest and the most lanes that a generated backup works on at once (seat sales on two legs).
    least_lanes: int = 4
    most_lanes: int = 2**14
    # The largest cache of one stage of a generated backup, in words for each thread.
    cache_words: int = 2**25

    # Code is optimised once it has run for `jit_patience` times the time that optimising would take, plus `jit_brief`
    # seconds. The extra wait helps small jobs, which are often nearly over by then (the car rental).
    jit_patience: float = 0.4
    jit_brief: float = 0.08
