"""Walks a directed acyclic graph without recursion, since generated models nest expressions thousands deep."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)
Result = TypeVar("Result")


class Cycle(Exception):
    """Raised when a node is a part of itself. The argument lists the nodes on the path from the root."""


def post_order(
    roots: Iterable[Node], parts: Callable[[Node], Iterable[Node]], done: Container[Node] = ()
) -> Iterator[Node]:
    """Yield the `roots` and every node below them once, each after its parts, from left to right.

    The walk neither enters nor yields a node that is in `done`, which may grow while the walk runs.
    """
    finished: set[Node] = set()
    path: dict[Node, Iterator[Node]] = {}  # each open node, with the siblings that follow it
    waiting = iter(roots)
    while True:
        for node in waiting:
            if node in finished or node in done:
                continue
            if node in path:
                raise Cycle(list(path))
            path[node] = waiting
            waiting = iter(parts(node))
            break
        else:
            if not path:
                return
            node, waiting = path.popitem()
            finished.add(node)
            if node not in done:
                yield node


def fold(
    root: Node,
    parts: Callable[[Node], Sequence[Node]],
    combine: Callable[[Node, list[Result]], Result],
    results: dict[Node, Result],
) -> Result:
    """Compute the result for `root` from the results of its parts. `results` caches every node's result."""
    if root in results:
        return results[root]
    opened: dict[Node, Sequence[Node]] = {}  # so that `parts` runs once for each node
    for node in post_order([root], lambda each: opened.setdefault(each, parts(each)), results):
        results[node] = combine(node, [results[part] for part in opened.pop(node)])
    return results[root]
