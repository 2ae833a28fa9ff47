"""Handles waits that never end, under a random policy in continuous time.

In continuous time, a loop stands for a wait that never ends. That is correct only for a policy that never leaves the
loop.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np

from mdpspec.ir.time import FOR_EVER
from mdpspec.tensors.compiled import Compiled, Measure
from mdpspec.tensors.csr import with_rows
from mdpspec.tensors.graph import Flags, Tensors
from mdpspec.tensors.policy import Policy

Payer = TypeVar("Payer", Tensors, Measure)


def drawn_wait_for_ever(compiled: Compiled, policy: Policy) -> Flags | None:
    """Flag the loops that the policy takes only sometimes, or return None if there are none."""
    if FOR_EVER not in compiled.measures:
        return None
    drawn = (policy.at() % 1 > 0) & (compiled.measures[FOR_EVER].reward > 0)
    return drawn if drawn.any() else None


def with_waits_ended(compiled: Compiled, loops: Flags) -> Compiled:
    """Redirect these loops to the sink and move their rates to `endless`, so that a random policy cannot leave them."""
    tensors = _ended(compiled.tensors, loops)
    graph, choices = tensors.graph, np.flatnonzero(loops)
    row, base = graph.row.copy(), graph.base.copy()
    row[choices], base[choices] = len(graph.row_start) - 1, tensors.states
    graph = with_rows(graph._replace(row=row, base=base), np.ones(1, np.int64), np.zeros(1, np.int32), np.ones(1))
    if tensors.criterion.kind not in ("total", "average"):  # the goal is missed, whatever accrues
        reward = np.where(loops, float(tensors.criterion.kind == "safety"), tensors.reward)
        tensors = replace(tensors, reward=reward, endless=None)
    measures = {name: _ended(measure, loops) for name, measure in compiled.measures.items()}
    return replace(compiled, tensors=replace(tensors, graph=graph), measures=measures)


def _ended(payer: Payer, loops: Flags) -> Payer:
    """Move the rewards of these loops to `endless`. A loop lasts one unit of time, so its reward is its rate."""
    assert payer.timing
    rate = np.where(loops, payer.reward, 0.0)
    endless = np.maximum([rate, -rate], 0.0) + (0.0 if payer.endless is None else payer.endless)
    timing = payer.timing._replace(duration=np.where(loops, 0.0, payer.timing.duration))
    return replace(payer, reward=payer.reward - rate, timing=timing, endless=endless if endless.any() else None)
