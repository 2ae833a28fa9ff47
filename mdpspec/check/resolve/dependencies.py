"""The dependency graph of the top-level definitions. Unlike a graph of expressions, it may have cycles."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterator


class Dependencies:
    def __init__(self) -> None:
        self.needs: dict[str, Collection[str]] = {}

    def of(self, name: str) -> Collection[str]:
        return self.needs.get(name, ())

    def in_order(self, name: str, is_done: Callable[[str], bool]) -> Iterator[str]:
        """Yield the dependencies of `name` that are not done yet, each before those that need it, and then `name`."""
        seen, path = {name}, [(name, iter(self.of(name)))]
        while path:
            needed = next((each for each in path[-1][1] if each not in seen and not is_done(each)), None)
            if needed is None:
                yield path.pop()[0]
            else:
                seen.add(needed)
                path.append((needed, iter(self.of(needed))))

    def shortest_cycle(self, name: str) -> list[str]:
        """Find the shortest cycle through `name`, which must lie on a cycle. The result starts with `name`."""
        before, waiting = {name: name}, deque([name])
        while name not in self.of(last := waiting.popleft()):
            unseen = [needed for needed in self.of(last) if needed not in before]
            before.update(dict.fromkeys(unseen, last))
            waiting += unseen
        cycle = [last]
        while cycle[-1] != name:
            cycle.append(before[cycle[-1]])
        return cycle[::-1]
