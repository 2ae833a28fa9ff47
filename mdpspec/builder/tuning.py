"""The thresholds that choose among the builder's routes. They change the cost of a model, and never its answer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Tuning:
    """Each comes with the model that set it."""

    # Draw nodes and shared rows may be forced or forbidden.
    factoring: Literal["auto", "always", "never"] = "auto"
    # A step with so few outcomes stays flat (slippery grids).
    few_outcomes: int = 6
    # With more actions than this in a state, even few outcomes may be worth a node (the savings problem).
    few_actions: int = 32
    # Draw nodes must promise to be so many times cheaper (perishable stock).
    least_saving: int = 2

    # A search from `start` tries the whole box, so as to share rows, once it has found this share of the box, this
    # many entries, and rows of this length (lost sales).
    found_share_of_box: float = 0.25
    many_entries: int = 500_000
    long_row: int = 8

    # Rows are deduplicated where they do not fit the cache, and at most this share of a sample is left (large grids).
    cached_entries: int = 50_000
    distinct_share: float = 0.5

    # A table is indexed by the key itself where that takes at most so many slots for each key of room (large grids).
    direct_slots: int = 64
    # So many waiting nodes are worth more threads (PRISM's protocols).
    wide_frontier: int = 512
    # From so many known states on, flat steps are expanded in pieces of about so many choices and entries (queues).
    many_states: int = 2**14
    piece_entries: int = 2**21
    # Words of successors that are inserted between two looks from Python.
    words_between_looks: int = 10_000_000

    # The backup is generated only for a model that has at least this share of its box's states (seat sales). It is
    # generated for so many choices over all steps where the dynamics read `step` (the battery's year), for so many
    # that can be worked out in lanes (two products), or once the graph takes so many bytes, in all and for each state.
    least_share_of_box: float = 1 / 16
    many_timed_choices: int = 2_000_000
    many_choices_in_lanes: int = 1_000_000
    many_bytes: int = 2**27
    many_bytes_of_a_state: int = 1000
    # A generated backup works on so many lanes at once, at the least and at the most (seat sales on two legs).
    least_lanes: int = 4
    most_lanes: int = 2**14
    # The most words that it keeps of one stage, for each thread.
    cache_words: int = 2**25

    # Code is optimised once it has run for this share of what that would take, and these seconds on top, since a
    # small job is often nearly over by then (the car rental).
    jit_patience: float = 0.4
    jit_brief: float = 0.08
