"""Launches the generated backup on a GPU, through CuPy. All else stays on the processor."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from mdpspec.diagnostics import Diagnostic, LimitError
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.generated import Generated
from mdpspec.tensors.graph import Floats, Indices

THREADS_PER_GROUP = 64
MOST_WORKERS = 2**18  # about as many threads as the largest GPUs run at once
NEWEST_ARCHITECTURE = 90  # for a later GPU, its driver compiles this one's PTX


def on_gpu(generated: Generated) -> Generated:
    """`has_lanes` is set, since a backup on the GPU is quicker than following a policy on the processor."""
    require("cuda", "`--device cuda`")
    try:
        import cupy

        capability = int(cupy.cuda.Device().compute_capability)
    except (ImportError, RuntimeError) as error:
        hint = "leave out `--device cuda` to solve on the processor"
        raise wrong_call("no-gpu", f"no GPU can be used: {str(error).strip().splitlines()[0]}", hint) from None
    try:
        bellman: Any = _DeviceBellman(cupy, generated, f"sm_{min(capability, NEWEST_ARCHITECTURE)}")
    except MemoryError:
        message = f"the GPU has too little memory for {generated.box.size:,} states"
        raise LimitError(Diagnostic("out-of-memory", None, message, "leave out `--device cuda`")) from None
    return replace(generated, bellman=bellman, has_lanes=True)


class _DeviceBellman:
    def __init__(self, cupy: Any, generated: Generated, architecture: str) -> None:
        self._host = generated.bellman
        code = self._host.device_code(architecture)
        with TemporaryDirectory() as folder:
            path = Path(folder, "backup.ptx")
            path.write_text(code.ptx, encoding="ascii")
            self._kernel = cupy.RawModule(path=str(path)).get_function("backup")
        box = generated.box
        self._values = cupy.empty(box.size, np.float64)
        self._out = cupy.empty(box.size, np.float64)
        self._policy = cupy.empty(box.size, np.int32)
        self._mask = np.int64(0) if generated.mask is None else cupy.asarray(generated.mask)
        free_bytes, _ = cupy.cuda.Device().mem_info
        fitting = free_bytes // 2 // max(code.workspace_bytes, 1)
        self._workers = max(min(box.size // box.block, MOST_WORKERS, fitting), 1)
        self._workspaces = cupy.zeros(self._workers * code.workspace_bytes, np.uint8)
        self._epoch = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._host, name)

    def backup(self, values: Floats, out: Floats, policy: Indices | None = None, step: int = 0) -> None:
        self._epoch += 1
        self._values.set(values)
        vectors = self._values, self._out, self._policy, self._mask
        numbers = np.int64(step), np.int64(self._epoch)
        groups = -(-self._workers // THREADS_PER_GROUP)
        self._kernel((groups,), (THREADS_PER_GROUP,), (*vectors, *numbers, self._workspaces, np.int64(self._workers)))
        self._out.get(out=out)
        if policy is not None:
            self._policy.get(out=policy)
