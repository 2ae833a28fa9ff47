"""An NVIDIA GPU, through CuPy: its arrays, and the kernels that are loaded onto it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mdpspec.diagnostics import Diagnostic, LimitError, UsageError
from mdpspec.runtime.ptx import to_ptx
from mdpspec.support import progress
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import wrong_call

Launch = Callable[[Sequence[int], int], None]  # runs a function with these arguments, in so many threads

NEWEST_ARCHITECTURE = 90  # for a later GPU, its driver compiles this one's PTX
THREADS_PER_GROUP = 256
_HINT = "leave out `--device cuda` to solve on the processor"


class Gpu:
    """CuPy's current device. Its arrays are annotated as NumPy's, whose functions hand their work on to CuPy."""

    def __init__(self) -> None:
        require("cuda", "`--device cuda`")
        try:
            with progress.timed("starting the GPU"):
                import cupy

                self._cupy = cupy
                self._device = cupy.cuda.Device()
                self._architecture = f"sm_{min(int(self._device.compute_capability), NEWEST_ARCHITECTURE)}"
                float((cupy.zeros(1) + 1.0)[0])  # CuPy looks for its compiler only when it first needs it
        except Exception as error:  # what a broken installation raises depends on which part is missing
            raise _unusable(error) from None

    def put(self, array: np.ndarray) -> np.ndarray:
        """Copy an array to the GPU, unless it is there already."""
        return self._cupy.asarray(array)

    def fetch(self, array: Any, out: np.ndarray) -> None:
        array.get(out=out)

    def empty(self, size: int, kind: DTypeLike) -> np.ndarray:
        return self._cupy.empty(size, kind)

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def free_bytes(self) -> int:
        return int(self._device.mem_info[0] + self._cupy.get_default_memory_pool().free_bytes())

    def load(self, text: str, functions: Mapping[str, int]) -> dict[str, Launch]:
        """Compile some functions of a module of LLVM IR. `to_ptx` says what they must look like."""
        with TemporaryDirectory() as folder:
            path = Path(folder, "kernels.ptx")
            path.write_text(to_ptx(text, functions, self._architecture), encoding="ascii")
            module = self._cupy.RawModule(path=str(path))
            return {name: partial(_launch, module.get_function(f"launch_{name}")) for name in functions}

    def wait(self) -> None:
        """Return once all that was launched has run."""
        self._cupy.cuda.get_current_stream().synchronize()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turn CuPy's errors into ours."""
        cuda = self._cupy.cuda
        try:
            yield
        except cuda.memory.OutOfMemoryError:
            raise too_little_memory() from None
        except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError, cuda.compiler.CompileException) as error:
            raise _unusable(error) from None


def too_little_memory() -> LimitError:
    return LimitError(Diagnostic("out-of-memory", None, "the GPU has too little free memory for this model", _HINT))


def _unusable(error: Exception) -> UsageError:
    reason = next((line for line in str(error).splitlines() if any(map(str.isalpha, line))), type(error).__name__)
    return wrong_call("no-gpu", f"no GPU can be used: {reason.strip()}", _HINT)


def _launch(kernel: Any, arguments: Sequence[int], threads: int) -> None:
    if threads:
        kernel((-(-threads // THREADS_PER_GROUP),), (THREADS_PER_GROUP,), tuple(map(np.int64, [*arguments, threads])))
