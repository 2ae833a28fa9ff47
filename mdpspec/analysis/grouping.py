"""Finds the few distinct decisions among many states, so that each is formatted only once."""

from __future__ import annotations

from functools import cache

import numpy as np

from mdpspec.tensors.answer import Choices
from mdpspec.tensors.graph import Flags, Offsets
from mdpspec.tensors.tables import ActionTable


def ranks(values: np.ndarray) -> tuple[np.ndarray, Offsets]:
    """Return `np.unique(values, return_inverse=True)` for integers, without sorting if their range is small."""
    if not len(values) or int(values.max()) - int(values.min()) > 4 * len(values):
        return np.unique(values, return_inverse=True)
    shifted = (values - values.min()).astype(np.int64, copy=False)
    present = np.bincount(shifted) > 0
    return np.flatnonzero(present).astype(values.dtype) + values.min(), (np.cumsum(present) - 1)[shifted]


def groups(choices: Choices, flags: Flags, kinds: np.ndarray) -> tuple[Offsets, list[Offsets]]:
    """Group states by the `kinds` of their flagged choices.

    Return each state's group and, for each group, the flagged choices of one member.
    """
    counts, flagged = choices.counts(flags), np.flatnonzero(flags)
    begins = np.cumsum(counts) - counts
    codes, longer = np.zeros(len(counts), np.int64), np.flatnonzero(counts)
    radix, used, depth = int(kinds.max(initial=0)) + 1, 1, 0
    while len(longer):  # each round numbers the distinct prefixes that are one choice longer
        distinct, places = ranks(codes[longer] * radix + kinds[flagged[begins[longer] + depth]])
        codes[longer], used, depth = used + places, used + len(distinct), depth + 1
        longer = longer[counts[longer] > depth]
    distinct, places = ranks(codes)
    members = np.zeros(len(distinct), np.int64)
    members[places] = np.arange(len(counts))
    return places, [flagged[begins[member] : begins[member] + counts[member]] for member in members]


def mixtures(choices: Choices, actions: ActionTable) -> tuple[Offsets, list[dict[str, float]]]:
    """Group states by the probability that the policy gives each action."""
    weights = choices.weights
    kinds = ranks(np.searchsorted(np.unique(weights), weights) * len(actions) + choices.action)[1]
    places, found = groups(choices, weights > 0, kinds)
    label, taken, shares = cache(actions.label), choices.action.tolist(), weights.tolist()
    return places, [{label(taken[choice]): shares[choice] for choice in drawn.tolist()} for drawn in found]
