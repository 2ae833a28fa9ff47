"""What a kernel's body may use besides plain Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_INLINED: set[Callable[..., Any]] = set()


def inline(function: Function) -> Function:
    """Mark a function to be compiled into the kernels that call it. They must call it by its bare name."""
    _INLINED.add(function)
    return function


def unsigned(index: int) -> int:
    """Tell the compiler that an index is not negative, which saves a test in the innermost loop."""
    return int(index)


def prefetch(array: np.ndarray, index: int) -> None:
    """Ask the processor to fetch an entry that a kernel will soon need. An index out of range is harmless."""


@inline
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Return the dot product. The compiled code adds in any order, so no proof may rely on the last digits."""
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


def globals_of(function: Any) -> dict[str, Any]:
    """Return the globals that a function may read."""
    return {name: function.__globals__[name] for name in function.__code__.co_names if name in function.__globals__}


def is_inline(value: object) -> bool:
    return callable(value) and value in _INLINED
