"""Gives out unique names.

PRISM has separate names for variables, labels and actions. A spec has one set of names, and other reserved words.
"""

from __future__ import annotations

import re
from collections import Counter

from mdpspec.syntax.keywords import RESERVED

# The importer writes these built-in names of a spec, so a model must not take them over.
BUILT_IN = frozenset({"step", "uniform", "weighted", "min", "max", "floor", "ceil", "log"})


class Names:
    def __init__(self, taken: frozenset[str] = RESERVED) -> None:
        self._taken = set(taken)
        self._clashes: Counter[str] = Counter()

    def is_free(self, name: str) -> bool:
        return name not in self._taken

    def claim(self, wanted: str) -> str:
        """Take `wanted` if it is free, and otherwise the first free one of `wanted_`, `wanted_2`, `wanted_3`, ..."""
        name = wanted = re.sub(r"\W|^(?=\d)|^$", "_", wanted, flags=re.ASCII)
        while name in self._taken:
            self._clashes[wanted] += 1
            name = f"{wanted}_{self._clashes[wanted] if self._clashes[wanted] > 1 else ''}"
        self._taken.add(name)
        return name
