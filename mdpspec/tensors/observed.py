"""What a model with hidden variables has beside its tensors, which say what happens if nothing is hidden."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mdpspec.tensors.graph import Floats, Indices


@dataclass(frozen=True, eq=False)
class ObservedPaths:
    """A path is a choice with one outcome of each of its draws. A view is the values of the visible variables."""

    first_path: Indices  # (choices + 1,)
    chance: Floats  # (paths,); once its choice is taken
    target: Indices  # (paths,); a state or the sink
    observation: Indices  # (paths,); a row of `observations`
    reward: Floats  # (paths,)
    paid: Mapping[str, Floats]  # (paths,); to each named term
    observations: np.ndarray  # For each observed name, a column that is 1 where it is observed, and then its scalars.
    view: Indices  # (states,); the number of its view, or -1 where it is terminal


def as_observed(real: float) -> float:
    """Keep 12 digits, so that the way in which a real was worked out gives nothing away: 0.1 + 0.2 is seen as 0.3."""
    return float(f"{real:.12g}")
