"""The thresholds that choose among the solver's routes. None of them can make an answer wrong."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """The solver's thresholds. Each comment names, in brackets, the model on which the threshold was tuned.

    Work is counted in entries that a sweep reads, about a nanosecond each. `inf` switches a route off.
    """

    # With at most this many transitions, values are found far past the tolerance, so that only real ties are listed
    # (gambler).
    exact_transitions: float = 300_000
    # With at most this many nodes, policy iteration with exact evaluation is quickest from the start (car rental, 20
    # cars).
    small_nodes: float = 700

    # Synchronous backups give up if this many rounds do not cut the residual to a third. Switching to Gauss-Seidel
    # helps most on a flat model with short rows (slippery grid), and least on one with draw nodes (lost sales).
    short_row: float = 8
    rounds_with_short_rows: int = 2
    rounds_with_long_rows: int = 4
    rounds_with_draw_nodes: int = 10
    # A model with at least this period is swept in the order of its cycle, since a synchronous backup moves values only
    # one step round it (a reservoir, week by week).
    long_period: float = 20
    # Action elimination is used if rows are at least this long (random arrays).
    action_elimination_row: float = 5

    # The passes of SCC decomposition that are made before small closed sets are sought locally (a walk that may wait).
    mec_plain_passes: float = 2

    # An SCC larger than `large_scc` is copied out and solved by itself (consensus). A smaller one first gets
    # `small_scc_sweeps` sweeps in place.
    large_scc: float = 2_000
    small_scc_sweeps: int = 300
    # Small, slow SCCs are factored together in batches of this many nodes (a chain of sticky pairs).
    batch_nodes: int = 8_000
    # With at least this many large SCCs, independent ones are solved in different threads (consensus).
    parallel_sccs: float = 2
    # A slow SCC larger than this is swept outwards from its exits (maze).
    ordered_scc: float = 64
    # An SCC keeps its order of discovery if at most `few_back_edges` of its flow runs against that order. It then first
    # gets `patience` plain sweeps (zeroconf).
    few_back_edges: float = 0.1
    patience: int = 100
    # Between two whole sweeps, this many sweeps cover only the tiles that still move (zeroconf).
    local_sweeps: int = 4
    # An SCC is re-sorted by value if that cuts the flow against its order to less than this share (roads).
    reordering_gain: float = 0.25
    # An SCC with at least this many entries is cut into stripes for threads (slippery grid).
    striped_entries: float = 240_000
    # Sweeps go on until they have cost as much as this many factorisations (two queues).
    sweeps_before_factoring: float = 3

    # With at most this many nodes, solving in 80 digits is quicker than a search for plateaus (FrozenLake 8x8).
    decimal_nodes: float = 100

    # A horizon with more than `tracked_steps` steps bounds its rounding error afterwards, and not at each step, if it
    # also has more than `tracked_work` or is very long (long horizon).
    tracked_steps: float = 20
    tracked_work: float = 2_000_000
    # A horizon with more work than this in each step runs in threads, and skips unchanged tiles (resource gathering).
    threaded_step_work: float = 800_000
    # Bisimulation is attempted only if at least this many steps are left (resource gathering).
    bisimulation_steps: float = 300


TUNED = Tuning()
