"""Compiles every kernel, for this processor and for the portable ones. Building a wheel runs this module."""

from __future__ import annotations

import shutil
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

from mdpspec.runtime.kernels import cache, kernel
from mdpspec.runtime.threads import thread_count

_MOST_WORKERS = 8  # each loads Numba, and takes about 300 MB


def modules_with_kernels() -> list[str]:
    package = Path(__file__).parents[2]
    paths = [path for path in package.rglob("*.py") if _has_kernels(path)]
    paths.sort(key=lambda path: -path.stat().st_size)  # start the longest jobs first
    return [".".join(path.relative_to(package.parent).with_suffix("").parts) for path in paths]


def _has_kernels(path: Path) -> bool:
    lines = path.read_text(encoding="utf-8").splitlines()
    return any(line.startswith("@") and line.endswith("kernel") for line in lines)


def kernels_of(module: str) -> list[kernel]:
    found = [each for each in vars(import_module(module)).values() if isinstance(each, kernel)]
    return [each for each in found if each.function.__module__ == module]


def compile_module(module: str) -> None:
    from mdpspec.runtime.kernels import numba_aot

    stores = cache.precompiled_stores()
    for each in kernels_of(module):
        for variant in map(each.signature.variant, each.signature.declared_kinds()):
            codes = numba_aot.compile_for([store.processor for store in stores], variant)
            for store, code in zip(stores, codes, strict=True):
                store.save(variant, code)


def main() -> None:
    shutil.rmtree(cache.PRECOMPILED, ignore_errors=True)
    with ProcessPoolExecutor(min(thread_count(), _MOST_WORKERS)) as pool:
        list(pool.map(compile_module, modules_with_kernels()))


if __name__ == "__main__":
    main()
