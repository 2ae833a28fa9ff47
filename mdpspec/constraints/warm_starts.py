"""Guesses the values for new weights, by interpolating between those of earlier solves. No guess is trusted."""

from __future__ import annotations

from collections import deque

import numpy as np
from scipy.optimize import nnls

from mdpspec.tensors.graph import Floats

MOST_BYTES = 2**26  # the most memory for the values that are kept
MOST_SOLVES = 200
NEARNESS = 1e-2  # the weight of a mixture's distance, relative to its error in matching the wanted weights


class WarmStarts:
    """The values of earlier solves, from which a guess for the next solve is mixed.

    The optimal values are piecewise linear in the weights, so a mixture of the nearest solves on all sides is a good
    guess. The last solve alone is a poor one, since a search jumps from one end of the front to the other.
    """

    def __init__(self, states: int) -> None:
        room = min(MOST_SOLVES, max(1, MOST_BYTES // (8 * states)))
        self._solves: deque[tuple[Floats, Floats]] = deque(maxlen=room)

    def add(self, weights: Floats, values: Floats) -> None:
        """Remember a solve's values, or its bias.

        Infinite values are stored as 0, since the solver finds them by analysing the graph.
        """
        self._solves.append((weights, np.where(np.isfinite(values), values, 0.0)))

    def guess(self, weights: Floats, units: Floats) -> Floats | None:
        """Mix the solves whose weights surround these most closely. `units` are the sizes of the axes."""
        if not self._solves:
            return None
        known = np.array([solved * units for solved, _ in self._solves])
        sizes, size = np.abs(known).sum(axis=1), np.abs(weights) @ units
        known, wanted = known / sizes[:, None], weights * units / size
        # Among the mixtures that give the wanted weights, the least squared distance picks a Delaunay simplex.
        distances = NEARNESS * np.square(known - wanted).sum(axis=1)
        try:
            shares = nnls(np.vstack([known.T, distances]), np.append(wanted, 0.0))[0]
        except RuntimeError:  # NNLS can cycle among weights that nearly coincide, and then the nearest solve will do.
            shares = np.eye(len(known))[np.argmin(distances)]
        if not shares.any():
            return None
        shares *= size / sizes / shares.sum()
        return np.sum([shares[place] * self._solves[place][1] for place in np.flatnonzero(shares)], axis=0)
