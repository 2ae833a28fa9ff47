"""Finds which actions are moves in two variables, and which way each is meant to go."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from mdpspec.results.stored_model import StoredModel
from mdpspec.tensors.graph import Offsets
from mdpspec.tensors.successors import successors

SAMPLED = 25  # The number of states in which each action's effect is sampled.

Heading = tuple[int, int]  # The direction in each of the two variables: -1, 0 or 1.


def headings(model: StoredModel, indices: Offsets, places: tuple[int, int]) -> dict[int, Heading]:
    """Find each action's direction from the dynamics, since `up` may add to a variable or subtract from it."""
    in_the_open: dict[int, list[Heading]] = defaultdict(list)
    anywhere: dict[int, list[Heading]] = defaultdict(list)
    for state in _sample(model, indices):
        actions, shifts = _shifts(model, state, places)
        # If the actions shift both variables by three different amounts, the middle amount is a wind that acts on all
        # of them.
        is_open = all(len(np.unique(shift.round(9))) > 2 for shift in shifts.T)
        for action, shift in zip(actions, shifts - np.median(shifts, axis=0) if is_open else shifts, strict=True):
            (in_the_open if is_open else anywhere)[action].append(_rounded(shift))
    found = {}
    for action in sorted({*in_the_open, *anywhere}):
        moving = Counter(heading for heading in in_the_open[action] or anywhere[action] if any(heading))
        if moving and moving.total() >= len(in_the_open[action]) / 4:
            found[action] = moving.most_common(1)[0][0]
    return found if len(set(found.values())) == len(found) > 1 else {}


def _sample(model: StoredModel, indices: Offsets) -> list[int]:
    first, of_choice = model.compiled.tensors.graph.first, model.compiled.actions.of_choice
    watched = np.zeros(len(model.compiled.actions), int)
    states = []
    for state in np.random.default_rng(0).permutation(indices):
        actions = of_choice[first[state] : first[state + 1]]
        if (watched[actions] < SAMPLED).any():
            watched[actions] += 1
            states.append(int(state))
    return states


def _shifts(model: StoredModel, state: int, places: tuple[int, int]) -> tuple[list[int], np.ndarray]:
    """Return a state's actions, and for each the mean change of the two variables."""
    tensors = model.compiled.tensors
    choices = range(tensors.graph.first[state], tensors.graph.first[state + 1])
    shifts = []
    for choice in choices:
        nodes, mass = successors(tensors, choice)
        nodes = np.append(np.where(nodes < tensors.states, nodes, state), state)
        ends = np.array([model.states.column(place, nodes) for place in places], float)
        # A fall back to the start counts no more than a long stride.
        shifts.append(np.clip(ends[:, :-1] - ends[:, -1:], -3, 3) @ mass)
    return model.compiled.actions.of_choice[choices].tolist(), np.array(shifts)


def _rounded(shift: np.ndarray) -> Heading:
    first, second = np.sign(shift) * (np.abs(shift) > max(0.05, 0.6 * np.abs(shift).max()))
    return int(first), int(second)
