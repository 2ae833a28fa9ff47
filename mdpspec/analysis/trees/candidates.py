"""Proposes leaves.

There are too many to compute the cost of all, so each round of the search tries some likely ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdpspec.analysis.trees.features import Features
from mdpspec.analysis.trees.tree import Argument, Leaf
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.names import kinds_in
from mdpspec.tensors.tables import ActionTable

BEAM = 3  # how many ways to write an action's arguments are kept from one argument to the next
STRIDES = (-4, -1, 1, 4)  # the numbers of places by which a constant is moved among its values
LARGEST_TERM = 2**53  # so that no sum overflows, in any of the languages that a tree is written in


class Candidates:
    def __init__(self, features: Features, actions: ActionTable, optimal: Offsets) -> None:
        """`optimal` is the best action of each row."""
        self._actions, self._optimal = actions, optimal
        self._terms = {q: features.values[q] for q in features.integers if _is_moderate(features.values[q])}
        self._levels = [[np.unique(cell) for cell in family.cells] for family in actions.families]

    def constant(self, action: int) -> Leaf:
        family, scalars = self._actions.locate(action)
        return Leaf(family, tuple(map(Argument, scalars)))

    def sloped(self, row: int, sample: Offsets) -> list[Leaf]:
        """Return leaves that take one row's optimal action, with arguments that are linear in the quantities.

        The leaves are chosen to give the optimal action in as many rows of `sample` as possible.
        """
        plain = self.constant(int(self._optimal[row]))
        family, first = self._actions.families[plain.family], self._actions.first[plain.family]
        kinds = kinds_in(family.shapes)
        if "int" not in kinds or not self._terms:
            return []
        places = self._optimal[sample] - first
        is_of_family = (places >= 0) & (places < family.count)
        sample, places = sample[is_of_family], places[is_of_family]
        slopes = [(0, 0), *((sign, quantity) for quantity in self._terms for sign in (-1, 1))]
        changes = np.array(
            [sign * (self._terms[q][sample] - self._terms[q][row]) if sign else 0 * sample for sign, q in slopes]
        )
        # Each entry of the beam has some arguments, and marks the rows of the sample that those arguments suit.
        beam: list[tuple[tuple[Argument, ...], Floats]] = [((), np.ones(len(sample)))]
        for (own, _, _), kind, cell, levels in zip(
            plain.arguments, kinds, family.cells, self._levels[plain.family], strict=True
        ):
            suits = (changes if kind == "int" and _is_moderate(levels) else changes[:1]) == cell[places] - own
            counts = np.array([suits @ suited for _, suited in beam])
            ways = []
            for way, slope in zip(
                *np.unravel_index(np.argsort(-counts, None, "stable")[:BEAM], counts.shape), strict=True
            ):
                (sign, quantity), (arguments, suited) = slopes[slope], beam[way]
                constant = own - sign * int(self._terms[quantity][row]) if sign else own
                ways.append(((*arguments, Argument(constant, sign, quantity)), suited * suits[slope]))
            beam = ways
        return [Leaf(plain.family, arguments) for arguments, _ in beam]

    def neighbours(self, leaf: Leaf) -> Iterator[Leaf]:
        """Yield the leaves that differ slightly from `leaf` in one constant.

        These are worth trying, since the best compromise may not be optimal in any one state.
        """
        for place, (argument, levels) in enumerate(zip(leaf.arguments, self._levels[leaf.family], strict=True)):
            if argument.sign:
                constants = [argument.constant + stride for stride in STRIDES]
            else:
                constants = levels.take(
                    levels.searchsorted(argument.constant) + np.array(STRIDES), mode="clip"
                ).tolist()
            for constant in constants:
                changed = argument._replace(constant=constant)
                yield replace(leaf, arguments=(*leaf.arguments[:place], changed, *leaf.arguments[place + 1 :]))


def _is_moderate(integers: np.ndarray) -> bool:
    return bool(integers.min() > -LARGEST_TERM and integers.max() < LARGEST_TERM)
