"""Bayes' rule, one step at a time."""

from __future__ import annotations

import numpy as np

from mdpspec.hidden.pomdp import Pomdp
from mdpspec.tensors.graph import Floats


def beliefs_after(pomdp: Pomdp, offer: int, belief: Floats) -> dict[int, Floats]:
    """Return the unnormalised belief after each possible edge of an offer. Each one sums to its edge's probability."""
    steps = pomdp.steps
    first_entry = steps.first_entry[steps.first_row[offer] : steps.first_row[offer + 1] + 1]
    entries = slice(first_entry[0], first_entry[-1])
    weights = steps.entry_chance[entries] * np.repeat(belief, np.diff(first_entry))
    whole = np.bincount(steps.entry_place[entries], weights, steps.width[offer]).astype(float)
    edges = range(steps.first_edge[offer], steps.first_edge[offer + 1])
    parts = np.split(whole, steps.edge_place[edges][1:])
    return {edge: part for edge, part in zip(edges, parts, strict=False) if part.any()}
