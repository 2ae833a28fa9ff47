"""Kernels: loops that Numba compiles ahead of time, when the wheel is built.

A run loads their machine code, and does not import Numba. A kernel that has been edited since, or that is given an
array unlike its annotation, is compiled when it is first called.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, ParamSpec, TypeVar

from mdpspec.runtime.kernels.intrinsics import dot, inline, prefetch, unsigned
from mdpspec.runtime.kernels.signature import Kinds, Matrix, Signature
from mdpspec.support.caching import cached_property

if TYPE_CHECKING:
    from mdpspec.runtime.kernels.abi import Linked

__all__ = ["Matrix", "dot", "inline", "kernel", "prefetch", "unsigned"]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class kernel(Generic[Arguments, Result]):
    """A decorator that compiles a module-level function to machine code.

    The function takes arrays and numbers, or tuples of them, and its annotations say what it is compiled for (see
    `signature`). It must not allocate an array or raise an exception. It returns nothing, a number or a tuple of
    numbers. Pass its arguments by position.
    """

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        self.function = function
        self.__name__ = function.__name__
        self._linked: dict[Kinds, Linked] = {}

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.function)

    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if keywords:
            raise TypeError(f"call the kernel `{self.__name__}` by position")
        kinds, words = self.signature.marshal(arguments)
        if kinds not in self._linked:
            self._linked.setdefault(kinds, self._link(kinds))  # never replaced: another thread may be running it
        return self._linked[kinds](words)

    def _link(self, kinds: Kinds) -> Linked:
        from mdpspec.runtime.kernels import abi, cache  # imported late, since they load LLVM

        return abi.Linked(cache.machine_code(self.signature.variant(kinds)), self.__name__)
