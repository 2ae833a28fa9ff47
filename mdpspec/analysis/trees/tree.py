"""A decision tree over the features of a state, whose leaves are actions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mdpspec.support.caching import cached_property


class Argument(NamedTuple):
    """One scalar of an action's arguments: `constant + sign * quantity`."""

    constant: int | float  # a Boolean or a symbol is stored as an integer
    sign: int = 0  # 0 for a plain constant
    quantity: int = 0  # a place among the quantities


@dataclass(frozen=True)
class Leaf:
    family: int  # the action's declaration
    arguments: tuple[Argument, ...]
    size = 1

    @property
    def quantities(self) -> list[int]:
        """The quantities that its arguments read."""
        return [argument.quantity for argument in self.arguments if argument.sign]


@dataclass(frozen=True, eq=False)
class Split:
    """A state goes `below` if the rank of its feature is at most `cut`."""

    feature: int
    cut: int
    below: Tree
    above: Tree
    lean: int = 0  # For a real, -1 puts the threshold at the lower end of its gap and 1 at the upper; 0 is the middle.

    @cached_property
    def size(self) -> int:
        """The number of leaves."""
        return self.below.size + self.above.size


Tree = Leaf | Split


def nodes_of(tree: Tree) -> Iterator[Tree]:
    """Yield the nodes in preorder: each split, then its `below` subtree, then its `above` subtree."""
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, Split):
            waiting += node.above, node.below


def leaves_of(tree: Tree) -> list[Leaf]:
    return [node for node in nodes_of(tree) if isinstance(node, Leaf)]
