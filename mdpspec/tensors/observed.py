"""The extra data of a model with hidden variables. Its tensors describe the fully observed model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mdpspec.tensors.graph import Floats, Indices


@dataclass(frozen=True, eq=False)
class ObservedPaths:
    """The paths of a model with hidden variables, and what is observed on each.

    A path is a choice together with one outcome of each of its draws. A view is the values of the visible variables.
    """

    first_path: Indices  # (choices + 1,)
    chance: Floats  # (paths,); the probability of the path, given that its choice is taken
    target: Indices  # (paths,); a state or the sink
    observation: Indices  # (paths,); a row of `observations`
    reward: Floats  # (paths,)
    paid: Mapping[str, Floats]  # (paths,); what each path pays to each named term
    observations: np.ndarray  # for each observed name: a column that is 1 where it is observed, then its scalars
    view: Indices  # (states,); the number of its view, or -1 where it is terminal


def as_observed(real: float) -> float:
    """Round to 12 digits, so that rounding error does not reveal how a real was computed: 0.1 + 0.2 is seen as 0.3."""
    return float(f"{real:.12g}")
