"""Every threshold that picks a route, with the model that set it. None of them can make an answer wrong."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """Work is counted in entries that a sweep reads, about a nanosecond each. `inf` switches a route off."""

    # Up to so many transitions, values are found far past the tolerance, so that only real ties are listed (gambler).
    exact_transitions: float = 300_000
    # Up to so many nodes, policy iteration with exact evaluation is quickest from the start (car rental, 20 cars).
    small_nodes: float = 700

    # Synchronous backups give up if so many rounds do not cut the residual to a third. Gauss-Seidel has most to offer
    # on a flat model with short rows (slippery grid), and least on one with draw nodes (lost sales).
    short_row: float = 8
    rounds_with_short_rows: int = 2
    rounds_with_long_rows: int = 4
    rounds_with_draw_nodes: int = 10
    # From this period, a model is swept in the order of its cycle. A synchronous backup moves only one step round it
    # (a reservoir, week by week).
    long_period: float = 20
    # From rows of this length, action elimination pays (random arrays).
    action_elimination_row: float = 5

    # Passes of SCC decomposition before small closed sets are looked for locally (a walk that may wait).
    mec_plain_passes: float = 2

    # A larger SCC is copied out and solved by itself (consensus); a smaller one first gets so many sweeps in place.
    large_scc: float = 2_000
    small_scc_sweeps: int = 300
    # Nodes of small, slow SCCs that are factored together (a chain of sticky pairs).
    batch_nodes: int = 8_000
    # From so many large SCCs, those that do not depend on each other are solved in different threads (consensus).
    parallel_sccs: float = 2
    # From this size, a slow SCC is swept outwards from its exits (maze) ...
    ordered_scc: float = 64
    # ... unless so little of its flow runs against the order of discovery. It then gets plain sweeps first (zeroconf).
    few_back_edges: float = 0.1
    patience: int = 100
    # Sweeps of only the tiles that still move, between two whole ones (zeroconf).
    local_sweeps: int = 4
    # An SCC is sorted by value if that leaves this share of the flow that runs against its order (roads).
    reordering_gain: float = 0.25
    # Entries from which an SCC is cut into stripes for threads (slippery grid).
    striped_entries: float = 240_000
    # Sweeps go on until they have cost as much as so many factorisations (two queues).
    sweeps_before_factoring: float = 3

    # Up to so many nodes, 80 digits are quicker than a search for plateaus (FrozenLake 8x8).
    decimal_nodes: float = 100

    # A horizon with more steps or more work than this bounds its rounding afterwards (long horizon).
    tracked_steps: float = 20
    tracked_work: float = 2_000_000
    # From this work for a step, a horizon runs in threads and skips the tiles at rest (resource gathering).
    threaded_step_work: float = 800_000
    # Steps that pay for an attempt at bisimulation (resource gathering).
    bisimulation_steps: float = 300


TUNED = Tuning()
