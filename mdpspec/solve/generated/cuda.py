"""Moves a generated model to a GPU. The solvers stay the same, and keep their vectors there as they iterate."""

from __future__ import annotations

from dataclasses import replace

from mdpspec.runtime.gpu import Gpu
from mdpspec.tensors.generated import Generated


def on_gpu(generated: Generated) -> Generated:
    gpu = Gpu()
    with gpu.reporting():
        return replace(generated, bellman=generated.bellman.on(gpu), gpu=gpu)
