"""Caches machine code in files. Each file is named by a hash of what it was made from, and carries a checksum."""

from __future__ import annotations

import hashlib
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import llvmlite

from mdpspec.diagnostics import UsageError
from mdpspec.runtime.kernels.abi import CHECKS_BOUNDS, MachineCode
from mdpspec.runtime.kernels.intrinsics import globals_of, is_inline
from mdpspec.runtime.kernels.signature import Layout, Record, Variant
from mdpspec.runtime.llvm_target import Processor, host, portable_processors
from mdpspec.runtime.threads import held_across_forks
from mdpspec.support import progress
from mdpspec.support.files import private_folder, replacing

_HERE = Path(__file__).parent
PRECOMPILED = _HERE / "precompiled"

_CHECKSUM_BYTES = hashlib.sha256().digest_size

_compiling = held_across_forks(threading.Lock())


class Store(NamedTuple):
    """A folder of code for one processor, from the compilers that `made_by` names."""

    folder: Path
    processor: Processor
    made_by: str = ""

    def path(self, variant: Variant) -> Path:
        key = _digest(_format(), _meaning(variant.function), _shape(variant.layout), self.processor, self.made_by)
        return self.folder / f"{variant.function.__name__}-{key.hex()[:24]}.kernel"

    def load(self, variant: Variant) -> MachineCode | None:
        path = self.path(variant)
        with suppress(OSError):
            stored = path.read_bytes()
            checksum, body = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == _checksum(path, body):
                results, _, object_file = body.partition(b"\n")
                return MachineCode(results.decode(), object_file)
        return None

    def save(self, variant: Variant, code: MachineCode) -> None:
        path = self.path(variant)
        body = code.results.encode() + b"\n" + code.object_file
        self.folder.mkdir(exist_ok=True)
        with replacing(path) as file:
            file.write(_checksum(path, body) + body)


def machine_code(variant: Variant) -> MachineCode:
    if code := _first_found(variant, _usable_precompiled()):
        return code
    with _compiling:  # so that threads which need the same kernel compile it once
        return _first_found(variant, _caches()) or _compile(variant)


def precompiled_stores() -> list[Store]:
    """Return the stores of precompiled code, fastest first.

    That code needs no compiler to run, so it is valid whichever version of Numba is installed.
    """
    return [Store(PRECOMPILED, processor) for processor in (host(), *portable_processors())]


@cache
def _usable_precompiled() -> list[Store]:
    return [store for store in precompiled_stores() if host().has(store.processor)]


@cache
def _caches() -> list[Store]:
    """Return the stores for code that is compiled on demand.

    One is in `__pycache__`, and the other is in the user's cache, which all checkouts share.
    """
    made_by = f"llvmlite {llvmlite.__version__}, Numba {_numba_version()}"
    return [Store(folder, host(), made_by) for folder in (_HERE / "__pycache__", private_folder()) if folder]


def _first_found(variant: Variant, stores: list[Store]) -> MachineCode | None:
    return next(filter(None, (store.load(variant) for store in stores)), None)


def _compile(variant: Variant) -> MachineCode:
    progress.report(progress.COMPILING)
    with progress.timed("compiling the kernel %s", variant.function.__name__):
        from mdpspec.runtime.kernels import numba_aot

        (code,) = numba_aot.compile_for([host()], variant)
    for store in _caches():
        with suppress(OSError, UsageError):
            store.save(variant, code)
    return code


def _numba_version() -> str:
    """Return the text of Numba's version file.

    Importing Numba, or asking `importlib.metadata`, would slow every start.
    """
    package = find_spec("numba")
    assert package and package.origin
    return Path(package.origin).with_name("_version.py").read_text(encoding="utf-8")


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


def _checksum(path: Path, body: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + body).digest()


@cache
def _format() -> bytes:
    """Return a digest of the format of the cache. It changes with any change to how kernels are made or called."""
    sources = [(_HERE / name).read_bytes() for name in ("signature.py", "numba_aot.py")]
    return _digest(
        sys.implementation.cache_tag, sys.platform, CHECKS_BOUNDS, hashlib.sha256(b"".join(sources)).digest()
    )


def _shape(layout: Layout) -> object:
    """Return the layout with each class replaced by the names of its fields, which are all that the code reads."""
    if isinstance(layout, Record):
        return getattr(layout.python_class, "_fields", ()), [_shape(field) for field in layout.fields]
    return layout


@cache
def _meaning(function: Callable[..., Any]) -> bytes:
    """Return a digest of a function's bytecode, and of the constants and inlined functions that it refers to."""
    code = function.__code__
    named = {name: _value(each, code) for name, each in globals_of(function).items()}
    constants = [each for each in code.co_consts if each is None or each is not function.__doc__]
    return _digest(code.co_code, constants, code.co_names, function.__defaults__, named)


def _value(value: Any, reader: CodeType) -> object:
    if is_inline(value):
        return _meaning(value)
    if isinstance(value, ModuleType):  # as in `tuning.TILE`
        attributes = {name: vars(value)[name] for name in reader.co_names if name in vars(value)}
        return {name: _value(each, reader) for name, each in attributes.items() if not isinstance(each, ModuleType)}
    return (value.__name__, getattr(value, "_fields", ())) if callable(value) else value
