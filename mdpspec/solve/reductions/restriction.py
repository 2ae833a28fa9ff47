"""The model that is left when only some choices are allowed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdpspec.tensors.csr import offsets_of
from mdpspec.tensors.graph import Flags, Tensors
from mdpspec.tensors.segments import count_flagged


def restricted(tensors: Tensors, allowed: Flags) -> Tensors:
    """`allowed` flags choices of states. A state that loses all its choices becomes terminal, and keeps its number."""
    graph, timing = tensors.graph, tensors.timing
    kept = np.append(allowed, np.ones(len(graph.row) - len(allowed), np.bool_))
    first = offsets_of(count_flagged(graph, kept), np.int32)
    if timing:
        of_choices = {name: getattr(timing, name) for name in ("duration", "at_once", "final", "lost", "for_ever")}
        timing = timing._replace(**{name: each[allowed] for name, each in of_choices.items() if each is not None})
    return replace(
        tensors,
        graph=graph._replace(first=first, row=graph.row[kept], base=graph.base[kept]),
        reward=tensors.reward[allowed],
        timing=timing,
        endless=None if tensors.endless is None else tensors.endless[:, allowed],
    )
