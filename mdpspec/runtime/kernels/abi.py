"""Calls a kernel's machine code.

The code takes one buffer of 64-bit words, and writes its results over the first words of that buffer. It returns 0, or
1 if the kernel raised an exception.
"""

from __future__ import annotations

import ctypes
import os
import struct
from array import array
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from mdpspec.runtime.llvm_target import LLVM_LOCK, target_machine

ENTRY = "kernel"
MOST_RESULTS = 8
CHECKS_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK") == "1"

_Entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
_ROOM_FOR_RESULTS = [0] * MOST_RESULTS


class MachineCode(NamedTuple):
    results: str  # the `struct` format of the results
    object_file: bytes


class Linked:
    """Machine code that is ready to run."""

    def __init__(self, code: MachineCode, name: str) -> None:
        self._name = name
        self._results = struct.Struct(code.results)
        with LLVM_LOCK:
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(0))
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
            self._engine.finalize_object()
            self._entry = _Entry(self._engine.get_function_address(ENTRY))

    def __call__(self, words: list[int]) -> Any:
        buffer = array("q", words + _ROOM_FOR_RESULTS)
        if self._entry(buffer.buffer_info()[0]):
            if CHECKS_BOUNDS:
                raise IndexError(f"the kernel `{self._name}` reached outside an array")
            raise RuntimeError(f"the kernel `{self._name}` raised an exception")
        results = self._results.unpack_from(buffer)
        return results if len(results) > 1 else results[0] if results else None
